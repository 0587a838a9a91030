"""The buffers that differ between two plans."""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import dataclass
from typing import Literal, get_args

import numpy as np

from memplan.core.plan import Placement, Plan
from memplan.core.problem import NONE

ChangeKind = Literal["added", "removed", "resized", "retimed", "moved"]
CHANGE_KINDS: tuple[ChangeKind, ...] = get_args(ChangeKind)


@dataclass(frozen=True)
class BufferChange:
    """A buffer that differs. Its `kind` is the first of `CHANGE_KINDS` that applies."""

    id: str
    kind: ChangeKind
    growth: int  # of its own size
    before: Placement | None
    after: Placement | None


def changed_buffers(before: Plan, after: Plan) -> tuple[BufferChange, ...]:
    """List the changes, largest cause of growth first. Both plans must give every size."""
    return tuple(sorted(_changes(before, after), key=_largest_cause_first))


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
