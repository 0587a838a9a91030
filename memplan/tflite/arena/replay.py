"""The runtime's own planner, which also places whatever an offline plan leaves to it."""

from __future__ import annotations

from collections.abc import Collection, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from memplan.core.problem import NONE, Ints, Pieces, make_problem
from memplan.core.solvers import first_fit
from memplan.core.units import quote
from memplan.graph.items import GraphData
from memplan.tflite.arena.flatten import FlatModel, Requests
from memplan.tflite.file.records import ARENA_ALIGNMENT, MAX_ARENA
from memplan.tflite.targets.target import Build


@dataclass(frozen=True)
class Replay:
    """The runtime's set-up, replayed for one order of the steps and one set of fixed offsets."""

    order: Sequence[str]
    fixed: Mapping[str, int]
    kept: Collection[str]  # the tensors that the model is given keepers for
    offsets: Mapping[str, int]  # with those that the runtime chose, for the graph's own scratch
    head: int  # likewise
    heads: Mapping[Build, int]  # with each build's scratch
    overwritten: Mapping[str, frozenset[Build]]  # retained tensors that do not last, and where
    fault: str | None  # how it breaks what the graph asks for


def replay(
    flat: FlatModel,
    graph: GraphData,
    order: Sequence[str],
    fixed: Mapping[str, int],
    kept: Collection[str] = (),
) -> Replay:
    """Replay the set-up of `graph`, which is the model's, perhaps with options or edits."""
    head = _Head(flat, graph, order, fixed, kept)
    slots = {op: [id for id in ids if id in graph.tensors] for op, ids in flat.scratch.items()}
    own = head.place({op: [graph.tensors[id].bytes or 0 for id in slots[op]] for op in slots})
    ids = [*head.ids, *(id for each in slots.values() for id in each)]
    offsets = dict(zip(ids, own.offset.tolist(), strict=True))
    heads: dict[Build, int] = {}
    overwritten: dict[str, frozenset[Build]] = {}
    for build, requests in flat.requests.items():
        placed = head.place(requests)
        heads[build] = placed.head
        for id in placed.overwritten:
            if build in flat.intact.get(id, (build,)):
                overwritten[id] = overwritten.get(id, frozenset()) | {build}
    fault = next(_faults(flat, graph, offsets, own.head, overwritten), None)
    return Replay(order, fixed, kept, offsets, own.head, heads, overwritten, fault)


def head_without_scratch(flat: FlatModel, run: Replay) -> int:
    """The head that the tensors of the model as it is would take alone."""
    return _Head(flat, flat.graph, run.order, run.fixed, ()).place({}).head


class _FilledHead(NamedTuple):
    offset: Ints  # of the tensors, and then of the scratch
    head: int
    overwritten: list[str]


class _Head:
    """The tensors of the head, with the lifetimes that the runtime finds for an order of steps."""

    def __init__(
        self,
        flat: FlatModel,
        graph: GraphData,
        order: Sequence[str],
        fixed: Mapping[str, int],
        kept: Collection[str],
    ) -> None:
        tensors, self._flat, self._end = graph.tensors, flat, len(order)
        self.ids = [
            id for id, each in tensors.items() if not each.constant and id not in flat.scratch_ids
        ]
        self._time = {step_id: time for time, step_id in enumerate(order)}
        first = {id: 0 for id in self.ids if tensors[id].source and id not in flat.state}
        last = dict(first)
        for step_id, time in self._time.items():
            step = graph.steps[step_id]
            for id in step.inputs + step.outputs + step.scratch:
                first.setdefault(id, time)
                last[id] = time
        outputs = {flat.file.tensors[index].id for index in flat.file.subgraphs[0].outputs}
        self._retained = [(row, id) for row, id in enumerate(self.ids) if tensors[id].retain]
        for _, id in self._retained:
            if id in outputs or id in kept or id not in flat.graph.tensors:
                last[id] = self._end
        self._rows = _table(
            (first.get(id, 0), last.get(id, 0), tensors[id].bytes or 0, fixed.get(id, NONE))
            for id in self.ids
        )
        self._placed: dict[tuple[tuple[int, ...], ...], _FilledHead] = {}

    def place(self, requests: Requests) -> _FilledHead:
        """Place the rest largest first, ties to the later one, each as low as it fits."""
        time, held_by = self._time, self._flat.held_by
        scratch = tuple(
            (time[op], max(time.get(id, 0) for id in (op, *held_by.get(op, ()))), size, NONE)
            for op, sizes in requests.items()
            if op in time
            for size in sizes
        )
        if scratch not in self._placed:
            rows = np.concatenate((self._rows, _table(scratch)))
            first, last, size, fixed = rows.T.copy()
            if (start := self._flat.offsets_found.get(key := rows.tobytes())) is None:
                start = self._flat.offsets_found[key] = self._first_fit(first, last, size, fixed)
            spoilt = self._overwritten(first, last, start, start + size, fixed == NONE)
            self._placed[scratch] = _FilledHead(start, int((start + size).max(initial=0)), spoilt)
        return self._placed[scratch]

    def _first_fit(self, first: Ints, last: Ints, size: Ints, fixed: Ints) -> Ints:
        offset, pinned = fixed.copy(), np.flatnonzero(fixed != NONE)
        if not len(free := np.flatnonzero(fixed == NONE)):
            return offset
        # Fixed buffers may share bytes, so they are the pieces of one buffer, number 0, at 0.
        rows = np.concatenate((pinned, free))
        owner = np.concatenate((np.zeros_like(pinned), np.arange(1, len(free) + 1)))
        problem = make_problem(
            [str(number) for number in range(len(free) + 1)],
            np.append(0, first[free]),
            np.append(self._end, last[free]) + 1,
            np.append((fixed + size)[pinned].max(initial=0), size[free]),
            fixed_offset=np.append(0, fixed[free]),
            pieces=Pieces(owner, first[rows], last[rows] + 1, fixed[rows].clip(0), size[rows]),
        )
        by_size = 1 + np.argsort(size[free], kind="stable")[::-1]
        placed = first_fit(problem, np.append(0, by_size))
        assert placed is not None  # the bank is unbounded
        offset[free] = placed[1][1:]
        return offset

    def _overwritten(
        self, first: Ints, last: Ints, start: Ints, end: Ints, by_runtime: NDArray[np.bool_]
    ) -> list[str]:
        """The retained tensors that the runtime's placement spoils after their last use.

        Two fixed buffers are the plan's own affair: they may share their bytes on purpose.
        """
        spoilt = []
        for row, id in self._retained:
            live = last >= (0 if id in self._flat.state else first[row])
            live[row] = False
            meets = (start < end[row]) & (start[row] < end)
            if (live & meets & (by_runtime | by_runtime[row])).any():
                spoilt.append(id)
        return spoilt


def _table(buffers: Iterable[tuple[int, int, int, int]]) -> Ints:
    """A row for each buffer: its first and last step, its size, and any fixed offset."""
    return np.array(list(buffers), dtype=np.int64).reshape(-1, 4)


def _faults(
    flat: FlatModel,
    graph: GraphData,
    offsets: Mapping[str, int],
    head: int,
    spoilt: Collection[str],
) -> Iterator[str]:
    for id in spoilt:
        yield overwrite_message(id)
    for id, offset in offsets.items():
        tensor = graph.tensors[id]
        if id in flat.scratch_ids:
            continue
        if tensor.fixed_offset not in (None, offset):
            yield f"{quote(id)} would be at offset {offset:,}, not at its pin"
        for each in (ARENA_ALIGNMENT, tensor.alignment):
            if offset % each:
                yield f"{quote(id)} would be at {offset:,}, which is not a multiple of {each}"
    if head > MAX_ARENA:
        yield f"the arena's head would take {head:,} bytes, and has room for {MAX_ARENA:,}"


def overwrite_message(id: str) -> str:
    """Say that the runtime spoils a retained tensor."""
    return f"the runtime would overwrite {quote(id)}, which is to be kept, after its last use"
