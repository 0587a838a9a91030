import copy
import pickle

import numpy as np
import pytest

import memplan
from memplan import Alias, Bank, Graph, Step, Tensor
from tests.graph.editing.support import diamond, refused


@pytest.fixture
def graph():
    return diamond()


def test_tensors_know_their_ports(graph):
    assert graph.producer("a") == ("mm", 0)
    assert graph.producer("x") is None
    assert graph.consumers("a") == (("act", 0), ("sum", 1))
    assert graph.find_consumer("a", "Add") == ("sum", 1)
    assert graph.find_consumer("a", "add", port=0) is None
    assert (graph.inputs, graph.outputs) == (("x",), ("y",))


def test_a_built_graph_is_planned(graph):
    graph.add_state("cache", 100)
    assert memplan.solve(graph, workers=1).peak == 3 * 64 + 100


def test_outputs_and_scratch_can_be_given_whole(graph):
    made = graph.add_step("f", ["y"], [Tensor("z", 5)], scratch=[Tensor("t", 3)])
    assert made == ("z",)
    assert graph.producer("t") is None
    graph.validate()


def test_numpy_values_and_lists_become_plain(graph):
    graph.add_tensor("n", np.int64(16), shape=np.array([2, 2]), dtype="f32", source=True)
    assert graph.tensors["n"] == Tensor("n", 16, (2, 2), "f32", source=True)
    assert type(graph.tensors["n"].shape[0]) is int


def test_connect_undoes_disconnect(graph):
    assert graph.disconnect("sum", 0) == "b"
    assert graph.consumers("a")[1] == ("sum", 0)
    assert graph.connect("sum", "b", 0) == 0
    assert graph == diamond()


def test_an_alias_follows_a_replaced_input_and_goes_with_a_disconnected_one(graph):
    graph.update_step("act", in_place=[Alias("b", "a")])
    assert graph.replace_input("act", 0, "x") == "a"
    assert graph.steps["act"].in_place == (Alias("b", "x"),)
    graph.disconnect("act", 0)
    assert graph.steps["act"].in_place == ()


def test_replacing_keeps_the_id_the_place_and_the_constraints(graph):
    graph.add_step("log", [], [], after=["sum"])
    graph.update_step("sum", after=["mm"])
    left = graph.replace_step("sum", Step("new", ["w", "x"], op="fma"), inputs={1: 1})
    assert left == (("b",), ())
    assert graph.steps["sum"] == Step("sum", ["w", "a", "x"], ["y"], op="fma", after=["mm"])
    assert list(graph.steps) == ["mm", "act", "sum", "log"]
    assert graph.steps["log"].after == ("sum",)
    assert graph.replace_step("sum", Step("sink"), outputs={}).outputs == ("y",)
    with refused("UnscheduledTensor", "'y'"):
        graph.validate()


def test_removing_a_step_hands_on_its_constraints(graph):
    graph.add_step("one", [], [Tensor("unread", 1)], after=["mm"], scratch=[Tensor("t", 1)])
    graph.add_step("two", [], [], after=["one"])
    assert graph.remove_step("one") == ()
    assert graph.steps["two"].after == ("mm",)
    assert graph.tensors == diamond().tensors
    assert graph.remove_step("act") == ("b",)


def test_a_clone_recomputes_a_value(graph):
    clone = graph.clone_step("mm")
    (again,) = graph.steps[clone].outputs
    graph.replace_input("sum", 1, again)
    with refused("UnavailableInput", "'sum'", "--reorder"):
        graph.validate()
    graph.sort()
    assert list(graph.steps) == ["mm", "act", "mm.1", "sum"]
    assert [graph.clone_tensor("x") for _ in range(4)] == ["x.1", "x.2", "x.3", "x.4"]


def test_prune_keeps_outputs_and_what_updates_state(graph):
    graph.add_state("cache", 64)
    graph.add_weight("unused", 4)
    graph.add_step("keys", ["x"], op="relu")
    graph.add_step("append", ["cache", "keys"], [Tensor("new", 64)], views=[Alias("new", "cache")])
    graph.add_step("peek", ["cache", "unused"], [Tensor("seen", 1)])
    graph.add_step("debug", ["a"], op="relu")
    assert graph.copy().prune(keep=["debug"]) == ("peek",)
    assert graph.prune() == ("peek", "debug")
    assert not {"unused", "seen", "debug"} & set(graph.tensors)
    graph.validate()


def test_prune_spares_a_graph_that_retains_nothing(graph):
    graph.update_tensor("y", retain=False)
    assert graph.prune() == ()


def test_from_edges():
    edges = [("c", "d"), ("a", "b"), ("a", "c"), ("b", "d", "side")]
    graph = Graph.from_edges(edges, after=[("b", "c")], default_bytes=4, sizes={"a": 16})
    assert list(graph.steps) == ["a", "b", "c", "d"]
    assert {t.id: t.bytes for t in graph.tensors.values()} == {"a": 16, "side": 4, "c": 4, "d": 4}
    assert graph.outputs == ("d",)
    with refused("Cycle", "'0' -> '1' -> '0'"):
        Graph.from_edges([(0, 1)], after=[(1, 0)])
    with refused("Schema", "'ab'"):
        Graph.from_edges(["ab"])
    with refused("TensorId", "'z'"):
        Graph.from_edges(edges, sizes={"z": 1})


@pytest.mark.parametrize(
    ("edit", "code", "word"),
    [
        (lambda g: g.add_tensor("x", 1), "TensorId", "'x'"),
        (lambda g: g.add_tensor("n", -1), "BufferSize", "'n'"),
        (lambda g: g.add_tensor("n", True), "BufferSize", "'n'"),
        (lambda g: g.add_tensor("n", 1, shape=[4], dtype="int8"), "BufferSize", "need 4"),
        (lambda g: g.add_step("mm", ["x"], [Tensor("n", 1)]), "StepId", "'mm'"),
        (lambda g: g.add_step("s", ["q"], [Tensor("n", 1)]), "UnavailableInput", "'q'"),
        (lambda g: g.add_step("s", "x", []), "Schema", "list of ids"),
        (lambda g: g.add_step("s", ["x"], ["a"]), "OutputProducer", "'mm'"),
        (lambda g: g.add_step("s", ["x"], ["n"]), "OutputProducer", "'n'"),
        (lambda g: g.add_step("s", ["x"], op="mine"), "UnknownShape", "'mine'"),
        (lambda g: g.add_step("s", ["w", "x"], op="matmul"), "ShapeMismatch", "'w' [8, 8]"),
        (lambda g: g.add_step("s", [], [], scratch=["b"]), "Scratch", "'b'"),
        (lambda g: g.add_step("s", [], [], after=["q"]), "StepId", "'q'"),
        (lambda g: g.add_step("s", [], [], attributes={"f": print}), "Schema", "attributes"),
        (lambda g: g.update_step("act", views=[Alias("b", "x")]), "Alias", "'x'"),
        (lambda g: g.update_tensor("a", source=True), "OutputProducer", "'a'"),
        (lambda g: g.update_tensor("a", id="z"), "TensorId", "'a'"),
        (lambda g: g.connect("act", "b"), "Cycle", "'act'"),
        (lambda g: g.connect("act", "x", 2), "Port", "0 to 1"),
        (lambda g: g.disconnect("act", -1), "Port", "-1"),
        (lambda g: g.remove_tensor("a"), "TensorInUse", "'act'"),
        (lambda g: g.remove_step("q"), "StepId", "'q'"),
        (lambda g: g.clone_step("mm", "act"), "StepId", "'act'"),
        (lambda g: g.replace_step("sum", Step("s"), inputs={0: 0, 1: 0}), "Port", "'a'"),
        (lambda g: g.replace_step("sum", Step("s"), inputs={0: 1}), "Port", "'b'"),
        (lambda g: g.replace_step("sum", Step("s"), outputs={1: 0}), "Port", "'sum'"),
        (lambda g: g.prune(keep=["q"]), "TensorId", "'q'"),
    ],
)
def test_a_failed_edit_changes_nothing(graph, edit, code, word):
    with refused(code, word, graph=graph):
        edit(graph)


def test_an_edit_cuts_the_link_to_a_model(graph):
    graph.model = model = object()
    graph.sort()
    graph.prune()
    graph.consumers("x")
    assert graph.model is model
    graph.add_tensor("n", 1)
    assert graph.model is None
    graph.model = model
    graph.banks = [Bank("sram")]
    assert graph.model is None


@pytest.mark.parametrize(
    "duplicate", [copy.copy, copy.deepcopy, lambda g: pickle.loads(pickle.dumps(g))]
)
def test_copies_are_independent(graph, duplicate):
    other = duplicate(graph)
    other.remove_step("sum")
    assert graph == diamond() != other
    assert len(graph.consumers("a")) == 2


def test_nothing_recurses_on_depth():
    depth = 3000
    graph = Graph([Tensor("0", shape=(1,), dtype="int8", source=True)])
    for index in range(1, depth):
        graph.add_step(str(index), [str(index - 1)], op="relu")
    graph = graph.copy(order=reversed(list(graph.steps)))
    graph.sort()
    assert len(graph.infer_shapes({"0": [2]})) == depth
    assert graph.prune() == ()
    graph.connect("1", str(depth - 1))
    with refused("Cycle", "'1' -> '2' -> '3'", "more"):
        graph.sort()
