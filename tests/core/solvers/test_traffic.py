"""The objective traffic, against brute force and planted optima."""

import itertools
import random

import numpy as np
import pytest

import memplan
from benchmarks.generators import SCRATCHPAD_TRAFFIC, scratchpad, tight, training
from memplan.core.objective import Objective
from memplan.core.solvers.greedy import most_accessed_first
from memplan.core.solvers.heuristics import HEURISTICS
from memplan.core.solvers.native import ALL_BANK_PRUNING, BankPrices, BankSearch, Effort, Instance
from tests.oracle import crowded_problem, optimum, random_problem

pytestmark = pytest.mark.filterwarnings("ignore::memplan.MemplanWarning")


def solve(document, **options):
    return memplan.solve(document, objective="traffic", **options)


@pytest.mark.parametrize("solver", ["search", "cpsat"])
@pytest.mark.parametrize("make", [random_problem, crowded_problem])
def test_the_same_optimum_as_brute_force(make, solver):
    provers = set()
    for seed in range(60):
        document = make(seed)
        best = optimum(document, "traffic")
        result = solve(document, solver=solver, work_limit=100_000)
        expected = ("infeasible", ()) if best is None else ("optimal", best)
        assert (result.status, result.objective.value) == expected, seed
        provers.add(result.proved_by)
    assert make is random_problem or provers == {"bound", solver}


def choices_by_cost(problem):
    """Every choice of banks that overfills none, for a problem without pieces or alignments."""
    objective, found = Objective("traffic", problem), []
    capacities = [bank.capacity for bank in problem.banks[:-1]]
    live = [(problem.lower <= t) & (t < problem.upper) for t in range(problem.upper.max())]
    for banks in itertools.product(range(len(problem.banks)), repeat=len(problem)):
        loads = (np.bincount(banks, problem.size * now, len(problem.banks)) for now in live)
        if all((load[:-1] <= capacities).all() for load in loads):
            found.append((objective.of_banks(list(banks))[0], banks))
    return sorted(found)


def test_choices_are_listed_cheapest_first_under_any_pruning():
    for seed in range(12):
        problem = memplan.load(crowded_problem(seed, count=6, plain=True))
        instance, every = Instance(problem), choices_by_cost(problem)
        below = every[min(len(every) - 1, 12)][0]
        prices = BankPrices(instance, instance.capacities)
        prices.improve(below, Effort(1))
        assert prices.bound <= every[0][0]
        for pruning in range(ALL_BANK_PRUNING + 1):
            search, listed = BankSearch(prices, pruning), []
            while (banks := search.next(below, Effort())) is not None:
                listed.append((search.bound, tuple(banks.tolist())))
            assert sorted(listed) == [each for each in every if each[0] < below], (seed, pruning)
            assert search.bound >= below


@pytest.mark.parametrize("solver", ["search", "cpsat"])
def test_values_past_64_bits_are_exact(solver):
    rng, values = random.Random(0), []
    for seed in range(12):
        document = crowded_problem(seed, count=6)
        for buffer in document["buffers"]:
            buffer["accesses"] = 2**50 - rng.randrange(4)
        document["banks"][-1]["cost"] = 2**30
        result = solve(document, solver=solver, work_limit=100_000)
        assert (result.status, result.objective.value) == ("optimal", optimum(document, "traffic"))
        values += result.objective.value
    assert max(values) > 2**64


def test_a_fast_bank_is_filled_better_than_by_the_usual_heuristic():
    problem = memplan.load(scratchpad(0, steps=30))
    objective, most = Objective("traffic", problem), 30 * SCRATCHPAD_TRAFFIC
    usual = memplan.Plan.of(problem, *HEURISTICS["most-accesses-first"](problem))
    results = [
        memplan.solve(problem, objective="traffic", work_limit=200, workers=n) for n in (1, 3)
    ]
    assert objective.shares(usual)[0] < 0.97 * most <= objective.shares(results[0].plan)[0]
    assert results[0].plan.offset.tolist() == results[1].plan.offset.tolist()
    least = 10 * int(problem.bytes_moved.sum()) - 9 * most
    assert 0.998 * least <= results[0].objective.bound[0] <= least


def test_the_cheapest_bank_need_not_be_listed_first():
    banks = [{"id": "far", "cost": 9}, {"id": "near", "capacity": 8, "cost": 1}]
    buffers = [
        {"id": name, "bytes": 8, "first": 0, "last": 0, "accesses": accesses}
        for name, accesses in (("cold", 1), ("hot", 5))
    ]
    result = solve({"banks": banks, "buffers": buffers}, solver="greedy")
    assert (result.plan["hot"].bank, result.plan["cold"].bank) == ("near", "far")
    assert (result.status, result.objective.value) == ("optimal", (40 + 72,))


def test_of_plans_with_equal_traffic_one_with_a_low_peak_is_taken(cases):
    result = memplan.solve(cases / "greedy_n8.csv", objective="traffic")
    assert (result.status, result.peak) == ("optimal", 51)


def test_greedy_fills_the_fast_bank_where_first_fit_is_too_slow():
    banks = [memplan.Bank("fast", 2**22), memplan.Bank("slow")]
    lower, upper, size = np.array(training(0, 42_000)).T
    accesses = (upper - lower) * (1 + size % 1000)  # an order that leaves many holes
    problem = memplan.Problem.from_arrays(lower, upper, size, banks=banks, accesses=accesses)
    instance, order = Instance(problem), most_accessed_first(problem)
    assert instance.first_fit(instance.capacities, order, Effort(200)) is None
    usual = instance.first_fit(instance.capacities, order, Effort(), skip_last_bank=True)
    assert solve(problem, solver="greedy").plan.bank.tolist() == usual.bank.tolist()


@pytest.mark.parametrize("fast", [{"a": 1024}, {"a": 1024, "b": 0}])
def test_nothing_spills_when_everything_fits_the_cheapest_banks(fast):
    buffers = [
        {"id": f"b{row}", "bytes": size, "first": lower, "last": upper - 1}
        for row, (lower, upper, size) in enumerate(tight(4))
    ]
    buffers.append({"id": "far", "bytes": 5, "first": 0, "last": 9, "banks": ["slow"]})
    buffers.append({"id": "large", "bytes": 2000, "first": 0, "last": 9})
    banks = [{"id": name, "capacity": room, "cost": 1} for name, room in fast.items()]
    document = {"banks": [{"id": "slow", "cost": 4}, *banks], "buffers": buffers}
    result = solve(document, work_limit=300)
    assert (result.status, result.banks[0].traffic) == ("optimal", 2005)
