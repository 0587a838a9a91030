"""When each tensor of a graph is live, for one order of its steps."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from memplan.core.problem import Problem
from memplan.graph.flow import Flow

BEFORE_START = -1
"""When a source is written: it is there already as step 0 begins."""


class Lifetimes:
    """Each tensor is live from position `born` in `order` to position `last`, both included."""

    def __init__(self, flow: Flow, order: Sequence[int]) -> None:
        self.flow = flow
        self.order = order
        self.born = born = [BEFORE_START] * len(flow.ids)
        last = [0] * len(flow.ids)
        for place, step in enumerate(order):
            for tensor in flow.makes[step]:
                born[tensor] = last[tensor] = place
            for tensor in flow.reads[step]:
                last[tensor] = place
        self.last = [len(order) if kept else end for kept, end in zip(flow.kept, last, strict=True)]
        self.step_ids = tuple([flow.step_ids[step] for step in order])
        self.tensors: Problem = replace(
            flow.timeless,
            lower=np.maximum(np.array(born, dtype=np.int64), 0),
            upper=np.array(self.last, dtype=np.int64) + 1,
        )
