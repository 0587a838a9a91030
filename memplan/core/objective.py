"""What a solve minimises: the value of a plan, and the least value that any plan can have."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from memplan.core.options import ObjectiveKind
from memplan.core.plan import Plan
from memplan.core.problem import Ints, Problem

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

    @property
    def by_peaks(self) -> bool:
        """Whether the peaks alone decide a plan's value."""
        return self.kind != "traffic"

    def value(self, plan: Plan) -> Value:
        return self.of_peaks(plan.peaks()) if self.by_peaks else self.of_banks(plan.bank)

    def shares(self, plan: Plan) -> list[int]:
        """The bytes x accesses that go to each bank."""
        return self._shares(plan.bank)

    def _shares(self, bank: Ints) -> list[int]:
        moved = self.problem.bytes_moved
        shares = np.zeros(len(self.problem.banks), dtype=moved.dtype)
        np.add.at(shares, bank, moved)
        return [int(share) for share in shares]

    def of_banks(self, bank: Ints) -> Value:
        """The cost of the traffic of any plan that puts the buffers in these banks."""
        pairs = zip(self.problem.costs, self._shares(bank), strict=True)
        return (sum(cost * share for cost, share in pairs),)

    def of_peaks(self, peaks: Sequence[int]) -> Value:
        """The value of any plan with these peaks. For `traffic` it is only how ties are broken."""
        if self.kind != "total":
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
        if live:
            return None
        return self.of_peaks(peaks) if self.by_peaks else self._least_traffic

    @cached_property
    def _least_traffic(self) -> Value:
        """The value if every buffer could have the cheapest of its banks."""
        problem = self.problem
        bank = np.zeros(len(problem), dtype=np.int64)
        for index in sorted(range(len(problem.banks)), key=problem.costs.__getitem__, reverse=True):
            bank[problem.usable & np.uint64(1 << index) != 0] = index
        return self.of_banks(bank)

    def least_bytes(self, least: Value) -> int:
        """A bound on the sum of the peaks, given that no plan has a value below `least`."""
        return -(-least[0] // max(self.weights)) if self.by_peaks else 0

    def gain(self, before: Sequence[int], after: Sequence[int]) -> tuple[int, int]:
        """The bank in which the peaks `after` improve on those `before`, and by how many bytes."""
        old, new = self.of_peaks(before), self.of_peaks(after)
        if new >= old:
            return 0, 0
        falls = [was - now for was, now in zip(before, after, strict=True)]
        if self.kind != "total":
            bank = max(index for index, fall in enumerate(falls) if fall)
            return bank, falls[bank]
        bank = max(range(len(falls)), key=lambda index: self.weights[index] * falls[index])
        return bank, min(falls[bank], -((new[0] - old[0]) // self.weights[bank]))
