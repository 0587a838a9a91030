"""Heuristics, and the user's own plans and allocators, beside memplan's plan for one input."""

from __future__ import annotations

import time
from collections.abc import Callable, Iterator, Mapping
from dataclasses import dataclass, replace

from memplan import planner
from memplan.core.comparison import OWN_METHOD, ComparisonRow, RowStatus
from memplan.core.objective import Objective
from memplan.core.options import Options
from memplan.core.plan import Plan
from memplan.core.problem import Problem
from memplan.core.result import Result
from memplan.errors import InternalError, MemplanError
from memplan.graph.storages import Storages
from memplan.solvers.heuristics import HEURISTICS
from memplan.study.edits import Source
from memplan.study.given_offsets import given_plan

INPUT_METHOD = "input"
RESERVED_METHODS = frozenset({OWN_METHOD, INPUT_METHOD, *HEURISTICS})

Allocator = Callable[[Problem], Plan | None]


@dataclass(frozen=True)
class _Attempt:
    """`plan` is verified and complete. With none, `status` and `reason` say why."""

    method: str
    seconds: float | None
    plan: Plan | None = None
    status: RowStatus = "unknown"
    reason: str | None = "found no plan"


def compare_input(
    name: str,
    source: Source,
    options: Options,
    plans: Mapping[str, Plan],
    allocators: Mapping[str, Allocator],
) -> tuple[list[ComparisonRow], bool]:
    """The rows, memplan's first, and whether Ctrl-C cut its search short."""
    if (own := given_plan(source, options)) is not None:
        plans = {INPUT_METHOD: own, **plans}
        if options.offsets == "pin":
            options = options.model_copy(update={"offsets": "ignore"})
    prepared = planner.Prepared(source, options)
    buffers = planner.as_buffers(prepared)
    attempts = [
        *(_checked(prepared, method, plan, None) for method, plan in plans.items()),
        *(_allocate(prepared, buffers, *each) for each in allocators.items()),
        *_heuristics(prepared, buffers),
    ]
    objective = prepared.objective
    start = min(
        (attempt.plan for attempt in attempts if attempt.plan is not None),
        key=objective.value,
        default=None,
    )
    result = planner.solve_prepared(prepared, start=start)
    found = result.plan if result.peak is not None else None
    first = _Attempt(OWN_METHOD, result.stats.solve_seconds, found, result.status, result.reason)
    rows = [_row(name, attempt, result, objective) for attempt in (first, *attempts)]
    return rows, result.stats.interrupted


def _heuristics(prepared: planner.Prepared, buffers: Storages) -> Iterator[_Attempt]:
    for method, heuristic in HEURISTICS.items():
        began = time.perf_counter()
        placed = heuristic(buffers.problem)
        seconds = time.perf_counter() - began
        if placed is None:
            yield _Attempt(method, seconds)
            continue
        attempt = _checked(prepared, method, buffers.plan(*placed), seconds)
        if attempt.plan is None:
            raise InternalError(f"the plan of {method} failed verification: {attempt.reason}")
        yield attempt


def _allocate(
    prepared: planner.Prepared, buffers: Storages, method: str, allocate: Allocator
) -> _Attempt:
    began = time.perf_counter()
    plan = allocate(buffers.problem)
    seconds = time.perf_counter() - began
    if plan is None:
        return _Attempt(method, seconds)
    attempt = _checked(planner.Prepared(buffers.problem, Options()), method, plan, seconds)
    if attempt.plan is None or prepared.flow is None:
        return attempt
    tensors = buffers.plan(attempt.plan.bank, attempt.plan.offset)
    return _checked(prepared, method, tensors, seconds)


def _checked(
    prepared: planner.Prepared, method: str, plan: Plan, seconds: float | None
) -> _Attempt:
    try:
        return _Attempt(method, seconds, prepared.layout(plan).plan)
    except MemplanError as error:
        return _Attempt(method, seconds, None, "invalid", error.message)


def _row(name: str, attempt: _Attempt, best: Result, objective: Objective) -> ComparisonRow:
    bound = best.lower_bound
    if attempt.plan is None:
        return ComparisonRow(
            name,
            attempt.method,
            attempt.status,
            None,
            bound,
            attempt.seconds,
            reason=attempt.reason,
        )
    peaks = tuple(attempt.plan.peaks())
    value = objective.value(attempt.plan)
    peak = sum(peaks)
    return ComparisonRow(
        input=name,
        method=attempt.method,
        status=best.bound.status(value, peak),
        peak=peak,
        lower_bound=bound,
        seconds=attempt.seconds,
        gap=100 * (peak - bound) / bound if bound else None if peak else 0.0,
        peaks=peaks,
        objective=value,
        plan=replace(attempt.plan, options=best.options),
    )
