"""Addresses for a choice of spills: its stretches in the scratchpad, as a problem for `core`."""

from __future__ import annotations

import math
from collections.abc import Collection, Iterable
from contextlib import suppress
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from memplan.core.budget import Budget
from memplan.core.options import Options
from memplan.core.problem import ARENA, Ints, Pieces, Problem, make_problem
from memplan.core.solvers import solve_problem
from memplan.graph.aliases.group import Demands, Disagreement
from memplan.scheduling.aliases import Share
from memplan.scheduling.uses import Uses, demands_of


class PackedUses(NamedTuple):
    address: list[int]  # of each use
    overflow: Ints  # at each step, how far the highest buffer ends past the capacity
    plain: bool  # no buffer has parts that could collide, so this is a schedule unless it overflows


@dataclass(slots=True)
class _Stretch:
    """Bytes that stay in one place, from step `first` to step `last`."""

    first: int
    last: int
    size: int
    modulus: int
    residue: int


def pack(
    uses: Uses, reloaded: Collection[int], shares: Iterable[Share], options: Options, budget: Budget
) -> PackedUses:
    """Place the uses as low as the budget allows, but stop as soon as they fit the capacity."""
    capacity = uses.workload.capacity
    stretches, stretch_of, ties = _stretches(uses, reloaded, shares)
    problem, buffer, within = _problem(stretches, ties, capacity)
    outcome = solve_problem(problem, options, budget)
    assert outcome.plan is not None  # its bank has no capacity
    start = outcome.plan.offset[buffer] + within
    overflow = np.zeros(len(uses.order), dtype=np.int64)
    past = start + np.array([each.size for each in stretches], dtype=np.int64) - capacity
    for index in np.flatnonzero(past > 0).tolist():
        steps = overflow[stretches[index].first : stretches[index].last + 1]
        np.maximum(steps, past[index], out=steps)
    plain = problem.pieces is None and not ties
    return PackedUses(start[stretch_of].tolist(), overflow, plain)


def stack(uses: Uses, time: int, shares: Iterable[Share]) -> list[int] | None:
    """Addresses for one step's uses, each on the last but for these shares, if they fit so."""
    numbers, capacity = uses.at(time), uses.workload.capacity
    own = uses.uses[numbers.start : numbers.stop]
    stretches = [_Stretch(time, time, use.size, use.modulus, use.residue) for use in own]
    ties = [(each.input - numbers[0], each.output - numbers[0], each.shift) for each in shares]
    ties += [(index, index, 0) for index in range(len(own))]
    groups = sorted(_groups(stretches, ties, capacity).values(), key=lambda group: -group[0].size)
    # The topmost needs no padding, so it is the one that would need the most.
    groups.sort(key=lambda group: (-group[0].modulus, -group[0].size % group[0].modulus))
    address, top = [0] * len(own), 0
    for demands, members in groups:
        top += (demands.residue - top) % demands.modulus
        low = min(members.values())
        for index, start in members.items():
            address[index] = top + start - low
        top += demands.size
    return address if top <= capacity else None


def _stretches(
    uses: Uses, reloaded: Collection[int], shares: Iterable[Share]
) -> tuple[list[_Stretch], list[int], list[tuple[int, int, int]]]:
    """The stretches, that of each use, and the ties: a second that starts so far above a first."""
    stretches: list[_Stretch] = []
    stretch_of: list[int] = []
    ties = []
    in_place, other = {}, []
    for share in shares:
        if not share.shift and uses.uses[share.output].size == uses.uses[share.input].size:
            in_place[share.output] = share.input
        else:
            other.append(share)
    for index, use in enumerate(uses.uses):
        gaps = () if index in reloaded else uses.gaps_before(index)
        earlier = uses.gaps[gaps[0]].before if gaps else in_place.get(index)
        if earlier is not None and earlier < index:
            stretch = stretches[stretch_of[earlier]]
            if (
                stretch.size == use.size
                and stretch.last == uses.uses[earlier].time
                and stretch.residue == use.residue == 0
                and all(uses.gaps[gap].before == earlier for gap in gaps)
            ):
                stretch.last, stretch.modulus = use.time, math.lcm(stretch.modulus, use.modulus)
                stretch_of.append(stretch_of[earlier])
                continue
        if index in in_place:
            other.append(Share(index, in_place[index], 0, False, True, use.size))
        stretch_of.append(own := len(stretches))
        stretches.append(_Stretch(use.time, use.time, use.size, use.modulus, use.residue))
        for gap in map(uses.gaps.__getitem__, gaps):
            before = uses.uses[gap.before]
            ties.append((stretch_of[gap.before], own, use.low - before.low))
            if before.time + 1 < use.time:
                ties.append((own, len(stretches), gap.low - use.low))
                stretches.append(_Stretch(before.time + 1, use.time - 1, gap.size, 1, 0))
    ties += [(stretch_of[each.input], stretch_of[each.output], each.shift) for each in other]
    return stretches, stretch_of, ties


def _problem(
    stretches: list[_Stretch], ties: list[tuple[int, int, int]], capacity: int
) -> tuple[Problem, Ints, Ints]:
    """A buffer for each group of tied stretches, with each stretch's buffer and offset in it.

    A last buffer fills the capacity after the last step. No plan is then below the capacity, so
    the solvers stop at the first that fits, and yet give their best if none does.
    """
    end = max((each.last for each in stretches), default=0) + 1
    rows = [
        (each.first, each.last + 1, each.size, each.modulus, each.residue) for each in stretches
    ]
    rows.append((end, end + 1, capacity, 1, 0))
    lower, upper, size, modulus, residue = np.array(rows, dtype=np.int64).T.copy()
    head, within, extent = np.arange(len(rows)), residue.copy(), size + residue
    for first, (demands, members) in _groups(stretches, ties, capacity).items():
        head[list(members)] = first
        within[list(members)] = np.array(list(members.values())) - min(members.values())
        within[list(members)] += demands.residue
        extent[first], modulus[first] = demands.residue + demands.size, demands.modulus
    heads, buffer = np.unique(head, return_inverse=True)
    begin, past = lower[heads], upper[heads]
    np.minimum.at(begin, buffer, lower)
    np.maximum.at(past, buffer, upper)
    pieces = None
    if len(heads) < len(rows) or residue.any():
        order = np.argsort(buffer, kind="stable")
        pieces = Pieces(*(each[order] for each in (buffer, lower, upper, within, size)))
    ids = [""] * len(heads)
    problem = make_problem(ids, begin, past, extent[heads], alignment=modulus[heads], pieces=pieces)
    return problem, buffer[:-1], within[:-1]


def _groups(
    stretches: list[_Stretch], ties: list[tuple[int, int, int]], capacity: int
) -> dict[int, tuple[Demands, dict[int, int]]]:
    """What each group asks of its place, and where its stretches start. A tie may not hold."""
    group_of, low, groups = {}, {}, {}
    for index in {index for tie in ties for index in tie[:2]}:
        each = stretches[index]
        group_of[index], low[index] = index, 0
        groups[index] = (demands_of(each.size, each.modulus, each.residue), {index: 0})
    for one, other, shift in ties:
        if len(groups[group_of[one]][1]) < len(groups[group_of[other]][1]):
            one, other, shift = other, one, -shift
        kept, merged = group_of[one], group_of[other]
        if kept == merged:
            continue
        (demands, members), (added, moved) = groups[kept], groups[merged]
        distance = members[one] + shift - moved[other]
        with suppress(Disagreement):
            demands = demands.join(added, low[merged] + distance - low[kept], [ARENA])
            if demands.residue + demands.size <= capacity:
                members.update({index: start + distance for index, start in moved.items()})
                group_of.update(dict.fromkeys(moved, kept))
                low[kept] = min(low[kept], low[merged] + distance)
                groups[kept] = (demands, members)
                del groups[merged]
    return groups
