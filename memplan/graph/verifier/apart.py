"""Quick ways to pass a large graph's plan, without playing it step by step."""

from __future__ import annotations

from collections.abc import Sequence

import numpy as np
from numpy.typing import NDArray

from memplan.core.plan import Plan
from memplan.core.problem import NONE, Ints
from memplan.core.verifier.counting import Rectangles, overlapping_pairs
from memplan.graph.alias_kinds import IN_PLACE, VIEW
from memplan.graph.items import GraphData
from memplan.graph.numbering import numbers, positions


def surely_legal(graph: GraphData, order: Sequence[str]) -> bool:
    """True if the order is legal. False says nothing: `check_order` decides."""
    if len(order) != len(graph.steps):
        return False
    time, waits = _positions_in(order, list(graph.steps)), graph.numbering.waits()
    return bool((time != NONE).all() and (time[waits.item] < time[waits.step]).all())


def surely_apart(graph: GraphData, plan: Plan, order: Sequence[str]) -> bool:
    """True if no tensor shares a byte with another from its write to its last read.

    A view of a whole tensor counts as that tensor. Each step has two ticks, so that an input can
    end at the first where an output in its place begins at the second. Every read then finds what
    was written. False says nothing: the play decides.
    """
    wiring = graph.numbering
    row = _positions_in(plan.ids, list(graph.tensors))
    time = _positions_in(order, list(graph.steps))
    bank, offset = np.append(plan.bank, NONE)[row], np.append(plan.offset, 0)[row]
    size = np.array(graph.tensor_column("bytes"), dtype=np.int64)
    if (row != NONE).sum() < len(plan) or (offset < 0).any() or (offset + size < 0).any():
        return False  # a placement is doubled, unknown, negative or past 63 bits

    def together(one: Ints, other: Ints) -> NDArray[np.bool_]:
        return np.asarray((bank[one] == bank[other]) & (offset[one] == offset[other]))

    root = np.arange(len(row))
    _, view, viewed, _ = wiring.aliases[VIEW]
    view, viewed = view[bank[view] != NONE], viewed[bank[view] != NONE]
    if len(view):
        strides = graph.tensor_column("strides")
        if not (together(view, viewed) & (size[view] == size[viewed])).all() or any(
            strides[one] != strides[other] for one, other in zip(view, viewed, strict=True)
        ):
            return False
        root[view] = viewed
        while (root[root] != root).any():
            root = root[root]

    born, last_made, last_read = np.full((3, len(row)), NONE, dtype=np.int64)
    for made in wiring.outputs, wiring.scratch:
        born[made.item] = time[made.step]
    np.maximum.at(last_made, root, born)
    np.maximum.at(last_read, root[wiring.inputs.item], time[wiring.inputs.step])
    last_read[root[wiring.retain | wiring.constant]] = len(order)
    lower = 2 * np.maximum(born, 0)
    upper = 2 * np.maximum(np.maximum(last_made, last_read), 0) + 2

    step, output, source, _ = wiring.aliases[IN_PLACE]
    now, source = time[step], root[source]
    taken = together(output, source) & (size[output] <= size[source])
    taken &= (last_made[source] < now) & (last_read[source] == now)
    lower[output[taken]] = upper[source[taken]] = 2 * now[taken] + 1

    placed = Rectangles(root, lower, upper, offset, offset + size)
    solid = (root == np.arange(len(row))) & (size > 0)
    return not any(
        overlapping_pairs(placed.where(solid & (bank == index)))
        for index in range(len(plan.bank_ids))
    )


def _positions_in(listed: Sequence[str], names: list[str]) -> Ints:
    return np.arange(len(names)) if list(listed) == names else numbers(names, positions(listed))
