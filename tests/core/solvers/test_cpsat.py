"""CP-SAT's model, and its search of neighbourhoods."""

import numpy as np
import pytest
from ortools.sat.python import cp_model

import memplan
from benchmarks.generators import ruled, scratchpad, tight, training
from memplan.core.solvers.cpsat.constraints import Constraints, rectangles_of
from memplan.core.solvers.cpsat.solver import new_solver
from memplan.core.solvers.cpsat.variables import Variables
from memplan.core.solvers.cpsat.warm_start import add_hint
from memplan.core.solvers.native import Assignment


def of_rows(rows):
    return memplan.Problem.from_arrays(*np.array(rows).T)


@pytest.mark.parametrize("name", ["banks_102.json", "ruled_102.json"])
def test_the_model_accepts_a_plan_as_its_hint(cases, name):
    problem = memplan.load(cases / "planted" / name)
    plan = memplan.solve(problem, fit=True).plan
    capacities = [bank.capacity for bank in problem.banks]
    variables = Variables(cp_model.CpModel(), problem, [0, 0, 0], capacities)
    constraints = Constraints(variables)
    constraints.add_placement()
    constraints.add_rules()
    constraints.add_no_overlap(rectangles_of(problem))
    add_hint(variables, Assignment.of(problem, plan.bank, plan.offset))
    solver = new_solver(0)
    solver.parameters.fix_variables_to_their_hinted_value = True
    assert solver.solve(variables.model) == cp_model.OPTIMAL
    assert variables.read(solver).offset.tolist() == plan.offset.tolist()
    assert all(each.name for each in variables.model.proto.variables if each.domain[0] != 1)


def roomy(document):
    del document["banks"][-1]["capacity"]
    return document


@pytest.mark.parametrize(
    ("source", "objective"),
    [
        (lambda: of_rows(tight(0)), "spill"),
        (lambda: roomy(ruled(0, steps=20, rules=30)), "total"),
        (lambda: scratchpad(0, steps=20), "traffic"),
    ],
)
def test_neighbourhoods_improve_on_the_greedy_start_alike_with_any_workers(source, objective):
    options = {"objective": objective, "solver": "cpsat", "work_limit": 300}
    one, two = (memplan.solve(source(), workers=workers, **options) for workers in (1, 2))
    assert one.found_by == "cpsat"
    assert one.plan.offset.tolist() == two.plan.offset.tolist()


def test_a_deep_problem_gets_a_plan_within_the_work_limit():
    result = memplan.solve(of_rows(training(0, 4000)), solver="cpsat", work_limit=300)
    assert result.peak < result.stats.greedy_peaks[0] and result.stats.work < 600
