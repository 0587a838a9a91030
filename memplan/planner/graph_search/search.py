"""The search over a graph's choices: the likely ones first, then all of them if they are few."""

from __future__ import annotations

import logging
from dataclasses import replace
from itertools import chain, repeat, zip_longest

from memplan.core.budget import Budget
from memplan.core.objective import Objective
from memplan.core.result import ProgressCallback
from memplan.graph.lifetimes import Lifetimes
from memplan.graph.schedule import Schedule
from memplan.planner.graph_search.alias_branching import resolve_conflicts
from memplan.planner.graph_search.candidates import Contest, for_a_first_plan
from memplan.planner.graph_search.space import Choices, Order
from memplan.solvers import solve_problem
from memplan.solvers.outcome import Outcome

logger = logging.getLogger(__name__)

_FIRST_WORK = 100.0
_FIRST_WORK_PER_TENSOR = 0.01
_MOST_TENSORS_ENUMERATED = 200_000  # summed over the choices
_CONFLICT_WORK = 500.0
_MOST_UNFINISHED = 8


def choose(choices: Choices, budget: Budget, on_progress: ProgressCallback | None) -> Outcome:
    """Find the best plan for the tensors, and a bound that holds for every order and alias."""
    if not (choices.links or choices.options.reorder):
        storages = choices.storages(choices.given.order, ())
        if storages.exact:
            budget = for_a_first_plan(budget, storages)
            outcome = solve_problem(storages.problem, choices.options, budget, on_progress)
            if (placed := outcome.plan) is None:
                return outcome
            return replace(outcome, plan=storages.plan(placed.bank, placed.offset))
    objective = Objective(choices.options.objective, choices.flow.timeless)
    contest = Contest(objective, choices.options, budget, on_progress)
    try:
        _Chooser(choices, contest, budget).run()
    except KeyboardInterrupt:
        budget.interrupt()
    return contest.outcome()


class _Chooser:
    def __init__(self, choices: Choices, contest: Contest, budget: Budget) -> None:
        self._choices = choices
        self._contest = contest
        self._budget = budget
        self._work = _FIRST_WORK + len(choices.flow.ids) * _FIRST_WORK_PER_TENSOR
        self._one_order = True

    def run(self) -> None:
        contest, given = self._contest, self._choices.schedule
        best = self._order()
        schedules = [best] if best is given else [best, given]
        self._try_likely(*schedules, must=True)
        if self._one_order:
            if self._going:
                contest.enter(self._choices.relaxed(), self._work, relaxed=True)
        else:
            if self._going and any(best.pressure.padding):
                contest.needs_at_least(self._choices.unrounded_bound(best.order, self._budget))
            if self._going and not self._choices.options.share_repeats:
                self._try_other_orders(best, best.peak)
                if self._going and contest.most_live_to_win > best.peak:
                    self._try_other_orders(best, contest.most_live_to_win)
        for schedule in schedules:
            if self._going and self._choices.links and not self._choices.options.share_repeats:
                self._try_dropping_links(schedule)
        complete = self._going and self._try_all(schedules)
        work = self._work
        while True:
            if complete:
                contest.all_entered()
            if not (self._going and contest.unfinished):
                return
            work *= 4
            contest.another_round(work)

    @property
    def _going(self) -> bool:
        return not (self._contest.over or self._budget.spent)

    def _order(self) -> Schedule:
        choices = self._choices
        if not choices.options.reorder:
            self._contest.needs_at_least(choices.schedule.bound())
            return choices.schedule
        found = choices.reorder(self._budget)
        logger.info(
            "live bytes: %d in the order given, %d in the best found, %d at least",
            choices.schedule.peak,
            found.schedule.peak,
            found.bound,
        )
        self._one_order = found.only
        self._contest.needs_at_least(found.bound)
        return found.schedule

    def _try_likely(self, *schedules: Schedule, must: bool = False) -> None:
        """Only the clock cuts these short: they keep a flag from making a plan worse."""
        contest, budget = self._contest, self._budget
        tries = [zip(repeat(each), self._choices.likely_links(each)) for each in schedules]
        for schedule, links in filter(None, chain.from_iterable(zip_longest(*tries))):
            if not must and (contest.over or budget.seconds_left <= 0):
                return
            must = False
            contest.enter(self._choices.storages(schedule.order, links, budget), self._work)

    def _try_other_orders(self, best: Schedule, limit: int) -> None:
        for order in self._choices.sampled_orders(best, limit, self._budget):
            if not self._going or self._contest.unfinished >= _MOST_UNFINISHED:
                return
            self._try_likely(Schedule(best.pressure, order))

    def _try_dropping_links(self, schedule: Schedule) -> None:
        choices, contest = self._choices, self._contest
        lifetimes = Lifetimes(choices.flow, schedule.order)
        effort = self._budget.limited(_CONFLICT_WORK)
        for storages, bound in resolve_conflicts(
            lifetimes, choices.links, schedule.bound(), effort
        ):
            if self._one_order:
                contest.needs_at_least(bound)
            if contest.over or bound > contest.most_live_to_win:
                return
            contest.enter(storages, self._work)
            if not self._going or contest.unfinished >= _MOST_UNFINISHED:
                return

    def _try_all(self, schedules: list[Schedule]) -> bool:
        """True if every choice that might win is entered. Failing that, those of `schedules`."""
        choices, contest = self._choices, self._contest
        sharing = choices.options.share_repeats
        most = _MOST_TENSORS_ENUMERATED // (len(choices.flow.ids) + 8) >> len(choices.links)
        if not most or choices.options.solver == "greedy":
            return False
        every: list[Order] | None = None
        if self._one_order:
            every = [choices.given.order]
        elif not sharing:
            every = choices.every_order(contest.most_live_to_win, most, self._budget)
        for order in [each.order for each in schedules] if every is None else every:
            for links in choices.every_links():
                if not self._going or contest.unfinished > _MOST_UNFINISHED:
                    return False
                contest.enter(choices.storages(order, links), self._work)
        # Across shared instances, parts that are safe together may be refused one by one.
        in_doubt = sharing and any(not link.kind.overwrites for link in choices.links)
        return every is not None and not in_doubt
