"""What `explain` finds: what sets each bank's peak and what would help, or why nothing fits."""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Any, Literal

from memplan.core.bound import Status
from memplan.core.result import ObjectiveValue
from memplan.core.rules import PairKind
from memplan.core.units import counted
from memplan.core.verdict import Verdict
from memplan.report.peak import BankPeak

RemedyKind = Literal["solve", "shrink", "move", "unpin", "reorder", "in_place", "enlarge"]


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
    growth: tuple[int, ...] = ()  # by how much each bank's peak rises; a fall is negative
    traffic_gain: int | None = None  # if the objective is traffic, by how much its cost falls

    @property
    def benefit(self) -> int:
        """The gain in the terms of the objective, by which remedies are ranked."""
        return self.gain if self.traffic_gain is None else self.traffic_gain


MemberKind = Literal["buffer", "capacity", "pin", "banks", "alignment", "boundary", PairKind]


@dataclass(frozen=True)
class Member:
    """A buffer or a constraint in a conflict."""

    kind: MemberKind
    buffer: str | None  # None for a bank's capacity or alignment
    bank: str | None
    text: str
    other: str | None = None  # the second buffer of a rule between two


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
    arena: int | None = (
        None  # for a model in one bank, the whole arena with that plan, if it has one
    )


@dataclass(frozen=True)
class Explanation:
    """What `explain` returns.

    With a plan, `banks` and `remedies` are filled; with none, `conflict` and `capacities`.
    """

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
    plan_notes: tuple[str, ...] = ()  # what `solve` says about the plan, or about having none
    proof: str | None = None  # why no plan is better, or why none exists, in words
    shrunk_arena: int | None = None  # about what `shrink` reaches, if that is a real saving
    objective: ObjectiveValue | None = None
    details: Mapping[str, Any] = field(default_factory=dict)  # a runtime's figures, as in a result
    verdict: Verdict | None = None  # whether a model runs on its target, and in how much


def count_bytes(size: int) -> str:
    return counted(size, "byte")
