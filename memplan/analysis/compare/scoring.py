"""Verifies any method's plan for one input, and turns it into a row of a comparison."""

from __future__ import annotations

from collections.abc import Collection
from dataclasses import dataclass, replace
from functools import cached_property

from memplan.analysis.compare.result import OWN_METHOD, ComparisonRow
from memplan.analysis.explain.result import count_bytes
from memplan.core.arena_figures import arena_figures, bank_title
from memplan.core.errors import MemplanError
from memplan.core.limits import MAX_SIZE
from memplan.core.plan import Plan
from memplan.core.solvers.heuristics import HEURISTICS
from memplan.graph.layout import Layout
from memplan.graph.planning.prepared import Prepared


@dataclass(frozen=True)
class Scorer:
    name: str
    prepared: Prepared
    drawn: Collection[str] = ()  # the methods whose rows keep a layout, for a picture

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
        self, method: str, plan: Plan | None, seconds: float | None, reason: str = "found no plan"
    ) -> ComparisonRow:
        """Score anyone's plan. `reason` is for a `plan` of `None`."""
        row = ComparisonRow(self.name, method, "unknown", None, 0, seconds, reason=reason)
        if plan is None:
            return row
        try:
            plan, layout = self._verified(method, plan)
        except MemplanError as error:
            return replace(row, status="invalid", reason=error.message)
        details = {} if layout is None else layout.details
        objective, arena, peaks = self.prepared.objective, arena_figures(details), plan.peaks()
        overflow = {
            bank_title(bank, details): peak - self._capacities[bank]
            for bank, peak in zip(plan.bank_ids, peaks, strict=True)
            if peak > self._capacities.get(bank, peak)
        }
        excess = " and ".join(f"{bank!r} by {count_bytes(over)}" for bank, over in overflow.items())
        return replace(
            row,
            status="invalid" if overflow else "feasible",
            peak=sum(peaks),
            peaks=tuple(peaks),
            objective=objective.value(plan),
            reason=f"the plan is sound, but passes the capacity of {excess}" if overflow else None,
            plan=plan,
            overflow=overflow,
            traffic=() if objective.by_peaks else tuple(objective.shares(plan)),
            # A model that is written with a worse plan than its own keeps its own.
            arena=arena.after if arena and (arena.head or 0) >= sum(peaks) else None,
            _layout=layout if method in self.drawn else None,
        )

    def _verified(self, method: str, plan: Plan) -> tuple[Plan, Layout | None]:
        """Return the plan with its sizes and lifetimes, or raise `MemplanError`.

        A layout is costly, so a plan that memplan made itself gets one only if it has a use.
        """
        made_here = method == OWN_METHOD or method in HEURISTICS
        needed = method in self.drawn or self.prepared.runtime is not None
        if made_here and not needed and self._roomy.verify(plan):
            return plan, None
        layout = self._roomy.layout(plan)
        bounded = replace(layout.problem, banks=self.prepared.objective.problem.banks)
        return layout.plan, replace(layout, problem=bounded)
