"""The goal of `--objective total` with several banks: a branch and bound over their peaks."""

from __future__ import annotations

import heapq
import random
from collections.abc import Sequence
from typing import NamedTuple

from memplan.core.objective import Value
from memplan.core.solvers.bounds import BankBounds
from memplan.core.solvers.goals import Goal, with_capacity, within
from memplan.core.solvers.native import Assignment, Capacities, Instance


class _Box(NamedTuple):
    """Capacities from `low` to `high`, among which a better plan's peaks may still lie."""

    bound: int
    low: Capacities
    high: Capacities


class Total(Goal):
    kind = "total"

    def __init__(self, instance: Instance, bounds: BankBounds, *, fit: bool) -> None:
        super().__init__(instance, bounds, fit=fit)
        self.weights = self.objective.weights
        self._least = self._cost(bounds.floors)
        self._boxes = [_Box(self._least, bounds.floors, self.capacities)]  # a heap
        self._update("bound")

    def _cost(self, peaks: Sequence[int]) -> int:
        return self.objective.of_peaks(peaks)[0]

    @property
    def lower_bound(self) -> int:
        return max(self.bounds.total, self.objective.least_bytes(self.bound))

    def offer(self, plan: Assignment, engine: str) -> None:
        super().offer(plan, engine)
        if self._boxes and within(plan.peaks, self._boxes[0].high):
            self._split(plan.peaks)
            self._update(engine)

    def _split(self, peaks: Capacities) -> None:
        """Cut the first box into those that lie below these peaks in at least one bank."""
        bound, low, high = self._boxes[0]
        parts = []
        for bank, peak in enumerate(peaks):
            if peak > low[bank]:
                parts.append(_Box(bound, low, with_capacity(high, bank, peak - 1)))
                low = with_capacity(low, bank, peak)
        # In one assignment, so that Ctrl-C cannot leave a box out.
        boxes = self._boxes[1:] + parts
        heapq.heapify(boxes)
        self._boxes = boxes

    def _narrowed(self, box: _Box) -> _Box | None:
        banks = range(len(self.banks))
        low = tuple(max(box.low[bank], self.least_peak(bank, box.high)) for bank in banks)
        high = box.high
        if self.best is not None:
            spare = self._cost(self.best.peaks) - 1 - self._cost(low)
            high = tuple(min(high[b], low[b] + spare // self.weights[b]) for b in banks)
        high = tuple(map(self.round_down, high))
        if not within(low, high) or self.is_refuted(high):
            return None
        bound = self.bounds.least_total(self.weights, low, high)
        if bound is None or (self.best is not None and bound >= self._cost(self.best.peaks)):
            return None
        return _Box(max(bound, box.bound), low, high)

    def _find_bound(self) -> Value:
        while self._boxes:
            first = self._boxes[0]
            box = self._narrowed(first)
            if box is None:
                heapq.heappop(self._boxes)
            elif self.best is not None and within(self.best.peaks, box.high):
                self._boxes[0] = box
                self._split(self.best.peaks)
            else:
                heapq.heapreplace(self._boxes, box)
                if self._boxes[0] is box:
                    break
        known = [box.bound for box in self._boxes[:1]]
        if self.best is not None:
            known.append(self._cost(self.best.peaks))
        self.infeasible |= not known
        return (max(self._least, min(known, default=0)),)

    def barely_better(self) -> Capacities:
        return self._boxes[0].high

    def ideal(self) -> Capacities:
        if self.best is None:
            return self.capacities
        dearest = max(self.weights)
        start = zip(self.best.peaks, self.capacities, self.weights, strict=True)
        capacities = tuple(peak if weight == dearest else most for peak, most, weight in start)
        for bank in sorted(range(len(self.banks)), key=lambda each: -self.weights[each]):
            least = min(capacities[bank], self.least_peak(bank, capacities))
            capacities = with_capacity(capacities, bank, least)
        return capacities

    def between(self, fraction: float, rng: random.Random) -> Capacities:
        if self.best is None:
            return self.capacities
        capacities, cost = self.best.peaks, self._cost(self.best.peaks)
        gap = cost - self.bound[0]
        wanted = cost - max(1, int(gap * fraction))
        order = sorted(range(len(self.banks)), key=lambda each: -rng.random() * self.weights[each])
        # One bank may grow, if the others give more than that back.
        if rng.random() < 0.5:
            bank = order[-1]
            grown = capacities[bank] + int(gap * rng.random() ** 2 / self.weights[bank])
            capacities = with_capacity(capacities, bank, min(grown, self.capacities[bank]))
        for bank in order:
            cut = -(-max(0, self._cost(capacities) - wanted) // self.weights[bank])
            least = min(capacities[bank], self.least_peak(bank, capacities))
            capacities = with_capacity(capacities, bank, max(least, capacities[bank] - cut))
        return capacities
