"""The least capacities with which everything fits."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import replace

from memplan.analysis.explain import edits
from memplan.analysis.explain.edits import Shaped
from memplan.analysis.explain.result import LeastCapacity
from memplan.core.budget import Budget
from memplan.core.options import Options
from memplan.core.plan import Plan
from memplan.core.problem import Bank
from memplan.core.result import Result
from memplan.graph.planning.prepared import Prepared
from memplan.graph.planning.solving import solve_prepared


class CapacitySearch:
    """Finds how far each bank alone must grow, or, if none alone will do, several together."""

    def __init__(self, shaped: Shaped, options: Options) -> None:
        self._shaped = shaped
        self._options = replace(edits.after_shaping(options), objective="spill")
        self._bounded = [bank for bank in shaped.banks if bank.capacity is not None]
        self.needs: list[LeastCapacity] = []
        self.hopeless = not self._bounded  # whether it is proved that no capacity is enough
        self.plan: Plan | None = None  # set if the search finds that the input fits as it is
        self.nearest: tuple[Prepared, Result] | None = None  # the last plan, in its larger banks

    def search(self, budget: Budget) -> None:
        for done, bank in enumerate(self._bounded):
            if budget.spent:
                return
            share = budget.share(1 / (len(self._bounded) - done + (len(self._bounded) > 1)))
            result = self._least(self._shaped.banks, bank, share)
            if len(self._bounded) == 1:
                self.hopeless = result.status == "infeasible"
            if (need := _need(bank, result, alone=True)) is None:
                continue
            if need.needed <= need.capacity:
                self.plan = result.plan
                return
            self.needs.append(need)
        if not self.needs and len(self._bounded) > 1:
            self._grow_together(budget)

    def _grow_together(self, budget: Budget) -> None:
        """Start with unbounded banks, then give each in turn the least capacity that works."""
        banks = {bank.id: replace(bank, capacity=None) for bank in self._shaped.banks}
        needs = []
        start = None
        for done, bank in enumerate(self._bounded):
            share = budget.share(1 / (len(self._bounded) - done))
            result = self._least(list(banks.values()), bank, share, start)
            if (need := _need(bank, result, alone=False)) is None:
                self.hopeless = result.status == "infeasible"
                return
            banks[bank.id] = replace(bank, capacity=max(need.needed, need.capacity))
            needs.append(need)
            start = result.plan
        self.needs = [need for need in needs if need.needed > need.capacity]
        self.plan = None if self.needs else start

    def _least(
        self, banks: Sequence[Bank], bank: Bank, budget: Budget, start: Plan | None = None
    ) -> Result:
        """Minimise one bank by listing it last, since `spill` minimises the last bank first."""
        order = [*(each for each in banks if each.id != bank.id), replace(bank, capacity=None)]
        source = edits.with_bank_order(self._shaped, order)
        prepared = Prepared(source, self._options)
        result = solve_prepared(prepared, budget=budget, start=start)
        if result.peak is not None:
            self.nearest = prepared, result
        return result


def _need(bank: Bank, result: Result, *, alone: bool) -> LeastCapacity | None:
    if result.peak is None:
        return None
    needed, bound = result.objective.value[0], result.objective.bound[0]
    # Several banks are not in their own order here, so the runtime's bytes would lie in another.
    arena = result.verdict.arena if result.verdict and len(result.banks) == 1 else None
    return LeastCapacity(bank.id, bank.capacity or 0, needed, bound, alone, arena)
