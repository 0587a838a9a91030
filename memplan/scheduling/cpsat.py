"""Running CP-SAT within a budget, so that it repeats itself and Ctrl-C stops it."""

from __future__ import annotations

import math
from concurrent.futures import ThreadPoolExecutor, wait
from typing import TYPE_CHECKING, NamedTuple

from memplan.core.budget import Budget
from memplan.core.errors import InternalError

if TYPE_CHECKING:
    from ortools.sat.python import cp_model

# These two make a unit of work about a millisecond, on the models of random graphs.
_WORK_PER_DETERMINISTIC_SECOND = 6000
_WORK_PER_VARIABLE = 0.05
_POLL_SECONDS = 0.02
_EXACT_FLOATS = 2**53


class Minimum(NamedTuple):
    solver: cp_model.CpSolver | None  # holds the best solution, if there is one
    bound: int  # no solution is below it
    proved: bool  # the solution is the best, or there is none


def minimise(
    model: cp_model.CpModel, objective: cp_model.LinearExprT, budget: Budget, seed: int
) -> Minimum:
    """Minimise an objective that is never negative."""
    from ortools.sat.python import cp_model

    budget.charge(1 + _WORK_PER_VARIABLE * len(model.proto.variables))
    model.minimize(objective)
    solver = cp_model.CpSolver()
    parameters = solver.parameters
    parameters.random_seed = seed % 2**31
    parameters.num_workers = 1  # several would give different schedules from run to run
    parameters.linearization_level = 2
    parameters.absolute_gap_limit = 0  # or a large optimum ends a few bytes high
    parameters.catch_sigint_signal = False
    parameters.symmetry_level = 0  # equal tensors can make that detection throw
    parameters.max_time_in_seconds = budget.seconds_left
    parameters.max_deterministic_time = budget.work_left / _WORK_PER_DETERMINISTIC_SECOND
    with ThreadPoolExecutor(1, "memplan") as pool:
        future = pool.submit(solver.solve, model)
        while not future.done():
            try:
                if budget.interrupted or not budget.seconds_left:
                    solver.stop_search()  # again and again, as one sent too early is lost
                wait([future], _POLL_SECONDS)
            except KeyboardInterrupt:
                budget.interrupt()
    status = future.result()
    if status == cp_model.MODEL_INVALID:
        raise InternalError(f"CP-SAT refuses the model of a schedule: {model.validate()}")
    budget.charge(solver.deterministic_time * _WORK_PER_DETERMINISTIC_SECOND)
    if status == cp_model.OPTIMAL:
        return Minimum(solver, solver.value(objective), proved=True)
    bound = solver.best_objective_bound
    return Minimum(
        solver if status == cp_model.FEASIBLE else None,
        math.floor(bound) if 0 < bound < _EXACT_FLOATS else 0,
        proved=status == cp_model.INFEASIBLE,
    )
