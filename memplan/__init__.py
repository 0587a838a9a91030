"""An offline memory planner. The names here are the public API; the subpackages are internal."""

import importlib
from typing import TYPE_CHECKING

__version__ = "0.1.0"

__all__ = [
    "Alias",
    "Bank",
    "Batch",
    "BatchJob",
    "Comparison",
    "Diff",
    "Explanation",
    "Finding",
    "Graph",
    "MemplanError",
    "MemplanWarning",
    "Placement",
    "Plan",
    "Port",
    "Problem",
    "Progress",
    "Repeat",
    "Report",
    "Result",
    "Step",
    "Tensor",
    "compare",
    "diff",
    "explain",
    "export",
    "load",
    "register_shape_rule",
    "repeats",
    "run_batch",
    "save",
    "solve",
    "verify",
]

if TYPE_CHECKING:
    from memplan.analysis.diff import Diff
    from memplan.api.batch import run_batch
    from memplan.api.diff import diff
    from memplan.api.export import export
    from memplan.api.graphs import register_shape_rule, repeats
    from memplan.api.plans import load, save, solve, verify
    from memplan.api.study import compare, explain
    from memplan.batch.job import Batch, BatchJob
    from memplan.core.comparison import Comparison
    from memplan.core.explanation import Explanation
    from memplan.core.graph import Alias, Port, Step, Tensor
    from memplan.core.plan import Placement, Plan
    from memplan.core.problem import Bank, Problem
    from memplan.core.result import Finding, Progress, Report, Result
    from memplan.errors import MemplanError, MemplanWarning
    from memplan.graph import Graph
    from memplan.graph.repeats import Repeat
else:
    # Loaded on first use, so that `memplan --version` and `--help` start quickly. Type checkers
    # do not see this branch, and so report a misspelt name.
    _HOMES = {
        "analysis.diff": ("Diff",),
        "api.batch": ("run_batch",),
        "api.diff": ("diff",),
        "api.export": ("export",),
        "api.graphs": ("register_shape_rule", "repeats"),
        "api.plans": ("load", "save", "solve", "verify"),
        "api.study": ("compare", "explain"),
        "batch.job": ("Batch", "BatchJob"),
        "core.comparison": ("Comparison",),
        "core.explanation": ("Explanation",),
        "core.graph": ("Alias", "Port", "Step", "Tensor"),
        "graph": ("Graph",),
        "core.plan": ("Placement", "Plan"),
        "core.problem": ("Bank", "Problem"),
        "core.result": ("Finding", "Progress", "Report", "Result"),
        "errors": ("MemplanError", "MemplanWarning"),
        "graph.repeats": ("Repeat",),
    }

    def __getattr__(name: str) -> object:
        for module, names in _HOMES.items():
            if name in names:
                return getattr(importlib.import_module(f"memplan.{module}"), name)
        raise AttributeError(f"module 'memplan' has no attribute {name!r}")

    def __dir__() -> list[str]:
        return [*__all__, "__version__"]
