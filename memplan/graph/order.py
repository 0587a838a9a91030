"""Choosing the legal order of the steps that needs the fewest bytes."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from memplan.core.budget import Budget
from memplan.graph.flow import Flow
from memplan.graph.order_search import OrderSearch, OutOfBudget, Subgraph, subgraph_of
from memplan.graph.schedule import Schedule

LARGEST_SUBGRAPH = 4000
_SMALLEST_SUBGRAPH = 16
_FIRST_EFFORT = 20.0
_WORK_PER_STEP = 0.02
_PLACES_BOUNDED = 8


@dataclass(frozen=True)
class Ordering:
    """The best order found, and what is proved about all orders."""

    schedule: Schedule
    bound: int  # on the sum of the banks' peaks, in any order
    only: bool  # no other order is legal


def best_order(given: Schedule, budget: Budget) -> Ordering:
    """Search for an order that needs less than `given`. Ctrl-C gives the best so far."""
    return _Reorder(given, budget).run()


class _Reorder:
    """Lowers the segments between cut points, the highest first, to the level that is proved."""

    def __init__(self, given: Schedule, budget: Budget) -> None:
        self._given = given
        self._budget = budget
        self._best = Schedule(given.pressure, given.order)
        self._floor = given.pressure.at_start
        self._floor_at = (0, 1)
        self._goal = self._floor  # nothing is gained by going under it
        self._solved: dict[Subgraph, list[int]] = {}
        self._rivals: list[Schedule] = []

    def run(self) -> Ordering:
        best, given = self._best, self._given
        segments = best.segments()
        if len(segments) == len(given.order):
            return Ordering(given, given.bound(), only=True)
        peaks = np.maximum.reduceat(best.cost, [start for start, _ in segments]).tolist()
        ranked = [segments[at] for at in sorted(range(len(peaks)), key=lambda at: -peaks[at])]
        try:
            for start, stop in ranked:
                if stop - start == 1:
                    self._prove(self._peak(start, stop), start, stop)
            self._lower_all([(start, stop) for start, stop in ranked if stop - start > 1])
        except KeyboardInterrupt:
            self._budget.interrupt()
            best = Schedule(best.pressure, best.order)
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
            effort *= 4

    def _lower(self, start: int, stop: int, effort: float) -> None:
        if effort == _FIRST_EFFORT:
            self._prove(self._best.least_last_cost(start, stop), start, stop)
            if stop - start > _SMALLEST_SUBGRAPH:
                self._take_a_rival(start, stop)
                self._bound(start, stop)
        width = stop - start if stop - start <= 2 * _SMALLEST_SUBGRAPH else _SMALLEST_SUBGRAPH
        while not self._budget.spent and (peak := self._peak(start, stop)) > self._goal:
            place = start + int(self._best.cost[start:stop].argmax())
            low = max(start, min(place - width // 2, stop - width))
            high = min(stop, low + width)
            whole = high - low == stop - start
            least = self._search(low, high, effort)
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
        try:
            while (peak := self._peak(start, stop)) > self._goal:
                places = search.find(peak - 1, budget)
                if places is None:
                    return True
                self._solved[subgraph] = places
                self._best.rearrange(start, [steps[place] for place in places])
                budget.charge(len(steps) * _WORK_PER_STEP / 4)
        except OutOfBudget:
            pass
        return False

    def _take_a_rival(self, start: int, stop: int) -> None:
        if not self._rivals:
            pressure = self._best.pressure
            orders = _depth_first(pressure.flow), _on_demand(pressure.flow)
            self._rivals = [Schedule(pressure, order) for order in orders]
        for rival in self._rivals:
            if rival.cost[start:stop].max() < self._peak(start, stop):
                self._best.rearrange(start, rival.order[start:stop])

    def _bound(self, start: int, stop: int) -> None:
        costs = self._best.cost[start:stop]
        for place in np.argsort(-costs, kind="stable")[:_PLACES_BOUNDED].tolist():
            if costs[place] <= self._floor or self._budget.spent:
                return
            self._prove(self._best.least_cost(start, stop, start + place), start, stop)
            self._budget.charge((stop - start) * _WORK_PER_STEP / 4)

    def _prove(self, cost: int, start: int, stop: int) -> None:
        if cost > self._floor:
            self._floor, self._floor_at = cost, (start, stop)
            self._goal = max(self._goal, cost)

    def _peak(self, start: int, stop: int) -> int:
        return int(self._best.cost[start:stop].max())


def _depth_first(flow: Flow) -> list[int]:
    """The order that always goes on with a step which the latest one has made ready."""
    waiting = [len(earlier) for earlier in flow.earlier]
    ready = [step for step in reversed(range(len(waiting))) if not waiting[step]]
    order = []
    while ready:
        order.append(ready.pop())
        for user in reversed(flow.later[order[-1]]):
            waiting[user] -= 1
            if not waiting[user]:
                ready.append(user)
    return order


def _on_demand(flow: Flow) -> Sequence[int]:
    """The order that runs a step only when a result needs it, the deepest inputs first."""
    depth: list[int] = []
    for earlier in flow.earlier:
        depth.append(1 + max((depth[step] for step in earlier), default=0))
    pending = [(step, False) for step in reversed(range(len(depth))) if not flow.later[step]]
    order: dict[int, None] = {}
    while pending:
        step, inputs_done = pending.pop()
        if inputs_done:
            order[step] = None
        elif step not in order:
            pending.append((step, True))
            inputs = sorted(flow.earlier[step], key=lambda other: (depth[other], -other))
            pending.extend((other, False) for other in inputs)
    return list(order)
