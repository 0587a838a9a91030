"""What CP-SAT is asked, copied out of the state so that another thread can read it."""

from __future__ import annotations

from dataclasses import dataclass

from memplan.core.solvers.native import Assignment, Capacities
from memplan.core.solvers.state import SearchState, SpillState, TotalState, with_capacity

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


def question_of(state: SearchState, *, hinted: bool) -> Question:
    best, floors, least_sum = state.best, state.bounds.floors, state.bounds.total
    if best is None:
        return Question(floors, state.capacities, least_sum)
    hint = best if hinted else None
    if isinstance(state, SpillState):
        bank = state.open_bank()
        high = state.barely_better()
        if hinted:
            high = with_capacity(high, bank, best.peaks[bank])
        low = with_capacity(floors, bank, state.ideal()[bank])
        return Question(low, high, least_sum, bank=bank, hint=hint)
    most = state.value(best)[0] - (not hinted)
    if not isinstance(state, TotalState):
        return Question(
            floors, state.capacities, least_sum, None, None, state.bound[0], most, hint, True
        )
    if most // state.grain > LARGEST_TRUSTED and max(state.weights) > 1:
        return Question(floors, state.barely_better(), least_sum)
    pairs = zip(state.capacities, state.weights, strict=True)
    high = tuple(min(capacity, most // weight) for capacity, weight in pairs)
    return Question(floors, high, least_sum, None, tuple(state.weights), state.bound[0], most, hint)
