"""What `compare` finds: one row for each input and method, and a summary for each method."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from itertools import groupby
from statistics import fmean
from typing import Literal

from memplan.core.plan import Plan
from memplan.core.verdict import Verdict
from memplan.graph.layout import Layout

OWN_METHOD = "memplan"
NO_PLAN = "found no plan"
NOT_GIVEN = "no plan was given"
BREAKS_A_RULE = "its plan breaks a rule"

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
    gap: float | None = None  # `excess` as a percentage of `score_bound`
    peaks: tuple[int, ...] = ()  # one for each bank
    objective: tuple[int, ...] = ()  # what rows are ranked by, as in a result
    reason: str | None = None
    plan: Plan | None = field(default=None, repr=False, compare=False)
    overflow: Mapping[str, int] = field(default_factory=dict)  # bytes past each bank's capacity
    traffic: tuple[int, ...] = ()  # if that is the objective, each bank's bytes x accesses
    objective_bound: tuple[int, ...] = ()
    arena: int | None = None  # a model's whole arena with this plan
    verdict: Verdict | None = None  # in memplan's own row: whether the model runs with its plan
    _layout: Layout | None = field(default=None, repr=False, compare=False)  # for a picture

    @property
    def valid(self) -> bool:
        return self.status in ("optimal", "feasible")

    @property
    def failed(self) -> bool:
        """Whether the method was tried and gave no sound plan."""
        return self.score is None and self.reason != NOT_GIVEN

    @property
    def score(self) -> int | None:
        """The objective as one number. Under `spill`, that is the sum of the peaks."""
        return sum(self.objective) if self.objective else None

    @property
    def score_bound(self) -> int:
        return sum(self.objective_bound) if self.objective_bound else self.lower_bound

    @property
    def excess(self) -> int | None:
        """By how much the objective passes its bound: under `spill`, in the last bank that does."""
        if not self.objective:
            return None
        pairs = zip(self.objective, self.objective_bound or (self.lower_bound,), strict=False)
        return next((max(value - bound, 0) for value, bound in pairs if value != bound), 0)


@dataclass(frozen=True)
class MethodSummary:
    """How one method did over all inputs.

    Gaps are percentages, and count its plans that are too large as well. They are `None` if it
    failed on an input that is not infeasible, since the rest would flatter it.
    """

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
    """What `compare` returns. The rows follow the inputs, with memplan's first for each."""

    rows: tuple[ComparisonRow, ...]
    summary: tuple[MethodSummary, ...]
    interrupted: bool = False
    added_methods: tuple[str, ...] = ()  # those that the user added

    def by_input(self) -> dict[str, list[ComparisonRow]]:
        return {name: list(rows) for name, rows in groupby(self.rows, key=lambda row: row.input)}


def summarise(rows: Sequence[ComparisonRow]) -> tuple[MethodSummary, ...]:
    """Summarise each method. memplan comes first, then the rest by inputs planned and by gap."""
    best = {row.input: row.objective for row in rows if row.method == OWN_METHOD}
    infeasible = {row.input for row in rows if row.status == "infeasible"}
    methods: dict[str, list[ComparisonRow]] = {}
    for row in rows:
        methods.setdefault(row.method, []).append(row)
    summaries = []
    for method, own in methods.items():
        planned = [row for row in own if row.valid]
        failed = any(row.failed and row.input not in infeasible for row in own)
        gaps = [] if failed else [row.gap for row in own if row.gap is not None]
        times = [row.seconds for row in own if row.seconds is not None]
        summaries.append(
            MethodSummary(
                method=method,
                inputs=len(own),
                planned=len(planned),
                best=sum(row.objective == best[row.input] for row in planned),
                mean_gap=fmean(gaps) if gaps else None,
                worst_gap=max(gaps, default=None),
                seconds=sum(times) if times else None,
                over_capacity=sum(bool(row.overflow) for row in own),
            )
        )
    summaries.sort(
        key=lambda each: (
            each.method != OWN_METHOD,
            -each.planned,
            each.mean_gap is None,
            each.mean_gap or 0,
        )
    )
    return tuple(summaries)
