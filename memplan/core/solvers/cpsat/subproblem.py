"""What CP-SAT is given to solve, copied from the search's state for another thread to read."""

from __future__ import annotations

from dataclasses import dataclass

from memplan.core.solvers.native import Assignment, Capacities
from memplan.core.solvers.state import SearchState, SpillState, TotalState, with_capacity

LARGEST_TRUSTED = 2**31 - 1
"""With larger numbers, CP-SAT 9.15 now and then proves what is false. Its plans still count."""

FEW_RECTANGLES = 60
"""CP-SAT may well prove a problem of this size, and order literals mended every stall up to it."""

Obstacles = dict[tuple[int, int, bool], list[list[int]]]
"""Open ranges of offsets that a buffer must avoid, by its row, a bank, and whether they hang.

Those that hang count from the bank's peak, and so come down with it.
"""


@dataclass(frozen=True)
class Subproblem:
    """Find a plan with peaks from `low` to `high`, and minimise at most one cost."""

    low: Capacities
    high: Capacities
    least_sum: int = 0  # of the peaks
    bank: int | None = None  # minimise this bank's peak,
    weights: tuple[int, ...] | None = None  # or this sum of the peaks,
    traffic: bool = False  # or the cost of the traffic
    least: int = 0  # that the sum or the traffic can be
    most: int | None = None
    hint: Assignment | None = None
    obstacles: Obstacles | None = None  # in a neighbourhood, the buffers that are left out


def whole_subproblem(state: SearchState, *, hinted: bool) -> Subproblem:
    """Ask for a plan that beats the best one or, if that is the hint, for one as good at least."""
    best, floors, least_sum = state.best, state.bounds.floors, state.bounds.total
    if best is None:
        return Subproblem(floors, state.capacities, least_sum)
    hint = best if hinted else None
    if isinstance(state, SpillState):
        bank = state.open_bank()
        high = state.barely_better()
        if hinted:
            high = with_capacity(high, bank, best.peaks[bank])
        low = with_capacity(floors, bank, state.ideal()[bank])
        return Subproblem(low, high, least_sum, bank=bank, hint=hint)
    least, most = state.bound[0], state.value(best)[0] - (not hinted)
    if not isinstance(state, TotalState):
        high = state.capacities
        return Subproblem(floors, high, least_sum, traffic=True, least=least, most=most, hint=hint)
    weights = state.weights
    if most // state.grain > LARGEST_TRUSTED and max(weights) > 1:
        return Subproblem(floors, state.barely_better(), least_sum)
    high = tuple(min(room, most // w) for room, w in zip(state.capacities, weights, strict=True))
    return Subproblem(floors, high, least_sum, weights=weights, least=least, most=most, hint=hint)
