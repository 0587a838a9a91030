"""An offline memory planner. The names here are the public API; the subpackages are internal."""

from __future__ import annotations

import importlib
from typing import TYPE_CHECKING, Any

__version__ = "0.1.0"

if TYPE_CHECKING:
    from memplan.api.plans import load, save, solve, verify
    from memplan.core.graph import Alias, Graph, Step, Tensor
    from memplan.core.plan import Placement, Plan
    from memplan.core.problem import Bank, Problem
    from memplan.core.result import Finding, Report, Result
    from memplan.errors import MemplanError, MemplanWarning

# Loaded on first use, so that `memplan --version` and `--help` start quickly.
_HOMES = {
    "memplan.api.plans": ("load", "save", "solve", "verify"),
    "memplan.core.graph": ("Alias", "Graph", "Step", "Tensor"),
    "memplan.core.plan": ("Placement", "Plan"),
    "memplan.core.problem": ("Bank", "Problem"),
    "memplan.core.result": ("Finding", "Report", "Result"),
    "memplan.errors": ("MemplanError", "MemplanWarning"),
    "memplan.api.graphs": ("register_shape_rule", "repeats"),
    "memplan.api.study": ("compare", "diff", "explain"),
    "memplan.api.export": ("export",),
    "memplan.api.batch": ("run_batch",),
}


def __getattr__(name: str) -> Any:
    for module, names in _HOMES.items():
        if name in names:
            return getattr(importlib.import_module(module), name)
    raise AttributeError(f"module 'memplan' has no attribute {name!r}")
