"""A few buffers of a plan to place afresh, and the room that the others can make for them.

The others keep their order. Those under a chosen point slide down, and those over it slide up and
hang from the peak. That gathers the free bytes where CP-SAT works, and keeps them out of its model.
"""

from __future__ import annotations

import math
import random
from collections import defaultdict
from dataclasses import replace

import numpy as np

from memplan.core.problem import NONE, Ints, Problem
from memplan.core.solvers.cpsat.subproblem import Obstacles, Subproblem
from memplan.core.solvers.native import Assignment, Capacities, Effort, Instance
from memplan.core.solvers.state import with_capacity

_COLUMNS = 0.25  # the share of neighbourhoods that take whole times, as in the compiled repair


def nearest(problem: Problem, plan: Assignment, focus: int, count: int, rng: random.Random) -> Ints:
    """List the buffers around the focus in time and height. Each call draws a shape of its own."""
    rank = np.sort(problem.lower)
    lower, upper = np.searchsorted(rank, problem.lower), np.searchsorted(rank, problem.upper)
    time = lower[focus] + rng.random() * (upper[focus] - lower[focus])
    near = np.maximum(lower - time, time - upper).clip(0)
    far = np.maximum(time - lower, upper - time)
    column = rng.random() < _COLUMNS
    aspect = 1e6 if column else math.ldexp(0.02 + 0.02 * rng.random(), int(9 * rng.random()))
    shortness = rng.random() if column or rng.random() < 0.7 else 0  # leaves long buffers out
    room = np.take(plan.peaks, plan.bank) + 1.0
    height = (plan.offset[focus] + rng.random() * problem.size[focus]) / room[focus]
    rise = np.maximum(plan.offset / room - height, height - (plan.offset + problem.size) / room)
    noise = np.random.PCG64(int(rng.random() * 2**53)).random_raw(len(problem)) / 2.0**65
    distance = np.maximum((near + shortness * (far - near)) * aspect / len(problem), rise)
    distance *= 1 + noise
    distance[problem.fixed_offset != NONE] = np.inf
    distance[focus] = -1
    return np.sort(np.argsort(distance, kind="stable")[:count])


class Neighbourhood:
    """A subproblem over the buffers near a fault of a plan, and the way back to a whole plan.

    With `wanted`, it lowers the fault's bank towards those capacities. Without, it lowers traffic.
    """

    def __init__(
        self,
        instance: Instance,
        plan: Assignment,
        fault: int,
        limits: Capacities,
        wanted: Capacities | None,
        count: int,
        rng: random.Random,
        effort: Effort,
    ) -> None:
        whole, bank = instance.problem, int(plan.bank[fault])
        self._instance = instance
        least = limits if wanted is None else with_capacity(limits, bank, wanted[bank])
        self._plan = plan = instance.sink(plan, effort) or plan
        highest = instance.highest_offsets(plan, limits, effort)
        follows_peak = instance.highest_offsets(plan, least, effort) < highest
        # The buffers that hold the peak up lie as high as they can, so any of them is at fault.
        critical = np.append(np.flatnonzero(follows_peak & (highest <= plan.offset)), fault)
        focus = int(critical[int(rng.random() * len(critical))])
        self._rows = rows = nearest(whole, plan, focus, count, rng)
        height = (plan.offset[focus] + whole.size[focus] / 2) / (limits[bank] + 1)
        self._raised = plan.offset > height * np.take(limits, plan.bank)
        offset = np.where(self._raised, highest, plan.offset)
        slid = Assignment(plan.bank, offset, limits)

        obstacles, allowed = _obstacles(whole, rows, slid, self._raised & follows_peak, effort)
        self.problem = replace(whole.select(rows), allowed=allowed[rows])
        self.subproblem = Subproblem(
            least,
            limits,
            bank=None if wanted is None else bank,
            traffic=wanted is None,
            hint=Assignment(plan.bank[rows], offset[rows], limits),
            obstacles=obstacles,
        )

    def whole_plan(self, part: Assignment, peaks: Capacities, effort: Effort) -> Assignment | None:
        """Put in a solution with these peaks, or return None if that fails.

        It can fail where a hanging buffer comes down on one that cannot slide.
        """
        plan = self._plan
        highest = self._instance.highest_offsets(plan, peaks, effort)
        bank, offset = plan.bank.copy(), np.where(self._raised, highest, plan.offset)
        bank[self._rows], offset[self._rows] = part.bank, part.offset
        return self._instance.sink(Assignment(bank, offset, peaks), effort)


def _obstacles(
    problem: Problem, rows: Ints, plan: Assignment, hangs: np.ndarray, effort: Effort
) -> tuple[Obstacles, np.ndarray]:
    """Find the offsets that other buffers deny to these, and the banks that rules leave them."""
    new_row = np.full(len(problem), NONE)
    new_row[rows] = np.arange(len(rows))
    offset = plan.offset - hangs * np.take(plan.peaks, plan.bank)
    pieces = problem.rectangles
    own, others = (pieces.where((new_row[pieces.buffer] == NONE) == out) for out in (False, True))
    barred: Obstacles = defaultdict(list)
    layer = 2 * plan.bank[others.buffer] + hangs[others.buffer]
    for each in np.unique(layer).tolist():
        there = others.where(layer == each)
        bottoms = offset[there.buffer] + there.offset
        order = np.argsort(bottoms, kind="stable")
        lower, upper, bottoms = there.lower[order], there.upper[order], bottoms[order]
        tops = bottoms + there.size[order]
        for row, begin, end, start, size in zip(
            *(c.tolist() for c in vars(own).values()), strict=True
        ):
            met = np.flatnonzero((lower < end) & (begin < upper))
            effort.spend(0.02 + len(lower) / 300_000)
            if len(met):
                ranges = _merged(bottoms[met] - start - size, tops[met] - start)
                barred[int(new_row[row]), each // 2, bool(each % 2)] += ranges

    allowed = problem.usable.copy()
    for rule in problem.rules:
        for one, other in zip(rule.windows, rule.windows[::-1], strict=True):
            if new_row[one.buffer] == NONE or new_row[other.buffer] != NONE:
                continue
            bank, start = int(plan.bank[other.buffer]), int(offset[other.buffer]) + other.start
            if rule.kind == "apart":
                key = int(new_row[one.buffer]), bank, bool(hangs[other.buffer])
                barred[key].append([start - one.start - one.size, start + other.size - one.start])
            else:
                mask = np.uint64(1 << bank)
                allowed[one.buffer] &= mask if rule.kind == "same_bank" else ~mask
    return barred, allowed


def _merged(lows: Ints, highs: Ints) -> list[list[int]]:
    """Join the open ranges that overlap. `lows` must ascend."""
    reach = np.maximum.accumulate(highs)
    ends = np.flatnonzero(lows[1:] >= reach[:-1])
    starts = [lows[0].item(), *lows[ends + 1].tolist()]
    return list(map(list, zip(starts, [*reach[ends].tolist(), reach[-1].item()], strict=True)))
