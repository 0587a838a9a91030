"""Cutting a program into runs, and choosing each layer's kernel and rows.

Every stretch of layers is tried as a run at a few paces. Under a limit on RAM, the fastest design
is then a shortest path over the runs that stay within it.
"""

from __future__ import annotations

import math
from bisect import bisect_left
from collections.abc import Iterator
from itertools import accumulate
from typing import NamedTuple

from memplan.core.budget import Budget
from memplan.tflite.compile.layers import Layer, Program, Value
from memplan.tflite.compile.runs import Pace, Run, aligned, slide_instructions

# What a byte of a window is worth in instructions, if 1 is the whole time over the whole RAM.
# They go in steps of four, from nearly whole tensors to single rows at any cost.
_PRICES = (0.004, 0.016, 0.06, 0.25, 1.0, 1000.0)
_LONGEST_RUN = 64  # layers; the best runs of the corpus have under 20
_MOST_CALLS = 512  # of one layer: a row each for any image that a microcontroller takes
_WORK_PER_RUN = 0.12  # timed, in milliseconds
_NEARLY_LEAST = 1.01  # of the designs this close to the least RAM, the fastest is taken


class PricedRun(NamedTuple):
    """A run with its estimates."""

    first: int
    paces: tuple[Pace, ...]
    ram: int
    instructions: float
    overlapped: tuple[Value, ...] = ()  # the inputs that its outputs grow into

    @property
    def stop(self) -> int:
        return self.first + len(self.paces)


class Cut(NamedTuple):
    """Runs that together do the whole program."""

    runs: tuple[PricedRun, ...]
    ram: int
    instructions: float


class RunSearch:
    def __init__(self, program: Program, budget: Budget | None = None) -> None:
        self.program, self.budget = program, budget or Budget(None, None)
        changes = [0] * (len(program.layers) + 2)
        for value, (first, last) in program.lifetimes.items():
            changes[first + 1] += aligned(value.size)
            changes[last + 1] -= aligned(value.size)
        self._held = list(accumulate(changes))  # the bytes that are live before each layer
        self._floor = max(self._held[0], self._held[len(program.layers)])
        self._paces = [list(_paces(layer)) for layer in program.layers]
        self.ending: list[list[PricedRun]] = [[] for _ in program.layers]  # by their last layer
        for position, paces in enumerate(self._paces):
            for pace in paces:
                self._add(Run.of(program, position + 1, (pace,)), math.inf)
        self._unfused_ram = max([1, *(min(x.ram for x in each) for each in self.ending)])

    def fuse(self, ceiling: int) -> None:
        """Add the runs of several layers that need no more RAM than this."""
        fastest = self.fastest(math.inf)
        assert fastest
        worth = fastest.instructions / self._unfused_ram
        choices = dict.fromkeys(
            tuple(_cheapest(paces, price * worth, share) for paces in self._paces)
            for price in _PRICES
            for share in (0, 1)
        )
        for stop in self._useful_stops():
            for paces in dict.fromkeys(each[:stop] for each in choices):
                if self.budget.spent:
                    return
                run = Run.of(self.program, stop, paces[stop - 1 : stop])
                while run.can_grow and len(run.paces) < _LONGEST_RUN and run.own_bytes <= ceiling:
                    run.prepend(paces[run.first - 1])
                    self._add(run, ceiling)

    def _useful_stops(self) -> Iterator[int]:
        """A layer is easy if, alone and at its fastest, it needs no more RAM than any cut must.

        A run gains by going on through easy layers only if it then leaves less behind.
        """
        least_left = 0
        for stop, ending in enumerate(self.ending, 1):
            is_easy = min(ending, key=lambda each: each.instructions).ram <= self._floor
            if not is_easy or self._held[stop] < least_left:
                least_left = self._held[stop]
                yield stop

    def _add(self, run: Run, ceiling: float) -> None:
        self.budget.charge(_WORK_PER_RUN)
        held = self._held[run.first]
        ram = held + run.own_bytes
        if max(held + run.lasting, ram - held) > ceiling:
            return
        paces = tuple(reversed(run.paces.values()))
        found = [PricedRun(run.first, paces, ram, run.instructions)]
        if overlaps := run.overlaps():
            # An input may first have to move up, to leave room below it.
            made = [each for each in overlaps if self.program.lifetimes[each][0] >= 0]
            moving = sum(slide_instructions(each.size) for each in made)
            ram -= sum(overlaps.values())
            found.append(PricedRun(run.first, paces, ram, run.instructions + moving, (*overlaps,)))
        self.ending[run.stop - 1] += [each for each in found if each.ram <= ceiling]

    def fastest(self, limit: float) -> Cut | None:
        """Return the fastest cut whose estimated RAM is within the limit, if there is one."""
        times: list[float] = [0]
        lasts: list[PricedRun | None] = [None]
        for ending in self.ending:
            fitting = (each for each in ending if each.ram <= limit)
            last = min(fitting, key=lambda x: times[x.first] + x.instructions, default=None)
            times.append(times[last.first] + last.instructions if last else math.inf)
            lasts.append(last)
        if times[-1] == math.inf or self._floor > limit:
            return None
        runs: list[PricedRun] = []
        while last := lasts[runs[-1].first if runs else -1]:
            runs.append(last)
        return Cut((*runs[::-1],), max([self._floor, *(each.ram for each in runs)]), times[-1])

    def smallest(self, instructions: float) -> Cut:
        """Return a cut with nearly the least RAM for so many instructions, which some cut meets."""
        limits = sorted({self._floor, *(x.ram for each in self.ending for x in each)})

        def is_enough(limit: int) -> bool:
            return (cut := self.fastest(limit)) is not None and cut.instructions <= instructions

        least = limits[min(bisect_left(limits, True, key=is_enough), len(limits) - 1)]
        cut = self.fastest(least * _NEARLY_LEAST)
        assert cut
        return cut


def _paces(layer: Layer) -> Iterator[Pace]:
    """Powers of two keep neighbours in step. The portable kernel is only to save scratch."""
    for kernel in layer.kernels[any(not each.scratch for each in layer.kernels[1:]) :]:
        powers = (1 << bit for bit in range((kernel.rows - 1).bit_length()))
        yield Pace(kernel, kernel.rows)
        yield from (Pace(kernel, rows) for rows in powers if rows * _MOST_CALLS >= kernel.rows)


def _cheapest(paces: list[Pace], price: float, scratch_share: int) -> Pace:
    """Layers share their scratch, so it counts either in full or not at all."""

    def cost(pace: Pace) -> float:
        kernel, middle = pace.kernel, (pace.kernel.rows - pace.rows) // 2
        spans = (*kernel.reads, kernel.writes)
        held = sum(each.stops[middle + pace.rows - 1] - each.starts[middle] for each in spans)
        slid = sum(
            each.stops[middle] - each.starts[min(middle + 1, kernel.rows - 1)]
            for each in kernel.reads
        )
        sliding = slide_instructions(slid) * (kernel.rows / pace.rows - 1) if slid > 0 else 0
        return float(
            pace.instructions() + sliding + price * (held + scratch_share * kernel.scratch)
        )

    return min(paces, key=cost)
