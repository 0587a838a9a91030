"""The CP-SAT model: one NoOverlap2D for each bank, over (time, offset) rectangles."""

from __future__ import annotations

import itertools
import math
from collections import defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
from ortools.sat.python import cp_model

from memplan.core.problem import NONE, Problem
from memplan.core.solvers import native as kernel
from memplan.core.solvers.native import Assignment, Stop

_MOST_ORDERED_RECTANGLES = 60
_MOST_LOAD_TERMS = 200_000
_LARGEST_AREA = 2**62


class OutOfTime(Exception):
    """The stop came while the model was being built."""


class _Rectangle(NamedTuple):
    buffer: int
    lower: int
    upper: int
    offset: int
    size: int


@dataclass(frozen=True)
class _Option:
    """The variables for placing one buffer in one bank."""

    multiple: cp_model.IntVar
    step: int
    chosen: cp_model.IntVar | None  # None where there is no other bank

    @property
    def conditions(self) -> list[cp_model.IntVar]:
        return [] if self.chosen is None else [self.chosen]

    def start(self, offset: int) -> cp_model.LinearExprT:
        return self.step * self.multiple + offset


class PackingModel:
    """Plans whose peaks lie between `low` and `high`. Variables count in multiples of `scale`.

    In a `region`, the pinned buffers only stand in the way, and count in no peak.
    """

    def __init__(
        self,
        problem: Problem,
        scale: int,
        low: Sequence[int],
        high: Sequence[int],
        stop: Stop,
        *,
        region: bool = False,
    ) -> None:
        self._stop = stop
        self._region = region
        self.model = cp_model.CpModel()
        self.scale = scale
        self._problem = problem
        self.peaks = [
            self.model.new_int_var(-(-least // scale), most // scale, "")
            for least, most in zip(low, high, strict=True)
        ]
        self._options = [self._add_buffer(row, high) for row in range(len(problem))]
        rectangles = self._rectangles()
        for bank, peak in enumerate(self.peaks):
            present = [each for each in rectangles if bank in self._options[each.buffer]]
            self._keep_apart(bank, present)
            if len(self.peaks) > 1:
                self._bound_load(bank, present, high[bank] // scale if region else peak)

    def hint(self, plan: Assignment) -> None:
        placements = zip(self._options, plan.bank.tolist(), plan.offset.tolist(), strict=True)
        for options, taken, offset in placements:
            for bank, option in options.items():
                multiple = offset // self.scale // option.step if bank == taken else 0
                self.model.add_hint(option.multiple, multiple)
                if option.chosen is not None:
                    self.model.add_hint(option.chosen, bank == taken)
        for variable, peak in zip(self.peaks, plan.peaks, strict=True):
            self.model.add_hint(variable, peak // self.scale)

    def read(self, solution: cp_model.CpSolver) -> Assignment:
        bank, offset = np.zeros((2, len(self._problem)), dtype=np.int64)
        for row, options in enumerate(self._options):
            for index, option in options.items():
                if option.chosen is None or solution.value(option.chosen):
                    bank[row] = index
                    offset[row] = solution.value(option.multiple) * option.step * self.scale
        return Assignment.of(self._problem, bank, offset)

    def price_banks(self, prices: Sequence[Sequence[int]]) -> cp_model.LinearExprT:
        """Sum each buffer's price in the bank that it takes. `prices` is by buffer and bank."""
        terms = [
            (1 if option.chosen is None else option.chosen, own[bank])
            for options, own in zip(self._options, prices, strict=True)
            for bank, option in options.items()
        ]
        return cp_model.LinearExpr.weighted_sum([t for t, _ in terms], [p for _, p in terms])

    def _check_time(self) -> None:
        if not self._stop.seconds_left:
            raise OutOfTime

    def _add_buffer(self, row: int, high: Sequence[int]) -> dict[int, _Option]:
        self._check_time()
        problem, model = self._problem, self.model
        size, pin = int(problem.size[row]), int(problem.fixed_offset[row])
        banks = [
            bank
            for bank, capacity in enumerate(high)
            if int(problem.usable[row]) >> bank & 1 and max(pin, 0) + size <= capacity
        ]
        options = {}
        for bank in banks:
            step = math.lcm(int(problem.alignment[row]), problem.banks[bank].alignment, self.scale)
            least, most = (0, (high[bank] - size) // step) if pin == NONE else (pin // step,) * 2
            option = options[bank] = _Option(
                multiple=model.new_int_var(least, most, ""),
                step=step // self.scale,
                chosen=model.new_bool_var("") if len(banks) > 1 else None,
            )
            if pin == NONE or not self._region:
                below_peak = model.add(self.peaks[bank] >= option.start(size // self.scale))
                below_peak.only_enforce_if(option.conditions)
        if len(banks) != 1:
            model.add_exactly_one(each for option in options.values() for each in option.conditions)
        return options

    def _rectangles(self) -> list[_Rectangle]:
        """List the pieces with time ranked and bytes scaled, as CP-SAT refuses large areas."""
        pieces = kernel.disjoint(self._problem.rectangles)
        _, ranks = np.unique(np.concatenate([pieces.lower, pieces.upper]), return_inverse=True)
        columns = (
            pieces.buffer,
            *ranks.reshape(2, -1),
            pieces.offset // self.scale,
            pieces.size // self.scale,
        )
        return [_Rectangle(*row) for row in zip(*(c.tolist() for c in columns), strict=True)]

    def _keep_apart(self, bank: int, rectangles: list[_Rectangle]) -> None:
        model = self.model
        times, windows = [], []
        for each in rectangles:
            self._check_time()
            option = self._options[each.buffer][bank]
            present = True if option.chosen is None else option.chosen
            interval = model.new_optional_fixed_size_interval_var
            times.append(interval(each.lower, each.upper - each.lower, present, ""))
            windows.append(interval(option.start(each.offset), each.size, present, ""))
        if sum((each.upper - each.lower) * each.size for each in rectangles) < _LARGEST_AREA:
            model.add_no_overlap_2d(times, windows)
        else:
            for together in _live_sets(rectangles):
                self._check_time()
                model.add_no_overlap(windows[index] for index in together)
        if len(rectangles) <= _MOST_ORDERED_RECTANGLES and not self._region:
            self._order_pairs(bank, rectangles)

    def _order_pairs(self, bank: int, rectangles: list[_Rectangle]) -> None:
        """Add a Boolean for which of two pieces lies lower, or CP-SAT creeps a byte at a time."""
        for a, b in itertools.combinations(rectangles, 2):
            if a.buffer == b.buffer or a.upper <= b.lower or b.upper <= a.lower:
                continue
            first, second = self._options[a.buffer][bank], self._options[b.buffer][bank]
            both = first.conditions + second.conditions
            below = self.model.new_bool_var("")
            a_below = self.model.add(first.start(a.offset + a.size) <= second.start(b.offset))
            b_below = self.model.add(second.start(b.offset + b.size) <= first.start(a.offset))
            a_below.only_enforce_if([below, *both])
            b_below.only_enforce_if([~below, *both])

    def _bound_load(
        self, bank: int, rectangles: list[_Rectangle], peak: cp_model.LinearExprT
    ) -> None:
        """Keep the bytes live in a bank below its peak, which lets CP-SAT bound the banks' use."""
        terms = 0
        for together in _live_sets(rectangles):
            terms += len(together)
            if terms > _MOST_LOAD_TERMS:
                return
            chosen = [self._options[rectangles[index].buffer][bank].chosen for index in together]
            load = cp_model.LinearExpr.weighted_sum(
                [1 if each is None else each for each in chosen],
                [rectangles[index].size for index in together],
            )
            self.model.add(peak >= load)


def _live_sets(rectangles: list[_Rectangle]) -> Iterator[list[int]]:
    """The maximal sets of rectangles that are live together."""
    starts, ends = defaultdict(list), defaultdict(list)
    for index, each in enumerate(rectangles):
        starts[each.lower].append(index)
        ends[each.upper].append(index)
    live: set[int] = set()
    grown = False
    for time in sorted(starts.keys() | ends.keys()):
        if grown and ends[time]:
            yield sorted(live)
            grown = False
        live.difference_update(ends[time])
        live.update(starts[time])
        grown = grown or bool(starts[time])
