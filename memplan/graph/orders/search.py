"""Choosing the legal order of the steps that needs the fewest bytes."""

from __future__ import annotations

from contextlib import suppress
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from memplan.core.budget import Budget
from memplan.core.collector import collector_paused
from memplan.graph.orders.costs import OrderCosts
from memplan.graph.orders.exact import OrderSearch, OutOfBudget, Subgraph, subgraph_of
from memplan.graph.orders.heuristics import quick_orders

# All set by hand, and the charges of work so that a unit takes about a millisecond.
LARGEST_SUBGRAPH = 4000  # steps in one exact search
_SMALLEST_SUBGRAPH = 16
_FIRST_EFFORT = 20.0
_GROWTH = 4  # of the effort, from round to round
_WORK_PER_STEP = 0.02
_WORK_PER_STEP_OF_RIVAL = 0.005
_ALWAYS_ALL_RIVALS = 2000  # steps
_MOST_STEPS_CUT = 500  # around the peak, for the bound by minimum cuts


@dataclass(frozen=True)
class Ordering:
    """The best order found, and what is proved about all orders."""

    schedule: OrderCosts
    bound: int  # on the sum of the banks' peaks, in any order
    only: bool  # no other order is legal


@collector_paused()
def best_order(given: OrderCosts, budget: Budget) -> Ordering:
    """Search for an order that needs less than `given`. Ctrl-C gives the best so far."""
    return _Reorder(given, budget).run()


class _Reorder:
    """Lowers the segments between cut points, the highest first, to the level that is proved."""

    def __init__(self, given: OrderCosts, budget: Budget) -> None:
        self._given = given
        self._budget = budget
        self._best = OrderCosts(given.pressure, given.order)
        self._floor = given.pressure.at_start
        self._floor_at = (0, 1)
        self._goal = self._floor  # nothing is gained by going under it
        self._cut_at: dict[int, int] = {}  # by its start, a segment's peak when it was last cut
        self._solved: dict[Subgraph, list[int]] = {}

    def run(self) -> Ordering:
        best, given = self._best, self._given
        segments = best.segments()
        if len(segments) == len(given.order):
            return Ordering(given, given.bound(), only=True)
        peaks = np.maximum.reduceat(best.cost, [start for start, _ in segments]).tolist()
        ranked = [segments[at] for at in sorted(range(len(peaks)), key=lambda at: -peaks[at])]
        try:
            needs, place = best.greatest_step()
            self._prove(needs, *next(each for each in segments if place < each[1]))
            for start, stop in ranked:
                if stop - start == 1:
                    self._prove(self._peak(start, stop), start, stop)
            self._lower_all([(start, stop) for start, stop in ranked if stop - start > 1])
        except KeyboardInterrupt:
            self._budget.interrupt()
            best = OrderCosts(best.pressure, best.order)
        bound = best.unrounded(self._floor, *self._floor_at)
        return Ordering(best if best.peak < given.peak else given, bound, only=False)

    def _lower_all(self, segments: list[tuple[int, int]]) -> None:
        """Work on the segments in rounds, so each gets a little effort before any gets more."""
        effort = _FIRST_EFFORT
        while segments:
            self._goal = self._floor
            for start, stop in segments:
                if self._budget.spent and effort > _FIRST_EFFORT:
                    return
                if self._peak(start, stop) > self._goal:
                    self._lower(start, stop, effort)
                    self._goal = max(self._goal, self._peak(start, stop))
            segments = [each for each in segments if self._peak(*each) > self._floor]
            segments.sort(key=lambda each: -self._peak(*each))
            if segments and segments[0][1] - segments[0][0] > LARGEST_SUBGRAPH and effort > 1000:
                return
            effort *= _GROWTH

    def _lower(self, start: int, stop: int, effort: float) -> None:
        """Improve the order around the segment's fullest step, in ever wider windows."""
        if effort == _FIRST_EFFORT:
            self._prove(self._best.least_last_cost(start, stop), start, stop)
            if stop - start > _SMALLEST_SUBGRAPH:
                self._take_a_rival(start, stop)
        else:
            self._bound_by_cuts(start, stop)
            self._bound_by_search(start, stop, effort)
        width = stop - start if stop - start <= 2 * _SMALLEST_SUBGRAPH else _SMALLEST_SUBGRAPH
        while not self._budget.spent and (peak := self._peak(start, stop)) > self._goal:
            low, high = self._around_peak(start, stop, width)
            whole = high - low == stop - start
            least = self._search(low, high, effort)
            if not least and start not in self._cut_at:
                self._bound_by_cuts(start, stop)
            if whole:
                if least:
                    self._prove(self._peak(start, stop), start, stop)
                return
            if self._peak(low, high) < peak:
                width = max(_SMALLEST_SUBGRAPH, width // 2)
            elif width < LARGEST_SUBGRAPH:
                width = min(2 * width, LARGEST_SUBGRAPH)
            else:
                return

    def _search(self, start: int, stop: int, effort: float) -> bool:
        """Lower these places towards the goal. True if they are proved to go no lower."""
        steps = self._best.order[start:stop]
        subgraph = subgraph_of(self._best, start, stop)
        self._budget.charge(len(steps) * _WORK_PER_STEP)
        # Repeated blocks are searched once, and stay equal to each other.
        if (known := self._solved.get(subgraph)) is not None:
            self._best.rearrange(start, [steps[place] for place in known])
        search, budget = OrderSearch(subgraph), self._budget.limited(effort)
        with suppress(OutOfBudget):
            while (peak := self._peak(start, stop)) > self._goal:
                places = search.find(peak - 1, budget)
                if places is None:
                    return True
                self._solved[subgraph] = places
                self._best.rearrange(start, [steps[place] for place in places])
                budget.charge(len(steps) * _WORK_PER_STEP / 4)
        return False

    @cached_property
    def _rivals(self) -> list[OrderCosts]:
        pressure, rivals, budget = self._given.pressure, [], self._budget.share(0.25)
        for order in quick_orders(pressure, self._given.order):
            rivals.append(OrderCosts(pressure, order))
            budget.charge(len(order) * _WORK_PER_STEP_OF_RIVAL)
            if budget.spent and len(order) > _ALWAYS_ALL_RIVALS:
                break
        return rivals

    def _take_a_rival(self, start: int, stop: int) -> None:
        for rival in self._rivals:
            if rival.cost[start:stop].max() < self._peak(start, stop):
                self._best.rearrange(start, rival.order[start:stop])

    def _bound_by_cuts(self, start: int, stop: int) -> None:
        """Once a segment proves too hard to search through, bound it by minimum cuts."""
        peak = self._peak(start, stop)
        if peak == self._cut_at.get(start) or peak <= self._goal:
            return
        self._cut_at[start] = peak
        from memplan.graph.orders.min_cuts import MinCuts

        window = self._around_peak(start, stop, _MOST_STEPS_CUT)
        cuts = MinCuts(self._best, (start, stop), *window)
        for bound in cuts.bounds(self._floor, self._budget.share(0.3)):
            self._prove(bound, start, stop)
            if bound >= self._peak(start, stop):
                return

    def _bound_by_search(self, start: int, stop: int, effort: float) -> None:
        """Refute limits from the bound upwards, as a low limit leaves few orders to try."""
        if stop - start > LARGEST_SUBGRAPH or self._peak(start, stop) <= self._goal:
            return
        steps, subgraph = self._best.order[start:stop], subgraph_of(self._best, start, stop)
        budget, unit = self._budget.limited(effort), self._best.pressure.unit
        with suppress(OutOfBudget):
            while (gap := self._peak(start, stop) - self._floor) > 0 and not budget.spent:
                budget.charge(len(steps) * _WORK_PER_STEP)
                limit = self._floor + gap // 4
                if (places := OrderSearch(subgraph).find(limit, budget)) is None:
                    self._prove(limit - limit % unit + unit, start, stop)
                else:
                    self._best.rearrange(start, [steps[place] for place in places])

    def _around_peak(self, start: int, stop: int, width: int) -> tuple[int, int]:
        place = start + int(self._best.cost[start:stop].argmax())
        low = max(start, min(place - width // 2, stop - width))
        return low, min(stop, low + width)

    def _prove(self, cost: int, start: int, stop: int) -> None:
        if cost > self._floor:
            self._floor, self._floor_at = cost, (start, stop)
            self._goal = max(self._goal, cost)

    def _peak(self, start: int, stop: int) -> int:
        return int(self._best.cost[start:stop].max())
