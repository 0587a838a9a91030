import pytest

import memplan
from memplan import Alias, Bank, Graph, Step, Tensor
from memplan.graph.editing import store
from tests.graph.editing.support import refused


def document(*, x=(), y=(), f=(), tensors=(), steps=()):
    """x -> f -> y, with some keys changed and some items added."""
    return {
        "tensors": [
            {"id": "x", "bytes": 8, "source": True, **dict(x)},
            {"id": "y", "bytes": 8, **dict(y)},
            *tensors,
        ],
        "steps": [{"id": "f", "inputs": ["x"], "outputs": ["y"], **dict(f)}, *steps],
    }


def solve(source, **options):
    return memplan.solve(source, workers=1, **options)


T = {"id": "t", "bytes": 4}
MAKES_T = {"id": "g", "outputs": ["t"]}
Y_IS_X = {"output": "y", "input": "x"}


def test_every_field_is_saved_and_loads_back_equal(tmp_path):
    tensors = [
        Tensor("größe", shape=("n", 2), dtype="f16", strides=(4, 1), source=True, retain=True),
        Tensor("w", 0, shape=(), constant=True),
        Tensor("v", 4, alignment=4, banks=("a",), fixed_bank="a", fixed_offset=0),
        *(Tensor(name, 4) for name in "pqt"),
    ]
    attributes = {"pads": (1, 2), "max": float("inf"), "deep": {"a": None}}
    steps = [
        Step("f", ["größe"], ["v"], ["t"], "op", attributes, 2.5, views=[Alias("v", "größe", 4)]),
        Step(
            "g", ["v"], ["p", "q"], after=["f"], in_place=[Alias("p", "v")], parts=[Alias("q", "v")]
        ),
    ]
    graph = Graph(tensors, steps, [Bank("a", 64, 4, 2), Bank("b")])
    memplan.save(graph, tmp_path / "graph.json")
    assert memplan.load(tmp_path / "graph.json") == graph


def test_nulls_and_digits_read_as_usual():
    plain = document(x={"bytes": None, "shape": [2, 4], "dtype": "int8"})
    typed = document(
        x={"bytes": None, "shape": ["2", 4.0], "dtype": "int8", "retain": None},
        y={"bytes": "8"},
        f={"scratch": None, "value": "1", "attributes": None},
    )
    assert memplan.load(typed) == memplan.load(plain)


@pytest.mark.parametrize(
    ("changes", "code", "word"),
    [
        ({"tensors": [{"id": "x", "bytes": 1}]}, "TensorId", "tensors[2]"),
        ({"y": {"id": ""}}, "TensorId", "tensors[1]"),
        ({"steps": [{"id": "f"}]}, "StepId", "'f'"),
        ({"f": {"after": ["q"]}}, "StepId", "'q'"),
        ({"f": {"input": []}}, "Schema", "did you mean 'inputs'"),
        ({"x": {"bytes": -1}}, "BufferSize", "'x'"),
        ({"x": {"bytes": True}}, "BufferSize", "'x'"),
        ({"x": {"shape": ["1,024"]}}, "BufferSize", "1,024"),
        ({"x": {"shape": [-1]}}, "BufferSize", "--dim"),
        ({"x": {"bytes": None}}, "UnknownShape", "--size x="),
        ({"x": {"bytes": None, "shape": [2]}}, "UnknownShape", "dtype"),
        ({"x": {"banks": []}}, "AllowedBanks", "'x'"),
        ({"x": {"banks": ["rom"]}}, "AllowedBanks", "'rom'"),
        ({"x": {"alignment": 4, "fixed_offset": 2}}, "FixedOffset", "'x'"),
        ({"f": {"inputs": ["q"]}}, "UnavailableInput", "steps[0]"),
        ({"f": {"inputs": ["y"]}}, "UnavailableInput", "own output"),
        ({"f": {"inputs": ["t"]}, "tensors": [T]}, "UnavailableInput", "no step makes"),
        ({"f": {"inputs": ["t"]}, "tensors": [T], "steps": [MAKES_T]}, "UnavailableInput", "'g'"),
        ({"f": {"after": ["g"]}, "steps": [{"id": "g"}]}, "UnavailableInput", "--reorder"),
        ({"f": {"inputs": ["t"], "scratch": ["t"]}, "tensors": [T]}, "UnavailableInput", "scratch"),
        ({"f": {"outputs": ["q"]}}, "OutputProducer", "'q'"),
        ({"f": {"outputs": ["y", "x"]}}, "OutputProducer", "source"),
        ({"f": {"outputs": ["y", "y"]}}, "OutputProducer", "'y'"),
        ({"f": {"scratch": ["q"]}}, "Scratch", "'q'"),
        ({"f": {"scratch": ["y"]}}, "Scratch", "'y'"),
        ({"f": {"scratch": ["t", "t"]}, "tensors": [T]}, "Scratch", "'t'"),
        ({"f": {"scratch": ["t"]}, "tensors": [T], "steps": [MAKES_T]}, "Scratch", "'g'"),
        ({"f": {"scratch": ["t"]}, "tensors": [T | {"retain": True}]}, "Scratch", "'t'"),
        ({"tensors": [T]}, "UnscheduledTensor", "'t'"),
        ({"f": {"after": ["f"]}}, "Cycle", "'f' -> 'f'"),
        ({"f": {"after": ["g"]}, "steps": [{"id": "g", "inputs": ["y"]}]}, "Cycle", "'f' -> 'g'"),
        ({"f": {"views": [Y_IS_X | {"offset": 1}]}}, "Alias", "1 to 9 of 'x'"),
        ({"f": {"parts": [Y_IS_X | {"offset": 1}]}}, "Alias", "1 to 9 of 'y'"),
        ({"f": {"views": [Y_IS_X, Y_IS_X]}}, "Alias", "'y'"),
        ({"f": {"in_place": [{"output": "x", "input": "x"}]}}, "Alias", "does not make"),
    ],
)
def test_bad_graphs(changes, code, word):
    with refused(code, word):
        solve(document(**changes))


def test_too_many_items(monkeypatch):
    monkeypatch.setattr(store, "MAX_REFERENCES", 1)
    with refused("GraphLimit", "references"):
        memplan.load(document())
    with refused("GraphLimit", "2,000,001 steps"):
        memplan.load({"tensors": [], "steps": [{}] * 2_000_001})


def test_steps_out_of_order_need_reorder():
    listed = document(f={"inputs": ["t"]}, tensors=[T], steps=[MAKES_T])
    assert solve(memplan.load(listed), reorder=True).order == ("g", "f")


def test_options_give_what_the_file_does_not():
    named = {"bytes": None, "dtype": "int16"}
    source = document(x={**named, "shape": ["n", 2]}, y={**named, "shape": ["m"]})
    with refused("UnknownShape", "--dim n=N --dim m=N"):
        solve(source)
    assert solve(source, dim={"n": 3, "m": 5}).peak == 12 + 10
    assert solve(source, dim={"n": 3}, size={"y": 7}, scratch={"f": [1, 2]}).peak == 12 + 7 + 3
    with refused("TensorId", "--size", "'q'"):
        solve(document(), size={"q": 1})
    with refused("BufferSize", "'x'", "need 12"):
        solve(source, dim={"n": 3, "m": 5}, size={"x": 2})


def test_bytes_beside_a_named_dimension_are_the_most_that_it_may_need():
    source = document(x={"shape": ["n"], "dtype": "int16"})
    assert solve(source).peak == solve(source, dim={"n": 4}).peak == 16
    with refused("BufferSize", "'x'", "need 10"):
        solve(source, dim={"n": 5})
