"""What changed between two plans, and whether each bank stays within an allowed growth."""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import dataclass
from fractions import Fraction
from typing import Literal, get_args

import numpy as np

from memplan.core.plan import Placement, Plan
from memplan.core.problem import NONE

ChangeKind = Literal["added", "removed", "resized", "retimed", "moved"]
CHANGE_KINDS: tuple[ChangeKind, ...] = get_args(ChangeKind)

Growth = int | Fraction
"""A growth is a number of bytes, or a fraction of the bank's earlier peak."""


@dataclass(frozen=True)
class BankChange:
    """A bank's peak before and after. A plan that lacks the bank has a peak of 0 in it."""

    id: str
    before: int
    after: int
    growth: int
    allowed: int | None  # the most growth that passes; None with no gate
    passed: bool


@dataclass(frozen=True)
class BufferChange:
    """A buffer that differs. Its `kind` is the first of `CHANGE_KINDS` that applies."""

    id: str
    kind: ChangeKind
    growth: int  # of its own size
    before: Placement | None
    after: Placement | None


@dataclass(frozen=True)
class Diff:
    """Changes are listed largest cause first. `passed` is false if any bank grew too much."""

    passed: bool
    banks: tuple[BankChange, ...]
    changes: tuple[BufferChange, ...]


def diff_plans(before: Plan, after: Plan, max_growth: Growth | None = None) -> Diff:
    """Compare two plans that both give the size of every buffer."""
    old, new = (dict(zip(plan.bank_ids, plan.peaks(), strict=True)) for plan in (before, after))
    banks = tuple(
        _bank_change(bank, old.get(bank, 0), new.get(bank, 0), max_growth) for bank in old | new
    )
    changes = sorted(_changes(before, after), key=_largest_cause_first)
    return Diff(all(bank.passed for bank in banks), banks, tuple(changes))


def _bank_change(bank: str, before: int, after: int, max_growth: Growth | None) -> BankChange:
    allowed = int(before * max_growth) if isinstance(max_growth, Fraction) else max_growth
    growth = after - before
    return BankChange(bank, before, after, growth, allowed, allowed is None or growth <= allowed)


def _changes(before: Plan, after: Plan) -> Iterator[BufferChange]:
    for buffer_id in before.rows.keys() - after.rows.keys():
        size = int(before.size[before.rows[buffer_id]])
        yield BufferChange(buffer_id, "removed", -size, before[buffer_id], None)

    earlier = np.array([before.rows.get(each, NONE) for each in after.ids], dtype=np.int64)
    for row in np.flatnonzero(earlier == NONE).tolist():
        buffer_id = after.ids[row]
        yield BufferChange(buffer_id, "added", int(after.size[row]), None, after[buffer_id])

    new = np.flatnonzero(earlier != NONE)
    old = earlier[new]
    growth = after.size[new] - before.size[old]
    # A step that is put in front shifts every lifetime, so only a change of length counts.
    timed = (np.minimum(before.lower, before.upper)[old] != NONE) & (
        np.minimum(after.lower, after.upper)[new] != NONE
    )
    retimed = timed & ((before.upper - before.lower)[old] != (after.upper - after.lower)[new])
    index = {bank: number for number, bank in enumerate(after.bank_ids)}
    renumbered = np.array([index.get(bank, NONE) for bank in before.bank_ids], dtype=np.int64)
    rebanked = renumbered[before.bank[old]] != after.bank[new]
    moved = rebanked | (before.offset[old] != after.offset[new])

    for at in np.flatnonzero((growth != 0) | retimed | moved).tolist():
        kind: ChangeKind = "resized" if growth[at] else "retimed" if retimed[at] else "moved"
        buffer_id = after.ids[new[at]]
        yield BufferChange(buffer_id, kind, int(growth[at]), before[buffer_id], after[buffer_id])


def _largest_cause_first(change: BufferChange) -> tuple[int, int, int, str]:
    """Sort by the bytes that a bank gains or loses. A mere new offset causes no growth."""
    before, after = change.before, change.after
    size = max(each.bytes or 0 for each in (before, after) if each is not None)
    same_bank = before is not None and after is not None and before.bank == after.bank
    cause = abs(change.growth) if same_bank else size
    return -cause, CHANGE_KINDS.index(change.kind), -size, change.id
