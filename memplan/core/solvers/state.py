"""The best plan and the best bound so far, and the capacities that are worth trying next.

Every engine answers one question: is there a plan within these capacities? The state turns an
objective into such questions, and their answers into a bound.
"""

from __future__ import annotations

import heapq
import operator
import random
from abc import ABC, abstractmethod
from collections.abc import Sequence
from typing import NamedTuple

from memplan.core.errors import InternalError
from memplan.core.objective import Objective, Value
from memplan.core.options import ObjectiveKind
from memplan.core.solvers.bounds import BankBounds
from memplan.core.solvers.native import Assignment, Capacities, Instance

_MOST_REFUTATIONS = 64  # each is read at every update; forgetting one only costs its proof again


def within(peaks: Sequence[int], capacities: Sequence[int]) -> bool:
    return all(map(operator.le, peaks, capacities))


def with_capacity(capacities: Sequence[int], bank: int, capacity: int) -> Capacities:
    return (*capacities[:bank], capacity, *capacities[bank + 1 :])


class SearchState(ABC):
    """What is known so far about the plans of one problem, under one objective."""

    kind: ObjectiveKind

    def __init__(self, instance: Instance, bounds: BankBounds, *, fit: bool) -> None:
        self.banks = instance.problem.banks
        self.objective = Objective(self.kind, instance.problem)
        self.grain = instance.grain
        horizon = self.round_up(instance.horizon)
        self.capacities = tuple(min(each, horizon) for each in instance.capacities)
        self.bounds = bounds
        self.fit = fit  # any plan within the capacities settles it
        self._least = 0  # a bound that an engine has proved on a value of one number
        self._refuted: list[Capacities] = []
        self.best: Assignment | None = None
        self.closest: Assignment | None = None  # `best`, or else the plan that overflows least
        self.found_by: str | None = None
        self.proved_by = "bound"
        self.infeasible = bounds.overfull(self.capacities) is not None
        self.bound: Value = ()

    def round_up(self, peak: int) -> int:
        return -(-peak // self.grain) * self.grain

    def round_down(self, peak: int) -> int:
        return peak // self.grain * self.grain

    def value(self, plan: Assignment) -> Value:
        return self.objective.of_peaks(plan.peaks)

    def rank(self, plan: Assignment) -> Value:
        """Give a key that orders plans by how far they overflow, and then by their value."""
        overflow = sum(max(0, p - c) for p, c in zip(plan.peaks, self.capacities, strict=True))
        return (overflow, *self.value(plan))

    @property
    def optimal(self) -> bool:
        return self.best is not None and self.value(self.best) == self.bound

    @property
    def settled(self) -> bool:
        return self.infeasible or self.optimal or (self.fit and self.best is not None)

    def offer(self, plan: Assignment, engine: str) -> None:
        if self.closest is None or self.rank(plan) < self.rank(self.closest):
            if within(plan.peaks, self.capacities):
                self.found_by, self.best = engine, plan
            self.closest = plan
        self._update(engine)

    def refute(self, capacities: Capacities, engine: str) -> None:
        """Takes a proof that no plan lies within these capacities."""
        kept = [each for each in self._refuted if not within(each, capacities)]
        self._refuted = [*kept[-_MOST_REFUTATIONS:], capacities]
        if self.is_refuted(self.capacities):
            self.proved_by, self.infeasible = engine, True
        self._update(engine)

    def raise_bound(self, least: int, engine: str) -> None:
        """Takes a proof that no plan but the best so far has a value below `least`."""
        self._least = max(self._least, min(least, self.value(self.best)[0]) if self.best else least)
        self._update(engine)

    def is_refuted(self, capacities: Capacities) -> bool:
        rounded = [self.round_down(each) for each in capacities]
        return any(within(rounded, each) for each in self._refuted)

    def is_open(self, capacities: Capacities) -> bool:
        """Whether it is still unknown if a plan lies within these capacities."""
        reached = self.best is not None and within(self.best.peaks, capacities)
        return not reached and not self.is_refuted(capacities)

    def would_improve(self, capacities: Capacities) -> bool:
        """Whether a plan within these capacities may exist, and would beat the best one."""
        if not self.is_open(capacities):
            return False
        return self.best is None or self.objective.of_peaks(capacities) < self.value(self.best)

    def least_peak(self, bank: int, capacities: Sequence[int]) -> int:
        """A bound on one bank's peak, if the others keep to these capacities."""
        least = self.bounds.least_peak(bank, capacities)
        others = [self.round_down(each) for each in with_capacity(capacities, bank, 0)]
        for refuted in self._refuted:
            if within(others, refuted):
                least = max(least, refuted[bank] + 1)
        return self.round_up(least)

    def _update(self, engine: str) -> None:
        bound = self._find_bound()
        if bound > self.bound:
            self.proved_by, self.bound = engine if self.bound else "bound", bound
        best = self.best
        if best is not None and (self.is_refuted(best.peaks) or self.value(best) < self.bound):
            raise InternalError(f"a proof by {self.proved_by} contradicts the peaks {best.peaks}")

    @property
    @abstractmethod
    def lower_bound(self) -> int:
        """No plan has peaks that add up to less than this."""

    @abstractmethod
    def _find_bound(self) -> Value: ...

    @abstractmethod
    def ideal(self) -> Capacities:
        """The least capacities that the bounds allow."""

    @abstractmethod
    def barely_better(self) -> Capacities:
        """Capacities just below the best plan: a plan within them is better, and a proof that
        none exists raises the bound."""

    @abstractmethod
    def between(self, fraction: float, rng: random.Random) -> Capacities:
        """Capacities that would close about this much of the gap."""


class SpillState(SearchState):
    """Lowers the last bank's peak, then the one before it, and so on.

    It also serves `total` with one bank, which differs by that bank's weight alone.
    """

    kind = "spill"

    def __init__(self, instance: Instance, bounds: BankBounds, *, fit: bool) -> None:
        super().__init__(instance, bounds, fit=fit)
        self._update("bound")

    @property
    def lower_bound(self) -> int:
        return self.bound[0] if len(self.banks) == 1 else self.bounds.total

    def _find_bound(self) -> Value:
        least = self.capacities
        for bank in reversed(range(len(least))):
            least = with_capacity(least, bank, self.least_peak(bank, least))
        return least[::-1]

    def open_bank(self) -> int:
        """The last bank whose peak is not proved least."""
        if self.best is None:
            return len(self.banks) - 1
        pairs = enumerate(zip(self.best.peaks, reversed(self.bound), strict=True))
        return max((bank for bank, (peak, least) in pairs if peak > least), default=0)

    def _lowered(self, bank: int, fraction: float) -> Capacities:
        if self.best is None:
            return self.capacities
        capacities = self.capacities[:bank] + self.best.peaks[bank:]
        peak, least = capacities[bank], self.least_peak(bank, capacities)
        lowered = self.round_down(peak - max(1, int((peak - least) * fraction)))
        return with_capacity(capacities, bank, least if fraction == 1 else max(least, lowered))

    def ideal(self) -> Capacities:
        return self._lowered(self.open_bank(), 1)

    def barely_better(self) -> Capacities:
        return self._lowered(self.open_bank(), 0)

    def between(self, fraction: float, rng: random.Random) -> Capacities:
        bank = self.open_bank()
        # A last bank that resists proof must not leave the others as they happened to fall.
        if bank > 0 and rng.random() < 0.2:
            bank = int(rng.random() * bank)
        return self._lowered(bank, fraction)


class _PeakBox(NamedTuple):
    """Capacities from `low` to `high`, among which a better plan's peaks may still lie."""

    bound: int
    low: Capacities
    high: Capacities


class TotalState(SearchState):
    """Lowers the weighted sum of several banks' peaks, by a branch and bound over the peaks."""

    kind = "total"

    def __init__(self, instance: Instance, bounds: BankBounds, *, fit: bool) -> None:
        super().__init__(instance, bounds, fit=fit)
        self.weights = self.objective.weights
        self._least = self._cost(bounds.floors)
        self._boxes = [_PeakBox(self._least, bounds.floors, self.capacities)]  # a heap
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
                parts.append(_PeakBox(bound, low, with_capacity(high, bank, peak - 1)))
                low = with_capacity(low, bank, peak)
        # In one assignment, so that Ctrl-C cannot leave a box out.
        boxes = self._boxes[1:] + parts
        heapq.heapify(boxes)
        self._boxes = boxes

    def _narrowed(self, box: _PeakBox) -> _PeakBox | None:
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
        return _PeakBox(max(bound, box.bound), low, high)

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


class TrafficState(SearchState):
    """Lowers the cost of the traffic. The banks must be listed cheapest first.

    Any peaks within the capacities will do, so the capacities are all that it asks engines for.
    """

    kind = "traffic"

    def __init__(self, instance: Instance, bounds: BankBounds, *, fit: bool) -> None:
        super().__init__(instance, bounds, fit=fit)
        self._least = self.objective.of_banks(instance.problem.first_bank)[0]
        self._update("bound")

    def value(self, plan: Assignment) -> Value:
        return self.objective.of_banks(plan.bank)

    @property
    def lower_bound(self) -> int:
        return self.bounds.total

    def _find_bound(self) -> Value:
        return (self._least,)

    def ideal(self) -> Capacities:
        return self.capacities

    def barely_better(self) -> Capacities:
        return self.capacities

    def between(self, fraction: float, rng: random.Random) -> Capacities:
        return self.capacities
