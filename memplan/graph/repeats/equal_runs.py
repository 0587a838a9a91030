"""Finding equal runs of steps, and choosing valuable ones that do not overlap.

Equal runs grow a step at a time, and a group of them splits where they differ. A group whose runs
all follow the same step is dropped, since another group covers it from one step earlier. Each
step may be visited only so often, which keeps the time linear and costs small graphs nothing.
"""

from __future__ import annotations

import heapq
from collections.abc import Iterator, Sequence
from itertools import accumulate, pairwise

from memplan.graph.repeats.step_codes import StepCodes

Runs = tuple[int, list[int]]
"""A length, and the ascending starts of equal runs of that length."""

# Set by hand, to keep the search near linear in the steps. More would find more repeats.
_LEAST_VISITS = 32
_FREE_VISITS = 200_000  # shared among all the steps
_VISITS_PER_PERIOD = 8
_CAREFUL_ROUNDS = 6


def choose_runs(codes: StepCodes, values: Sequence[float], min_length: int) -> list[Runs]:
    """Choose sets of equal runs that share no step, and list the most valuable first."""
    return _RunPicker(codes, values, min_length).choose()


def saving(values: Sequence[float], runs: Runs) -> float:
    """The value of all the runs but one, which is what one function for them all saves."""
    length, starts = runs
    total = sum(sum(values[start : start + length]) for start in starts)
    return total * (len(starts) - 1) / len(starts)


def _disjoint(starts: Sequence[int], length: int) -> list[int]:
    kept, end = [], 0
    for start in starts:
        if start >= end:
            kept.append(start)
            end = start + length
    return kept


def _equal_runs(codes: StepCodes, taken: bytearray) -> Iterator[Runs]:
    """Groups of equal runs among the free steps. The runs of a group may overlap."""
    allowance = max(_LEAST_VISITS, _FREE_VISITS // len(codes))
    visits_left = [0 if is_taken else allowance for is_taken in taken]
    periods = allowance // _VISITS_PER_PERIOD
    waiting: list[Runs] = [(0, [index for index in range(len(codes)) if not taken[index]])]
    while waiting:
        length, starts = waiting.pop()
        if len(starts) < 2 or _follow_one_step(codes, taken, starts):
            continue
        gap = min(later - earlier for earlier, later in pairwise(starts))
        longer = _grow(codes, visits_left, starts, length)
        while len(longer) == 1 and len(longer[0]) == len(starts) and length < gap * periods:
            if length >= gap:
                yield length, starts
            length += 1
            longer = _grow(codes, visits_left, starts, length)
        yield length, starts
        for group in reversed(longer):
            # Far into a periodic stretch, one period is already the better repeat.
            apart = [b for a, b in pairwise(group) if (b - a) * periods > length]
            waiting.append((length + 1, [group[0], *apart]))


def _grow(
    codes: StepCodes, visits_left: list[int], starts: list[int], length: int
) -> list[list[int]]:
    groups: dict[int, list[int]] = {}
    code = codes.code
    for start in starts:
        index = start + length
        if visits_left[index]:
            visits_left[index] -= 1
            groups.setdefault(code(index, length), []).append(start)
    return list(groups.values())


def _follow_one_step(codes: StepCodes, taken: bytearray, starts: list[int]) -> bool:
    longest = starts[-1] - starts[0]
    first = starts[0] - 1
    operation, links = codes.code(first, 0), codes.links_from(first, longest)
    return all(
        not taken[start - 1]
        and codes.code(start - 1, 0) == operation
        and codes.links_from(start - 1, longest) == links
        for start in starts
    )


class _RunPicker:
    def __init__(self, codes: StepCodes, values: Sequence[float], min_length: int) -> None:
        self._codes = codes
        self._values = values
        self._min_length = min_length
        self._value_before = [0, *accumulate(values)]
        self._cut_widths = codes.cut_widths()
        # One entry more stands for what is after the last step and, as [-1], before the first.
        self._taken = bytearray(len(codes)) + b"\x01"
        self._chosen: list[Runs] = []

    def choose(self) -> list[Runs]:
        # A choice cuts other runs short, and only a new search finds what is left of them. So the
        # early rounds leave what is worth much less than their best to a later one.
        for rounds_left in range(_CAREFUL_ROUNDS, -2, -1):
            if not self._round(floor=0.25 if rounds_left > 0 else 0):
                break
        return sorted(self._chosen, key=lambda r: (-saving(self._values, r), -r[0], r[1][0]))

    def _round(self, floor: float) -> bool:
        candidates = [
            self._candidate(length, starts)
            for length, starts in _equal_runs(self._codes, self._taken)
            if length >= self._min_length and starts[-1] - starts[0] >= length
        ]
        if not candidates:
            return False
        heapq.heapify(candidates)
        least = -candidates[0][0] * floor
        while candidates and -candidates[0][0] >= least:
            *_, length, starts = heapq.heappop(candidates)
            free = [each for each in starts if self._taken.find(1, each, each + length) < 0]
            if len(free) == len(starts):
                self._take(length, self._best_phase(length, _disjoint(starts, length)))
            elif free and free[-1] - free[0] >= length:
                heapq.heappush(candidates, self._candidate(length, free))
        return True

    def _candidate(self, length: int, starts: list[int]) -> tuple[float, int, int, list[int]]:
        """A heap entry for these runs: the most value sorts first, then the most steps covered."""
        apart = _disjoint(starts, length)
        value = self._total(length, apart) * (len(apart) - 1) / len(apart)
        return -value, -length * len(apart), length, starts

    def _total(self, length: int, starts: list[int], shift: int = 0) -> float:
        before = self._value_before
        return sum(before[start + shift + length] - before[start + shift] for start in starts)

    def _best_phase(self, length: int, starts: list[int]) -> list[int]:
        """Blocks that follow each other can be cut at several steps: cut the fewest tensors."""
        codes, shifts = self._codes, 1
        while shifts < length:
            ends = [start + shifts + length - 1 for start in starts]
            if any(self._taken[end] for end in ends):
                break
            if len({codes.code(end, length - 1) for end in ends}) > 1:
                break
            shifts += 1

        def cost(shift: int) -> tuple[float, int, int, int]:
            # A residual block begins at a fork. Of several forks it is the last, since a stem
            # tends to end as a block does, with a normalisation.
            cuts = [start + shift for start in starts[1:]]
            forks = sum(len(codes.links_from(cut, length - 1)) for cut in cuts)
            width = sum(self._cut_widths[cut] for cut in cuts)
            value = round(self._total(length, starts, shift), 6)
            return -value, width, -forks, -shift if forks > len(cuts) else shift

        best = min(range(shifts), key=cost)
        return [start + best for start in starts]

    def _take(self, length: int, starts: list[int]) -> None:
        for start in starts:
            self._taken[start : start + length] = b"\x01" * length
        self._chosen.append((length, starts))
