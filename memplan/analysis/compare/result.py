"""What `compare` finds: one row for each input and method, and a summary for each method."""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import dataclass, field
from itertools import groupby
from typing import Literal

from memplan.core.plan import Plan
from memplan.graph.layout import Layout

OWN_METHOD = "memplan"

RowStatus = Literal["optimal", "feasible", "infeasible", "unknown", "invalid"]


@dataclass(frozen=True)
class ComparisonRow:
    """How one method did on one input. With no valid plan, `reason` says why.

    A plan whose only fault is that it passes a capacity has its `peaks` and its `overflow`.
    """

    input: str
    method: str
    status: RowStatus
    peak: int | None
    lower_bound: int  # a bound for the input, and so the same in all of its rows
    seconds: float | None  # None for a plan that was given, not computed
    gap: float | None = None  # how far the plan is above the lower bound, in percent
    peaks: tuple[int, ...] = ()  # one for each bank
    objective: tuple[int, ...] = ()  # what rows are ranked by, as in a result
    reason: str | None = None
    plan: Plan | None = field(default=None, repr=False, compare=False)
    overflow: Mapping[str, int] = field(default_factory=dict)  # bytes past each bank's capacity
    traffic: tuple[int, ...] = ()  # if that is the objective, each bank's bytes x accesses
    objective_bound: tuple[int, ...] = ()
    arena: int | None = None  # TFLite Micro's whole arena with this plan
    _layout: Layout | None = field(default=None, repr=False, compare=False)  # for a picture

    @property
    def valid(self) -> bool:
        return self.status in ("optimal", "feasible")

    @property
    def score(self) -> int | None:
        """The figure that `gap` measures: the cost of the traffic, or else the sum of the peaks."""
        return self.objective[0] if self.traffic else sum(self.peaks) if self.peaks else self.peak

    @property
    def score_bound(self) -> int:
        return self.objective_bound[0] if self.traffic else self.lower_bound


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
    over_capacity: int = 0  # the inputs for which its plan is sound but too large


@dataclass(frozen=True)
class Comparison:
    """The rows follow the order of the inputs, and memplan's own row comes first for each."""

    rows: tuple[ComparisonRow, ...]
    summary: tuple[MethodSummary, ...]
    interrupted: bool = False
    added_methods: tuple[str, ...] = ()  # those that the user added

    def by_input(self) -> dict[str, list[ComparisonRow]]:
        return {name: list(rows) for name, rows in groupby(self.rows, key=lambda row: row.input)}
