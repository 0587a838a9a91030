"""The jobs that run `shrink` in place of `solve`. Importing this loads all of TFLite's rules."""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import replace
from typing import Any

from memplan.core.checked import checked
from memplan.core.errors import MemplanError
from memplan.core.options import Options
from memplan.core.plan import Plan
from memplan.core.result import BankUse, ObjectiveValue, Result, Stats
from memplan.tflite.arena.use import shared_arena_use
from memplan.tflite.model import TfliteModel, read_tflite
from memplan.tflite.shrink import driver
from memplan.tflite.shrink.driver import Request

_SHAPING = ("target", "capacity", "keep_inputs")


def checked_request(values: Mapping[str, Any], options: Options, place: str) -> dict[str, Any]:
    """Check the options of `shrink`, and refuse any of `solve` that it would ignore."""
    for name in [name for name in options.shaping() if name not in _SHAPING]:
        raise MemplanError("Option", f"{place}: shrink does not take --{name.replace('_', '-')}")
    return checked(Request, values, place, default_code="Option").model_dump()


def shrink(
    data: bytes, place: str, options: Options, request: Mapping[str, Any]
) -> tuple[Result, bytes | None]:
    """Return the figures in the form of a solve's result, and the new model if it fits."""
    shrunk = driver.shrink(data, place, options, Request(**request))
    figures = {
        "arena_before": shrunk.arena_before,
        "arena_after": shrunk.arena_after,
        "extra_work": shrunk.extra_work,
    }
    peak = shrunk.head_after if shrunk.fits else None
    shortfall = f"the smallest model that was found needs an arena of {shrunk.arena_after:,} bytes"
    result = Result(
        status="unknown",
        peak=peak,
        lower_bound=0,
        objective=ObjectiveValue("spill", () if peak is None else (peak,), ()),
        banks=(BankUse("arena", None, peak),),
        plan=Plan.empty(),
        reason=None if shrunk.fits else shortfall,
        details={"tflite_micro": figures},
        stats=Stats(interrupted=shrunk.interrupted),
    )
    return result.under(result.bound), shrunk.model if shrunk.fits else None


def confirm_model(data: bytes, place: str, options: Options, result: Result) -> None:
    """Verify the plan inside a model that a cluster sent, and the arena that is claimed for it."""
    options = replace(options, capacity=None)
    model = read_tflite(data, place, options).model
    assert isinstance(model, TfliteModel)
    runtime = model.runtime(options)
    for finding in runtime.held.check(runtime.held.flat.graph).findings:
        raise MemplanError("InvalidPlan", f"the worker's model is not safe: {finding.message}")
    use = shared_arena_use([runtime.tenant(runtime.held.run)], runtime.flat.target)
    if (use.head, use.arena) != (result.peak, result.details["tflite_micro"]["arena_after"]):
        raise MemplanError("InvalidPlan", "the worker's figures are not those of its model")
