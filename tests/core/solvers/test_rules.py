"""Rules between buffers, in every engine."""

import itertools
import random
from dataclasses import replace

import numpy as np
import pytest

import memplan
from benchmarks.generators import BANK_HEIGHTS, ruled, training
from memplan.core.budget import Budget
from memplan.core.solvers.colouring import colour_banks
from memplan.core.solvers.lowering import Contradiction, lower_rules
from memplan.core.solvers.native import Effort, Ejection, Instance, Repair, Skyline
from tests.differential import (
    check_planted_rules,
    check_rules_against_brute_force,
    planted_with_rules,
)

pytestmark = pytest.mark.filterwarnings("ignore::memplan.MemplanWarning")


def in_turn(sizes, rules, banks=1, **columns):
    """Buffers "0", "1" and so on, of which no two are live together."""
    steps, listed = np.arange(len(sizes)), [memplan.Bank(f"m{n}") for n in range(banks)]
    return memplan.Problem.from_arrays(
        steps, steps + 1, sizes, rules=rules, banks=listed, **columns
    )


@pytest.mark.parametrize("solver", ["search", "cpsat"])
def test_the_same_optimum_and_the_same_infeasibility_as_brute_force(solver):
    outcomes = {check_rules_against_brute_force(seed, [solver]) for seed in range(120)}
    assert outcomes == {"optimal under rules", "infeasible under rules"}


def test_a_planted_packing_with_rules_is_never_refuted():
    assert sum(check_planted_rules(seed) == "ruled and found" for seed in range(80)) > 60


def test_each_local_search_keeps_the_rules():
    for seed in range(40):
        problem = planted_with_rules(seed)
        roomy = replace(problem, banks=tuple(replace(b, capacity=None) for b in problem.banks))
        lowering = lower_rules(problem)
        instance, banks = (
            Instance(lowering.problem),
            colour_banks(lowering.problem, Budget(9, None)),
        )
        room = instance.capacities
        start = Skyline(instance.with_tied_banks(banks), Effort()).run(room, -2, Effort())
        plans = [
            start,
            instance.sweep(room, seed, Effort()),
            Repair(instance, seed).run(room, start, Effort(2)),
            Ejection(instance, room, start, Effort(), seed=seed).run(Effort(2)),
        ]
        for plan in filter(None, plans):
            raised = memplan.Plan.of(problem, *lowering.raised(plan.bank, plan.offset))
            assert memplan.verify(roomy, raised), seed


def test_banks_are_coloured_whenever_they_can_be():
    outcomes = set()
    for seed in range(150):
        rng = random.Random(seed)
        pairs = rng.sample(list(itertools.combinations(range(6), 2)), rng.randint(5, 11))
        ties = [(a, b, rng.random() < 0.1) for a, b in pairs]
        rules = {str(row): {"same_bank": [], "other_bank": []} for row in range(6)}
        for a, b, same in ties:
            rules[str(a)]["same_bank" if same else "other_bank"].append(str(b))
        masks = rng.choices([7, 7, 7, 7, 3, 5, 6], k=6)
        problem = replace(in_turn([1] * 6, rules, 3), allowed=np.array(masks, np.uint64))
        valid = [
            banks
            for banks in itertools.product(*([b for b in range(3) if m >> b & 1] for m in masks))
            if all((banks[a] == banks[b]) == same for a, b, same in ties)
        ]
        try:
            assert tuple(colour_banks(problem, Budget(9, None))) in valid, seed
        except Contradiction:
            assert not valid, seed
        outcomes.add(bool(valid))
    assert outcomes == {True, False}


@pytest.mark.parametrize(
    ("problem", "words"),
    [
        (in_turn([8], {"0": {"boundary": 4}}), "'0' crosses no multiple of 4 cannot hold"),
        (in_turn([1, 1], {"0": {"other_bank": ["1"]}}), "'0' and '1' lie in different banks"),
        (in_turn([1, 1], {"0": {"same_offset": ["1"], "apart": ["1"]}}), "share no byte"),
        (
            in_turn(
                [1] * 21, {str(n): {"other_bank": [*map(str, range(n))]} for n in range(21)}, 20
            ),
            "no choice of banks",
        ),
        (
            memplan.Problem.from_arrays(
                [0, 1], [2, 3], [4, 4], rules={"0": {"same_offset": ["1"]}}
            ),
            "'0' and '1' cannot start at the same offset: they are live together",
        ),
    ],
)
def test_a_contradiction_is_infeasible_and_is_named(problem, words):
    result = memplan.solve(problem, solver="greedy")
    assert result.status == "infeasible" and words in result.reason


def test_buffers_that_are_all_apart_are_proved_by_the_bound():
    sizes = list(range(1, 41))
    rules = {str(n): {"apart": [*map(str, range(n))]} for n in range(40)}
    result = memplan.solve(in_turn(sizes, rules), solver="greedy")
    assert (result.status, result.peak) == ("optimal", sum(sizes))


def test_a_boundary_with_nothing_in_common_with_the_alignment_is_refused():
    problem = in_turn([2**29], {"0": {"boundary": 2**29 + 1}}, alignment=2**29 - 1)
    with pytest.raises(memplan.MemplanError, match="powers of two"):
        memplan.solve(problem)


def test_a_hundred_rules_end_near_the_optimum():
    result = memplan.solve(ruled(0), objective="total", solver="search", work_limit=700)
    assert result.peak <= 1.02 * sum(BANK_HEIGHTS)


def test_a_deep_trace_with_a_boundary_on_every_buffer_ends_near_its_bound():
    rules = {str(row): {"boundary": 2**28} for row in range(5000)}
    problem = memplan.Problem.from_arrays(*np.array(training(0, 5000)).T, rules=rules)
    result = memplan.solve(problem, work_limit=300)
    assert result.peak <= 1.02 * result.lower_bound
