"""A quick way to pass a large graph that has no aliases, without playing it step by step."""

from __future__ import annotations

from collections.abc import Sequence

import numpy as np

from memplan.core.graph import GraphData
from memplan.core.plan import Plan
from memplan.verifier.counting import Rectangles, overlapping_pairs

_FEWEST_STEPS = 1000  # below this, playing takes no time


def surely_apart(graph: GraphData, plan: Plan, order: Sequence[str]) -> bool:
    """True if no tensor shares a byte with another from its write to its last read.

    Every read then finds what was written. False says nothing: the play decides.
    """
    if len(order) < _FEWEST_STEPS or len(plan.rows) < len(plan):
        return False
    row_of, unplaced = plan.rows.get, len(plan)
    written, needed = [0] * (unplaced + 1), [0] * (unplaced + 1)
    for time, step in enumerate(map(graph.steps.__getitem__, order)):
        if step.aliases:
            return False
        for name in step.outputs + step.scratch:
            row = row_of(name, unplaced)
            written[row] = needed[row] = time
        for name in step.inputs:
            needed[row_of(name, unplaced)] = time
    size = [0] * (unplaced + 1)
    for name, tensor in graph.tensors.items():
        row = row_of(name, unplaced)
        size[row] = tensor.bytes or 0
        if tensor.retain or tensor.constant:
            needed[row] = len(order)

    first, last, length = np.array([written, needed, size], dtype=np.int64)[:, :unplaced]
    placed = Rectangles(np.arange(unplaced), first, last + 1, plan.offset, plan.offset + length)
    if ((placed.bottom < 0) | (placed.top < 0)).any():  # negative, or past 63 bits
        return False
    return not any(
        overlapping_pairs(placed.where((plan.bank == bank) & (length > 0)))
        for bank in range(len(plan.bank_ids))
    )
