"""Runs the engines on one problem."""

from __future__ import annotations

from memplan.analysis.bounds import BankBounds
from memplan.core.budget import Budget
from memplan.core.options import Options
from memplan.core.problem import Problem
from memplan.core.result import ProgressCallback, objective_value
from memplan.kernel import Effort, Instance
from memplan.solvers.greedy import largest_first
from memplan.solvers.outcome import Outcome


def solve_problem(
    problem: Problem, options: Options, budget: Budget, on_progress: ProgressCallback | None = None
) -> Outcome:
    instance = Instance(problem)
    bounds = BankBounds(instance)
    kind = options.objective
    least = bounds.total if len(problem.banks) == 1 else None
    bound = objective_value(kind, problem.banks, [least] if least else bounds.floors)
    if instance.colliding_pins() or bounds.overfull(instance.capacities) is not None:
        return Outcome("infeasible", None, None, bound, bounds.total, reason="it does not fit")
    greedy = best = instance.first_fit(largest_first(problem), Effort())
    proved = best is not None and objective_value(kind, problem.banks, best.peaks) == bound
    if not proved and options.solver != "greedy" and len(problem) < 500:
        from ortools.sat.python import cp_model

        from memplan.solvers.cpsat.model import PackingModel

        horizon = int((problem.size + problem.alignment * 64).sum() + problem.fixed_offset.max() + 1)
        model = PackingModel(problem, 1, bounds.floors, [min(c, horizon) for c in instance.capacities])
        model.model.add(sum(model.peaks) >= bounds.total)
        for goal in objective_value(kind, problem.banks, model.peaks):
            model.model.minimize(goal)
            solver = cp_model.CpSolver()
            solver.parameters.num_workers = 1
            solver.parameters.absolute_gap_limit = 0
            solver.parameters.max_time_in_seconds = min(budget.seconds_left, 3)
            status = solver.solve(model.model)
            if status == cp_model.INFEASIBLE:
                return Outcome("infeasible", None, None, bound, bounds.total, reason="no plan fits")
            proved = status == cp_model.OPTIMAL
            if not proved:
                break
            best = model.read(solver)
            model.model.add(goal == solver.value(goal))
    if best is None:
        return Outcome("unknown", None, None, bound, bounds.total)
    if proved:
        bound = objective_value(kind, problem.banks, best.peaks)
    return Outcome(
        "optimal" if proved else "feasible",
        best.bank,
        best.offset,
        bound,
        best.peaks[0] if proved and least is not None else bounds.total,
        "greedy" if best is greedy else "cpsat",
        "cpsat" if proved else None,
        greedy_peaks=greedy and greedy.peaks,
    )
