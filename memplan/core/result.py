"""What a solve, and a check of a plan, return."""

from __future__ import annotations

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any, Literal

from memplan.core.options import ObjectiveKind
from memplan.core.plan import Plan
from memplan.core.problem import Bank

Status = Literal["optimal", "feasible", "infeasible", "unknown"]


@dataclass(frozen=True)
class Objective:
    """What was minimised, as lists compared from the left. With no plan, `value` is empty."""

    kind: ObjectiveKind
    value: tuple[int, ...]
    bound: tuple[int, ...]


def objective_value(
    kind: ObjectiveKind, banks: Sequence[Bank], peaks: Sequence[int]
) -> tuple[int, ...]:
    if kind == "spill":
        return tuple(reversed(peaks))
    return (sum(bank.weight * peak for bank, peak in zip(banks, peaks, strict=True)),)


@dataclass(frozen=True)
class BankUse:
    id: str
    capacity: int | None
    peak: int | None


@dataclass(frozen=True)
class Stats:
    """Facts about one run. They may differ between runs, so no plan file holds them."""

    solve_seconds: float = 0.0
    work: int = 0
    greedy_peaks: tuple[int, ...] | None = None  # may overflow the last bank; None with no plan
    interrupted: bool = False


@dataclass(frozen=True)
class Result:
    """The outcome of a solve. With no plan, `peak` is `None` and `plan` is empty."""

    status: Status
    peak: int | None
    lower_bound: int
    objective: Objective
    banks: tuple[BankUse, ...]
    plan: Plan
    options: Mapping[str, Any] = field(default_factory=dict)  # those that shaped the problem
    found_by: str | None = None
    proved_by: str | None = None
    reason: str | None = None  # why there is no plan
    notes: tuple[str, ...] = ()  # sentences to show beside the figures
    details: Mapping[str, Any] = field(default_factory=dict)  # a runtime's or a flag's own figures
    stats: Stats = Stats()
    _picture: Callable[[], str | None] | None = field(default=None, repr=False, compare=False)

    @property
    def order(self) -> tuple[str, ...] | None:
        return self.plan.order

    def _repr_svg_(self) -> str | None:
        """What a notebook shows."""
        return None if self._picture is None else self._picture()


@dataclass(frozen=True)
class Progress:
    """The best peak and the bound so far."""

    peak: int | None
    lower_bound: int
    engine: str | None


ProgressCallback = Callable[[Progress], None]


@dataclass(frozen=True)
class Finding:
    """One fault in a plan."""

    code: str
    buffer: str | None
    other: str | None
    message: str


@dataclass(frozen=True)
class Report:
    """The verifier's verdict. True when the plan is valid."""

    findings: tuple[Finding, ...] = ()

    @property
    def valid(self) -> bool:
        return not self.findings

    def __bool__(self) -> bool:
        return self.valid
