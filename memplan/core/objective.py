"""What a solve minimises: the value of a plan, and the least value that any plan can have."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property

from memplan.core.options import ObjectiveKind
from memplan.core.plan import Plan
from memplan.core.problem import Problem

Value = tuple[int, ...]
"""Values are compared from the left, and lower is better."""


@dataclass(frozen=True, eq=False)
class Objective:
    """One kind of objective, for plans that have the rows and the banks of `problem`."""

    kind: ObjectiveKind
    problem: Problem

    @cached_property
    def weights(self) -> tuple[int, ...]:
        """What one byte of each bank's peak adds to the value."""
        return tuple(bank.weight if self.kind == "total" else 1 for bank in self.problem.banks)

    def value(self, plan: Plan) -> Value:
        return self.of_peaks(plan.peaks())

    def of_peaks(self, peaks: Sequence[int]) -> Value:
        """The value of any plan with these peaks."""
        if self.kind == "spill":
            return tuple(reversed(peaks))
        return (sum(weight * peak for weight, peak in zip(self.weights, peaks, strict=True)),)

    def least(self, live: int, *, capped: bool = True) -> Value | None:
        """The least value of a plan that holds `live` bytes at once; None if they do not fit.

        Without `capped`, the banks' capacities are ignored.
        """
        peaks = [0] * len(self.weights)
        for index in sorted(range(len(peaks)), key=self.weights.__getitem__):
            capacity = self.problem.banks[index].capacity
            peaks[index] = live if capacity is None or not capped else min(live, capacity)
            live -= peaks[index]
        return None if live else self.of_peaks(peaks)

    def least_bytes(self, least: Value) -> int:
        """A bound on the sum of the peaks, given that no plan has a value below `least`."""
        return -(-least[0] // max(self.weights))

    def gain(self, before: Sequence[int], after: Sequence[int]) -> tuple[int, int]:
        """The bank in which the peaks `after` improve on those `before`, and by how many bytes."""
        old, new = self.of_peaks(before), self.of_peaks(after)
        if new >= old:
            return 0, 0
        falls = [was - now for was, now in zip(before, after, strict=True)]
        if self.kind == "spill":
            bank = max(index for index, fall in enumerate(falls) if fall)
            return bank, falls[bank]
        bank = max(range(len(falls)), key=lambda index: self.weights[index] * falls[index])
        return bank, min(falls[bank], -((new[0] - old[0]) // self.weights[bank]))
