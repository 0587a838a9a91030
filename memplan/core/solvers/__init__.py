"""The engines that place a problem's buffers, and the portfolio that runs them."""

from __future__ import annotations

from memplan.core.solvers.greedy import first_fit
from memplan.core.solvers.outcome import Outcome
from memplan.core.solvers.solve import solve_problem

__all__ = ["Outcome", "first_fit", "solve_problem"]
