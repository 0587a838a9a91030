"""What a solve, and a check of a plan, return."""

from __future__ import annotations

from collections.abc import Callable, Mapping
from dataclasses import dataclass, field, replace
from typing import Any, Literal

from memplan.core.bound import Bound, Status
from memplan.core.objective import Objective, Value
from memplan.core.options import ObjectiveKind
from memplan.core.plan import Plan
from memplan.core.verdict import Verdict


@dataclass(frozen=True)
class ObjectiveValue:
    """What was minimised, as lists compared from the left. With no plan, `value` is empty."""

    kind: ObjectiveKind
    value: Value
    bound: Value


@dataclass(frozen=True)
class BankUse:
    id: str
    capacity: int | None
    peak: int | None
    traffic: int | None = None  # bytes x accesses, if that is the objective


@dataclass(frozen=True)
class Largest:
    """The greatest value of a dimension that fits the capacities, or `None` if none does.

    For a model that takes only some values, a first one is sought up to 1,024 and among the powers
    of two. The range counts as ended after that many refused values in a row, from 16 to 256.
    """

    dim: str
    value: int | None
    next: Status | Literal["error"]  # at one more; "error" if the model refuses that value


@dataclass(frozen=True)
class Stats:
    """Facts about one run. They may differ between runs, so no plan file holds them."""

    solve_seconds: float = 0.0
    work: int = 0
    greedy_peaks: tuple[int, ...] | None = None  # may overflow the last bank; None with no plan
    interrupted: bool = False


@dataclass(frozen=True)
class Result:
    """The outcome of a solve.

    Attributes:
        status: `"optimal"`, `"feasible"`, `"infeasible"` or `"unknown"`.
        peak: The sum of the banks' peaks, or `None` with no plan.
        lower_bound: A proved bound on that sum.
        objective: What was minimised: its `kind`, `value` and `bound`.
        banks: Each bank's `id`, `capacity` and `peak`, and its `traffic` if that is the objective.
        plan: A `Placement` for each id. It is empty with no plan.
        options: The options that shaped the problem.
        found_by: The engine that found the plan.
        proved_by: What proved the status.
        reason: Why there is no plan.
        notes: Sentences to show beside the figures.
        details: The figures of a runtime or of a flag, as JSON.
        stats: This run's `solve_seconds`, `work` and `greedy_peaks`, and whether it was
            `interrupted`.
        largest: With `largest=`, the `dim`, its `value`, and the status at the `next` value.
        proof: With `proof=`, a certificate as JSON, if one was found.
        verdict: For a TFLite model, whether it runs with this plan, and in how much.
    """

    status: Status
    peak: int | None
    lower_bound: int
    objective: ObjectiveValue
    banks: tuple[BankUse, ...]
    plan: Plan
    options: Mapping[str, Any] = field(default_factory=dict)
    found_by: str | None = None
    proved_by: str | None = None
    reason: str | None = None
    notes: tuple[str, ...] = ()
    details: Mapping[str, Any] = field(default_factory=dict)
    stats: Stats = Stats()
    _picture: Callable[[], str | None] | None = field(default=None, repr=False, compare=False)
    largest: Largest | None = None
    proof: Mapping[str, Any] | None = field(default=None, repr=False)
    verdict: Verdict | None = None

    @classmethod
    def of(cls, plan: Plan | None, objective: Objective, bound: Bound) -> Result:
        """The result for a verified plan, or for none, given what is proved."""
        banks = objective.problem.banks
        peaks = None if plan is None else plan.peaks()
        shares = None if plan is None or objective.by_peaks else objective.shares(plan)
        return cls(
            status="unknown",
            peak=None if peaks is None else sum(peaks),
            lower_bound=0,
            objective=ObjectiveValue(
                objective.kind, () if plan is None else objective.value(plan), ()
            ),
            banks=tuple(
                BankUse(
                    bank.id,
                    bank.capacity,
                    None if peaks is None else peaks[index],
                    None if shares is None else shares[index],
                )
                for index, bank in enumerate(banks)
            ),
            plan=Plan.empty() if plan is None else plan,
        ).under(bound)

    def under(self, bound: Bound) -> Result:
        """The same plan, with the status and the figures that this bound gives it."""
        status = bound.status(None if self.peak is None else self.objective.value, self.peak)
        return replace(
            self,
            status=status,
            lower_bound=bound.bytes,
            objective=replace(self.objective, bound=bound.value),
            proved_by=bound.proved_by if status in ("optimal", "infeasible") else None,
            reason=bound.infeasible or self.reason,
        )

    @property
    def bound(self) -> Bound:
        """What this result proves about every plan."""
        infeasible = (self.reason or "no plan exists") if self.status == "infeasible" else None
        return Bound(self.objective.bound, self.lower_bound, self.proved_by or "bound", infeasible)

    @property
    def order(self) -> tuple[str, ...] | None:
        """For a graph, the ids of the steps in the order that the plan needs."""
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
    """What the verifier found. True when the plan is valid.

    Attributes:
        findings: The faults, each with a `code`, a `buffer`, an `other` and a `message`.
        proved: What an accepted certificate shows.
        verdict: For a TFLite model, whether it runs with the plan, and in how much.
        recorded: The options that applied only because the plan recorded them.
    """

    findings: tuple[Finding, ...] = ()
    proved: str | None = None
    verdict: Verdict | None = None
    recorded: Mapping[str, Any] = field(default_factory=dict)

    @property
    def valid(self) -> bool:
        return not self.findings

    def __bool__(self) -> bool:
        return self.valid
