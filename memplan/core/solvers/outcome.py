"""What the solvers hand to the planner."""

from __future__ import annotations

from dataclasses import dataclass

from memplan.core.bound import Bound
from memplan.core.plan import Plan


@dataclass(frozen=True, eq=False)
class Outcome:
    """The best plan found, which is not verified yet, and what is proved about all plans."""

    plan: Plan | None
    bound: Bound
    found_by: str | None = None
    greedy_peaks: tuple[int, ...] | None = None
    shortfall: str | None = None  # with neither a plan nor a proof, how near the search came
