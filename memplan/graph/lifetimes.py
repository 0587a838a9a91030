"""When each tensor of a graph is live, for one order of its steps."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import replace
from functools import cached_property

import numpy as np
from numpy.typing import NDArray

from memplan.core.problem import Ints, Problem
from memplan.graph.flow import Flow

BEFORE_START = -1
"""When a source is written: it is there already as step 0 begins."""


class Lifetimes:
    """Each tensor is live from position `born` in `order` to position `last`, both included."""

    def __init__(self, flow: Flow, order: Sequence[int]) -> None:
        self.flow = flow
        self.order = order
        self.step_ids = tuple(map(flow.step_ids.__getitem__, order))
        self.place = np.empty(len(order), dtype=np.int64)  # of each step
        self.place[np.array(order, dtype=np.int64)] = np.arange(len(order))
        self._born = np.full(len(flow.ids), BEFORE_START, dtype=np.int64)
        self._born[flow.made.item] = self.place[flow.made.step]
        first = np.maximum(self._born, 0)
        last = np.where(flow.is_kept, len(order), first)
        np.maximum.at(last, flow.read.item, self.place[flow.read.step])
        self.tensors: Problem = replace(flow.timeless, lower=first, upper=last + 1)

    @cached_property
    def born(self) -> list[int]:
        return list(self._born.tolist())

    @cached_property
    def last(self) -> list[int]:
        return list((self.tensors.upper - 1).tolist())

    def last_reads(self, outputs: Ints, inputs: Ints) -> NDArray[np.bool_]:
        """For each pair, whether the step that makes the output is the last to need the input."""
        made = self._born[outputs]
        return np.asarray((self._born[inputs] < made) & (made == self.tensors.upper[inputs] - 1))
