"""The engines that take a plan apart must put a valid one together."""

import itertools

import numpy as np
import pytest

import memplan
from benchmarks.generators import LONG_OPTIMUM, banked, long_tight
from memplan.core.solvers.native import (
    Assignment,
    BankPrices,
    Effort,
    Ejection,
    Instance,
    Skyline,
    Stitching,
)
from memplan.core.solvers.state import within
from tests.oracle import planted_problem

pytestmark = pytest.mark.filterwarnings("ignore::memplan.MemplanWarning")


def started(document):
    instance = Instance(memplan.load(document))
    return instance, Skyline(instance, Effort()).run(instance.capacities, -2, Effort())


def is_valid(instance, plan):
    problem = instance.problem
    return bool(memplan.verify(problem, memplan.Plan.of(problem, plan.bank, plan.offset)))


def test_ejection_keeps_to_banks_pins_alignments_and_pieces():
    found = 0
    for seed in range(100):
        instance, start = started(planted_problem(seed))
        plan = Ejection(instance, instance.capacities, start, Effort(), seed=seed).run(Effort(3))
        assert plan is None or is_valid(instance, plan), seed
        found += plan is not None and not within(start.peaks, instance.capacities)
    assert found > 30


@pytest.mark.parametrize("last_bank", [{}, {"capacity": 60}])
def test_ejection_gives_only_valid_plans_of_lower_traffic(last_bank):
    lowered = 0
    for seed in range(60):
        document = planted_problem(seed)
        document["banks"].append({"id": "slow", **last_bank})
        instance, start = started(document)
        if within(start.peaks, instance.capacities):
            prices = BankPrices(instance, instance.capacities)
            ejection = Ejection(
                instance, instance.capacities, start, Effort(), seed=1, prices=prices
            )
            if (plan := ejection.run(Effort(1))) is not None:
                moved = instance.problem.bytes_moved
                assert is_valid(instance, plan) and plan.bank @ moved < start.bank @ moved, seed
                lowered += 1
    assert lowered > 10


def test_a_start_whose_buffers_overlap_is_refused():
    instance, start = started(banked(0))
    piled = Assignment.of(instance.problem, start.bank, instance.problem.fixed_offset.clip(0))
    with pytest.raises(ValueError, match="overlap"):
        Ejection(instance, instance.capacities, piled, Effort(), seed=0)


def test_three_banks_with_little_room_get_a_plan(cases):
    result = memplan.solve(cases / "planted" / "banks_no_plan.json", fit=True, work_limit=7000)
    assert result.status == "feasible"


def test_with_no_plan_the_reason_says_how_near_it_came(cases):
    result = memplan.solve(cases / "greedy_n8.csv", solver="greedy", capacity=51)
    needed = result.stats.greedy_peaks[0]
    assert f"{needed} bytes in bank 'arena', which has 51: {needed - 51} too few" in result.reason


def long_problem(seed, steps):
    return memplan.Problem.from_arrays(*np.array(long_tight(seed, steps)).T)


def test_stitching_gives_a_valid_plan_whether_or_not_its_seams_have_closed():
    closed = []
    for seed, work in itertools.product(range(6), (0.5, 5, 40)):
        instance = Instance(long_problem(seed, 250))
        start = Skyline(instance, Effort()).run((LONG_OPTIMUM,), 0, Effort())
        stitching = Stitching(instance, LONG_OPTIMUM, start, Effort(), seed=seed)
        closed.append(stitching.run(Effort(work)))
        plan = stitching.plan(Effort())
        assert is_valid(instance, plan), seed
        assert not closed[-1] or plan.peaks[0] < 1.005 * LONG_OPTIMUM
    assert set(closed) == {True, False}


def test_stretches_side_by_side_give_the_same_plan_with_any_workers():
    problem = long_problem(3, 600)
    results = [memplan.solve(problem, work_limit=700, workers=n) for n in (1, 3)]
    assert results[0].plan.offset.tolist() == results[1].plan.offset.tolist()
    assert results[0].peak < 1.15 * LONG_OPTIMUM < results[0].stats.greedy_peaks[0]
