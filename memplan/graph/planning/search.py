"""The search over orders and aliases: the likely ones first, then all of them if they are few."""

from __future__ import annotations

import logging
import math
from dataclasses import replace
from itertools import chain, repeat, zip_longest

from memplan.core.budget import Budget
from memplan.core.objective import Objective
from memplan.core.result import ProgressCallback
from memplan.core.solvers import Outcome, solve_problem
from memplan.graph.lifetimes import Lifetimes
from memplan.graph.orders.costs import OrderCosts
from memplan.graph.planning.alias_branching import resolve_conflicts
from memplan.graph.planning.candidates import Candidates, for_a_first_plan
from memplan.graph.planning.space import Order, SearchSpace

logger = logging.getLogger(__name__)

# All set by hand. They decide where the budget goes, and never what is claimed.
_WORK_FOR_ORDERS = 0.7  # the rest of a work limit goes to the order given
_FIRST_WORK = 100.0  # for each candidate at first; each further round has four times as much
_FIRST_WORK_PER_TENSOR = 0.01
_MOST_TENSORS_ENUMERATED = 200_000  # summed over the candidates
_CONFLICT_WORK = 500.0  # for the branching over aliases that exclude each other
_MOST_UNFINISHED = 8  # candidates; with so many still open, no more are added
LARGE_GRAPH = 5000  # tensors; such a graph gets a quick plan before the general bound
_SECONDS_PER_TENSOR = 1.5e-5  # for the steps of `_explore` that cannot be cut short


def search_graph(
    space: SearchSpace, budget: Budget, on_progress: ProgressCallback | None
) -> Outcome:
    """Find the best plan for the tensors, and a bound that holds for every order and alias."""
    if not (space.links or space.options.reorder):
        storages = space.storages(space.given.order, ())
        if storages.exact:
            budget = for_a_first_plan(budget, storages)
            outcome = solve_problem(storages.problem, space.options, budget, on_progress)
            if (placed := outcome.plan) is None:
                return outcome
            return replace(outcome, plan=storages.plan(placed.bank, placed.offset))
    objective = Objective(space.options.objective, space.flow.timeless)
    counted = space.options.reorder and budget.work_left < math.inf
    own = budget.limited(budget.work_left * _WORK_FOR_ORDERS) if counted else budget
    candidates = Candidates(objective, space.options, own, on_progress)
    try:
        _GraphSearch(space, candidates, own).run()
        if counted and not candidates.over and budget.seconds_left > 0:
            _try_given_order(space, candidates, budget)
    except KeyboardInterrupt:
        budget.interrupt()
    return candidates.outcome()


def _try_given_order(space: SearchSpace, candidates: Candidates, budget: Budget) -> None:
    """Solve as if without `reorder`. That order often gains more from the last of the work."""
    if space.schedule.bound() <= candidates.most_live_to_win:
        options = replace(space.options, reorder=False)
        candidates.offer(search_graph(SearchSpace(space.flow, options), budget, None))


class _GraphSearch:
    def __init__(self, space: SearchSpace, candidates: Candidates, budget: Budget) -> None:
        self._space = space
        self._candidates = candidates
        self._budget = budget
        self._work = _FIRST_WORK + len(space.flow.ids) * _FIRST_WORK_PER_TENSOR
        self._one_order = True

    def run(self) -> None:
        large, reorder = len(self._space.flow.ids) >= LARGE_GRAPH, self._space.options.reorder
        complete = False
        if not large or (reorder and self._time_to_explore):
            complete = self._explore(must=True)
        else:
            self._start_quickly()
            if self._time_to_explore and not self._candidates.over:
                complete = self._explore(must=False)
        work = self._work
        while True:
            if complete:
                self._candidates.all_added()
            if not (self._going and self._candidates.unfinished):
                return
            work *= 4
            self._candidates.another_round(work)

    def _start_quickly(self) -> None:
        """Place the order given with only the links that lower its fullest steps.

        On a large graph that is often the answer, long before the general bound is worked out.
        """
        space, reorder = self._space, self._space.options.reorder
        self._candidates.needs_at_least(space.flow.step_needs() if reorder else space.given_bound())
        storages = space.storages(space.given.order, space.links_at_peaks(), self._budget)
        self._candidates.add(storages, self._work)

    def _explore(self, *, must: bool) -> bool:
        """Add candidates, the likely ones first. Return whether all that might win are in.

        With `must`, the first is placed even if the time is up.
        """
        candidates, given = self._candidates, self._space.schedule
        best = self._order()
        schedules = [best] if best is given else [best, given]
        self._try_likely(*schedules, must=must)
        if self._one_order:
            if self._going and (self._space.doubtful or not self._space.sure):
                candidates.add(self._space.relaxed, self._work, relaxed=True)
        else:
            if self._going and self._space.flow.timeless.rules:
                candidates.add(self._space.rules_alone(), self._work, relaxed=True)
            if self._going and any(best.pressure.padding):
                candidates.needs_at_least(self._space.unrounded_bound(best.order, self._budget))
            if self._going and not self._space.options.share_repeats:
                self._try_other_orders(best, best.peak)
                if self._going and candidates.most_live_to_win > best.peak:
                    self._try_other_orders(best, candidates.most_live_to_win)
        for schedule in schedules:
            if self._going and self._space.doubtful and not self._space.options.share_repeats:
                self._try_dropping_links(schedule)
        return self._going and self._try_all(schedules)

    @property
    def _time_to_explore(self) -> bool:
        passes = 2 if self._space.options.reorder else 1
        return self._budget.seconds_left > passes * len(self._space.flow.ids) * _SECONDS_PER_TENSOR

    @property
    def _going(self) -> bool:
        return not (self._candidates.over or self._budget.spent)

    def _order(self) -> OrderCosts:
        space = self._space
        if not space.options.reorder:
            self._candidates.needs_at_least(space.schedule.bound())
            return space.schedule
        found = space.reorder(self._budget)
        logger.info(
            "live bytes: %d in the order given, %d in the best found, %d at least",
            space.schedule.peak,
            found.schedule.peak,
            found.bound,
        )
        self._one_order = found.only
        self._candidates.needs_at_least(found.bound)
        return found.schedule

    def _try_likely(self, *schedules: OrderCosts, must: bool = False) -> None:
        """Try the likely links in each order, whatever the work, so no flag makes a plan worse."""
        candidates, budget = self._candidates, self._budget
        tries = [zip(repeat(each), self._space.likely_links(each)) for each in schedules]
        for schedule, links in filter(None, chain.from_iterable(zip_longest(*tries))):
            if not must and (candidates.over or budget.seconds_left <= 0):
                return
            must = False
            candidates.add(self._space.storages(schedule.order, links, budget), self._work)

    def _try_other_orders(self, best: OrderCosts, limit: int) -> None:
        for order in self._space.sampled_orders(best, limit, self._budget):
            if not self._going or self._candidates.unfinished >= _MOST_UNFINISHED:
                return
            self._try_likely(OrderCosts(best.pressure, order))

    def _try_dropping_links(self, schedule: OrderCosts) -> None:
        space, candidates = self._space, self._candidates
        lifetimes = Lifetimes(space.flow, schedule.order)
        effort = self._budget.limited(_CONFLICT_WORK)
        for storages, bound in resolve_conflicts(lifetimes, space.links, schedule.bound(), effort):
            if self._one_order:
                candidates.needs_at_least(bound)
            if candidates.over or bound > candidates.most_live_to_win:
                return
            candidates.add(storages, self._work)
            if not self._going or candidates.unfinished >= _MOST_UNFINISHED:
                return

    def _try_all(self, schedules: list[OrderCosts]) -> bool:
        """Add every order and set of links that might win, and return whether that was done.

        If the orders are too many, only those of `schedules` are tried.
        """
        space, candidates = self._space, self._candidates
        sharing = space.options.share_repeats
        most = _MOST_TENSORS_ENUMERATED // (len(space.flow.ids) + 8) >> len(space.doubtful)
        if not most or space.options.solver == "greedy":
            return False
        every: list[Order] | None = None
        if self._one_order:
            every = [space.given.order]
        elif not sharing:
            every = space.every_order(candidates.most_live_to_win, most, self._budget)
        for order in [each.order for each in schedules] if every is None else every:
            for storages in space.every_storages(order):
                if not self._going or candidates.unfinished > _MOST_UNFINISHED:
                    return False
                candidates.add(storages, self._work)
        # Across shared instances, parts that are safe together may be refused one by one.
        in_doubt = sharing and any(not link.kind.overwrites for link in space.links)
        return every is not None and not in_doubt
