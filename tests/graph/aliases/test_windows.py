"""No step overwrites bytes that it still reads through another window."""

import random
from collections import Counter
from pathlib import Path

import pytest

import memplan
from memplan import Alias, Graph, Step, Tensor
from tests.graph.machine import runs_correctly
from tests.graph.planning.graphs import overlapping, random_graph, transposed

CASES = Path(__file__).parents[2] / "cases" / "faults"


def test_an_input_that_was_built_inside_another_is_a_second_window():
    result = memplan.solve(CASES / "two_windows.json", workers=1)
    assert (result.status, result.peak) == ("optimal", 48)


def test_a_transposed_view_is_a_second_window_though_both_are_listed():
    report = memplan.verify(CASES / "transposed.json", CASES / "transposed.plan.json")
    assert {each.code for each in report.findings} == {"Overlap"}
    assert memplan.solve(CASES / "transposed.json", workers=1).peak == 32


@pytest.mark.parametrize(("second", "peak"), [(8, 8), (4, 12)])
def test_two_slices_of_an_earlier_in_place_result(second, peak):
    sizes = {"x": 8, "r": 8, "a": 8, "b": second, "y": 4}
    graph = Graph(
        [Tensor(name, size, source=name == "x") for name, size in sizes.items()],
        [
            Step("relu", ("x",), ("r",), in_place=(Alias("r", "x"),)),
            Step("cut", ("r",), ("a", "b"), views=(Alias("a", "r"), Alias("b", "r"))),
            Step("add", ("a", "b"), ("y",), in_place=(Alias("y", "a"), Alias("y", "b"))),
        ],
    )
    result = memplan.solve(graph, workers=1)
    assert (result.status, result.peak) == ("optimal", peak)
    assert memplan.verify(graph, dict.fromkeys(sizes, 0)).valid == (peak == 8)


def nudged(chance, graph, start):
    """Move one tensor with its views, most often to where an input of its step starts."""
    step = chance.choice(list(graph.steps.values()))
    name = chance.choice(step.outputs if chance.random() < 0.7 else list(start))
    near = start[chance.choice(step.inputs or list(start))]
    moved = start | {name: max(0, near + chance.choice([0, 0, -1, chance.randint(-6, 6)]))}
    for view in (view for each in graph.steps.values() for view in each.views):
        if chance.random() < 0.98:
            moved[view.output] = moved[view.input] + view.offset
    return moved


def test_the_solver_and_the_verifier_agree_with_a_machine_that_plays_each_byte():
    verdicts = Counter()
    for seed in range(250):
        chance = random.Random(seed)
        graph = random_graph(chance, chance.randint(2, 6), largest=6, aliases=0.9, reach=3)
        graph = overlapping(chance, transposed(chance, graph), often=seed % 3 * 0.3)
        result = memplan.solve(graph, solver="greedy", reorder=seed % 2 == 0)
        start = {each.id: each.offset for each in result.plan.values()}
        assert runs_correctly(graph, start, result.order), seed
        graph = graph.copy(order=result.order)
        for _ in range(12):
            moved = nudged(chance, graph, start)
            valid = runs_correctly(graph, moved, result.order)
            assert memplan.verify(graph, moved).valid == valid, (seed, moved)
            verdicts[valid] += 1
            start = moved if valid else start
    assert min(verdicts.values()) > 500
