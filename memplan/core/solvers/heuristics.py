"""The allocators that runtimes and compilers use, for `compare` to set beside memplan.

Each keeps pins where they are, and puts a buffer in the best bank that it fits. None knows
the rules between buffers.
"""

from __future__ import annotations

import math
from bisect import bisect_right
from collections.abc import Callable
from typing import Protocol

import numpy as np

from memplan.core.problem import NONE, Bank, Ints, Problem, make_problem
from memplan.core.solvers.bounds import live_bytes
from memplan.core.solvers.greedy import by_size, cheapest_bank_first, first_fit, most_accessed_first
from memplan.core.solvers.native import Effort

Placed = tuple[Ints, Ints]  # a bank and an offset for each buffer


class Heuristic(Protocol):
    def __call__(self, problem: Problem, effort: Effort | None = None) -> Placed | None:
        """Place the buffers, or return None if one finds no room or the effort ends."""


def _by_time(problem: Problem) -> Ints:
    return np.argsort(problem.lower, kind="stable")


def _by_size_earlier_first(problem: Problem) -> Ints:
    return np.argsort(-problem.size, kind="stable")


def _by_area(problem: Problem) -> Ints:
    area = problem.size.astype(np.float64) * (problem.upper - problem.lower)
    return np.lexsort((-problem.size, -area))


def _by_length(problem: Problem) -> Ints:
    return np.lexsort((-problem.size, problem.lower - problem.upper))


def _by_conflicts(problem: Problem) -> Ints:
    solid = (problem.size > 0) & (problem.upper > problem.lower)
    begun = np.searchsorted(np.sort(problem.lower[solid]), problem.upper, side="left")
    ended = np.searchsorted(np.sort(problem.upper[solid]), problem.lower, side="right")
    return np.lexsort((-problem.size, ended - begun))


def _by_breadth(problem: Problem) -> Ints:
    """Take the buffers of the fullest step, largest first, then those of the next fullest."""
    times, live = live_bytes(problem.rectangles)
    rank = np.argsort(np.argsort(-live, kind="stable"))
    start = np.maximum(np.searchsorted(times, problem.lower, side="right") - 1, 0)
    stop = np.minimum(np.searchsorted(times, problem.upper, side="left"), len(rank))
    return np.lexsort((-problem.size, _least_in_ranges(rank, start, stop)))


def _least_in_ranges(values: Ints, start: Ints, stop: Ints) -> Ints:
    """The least of `values[start:stop]` for each range, or `len(values)` if it is empty."""
    least = np.full(len(start), len(values), dtype=np.int64)
    width = 1
    while len(values):  # values[i] is now the least of `width` entries from i on
        rows = (stop - start) // width == 1
        least[rows] = np.minimum(values[start[rows]], values[stop[rows] - width])
        values = np.minimum(values[:-width], values[width:])
        width *= 2
    return least


def _in_order(order: Callable[[Problem], Ints], *, best_fit: bool = False) -> Heuristic:
    return lambda problem, effort=None: first_fit(
        problem, order(problem), best_fit=best_fit, effort=effort
    )


def _most_accesses_first(problem: Problem, effort: Effort | None = None) -> Placed | None:
    problem, old_bank = cheapest_bank_first(problem)
    placed = first_fit(problem, most_accessed_first(problem), effort=effort)
    return None if placed is None else (old_bank[placed[0]], placed[1])


def _no_reuse(problem: Problem, effort: Effort | None = None) -> Placed | None:
    return _stack(problem, np.arange(len(problem)))


def _shared_objects(problem: Problem, effort: Effort | None = None) -> Placed | None:
    """Largest first, each buffer joins the first object that is idle for its whole lifetime."""
    # Buffers share only if one bank and one offset can suit them all: they have the same banks,
    # and alignments that differ by powers of two.
    odd_part = problem.alignment // (problem.alignment & -problem.alignment)
    kinds = np.stack([problem.usable.astype(np.int64), odd_part], axis=1)
    kind = np.unique(kinds, axis=0, return_inverse=True)[1].reshape(-1)
    kind[problem.fixed_offset != NONE] = NONE

    # With sizes of 1, first fit numbers the objects. Kinds take turns in time, so never meet.
    times, ranks = np.unique(np.stack([problem.lower, problem.upper]), return_inverse=True)
    lower, upper = ranks.reshape(2, -1) + (kind + 1) * len(times)
    order = _by_size_earlier_first(problem)
    numbered = first_fit(make_problem(problem.ids, lower, upper, 1), order, effort=effort)
    if numbered is None:
        return None
    return _stack(problem, numbered[1] * (len(problem) + 1) + kind + 1)


def _stack(problem: Problem, group: Ints) -> Placed | None:
    """Give each group of buffers bytes of its own, in the order of the groups' numbers."""
    pinned = np.flatnonzero(problem.fixed_offset != NONE)
    pins = first_fit(problem.select(pinned), np.arange(len(pinned)))
    if pins is None:
        return None
    bank, offset = np.zeros((2, len(problem)), dtype=np.int64)
    bank[pinned], offset[pinned] = pins

    stacks = []
    for index, each in enumerate(problem.banks):
        rows = pinned[(bank[pinned] == index) & (problem.size[pinned] > 0)]
        stacks.append(_Stack(each, offset[rows], problem.size[rows]))

    free = np.flatnonzero(problem.fixed_offset == NONE)
    _, leader, member_of = np.unique(group[free], return_index=True, return_inverse=True)
    size, alignment, group_bank, group_offset = np.zeros((4, len(leader)), dtype=np.int64)
    np.maximum.at(size, member_of, problem.size[free])
    np.maximum.at(alignment, member_of, problem.alignment[free])
    usable = problem.usable[free[leader]]
    needs = zip(size.tolist(), alignment.tolist(), usable.tolist(), strict=True)
    for number, (group_size, group_alignment, mask) in enumerate(needs):
        for index, stack in enumerate(stacks):
            if mask >> index & 1 and (start := stack.push(group_size, group_alignment)) is not None:
                group_bank[number], group_offset[number] = index, start
                break
        else:
            return None
    bank[free], offset[free] = group_bank[member_of], group_offset[member_of]
    return bank, offset


class _Stack:
    """A bank that is filled upwards, around the bytes that pins take at any time."""

    def __init__(self, bank: Bank, pin_offset: Ints, pin_size: Ints) -> None:
        order = np.argsort(pin_offset)
        self._pin_starts: list[int] = pin_offset[order].tolist()
        self._pin_ends: list[int] = np.maximum.accumulate((pin_offset + pin_size)[order]).tolist()
        self._bank = bank
        self._top = 0

    def push(self, size: int, alignment: int) -> int | None:
        if size == 0:
            return 0
        step = math.lcm(alignment, self._bank.alignment)
        start = self._top
        while True:
            start += -start % step
            if self._bank.capacity is not None and start + size > self._bank.capacity:
                return None
            pin = bisect_right(self._pin_ends, start)
            if pin == len(self._pin_ends) or start + size <= self._pin_starts[pin]:
                self._top = start + size
                return start
            start = self._pin_ends[pin]


HEURISTICS: dict[str, Heuristic] = {
    "no-reuse": _no_reuse,
    "first-fit-in-time": _in_order(_by_time),
    "best-fit-in-time": _in_order(_by_time, best_fit=True),
    "greedy-by-size": _in_order(by_size),
    "greedy-by-size-best-fit": _in_order(_by_size_earlier_first, best_fit=True),
    "greedy-by-breadth": _in_order(_by_breadth, best_fit=True),
    "greedy-by-area": _in_order(_by_area),
    "greedy-by-length": _in_order(_by_length),
    "greedy-by-conflicts": _in_order(_by_conflicts),
    "most-accesses-first": _most_accesses_first,
    "shared-objects": _shared_objects,
}
