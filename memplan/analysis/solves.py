"""Keeps the many solves of a study within its budget."""

from __future__ import annotations

from memplan.core.budget import Budget
from memplan.graph.planning.prepared import Prepared

# The work of copying, preparing and verifying an input, which no solve counts.
_SETUP_WORK_PER_BUFFER = 0.004
_SETUP_WORK_PER_TENSOR = 0.025
_WORK_PER_SECOND = 1000


def pay_for_setup(prepared: Prepared, budget: Budget) -> bool:
    """Charge for solving a copy of the input, or return false if the budget cannot cover that."""
    rate = _SETUP_WORK_PER_BUFFER if prepared.flow is None else _SETUP_WORK_PER_TENSOR
    work = int(rate * len(prepared.objective.problem))
    if budget.spent or min(budget.work_left, budget.seconds_left * _WORK_PER_SECOND) < work:
        return False
    budget.charge(work)
    return True
