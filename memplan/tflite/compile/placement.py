"""The calls of a cut in their order, and a verified address for all that they touch.

Each call is one step of a `Problem`. A buffer's pieces are just the bytes that are written and
still needed at each step, so the solver can let an output grow into an input that is being used up.
"""

from __future__ import annotations

import math
from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass, field
from enum import Enum, auto
from itertools import pairwise
from typing import NamedTuple

import numpy as np

from memplan.core.budget import Budget
from memplan.core.options import ObjectiveKind, Options
from memplan.core.plan import Plan
from memplan.core.problem import ARENA, Bank, Pieces, Problem, make_problem, traffic_of
from memplan.core.solve import solve_buffers
from memplan.tflite.compile.layers import Kernel, Layer, Program, Value
from memplan.tflite.compile.runs import ALIGNMENT, Run, slide_instructions
from memplan.tflite.compile.search import Cut

_WORK_LIMIT = 1000  # about a second, for each of up to three solves
_TIGHT = 0.9  # of the peak; a run below that has room to work around what is in its way


@dataclass(eq=False)
class Region:
    """One buffer of the problem: a whole value, a window of one, or scratch."""

    name: str
    base: int = 0  # the byte of the value that lies at the buffer's start
    made: int = 0  # the bytes of the value that exist so far
    uses: float = 0  # the instructions of the calls that touch it
    changes: dict[int, tuple[int, int]] = field(default_factory=dict)  # its bytes from a step on

    def hold(self, step: int, start: int, stop: int) -> None:
        self.changes[step] = (start - self.base, stop - self.base) if start < stop else (0, 0)


class Address(NamedTuple):
    """A place in a buffer, or in a constant."""

    within: Region | Value
    offset: int = 0


class Call(NamedTuple):
    layer: Layer
    kernel: Kernel
    inputs: list[Address | None]  # `None` where these rows read nothing
    others: list[Address]  # the output, any state and any scratch
    row: int
    rows: int


class Slide(NamedTuple):
    to: Address
    source: Address
    size: int


class Moves(Enum):
    """Which whole values get a new place before a run, so that the solver has more freedom."""

    NONE = auto()
    OVERLAPPED = auto()  # those that its outputs grow into
    ALL = auto()  # all that are live, if the run is tight


class Timetable:
    """What a cut does, call by call."""

    def __init__(self, program: Program, cut: Cut, moves: Moves) -> None:
        self.program = program
        self.regions: list[Region] = []
        self.runs: list[tuple[Run, list[Call | Slide]]] = []
        self.instructions = 0.0
        self._step = 1  # at step 0 the caller fills the inputs
        self._homes: dict[Value, Region] = {}
        for value, (first, last) in program.lifetimes.items():
            if first < 0:
                home = self._homes[value] = self._new(value.name, made=value.size)
                home.hold(0, 0, value.size)
                home.hold(1, 0, value.size if last >= 0 else 0)
        self.at_start = dict(self._homes)
        for priced in cut.runs:
            run = Run.of(program, priced.stop, priced.paces)
            self.runs.append((run, []))
            self.instructions += run.instructions
            moved = [] if moves is Moves.NONE else list(priced.overlapped)
            if moves is Moves.ALL and priced.ram > _TIGHT * cut.ram:
                live = (
                    x for x, life in program.lifetimes.items() if life[0] < run.first <= life[1]
                )
                moved = [*(x for x in live if x not in moved), *moved]
            for value in moved:
                if value not in self.at_start:
                    self._move(value)
            self._play(run)
        self.at_end = self._homes

    def _new(self, name: str, made: int = 0) -> Region:
        self.regions.append(Region(name, made=made))
        return self.regions[-1]

    def _do(self, action: Call | Slide) -> None:
        self.runs[-1][1].append(action)
        self._step += 1

    def _move(self, value: Value) -> None:
        """The two places may overlap, since `slide` allows it."""
        old, new = self._homes[value], self._new(f"{value.name}, moved", value.size)
        old.hold(self._step, 0, 0)
        new.hold(self._step, 0, value.size)
        self._homes[value] = new
        self._do(Slide(Address(new), Address(old), value.size))
        self.instructions += slide_instructions(value.size)

    def _play(self, run: Run) -> None:
        layers, lifetimes = self.program.layers, self.program.lifetimes
        # For each value, the first byte that each of its readers still needs.
        needs: dict[Value, dict[tuple[int, int], int]] = defaultdict(dict)
        scratch, calls = {}, {}
        for position, (kernel, _) in sorted(run.paces.items()):
            layer, bounds = layers[position], run.bounds[position].tolist()
            calls[position] = pairwise(bounds)
            if not layer.output.is_state:
                kind = ", window" if layer.output in run.windows else ""
                self._homes[layer.output] = self._new(layer.output.name + kind)
            if kernel.scratch:
                scratch[position] = self._new(f"{layer.label}, scratch")
            for port, value in enumerate(layer.inputs):
                needs[value][position, port] = int(kernel.reads[port].starts[0])

        def needed_from(value: Value) -> int:
            stays = lifetimes[value][1] >= run.stop
            return 0 if stays else min(needs[value].values(), default=value.size)

        for position in run.order.tolist():
            layer, kernel = layers[position], run.paces[position].kernel
            row, stop = next(calls[position])
            others = [self._write(layer.output, kernel, row, stop, needed_from(layer.output), run)]
            others += [Address(self._homes[each]) for each in layer.states]
            if region := scratch.get(position):
                lasts = kernel.accumulates and stop < kernel.rows
                region.hold(self._step, 0, kernel.scratch)
                region.hold(self._step + 1, 0, kernel.scratch if lasts else 0)
                others.append(Address(region))
            inputs = []
            for port, (value, spans) in enumerate(zip(layer.inputs, kernel.reads, strict=True)):
                start = int(spans.starts[row])
                inputs.append(
                    self._address(value, start) if start < spans.stops[stop - 1] else None
                )
                needs[value][position, port] = (
                    int(spans.starts[stop]) if stop < kernel.rows else value.size
                )
            self._do(Call(layer, kernel, inputs, others, row, stop - row))
            for value in (*layer.inputs, layer.output):
                if not value.is_constant:
                    self._homes[value].hold(self._step, needed_from(value), self._homes[value].made)
            for address in (*inputs, *others):
                if address and isinstance(address.within, Region):
                    address.within.uses += kernel.instructions(stop - row)

    def _write(
        self, value: Value, kernel: Kernel, row: int, stop: int, needed: int, run: Run
    ) -> Address:
        """Make room for these rows of a value, and return where they go."""
        home, start = self._homes[value], int(kernel.writes.starts[row])
        needed = min(needed, start)
        if value in run.windows and needed > home.base:
            if needed < start:
                home.hold(self._step, home.base, start)
                self._do(Slide(Address(home), Address(home, needed - home.base), start - needed))
            home.base = needed
        home.made = max(home.made, int(kernel.writes.stops[stop - 1]))
        home.hold(self._step, needed, home.made)
        return self._address(value, start)

    def _address(self, value: Value, start: int) -> Address:
        if value.is_constant:
            return Address(value, start)
        return Address(self._homes[value], start - self._homes[value].base)

    def problem(self, banks: Sequence[Bank]) -> Problem:
        rectangles = []
        for number, region in enumerate(self.regions):
            since, held = 0, (0, 0)
            for step, next_held in [*sorted(region.changes.items()), (self._step + 1, (0, 0))]:
                if next_held != held:
                    if held != (0, 0):
                        rectangles.append((number, since, step, held[0], held[1] - held[0]))
                    since, held = step, next_held
        pieces = Pieces(*np.array(rectangles, np.int64).T.copy())
        firsts = pieces.buffer.searchsorted(np.arange(len(self.regions)))
        size = np.maximum.reduceat(pieces.offset + pieces.size, firsts)
        uses = np.array([each.uses for each in self.regions])
        return make_problem(
            _distinct([each.name for each in self.regions]),
            np.minimum.reduceat(pieces.lower, firsts),
            np.maximum.reduceat(pieces.upper, firsts),
            size,
            alignment=ALIGNMENT,
            banks=banks,
            pieces=pieces,
            traffic=traffic_of(size, np.ceil(uses / size)),
        )


def _distinct(names: list[str]) -> list[str]:
    return [x if names.count(x) == 1 else f"{x}#{number}" for number, x in enumerate(names)]


class Placed(NamedTuple):
    timetable: Timetable
    problem: Problem
    plan: Plan  # verified

    @property
    def ram(self) -> int:
        return sum(self.plan.peaks())


def place(
    program: Program,
    cut: Cut,
    banks: Sequence[Bank] = (),
    instructions: float = math.inf,
    budget: Budget | None = None,
) -> Placed | None:
    """Find the least peak, or in several banks the least traffic. Values move only if it helps."""
    best: Placed | None = None
    sizes: set[int] = set()  # of the problems tried so far
    objective: ObjectiveKind = "traffic" if len(banks) > 1 else "spill"
    options = Options(work_limit=_WORK_LIMIT, workers=1, solver="search", objective=objective)
    for moves in Moves:
        timetable = Timetable(program, cut, moves)
        if len(timetable.regions) in sizes or (sizes and timetable.instructions > instructions):
            continue
        sizes.add(len(timetable.regions))
        problem = timetable.problem(banks or (ARENA,))
        result = solve_buffers(problem, options, budget=budget and budget.limited(_WORK_LIMIT))
        if result.peak is not None and (best is None or result.peak < best.ram):
            best = Placed(timetable, problem, result.plan)
        if best and (len(banks) > 1 or best.ram <= cut.ram):
            break
    return best
