"""What `compare` finds: one row for each input and method, and a summary for each method."""

from __future__ import annotations

from dataclasses import dataclass, field
from typing import Literal

from memplan.core.plan import Plan

OWN_METHOD = "memplan"

RowStatus = Literal["optimal", "feasible", "infeasible", "unknown", "invalid"]


@dataclass(frozen=True)
class ComparisonRow:
    """How one method did on one input. With no valid plan, `reason` says why."""

    input: str
    method: str
    status: RowStatus
    peak: int | None
    lower_bound: int  # a bound for the input, and so the same in all of its rows
    seconds: float | None  # None for a plan that was given, not computed
    gap: float | None = None  # how far `peak` is above `lower_bound`, in percent
    peaks: tuple[int, ...] = ()  # one for each bank
    objective: tuple[int, ...] = ()  # what rows are ranked by, as in a result
    reason: str | None = None
    plan: Plan | None = field(default=None, repr=False, compare=False)


@dataclass(frozen=True)
class MethodSummary:
    """How one method did over all inputs. Gaps are percentages, over the inputs it planned."""

    method: str
    inputs: int
    planned: int
    best: int  # the inputs on which no method did better
    mean_gap: float | None
    worst_gap: float | None
    seconds: float | None


@dataclass(frozen=True)
class Comparison:
    """The rows follow the order of the inputs, and memplan's own row comes first for each."""

    rows: tuple[ComparisonRow, ...]
    summary: tuple[MethodSummary, ...]
    interrupted: bool = False
