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
    """If nothing fits, return the smallest design. If all are too slow, return the fastest."""
    search = RunSearch(program, budget)
    fastest = search.fastest(math.inf)
    assert fastest
    instructions = max(instructions, fastest.instructions)
    search.fuse(max(search.smallest(instructions).ram, min(capacity or 0, fastest.ram)))
    if capacity is not None and (found := _fastest_within(search, capacity, instructions)):
        return Choice(found[0], True)
    smallest = search.smallest(instructions)
    placed = place(program, smallest, banks, instructions, budget)
    if placed and (capacity is None or placed.ram <= capacity):
        return Choice(placed, True)
    room = capacity or sum(bank.capacity or 0 for bank in banks)
    found = _fastest_within(search, room, math.inf, banks)
    if found and found[1] <= instructions:
        return Choice(found[0], True)
    placed = placed or place(program, smallest, (), instructions, budget)
    assert placed
    return Choice(placed, False, found[1] if found else None)


def _fastest_within(
    search: RunSearch, room: int, instructions: float, banks: Sequence[Bank] = ()
) -> tuple[Placed, float] | None:
    """Return a design that fits, and the limit on instructions under which it is found.

    Estimates leave out the gaps between buffers, so a cut may need more room than it seems to.
    """
    limit = room
    for _ in range(_ATTEMPTS):
        cut = search.fastest(limit)
        if cut is None or cut.instructions > instructions:
            break
        if not (placed := place(search.program, cut, banks, instructions, search.budget)):
            break
        if placed.ram <= room:
            return placed, max(cut.instructions, placed.timetable.instructions)
        limit = cut.ram - (placed.ram - room)
    return None
