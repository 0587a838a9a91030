"""Every solver against brute force, over banks, alignment, pins and pieces."""

import pytest

import memplan
from memplan.core.solvers.bounds import BankBounds
from memplan.core.solvers.native import Instance
from tests.differential import check_against_brute_force
from tests.oracle import optimum, random_problem, scaled

pytestmark = pytest.mark.filterwarnings("ignore::memplan.MemplanWarning")


@pytest.mark.parametrize("solver", ["search", "cpsat", "auto"])
def test_the_same_optimum_and_the_same_infeasibility(solver):
    statuses = {check_against_brute_force(seed, [solver]) for seed in range(300)}
    assert statuses == {"optimal", "infeasible"}


def test_equal_buffers_do_not_make_cpsat_throw():
    assert check_against_brute_force(27954, ["cpsat"]) == "optimal"


def test_no_bound_is_above_the_optimum():
    for seed in range(1000, 1400):
        document = random_problem(seed)
        unweighted = {**document, "banks": [{**bank, "weight": 1} for bank in document["banks"]]}
        least_sum = optimum(unweighted, "total")
        if least_sum is None:
            continue
        problem = memplan.load(document)
        instance = Instance(problem)
        assert BankBounds(instance).overfull(instance.capacities) is None, seed
        for kind in ("spill", "total"):
            result = memplan.solve(problem, objective=kind, solver="search", work_limit=seed % 3)
            assert result.lower_bound <= least_sum[0], seed
            assert result.objective.bound <= optimum(document, kind), seed


def unaligned(document):
    def plain(items):
        return [{**item, "alignment": None} for item in items]

    return {**document, "banks": plain(document["banks"]), "buffers": plain(document["buffers"])}


@pytest.mark.parametrize("solver", ["search", "cpsat"])
def test_sizes_near_the_limit_do_not_overflow(solver):
    factor = 2**45 - 1
    for seed in range(2000, 2060):
        document, kind = unaligned(random_problem(seed)), ("spill", "total")[seed % 2]
        small = memplan.solve(memplan.load(document), objective=kind, solver="search")
        large = scaled(document, factor)
        # A lone byte keeps the solvers from dividing the factor out.
        large["buffers"].append({"id": "byte", "bytes": 1, "first": 9, "last": 9})
        result = memplan.solve(memplan.load(large), objective=kind, solver=solver, work_limit=10**5)
        assert result.status == small.status, seed
        if small.peak and all(bank.peak for bank in small.banks):
            assert result.objective.value == tuple(factor * v for v in small.objective.value), seed


def test_a_false_proof_by_cpsat_on_large_numbers_is_not_believed():
    """CP-SAT 9.15 calls this optimum infeasible."""
    unit = 2**32 - 1

    def buffer(name, size, first, last, *pieces, **more):
        keys = ("first", "last", "offset", "bytes")
        own = [dict(zip(keys, (t, t, at * unit, n * unit), strict=True)) for t, at, n in pieces]
        return dict(id=name, bytes=size * unit, first=first, last=last, pieces=own or None, **more)

    buffers = [
        buffer("a", 2, 0, 2, (1, 0, 1), (2, 1, 1)),
        buffer("b", 4, 2, 2, (2, 1, 3), alignment=4),
        buffer("c", 2, 0, 2, fixed_bank="m0", fixed_offset=2 * unit),
        buffer("d", 4, 0, 1, (1, 2, 1)),
        buffer("e", 3, 2, 2),
        {"id": "byte", "bytes": 1, "first": 9, "last": 9},
    ]
    problem = memplan.load({"banks": [{"id": "m0"}, {"id": "m1"}], "buffers": buffers})
    result = memplan.solve(problem, objective="total", solver="cpsat", work_limit=10**5)
    assert (result.status, result.peak) == ("optimal", 10 * unit + 2)


@pytest.mark.parametrize("solver", ["search", "cpsat"])
def test_the_largest_weights_and_sizes_together(solver):
    banks = [{"id": "dear", "weight": 2**30}, {"id": "cheap", "capacity": 2**50, "weight": 3}]
    sizes = (2**49 + 3, 2**49 - 5, 2**49 - 3, 7)
    buffers = [{"id": f"b{size}", "bytes": size, "first": 0, "last": 0} for size in sizes]
    problem = memplan.load({"banks": banks, "buffers": buffers})
    result = memplan.solve(problem, objective="total", solver=solver, work_limit=10**5)
    assert result.status == "optimal"
    assert [bank.peak for bank in result.banks] == [2**49 + 2, 2**50]
