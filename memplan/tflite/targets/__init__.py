"""The targets by name. Each file of this package lists its own in `TARGETS`."""

from __future__ import annotations

import importlib
import pkgutil
from functools import cache

from memplan.core.checked import suggestion
from memplan.core.errors import MemplanError
from memplan.core.units import quote
from memplan.tflite.targets.target import Target


@cache
def all_targets() -> dict[str, Target]:
    modules = [
        importlib.import_module(f"{__name__}.{each.name}")
        for each in pkgutil.iter_modules(__path__)
    ]
    return {target.name: target for module in modules for target in getattr(module, "TARGETS", ())}


def target_named(name: str | None) -> Target:
    """The target of this name, or the reference target for `None`."""
    targets = all_targets()
    if (target := targets.get("reference" if name is None else name.lower())) is None:
        raise MemplanError(
            "Option",
            f"unknown target {quote(name or '')}{suggestion(name or '', targets) or '.'}"
            f" The targets are {', '.join(targets)}",
        )
    return target
