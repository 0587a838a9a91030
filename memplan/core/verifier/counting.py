"""Counting the rectangles that overlap, in O(n log n) however many do.

Two rectangles overlap unless they are apart in time or apart in address. Those apart on one
axis are counted by sorting, and those apart on both by `_count_smaller`.
"""

from __future__ import annotations

from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from memplan.core.problem import Ints

_Counts = NDArray[np.int32]  # half the memory of int64, which sets the speed
_FEW_NEIGHBOURS, _MOST_ROUNDS = 24, 64  # at 24 on average, trying pairs is still twice as quick
_WORD_BITS = 6  # a 64-bit word holds the set of 2**6 values


class Rectangles(NamedTuple):
    """Half-open in time (`lower`, `upper`) and in address (`bottom`, `top`). None is empty."""

    buffer: Ints
    lower: Ints
    upper: Ints
    bottom: Ints
    top: Ints

    def where(self, chosen: np.ndarray) -> Rectangles:
        return Rectangles(*(column[chosen] for column in self))


class _Ranking(NamedTuple):
    """Which rectangles lie wholly on one side of each: those with `rank` under its `clear`."""

    rank: _Counts
    clear: _Counts


def overlapping_pairs(rectangles: Rectangles) -> int:
    """How many pairs overlap."""
    count = len(rectangles.buffer)
    if count < 2:
        return 0
    if (found := _among_neighbours(rectangles)) is not None:
        return found
    before, _ = _sides(rectangles.lower, rectangles.upper)
    below, above = _sides(rectangles.bottom, rectangles.top)
    apart = int(before.clear.sum()) + int(below.clear.sum())
    apart -= int(_on_both(before, below).sum()) + int(_on_both(before, above).sum())
    return count * (count - 1) // 2 - apart


def _among_neighbours(rectangles: Rectangles) -> int | None:
    """Count by trying each pair that is live together, or return None if those are too many."""
    lower, order = _sort(rectangles.lower)
    bottom, top = rectangles.bottom[order], rectangles.top[order]
    one = np.arange(len(order))
    later = np.searchsorted(lower, rectangles.upper[order]) - one - 1  # start while it is live
    if later.sum() > _FEW_NEIGHBOURS * len(order) or later.max() > _MOST_ROUNDS:
        return None
    found = 0
    for distance in range(1, later.max() + 1):
        one = one[later[one] >= distance]
        other = one + distance
        found += int(np.count_nonzero((bottom[one] < top[other]) & (bottom[other] < top[one])))
    return found


def overlaps_of_each(rectangles: Rectangles) -> Ints:
    """How many others each rectangle overlaps."""
    in_time = _sides(rectangles.lower, rectangles.upper)
    in_address = _sides(rectangles.bottom, rectangles.top)
    apart = sum(side.clear for side in (*in_time, *in_address))
    twice = sum(_on_both(one, other) for one in in_time for other in in_address)
    return np.asarray(len(rectangles.buffer) - 1 - apart + twice, dtype=np.int64)


def _sides(start: Ints, end: Ints) -> tuple[_Ranking, _Ranking]:
    """The low side and the high side of each interval."""
    count = len(start)
    (starts, by_start), (ends, by_end) = _sort(start), _sort(end)
    ascending = np.arange(count, dtype=np.int32)
    ended = np.searchsorted(ends, starts, side="right")
    begun = np.bincount(ended, minlength=count)[:count].cumsum(dtype=np.int32)
    return (
        _Ranking(_scatter(ascending, by_end), _scatter(ended.astype(np.int32), by_start)),
        _Ranking(_scatter(ascending[::-1], by_start), _scatter(count - begun, by_end)),
    )


def _sort(values: Ints) -> tuple[Ints, Ints]:
    """The values in order, and where each came from. None is negative."""
    shift = len(values).bit_length()
    if int(values.max(initial=0)).bit_length() + shift > 63:
        order = np.argsort(values)
        return values[order], order
    packed = values << shift  # With the index in the low bits, a sort is several times faster.
    packed |= np.arange(len(values))
    packed.sort()
    return packed >> shift, packed & ((1 << shift) - 1)


def _scatter(values: np.ndarray, places: np.ndarray) -> np.ndarray:
    scattered = np.empty_like(values)
    scattered[places] = values
    return scattered


def _on_both(one: _Ranking, other: _Ranking) -> _Counts:
    """How many rectangles lie on both of these sides of each."""
    return _count_smaller(_scatter(other.rank, one.rank), one.clear, other.clear)


def _count_smaller(values: _Counts, place: _Counts, limit: _Counts) -> _Counts:
    """For each query, how many of the first `place` values are under `limit`.

    This is a wavelet tree, walked by all the queries at once. Each level splits every group of
    values by its next bit, keeping their order, and each query follows the half with its limit.
    The values are 0 to n - 1, so a group begins at the index of its least value.
    """
    index = np.arange(len(values), dtype=np.int32)
    highs_before = np.zeros(len(values) + 1, dtype=np.int32)
    smaller = np.zeros(len(limit), dtype=np.int32)
    for bit in range(len(values).bit_length() - 1, _WORD_BITS - 1, -1):
        half = 1 << bit
        high = (values >> bit) & 1
        np.cumsum(high, out=highs_before[1:])

        highs = highs_before.take(place)
        lows = place - highs
        goes_high = (limit >> bit) & 1
        earlier = (limit >> 1) & -half  # the groups before hold this many lows, and as many highs
        smaller += goes_high * (lows - earlier)
        place = earlier + lows + goes_high * (half + highs - lows)

        highs = highs_before[:-1]
        lows = index - highs
        values = _scatter(values, ((values >> 1) & -half) + lows + high * (half + highs - lows))

    # A running sum of one bit a value is the set seen so far; each whole group adds -1 to it.
    one, low_bits = np.uint64(1), (1 << _WORD_BITS) - 1
    running = np.zeros(len(values) + 1, dtype=np.uint64)
    np.cumsum(one << (values & low_bits).astype(np.uint64), out=running[1:])
    seen = running.take(place) + (limit >> _WORD_BITS).astype(np.uint64)
    under_limit = (one << (limit & low_bits).astype(np.uint64)) - one
    return np.asarray(smaller + np.bitwise_count(seen & under_limit), dtype=np.int32)
