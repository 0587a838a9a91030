"""Room for kernel scratch in a plan. The runtime places scratch itself, whatever the plan says."""

from __future__ import annotations

import math
import re
from collections.abc import Iterator, Mapping
from dataclasses import replace

import numpy as np

from memplan.core.plan import Plan
from memplan.core.problem import NONE, Ints
from memplan.graph.items import GraphData, Tensor
from memplan.graph.runtime import Restriction
from memplan.graph.verifier.play import check_order
from memplan.tflite.arena.flatten import FlatModel
from memplan.tflite.arena.replay import Replay, replay
from memplan.tflite.file.records import ARENA_ALIGNMENT, MAX_ARENA

_SCRATCH_ID = re.compile(r":scratch[0-9]+$")


def scratch_restrictions(
    flat: FlatModel, graph: GraphData, run: Replay, top: int
) -> Iterator[Restriction]:
    """Plan each operator's scratch as one block, and keep the runtime from passing it by.

    The runtime takes the lowest gap for each request, so it never goes above such a block. It may
    still go below, over a retained tensor, unless that is at the `top` or the block is at 0.
    """
    aligned = {
        id: replace(tensor, alignment=math.lcm(tensor.alignment, ARENA_ALIGNMENT))
        for id, tensor in graph.tensors.items()
    }
    tensors, inside = _blocks(flat, aligned)
    on_top = {}
    for id in run.overwritten:
        tensor = aligned[id]
        top = max(0, top - (tensor.bytes or 0)) // tensor.alignment * tensor.alignment
        on_top[id] = replace(tensor, fixed_offset=top)
    yield Restriction(tensors | on_top, inside)
    if on_top or any(tensor.is_state for tensor in graph.tensors.values()):
        at_zero = {id: replace(tensors[id], fixed_offset=0) for id, _ in inside.values()}
        yield Restriction(tensors | at_zero, inside)


def _blocks(
    flat: FlatModel, own: Mapping[str, Tensor]
) -> tuple[dict[str, Tensor], dict[str, tuple[str, int]]]:
    """Let each operator's first request stand for all of them, laid end to end."""
    tensors, inside = dict(own), {}
    for requests in flat.scratch.values():
        ids, end = [id for id in requests if id in own], 0
        for id in ids:
            tensor = own[id]
            start = end + -end % tensor.alignment
            inside[id], end = (ids[0], start), start + (tensor.bytes or 0)
            tensors[id] = replace(tensor, bytes=0)
            tensors[ids[0]] = replace(tensors[ids[0]], bytes=end)
    return tensors, inside


def with_runtime_scratch(flat: FlatModel, graph: GraphData, plan: Plan) -> Plan:
    """Add the target's scratch to a plan that has none, or that has other kernels' scratch."""
    wanted = {id: graph.tensors[id].bytes for id in flat.scratch_ids & graph.tensors.keys()}
    is_scratch = [
        id in wanted or (id not in graph.tensors and bool(_SCRATCH_ID.search(id)))
        for id in plan.ids
    ]
    if sum(is_scratch) == len(wanted) and all(
        id in plan.rows and plan[id].bytes in (None, size) for id, size in wanted.items()
    ):
        return plan
    rows = np.flatnonzero(np.logical_not(is_scratch))
    ids, order = [plan.ids[row] for row in rows.tolist()], plan.order or tuple(graph.steps)
    tensors = {id for id, tensor in graph.tensors.items() if not tensor.constant} - wanted.keys()
    if (
        len(graph.banks) > 1
        or sorted(ids) != sorted(tensors)
        or not ((plan.offset >= 0) & (plan.offset <= MAX_ARENA)).all()
        or not check_order(graph, order)
    ):
        return plan  # The verifier will say what is wrong with it.
    offsets = replay(flat, graph, order, {id: plan[id].offset for id in ids}).offsets
    ids += sorted(wanted)

    def extended(column: Ints, filler: int) -> Ints:
        return np.pad(column[rows], (0, len(wanted)), constant_values=filler)

    return replace(
        plan,
        ids=ids,
        bank=extended(plan.bank, 0),
        offset=np.array([offsets[id] for id in ids], dtype=np.int64),
        size=extended(plan.size, NONE),
        lower=extended(plan.lower, NONE),
        upper=extended(plan.upper, NONE),
    )
