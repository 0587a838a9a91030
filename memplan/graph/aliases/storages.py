"""The problem that the solvers get for a graph: one buffer, in pieces, for each group."""

from __future__ import annotations

from collections.abc import Iterable
from dataclasses import dataclass, replace
from itertools import chain

import numpy as np

from memplan.core.plan import Plan
from memplan.core.problem import NONE, Ints, Pieces, Problem
from memplan.core.rules import Window
from memplan.graph.aliases.grouping import Grouping
from memplan.graph.aliases.overlaps import Overlap, in_ticks
from memplan.graph.aliases.rules import reads_last
from memplan.graph.columns import column
from memplan.graph.flow import Link
from memplan.graph.numbering import flattened


@dataclass(frozen=True, eq=False)
class Storages:
    """A graph in one order and with one set of aliases, as buffers for the solvers to place."""

    problem: Problem  # a buffer is named after the first tensor in it
    tensors: Problem
    storage: Ints  # for each tensor, its buffer
    within: Ints  # and its offset there
    order: tuple[str, ...] | None  # None if the input has no steps
    exact: bool  # every placement with these aliases is a plan of `problem`
    overlaps: tuple[Overlap, ...] = ()
    first_tick: Ints | None = None  # of each step, if overlaps give `problem` a finer time

    def step_at(self, time: int) -> int:
        """The place in `order` of the step that runs at this time of `problem`."""
        if self.first_tick is None:
            return time
        return int(np.searchsorted(self.first_tick, time, side="right")) - 1

    def plan(self, bank: Ints, offset: Ints) -> Plan:
        """One placement for each tensor, from one for each buffer."""
        plan = Plan.of(self.tensors, bank[self.storage], offset[self.storage] + self.within)
        return replace(plan, order=self.order)


def storages_of(grouping: Grouping, lower: Ints | None = None) -> Storages:
    """Make one buffer of each group. With `lower`, tensors take room only from those steps on."""
    tensors, order = grouping.lifetimes.tensors, grouping.lifetimes.step_ids
    if lower is not None:
        tensors = replace(tensors, lower=lower)
    head = np.arange(len(tensors), dtype=np.int64)
    within = np.zeros_like(head)
    groups = [group for group in dict.fromkeys(grouping.group.values()) if len(group.members) > 1]
    if not (groups or grouping.overlaps):
        return Storages(tensors, tensors, head, within, order, exact=grouping.complete)

    size, alignment = tensors.size.copy(), tensors.alignment.copy()
    allowed, fixed_bank = tensors.allowed.copy(), tensors.fixed_bank.copy()
    fixed_offset = tensors.fixed_offset.copy()
    demands = [group.demands for group in groups]
    paddings = [each.padding(tensors.banks) for each in demands]
    exact = grouping.complete and all(least for _, least in paddings)
    padding = np.array([each for each, _ in paddings], dtype=np.int64)
    first = np.array([min(group.members) for group in groups], dtype=np.int64)
    owner, members = flattened(column(groups, "members"))
    head[members] = first[owner]
    origin = np.array(column(groups, "low"), dtype=np.int64) - padding
    within[members] = np.array(grouping.address, dtype=np.int64)[members] - origin[owner]
    fixed_offset[first] = column(demands, "pin")
    pinned = fixed_offset[first] != NONE
    size[first] = padding + np.array(column(demands, "size"), dtype=np.int64)
    alignment[first] = np.where(pinned, 1, column(demands, "modulus"))
    allowed[first] = np.array(column(demands, "banks"), dtype=np.uint64)
    fixed_bank[first] = np.where(
        pinned, np.bitwise_count(allowed[first] - np.uint64(1)).astype(int), NONE
    )

    rows, first_tick = in_ticks(tensors, grouping.overlaps)
    begin, end = rows.lower[: len(head)].copy(), rows.upper[: len(head)].copy()
    np.minimum.at(begin, head[rows.buffer], rows.lower)
    np.maximum.at(end, head[rows.buffer], rows.upper)
    hint_offset = np.maximum(tensors.hint_offset - within, NONE)
    traffic = np.zeros_like(tensors.bytes_moved)
    np.add.at(traffic, head, tensors.bytes_moved)
    heads, storage = np.unique(head, return_inverse=True)

    def in_group(window: Window) -> Window:
        return window._replace(buffer=int(head[window.buffer]), start=int(within[window.buffer]))

    problem = replace(
        tensors,
        lower=begin,
        upper=end,
        size=size,
        alignment=alignment,
        allowed=allowed,
        fixed_bank=fixed_bank,
        fixed_offset=fixed_offset,
        hint_bank=np.where(hint_offset == NONE, NONE, tensors.hint_bank),
        hint_offset=hint_offset,
        traffic=None if tensors.traffic is None else traffic,
        rules=tuple(rule.moved(in_group) for rule in tensors.rules),
    ).select(heads)
    pieces = _fused(
        replace(rows, buffer=storage[rows.buffer], offset=within[rows.buffer] + rows.offset)
    )
    if not _all_whole(pieces, problem):
        problem = replace(problem, pieces=pieces)
    overlaps = tuple(chain.from_iterable(grouping.overlaps.values()))
    return Storages(
        problem, tensors, storage, within, order, exact, overlaps, first_tick if overlaps else None
    )


def relaxed_storages(grouping: Grouping, links: Iterable[Link], sure: Iterable[Link]) -> Storages:
    """A problem that every plan in this order solves, whichever of `links` it takes.

    `grouping` has taken none of them. An output that might go in place takes no room at its own
    step, and whatever has to do with parts takes none at all. The `sure` links are overlaps that
    exclude no other, and stay as they are.
    """
    flow, life = grouping.flow, grouping.lifetimes
    lower = life.tensors.lower.copy()
    in_parts = np.zeros(len(lower), dtype=bool)
    for link in links:
        if not link.kind.overwrites:
            in_parts[[link.output, flow.root[link.input]]] = True
        elif reads_last(life, link.output, link.input):
            lower[link.output] = life.born[link.output] + 1
    in_parts = in_parts[flow.root]
    lower = np.where(in_parts, life.tensors.upper, lower)
    grouping.take(
        link
        for link in sure
        if lower[link.output] == life.born[link.output] and not in_parts[link.input]
    )
    return storages_of(grouping, lower)


def _fused(pieces: Pieces) -> Pieces:
    """Make one piece of those that hold the same window at steps that overlap or follow on."""
    rows = np.lexsort((pieces.lower, pieces.size, pieces.offset, pieces.buffer))
    buffer, lower, upper, offset, size = (column[rows] for column in vars(pieces).values())
    new = np.ones(len(rows), dtype=bool)
    new[1:] = (np.diff(buffer) != 0) | (np.diff(offset) != 0) | (np.diff(size) != 0)
    apart = np.cumsum(new) * (int(upper.max()) + 1)  # restarts the running maximum at each window
    reach = np.maximum.accumulate(upper + apart) - apart
    new[1:] |= lower[1:] > reach[:-1]
    starts = np.flatnonzero(new)
    ends = np.maximum.reduceat(upper, starts)
    return Pieces(buffer[starts], lower[starts], ends, offset[starts], size[starts])


def _all_whole(pieces: Pieces, problem: Problem) -> bool:
    return len(pieces) == len(problem) and bool((pieces.size == problem.size).all())
