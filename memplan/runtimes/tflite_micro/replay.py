"""The runtime's own planner, which also places whatever an offline plan leaves to it."""

from __future__ import annotations

from collections.abc import Collection, Mapping, Sequence

import numpy as np
from numpy.typing import NDArray

from memplan.core.problem import NONE, Ints, Pieces, make_problem
from memplan.runtimes.tflite_micro.flatten import FlatModel
from memplan.solvers import first_fit


class Arena:
    """The buffers of the head, with the lifetimes that the runtime finds for an order of steps."""

    def __init__(self, flat: FlatModel, order: Sequence[str]) -> None:
        graph, model = flat.graph, flat.file
        self._ids = [*flat.planned.values(), *(id for ids in flat.scratch.values() for id in ids)]
        self._state = flat.state
        self._end = len(order)
        first = {id: 0 for id in self._ids if graph.tensors[id].source and id not in flat.state}
        last = dict(first)
        for time, step_id in enumerate(order):
            step = graph.steps[step_id]
            for id in step.inputs + step.outputs + step.scratch:
                first.setdefault(id, time)
                last[id] = time
        last.update((model.tensors[index].id, self._end) for index in model.subgraphs[0].outputs)
        self._first, self._last = self._column(first), self._column(last)
        self._size = self._column({id: graph.tensors[id].bytes or 0 for id in self._ids})

    def place(self, fixed: Mapping[str, int]) -> dict[str, int]:
        """Largest first, ties to the later buffer, each at the lowest offset that fits."""
        offset = self._column(dict.fromkeys(self._ids, NONE) | dict(fixed))
        pinned, free = np.flatnonzero(offset != NONE), np.flatnonzero(offset == NONE)
        # Fixed buffers may share bytes, so they are the pieces of one buffer, number 0, at 0.
        rows = np.concatenate((pinned, free))
        owner = np.concatenate((np.zeros_like(pinned), np.arange(1, len(free) + 1)))
        lower, upper, size = self._first[rows], self._last[rows] + 1, self._size[rows]
        pieces = Pieces(owner, lower, upper, np.maximum(offset[rows], 0), size)
        problem = make_problem(
            ["fixed", *(self._ids[row] for row in free.tolist())],
            np.append(0, self._first[free]),
            np.append(self._end, self._last[free]) + 1,
            np.append((offset + self._size)[pinned].max(initial=0), self._size[free]),
            fixed_offset=np.append(0, offset[free]),
            pieces=pieces,
        )
        by_size = 1 + np.argsort(self._size[free], kind="stable")[::-1]
        placed = first_fit(problem, np.append(0, by_size))
        assert placed is not None  # the bank is unbounded
        offset[free] = placed[1][1:]
        return dict(zip(self._ids, offset.tolist(), strict=True))

    def head(self, offsets: Mapping[str, int]) -> int:
        return int((self._column(offsets) + self._size).max(initial=0))

    def overwritten(
        self, kept: Collection[str], offsets: Mapping[str, int], fixed: Collection[str]
    ) -> list[str]:
        """The `kept` tensors that the runtime's placement spoils after their last use.

        Two `fixed` buffers are the plan's own affair: they may share their bytes on purpose.
        """
        start = self._column(offsets)
        end = start + self._size
        by_runtime = np.array([id not in fixed for id in self._ids], dtype=np.bool_)
        spoilt = []
        for row, id in enumerate(self._ids):
            if id in kept:
                live = self._live(0 if id in self._state else self._first[row], self._end)
                live[row] = False
                meets = (start < end[row]) & (start[row] < end)
                if (live & meets & (by_runtime | by_runtime[row])).any():
                    spoilt.append(id)
        return spoilt

    def _column(self, values: Mapping[str, int]) -> Ints:
        return np.array([values[id] for id in self._ids], dtype=np.int64)

    def _live(self, first: int, last: int) -> NDArray[np.bool_]:
        return (self._first <= last) & (self._last >= first)
