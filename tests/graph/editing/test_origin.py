"""A model's aliases and runtime outlast copies and edits of its graph."""

import copy
import pickle
from pathlib import Path

import pytest

import memplan
from memplan import Bank
from memplan.core.options import Options
from memplan.graph import has_model_aliases, sized_graph
from tests.frontends.onnx import build
from tests.frontends.test_onednn import document, op, tensor

GESTURES = Path(__file__).parents[3] / "models" / "gestures.tflite"
TWO_RELUS = """g (float[4] x) => (float[4] z) { [first] y = Relu(x) [second] z = Relu(y) }"""
IN_PLACE = Options(in_place=True)

READERS = {
    "tflite": lambda: memplan.load(GESTURES),
    "onnx": lambda: build.load(TWO_RELUS),
    "onednn": lambda: memplan.load(document(op("ReLU", [tensor(0, [4])], [tensor(1)], "relu"))),
}


def edited(graph):
    graph.add_weight("unused", 16)
    return graph


DUPLICATES = {
    "copy": lambda graph: graph.copy(),
    "copy.copy": copy.copy,
    "deepcopy": copy.deepcopy,
    "pickle": lambda graph: pickle.loads(pickle.dumps(graph)),
    "banks": lambda graph: graph.copy(banks=[Bank("sram")]),
    "order": lambda graph: graph.copy(order=graph.steps),
    "edit": edited,
    "edit, pickle": lambda graph: pickle.loads(pickle.dumps(edited(graph))),
}


def aliases(graph):
    found = {step.id: step.views + step.in_place + step.parts for step in graph.steps.values()}
    return {name: each for name, each in found.items() if each}


@pytest.mark.parametrize("duplicate", DUPLICATES.values(), ids=DUPLICATES)
@pytest.mark.parametrize("read", READERS.values(), ids=READERS)
def test_the_aliases_of_a_model_are_kept(read, duplicate):
    expected = aliases(sized_graph(read(), IN_PLACE))
    other = duplicate(read())
    assert has_model_aliases(other)
    sized = sized_graph(other, IN_PLACE)
    assert expected and aliases(sized) == expected and sized.banks == other.banks
    assert not aliases(other) and not aliases(sized_graph(other, Options()))


@pytest.mark.parametrize("duplicate", DUPLICATES.values(), ids=DUPLICATES)
def test_the_runtime_is_kept(duplicate):
    graph = READERS["onnx"]()
    graph.runtime = "a runtime"
    assert duplicate(graph).runtime == "a runtime"


def test_a_sized_graph_is_not_read_again():
    sized = sized_graph(READERS["onnx"](), Options())
    assert not has_model_aliases(sized) and not aliases(sized_graph(sized.copy(), IN_PLACE))


@pytest.mark.parametrize(
    "edit",
    [
        lambda graph: graph.update_step("second", op="Softmax"),
        lambda graph: graph.update_step("second", attributes={"reversed": True}),
        lambda graph: graph.replace_input("second", 0, "x"),
        lambda graph: graph.update_tensor("z", dtype="float64"),
        lambda graph: graph.update_tensor("z", shape=(2, 2)),
    ],
)
def test_an_edited_step_loses_its_aliases(edit):
    graph = READERS["onnx"]()
    edit(graph)
    assert list(aliases(sized_graph(graph, IN_PLACE))) == ["first"]


def test_a_size_that_the_model_lacks_may_come_from_an_edit():
    text = """g (float[4] x) => (int64[1, n] z) { [first] y = Relu(x) [second] z = NonZero(y) }"""
    graph = build.load(text)
    graph.update_tensor("z", bytes=32)
    assert list(aliases(sized_graph(graph, IN_PLACE))) == ["first"]
