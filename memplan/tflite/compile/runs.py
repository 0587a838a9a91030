"""A run: consecutive layers that take turns, so that what passes between them is a few rows.

A run is pulled from its end. A call comes just before the first call that needs its rows, and
nothing is computed twice. A value that stays within the run lives in a window, whose bytes slide
to its start before new rows are added. Every other value is whole.
"""

from __future__ import annotations

from collections import Counter, defaultdict
from functools import reduce
from typing import NamedTuple

import numpy as np

from memplan.core.problem import Ints
from memplan.tflite.compile.layers import Kernel, Program, Spans, Value

ALIGNMENT = 4  # of each buffer: the widest type that a kernel loads
CALL_INSTRUCTIONS = 10  # to pass the arguments


def slide_instructions(size: int, slides: int = 1) -> float:
    return 0.75 * size + 35 * slides


def aligned(size: int) -> int:
    return -(-size // ALIGNMENT) * ALIGNMENT


class Pace(NamedTuple):
    """A layer's kernel, and the rows that it does in a call."""

    kernel: Kernel
    rows: int

    def instructions(self, first_rows: int = 0) -> float:
        """Estimate all its calls, of which the first may be shorter."""
        full, rest = divmod(self.kernel.rows - first_rows, self.rows)
        calls = ((first_rows, 1), (self.rows, full), (rest, 1))
        return sum(n * (CALL_INSTRUCTIONS + self.kernel.instructions(x)) for x, n in calls if x)


class _Reader(NamedTuple):
    """A layer that reads a value, with the span of each of its calls."""

    position: int
    starts: Ints  # with the value's size after the last
    stops: Ints


class Run:
    """It grows towards the model's start, which changes nothing among the later layers."""

    def __init__(self, program: Program, stop: int) -> None:
        self.program, self.first, self.stop = program, stop, stop
        self.paces: dict[int, Pace] = {}
        self.bounds: dict[int, Ints] = {}  # for each layer, the rows at which its calls start
        self.order: Ints = np.empty(0, np.int64)  # for each call, its layer
        self.windows: set[Value] = set()
        self.instructions = 0.0
        self.lasting = 0  # bytes of the windows and sums that hold rows from one turn to the next
        self._passing: Counter[int] = Counter()  # for each layer, bytes that it needs only briefly
        self._handed: dict[int, int] = {}  # those of them that are its input
        self._readers: dict[Value, list[_Reader]] = defaultdict(list)
        self._outputs: dict[int, Ints] = {}  # by layer, the bytes of a whole value after each call
        self._known_times: dict[int, Ints] = {}
        self._state: set[Value] = set()

    @classmethod
    def of(cls, program: Program, stop: int, paces: tuple[Pace, ...]) -> Run:
        run = cls(program, stop)
        for pace in reversed(paces):
            run.prepend(pace)
        return run

    @property
    def can_grow(self) -> bool:
        """Two layers that touch the same state must keep their order."""
        return (
            self.first > 0 and not self._state & self.program.layers[self.first - 1].touched_state
        )

    def prepend(self, pace: Pace) -> None:
        self.first = position = self.first - 1
        layer, kernel = self.program.layers[position], pace.kernel
        readers = self._readers.pop(layer.output, [])
        first_rows = _first_rows(readers, kernel.writes) % pace.rows
        bounds = np.arange(first_rows - pace.rows, kernel.rows + pace.rows, pace.rows)
        bounds = bounds.clip(0, kernel.rows)[not first_rows :]
        written = _of_calls(kernel.writes, bounds)
        due = self._due(readers, written.starts)
        self.instructions += pace.instructions(first_rows)
        if kernel.accumulates and len(due) > 1:
            self.lasting += aligned(kernel.scratch)
        else:
            self._passing[position] += aligned(kernel.scratch)
        for reader in readers:  # a second input's calls come between the first's and the reader
            waits = reader.position in self._handed and due[0] < len(self.order)
            if waits and self.order[due[0]] == reader.position:
                self.lasting += self._handed[reader.position]
                self._passing[reader.position] -= self._handed.pop(reader.position)
        if self.program.lifetimes[layer.output][1] < self.stop:
            self._add_window(readers, written, due)
        elif not layer.output.is_state:
            self._outputs[position] = written.stops
        self.order, self._known_times = np.insert(self.order, due, position), {}
        self.paces[position], self.bounds[position] = pace, bounds
        self._state |= layer.touched_state
        for value, spans in zip(layer.inputs, kernel.reads, strict=True):
            if value.data is None:
                starts, stops = _of_calls(spans, bounds)
                self._readers[value].append(_Reader(position, np.append(starts, value.size), stops))

    def _times(self, position: int) -> Ints:
        if position not in self._known_times:
            self._known_times[position] = (self.order == position).nonzero()[0]
        return self._known_times[position]

    def _due(self, readers: list[_Reader], starts: Ints) -> Ints:
        """For each new call, the call that it comes before. With no reader, it keeps in step."""
        end = len(self.order)
        if not readers:
            return np.arange(1, len(starts) + 1) * end // len(starts)
        due = np.full(len(starts), end)
        for reader in readers:
            times = np.append(self._times(reader.position), end)
            due = np.minimum(due, times[reader.stops.searchsorted(starts, "right")])
        return due

    def _needed_from(self, readers: list[_Reader], times: Ints, size: int) -> Ints:
        """The first byte of a value that the calls from each of these times on will read."""
        starts = [each.starts[self._times(each.position).searchsorted(times)] for each in readers]
        return reduce(np.minimum, starts) if starts else np.full(len(times), size)

    def _add_window(self, readers: list[_Reader], written: Spans, due: Ints) -> None:
        value = self.program.layers[self.first].output
        self.windows.add(value)
        bases = np.minimum(self._needed_from(readers, due, value.size), written.starts)
        size = aligned(int((written.stops - bases).max()))
        slid = (written.starts - bases)[1:] * (bases[1:] > bases[:-1])
        self.instructions += slide_instructions(int(slid.sum()), int((slid > 0).sum()))
        used_at_once = self._needed_from(readers, due + 1, value.size) >= written.stops
        if len(readers) == 1 and used_at_once.all() and (due[1:] > due[:-1]).all():
            self._handed[readers[0].position] = size
            self._passing.update(dict.fromkeys((self.first, readers[0].position), size))
        else:
            self.lasting += size

    @property
    def own_bytes(self) -> int:
        """Estimate the RAM that the run adds to the values that are there before it."""
        made = sum(aligned(self.program.layers[each].output.size) for each in self._outputs)
        return made + self.lasting + max(self._passing.values(), default=0)

    def overlaps(self) -> dict[Value, int]:
        """For each input that an output can follow through memory, the bytes that this saves."""
        lifetimes, savings = self.program.lifetimes, []
        for value, readers in self._readers.items():
            for position, stops in self._outputs.items() if lifetimes[value][1] < self.stop else ():
                freed = self._needed_from(readers, self._times(position), value.size)
                lead = aligned(max(int((stops - freed).max()), 0))
                savings.append((min(int(stops[-1]) - lead, value.size), position, value))
        paired: dict[Value, int] = {}
        followers = set()
        for saved, position, value in sorted(savings, key=lambda each: -each[0]):
            if saved > 0 and value not in paired and position not in followers:
                paired[value] = saved
                followers.add(position)
        return paired


def _of_calls(spans: Spans, bounds: Ints) -> Spans:
    return Spans(spans.starts[bounds[:-1]], spans.stops[bounds[1:] - 1])


def _first_rows(readers: list[_Reader], writes: Spans) -> int:
    """The rows that the first read needs. Calls that end just there stay in step with it."""
    return int(writes.starts.searchsorted(readers[-1].stops[0])) if readers else 0
