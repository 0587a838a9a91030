"""The best plan and the best bound so far, and the capacities that are worth trying next.

Every engine answers one question: is there a plan within these capacities? A goal turns an
objective into such questions, and their answers into a bound.
"""

from __future__ import annotations

import operator
import random
from abc import ABC, abstractmethod
from collections.abc import Sequence

from memplan.core.errors import InternalError
from memplan.core.objective import Objective, Value
from memplan.core.options import ObjectiveKind
from memplan.core.solvers.bounds import BankBounds
from memplan.core.solvers.native import Assignment, Capacities, Instance

_MOST_REFUTATIONS = 64


def within(peaks: Sequence[int], capacities: Sequence[int]) -> bool:
    return all(map(operator.le, peaks, capacities))


def with_capacity(capacities: Sequence[int], bank: int, capacity: int) -> Capacities:
    return (*capacities[:bank], capacity, *capacities[bank + 1 :])


class Goal(ABC):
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


class Spill(Goal):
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
