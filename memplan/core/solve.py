"""One solve of buffers with lifetimes: apply the options, run the solvers, verify the plan."""

from __future__ import annotations

import logging
from collections.abc import Callable
from dataclasses import replace

from memplan.core.budget import Budget
from memplan.core.errors import InternalError
from memplan.core.objective import Objective
from memplan.core.options import Options
from memplan.core.plan import Plan
from memplan.core.problem import Problem
from memplan.core.result import ProgressCallback, Report, Result, Stats
from memplan.core.shaping import shape_problem, warn_if_all_pinned
from memplan.core.solvers import Outcome, solve_problem
from memplan.core.verifier import check_plan

logger = logging.getLogger(__name__)

_CHECK_SECONDS_PER_BUFFER = 1e-6  # as the verifier takes on a million buffers


def solve_buffers(
    problem: Problem,
    options: Options,
    on_progress: ProgressCallback | None = None,
    budget: Budget | None = None,
    *,
    start: Plan | None = None,
) -> Result:
    """Find a verified plan that is no worse than `start`, a valid plan with the problem's rows."""
    budget = Budget.of(options) if budget is None else budget.share(1)
    warn_if_all_pinned(problem, options)
    shaped = shape_problem(problem, options)
    objective = Objective(options.objective, shaped)
    if start is not None:
        shaped = replace(shaped, hint_bank=start.bank, hint_offset=start.offset)
    logger.info("planning %d buffers in %d banks", len(shaped), len(shaped.banks))
    to_search = budget.leaving(len(shaped) * _CHECK_SECONDS_PER_BUFFER)
    outcome = no_worse_than(
        start, solve_problem(shaped, options, to_search, on_progress), objective
    )
    result = verified(outcome, objective, options, lambda plan: check_plan(shaped, plan), budget)
    notes = () if problem.recording is None else problem.recording.notes
    return with_stats(replace(result, notes=notes), budget)


def no_worse_than(start: Plan | None, outcome: Outcome, objective: Objective) -> Outcome:
    """Put the plan `start` into the outcome, if that has a worse one or none."""
    plan = outcome.plan
    if start is not None and (plan is None or objective.value(start) < objective.value(plan)):
        return replace(outcome, plan=start, found_by="start")
    return outcome


def verified(
    outcome: Outcome,
    objective: Objective,
    options: Options,
    verify: Callable[[Plan], Report],
    budget: Budget,
) -> Result:
    """Turn what the solvers found into a result. A plan that `verify` rejects is never one."""
    recorded = options.shaping()
    plan = None if outcome.plan is None else replace(outcome.plan, options=recorded)
    if plan is not None and not (report := budget.despite_ctrl_c(lambda: verify(plan))):
        raise InternalError(f"the verifier rejects the plan: {report.findings[0].message}")
    result = Result.of(plan, objective, outcome.bound)
    return replace(
        result,
        options=recorded,
        found_by=outcome.found_by,
        reason=result.reason or outcome.shortfall,
        stats=Stats(greedy_peaks=outcome.greedy_peaks),
    )


def with_stats(result: Result, budget: Budget) -> Result:
    """Note in a result how much of its budget the solve has used."""
    seconds, work = budget.seconds_used, round(budget.work)
    logger.info(
        "%s: peak %s, bound %d, %.3f s", result.status, result.peak, result.lower_bound, seconds
    )
    stats = replace(result.stats, solve_seconds=seconds, work=work, interrupted=budget.interrupted)
    return replace(result, stats=stats)
