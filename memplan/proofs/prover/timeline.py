"""Which bytes of an input are live at each step, with the fullest steps first."""

from __future__ import annotations

from bisect import bisect_left
from collections import defaultdict
from collections.abc import Iterable, Iterator
from functools import cached_property

import numpy as np

from memplan.core.problem import Ints, Pieces
from memplan.proofs.certificate import StepName
from memplan.proofs.checker.graphs import START, GraphInput
from memplan.proofs.checker.inputs import ByteRange, Input, ProblemInput, Unused


class LiveWindows:
    """Times are those of a problem, or the places of a graph's steps in the order listed."""

    def __init__(self, source: Input) -> None:
        self.source = source
        self.ids = list(source.rows)
        if isinstance(source, ProblemInput):
            self.pieces, alignment = source.problem.rectangles, source.problem.alignment
        else:
            assert isinstance(source, GraphInput)
            self.pieces = _lifetimes(source)
            alignment = np.array([source.tensors[name].alignment for name in self.ids], np.int64)
        pieces = self.pieces
        padded = pieces.size + -pieces.size % alignment[pieces.buffer]
        times = np.sort(pieces.lower)
        times = times[np.diff(times, prepend=times[:1] - 1) > 0]
        if isinstance(source, GraphInput):  # in a graph, what must be apart differs at each step
            times = np.arange(START, len(source.steps))
        load = np.zeros(len(times) + 1, dtype=np.int64)
        past = np.searchsorted(times, pieces.upper)
        np.add.at(load, np.searchsorted(times, pieces.lower), padded)
        np.subtract.at(load, past, padded)
        order = np.argsort(-np.cumsum(load[:-1]), kind="stable")
        if isinstance(source, ProblemInput):  # where nothing ends, the next time holds it all too
            order = order[np.bincount(past, minlength=len(load))[order + 1] > 0]
        elif source.steps and not source.any_order:
            order = order[order != 0]
        self.times: list[int] = times[order].tolist()
        self._apart: dict[tuple[int, Unused], list[ByteRange]] = {}
        self._times_of: dict[str, set[int]] = {}

    def step(self, time: int) -> StepName:
        if not isinstance(self.source, GraphInput):
            return time
        return None if time == START else self.source.steps[time].id

    def windows(self, rows: Ints) -> list[ByteRange]:
        """The windows of these rows of `pieces`."""
        pieces = self.pieces
        columns = (pieces.buffer[rows], pieces.offset[rows], (pieces.offset + pieces.size)[rows])
        return [
            ByteRange(self.ids[buffer], start, end)
            for buffer, start, end in zip(*(each.tolist() for each in columns), strict=True)
        ]

    def rows_of(self, names: Iterable[str]) -> Ints:
        wanted = np.zeros(len(self.ids), dtype=bool)
        wanted[[self.source.rows[name] for name in names]] = True
        return np.flatnonzero(wanted[self.pieces.buffer])

    def pieces_of(self, name: str) -> list[tuple[int, ...]]:
        """List each piece's first time, the time after its last, its offset and its size."""
        pieces, row = self.pieces, self.source.rows[name]
        own = slice(*pieces.buffer.searchsorted([row, row + 1]))
        columns = (pieces.lower, pieces.upper, pieces.offset, pieces.size)
        return list(zip(*(column[own].tolist() for column in columns), strict=True))

    def times_of(self, name: str) -> set[int]:
        """The times, of those in `times`, at which some of this buffer is live."""
        if name not in self._times_of:
            times, found = self._sorted_times, set[int]()
            for lower, upper, _, _ in self.pieces_of(name):
                found.update(times[bisect_left(times, lower) : bisect_left(times, upper)])
            self.source.spend(5 + len(found) // 10)
            self._times_of[name] = found
        return self._times_of[name]

    @cached_property
    def rank(self) -> dict[int, int]:
        """Each time's place in `times`."""
        return {time: place for place, time in enumerate(self.times)}

    def fullest_first(self, names: Iterable[str]) -> list[int]:
        """The times at which any of these buffers is live."""
        times = {time for name in names for time in self.times_of(name)}
        return sorted(times, key=self.rank.__getitem__)

    def heat(self, name: str) -> int:
        """The rank of the fullest time at which this buffer is live."""
        return min(map(self.rank.__getitem__, self.times_of(name)), default=len(self.times))

    def apart(self, time: int, unused: Unused) -> list[ByteRange]:
        """Choose live windows that no plan lets share a byte, with as many bytes as it can."""
        if (time, unused) not in self._apart:
            source, pieces, step = self.source, self.pieces, self.step(time)
            rows = np.flatnonzero((pieces.lower <= time) & (time < pieces.upper))
            source.spend(len(pieces) // 1000)
            live = [window for window in self.windows(rows) if source.is_live(window, step)]
            if not source.are_apart(live, step, unused):
                rows = rows[np.lexsort((-pieces.upper[rows], -pieces.size[rows]))]
                chosen = set(live)
                live = self._unshared([w for w in self.windows(rows) if w in chosen], step, unused)
                live = live if source.are_apart(live, step, unused) else []
            self._apart[time, unused] = live
        return self._apart[time, unused]

    @cached_property
    def _sorted_times(self) -> list[int]:
        return sorted(self.times)

    def _unshared(
        self, windows: list[ByteRange], step: StepName, unused: Unused
    ) -> list[ByteRange]:
        """Take from each window in turn the bytes that it cannot share with those before it."""
        source, taken = self.source, list[ByteRange]()
        claimed: dict[str, list[tuple[int, int]]] = defaultdict(list)
        for window in windows:
            shared = [
                (max(low, start) - shift, min(high, end) - shift)
                for writer, start, end, shift in source.origins(window, unused)
                for low, high in claimed[writer]
            ]
            source.spend(len(shared) + len(taken))
            for other in taken if source.links else ():
                for link in source.overwrites(window.buffer, other.buffer, step, unused):
                    end = window.end if link.kind == "overlaps" else other.end
                    shared.append((other.start + link.distance, end))
                for link in source.overwrites(other.buffer, window.buffer, step, unused):
                    start = 0 if link.kind == "overlaps" else other.start
                    shared.append((start, other.end - link.distance))
            for free in _without(window, shared):
                taken.append(free)
                for writer, start, end, _ in source.origins(free, unused):
                    claimed[writer].append((start, end))
        return taken


def _without(window: ByteRange, spans: list[tuple[int, int]]) -> Iterator[ByteRange]:
    start = window.start
    for low, high in [*sorted(each for each in spans if each[0] < each[1]), (window.end,) * 2]:
        if start < min(low, window.end):
            yield ByteRange(window.buffer, start, min(low, window.end))
        start = max(start, high)


def _lifetimes(source: GraphInput) -> Pieces:
    rows = []
    for row, name in enumerate(source.rows):
        tensor, made = source.tensors[name], source.maker[name]
        kept = tensor.retain or tensor.constant
        last = len(source.steps) if kept else max(made, 0, *source.readers[name][-1:])
        if tensor.bytes:
            rows.append((row, made, last + 1, 0, tensor.bytes))
    return Pieces(*np.array(rows, dtype=np.int64).reshape(-1, 5).T.copy())
