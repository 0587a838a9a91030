"""The engines that place a problem's buffers, and the portfolio that runs them."""

from __future__ import annotations

from memplan.core.solvers.greedy import first_fit
from memplan.core.solvers.portfolio import solve_problem

__all__ = ["first_fit", "solve_problem"]
