"""Heuristics, and the user's own plans and allocators, beside memplan's plan for one input."""

from __future__ import annotations

import time
from collections.abc import Callable, Iterator, Mapping
from dataclasses import replace
from operator import attrgetter

from memplan import planner
from memplan.core.comparison import OWN_METHOD, ComparisonRow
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


def compare_input(
    name: str,
    source: Source,
    options: Options,
    plans: Mapping[str, Plan],
    allocators: Mapping[str, Allocator],
) -> tuple[list[ComparisonRow], bool]:
    """Return the rows, memplan's first, and whether Ctrl-C cut its search short."""
    if (own := given_plan(source, options)) is not None:
        plans = {INPUT_METHOD: own, **plans}
        if options.offsets == "pin":
            options = options.model_copy(update={"offsets": "ignore"})
    prepared = planner.Prepared(source, options)
    buffers = planner.as_buffers(prepared)
    rows = [
        *(_checked(prepared, method, plan, None) for method, plan in plans.items()),
        *(_allocate(prepared, buffers, *each) for each in allocators.items()),
        *_heuristics(prepared, buffers),
    ]
    best = min(
        (row for row in rows if row.plan is not None), key=attrgetter("objective"), default=None
    )
    result = planner.solve_prepared(prepared, start=best.plan if best else None)
    found = result.plan if result.peak is not None else None
    first = _checked(prepared, OWN_METHOD, found, result.stats.solve_seconds)
    rows.insert(0, replace(first, status=result.status, reason=result.reason))
    return [_ranked(row, name, result) for row in rows], result.stats.interrupted


def _heuristics(prepared: planner.Prepared, buffers: Storages) -> Iterator[ComparisonRow]:
    for method, heuristic in HEURISTICS.items():
        began = time.perf_counter()
        placed = heuristic(buffers.problem)
        seconds = time.perf_counter() - began
        row = _checked(prepared, method, placed and buffers.plan(*placed), seconds)
        if row.status == "invalid":
            raise InternalError(f"the plan of {method} failed verification: {row.reason}")
        yield row


def _allocate(
    prepared: planner.Prepared, buffers: Storages, method: str, allocate: Allocator
) -> ComparisonRow:
    began = time.perf_counter()
    plan = allocate(buffers.problem)
    seconds = time.perf_counter() - began
    row = _checked(planner.Prepared(buffers.problem, Options()), method, plan, seconds)
    if row.plan is None:
        return row
    return _checked(prepared, method, buffers.plan(row.plan.bank, row.plan.offset), seconds)


def _checked(
    prepared: planner.Prepared, method: str, plan: Plan | None, seconds: float | None
) -> ComparisonRow:
    """Verify a method's plan. What needs memplan's own result is left to `_ranked`."""
    if plan is None:
        return ComparisonRow("", method, "unknown", None, 0, seconds, reason="found no plan")
    try:
        plan = prepared.layout(plan).plan
    except MemplanError as error:
        return ComparisonRow("", method, "invalid", None, 0, seconds, reason=error.message)
    peaks, value = tuple(plan.peaks()), prepared.objective.value(plan)
    return ComparisonRow(
        "", method, "feasible", sum(peaks), 0, seconds, peaks=peaks, objective=value, plan=plan
    )


def _ranked(row: ComparisonRow, name: str, best: Result) -> ComparisonRow:
    bound, peak = best.lower_bound, row.peak
    row = replace(row, input=name, lower_bound=bound)
    if row.plan is None or peak is None:
        return row
    return replace(
        row,
        status=best.bound.status(row.objective, peak),
        gap=100 * (peak - bound) / bound if bound else None if peak else 0.0,
        plan=replace(row.plan, options=best.options),
    )
