"""`memplan.CpSatModel`, against brute force and on problems too large for CP-SAT alone."""

import itertools
import random

import numpy as np
import pytest
from ortools.sat.python import cp_model

import memplan
from benchmarks.generators import TIGHT_OPTIMUM, banked, tight, training

THREE = memplan.Problem.from_arrays(lower=[0, 1, 2], upper=[2, 3, 4], size=[8, 4, 8])
GRAPH = {
    "tensors": [
        {"id": "x", "bytes": 16, "source": True},
        {"id": "half", "bytes": 8},
        {"id": "y", "bytes": 8, "retain": True},
    ],
    "steps": [
        {"id": "cut", "inputs": ["x"], "outputs": ["half"]}
        | {"views": [{"output": "half", "input": "x", "offset": 8}]},
        {"id": "relu", "inputs": ["half"], "outputs": ["y"]},
    ],
}


def every_plan(problem):
    """Each valid plan, as a bank and an offset for each buffer, with the banks' peaks."""
    rooms, size = [bank.capacity for bank in problem.banks], problem.size.tolist()
    places = [[(b, at) for b, room in enumerate(rooms) for at in range(room - s + 1)] for s in size]
    meeting = [
        (a, b)
        for a, b in itertools.combinations(range(len(size)), 2)
        if problem.lower[a] < problem.upper[b] and problem.lower[b] < problem.upper[a]
    ]
    for plan in itertools.product(*places):
        bank, at = zip(*plan, strict=True)
        if all(bank[a] != bank[b] or not -size[a] < at[a] - at[b] < size[b] for a, b in meeting):
            ends = [[at[r] + size[r] for r in range(3) if bank[r] == b] for b in (0, 1)]
            yield bank, at, [max(each, default=0) for each in ends]


def check_against_brute_force(seed):
    """Random linear additions, stated once over the model's variables and once over numbers."""
    rng, kind = random.Random(seed), ("spill", "total", "traffic")[seed % 3]
    lower, size = rng.choices(range(2), k=3), rng.choices(range(1, 4), k=3)
    banks = [memplan.Bank("m0", rng.randint(2, 5)), memplan.Bank("m1", 7, weight=2)]
    problem = memplan.Problem.from_arrays(
        lower, [t + rng.randint(1, 2) for t in lower], size, banks=banks
    )
    sums = [
        {term: rng.choice((-2, -1, 1, 2)) for term in rng.sample(range(8), 2)} for _ in range(3)
    ]
    limits, with_objective = [rng.randint(-4, 2) for _ in range(2)], seed % 2

    def total(terms, of):
        return sum(factor * of(term) for term, factor in terms.items())

    cp = memplan.CpSatModel(problem, objective=kind)

    def variable(term):
        if term < 6:
            return cp.offset(str(term)) if term < 3 else cp.in_bank(str(term - 3), "m1")
        return cp.peak(f"m{term - 6}")

    for terms, limit in zip(sums, limits, strict=False):
        cp.model.add(total(terms, variable) <= limit)
    if with_objective:
        cp.model.maximize(5 - total(sums[2], variable))
    ranks = {}
    for bank, at, peaks in every_plan(problem):
        number = [*at, *bank, *peaks].__getitem__
        if all(total(terms, number) <= limit for terms, limit in zip(sums, limits, strict=False)):
            traffic = sum(s * (1 + b) for s, b in zip(size, bank, strict=True))
            own = {"spill": peaks[::-1], "total": [peaks[0] + 2 * peaks[1]], "traffic": [traffic]}
            ranks[bank, at] = (total(sums[2], number) * with_objective, *own[kind])
    result = cp.solve(work_limit=20_000)
    assert result.status == ("optimal" if ranks else "infeasible"), seed
    if ranks:
        best = min(ranks.values())
        assert ranks[tuple(result.plan.bank), tuple(result.plan.offset)] == best, seed
        figures = {"added_objective": {"value": 5 - best[0], "bound": 5 - best[0]}}
        assert result.details == (figures if with_objective else {}), seed
    return result.status


def test_the_same_optimum_and_the_same_infeasibility_as_brute_force():
    assert {check_against_brute_force(seed) for seed in range(36)} == {"optimal", "infeasible"}


def test_it_may_be_solved_again_after_more_additions():
    cp = memplan.CpSatModel(THREE)
    assert (cp.solve().status, cp.value(cp.peak("arena"))) == ("optimal", 12)
    cp.model.add(cp.offset("0") >= cp.offset("1") + 2**32)
    result = cp.solve()
    assert (result.status, result.peak, result.lower_bound) == ("optimal", 2**32 + 8, 2**32 + 8)
    cp.model.add(cp.offset("1") >= cp.offset("0"))
    assert cp.solve().status == "infeasible"
    with pytest.raises(memplan.MemplanError, match="no value"):
        cp.value(cp.offset("0"))


@pytest.mark.parametrize("copies", [1, 30])
def test_a_bank_with_no_capacity_has_room_for_a_far_offset(copies):
    steps = np.arange(3 * copies)
    cp = memplan.CpSatModel(memplan.Problem.from_arrays(steps, steps + 2, [8, 4, 8] * copies))
    cp.model.add(cp.offset("0") >= 10**12)
    result = cp.solve(work_limit=2000)
    assert (result.status, result.peak) == ("optimal", 10**12 + 8)


def test_a_proof_covers_a_far_offset_in_a_better_bank():
    banks = [memplan.Bank("near"), memplan.Bank("far")]
    cp = memplan.CpSatModel(memplan.Problem.from_arrays([0], [1], [8], banks=banks))
    cp.model.add(cp.offset("0") >= 2**40).only_enforce_if(cp.in_bank("0", "near"))
    result = cp.solve(work_limit=2000)
    assert (result.status, result.objective.value) == ("optimal", (0, 2**40 + 8))


def test_a_narrowed_domain_holds_in_a_proof():
    cp = memplan.CpSatModel(THREE)
    cp.offset("0").with_domain(cp_model.Domain(16, 40))
    cp.model.maximize(cp.offset("0"))
    result = cp.solve(work_limit=2000)
    assert (result.status, result.plan["0"].offset) == ("optimal", 40)


def test_large_alignments_do_not_overflow_into_a_proof():
    unit = 2**18
    banks = [memplan.Bank("m0", 96 * unit, alignment=unit), memplan.Bank("m1", alignment=unit)]
    sizes = [16 * unit] * 3 + [24 * unit]
    cp = memplan.CpSatModel(memplan.Problem.from_arrays([0] * 4, [1] * 4, sizes, banks=banks))
    cp.model.add(cp.offset("2") >= cp.offset("0") + 3 * unit)
    cp.model.add(cp.offset("1") == cp.offset("2") + 2 * unit)
    result = cp.solve(work_limit=2000)
    assert (result.status, result.objective.value) == ("optimal", (30 * unit, 56 * unit))


def test_a_value_is_that_of_the_plan_or_is_refused():
    banks = [memplan.Bank("tiny", 1), memplan.Bank("big", 99)]
    cp = memplan.CpSatModel(memplan.Problem.from_arrays([0], [1], [8], banks=banks))
    cp.solve()
    asked = cp.in_bank("0", "tiny"), ~cp.in_bank("0", "tiny"), 2 * cp.peak("big") + 1, 7
    assert [cp.value(each) for each in asked] == [0, 1, 17, 7]
    with pytest.raises(memplan.MemplanError, match="newer than the plan"):
        cp.value(cp.model.new_int_var(5, 9, "late"))


def test_the_model_is_whole_and_any_solver_can_take_it():
    cp = memplan.CpSatModel(THREE)
    cp.model.minimize(cp.peak("arena"))
    solver = cp_model.CpSolver()
    solver.parameters.catch_sigint_signal = False
    assert solver.solve(cp.model) == cp_model.OPTIMAL and solver.objective_value == 12


def test_a_tight_problem_stays_near_its_optimum_and_is_repeatable():
    problem = memplan.Problem.from_arrays(*np.array(tight(4)).T)
    first, cp = memplan.solve(problem).plan, memplan.CpSatModel(problem)
    low, *_, high = sorted(first, key=lambda name: first[name].offset)
    cp.model.add(cp.offset(low) >= cp.offset(high) + 64)
    result, again = cp.solve(work_limit=600), cp.solve(work_limit=600, workers=1)
    assert result.plan[low].offset >= result.plan[high].offset + 64
    assert result.peak <= 1.1 * TIGHT_OPTIMUM
    assert again.plan.offset.tolist() == result.plan.offset.tolist()


def test_a_deep_trace_gets_a_plan():
    cp = memplan.CpSatModel(memplan.Problem.from_arrays(*np.array(training(0, 2000)).T))
    cp.model.add(cp.offset("5") == cp.offset("7") + 2**25)
    result = cp.solve(work_limit=2000, fit=True)
    assert result.plan["5"].offset == result.plan["7"].offset + 2**25


def test_a_limit_over_every_buffer_in_a_bank_is_met():
    document = banked(0, steps=25)
    del document["banks"][-1]["capacity"]
    cp = memplan.CpSatModel(document)
    free = [each["id"] for each in document["buffers"] if not each.keys() & {"banks", "fixed_bank"}]
    cp.model.add(sum(cp.in_bank(name, "bank0") for name in free) <= 2)
    plan = cp.solve(work_limit=1500, fit=True).plan
    assert sum(plan[name].bank == "bank0" for name in free) <= 2


def test_a_view_has_its_offset_within_its_storage():
    cp = memplan.CpSatModel(GRAPH)
    cp.model.add(cp.offset("half") == 40)
    result = cp.solve()
    assert (result.status, result.plan["x"].offset, result.order) == (
        "optimal",
        32,
        ("cut", "relu"),
    )


def test_a_proof_about_one_choice_of_aliases_is_no_proof_about_the_graph():
    relu = GRAPH["steps"][1] | {"in_place": [{"output": "y", "input": "half"}]}
    cp = memplan.CpSatModel(GRAPH | {"steps": [GRAPH["steps"][0], relu]})
    cp.model.add(cp.offset("y") >= 64)
    assert cp.solve().status == "feasible"
    cp.model.add(cp.offset("y") != cp.offset("half"))
    result = cp.solve()
    assert result.status == "unknown" and "aliases" in result.reason


@pytest.mark.parametrize(
    ("misuse", "code"),
    [
        (lambda cp: cp.offset("3"), "BufferId"),
        (lambda cp: cp.peak("sram"), "BankId"),
        (lambda cp: cp.solve(capacity=4), "Option"),
        (lambda cp: memplan.CpSatModel(THREE, time_limit=1), "Option"),
        (lambda cp: (cp.model.minimize(0.5 * cp.offset("0")), cp.solve()), "Model"),
        (lambda cp: (cp.model.add(2**60 * cp.offset("0") >= 1), cp.solve()), "Model"),
    ],
)
def test_misuse_is_named(misuse, code):
    with pytest.raises(memplan.MemplanError) as error:
        misuse(memplan.CpSatModel(THREE))
    assert error.value.code == code
