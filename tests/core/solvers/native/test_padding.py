"""The bound and the pruning rule that count the padding of mixed alignments."""

import functools
import random

import pytest

import memplan
from benchmarks.generators import aligned
from memplan.core.solvers.native import ALL_PRUNING, Effort, Fitting, Instance, Skyline
from tests.oracle import optimum, padded_problem

WITHOUT_PADDING = ALL_PRUNING & ~32


def lowest_stack(blocks):
    @functools.cache
    def height(rest):
        tops = (-(-height(rest - {i}) // blocks[i][1]) * blocks[i][1] + blocks[i][0] for i in rest)
        return min(tops, default=0)

    return height(frozenset(range(len(blocks))))


def test_the_bound_is_never_above_the_lowest_stack_and_mostly_meets_it():
    met = 0
    for seed in range(60):
        rng = random.Random(seed)
        steps = rng.choice(((1, 4, 16, 64, 128), (1, 2, 3, 5), (1, 8, 4096), (7, 96, 100)))
        blocks = [(rng.randint(1, 500), rng.choice(steps)) for _ in range(8)]
        sizes, alignments = zip(*blocks, strict=True)
        problem = memplan.Problem.from_arrays([0] * 8, [1] * 8, sizes, alignment=alignments)
        bound, least = Instance(problem).padded_bound(Effort()), lowest_stack(blocks)
        assert bound <= least, seed
        met += bound == least
    assert met >= 20


@pytest.mark.filterwarnings("ignore::memplan.MemplanWarning")
def test_the_search_agrees_with_brute_force_with_and_without_the_rule():
    for seed in range(120):
        document = padded_problem(seed)
        if (least := optimum(document, "spill")) is None:
            continue
        instance = Instance(memplan.load(document))
        assert instance.padded_bound(Effort()) <= least[0], seed
        start = Skyline(instance, Effort()).run((0,), -2, Effort())
        for rules in (ALL_PRUNING, WITHOUT_PADDING, 32, 32 | seed % 32):
            for capacity, fits in ((least[0], True), (least[0] - 1, False)):
                fitting = Fitting(instance, (capacity,), start, seed=seed, pruning=rules)
                assert fitting.run(Effort()) is fits, (seed, rules)


def test_the_rule_changes_no_optimum_of_larger_problems(monkeypatch):
    problems = [memplan.load(aligned(seed, 10)) for seed in range(8)]
    with_rule = [memplan.solve(each, solver="search", work_limit=5000) for each in problems]
    monkeypatch.setattr(Instance, "padded_bound", lambda *_: 0)
    for problem, result in zip(problems, with_rule, strict=True):
        plain = memplan.solve(problem, solver="search", work_limit=5000)
        assert (result.status, plain.status, result.peak) == ("optimal", "optimal", plain.peak)


def test_twenty_buffers_with_mixed_alignments_are_proved():
    for seed in (1, 3, 4):
        assert memplan.solve(aligned(seed, 20), work_limit=4000).status == "optimal"


def test_the_fullest_step_of_many_buffers_is_stacked_with_little_padding():
    result = memplan.solve(aligned(3, 500), work_limit=600, solver="search")
    assert result.peak < 1.005 * result.lower_bound
