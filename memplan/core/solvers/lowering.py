"""Lowers the rules between buffers to what the engines know, and finds those that cannot hold.

Buffers that must share an offset become the pieces of one buffer. The engines keep the other
rules themselves, once those within one buffer or between two pins are settled here.
"""

from __future__ import annotations

import math
from collections import defaultdict
from collections.abc import Iterable
from dataclasses import dataclass, fields, replace

import numpy as np

from memplan.core.errors import MemplanError
from memplan.core.limits import MAX_ALIGNMENT
from memplan.core.problem import NONE, Ints, Pieces, Problem, make_problem
from memplan.core.rules import Rule, Window
from memplan.core.solvers.native import Instance, LoweredProblem
from memplan.core.units import quote

_MOST_OFFSETS_TRIED = 2**16  # for one buffer's boundaries, as in the kernel


class Contradiction(Exception):
    """No plan can keep the rules, in banks of any size. The message says why."""


@dataclass(frozen=True, eq=False)
class Lowering:
    """A problem with the same plans, and where each given buffer lies in one of its buffers."""

    problem: LoweredProblem
    row: Ints
    shift: Ints

    def raised(self, bank: Ints, offset: Ints) -> tuple[Ints, Ints]:
        """Turn a plan for the lowered problem into one for the given buffers."""
        return bank[self.row], offset[self.row] + self.shift


def lower_rules(problem: Problem) -> Lowering:
    """Make the problem that the engines solve. Raises `Contradiction` if it can have no plan."""
    row, shift = np.arange(len(problem)), np.zeros(len(problem), dtype=np.int64)
    rules = [rule for rule in problem.rules if rule.kind != "same_offset"]
    if groups := _offset_groups(problem.rules):
        problem, row, shift = _merged(problem, groups)

        def moved(window: Window) -> Window:
            start = window.start + int(shift[window.buffer])
            return window._replace(buffer=int(row[window.buffer]), start=start)

        rules = [rule.moved(moved) for rule in rules]
    rules = [rule for rule in rules if not _always_holds(problem, rule)]
    problem = replace(
        problem,
        rules=tuple(rules),
        allowed=_banks_within_boundaries(problem, rules),
        pieces=_with_room_for(problem, rules),
    )
    columns = {each.name: getattr(problem, each.name) for each in fields(problem)}
    return Lowering(LoweredProblem(**columns), row, shift)


def _cannot(rule: Rule, why: str) -> Contradiction:
    return Contradiction(f"the rule that {rule} cannot hold: {why}")


def _offset_groups(rules: Iterable[Rule]) -> list[dict[int, int]]:
    """List the sets of buffers that move as one, each with its distance above the lowest."""
    ties: dict[int, list[tuple[int, int, Rule]]] = defaultdict(list)
    for rule in rules:
        if rule.kind == "same_offset":
            one, other = rule.windows
            ties[one.buffer].append((other.buffer, one.start - other.start, rule))
            ties[other.buffer].append((one.buffer, other.start - one.start, rule))
    groups = []
    while ties:
        first, its_ties = ties.popitem()
        group, waiting = {first: 0}, [(first, its_ties)]
        for row, own in waiting:
            for tied, distance, rule in own:
                if group.setdefault(tied, group[row] + distance) != group[row] + distance:
                    raise _cannot(rule, "views or other rules hold them at different offsets")
                if tied in ties:
                    waiting.append((tied, ties.pop(tied)))
        lowest = min(group.values())
        groups.append({row: group[row] - lowest for row in sorted(group)})
    return groups


def _merged(problem: Problem, groups: list[dict[int, int]]) -> tuple[Problem, Ints, Ints]:
    """Make one buffer of each group. Return each old buffer's new row, and its offset in that."""
    leader, shift = np.arange(len(problem)), np.zeros(len(problem), dtype=np.int64)
    columns = {name: column.copy() for name, column in problem.columns().items()}
    traffic = columns["traffic"] = problem.bytes_moved.copy()
    for group in groups:
        rows = np.array(list(group))
        first, (alignment, base, banks) = rows[0], _common_alignment(problem, group)
        leader[rows], shift[rows] = first, [base + distance for distance in group.values()]
        pins = set((problem.fixed_offset[rows] - shift[rows])[problem.fixed_offset[rows] >= 0])
        if len(pins) > 1 or any(pin < 0 or pin % alignment for pin in pins):
            raise _cannot_share(problem, group, "no offset suits their pins and alignments")
        columns["allowed"][first], columns["alignment"][first] = banks, alignment
        columns["fixed_offset"][first] = pins.pop() if pins else NONE
        columns["hint_offset"][first] = max(NONE, problem.hint_offset[first] - shift[first])
        columns["size"][first] = (shift[rows] + problem.size[rows]).max()
        columns["lower"][first] = problem.lower[rows].min()
        columns["upper"][first] = problem.upper[rows].max()
        traffic[first] = problem.bytes_moved[rows].sum()
    _check_no_collision(problem, groups, leader, shift, columns["size"])

    kept, row = np.unique(leader, return_inverse=True)
    own = problem.rectangles
    pieces = Pieces(row[own.buffer], own.lower, own.upper, own.offset + shift[own.buffer], own.size)
    order = np.argsort(pieces.buffer, kind="stable")
    merged = replace(
        problem,
        ids=[problem.ids[each] for each in kept.tolist()],
        pieces=Pieces(*(column[order] for column in vars(pieces).values())),
        **{name: column[kept] for name, column in columns.items()},
    )
    return merged, row, shift


def _cannot_share(problem: Problem, rows: Iterable[int], why: str) -> Contradiction:
    *others, last = (quote(problem.ids[row]) for row in rows)
    return Contradiction(f"{', '.join(others)} and {last} cannot start at the same offset: {why}")


def _common_alignment(problem: Problem, group: dict[int, int]) -> tuple[int, int, int]:
    """Find a step, the group's least aligned offset, and the mask of the banks that suit it."""
    step, base = 1, 0
    for row, distance in group.items():
        own = int(problem.alignment[row])
        if (aligned := _first_aligned(base + distance, step, own)) is None:
            raise _cannot_share(problem, group, "no offset suits their alignments")
        step, base = math.lcm(step, own), aligned - distance
    usable, spacing = (
        int(np.bitwise_and.reduce(problem.usable[list(group)])),
        math.gcd(*group.values()),
    )
    bases = {
        index: _first_aligned(base, step, bank.alignment)
        for index, bank in enumerate(problem.banks)
        if usable >> index & 1 and spacing % bank.alignment == 0
    }
    least = {each for each in bases.values() if each is not None}
    if not least:
        raise _cannot_share(problem, group, "no bank suits them all")
    if step > MAX_ALIGNMENT or len(least) > 1:
        raise _too_coarse(problem.ids[min(group)])
    return step, least.pop(), sum(1 << index for index in bases if bases[index] is not None)


def _first_aligned(start: int, step: int, alignment: int) -> int | None:
    """Find the first multiple of `alignment` among start, start + step and so on, if any is."""
    shared = math.gcd(step, alignment)
    if start % shared:
        return None
    period = alignment // shared
    return start + -start // shared * pow(step // shared, -1, period) % period * step


def _too_coarse(name: str) -> MemplanError:
    return MemplanError(
        "Alignment",
        f"the alignments and boundaries that rules put on {quote(name)} have too little in "
        "common; use powers of two",
    )


def _check_no_collision(
    problem: Problem, groups: list[dict[int, int]], leader: Ints, shift: Ints, size: Ints
) -> None:
    """Pin the groups one above another, so that only the buffers of one group can collide."""
    rows = np.sort([row for group in groups for row in group])
    room = np.where(leader == np.arange(len(problem)), size, 0)
    pins = (np.cumsum(room) - room)[leader[rows]] + shift[rows]
    part = problem.select(rows)
    pinned = make_problem(
        part.ids, part.lower, part.upper, part.size, fixed_offset=pins, pieces=part.pieces
    )
    if pair := Instance(pinned).colliding_pins():
        raise _cannot_share(part, sorted(pair), "they are live together")


def _always_holds(problem: Problem, rule: Rule) -> bool:
    """Whether no plan could break the rule. Raises `Contradiction` if every plan would."""
    one, other = rule.one, rule.other
    pin = int(problem.fixed_offset[one.buffer])
    if rule.kind in ("apart", "boundary") and not all(window.size for window in rule.windows):
        return True
    if other is None:
        if one.size > rule.boundary:
            raise _cannot(rule, f"it has {one.size:,} bytes")
        if pin != NONE and _overhang(rule, pin) > 0:
            raise _cannot(rule, f"it is pinned at {pin + one.start:,}")
        return pin != NONE or (
            one.start == 0 and problem.alignment[one.buffer] % rule.boundary == 0
        )
    banks, its_banks = problem.usable[[one.buffer, other.buffer]].tolist()
    if not banks & its_banks:
        if rule.kind == "same_bank":
            raise _cannot(rule, "no bank suits both")
        return True
    together = one.buffer == other.buffer or (banks | its_banks).bit_count() == 1
    if rule.kind == "other_bank" and together:
        raise _cannot(rule, "they must lie in the same bank")
    if rule.kind != "apart":
        return together
    its_pin = int(problem.fixed_offset[other.buffer])
    if one.buffer != other.buffer and NONE in (pin, its_pin):
        return False
    if -one.size < pin + one.start - its_pin - other.start < other.size:
        raise _cannot(rule, "pins, views or other rules put them on the same bytes")
    return True


def _overhang(rule: Rule, offset: int) -> int:
    """How many bytes lie past the next multiple of the boundary, for a buffer at this offset."""
    return (offset + rule.one.start) % rule.boundary + rule.one.size - rule.boundary


def _banks_within_boundaries(problem: Problem, rules: list[Rule]) -> np.ndarray:
    """Take from each buffer the banks in which every aligned offset crosses a boundary."""
    boundaries = defaultdict(list)
    for rule in rules:
        if rule.kind == "boundary":
            boundaries[rule.one.buffer].append(rule)
    allowed = problem.usable.copy()
    for row, own in boundaries.items():
        if all(_overhang(rule, 0) <= 0 for rule in own):
            continue
        for index, bank in enumerate(problem.banks):
            if not _has_offset(own, math.lcm(bank.alignment, int(problem.alignment[row]))):
                allowed[row] &= ~np.uint64(1 << index)
        if not allowed[row]:
            raise _cannot(own[0], "no offset suits its alignment and its other rules")
    return allowed


def _has_offset(boundaries: list[Rule], step: int) -> bool:
    period, offset = math.lcm(step, *(rule.boundary for rule in boundaries)), 0
    for _ in range(_MOST_OFFSETS_TRIED):
        crossed = next((rule for rule in boundaries if _overhang(rule, offset) > 0), None)
        if crossed is None or offset >= period:
            return crossed is None
        offset += crossed.one.size - _overhang(crossed, offset)
        offset += -offset % step
    raise _too_coarse(boundaries[0].one.id)


def _with_room_for(problem: Problem, rules: list[Rule]) -> Pieces | None:
    """Give a time of its own to each buffer with a rule and bytes that is never live.

    The engines put all other such buffers at offset 0.
    """
    own = problem.rectangles
    ruled = np.unique([window.buffer for rule in rules for window in rule.windows]).astype(np.int64)
    idle = ruled[(problem.size[ruled] > 0) & ~np.isin(ruled, own.buffer)]
    if not len(idle):
        return problem.pieces
    times, ranks = np.unique(np.stack([own.lower, own.upper]), return_inverse=True)
    later = len(times) + np.arange(len(idle))
    old = own.buffer, *ranks.reshape(2, -1), own.offset, own.size
    new = idle, later, later + 1, idle * 0, problem.size[idle]
    columns = [np.concatenate(pair) for pair in zip(old, new, strict=True)]
    order = np.argsort(columns[0], kind="stable")
    return Pieces(*(column[order] for column in columns))
