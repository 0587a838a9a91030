"""Lower bounds on the peaks, from what is live."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Sequence

import numpy as np

from memplan.core.problem import Ints, Pieces, Problem
from memplan.core.solvers import native as kernel

_MOST_BANK_SETS = 32  # each takes a pass over the buffers; five banks have no more sets
_MOST_SEEDS = 32  # so that the bound from `apart` takes a few milliseconds on a small problem,
_BUFFERS_FOR_SEEDS = 200_000  # and a few tens on a large one


def live_bytes(pieces: Pieces) -> tuple[Ints, Ints]:
    """The times at which the live bytes change, and the bytes live from each on."""
    pieces = kernel.disjoint(pieces.where((pieces.size > 0) & (pieces.upper > pieces.lower)))
    times, slot = np.unique(np.concatenate([pieces.lower, pieces.upper]), return_inverse=True)
    change = np.zeros(len(times), dtype=np.int64)
    np.add.at(change, slot, np.concatenate([pieces.size, -pieces.size]))
    return times, np.cumsum(change)


def max_live(problem: Problem) -> int:
    return int(live_bytes(problem.rectangles)[1].max(initial=0))


def _most_kept_apart(problem: Problem) -> int:
    """Find the bytes of a heavy set of buffers that are pairwise live together or `apart`."""
    pieces, size = problem.rectangles, problem.size
    whole = pieces.where(pieces.size == size[pieces.buffer])
    lower, upper = np.zeros((2, len(problem)), dtype=np.int64)
    lower[whole.buffer], upper[whole.buffer] = whole.lower, whole.upper
    apart = defaultdict(list)
    for kind, one, other, _ in problem.rules:
        if kind == "apart" and other and all(w.size == size[w.buffer] for w in (one, other)):
            apart[one.buffer].append(other.buffer)
            apart[other.buffer].append(one.buffer)
    most, seeds = 0, sorted(apart, key=lambda row: -size[row] - size[apart[row]].max())
    for row in seeds[: min(_MOST_SEEDS, 1 + _BUFFERS_FOR_SEEDS // max(1, len(problem)))]:
        taken, (open_, linked) = 0, np.full((2, len(problem)), [[True], [False]])
        while not taken or (open_ & linked).any():
            row = int(np.argmax(size * (open_ & linked))) if taken else row
            meets = np.maximum(lower, lower[row]) < np.minimum(upper, upper[row])
            meets[apart[row]] = linked[apart[row]] = True
            meets[row] = False
            taken, open_ = taken + int(size[row]), open_ & meets
        rest = Pieces(np.arange(len(problem)), lower, upper, size * 0, size).where(open_)
        most = max(most, taken + int(live_bytes(rest)[1].max(initial=0)))
    return most


class BankBounds:
    """Lower bounds on the summed peaks of sets of banks, from the buffers confined to each set."""

    def __init__(self, instance: kernel.Instance) -> None:
        problem = instance.problem
        self._banks = range(len(problem.banks))
        self.everything = 2 ** len(problem.banks) - 1
        masks = {self.everything, *(1 << bank for bank in self._banks)}
        if len(problem.banks) > 2:
            used, counts = np.unique(problem.usable, return_counts=True)
            masks.update(used[np.argsort(-counts, kind="stable")][:_MOST_BANK_SETS].tolist())
        self.needs = {mask: instance.live_bound(mask) for mask in sorted(masks)}
        self.floors = tuple(self.needs[1 << bank] for bank in self._banks)
        self.total = max(self.needs[self.everything], sum(self.floors))
        if len(problem.banks) > 1 or problem.pieces is not None:
            # Here the kernel's credit for padding can be more than there is.
            self.total = max(self.total, max_live(problem))
        if isinstance(problem, kernel.LoweredProblem):
            self.total = max(self.total, _most_kept_apart(problem))
        self.needs[self.everything] = self.total

    def members(self, mask: int) -> list[int]:
        return [bank for bank in self._banks if mask >> bank & 1]

    def overfull(self, capacities: Sequence[int]) -> int | None:
        """Find a set of banks, as a mask, whose buffers need more than these capacities."""
        for mask, need in self.needs.items():
            if need > sum(capacities[bank] for bank in self.members(mask)):
                return mask
        return None

    def least_peak(self, bank: int, capacities: Sequence[int]) -> int:
        """A bound on one bank's peak, if the others keep to these capacities."""
        return max(
            need - sum(capacities[other] for other in self.members(mask) if other != bank)
            for mask, need in self.needs.items()
            if mask >> bank & 1
        )

    def least_total(
        self, weights: Sequence[int], low: Sequence[int], high: Sequence[int]
    ) -> int | None:
        """A bound on the weighted sum of peaks between `low` and `high`; None if none will do."""
        if self.overfull(high) is not None:
            return None
        peaks = [max(low[bank], self.least_peak(bank, high)) for bank in self._banks]
        extra = 0
        for mask, need in self.needs.items():
            members = sorted(self.members(mask), key=weights.__getitem__)
            missing, cost = need - sum(peaks[bank] for bank in members), 0
            for bank in members:
                taken = max(0, min(missing, high[bank] - peaks[bank]))
                missing, cost = missing - taken, cost + taken * weights[bank]
            extra = max(extra, cost)
        return extra + sum(weight * peak for weight, peak in zip(weights, peaks, strict=True))
