"""Heuristics, and the user's own plans and allocators, beside memplan's plan for one input."""

from __future__ import annotations

import math
import time
from collections.abc import Callable, Iterator, Mapping
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack
from dataclasses import replace
from operator import attrgetter

from memplan.analysis.compare.given_offsets import given_plan
from memplan.analysis.compare.result import OWN_METHOD, ComparisonRow
from memplan.analysis.compare.scoring import Scorer
from memplan.analysis.explain.edits import Source
from memplan.core.errors import InternalError
from memplan.core.options import Options
from memplan.core.plan import Plan
from memplan.core.problem import Problem
from memplan.core.processes import cores
from memplan.core.result import Result
from memplan.core.solvers.heuristics import HEURISTICS
from memplan.core.solvers.native import Effort, Stop
from memplan.graph.planning.baseline import as_buffers
from memplan.graph.planning.prepared import Prepared
from memplan.graph.planning.solving import solve_prepared
from memplan.graph.storages import Storages

INPUT_METHOD = "input"
RESERVED_METHODS = frozenset({OWN_METHOD, INPUT_METHOD, *HEURISTICS})

Allocator = Callable[[Problem], Plan | None]

_USUAL_METHOD = "greedy-by-size"
_TRAFFIC_METHOD = "most-accesses-first"
_LEAST_HEURISTIC_SECONDS = 2.5  # a tiny limit is meant for memplan, and should lose no rows


def compare_input(
    name: str,
    source: Source,
    options: Options,
    plans: Mapping[str, Plan | None],
    allocators: Mapping[str, Allocator],
    pictured: bool = False,
) -> tuple[list[ComparisonRow], bool]:
    """Return the rows, memplan's first, and whether Ctrl-C cut its search short.

    If `pictured`, memplan's row and the user's keep their layouts, or else the usual heuristic's.
    """
    if (own := given_plan(source, options)) is not None:
        plans = {INPUT_METHOD: own, **plans}
        if options.offsets == "pin":
            options = replace(options, offsets="ignore")
    prepared = Prepared(source, options)
    drawn = [OWN_METHOD, *([*plans, *allocators] or [_USUAL_METHOD])] if pictured else []
    scorer, buffers = Scorer(name, prepared, drawn), as_buffers(prepared)
    rows = [
        *(scorer.row(method, plan, None, "no plan was given") for method, plan in plans.items()),
        *(_allocate(scorer, buffers, *each) for each in allocators.items()),
        *_heuristics(scorer, buffers, options),
    ]
    best = min((row for row in rows if row.valid), key=attrgetter("objective"), default=None)
    result = solve_prepared(prepared, start=best.plan if best else None)
    found = result.plan if result.peak is not None else None
    first = scorer.row(OWN_METHOD, found, result.stats.solve_seconds)
    rows.insert(0, replace(first, status=result.status, reason=result.reason))
    return [_beside_bound(row, result) for row in rows], result.stats.interrupted


def _heuristics(scorer: Scorer, buffers: Storages, options: Options) -> Iterator[ComparisonRow]:
    """Run the heuristics side by side, on a time limit of their own."""
    stop = Stop(
        max(math.inf if options.seconds is None else options.seconds, _LEAST_HEURISTIC_SECONDS)
    )
    # With no limit on the last bank, a heuristic that does not fit shows by how much.
    *first, last = buffers.problem.banks
    problem = replace(buffers.problem, banks=(*first, replace(last, capacity=None)))

    def run(method: str) -> tuple[Plan | None, float | None]:
        if not stop.seconds_left:
            return None, None
        began = time.thread_time()
        placed = HEURISTICS[method](problem, Effort(stop=stop))
        seconds = time.thread_time() - began
        if placed is None:
            return None, seconds if stop.seconds_left else None
        return buffers.plan(*placed), seconds

    methods = [
        each for each in HEURISTICS if each != _TRAFFIC_METHOD or options.objective == "traffic"
    ]
    with ThreadPoolExecutor(options.workers or cores()) as threads, ExitStack() as on_exit:
        on_exit.callback(stop.request)  # so that Ctrl-C does not wait for a slow one
        for method, (plan, seconds) in zip(methods, threads.map(run, methods), strict=True):
            reason = "the time limit ended first" if seconds is None else "found no plan"
            row = scorer.row(method, plan, seconds, reason)
            if row.status == "invalid" and not row.overflow:
                raise InternalError(f"the plan of {method} failed verification: {row.reason}")
            yield replace(row, status="unknown", peak=None) if row.overflow else row


def _allocate(scorer: Scorer, buffers: Storages, method: str, allocate: Allocator) -> ComparisonRow:
    """Score a function's plan for the buffers, and then the input's plan that follows from it."""
    began = time.perf_counter()
    plan = allocate(buffers.problem)
    seconds = time.perf_counter() - began
    row = Scorer(scorer.name, Prepared(buffers.problem, Options())).row(method, plan, seconds)
    if row.plan is None:
        return row
    return scorer.row(method, buffers.plan(row.plan.bank, row.plan.offset), seconds)


def _beside_bound(row: ComparisonRow, best: Result) -> ComparisonRow:
    """Add what memplan's own solve has proved."""
    row = replace(row, lower_bound=best.lower_bound, objective_bound=best.objective.bound)
    score, bound = row.score, row.score_bound
    if row.plan is None or score is None:
        return row
    return replace(
        row,
        status=best.bound.status(row.objective, row.peak) if row.valid else row.status,
        gap=100 * (score - bound) / bound if bound else None if score else 0.0,
        plan=replace(row.plan, options=best.options),
    )
