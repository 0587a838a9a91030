"""One run of CP-SAT: build a subproblem's model, solve it, and read what the status proves."""

from __future__ import annotations

import math

from ortools.sat.python import cp_model

from memplan.core.problem import Problem
from memplan.core.solvers.cpsat.constraints import Constraints, pairs_live_together, rectangles_of
from memplan.core.solvers.cpsat.objective import LinearCost, traffic_cost, weighted_peaks
from memplan.core.solvers.cpsat.subproblem import Subproblem
from memplan.core.solvers.cpsat.variables import Variables
from memplan.core.solvers.cpsat.warm_start import add_hint
from memplan.core.solvers.native import Effort
from memplan.core.solvers.portfolio import TaskResult
from memplan.core.solvers.state import with_capacity, within

# A unit of work is about a millisecond. These were timed on the hard problems.
_WORK_PER_DETERMINISTIC_SECOND = 10_000
_WORK_TO_LOAD, WORK_TO_BUILD = 0.004, 0.026  # for each constraint
_CONFLICTS_IN_A_NEIGHBOURHOOD = 300


def new_solver(seed: int, *, presolve: bool = True) -> cp_model.CpSolver:
    """Set CP-SAT up. Presolve and the linear relaxation would take all of a brief search."""
    solver = cp_model.CpSolver()
    parameters = solver.parameters
    parameters.random_seed = seed % 2**31
    parameters.num_workers = 1  # several would give different plans from run to run
    parameters.absolute_gap_limit = 0  # or a large optimum ends a few bytes high
    parameters.catch_sigint_signal = False
    parameters.symmetry_level = 0  # equal buffers can make that detection throw
    if not presolve:
        parameters.cp_model_presolve = False
        parameters.cp_model_probing_level = 0
        parameters.linearization_level = 0
    return solver


def run(
    solver: cp_model.CpSolver, model: cp_model.CpModel, effort: Effort
) -> cp_model.CpSolverStatus:
    """Solve within the effort, and count the work."""
    solver.parameters.max_deterministic_time = effort.limit / _WORK_PER_DETERMINISTIC_SECOND
    solver.parameters.max_time_in_seconds = effort.stop.seconds_left
    status = solver.solve(model)
    effort.spend(1 + _WORK_TO_LOAD * len(model.proto.constraints))
    effort.spend(solver.deterministic_time * _WORK_PER_DETERMINISTIC_SECOND)
    return status


class SubproblemSolver:
    """Solves one subproblem, with offsets that are multiples of `grain`. Any thread may stop it."""

    def __init__(self, problem: Problem, grain: int, subproblem: Subproblem, seed: int) -> None:
        self._problem, self._grain, self._subproblem = problem, grain, subproblem
        local = subproblem.obstacles is not None
        self._solver = new_solver(seed, presolve=not local)
        if local:
            self._solver.parameters.max_number_of_conflicts = _CONFLICTS_IN_A_NEIGHBOURHOOD
        self.finished = False  # solving it again would bring nothing new
        self.peaks = subproblem.high  # in the solution; obstacles may end above its buffers

    def stop(self) -> None:
        self._solver.stop_search()

    def solve(self, effort: Effort) -> TaskResult:
        subproblem, grain, solver = self._subproblem, self._grain, self._solver
        if not within([-(-each // grain) * grain for each in subproblem.low], subproblem.high):
            self.finished = True
            return self._proof(None)
        variables, cost = self._build()
        effort.spend(WORK_TO_BUILD * len(variables.model.proto.constraints))
        status = run(solver, variables.model, effort)
        self.finished = status not in (cp_model.FEASIBLE, cp_model.UNKNOWN)
        exact = cost is None or cost.exact
        if status == cp_model.INFEASIBLE and exact:
            return self._proof(None)
        if status not in (cp_model.OPTIMAL, cp_model.FEASIBLE):
            return TaskResult()
        plan = variables.read(solver)
        self.peaks = tuple(grain * solver.value(peak) for peak in variables.peak)
        if cost is None or not exact:
            return TaskResult(plan)
        least = solver.value(cost.expression)  # the solver's own figure is a float
        if status != cp_model.OPTIMAL:
            least = math.floor(solver.best_objective_bound)
        proof = self._proof(cost.value(least))
        return TaskResult(plan, proof.refuted, proof.least)

    def _build(self) -> tuple[Variables, LinearCost | None]:
        model, problem, subproblem = cp_model.CpModel(), self._problem, self._subproblem
        variables = Variables(model, problem, subproblem.low, subproblem.high, self._grain)

        constraints = Constraints(variables, subproblem.hint)
        constraints.add_placement()
        constraints.add_rules()
        if subproblem.obstacles is None:
            constraints.add_no_overlap(rectangles_of(problem))
            model.add(sum(variables.peak) >= -(-subproblem.least_sum // self._grain))
        else:
            constraints.add_orders(pairs_live_together(rectangles_of(problem)))
            constraints.add_obstacles(subproblem.obstacles)

        cost = None
        if subproblem.traffic:
            cost = traffic_cost(variables)
        elif subproblem.weights is not None:
            cost = weighted_peaks(variables, subproblem.weights)
        elif subproblem.bank is not None:
            cost = LinearCost(variables.peak[subproblem.bank], self._grain)
        if cost is not None:
            cost.keep_between(model, subproblem.least, subproblem.most)
            model.minimize(cost.expression)
        if subproblem.hint is not None:
            add_hint(variables, subproblem.hint)
        return variables, cost

    def _proof(self, least: int | None) -> TaskResult:
        """Turn a bound on the subproblem's cost, or None for no solution, into a result."""
        subproblem = self._subproblem
        if subproblem.most is not None:
            return TaskResult(least=subproblem.most + 1 if least is None else least)
        if least is None or subproblem.bank is None:
            return TaskResult(refuted=subproblem.high)
        return TaskResult(refuted=with_capacity(subproblem.high, subproblem.bank, least - 1))
