"""Which cut to take: the smallest within the slowdown, or the fastest within the capacity."""

from __future__ import annotations

import math
from collections.abc import Sequence
from typing import NamedTuple

from memplan.core.problem import Bank
from memplan.tflite.compile.layers import Program
from memplan.tflite.compile.placement import Placed, place
from memplan.tflite.compile.search import RunSearch

_LEEWAY = 1.02  # over the fastest design, if even that is slower than was allowed
_ATTEMPTS = 3  # at a capacity; on the corpus the first has always fitted


class Choice(NamedTuple):
    placed: Placed
    fits: bool


def choose(
    program: Program, instructions: float, capacity: int | None, banks: Sequence[Bank]
) -> Choice:
    """If nothing fits, return the smallest design that keeps to the instructions."""
    search = RunSearch(program)
    fastest = search.fastest(math.inf)
    assert fastest
    if fastest.instructions > instructions:
        instructions = fastest.instructions * _LEEWAY
    unfused = search.smallest(instructions)
    search.fuse(max(unfused.ram, min(capacity or 0, fastest.ram)))
    limit = capacity or 0
    for _ in range(_ATTEMPTS if capacity else 0):
        cut = search.fastest(limit)
        if cut is None or cut.instructions > instructions:
            break
        # Estimates leave out the gaps between buffers.
        if (placed := place(program, cut, banks)) and placed.ram <= (capacity or 0):
            return Choice(placed, True)
        limit = cut.ram - max(placed.ram - (capacity or 0) if placed else cut.ram // 16, 1)
    smallest = search.smallest(instructions)
    placed = place(program, smallest, banks)
    fits = placed is not None and (capacity is None or placed.ram <= capacity)
    placed = placed or place(program, smallest, ())
    assert placed
    return Choice(placed, fits)
