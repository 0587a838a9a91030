"""Which cut to take: the smallest within the slowdown, or the fastest within the capacity."""

from __future__ import annotations

import math
from collections.abc import Sequence
from typing import NamedTuple

from memplan.core.budget import Budget
from memplan.core.problem import Bank
from memplan.tflite.compile.layers import Program
from memplan.tflite.compile.placement import Placed, place
from memplan.tflite.compile.search import RunSearch

_LEEWAY = 1.02  # over the fastest design, if even that is slower than was allowed
_ATTEMPTS = 3  # at a capacity; each costs a solve


class Choice(NamedTuple):
    placed: Placed
    fits: bool
    would_fit: float | None = None  # the instructions of a design that fits but is too slow


def choose(
    program: Program,
    instructions: float,
    capacity: int | None,
    banks: Sequence[Bank],
    budget: Budget | None = None,
) -> Choice:
    """If nothing fits, return the smallest design that keeps to the instructions."""
    search = RunSearch(program, budget)
    fastest = search.fastest(math.inf)
    assert fastest
    if fastest.instructions > instructions:
        instructions = fastest.instructions * _LEEWAY
    search.fuse(max(search.smallest(instructions).ram, min(capacity or 0, fastest.ram)))
    if capacity is not None and (placed := _fastest_within(search, capacity, instructions)):
        return Choice(placed, True)
    smallest = search.smallest(instructions)
    placed = place(program, smallest, banks, instructions, budget)
    if placed and (capacity is None or placed.ram <= capacity):
        return Choice(placed, True)
    placed = placed or place(program, smallest, (), instructions, budget)
    assert placed
    slower = search.fastest(capacity or sum(bank.capacity or 0 for bank in banks))
    too_slow = slower.instructions if slower and slower.instructions > instructions else None
    return Choice(placed, False, too_slow)


def _fastest_within(search: RunSearch, capacity: int, instructions: float) -> Placed | None:
    """Estimates leave out the gaps between buffers, so a cut may need more than it seems to."""
    limit = capacity
    for _ in range(_ATTEMPTS):
        cut = search.fastest(limit)
        if cut is None or cut.instructions > instructions:
            break
        placed = place(search.program, cut, (), instructions, search.budget)
        assert placed
        if placed.ram <= capacity:
            return placed
        limit = cut.ram - (placed.ram - capacity)
    return None
