"""First fit, the sweep, the skyline and the repair keep every constraint but the capacities."""

import dataclasses

import numpy as np
import pytest

import memplan
from benchmarks.generators import tight, training
from memplan.core.solvers.greedy import largest_first
from memplan.core.solvers.native import Effort, Instance, Repair, Skyline, Stop
from tests.oracle import planted_problem, random_problem


def instances():
    for seed in range(120):
        for document in (random_problem(seed), planted_problem(seed, steps=30)):
            instance = Instance(memplan.load(document))
            if instance.colliding_pins() is None:
                yield seed, instance


def is_valid(instance, plan):
    banks = tuple(dataclasses.replace(bank, capacity=None) for bank in instance.problem.banks)
    problem = dataclasses.replace(instance.problem, banks=banks)
    return memplan.verify(problem, memplan.Plan.of(problem, plan.bank, plan.offset)).valid


def of_rows(rows):
    return Instance(memplan.Problem.from_arrays(*np.array(rows).T))


def test_plans_are_valid_and_repair_never_raises_an_overflow():
    for seed, instance in instances():
        capacities = instance.capacities
        skyline = Skyline(instance, Effort(), seed)
        plans = [instance.sweep(capacities, seed, Effort())]
        for power in (0, 1):
            plans.append(skyline.run(capacities, power, Effort()))
            skyline.reweigh(4)
        fitted = instance.first_fit(capacities, largest_first(instance.problem), Effort())
        for plan in [*plans, *filter(None, [fitted])]:
            assert is_valid(instance, plan), seed
        repaired = Repair(instance, seed).run(capacities, plans[0], Effort(1))
        assert is_valid(instance, repaired), seed
        for after, *limits in zip(repaired.peaks, plans[0].peaks, capacities, strict=True):
            assert after <= max(limits), seed


@pytest.mark.parametrize("seed", range(6))
def test_a_stopped_skyline_still_gives_a_valid_plan(seed):
    instance = Instance(memplan.load(planted_problem(seed, steps=600)))
    stop = Stop()
    stop.request()
    plan = Skyline(instance, Effort()).run(instance.capacities, 0.3, Effort(stop=stop))
    assert is_valid(instance, plan)


def test_the_skyline_nests_a_training_trace():
    instance = of_rows(training(0, 5000))
    plan = Skyline(instance, Effort()).run(instance.capacities, 0.3, Effort())
    assert plan.peaks[0] <= 1.001 * instance.live_bound(1)


def test_the_sweep_settles_a_chain():
    sizes = np.random.default_rng(0).integers(1, 10_000, 5000)
    instance = of_rows([(step, step + 2, size) for step, size in enumerate(sizes)])
    least = int((sizes[1:] + sizes[:-1]).max())
    assert instance.sweep((least,), 0, Effort()).peaks == (least,)


def test_repair_closes_most_of_the_gap():
    instance = of_rows(tight(2))
    start = Skyline(instance, Effort()).run((1024,), 0.3, Effort())
    repaired = Repair(instance, 0).run((1024,), start, Effort(200))
    assert repaired.peaks[0] - 1024 < (start.peaks[0] - 1024) / 2
