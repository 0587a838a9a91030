"""The runtime's own planner, which also places whatever an offline plan leaves to it."""

from __future__ import annotations

from collections.abc import Collection, Mapping, Sequence

import numpy as np
from numpy.typing import NDArray

from memplan.core.problem import NONE, Ints
from memplan.formats.tflite.flatten import FlatModel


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
        by_size = np.argsort(self._size, kind="stable")[::-1]
        for row in by_size[offset[by_size] == NONE].tolist():
            live = self._live(self._first[row], self._last[row])
            others = np.flatnonzero(live & (offset != NONE))
            offset[row] = _lowest_gap(offset[others], self._size[others], self._size[row])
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


def _lowest_gap(offsets: Ints, sizes: Ints, wanted: int) -> int:
    rising = np.argsort(offsets)
    floors = np.concatenate(([0], np.maximum.accumulate((offsets + sizes)[rising])))
    fits = np.append(offsets[rising] - floors[:-1] >= wanted, True)
    return int(floors[fits.argmax()])
