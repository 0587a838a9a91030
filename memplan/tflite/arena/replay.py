"""The runtime's own planner, which also places whatever an offline plan leaves to it."""

from __future__ import annotations

from collections.abc import Container, Iterator, Mapping, Sequence
from dataclasses import dataclass

import numpy as np

from memplan.core.problem import NONE, Ints, Pieces, make_problem
from memplan.core.solvers import first_fit
from memplan.core.units import quote
from memplan.graph.items import GraphData
from memplan.tflite.arena.flatten import FlatModel
from memplan.tflite.file.records import ARENA_ALIGNMENT, MAX_ARENA


@dataclass(frozen=True)
class Run:
    """The runtime's set-up, replayed for one order of the steps and one set of fixed offsets."""

    order: Sequence[str]
    fixed: Mapping[str, int]
    offsets: Mapping[str, int]  # with those that the runtime chose
    head: int
    overwritten: Sequence[str]  # retained tensors that do not last
    fault: str | None  # how it breaks what the graph asks for


def replay(
    flat: FlatModel,
    graph: GraphData,
    order: Sequence[str],
    fixed: Mapping[str, int],
    *,
    scratch: bool = True,
) -> Run:
    """Replay the set-up of `graph`, which is the model's, perhaps with options or edits."""
    head = _Head(flat, graph, order, () if scratch else flat.scratch_ids)
    offset = head.place(fixed)
    offsets = dict(zip(head.ids, offset.tolist(), strict=True))
    size, overwritten = int((offset + head.size).max(initial=0)), head.overwritten(offset, fixed)
    fault = next(_faults(flat, graph, offsets, size, overwritten), None)
    return Run(order, fixed, offsets, size, overwritten, fault)


class _Head:
    """The buffers of the head, with the lifetimes that the runtime finds for an order of steps."""

    def __init__(
        self, flat: FlatModel, graph: GraphData, order: Sequence[str], left_out: Container[str]
    ) -> None:
        self._tensors = tensors = graph.tensors
        self.ids = [
            id for id, tensor in tensors.items() if not tensor.constant and id not in left_out
        ]
        self._state, self._end = flat.state, len(order)
        first = {id: 0 for id in self.ids if tensors[id].source and id not in flat.state}
        last = dict(first)
        for time, step_id in enumerate(order):
            step = graph.steps[step_id]
            for id in step.inputs + step.outputs + step.scratch:
                first.setdefault(id, time)
                last[id] = time
        outputs = {flat.file.tensors[index].id for index in flat.file.subgraphs[0].outputs}
        for id in self.ids:
            if tensors[id].retain and (id in outputs or id not in flat.graph.tensors):
                last[id] = self._end
        self._first, self._last = self._column(first), self._column(last)
        self.size = self._column({id: tensors[id].bytes or 0 for id in self.ids})

    def place(self, fixed: Mapping[str, int]) -> Ints:
        """Place the rest largest first, ties to the later one, each as low as it fits."""
        offset = np.array([fixed.get(id, NONE) for id in self.ids], dtype=np.int64)
        pinned, free = np.flatnonzero(offset != NONE), np.flatnonzero(offset == NONE)
        # Fixed buffers may share bytes, so they are the pieces of one buffer, number 0, at 0.
        rows = np.concatenate((pinned, free))
        owner = np.concatenate((np.zeros_like(pinned), np.arange(1, len(free) + 1)))
        lower, upper, size = self._first[rows], self._last[rows] + 1, self.size[rows]
        pieces = Pieces(owner, lower, upper, np.maximum(offset[rows], 0), size)
        problem = make_problem(
            ["fixed", *(self.ids[row] for row in free.tolist())],
            np.append(0, self._first[free]),
            np.append(self._end, self._last[free]) + 1,
            np.append((offset + self.size)[pinned].max(initial=0), self.size[free]),
            fixed_offset=np.append(0, offset[free]),
            pieces=pieces,
        )
        by_size = 1 + np.argsort(self.size[free], kind="stable")[::-1]
        placed = first_fit(problem, np.append(0, by_size))
        assert placed is not None  # the bank is unbounded
        offset[free] = placed[1][1:]
        return offset

    def overwritten(self, start: Ints, fixed: Mapping[str, int]) -> list[str]:
        """The retained tensors that the runtime's placement spoils after their last use.

        Two fixed buffers are the plan's own affair: they may share their bytes on purpose.
        """
        end = start + self.size
        by_runtime = np.array([id not in fixed for id in self.ids], dtype=np.bool_)
        spoilt = []
        for row, id in enumerate(self.ids):
            if self._tensors[id].retain:
                live = self._last >= (0 if id in self._state else self._first[row])
                live[row] = False
                meets = (start < end[row]) & (start[row] < end)
                if (live & meets & (by_runtime | by_runtime[row])).any():
                    spoilt.append(id)
        return spoilt

    def _column(self, values: Mapping[str, int]) -> Ints:
        return np.array([values.get(id, 0) for id in self.ids], dtype=np.int64)


def _faults(
    flat: FlatModel, graph: GraphData, offsets: Mapping[str, int], head: int, spoilt: Sequence[str]
) -> Iterator[str]:
    for id in spoilt:
        yield f"the runtime would overwrite {quote(id)}, which is to be kept"
    for id, offset in offsets.items():
        if id not in flat.scratch_ids:
            tensor, where = graph.tensors[id], f"{quote(id)} would be at offset {offset:,}"
            if tensor.fixed_offset not in (None, offset):
                yield f"{where}, not at its pin"
            for each in (ARENA_ALIGNMENT, tensor.alignment):
                if offset % each:
                    yield f"{where}, which is not a multiple of {each}"
    capacity = graph.banks[0].capacity
    if head > (limit := MAX_ARENA if capacity is None else min(capacity, MAX_ARENA)):
        yield f"the arena's head would take {head:,} bytes, and has room for {limit:,}"
