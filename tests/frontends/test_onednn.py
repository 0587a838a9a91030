import csv
import json

import pytest

import memplan
from tests.cli.run import run
from tests.graph.editing.support import refused

UNKNOWN = [-(2**63)]


def tensor(number, shape=UNKNOWN, **keys):
    defaults = {"dtype": "f32", "stride": UNKNOWN, "layout_type": "strided"}
    return {"id": number, "shape": shape, **defaults, **keys}


def op(kind, inputs, outputs, name=None, **attributes):
    attrs = {key: {"value": value} for key, value in attributes.items()}
    return {"name": name, "kind": kind, "attrs": attrs, "inputs": inputs, "outputs": outputs}


def document(*operators):
    return {"version": "3.9.0", "engine_kind": "cpu", "input_ports": [99], "graph": list(operators)}


def solve(source, **options):
    return memplan.solve(source, workers=1, **options)


def test_the_corpus_is_planned_at_its_max_live(corpus):
    with (corpus / "onednn" / "EXPECTED.tsv").open() as file:
        rows = list(csv.DictReader(file, delimiter="\t"))
    assert len(rows) == 12
    for row in rows:
        result = solve(corpus / "onednn" / row["file"], alignment=1, weights="arena")
        found = (result.status, result.peak, len(result.plan), len(result.order))
        expected = [int(row[key]) for key in ("max_live_bytes", "tensors", "ops")]
        assert found == ("optimal", *expected), row["file"]


def test_roles_ids_and_order_come_from_the_graph():
    weights = tensor(1, [4, 2], property_type="constant")
    graph = memplan.load(
        document(
            op("ReLU", [tensor(2)], [tensor(3)], "twice"),
            op("MatMul", [tensor(0, [3, 4]), weights], [tensor(2)], "twice"),
            op("End", [tensor(2)], [], "end"),
        )
    )
    assert list(graph.steps) == ["MatMul#0.1", "ReLU#0.0", "end"]
    assert (graph.inputs, graph.outputs) == (("0",), ("2", "3"))
    assert graph.tensors["3"].bytes == 24
    assert "1" not in solve(graph).plan
    assert [solve(graph, **options).peak for options in ({}, {"alignment": 1})] == [88, 72]


def test_strides_and_small_types():
    padded, packed = tensor(0, [3, 3], stride=[4, 1]), tensor(1, [3, 3], dtype="u4")
    graph = memplan.load(document(op("Quantize", [padded], [packed])))
    assert [each.bytes for each in graph.tensors.values()] == [48, 5]


WINDOW = {"strides": [2, 2], "pads_begin": [1, 1, 0], "pads_end": [0, 0, 0]}
INFERRED = [
    ("Convolution", [[1, 8, 8, 4], [3, 3, 4, 6]], WINDOW, [(1, 4, 4, 6)]),
    ("ConvTranspose", [[1, 4, 4, 4], [3, 3, 4, 6]], WINDOW, [(1, 8, 8, 6)]),
    ("MaxPool", [[1, 8, 8, 4]], WINDOW | {"kernel": [2, 2]}, [(1, 4, 4, 4)]),
    (
        "AvgPool",
        [[1, 8, 8, 4]],
        WINDOW | {"kernel": [2, 2], "rounding_type": "ceil"},
        [(1, 5, 5, 4)],
    ),
    ("MatMul", [[2, 3], [5, 3]], {"transpose_b": 1, "accumulation_mode": "strict"}, [(2, 5)]),
    ("Select", [[2, 1], [3], []], {}, [(2, 3)]),
    ("SoftMax", [[2, 3]], {"axis": -1}, [(2, 3), (2, 1)]),
    ("LayerNorm", [[2, 3, 4]], {}, [(2, 3, 4), (2, 3), (2, 3)]),
    ("ReduceSum", [[2, 3]], {"axes": [0], "keep_dims": 1}, [(1, 3)]),
    ("StaticReshape", [[2, 6]], {"shape": [0, -1, 2], "special_zero": 1}, [(2, 3, 2)]),
    ("StaticTranspose", [[2, 3, 4]], {"order": [1, 0, 2]}, [(3, 2, 4)]),
    ("Concat", [[2, 3], [2, 1]], {"axis": 1}, [(2, 4)]),
    ("Interpolate", [[1, 2, 4, 4]], {"scales": [2, 1.5], "data_format": "NCX"}, [(1, 2, 8, 6)]),
]


@pytest.mark.parametrize(("kind", "shapes", "attributes", "expected"), INFERRED)
def test_unknown_shapes_are_inferred(kind, shapes, attributes, expected):
    inputs = [tensor(n, shape) for n, shape in enumerate(shapes)]
    outputs = [tensor(10 + n) for n in range(len(expected))]
    graph = memplan.load(document(op(kind, inputs, outputs, **attributes)))
    assert [graph.tensors[each].shape for each in graph.outputs] == expected


@pytest.mark.parametrize(
    ("kind", "output", "cause"),
    [
        ("Wildcard", tensor(1), "does not follow"),
        ("ReLU", tensor(1, [4], layout_type="opaque"), "opaque"),
        ("ReLU", tensor(1, [4], layout_type="any"), "may pad it"),
        ("ReLU", tensor(1, [4], dtype="undef"), "no dtype"),
    ],
)
def test_an_unknown_size_names_its_cause_and_the_flag(kind, output, cause):
    graph = memplan.load(document(op(kind, [tensor(0, [4])], [output], "maker")))
    with refused("UnknownShape", "tensor '1'", "'maker'", kind, cause, "--size 1=SIZE"):
        solve(graph)
    assert solve(graph, size={"1": 100}, alignment=1).peak == 116


def test_one_strided_use_settles_a_layout_that_another_leaves_to_onednn():
    source = document(
        op("ReLU", [tensor(0, [16])], [tensor(1, [16], layout_type="any")]),
        op("End", [tensor(1, [16])], []),
    )
    assert solve(source).peak == 128


def test_in_place_is_found_only_when_asked_for():
    source = document(
        op("ReLU", [tensor(0, [4, 16])], [tensor(1)]),
        op("StaticReshape", [tensor(1)], [tensor(2)], shape=[64]),
    )
    assert [solve(source, in_place=flag).peak for flag in (False, True)] == [512, 256]


@pytest.mark.parametrize(
    ("second", "code", "word"),
    [
        (op("ReLU", [tensor(1, [5])], [tensor(2)]), "TensorId", "graph[1].inputs[0]"),
        (op("ReLU", [tensor(1, dtype="s8")], [tensor(2)]), "TensorId", "dtype"),
        (op("ReLU", [tensor(1)], [tensor(2, dtype="f12")]), "Schema", "'f12'"),
        (op("ReLU", [tensor(1)], [tensor(2, [-7])]), "BufferSize", "'2'"),
        (op("ReLU", [tensor(1)], [tensor(2, [2**40, 2**40])]), "BufferSize", "'2'"),
        (op("ReLU", [tensor(1)], [tensor(2, [4], stride=[1, 1])]), "Schema", "strides"),
        (op("ReLU", [tensor(1)], [tensor(2, [3, *UNKNOWN])]), "ShapeMismatch", "[3, ?]"),
        (op("Add", [tensor(1), tensor(3, [5])], [tensor(2)]), "ShapeMismatch", "'3' [5]"),
        (op("ReLU", [tensor(0)], [tensor(1)]), "OutputProducer", "'1'"),
        (op("ReLU", [tensor(1)], [tensor(0)]), "Cycle", "ReLU#0.1"),
        ({"inputs": []}, "Schema", "'kind'"),
    ],
)
def test_bad_files(tmp_path, second, code, word):
    path = tmp_path / "graph.json"
    path.write_text(json.dumps(document(op("ReLU", [tensor(0, [4])], [tensor(1, [4])]), second)))
    ran = run("solve", path, "--json")
    assert (ran.code, ran.error["code"]) == (2, code)
    assert word in ran.error["message"]
    assert "graph.json" in ran.error["message"]
