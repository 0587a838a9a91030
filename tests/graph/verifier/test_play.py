import random
from collections import Counter

import pytest

from memplan import Alias, Graph, Step, Tensor, solve
from memplan.core.options import Options
from memplan.graph.planning.prepared import Prepared
from memplan.graph.verifier import apart
from tests.graph import solving
from tests.graph.planning.graphs import Reference, plan_of, random_graph


def findings(graph, offsets, order=None):
    plan = plan_of(graph, {name: (0, at) for name, at in offsets.items()}, order or graph.steps)
    return Prepared(graph, Options()).verify(plan).findings


def faults(graph, offsets, order=None):
    return [(each.code, each.buffer, each.other) for each in findings(graph, offsets, order)]


@pytest.mark.parametrize("aliases", [0, 0.8])
def test_it_agrees_with_the_reference_on_plans_near_a_valid_one(aliases):
    verdicts = Counter()
    for seed in range(80):
        chance = random.Random(seed)
        graph = random_graph(chance, chance.randint(2, 7), aliases=aliases)
        result = solving.solve(graph, Options(solver="greedy", reorder=True))
        reference = Reference(graph, result.order)
        where = {each.id: (0, each.offset) for each in result.plan.values()}
        for _ in range(25):
            moved = where | {chance.choice(list(where)): (0, chance.randint(0, result.peak + 2))}
            valid = reference.accepts(moved)
            plan = plan_of(graph, moved, result.order)
            assert Prepared(graph, Options()).verify(plan).valid == valid, (seed, moved)
            quick = apart.surely_apart(graph, plan, result.order)
            assert quick == valid or (aliases and valid), (seed, moved)
            verdicts[valid] += 1
            where = moved if valid else where
    assert min(verdicts[True], verdicts[False]) > 300


def test_the_quick_way_passes_whole_views_and_in_place_steps_only_if_they_are_right():
    passed = 0
    for seed in range(150):
        chance = random.Random(seed)
        graph = random_graph(chance, chance.randint(2, 6), largest=2, aliases=0.9, extras=0.3)
        order, reference = list(graph.steps), Reference(graph, graph.steps)
        where = {each.id: (0, each.offset) for each in solve(graph, solver="greedy").plan.values()}
        for _ in range(10):
            moved = where | {chance.choice(list(where)): chance.choice(list(where.values()))}
            if apart.surely_apart(graph, plan_of(graph, moved, order), order):
                assert reference.accepts(moved), (seed, moved)
                passed += any(step.in_place or step.views for step in graph.steps.values())
    assert passed > 50


def relu(*later, x=None, y_bytes=8):
    tensors = [x or Tensor("x", 8, source=True), Tensor("y", y_bytes, retain=True)]
    return Graph(tensors, [Step("relu", ("x",), ("y",), in_place=(Alias("y", "x"),)), *later])


@pytest.mark.parametrize("offset", [0, 8])
def test_in_place_may_be_taken_or_not(offset):
    assert faults(relu(), {"x": 0, "y": offset}) == []


@pytest.mark.parametrize(
    ("graph", "offset"),
    [
        (relu(), 4),
        (relu(y_bytes=9), 0),
        (relu(Step("again", ("x",))), 0),
        (relu(x=Tensor("x", 8, source=True, retain=True)), 0),
    ],
    ids=["shifted", "larger", "read later", "state"],
)
def test_an_unsafe_overwrite_is_found(graph, offset):
    assert faults(graph, {"x": 0, "y": offset}) == [("Overlap", "x", "y")]


def test_an_overwrite_does_not_hide_an_earlier_one():
    graph = Graph(
        [Tensor("x", 8, source=True), Tensor("tmp", 4), Tensor("y", 8)],
        [
            Step("spoil", scratch=("tmp",)),
            Step("relu", ("x",), ("y",), in_place=(Alias("y", "x"),)),
        ],
    )
    (finding,) = findings(graph, {"x": 0, "tmp": 4, "y": 0})
    assert finding.message == (
        "'tmp' overwrites bytes 4 to 7 of bank 'arena' at step 0 ('spoil'), "
        "while 'x' still needs them"
    )


@pytest.mark.parametrize(("strides", "valid"), [(None, True), ((1, 2), False)])
def test_a_transposed_view_is_another_window(strides, valid):
    square = {"shape": (2, 2), "dtype": "int8"}
    graph = Graph(
        [
            Tensor("x", source=True, **square),
            Tensor("v", strides=strides, **square),
            Tensor("y", **square),
        ],
        [
            Step("view", ("x",), ("v",), views=(Alias("v", "x"),)),
            Step("add", ("x", "v"), ("y",), in_place=(Alias("y", "x"),)),
        ],
    )
    assert (faults(graph, {"x": 0, "v": 0, "y": 0}) == []) == valid
    assert solving.solve(graph, Options()).peak == (4 if valid else 8)


def test_a_view_must_be_where_its_input_is():
    graph = Graph(
        [Tensor("x", 8, source=True), Tensor("v", 4)],
        [Step("slice", ("x",), ("v",), views=(Alias("v", "x", 4),))],
    )
    assert faults(graph, {"x": 16, "v": 20}) == []
    assert faults(graph, {"x": 16, "v": 0}) == [("View", "v", "x")]
    assert faults(graph, {"x": 16}) == [("Missing", "v", None)]


@pytest.mark.parametrize(
    ("order", "step"),
    [("gfh", "g"), ("hfg", "h"), ("fg", "h"), ("fghh", "h"), ("fghz", "z")],
    ids=["input", "after", "missing", "twice", "unknown"],
)
def test_an_illegal_order_is_found(order, step):
    graph = Graph(
        [Tensor("a", 1)],
        [Step("f", outputs=("a",)), Step("g", ("a",)), Step("h", after=("f",))],
    )
    assert [fault[:2] for fault in faults(graph, {"a": 0}, order)] == [("Order", step)]
    assert apart.surely_legal(graph, "fgh") and not apart.surely_legal(graph, order)


def test_a_plan_that_overlaps_everywhere_gets_a_short_report():
    graph = Graph([Tensor(f"t{index}", 4, source=True) for index in range(3000)])
    codes = Counter(code for code, _, _ in faults(graph, dict.fromkeys(graph.tensors, 0)))
    assert codes == {"Overlap": 100, "Truncated": 1}
