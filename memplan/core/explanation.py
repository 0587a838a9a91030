"""What `explain` finds: what sets each bank's peak and what would help, or why nothing fits."""

from __future__ import annotations

from dataclasses import dataclass
from typing import Literal

from memplan.core.bound import Status


@dataclass(frozen=True)
class LiveBuffer:
    """A buffer at the step that sets the peak. `first` and `last` are inclusive."""

    id: str
    offset: int
    bytes: int  # at this step, which is less than its size if it has pieces
    first: int
    last: int
    producer: str | None = None  # in a graph, the id of the step that writes it
    readers: tuple[str, ...] = ()


@dataclass(frozen=True)
class StepLoad:
    """The bytes live in one bank at one step."""

    step: int
    step_id: str | None
    live: int


@dataclass(frozen=True)
class BankPeak:
    """One bank at the step that sets its peak: `peak` = `live` + `padding` + `holes`."""

    id: str
    capacity: int | None
    peak: int
    step: int | None = None  # None if nothing is ever live here
    step_id: str | None = None
    live: int = 0
    padding: int = 0
    holes: int = 0
    buffers: tuple[LiveBuffer, ...] = ()  # largest first
    next_steps: tuple[StepLoad, ...] = ()  # the fullest of the other steps, fullest first


RemedyKind = Literal["solve", "shrink", "move", "unpin", "reorder", "in_place"]


@dataclass(frozen=True)
class Remedy:
    """A change to the input, and what solving again with that change saved."""

    kind: RemedyKind
    buffer: str | None
    action: str  # the change in words, such as "halve 'a' to 512 bytes"
    bank: str  # the bank whose peak falls
    gain: int  # in bytes
    peaks: tuple[int, ...]  # every bank's peak after the change
    proved: bool  # whether the new plan is optimal; if not, a longer solve may do better


MemberKind = Literal["buffer", "capacity", "pin", "banks", "alignment"]


@dataclass(frozen=True)
class Member:
    """A buffer or a constraint in a conflict."""

    kind: MemberKind
    buffer: str | None  # None for a bank's capacity or alignment
    bank: str | None
    text: str


@dataclass(frozen=True)
class Conflict:
    """Buffers and constraints that are proved not to hold together."""

    members: tuple[Member, ...]
    minimal: bool  # none can be dropped; false if the budget ended before that was shown


@dataclass(frozen=True)
class LeastCapacity:
    """What one bank would need for everything to fit."""

    bank: str
    capacity: int  # what the bank has now
    needed: int  # a verified plan fits in this
    lower_bound: int  # equal to `needed` when that is proved to be the least
    alone: bool = True  # false if the other banks that are listed must grow too


@dataclass(frozen=True)
class Explanation:
    """With a plan, `banks` and `remedies` are filled; with none, `conflict` and `capacities`."""

    status: Status
    peak: int | None
    lower_bound: int
    banks: tuple[BankPeak, ...] = ()
    remedies: tuple[Remedy, ...] = ()  # greatest gain first
    reason: str | None = None  # why there is no plan
    conflict: Conflict | None = None
    capacities: tuple[LeastCapacity, ...] = ()
    notes: tuple[str, ...] = ()  # sentences to show beside the figures
    interrupted: bool = False


def count_bytes(size: int) -> str:
    return f"{size:,} byte{'s' * (size != 1)}"
