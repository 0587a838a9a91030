"""One solve, from the input to a result whose plan the verifier has passed."""

from __future__ import annotations

import logging
import time
import warnings
from collections.abc import Callable
from contextlib import suppress
from dataclasses import replace
from typing import TypeVar

from memplan.core.budget import Budget
from memplan.core.errors import InternalError, MemplanError, MemplanWarning
from memplan.core.options import Options
from memplan.core.plan import Plan
from memplan.core.problem import Problem
from memplan.core.result import ProgressCallback, Result, Stats
from memplan.core.solvers import solve_problem
from memplan.core.solvers.outcome import Outcome
from memplan.graph import Graph
from memplan.graph.planning.applied_options import warn_if_all_pinned
from memplan.graph.planning.deployable import deployable
from memplan.graph.planning.notes import with_notes
from memplan.graph.planning.prepared import Prepared
from memplan.graph.planning.search import search_graph
from memplan.graph.planning.space import SearchSpace, portion
from memplan.graph.runtime import Description

logger = logging.getLogger(__name__)

_UNSHARED_PORTION = 0.25
_TIME_BEFORE_FEWER_FLAGS = 0.7
_CHECK_SECONDS_PER_BUFFER = 1e-6
_FEWER_FLAGS = (("in_place",), ("reorder",), ("in_place", "reorder"))

T = TypeVar("T")


def solve(
    source: Problem | Graph,
    options: Options,
    on_progress: ProgressCallback | None = None,
    budget: Budget | None = None,
    *,
    start: Plan | None = None,
) -> Result:
    """Solve an input that has no other use; see `solve_prepared`."""
    return solve_prepared(Prepared(source, options), on_progress, budget, start=start)


def solve_prepared(
    prepared: Prepared,
    on_progress: ProgressCallback | None = None,
    budget: Budget | None = None,
    *,
    start: Plan | None = None,
) -> Result:
    """Find a verified plan that is no worse than `start`, which must be valid."""
    began = time.perf_counter()
    top_level = budget is None
    budget = Budget.of(prepared.options) if budget is None else budget
    work_before = budget.work
    if start is not None:
        prepared = prepared.in_order_of(start)
        start = prepared.layout(start).plan
    result = _Run(prepared, budget, on_progress, start).best()
    result = _with_model_notes(prepared, result, warn=top_level)
    seconds = time.perf_counter() - began
    logger.info(
        "%s: peak %s, bound %d, %.3f s", result.status, result.peak, result.lower_bound, seconds
    )
    stats = replace(
        result.stats,
        solve_seconds=seconds,
        work=round(budget.work - work_before),
        interrupted=budget.interrupted,
    )
    options = prepared.options.shaping() if result.peak is None else result.plan.options
    return replace(result, options=options, stats=stats)


def _with_model_notes(prepared: Prepared, result: Result, *, warn: bool) -> Result:
    """Add what the model's reader and its runtime have to say."""
    if prepared.flow is None:
        return result
    graph, said = prepared.flow.graph, Description()
    if graph.runtime is not None and result.peak is not None:
        said = graph.runtime.describe(graph, result.plan)
    elif graph.runtime is not None and result.status == "infeasible":
        said = graph.runtime.describe_shortage(graph, result.lower_bound)
    for warning in said.warnings if warn else ():
        warnings.warn(warning, MemplanWarning, stacklevel=2)
    return replace(
        result,
        notes=graph.notes + result.notes + said.notes,
        details={**result.details, **said.details},
        reason=said.reason or result.reason,
    )


class _Run:
    def __init__(
        self,
        prepared: Prepared,
        budget: Budget,
        on_progress: ProgressCallback | None,
        start: Plan | None,
    ) -> None:
        self._prepared = prepared
        self._budget = budget
        self._on_progress = on_progress
        self._start = start

    def best(self) -> Result:
        """Until its result is proved, a model is also solved as it would be with fewer flags.

        Each such solve has the whole work limit, so a flag can never make the plan worse.
        """
        prepared, budget = self._prepared, self._budget
        on = prepared.options.shaping().keys() if prepared.is_model else ()
        fewer = [flags for flags in _FEWER_FLAGS if set(flags) <= set(on)]
        work = budget.work_left
        try:
            share = budget.afresh(_TIME_BEFORE_FEWER_FLAGS, work) if fewer else budget
            result = self._attempt(prepared, share)
        except MemplanError as error:
            if ("in_place",) not in fewer:
                raise
            # The options forbid one of the model's views, which are no duty of the user's.
            plain = _Run(prepared.under(in_place=False), budget, self._on_progress, self._start)
            result = plain.best()
            note = f"--in-place was left out, because of the other options: {error.message}."
            return replace(result, notes=(note, *result.notes))
        for done, flags in enumerate(fewer):
            if self._settled(result):
                break
            # Options can hold with a flag and not without it, as a cycle-free order does.
            with suppress(MemplanError):
                plainer = prepared.under(**dict.fromkeys(flags, False))
                other = self._attempt(plainer, budget.afresh(1 / (len(fewer) - done), work))
                # A model's views are not optional, so a bound with them leaves out plans without.
                bound = result.bound.either(other.bound) if flags == ("in_place",) else result.bound
                result = min(result, other, key=_rank).under(bound)
        return result

    def _settled(self, result: Result) -> bool:
        options = self._prepared.options
        if self._budget.interrupted and self._start is None:
            return True
        if options.fit and result.peak is not None:
            return True
        return result.proved_by == "bound" if options.in_place else result.proved_by is not None

    def _attempt(self, prepared: Prepared, budget: Budget) -> Result:
        began = time.perf_counter()
        options, flow = prepared.options, prepared.flow
        if flow is None:
            return self._result(prepared, self._place_buffers(prepared, budget))
        logger.info("planning %d tensors over %d steps", len(flow.ids), len(flow.step_ids))
        choices, work = SearchSpace(flow, options), budget.work_left
        # Checking the plan will take about as long as getting here did.
        budget = budget.leaving(time.perf_counter() - began)
        unshared = None
        if options.share_repeats and not options.fit:
            free = choices.without_sharing(budget)
            found = search_graph(free, portion(budget, options, _UNSHARED_PORTION), None)
            unshared = Result.of(found.plan, prepared.objective, found.bound)
        outcome = search_graph(choices, budget, self._on_progress)
        result = self._result(prepared, outcome, budget.afresh(1, work))
        return self._despite_ctrl_c(lambda: with_notes(result, choices, unshared))

    def _place_buffers(self, prepared: Prepared, budget: Budget) -> Outcome:
        assert isinstance(prepared.source, Problem)
        warn_if_all_pinned(prepared.source, prepared.options)
        problem, start = prepared.objective.problem, self._start
        if start is not None:
            problem = replace(problem, hint_bank=start.bank, hint_offset=start.offset)
        logger.info("planning %d buffers in %d banks", len(problem), len(problem.banks))
        budget = budget.leaving(len(problem) * _CHECK_SECONDS_PER_BUFFER)
        return solve_problem(problem, prepared.options, budget, self._on_progress)

    def _result(self, prepared: Prepared, outcome: Outcome, budget: Budget | None = None) -> Result:
        """Verify the better of the outcome and the start, as the runtime would deploy it."""
        objective, plan, start = prepared.objective, outcome.plan, self._start
        if (
            start is not None
            and (plan is None or objective.value(start) < objective.value(plan))
            and (not prepared.is_model or prepared.allows(start))
        ):
            outcome = replace(outcome, plan=start, found_by="start")
        if prepared.runtime is not None and budget is not None:
            found = outcome
            outcome = self._despite_ctrl_c(lambda: deployable(prepared, found, budget))
        if (plan := outcome.plan) is not None:
            stamped = plan = replace(plan, options=self._prepared.options.shaping())
            report = self._despite_ctrl_c(lambda: prepared.verify(stamped))
            if not report.valid:
                raise InternalError(f"the verifier rejects the plan: {report.findings[0].message}")
        result = Result.of(plan, objective, outcome.bound)
        return replace(
            result,
            found_by=outcome.found_by,
            reason=result.reason or outcome.shortfall,
            stats=Stats(greedy_peaks=outcome.greedy_peaks),
        )

    def _despite_ctrl_c(self, finish: Callable[[], T]) -> T:
        """Once there is a plan, the user still wants it, and it still needs its check."""
        try:
            return finish()
        except KeyboardInterrupt:
            self._budget.interrupt()
            return finish()


def _rank(result: Result) -> tuple[bool, tuple[int, ...], bool]:
    return result.peak is None, result.objective.value, result.status == "infeasible"
