"""The whole search: in the order given or, with `reorder`, in the best order that can be found."""

from __future__ import annotations

import math
import random
from collections.abc import Callable, Iterator, Sequence
from contextlib import suppress
from dataclasses import replace
from itertools import islice

import numpy as np

from memplan.core.budget import Budget, stoppable
from memplan.core.options import Options
from memplan.graph.alias_kinds import PART
from memplan.graph.flow import Flow
from memplan.graph.numbering import positions
from memplan.graph.orders.heuristics import quick_orders
from memplan.graph.planning.search import search_graph
from memplan.graph.planning.space import SearchSpace, portion
from memplan.scheduling.relaxation import Relaxation, SpillGaps
from memplan.scheduling.result import ScheduleProgress
from memplan.scheduling.spilling import NoRoom, Spilling
from memplan.scheduling.uses import Residency, Workload

_MOST_ORDERS = 1000  # trying every one of so many takes about two seconds
_MOST_STEPS_IN_ALL_ORDERS = 20_000
_WORK_PER_ORDER = 1.0  # besides that of the passes over its uses
_PATIENCE = 10  # moves in a row, for each step, that may bring no gain; set by hand


class ScheduleSearch:
    """After `run`, `best` holds the schedule, or else `no_room` may say why there is none."""

    def __init__(
        self,
        workload: Workload,
        options: Options,
        on_progress: Callable[[ScheduleProgress], None] | None,
    ) -> None:
        self._workload, self._options, self._on_progress = workload, options, on_progress
        self.best: Spilling | None = None
        self.bound = 0
        self.furthest_next_use: int | None = None
        self.no_room: NoRoom | None = None

    @property
    def _moved(self) -> float:
        return math.inf if self.best is None or self.best.moved is None else self.best.moved

    def run(self, budget: Budget) -> None:
        with stoppable(budget):
            given = self._spilling(range(len(self._workload.flow.step_ids)))
            try:
                self.furthest_next_use = given.evict_furthest(every_way=True)
            except NoRoom as fault:
                self.no_room = fault
            holding = given.uses.stored_once()
            if self._moved > 0 and (given.aliases.weightless or given.aliases.incomplete):
                effort = portion(budget, self._options, 0.25)
                self._fit_without_moving(holding or self._workload, effort)
            if self._moved > 0 and holding is not None:
                with suppress(NoRoom):
                    other = self._spilling(given.uses.order, holding)
                    self._try(other, portion(budget, self._options, 0.4))
            if self._options.reorder and self._moved > 0:
                self._reorder(given, budget)
            elif self.no_room is None:
                given.improve(budget, rival=self._moved)

    def _spilling(self, order: Sequence[int], workload: Workload | None = None) -> Spilling:
        spilling = Spilling(workload or self._workload, order, self._options)
        spilling.bound, spilling.on_change = self.bound, self._note
        return spilling

    def _note(self, spilling: Spilling) -> None:
        if spilling.moved is not None and spilling.moved < self._moved:
            self.best = spilling
        if not self._options.reorder and spilling.uses.workload is self._workload:
            self.bound = max(self.bound, spilling.bound)
        if self._on_progress is not None:
            moved = None if self.best is None else self.best.moved
            self._on_progress(ScheduleProgress(moved, self.bound))

    def _fit_without_moving(self, workload: Workload, budget: Budget) -> None:
        """Take any plan of `solve` that fits, as that shares bytes in more ways than we do here."""
        flow, graph = self._workload.flow, self._workload.flow.graph
        written = {flow.root[each] for own in self._workload.updates.values() for each in own}
        if any(link.kind is PART and flow.root[link.input] in written for link in flow.optional):
            return
        graph = graph.copy(banks=[replace(graph.banks[0], capacity=self._workload.capacity)])
        bounded = Flow(graph, flow.step_ids, constants=len(flow.ids) == len(graph.tensors))
        space = SearchSpace(bounded, replace(self._options, fit=True))
        if (plan := search_graph(space, budget, None).plan) is not None:
            number, offset = positions(flow.step_ids), plan.offset.tolist()
            order = [number[step] for step in plan.order or flow.step_ids]
            spilling = self._spilling(order, workload)
            address = [offset[use.tensors[0]] for use in spilling.uses.uses]
            spilling.offer(Residency(address, frozenset()))

    def _reorder(self, given: Spilling, budget: Budget) -> None:
        flow, options = self._workload.flow, self._options
        space = SearchSpace(flow, options)
        try:
            given.bound = self.bound = self._bound_in_any_order(given, space, budget.share(0.3))
        except NoRoom as fault:
            self.no_room = fault
            return
        if self.no_room is not None:
            if not flow.optional:  # then each step needs the same in any order
                return
            self.no_room = NoRoom(f"{self.no_room.reason} in the order given", proved=False)
        most = min(_MOST_ORDERS, _MOST_STEPS_IN_ALL_ORDERS // max(1, len(flow.step_ids)))
        if len(space.schedule.segments()) == len(flow.step_ids):
            self._try_all([space.given.order], budget)
            return
        if most and len(orders := list(islice(_every_order(flow), most + 1))) <= most:
            self._try_all(orders, budget)
            return
        if self.no_room is None:
            given.improve(portion(budget, options, 0.3))
        if self._moved > self.bound and not budget.spent:
            leanest = space.reorder(budget.share(0.3).limited(given.pass_work * 100)).schedule
            rivals = [leanest.order, *quick_orders(leanest.pressure, space.given.order)]
            order = self._climb([space.given.order, *rivals], portion(budget, options, 0.4))
            with suppress(NoRoom):
                self._try(given if order is space.given.order else self._spilling(order), budget)

    def _bound_in_any_order(self, given: Spilling, space: SearchSpace, budget: Budget) -> int:
        """The relaxation at just those steps that have the same steps before them in any order."""
        room, weightless = given.least_room(any_order=True), given.aliases.weightless_in_any_order
        fixed = [start for start, stop in space.schedule.segments() if stop - start == 1]
        gaps = SpillGaps.of(given.uses, room, weightless).at_steps(np.array(fixed, dtype=np.int64))
        relaxation = Relaxation(gaps.where(gaps.first < gaps.past))
        return relaxation.best(budget, self._options.seed).bound

    def _try_all(self, orders: Sequence[Sequence[int]], budget: Budget) -> None:
        """The least of the orders' bounds holds for all, once each has had its turn."""
        ranked, bounds, proved = self._ranked(orders, budget.share(0.4)), [], True
        for done, (_, order) in enumerate(ranked):
            if self._moved <= self.bound or budget.spent:
                return
            spilling = self._spilling(order)
            try:
                self._try(spilling, budget if done + 1 == len(ranked) else budget.share(0.5))
            except NoRoom as fault:
                proved &= fault.proved
                if fault.proved:
                    continue
            bounds.append(spilling.bound)
        self.bound = min(bounds, default=0)
        if self.no_room is not None and proved:
            self.no_room = NoRoom(f"{self.no_room.reason}, and no other order fits", proved=True)

    def _try(self, spilling: Spilling, budget: Budget) -> None:
        budget.charge(_WORK_PER_ORDER + spilling.pass_work)
        spilling.evict_furthest()
        spilling.improve(budget, rival=self._moved)

    def _ranked(
        self, orders: Sequence[Sequence[int]], budget: Budget
    ) -> list[tuple[float, Sequence[int]]]:
        """The orders with their estimates, the best first. The budget may leave some without."""
        rated = [
            (math.inf if budget.spent else self._estimate(each, budget), each) for each in orders
        ]
        return sorted(rated, key=lambda each: each[0])

    def _estimate(self, order: Sequence[int], budget: Budget) -> float:
        spilling = self._spilling(order)
        budget.charge(_WORK_PER_ORDER + spilling.pass_work)
        try:
            return spilling.estimate()
        except NoRoom:
            return math.inf

    def _climb(self, orders: Sequence[Sequence[int]], budget: Budget) -> Sequence[int]:
        """From the best of these orders, move one step at a time wherever that is no worse."""
        cost, order = self._ranked(orders, budget)[0]
        chance, idle = random.Random(self._options.seed), 0
        while cost > self.bound and idle < _PATIENCE * len(order) and not budget.spent:
            other, idle = _with_a_step_moved(self._workload.flow, order, chance), idle + 1
            budget.charge(len(order) / 10_000)
            if other is not None and (estimate := self._estimate(other, budget)) <= cost:
                cost, order, idle = estimate, other, idle * (estimate == cost)
        return order


def _with_a_step_moved(flow: Flow, order: Sequence[int], chance: random.Random) -> list[int] | None:
    """Move a random step as early or as late as it may run, or to somewhere in between."""
    moved = list(order)
    step = moved.pop(old := chance.randrange(len(order)))
    low = max((moved.index(each) + 1 for each in flow.earlier[step]), default=0)
    high = min(map(moved.index, flow.later[step]), default=len(moved))
    moved.insert(new := chance.choice((low, high, chance.randint(low, high))), step)
    return None if new == old else moved


def _every_order(flow: Flow) -> Iterator[list[int]]:
    waiting = [len(earlier) for earlier in flow.earlier]
    order: list[int] = []
    # For each place so far, the steps that could run there, and how many of them have been tried.
    levels = [([step for step, count in enumerate(waiting) if not count], 0)]
    while levels:
        ready, tried = levels.pop()
        if tried:
            for later in flow.later[order.pop()]:
                waiting[later] += 1
        if not ready:
            yield list(order)
        elif tried < len(ready):
            order.append(step := ready[tried])
            for later in flow.later[step]:
                waiting[later] -= 1
            freed = [later for later in flow.later[step] if not waiting[later]]
            levels += [(ready, tried + 1), ([*ready[:tried], *ready[tried + 1 :], *freed], 0)]
