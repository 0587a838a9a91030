"""What CP-SAT is asked, copied out of the goal so that another thread can read it."""

from __future__ import annotations

from dataclasses import dataclass

from memplan.core.solvers.goals import Goal, Spill, with_capacity
from memplan.core.solvers.native import Assignment, Capacities
from memplan.core.solvers.total import Total

LARGEST_TRUSTED = 2**31 - 1
"""With larger numbers, CP-SAT 9.15 now and then proves what is false. Its plans still count."""


@dataclass(frozen=True)
class Question:
    """Is there a plan with peaks up to `high`? It may minimise a peak, a total or traffic."""

    low: Capacities
    high: Capacities
    least_sum: int
    bank: int | None = None
    weights: tuple[int, ...] | None = None
    least_total: int = 0
    most_total: int = 0
    hint: Assignment | None = None
    traffic: bool = False  # `least_total` and `most_total` then bound the cost of the traffic
    region: bool = False  # the pinned buffers only stand in the way, and count in no peak


def question_of(goal: Goal, *, hinted: bool) -> Question:
    best, floors, least_sum = goal.best, goal.bounds.floors, goal.bounds.total
    if best is None:
        return Question(floors, goal.capacities, least_sum)
    hint = best if hinted else None
    if isinstance(goal, Spill):
        bank = goal.open_bank()
        high = goal.barely_better()
        if hinted:
            high = with_capacity(high, bank, best.peaks[bank])
        low = with_capacity(floors, bank, goal.ideal()[bank])
        return Question(low, high, least_sum, bank=bank, hint=hint)
    most = goal.value(best)[0] - (not hinted)
    if not isinstance(goal, Total):
        return Question(
            floors, goal.capacities, least_sum, None, None, goal.bound[0], most, hint, True
        )
    if most // goal.grain > LARGEST_TRUSTED and max(goal.weights) > 1:
        return Question(floors, goal.barely_better(), least_sum)
    pairs = zip(goal.capacities, goal.weights, strict=True)
    high = tuple(min(capacity, most // weight) for capacity, weight in pairs)
    return Question(floors, high, least_sum, None, tuple(goal.weights), goal.bound[0], most, hint)
