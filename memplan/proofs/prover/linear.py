"""OR-Tools' solver of linear programs. It is slow to import, so import this only when needed."""

from __future__ import annotations

from typing import Any

from ortools.linear_solver import pywraplp  # type: ignore[import-untyped]

from memplan.core.budget import Budget

_LONGEST_SECONDS = 3600  # stands for no time limit


def new_program() -> Any:
    return pywraplp.Solver.CreateSolver("GLOP")


def solved(program: Any, budget: Budget) -> bool:
    """Solve within the time that is left, and return whether the optimum was reached."""
    program.SetTimeLimit(int(min(budget.seconds_left, _LONGEST_SECONDS) * 1000) + 1)
    return bool(program.Solve() == pywraplp.Solver.OPTIMAL)
