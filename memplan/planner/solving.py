"""One solve, from the input to a result whose plan the verifier has passed."""

from __future__ import annotations

import logging
import time
from collections.abc import Callable
from dataclasses import replace
from typing import TypeVar

from memplan.core.budget import Budget
from memplan.core.objective import Objective
from memplan.core.options import Options
from memplan.core.plan import Plan
from memplan.core.problem import Problem
from memplan.core.result import (
    ProgressCallback,
    Report,
    Result,
    Stats,
)
from memplan.errors import InternalError
from memplan.graph import Graph, bind_graph
from memplan.planner.applied_options import shape_problem, warn_if_all_pinned
from memplan.planner.checking import check_graph_plan, layout, verify
from memplan.planner.graph_search.search import choose
from memplan.planner.graph_search.space import Choices, portion
from memplan.planner.notes import with_remarks
from memplan.planner.preparing import flow_of, shape_sized
from memplan.solvers import solve_problem
from memplan.solvers.outcome import Outcome
from memplan.verifier import check_plan

logger = logging.getLogger(__name__)

_UNSHARED_PORTION = 0.25
_CHECK_SECONDS_PER_BUFFER = 1e-6

T = TypeVar("T")


def solve(
    source: Problem | Graph,
    options: Options,
    on_progress: ProgressCallback | None = None,
    budget: Budget | None = None,
    *,
    start: Plan | None = None,
) -> Result:
    """The result is no worse than `start`, which must be valid."""
    began = time.perf_counter()
    budget = Budget.of(options) if budget is None else budget
    work_before = budget.work
    if start is not None:
        start = layout(source, start, options).plan
    run = _Run(budget, on_progress)
    if isinstance(source, Problem):
        result = run.problem(source, options, start)
    elif source.model is None:
        result = run.graph(bind_graph(source, options), options, start)
    else:
        result = run.model(source, options, start)
    shaping = options.shaping()
    stats = replace(
        result.stats,
        solve_seconds=time.perf_counter() - began,
        work=round(budget.work - work_before),
        interrupted=budget.interrupted,
    )
    logger.info(
        "%s: peak %s, bound %d, %.3f s",
        result.status,
        result.peak,
        result.lower_bound,
        stats.solve_seconds,
    )
    plan = replace(result.plan, options=shaping)
    return replace(result, plan=plan, options=shaping, stats=stats)


class _Run:
    def __init__(self, budget: Budget, on_progress: ProgressCallback | None) -> None:
        self._budget = budget
        self._on_progress = on_progress

    def problem(self, source: Problem, options: Options, start: Plan | None) -> Result:
        warn_if_all_pinned(source, options)
        problem = shape_problem(source, options)
        if start is not None:
            problem = replace(problem, hint_bank=start.bank, hint_offset=start.offset)
        logger.info("planning %d buffers in %d banks", len(problem), len(problem.banks))
        budget = self._budget.leaving(len(problem) * _CHECK_SECONDS_PER_BUFFER)
        outcome = solve_problem(problem, options, budget, self._on_progress)
        if (plan := outcome.plan) is not None:
            self._insist(lambda: check_plan(problem, plan))
        return _result(Objective(options.objective, problem), outcome, start)

    def graph(self, sized: Graph, options: Options, start: Plan | None) -> Result:
        began = time.perf_counter()
        flow = flow_of(shape_sized(sized, options), options, unshaped=sized)
        logger.info("planning %d tensors over %d steps", len(flow.ids), len(flow.step_ids))
        choices = Choices(flow, options)
        # Checking the plan will take about as long as getting here did.
        budget = self._budget.leaving(time.perf_counter() - began)
        unshared = None
        if options.share_repeats and not options.fit:
            free = choices.without_sharing(budget)
            unshared = self._place(free, portion(budget, options, _UNSHARED_PORTION), None, None)
        result = self._place(choices, budget, start, self._on_progress)
        return self._despite_ctrl_c(lambda: with_remarks(result, choices, unshared))

    def model(self, source: Graph, options: Options, start: Plan | None) -> Result:
        assert source.model is not None
        passed: list[tuple[Graph, Options, Plan]] = []

        def solve_graph(graph: Graph, options: Options) -> Result:
            valid = start is not None and verify(graph.copy(), start, _sized(options)).valid
            result = self.graph(bind_graph(graph), options, start if valid else None)
            passed.append((graph, options, result.plan))
            return result

        result = source.model.solve(options, solve_graph)
        own = source.model.graph(options)
        if result.peak is not None and not any(
            graph is own and used == options and plan is result.plan for graph, used, plan in passed
        ):
            self._insist(lambda: verify(source, result.plan, options))
        return result

    def _place(
        self,
        choices: Choices,
        budget: Budget,
        start: Plan | None,
        on_progress: ProgressCallback | None,
    ) -> Result:
        outcome = choose(choices, budget, on_progress)
        if (plan := outcome.plan) is not None:
            self._insist(lambda: check_graph_plan(choices.flow, plan, choices.options))
        return _result(Objective(choices.options.objective, choices.flow.timeless), outcome, start)

    def _insist(self, check: Callable[[], Report]) -> None:
        report = self._despite_ctrl_c(check)
        if not report.valid:
            raise InternalError(f"the verifier rejects the plan: {report.findings[0].message}")

    def _despite_ctrl_c(self, finish: Callable[[], T]) -> T:
        """Once there is a plan, the user still wants it, and it still needs its check."""
        try:
            return finish()
        except KeyboardInterrupt:
            self._budget.interrupt()
            return finish()


def _sized(options: Options) -> Options:
    """For a graph that a model has applied these to already."""
    return options.model_copy(update={"dim": {}, "size": {}, "scratch": {}})


def _result(objective: Objective, outcome: Outcome, start: Plan | None) -> Result:
    plan, found_by = outcome.plan, outcome.found_by
    if start is not None and (plan is None or objective.value(start) < objective.value(plan)):
        plan, found_by = start, "start"
    result = Result.of(plan, objective, outcome.bound)
    return replace(result, found_by=found_by, stats=Stats(greedy_peaks=outcome.greedy_peaks))
