"""Runs CP-SAT on one question, and reads what its status proves."""

from __future__ import annotations

import math

from ortools.sat.python import cp_model

from memplan.core.problem import Problem
from memplan.core.solvers.cpsat.model import OutOfTime, PackingModel
from memplan.core.solvers.cpsat.question import LARGEST_TRUSTED, Question
from memplan.core.solvers.native import Effort
from memplan.core.solvers.portfolio import TaskResult
from memplan.core.solvers.state import with_capacity, within

_WORK_PER_DETERMINISTIC_SECOND = 10_000
_WORK_PER_RECTANGLE = 0.1
_MOST_PRESOLVED = 1500  # rectangles


class Answerer:
    def __init__(self, problem: Problem, grain: int, seed: int) -> None:
        self._problem = problem
        self._grain = grain
        self._solver = cp_model.CpSolver()
        parameters = self._solver.parameters
        parameters.random_seed = seed % 2**31
        parameters.num_workers = 1  # several would give different plans from run to run
        parameters.absolute_gap_limit = 0  # or a large optimum ends a few bytes high
        parameters.catch_sigint_signal = False
        parameters.symmetry_level = 0  # equal buffers can make that detection throw
        if len(problem.rectangles) > _MOST_PRESOLVED:
            # These phases would take gigabytes, and look at the clock only after many seconds.
            parameters.cp_model_presolve = False
            parameters.cp_model_probing_level = 0
            parameters.linearization_level = 0
        self.finished = False  # asking again would bring nothing new

    def stop(self) -> None:
        self._solver.stop_search()

    def answer(self, question: Question, effort: Effort) -> TaskResult:
        problem, grain, solver = self._problem, self._grain, self._solver
        effort.spend(1 + _WORK_PER_RECTANGLE * len(problem.rectangles))
        low = [-(-each // grain) * grain for each in question.low]
        if not within(low, question.high):
            self.finished = True
            return _proof(question, None)
        try:
            model = PackingModel(
                problem, grain, low, question.high, effort.stop, region=question.region
            )
        except OutOfTime:
            return TaskResult()
        if question.region:
            solver.parameters.cp_model_probing_level = 0  # it would take all of so short a task
        traffic = _Traffic(problem) if question.traffic else None
        objective = _add_objective(model, question, traffic)
        if question.hint is not None:
            model.hint(question.hint)
        solver.parameters.max_deterministic_time = effort.limit / _WORK_PER_DETERMINISTIC_SECOND
        solver.parameters.max_time_in_seconds = effort.stop.seconds_left
        status = solver.solve(model.model)
        effort.spend(solver.deterministic_time * _WORK_PER_DETERMINISTIC_SECOND)

        self.finished = status not in (cp_model.FEASIBLE, cp_model.UNKNOWN)
        trusted = traffic is None or traffic.exact
        if status == cp_model.INFEASIBLE and trusted:
            return _proof(question, None)
        if status not in (cp_model.OPTIMAL, cp_model.FEASIBLE):
            return TaskResult()
        plan = model.read(solver)
        if not trusted:
            return TaskResult(plan)
        if objective is not None and status == cp_model.OPTIMAL:
            least = solver.value(objective)
        elif objective is not None and solver.best_objective_bound > 0:
            least = math.floor(solver.best_objective_bound)
        else:
            return TaskResult(plan)
        proof = _proof(question, least * model.scale if traffic is None else traffic.cost(least))
        return TaskResult(plan, proof.refuted, proof.least)


class _Traffic:
    """What each buffer's traffic costs in each bank, above the least, in small enough units."""

    def __init__(self, problem: Problem) -> None:
        costs, moved = problem.costs, problem.bytes_moved.tolist()
        self._floor = sum(moved) * min(costs)
        extra = [cost - min(costs) for cost in costs]
        exact_unit = max(1, math.gcd(*moved) * math.gcd(*extra))
        self._unit = exact_unit * (1 + sum(moved) * sum(extra) // exact_unit // LARGEST_TRUSTED)
        self.exact = self._unit == exact_unit  # else the prices are rounded, and prove nothing
        self.prices = [[each * cost // self._unit for cost in extra] for each in moved]

    def units(self, cost: int) -> int:
        return (cost - self._floor) // self._unit

    def cost(self, units: int) -> int:
        return self._floor + units * self._unit


def _add_objective(
    model: PackingModel, question: Question, traffic: _Traffic | None
) -> cp_model.LinearExprT | None:
    scale = model.scale
    model.model.add(cp_model.LinearExpr.sum(model.peaks) >= -(-question.least_sum // scale))
    objective: cp_model.LinearExprT
    if traffic is not None:
        objective = model.price_banks(traffic.prices)
        model.model.add(objective <= traffic.units(question.most_total))
    elif question.weights is not None:
        objective = cp_model.LinearExpr.weighted_sum(model.peaks, question.weights)
        model.model.add(objective >= -(-question.least_total // scale))
        model.model.add(objective <= question.most_total // scale)
    elif question.bank is not None:
        objective = model.peaks[question.bank]
    else:
        return None
    model.model.minimize(objective)
    return objective


def _proof(question: Question, least: int | None) -> TaskResult:
    """Turn a bound on the question's objective, or None for no solution, into a result."""
    if question.weights is not None or question.traffic:
        return TaskResult(least=question.most_total + 1 if least is None else least)
    if least is None or question.bank is None:
        return TaskResult(refuted=question.high)
    return TaskResult(refuted=with_capacity(question.high, question.bank, least - 1))
