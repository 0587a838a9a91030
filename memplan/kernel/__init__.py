"""The compiled hot loops, behind typed functions. Each releases the GIL and can be stopped."""

from __future__ import annotations

import math
from collections.abc import Sequence
from dataclasses import dataclass

import _memplan_kernel as native
import numpy as np

from memplan.core.problem import Ints, Pieces, Problem

ADDRESS_LIMIT = 2**62
"""The capacity of an unbounded bank."""

_TICKS_PER_WORK = 1_000_000

Capacities = Sequence[int]


@dataclass(frozen=True, eq=False)
class Assignment:
    """A bank and an offset for each buffer, and the peaks that follow."""

    bank: Ints
    offset: Ints
    peaks: tuple[int, ...]

    @classmethod
    def of(cls, problem: Problem, bank: Ints, offset: Ints) -> Assignment:
        peaks = np.zeros(len(problem.banks), dtype=np.int64)
        np.maximum.at(peaks, bank, offset + problem.size)
        return cls(bank, offset, tuple(peaks.tolist()))


class Stop:
    """A deadline that any thread may bring forward."""

    def __init__(self, seconds: float = math.inf) -> None:
        self._native = native.Stop(seconds)

    def request(self) -> None:
        self._native.request()


class Effort:
    """The work that one call may do, and has done, in the units of `Budget`."""

    def __init__(self, work: float = math.inf, stop: Stop | None = None) -> None:
        ticks = int(min(work * _TICKS_PER_WORK, 2**62))
        self._native = native.Effort(ticks, (stop or Stop())._native)

    @property
    def used(self) -> float:
        return float(self._native.used / _TICKS_PER_WORK)


def disjoint(pieces: Pieces) -> Pieces:
    """The same bytes at the same times, with no overlap within a buffer."""
    if (pieces.buffer[1:] != pieces.buffer[:-1]).all():
        return pieces
    return Pieces(*native.disjoint(*vars(pieces).values()))


class Instance:
    """A checked problem, prepared once for all the engines."""

    def __init__(self, problem: Problem) -> None:
        self.problem = problem
        self.capacities = tuple(
            ADDRESS_LIMIT if bank.capacity is None else bank.capacity for bank in problem.banks
        )
        self._native = native.Instance(
            problem.size,
            problem.alignment,
            problem.fixed_offset,
            problem.usable,
            *vars(problem.rectangles).values(),
            [bank.alignment for bank in problem.banks],
        )

    @property
    def unit(self) -> int:
        """Divides every offset of some best plan."""
        return int(self._native.unit)

    def live_bound(self, mask: int) -> int:
        """A lower bound on the summed peaks of the banks in `mask`, alignment counted."""
        return int(self._native.live_bound(mask))

    def colliding_pins(self) -> tuple[int, int] | None:
        pair: tuple[int, int] | None = self._native.colliding_pins()
        return pair

    def first_fit(self, order: Ints, effort: Effort, *, best_fit: bool = False) -> Assignment | None:
        plan = self._native.first_fit(self.capacities, order, best_fit, effort._native)
        return self._assignment(plan)

    def _assignment(self, plan: native.Plan | None) -> Assignment | None:
        return None if plan is None else Assignment.of(self.problem, plan.bank(), plan.offset())
