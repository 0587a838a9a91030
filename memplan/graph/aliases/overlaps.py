"""Expressing overlaps as pieces of buffers, so that the solvers choose the distances.

A step with an overlap is split into ticks. In one, the input is live with only the first `lead`
bytes of the output; in a later one, the whole output is live without the input. Those pieces stay
apart exactly if the output starts `lead` bytes or more below the input, or shares no byte with it.
"""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from typing import NamedTuple

import numpy as np

from memplan.core.problem import Ints, Pieces, Problem


class Overlap(NamedTuple):
    """An output that may slide over one window, which its step reads under the names `inputs`."""

    output: int
    inputs: tuple[int, ...]
    lead: int


def in_ticks(tensors: Problem, overlaps: Mapping[int, Sequence[Overlap]]) -> tuple[Pieces, Ints]:
    """The pieces of each tensor, unsorted, and the first tick of each step.

    `overlaps` is by the place of a step in the order. Such a step has a first tick for all its
    inputs, a last one for all its outputs, and two between them for each overlap.
    """
    ticks = np.ones(int(tensors.upper.max(initial=0)) + 1, dtype=np.int64)
    ticks[list(overlaps)] = [2 * len(each) + 2 for each in overlaps.values()]
    first_tick = np.cumsum(ticks) - ticks
    lower, upper, size = first_tick[tensors.lower], first_tick[tensors.upper], tensors.size
    rows: list[tuple[int, int, int, int, int]] = []
    for place, in_step in overlaps.items():
        second = int(first_tick[place]) + 1
        for index, (output, inputs, lead) in enumerate(in_step):
            alone = second + 2 * index  # the input meets the step's other outputs, whole
            both = alone + 1
            # With no lead, the output's first byte may lie on the input's first, and on no other.
            spared = 0 if lead else 1
            lower[output] = both + 1
            rows.append((output, second, alone, 0, size[output]))
            rows.append((output, both, both + 1, 0, lead + spared))
            for name in inputs:
                upper[name] = second
                rows.append((name, alone, both, 0, size[name]))
                rows.append((name, both, both + 1, spared, size[name] - spared))
    extra = np.array(rows, dtype=np.int64).reshape(-1, 5)
    extra = extra[(extra[:, 1] < extra[:, 2]) & (extra[:, 4] > 0)]
    whole = [np.arange(len(tensors)), lower, upper, np.zeros_like(lower), size]
    return Pieces(*np.concatenate([whole, extra.T], axis=1)), first_tick
