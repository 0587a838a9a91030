"""Verifies any method's plan for one input, and turns it into a row of a comparison."""

from __future__ import annotations

from dataclasses import dataclass, replace
from functools import cached_property

from memplan.core.arena_figures import arena_figures, bank_title
from memplan.core.comparison import ComparisonRow
from memplan.core.explanation import count_bytes
from memplan.core.limits import MAX_SIZE
from memplan.core.plan import Plan
from memplan.errors import MemplanError
from memplan.planner import Prepared


@dataclass(frozen=True)
class Scorer:
    name: str
    prepared: Prepared

    @cached_property
    def _capacities(self) -> dict[str, int]:
        banks = self.prepared.objective.problem.banks
        return {bank.id: bank.capacity for bank in banks if bank.capacity is not None}

    @cached_property
    def _roomy(self) -> Prepared:
        """The same input with room for any plan, so that only other faults make one invalid."""
        if not self._capacities:
            return self.prepared
        return self.prepared.under(capacity=None, bank=dict.fromkeys(self._capacities, MAX_SIZE))

    def row(
        self,
        method: str,
        plan: Plan | None,
        seconds: float | None,
        reason: str = "found no plan",
        *,
        drawn: bool = True,
    ) -> ComparisonRow:
        """`reason` is for a `plan` of `None`. A row that is never `drawn` keeps no layout."""
        row = ComparisonRow(self.name, method, "unknown", None, 0, seconds, reason=reason)
        if plan is None:
            return row
        try:
            layout = self._roomy.layout(plan)
        except MemplanError as error:
            return replace(row, status="invalid", reason=error.message)
        objective, plan, arena = self.prepared.objective, layout.plan, arena_figures(layout.details)
        peaks = tuple(plan.peaks())
        overflow = {
            bank_title(bank, layout.details): peak - self._capacities[bank]
            for bank, peak in zip(plan.bank_ids, peaks, strict=True)
            if peak > self._capacities.get(bank, peak)
        }
        excess = " and ".join(f"{bank!r} by {count_bytes(over)}" for bank, over in overflow.items())
        bounded = replace(layout.problem, banks=objective.problem.banks)
        return replace(
            row,
            status="invalid" if overflow else "feasible",
            peak=sum(peaks),
            peaks=peaks,
            objective=objective.value(plan),
            reason=f"the plan is sound, but passes the capacity of {excess}" if overflow else None,
            plan=plan,
            overflow=overflow,
            traffic=() if objective.by_peaks else tuple(objective.shares(plan)),
            # A model that is written with a worse plan than its own keeps its own.
            arena=arena.after if arena and (arena.head or 0) >= sum(peaks) else None,
            _layout=replace(layout, problem=bounded) if drawn else None,
        )
