"""Heuristics, and the user's own plans and allocators, beside memplan's plan for one input."""

from __future__ import annotations

import math
import time
from collections.abc import Callable, Collection, Iterator, Mapping
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack
from dataclasses import dataclass, replace
from functools import cached_property
from operator import attrgetter

import numpy as np

from memplan.analysis.compare.result import (
    BREAKS_A_RULE,
    NO_PLAN,
    NOT_GIVEN,
    OWN_METHOD,
    ComparisonRow,
)
from memplan.core.budget import Budget
from memplan.core.errors import InternalError, MemplanError
from memplan.core.options import Options
from memplan.core.plan import Plan
from memplan.core.problem import ARENA, NONE, Problem, Recording, with_banks
from memplan.core.processes import cores
from memplan.core.result import Result
from memplan.core.solvers.heuristics import HEURISTICS
from memplan.core.solvers.native import Effort, Stop
from memplan.core.units import counted
from memplan.core.verdict import Verdict, bank_title
from memplan.graph import Graph
from memplan.graph.aliases.storages import Storages
from memplan.graph.layout import Layout
from memplan.graph.planning import baseline
from memplan.graph.planning.prepared import Prepared
from memplan.graph.planning.solving import solve_prepared
from memplan.report.blocks import percent

INPUT_METHOD = "input"
RESERVED_METHODS = frozenset({OWN_METHOD, INPUT_METHOD, *HEURISTICS})

Placer = Callable[[Problem], Plan | None]
GivenPlan = Plan | MemplanError | None  # the error is why its file could not be used

_USUAL_METHOD = "greedy-by-size"
_TRAFFIC_METHOD = "most-accesses-first"
_LEAST_HEURISTIC_SECONDS = 2.5  # a tiny limit is meant for memplan, and should lose no rows
_HEURISTICS_SHARE = 0.5  # of a work limit, at most; memplan gets all that they leave


def compare_input(
    name: str,
    source: Problem | Graph,
    options: Options,
    plans: Mapping[str, GivenPlan],
    allocators: Mapping[str, Placer],
    budget: Budget,
    pictured: bool = False,
) -> list[ComparisonRow]:
    """Return the rows, memplan's first. `budget` counts the work; the time limit starts here.

    If `pictured`, memplan's row and the user's keep their layouts, or else the usual heuristic's.
    """
    if (own := _given_plan(source, options)) is not None:
        plans = {INPUT_METHOD: own, **plans}
        if options.offsets == "pin":
            options = replace(options, offsets="ignore")
    prepared = Prepared(source, options)
    drawn = [OWN_METHOD, *([*plans, *allocators] or [_USUAL_METHOD])] if pictured else []
    scorer, buffers = _Scorer(name, prepared, drawn), baseline.as_buffers(prepared)
    rows = [
        *(scorer.row(method, plan, None, NOT_GIVEN) for method, plan in plans.items()),
        *(_allocate(scorer, buffers, *each) for each in allocators.items()),
        *_heuristics(scorer, buffers, options, budget),
    ]
    best = min((row for row in rows if row.valid), key=attrgetter("objective"), default=None)
    solving = budget.part(math.inf if options.seconds is None else options.seconds, math.inf)
    result = solve_prepared(prepared, budget=solving, start=best.plan if best else None)
    found = result.plan if result.peak is not None else None
    first = scorer.row(OWN_METHOD, found, result.stats.solve_seconds)
    first = replace(first, status=result.status, reason=result.reason, verdict=result.verdict)
    rows = [_beside_bound(row, result) for row in (first, *rows)]
    if (recording := buffers.problem.recording) is not None:
        rows.insert(1, _recorded(rows[0], recording, prepared))
    return rows


@dataclass(frozen=True)
class _Scorer:
    """Verifies any method's plan for one input, and turns it into a row."""

    name: str
    prepared: Prepared
    drawn: Collection[str] = ()  # the methods whose rows keep a layout, for a picture

    @cached_property
    def _roomy(self) -> Prepared:
        return baseline.without_capacities(self.prepared)

    def row(
        self, method: str, plan: GivenPlan, seconds: float | None, reason: str = NO_PLAN
    ) -> ComparisonRow:
        """Score anyone's plan. `reason` is for a `plan` of `None`."""
        row = ComparisonRow(self.name, method, "unknown", None, 0, seconds, reason=reason)
        if plan is None:
            return row
        if isinstance(plan, MemplanError):
            return replace(row, status="invalid", reason=plan.message)
        try:
            plan, layout = self._verified(method, plan)
        except MemplanError as error:
            return replace(row, status="invalid", reason=error.message)
        objective, peaks = self.prepared.objective, plan.peaks()
        verdict = None if layout is None else layout.verdict
        overflow = {
            bank_title(bank.id, verdict): peak - bank.capacity
            for bank, peak in zip(objective.problem.banks, peaks, strict=True)
            if bank.capacity is not None and peak > bank.capacity
        }
        arena = verdict.arena_with_plan or verdict.arena if verdict and verdict.arena else None
        # The head can fit where the whole arena does not. Of memplan's plan, its verdict says so.
        if verdict is not None and method != OWN_METHOD:
            overflow = _whole_overflow(verdict, arena, self.prepared.options) or overflow
        excess = " and ".join(f"{id!r} by {counted(over, 'byte')}" for id, over in overflow.items())
        return replace(
            row,
            status="invalid" if overflow else "feasible",
            peak=sum(peaks),
            peaks=tuple(peaks),
            objective=objective.value(plan),
            reason=f"the plan is sound, but passes the capacity of {excess}" if overflow else None,
            plan=plan,
            overflow=overflow,
            traffic=() if objective.by_peaks else tuple(objective.shares(plan)),
            arena=arena,
            _layout=layout if method in self.drawn else None,
        )

    def _verified(self, method: str, plan: Plan) -> tuple[Plan, Layout | None]:
        """Return the plan with its sizes and lifetimes, or raise `MemplanError`.

        A layout is costly, so a plan that memplan made itself gets one only if it has a use.
        """
        made_here = method == OWN_METHOD or method in HEURISTICS
        needed = method in self.drawn or self.prepared.runtime is not None
        if made_here and not needed and self._roomy.verify(plan):
            return plan, None
        layout = baseline.oversized_layout(self.prepared, self._roomy, plan)
        return layout.plan, layout


def _whole_overflow(verdict: Verdict, arena: int | None, options: Options) -> dict[str, int]:
    """Return the bytes by which a model passes each capacity, with the runtime's own counted."""
    if verdict.banks:
        excess = {id: size - options.bank.get(id, size) for id, size in verdict.banks.items()}
    else:
        limits = [size for id, size in options.bank.items() if id != options.weights]
        limit = limits[-1] if limits else options.capacity
        needed = arena or verdict.at_least or 0
        excess = {} if limit is None else {"whole arena": needed - limit}
    return {name: over for name, over in excess.items() if over > 0}


def _heuristics(
    scorer: _Scorer, buffers: Storages, options: Options, budget: Budget
) -> Iterator[ComparisonRow]:
    """Run the heuristics side by side, on a time limit of their own."""
    stop = Stop(
        max(math.inf if options.seconds is None else options.seconds, _LEAST_HEURISTIC_SECONDS)
    )
    problem = baseline.with_last_bank_open(buffers.problem)
    methods = [
        each for each in HEURISTICS if each != _TRAFFIC_METHOD or options.objective == "traffic"
    ]
    work = baseline.work_for_one_pass(problem, budget.work_left * _HEURISTICS_SHARE / len(methods))

    def run(method: str) -> tuple[Plan | None, float | None, float]:
        """Return the plan, the seconds unless a limit came first, and the work."""
        if not stop.seconds_left:
            return None, None, 0
        began, effort = time.thread_time(), Effort(work, stop)
        placed = HEURISTICS[method](problem, effort)
        seconds = time.thread_time() - began
        if placed is None:
            return None, seconds if stop.seconds_left and effort.used < work else None, effort.used
        return buffers.plan(*placed), seconds, effort.used

    with ThreadPoolExecutor(options.workers or cores()) as threads, ExitStack() as on_exit:
        on_exit.callback(stop.request)  # so that Ctrl-C does not wait for a slow one
        for method, (plan, seconds, used) in zip(methods, threads.map(run, methods), strict=True):
            budget.charge(used)
            ended = f"the {'time' if used < work else 'work'} limit ended first"
            row = scorer.row(method, plan, seconds, ended if seconds is None else NO_PLAN)
            if row.status == "invalid" and not row.overflow:
                if not problem.rules:
                    raise InternalError(f"the plan of {method} failed verification: {row.reason}")
                row = replace(row, status="unknown", reason=BREAKS_A_RULE)
            yield replace(row, status="unknown", peak=None) if row.overflow else row


def _allocate(scorer: _Scorer, buffers: Storages, method: str, allocate: Placer) -> ComparisonRow:
    """Score a function's plan for the buffers, and then the input's plan that follows from it."""
    began = time.perf_counter()
    plan = allocate(buffers.problem)
    seconds = time.perf_counter() - began
    row = _Scorer(scorer.name, Prepared(buffers.problem, Options())).row(method, plan, seconds)
    if row.plan is None:
        return row
    return scorer.row(method, buffers.plan(row.plan.bank, row.plan.offset), seconds)


def _beside_bound(row: ComparisonRow, best: Result) -> ComparisonRow:
    """Add what memplan's own solve has proved."""
    row = replace(row, lower_bound=best.lower_bound, objective_bound=best.objective.bound)
    if row.plan is None:
        return row
    return replace(
        row,
        status=best.bound.status(row.objective, row.peak) if row.valid else row.status,
        gap=_gap(row),
        plan=replace(row.plan, options=best.options),
    )


def _gap(row: ComparisonRow) -> float | None:
    if row.excess is None or not row.score_bound:
        return 0.0 if row.excess == 0 else None
    return 100 * row.excess / row.score_bound


def _recorded(own: ComparisonRow, recording: Recording, prepared: Prepared) -> ComparisonRow:
    """Make the row of a program's own allocator, which has a figure but no plan to verify."""
    reserved, needed = recording.reserved, own.peak or own.lower_bound
    share = f"{percent(needed, reserved)} of the {reserved:,} bytes that it reserved"
    one_peak = len(own.objective_bound) == 1 and prepared.objective.by_peaks
    banks = prepared.objective.problem.banks
    over = reserved - sum(reserved if bank.capacity is None else bank.capacity for bank in banks)
    doubt = "at least " if own.peak is None else "at most " * (own.status != "optimal")
    row = ComparisonRow(
        own.input,
        recording.allocator,
        "unknown" if over > 0 else "feasible",
        reserved,
        own.lower_bound,
        0.0,
        peaks=(reserved,),
        objective=(reserved,) if one_peak else (),
        objective_bound=own.objective_bound,
        overflow={banks[-1].id: over} if over > 0 else {},
        reason=f"{doubt}{share} was needed",
    )
    return replace(row, gap=_gap(row))


def _given_plan(source: Problem | Graph, options: Options) -> Plan | None:
    """Return the plan, unverified, that an input holds if all its buffers have offsets.

    A buffer that names no bank goes in the first that it may use.
    """
    banks = with_banks(source.banks, options.bank) if source.banks[0] is ARENA else source.banks
    names = tuple(bank.id for bank in banks)
    if isinstance(source, Graph):
        tensors = [each for each in source.tensors.values() if options.weights or not each.constant]
        ids = [tensor.id for tensor in tensors]
        offsets = [NONE if each.fixed_offset is None else each.fixed_offset for each in tensors]
        offset = np.array(offsets, dtype=np.int64)
        homes = [tensor.fixed_bank or (tensor.banks or names)[0] for tensor in tensors]
        names = tuple(dict.fromkeys([*names, *homes]))
        bank = np.array([names.index(home) for home in homes], dtype=np.int64)
    else:
        ids, bank, offset = list(source.ids), source.first_bank, source.fixed_offset
    if not ids or (offset == NONE).any():
        return None
    unstated = np.full(len(ids), NONE, dtype=np.int64)
    return Plan(ids, names, bank, offset, unstated, unstated, unstated)
