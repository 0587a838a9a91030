"""What the solvers hand to the planner."""

from __future__ import annotations

from dataclasses import dataclass

from memplan.core.problem import Ints
from memplan.core.result import Status


@dataclass(frozen=True, eq=False)
class Outcome:
    """A plan that is not verified yet, and what is proved."""

    status: Status
    bank: Ints | None  # this and `offset` are None with no plan
    offset: Ints | None
    bound: tuple[int, ...]  # on the objective
    lower_bound: int  # on the sum of the banks' peaks
    found_by: str | None = None
    proved_by: str | None = None
    reason: str | None = None
    greedy_peaks: tuple[int, ...] | None = None
