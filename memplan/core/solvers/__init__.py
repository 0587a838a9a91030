"""The engines that place a problem's buffers, and the portfolio that runs them.

`solve` is the way in. It lowers the rules (`lowering`, `colouring`), takes `bounds` and a `greedy`
plan, and has the `portfolio` run the `subsolvers` until the `state` is settled. Those drive the C++
engines in `native`, and CP-SAT in `cpsat`. `heuristics` has other allocators, for comparison.
"""

from __future__ import annotations

from memplan.core.solvers.greedy import first_fit
from memplan.core.solvers.solve import Outcome, solve_problem

__all__ = ["Outcome", "first_fit", "solve_problem"]
