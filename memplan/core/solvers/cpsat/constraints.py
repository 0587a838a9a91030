"""The model's constraints: buffers lie in their banks, keep their rules, and share no byte."""

from __future__ import annotations

import math
from collections import defaultdict
from collections.abc import Iterable, Iterator
from typing import NamedTuple

import numpy as np
from ortools.sat.python import cp_model

from memplan.core.problem import Problem
from memplan.core.rules import Window
from memplan.core.solvers.cpsat.subproblem import FEW_RECTANGLES, Obstacles
from memplan.core.solvers.cpsat.variables import Variables
from memplan.core.solvers.native import Assignment, disjoint

_MOST_LOAD_TERMS = 200_000  # about a second to build
_LARGEST_AREA = 2**62  # CP-SAT refuses a NoOverlap2D with more


class Rectangle(NamedTuple):
    """The bytes from `start` on, within a buffer, at the times from `lower` up to `upper`."""

    buffer: int
    lower: int
    upper: int
    start: int
    size: int


def rectangles_of(problem: Problem) -> list[Rectangle]:
    """List what the buffers take, with time ranked, as CP-SAT refuses large areas."""
    pieces = disjoint(problem.rectangles)
    _, ranks = np.unique(np.concatenate([pieces.lower, pieces.upper]), return_inverse=True)
    columns = (pieces.buffer, *ranks.reshape(2, -1), pieces.offset, pieces.size)
    return [Rectangle(*row) for row in zip(*(each.tolist() for each in columns), strict=True)]


def pairs_live_together(rectangles: list[Rectangle]) -> Iterator[tuple[Rectangle, Rectangle]]:
    """List the pairs of rectangles that belong to two buffers and meet in time."""
    live: list[Rectangle] = []
    for one in sorted(rectangles, key=lambda each: each.lower):
        live = [other for other in live if other.upper > one.lower]
        yield from ((other, one) for other in live if other.buffer != one.buffer)
        live.append(one)


class Constraints:
    """Adds constraints on these variables to their model. With a `hint`, new literals get one."""

    def __init__(self, variables: Variables, hint: Assignment | None = None) -> None:
        self._variables, self._model = variables, variables.model
        self._problem, self._scale = variables.problem, variables.scale
        self._hint = hint and (hint.bank.tolist(), hint.offset.tolist())

    def add_placement(self) -> None:
        """Each buffer takes one bank, at an aligned offset, and ends below that bank's peak."""
        model, variables, problem, scale = self._model, self._variables, self._problem, self._scale
        columns = problem.ids, problem.size.tolist(), problem.alignment.tolist()
        for row, (name, size, alignment) in enumerate(zip(*columns, strict=True)):
            offset, banks = variables.offset[row], variables.in_bank[row]
            if len(banks) != 1:
                model.add_exactly_one(banks.values())
            steps = {b: math.lcm(alignment, problem.banks[b].alignment, scale) for b in banks}
            shared = math.gcd(*steps.values())
            if shared > scale:
                self._align(row, shared, f"multiple[{name}]")
            for bank, step in steps.items():
                there = variables.when_in(row, bank)
                model.add(offset + size // scale <= variables.peak[bank]).only_enforce_if(there)
                if step > shared:
                    label = f"multiple[{name},{problem.banks[bank].id}]"
                    self._align(row, step, label).only_enforce_if(there)

    def _align(self, row: int, step: int, name: str) -> cp_model.Constraint:
        multiple = self._quotient(row, 0, step, name)
        return self._model.add(self._variables.offset[row] == step // self._scale * multiple)

    def _quotient(self, row: int, start: int, divisor: int, name: str) -> cp_model.IntVar:
        """Make a variable for the buffer's offset plus `start`, over `divisor`."""
        last = self._scale * self._variables.offset[row].domain.max() + start
        quotient = self._model.new_int_var(0, last // divisor, name)
        if self._hint:
            self._model.add_hint(quotient, (self._hint[1][row] + start) // divisor)
        return quotient

    def add_rules(self) -> None:
        """Each rule between buffers holds."""
        model, in_bank = self._model, self._variables.in_bank
        for kind, one, other, boundary in self._problem.rules:
            if other is None:
                self._keep_in_page(one, boundary)
                continue
            banks, its_banks = in_bank[one.buffer], in_bank[other.buffer]
            if kind in ("same_bank", "same_offset"):
                for bank in sorted(banks.keys() | its_banks.keys()):
                    model.add(banks.get(bank, 0) == its_banks.get(bank, 0))
            if kind == "same_offset":
                model.add(self._address(one) == self._address(other))
            elif kind == "other_bank":
                for bank in sorted(banks.keys() & its_banks.keys()):
                    model.add_bool_or(~banks[bank], ~its_banks[bank])
            elif kind == "apart" and one.size and other.size:
                self._order(one, other)

    def _address(self, window: Window) -> cp_model.LinearExprT:
        return self._scale * self._variables.offset[window.buffer] + window.start

    def _keep_in_page(self, window: Window, boundary: int) -> None:
        if window.size:
            page = self._quotient(window.buffer, window.start, boundary, f"page[{window.id}]")
            self._model.add(boundary * page <= self._address(window))
            self._model.add(self._address(window) + window.size <= boundary * (page + 1))

    def add_no_overlap(self, rectangles: list[Rectangle]) -> None:
        """The rectangles in each bank share no byte, by one NoOverlap2D over time and offset."""
        model, variables, scale = self._model, self._variables, self._scale
        interval = model.new_optional_fixed_size_interval_var
        for bank in range(len(variables.peak)):
            present = [each for each in rectangles if bank in variables.in_bank[each.buffer]]
            times, spaces = [], []
            for row, lower, upper, start, size in present:
                name, there = self._problem.ids[row], variables.in_bank[row][bank]
                address = variables.offset[row] + start // scale
                times.append(interval(lower, upper - lower, there, f"time[{name}]"))
                spaces.append(interval(address, size // scale, there, f"space[{name}]"))
            if sum((r.upper - r.lower) * r.size for r in present) // scale < _LARGEST_AREA:
                model.add_no_overlap_2d(times, spaces)
            else:
                for together in _live_sets(present):
                    model.add_no_overlap(spaces[index] for index in together)
            if len(variables.peak) > 1:
                self._bound_load(bank, present)
        if len(rectangles) <= FEW_RECTANGLES:  # or CP-SAT can creep a byte at a time
            self.add_orders(pairs_live_together(rectangles))

    def _bound_load(self, bank: int, rectangles: list[Rectangle]) -> None:
        """Keep the bytes live in a bank below its peak, which lets CP-SAT bound the banks' use."""
        terms = 0
        for together in _live_sets(rectangles):
            terms += len(together)
            if terms > _MOST_LOAD_TERMS:
                return
            load = cp_model.LinearExpr.weighted_sum(
                [self._variables.in_bank[rectangles[index].buffer][bank] for index in together],
                [rectangles[index].size // self._scale for index in together],
            )
            self._model.add(load <= self._variables.peak[bank])

    def add_orders(self, pairs: Iterable[tuple[Rectangle, Rectangle]]) -> None:
        """The two rectangles of each pair share no byte, by a literal for which lies lower."""
        for one, other in pairs:
            self._order(one, other)

    def _order(self, one: Rectangle | Window, other: Rectangle | Window) -> None:
        model, variables, ids = self._model, self._variables, self._problem.ids
        a, b = one.buffer, other.buffer
        banks, its_banks = variables.in_bank[a], variables.in_bank[b]
        if not (shared := banks.keys() & its_banks.keys()):
            return
        below = model.new_bool_var(f"below[{ids[a]},{ids[b]}]")
        above = None  # where they share one bank, that is `~below`
        if len(banks) > 1 or len(its_banks) > 1:
            above = model.new_bool_var(f"below[{ids[b]},{ids[a]}]")
            for bank in sorted(shared):
                model.add_bool_or(below, above, ~banks[bank], ~its_banks[bank])
        self.stack(one, other).only_enforce_if(below)
        self.stack(other, one).only_enforce_if(~below if above is None else above)
        if self._hint:
            bank_of, offset = self._hint
            lower = offset[a] + one.start < offset[b] + other.start
            model.add_hint(below, lower and bank_of[a] == bank_of[b])
            if above is not None:
                model.add_hint(above, not lower and bank_of[a] == bank_of[b])

    def stack(self, lower: Rectangle | Window, upper: Rectangle | Window) -> cp_model.Constraint:
        """Make the first end at or below the start of the second."""
        offset = self._variables.offset
        distance = -((upper.start - lower.start - lower.size) // self._scale)
        return self._model.add(offset[upper.buffer] - offset[lower.buffer] >= distance)

    def add_obstacles(self, obstacles: Obstacles) -> None:
        """Each buffer keeps clear of those that are not in the model."""
        model, variables = self._model, self._variables
        for (row, bank, hanging), barred in obstacles.items():
            if bank not in variables.in_bank[row]:
                continue
            # The ranges are open and in bytes; a domain's are closed.
            ranges = [[low // self._scale + 1, (high - 1) // self._scale] for low, high in barred]
            free = cp_model.Domain.from_intervals([r for r in ranges if r[0] <= r[1]]).complement()
            offset = variables.offset[row]
            place = offset - variables.peak[bank] if hanging else offset
            clear = model.add_linear_expression_in_domain(place, free)
            clear.only_enforce_if(variables.when_in(row, bank))


def _live_sets(rectangles: list[Rectangle]) -> Iterator[list[int]]:
    """List the maximal sets of rectangles that are live together."""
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
