"""One solve of a graph: search its orders and aliases, suit the plan to its runtime, verify it."""

from __future__ import annotations

import logging
import time
from contextlib import suppress
from dataclasses import replace
from itertools import combinations

from memplan.core.budget import Budget
from memplan.core.errors import MemplanError
from memplan.core.plan import Plan
from memplan.core.problem import Problem
from memplan.core.result import ProgressCallback, Result
from memplan.core.solve import no_worse_than, solve_buffers, verified, with_stats
from memplan.graph.planning.baseline import greedy_peaks
from memplan.graph.planning.deployable import deployable
from memplan.graph.planning.notes import with_model_notes, with_notes
from memplan.graph.planning.prepared import Prepared
from memplan.graph.planning.search import search_graph
from memplan.graph.planning.space import SearchSpace, portion

logger = logging.getLogger(__name__)

# Shares of the budget, set by hand: the first search nearly always gives the answer.
_UNSHARED = 0.25  # for the peak without --share-repeats, which only goes into a note
_BEFORE_DEPLOYING = 0.8  # of a work limit
_WITH_ALL_FLAGS = 0.7  # if there are fallbacks


def solve_prepared(
    prepared: Prepared,
    on_progress: ProgressCallback | None = None,
    budget: Budget | None = None,
    *,
    start: Plan | None = None,
) -> Result:
    """Find a verified plan that is no worse than `start`, which must be valid."""
    budget = Budget.of(prepared.options) if budget is None else budget.share(1)
    if start is not None:
        prepared = prepared.in_order_of(start)
        start = prepared.layout(start).plan
    if isinstance(prepared.source, Problem):
        return solve_buffers(prepared.source, prepared.options, on_progress, budget, start=start)
    solve = _solve_model if prepared.is_model else _solve_graph
    result = solve(prepared, on_progress, budget, start)
    return with_stats(with_model_notes(result, prepared), budget)


def _solve_graph(
    prepared: Prepared, on_progress: ProgressCallback | None, budget: Budget, start: Plan | None
) -> Result:
    began = time.perf_counter()
    options, flow, objective = prepared.options, prepared.flow, prepared.objective
    assert flow is not None
    logger.info("planning %d tensors over %d steps", len(flow.ids), len(flow.step_ids))
    space = SearchSpace(flow, options)
    # Checking the plan takes up to twice as long as getting here did, on a million steps.
    budget = to_search = budget.leaving(2 * (time.perf_counter() - began))
    if prepared.runtime is not None:
        to_search = budget.limited(budget.work_left * _BEFORE_DEPLOYING)
    unshared = None
    if options.share_repeats and not options.fit:
        free = space.without_sharing(to_search)
        found = search_graph(free, portion(to_search, options, _UNSHARED), None)
        unshared = Result.of(found.plan, objective, found.bound)
    outcome = search_graph(space, to_search, on_progress)
    if start is not None and (not prepared.is_model or prepared.allows(start)):
        outcome = no_worse_than(start, outcome, objective)
    if prepared.runtime is not None:
        searched = outcome
        outcome = budget.despite_ctrl_c(lambda: deployable(prepared, searched, budget))
    if (space.links or options.reorder) and not budget.interrupted:
        outcome = replace(outcome, greedy_peaks=greedy_peaks(space, budget))
    result = verified(outcome, objective, options, prepared.verify, budget)
    return budget.despite_ctrl_c(lambda: with_notes(result, space, unshared))


def _solve_model(
    prepared: Prepared, on_progress: ProgressCallback | None, budget: Budget, start: Plan | None
) -> Result:
    """Share the budget between the flags as given and, until one is proved, their fallbacks."""
    options = prepared.options
    try:
        fallbacks = _fallbacks(prepared)
        share = budget.share(_WITH_ALL_FLAGS if fallbacks else 1)
        result = _solve_graph(prepared, on_progress, share, start)
    except MemplanError as error:
        if not options.in_place:
            raise
        result = _solve_model(prepared.under(in_place=False), on_progress, budget, start)
        note = f"--in-place was left out, because of the other options: {error.message}."
        return replace(result, notes=(note, *result.notes))
    # Of the proofs that count on a model's views, only live bytes also bound the plans that copy.
    may_copy = ("in_place",) in fallbacks
    for done, flags in enumerate(fallbacks):
        proved = result.proved_by == "bound" if may_copy else result.proved_by is not None
        fits = options.fit and result.peak is not None
        if proved or fits or (budget.interrupted and start is None):
            break
        # Options can hold with a flag and not without it, as a cycle-free order does.
        with suppress(MemplanError):
            plainer = prepared.under(**dict.fromkeys(flags, False))
            share = budget.share(1 / (len(fallbacks) - done))
            other = _solve_graph(plainer, on_progress, share, start)
            bound = result.bound.either(other.bound) if flags == ("in_place",) else result.bound
            plan = replace(other.plan, options=result.options)
            other = replace(other, plan=plan, options=result.options, stats=result.stats)
            result = min(result, other, key=_rank).under(bound)
    return result


def _fallbacks(prepared: Prepared) -> list[tuple[str, ...]]:
    """The sets of flags without which a model may have a better plan.

    The search takes every view that `in_place` finds, though an operator is free to copy. And a
    runtime may fail to deploy the best order. In all else, a flag only adds choices.
    """
    options, flow, has_runtime = prepared.options, prepared.flow, prepared.runtime is not None
    assert flow is not None
    flags = ["in_place"] * (options.in_place and (has_runtime or bool(flow.views)))
    flags += ["reorder"] * (options.reorder and has_runtime)
    return [each for count in (1, 2) for each in combinations(flags, count)]


def _rank(result: Result) -> tuple[bool, tuple[int, ...], bool]:
    return result.peak is None, result.objective.value, result.status == "infeasible"
