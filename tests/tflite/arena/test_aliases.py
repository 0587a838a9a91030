"""Every operator of the table, run over its own input in the real interpreter."""

import numpy as np
import pytest

from memplan.tflite.arena.aliases import BINARY, UNARY
from models.tflite_builder import Subgraph, build
from tests.tflite.model.random_models import concatenation, ints
from tests.tflite.model.runtime import check_in_interpreter, read

SHAPE = [1, 4, 4, 8]
SHARING = {"in_place": True, "reuse_inputs": True}
QUANTIZED = {
    "int8": {"ABS", "ELU", "HARD_SWISH", "LEAKY_RELU", "LOGISTIC", "RELU", "RELU6", "TANH"}
    | {"ADD", "MAXIMUM", "MINIMUM", "MUL", "PRELU", "SQUARED_DIFFERENCE", "SUB"},
    "int16": {"ABS", "LEAKY_RELU", "RELU", "RELU6", "ADD", "MUL", "SUB", "SQUARED_DIFFERENCE"},
}
OPTIONS = {"LEAKY_RELU": ("LeakyReluOptions", {"Alpha": 0.25})}
OUTPUT_SCALES = {"LOGISTIC": (1 / 256, -128), "TANH": (1 / 128, 0)}


def typed(names):
    plain = [(name, "bool" if "LOGICAL" in name else "float32") for name in sorted(names)]
    return plain + [
        (name, dtype) for dtype in QUANTIZED for name in sorted(names & QUANTIZED[dtype])
    ]


def elementwise(name, dtype, *shapes):
    graph = Subgraph()
    scale = (0.05, 3 if dtype == "int8" else 0) if dtype in QUANTIZED else None
    inputs = [
        graph.input(f"x{n}", shape, dtype, quantization=scale) for n, shape in enumerate(shapes)
    ]
    if scale and name not in ("MAXIMUM", "MINIMUM", "RELU6"):
        scale = OUTPUT_SCALES.get(name, (0.08, 0))
    graph.outputs = [
        graph.apply(name, inputs, "y", OPTIONS.get(name), shape=SHAPE, quantization=scale)
    ]
    return build(graph)


def first_step(model, **keywords):
    return next(iter(read(model, in_place=True, **keywords).steps.values()))


@pytest.mark.parametrize(("name", "dtype"), typed(UNARY))
def test_a_unary_operator_in_place(name, dtype):
    result, _ = check_in_interpreter(elementwise(name, dtype, SHAPE), **SHARING)
    assert result.plan["y"].offset == result.plan["x0"].offset


@pytest.mark.parametrize(("name", "dtype"), typed(BINARY))
def test_a_binary_operator_replaces_only_an_input_that_is_not_broadcast(name, dtype):
    orders = [(SHAPE, [1, 1, 8]), (SHAPE, SHAPE)] + [([1, 1, 8], SHAPE)] * (name != "PRELU")
    for shapes in orders:
        model = elementwise(name, dtype, *shapes)
        whole = [f"x{n}" for n, shape in enumerate(shapes) if shape == SHAPE]
        assert [alias.input for alias in first_step(model, target="host").in_place] == whole
        result, _ = check_in_interpreter(model, **SHARING)
        assert result.plan["y"].offset in [result.plan[id].offset for id in whole]


def test_with_no_target_only_the_sharing_that_is_safe_on_every_chip_is_used():
    model = elementwise("MAXIMUM", "int8", SHAPE, [1, 1, 8])
    assert first_step(model, target="host").in_place
    assert not first_step(model).in_place and not first_step(model, target="cortex-m7").in_place


@pytest.mark.parametrize(
    ("name", "source", "target", "shared"),
    [
        ("QUANTIZE", "float32", "int8", True),
        ("QUANTIZE", "int16", "int8", True),
        ("QUANTIZE", "int8", "int8", True),
        ("QUANTIZE", "int8", "int16", False),
        ("QUANTIZE", "float32", "int16", False),
        ("CAST", "int32", "float32", True),
        ("CAST", "int32", "int8", True),
        ("CAST", "int32", "int16", False),
        ("DEQUANTIZE", "int8", "float32", False),
    ],
)
def test_a_conversion(name, source, target, shared):
    graph = Subgraph()
    x = graph.input("x", SHAPE, source, quantization=(0.05, 0))
    graph.outputs = [graph.apply(name, [x], "y", dtype=target, quantization=(0.02, 0))]
    result, _ = check_in_interpreter(build(graph), **SHARING)
    assert (result.plan["y"].offset == result.plan["x"].offset) == shared


def test_reshapes_are_views():
    graph = Subgraph()
    x = graph.input("x", [1, 32])
    squeezed = graph.apply("SQUEEZE", [x], "a", ("SqueezeOptions", {}), shape=[32])
    expanded = graph.apply("EXPAND_DIMS", [squeezed, ints(graph, 1)], "b", shape=[32, 1])
    graph.outputs = [graph.apply("RESHAPE", [expanded, ints(graph, 4, 8)], "c", shape=[4, 8]), x]
    assert check_in_interpreter(build(graph), in_place=True)[1] == 128
    assert check_in_interpreter(build(graph))[1] == 384


def joined(shapes, axis, output, scales=None):
    graph = Subgraph()
    scales = scales or [0.5] * len(shapes)
    parts = [
        graph.apply("RELU", [graph.input("", shape, "int8", quantization=(scale, 0))], f"p{n}")
        for n, (shape, scale) in enumerate(zip(shapes, scales, strict=True))
    ]
    graph.outputs = [graph.apply("CONCATENATION", parts, "y", concatenation(axis), shape=output)]
    return build(graph)


def parts(model):
    *_, step = read(model, in_place=True).steps.values()
    return {alias.input: alias.offset for alias in step.parts}


@pytest.mark.parametrize("axis", [1, -2])
def test_contiguous_parts_are_built_inside_their_concatenation(axis):
    model = joined([[1, 4, 8], [1, 2, 8], [1, 1, 8]], axis, [1, 7, 8])
    assert parts(model) == {"p0": 0, "p1": 32, "p2": 48}
    assert check_in_interpreter(model, in_place=True)[1] == 64


def test_parts_that_are_interleaved_misaligned_or_rescaled_are_copied():
    assert parts(joined([[2, 16], [2, 16]], 1, [2, 32])) == {}
    assert parts(joined([[1, 24], [1, 8], [1, 16]], 1, [1, 48])) == {"p2": 32}
    assert parts(joined([[1, 16], [1, 16]], 1, [1, 32], [0.5, 0.25])) == {"p0": 0}


def test_constants_variables_outputs_and_kept_inputs_are_never_overwritten():
    graph = Subgraph()
    x = graph.input("x", [16])
    state = graph.tensor("state", [16], variable=True)
    biased = graph.apply("ADD", [graph.constant("c", np.ones(16, np.float32)), state], "biased")
    y = graph.apply("MUL", [x, biased], "y")
    graph.outputs = [y, graph.apply("NEG", [y], "z")]
    assert first_step(build(graph)).in_place == ()
    result, head = check_in_interpreter(build(graph), in_place=True, keep_inputs=True)
    assert len({result.plan[id].offset for id in "xyz"}) == 3
    assert head == 192


def test_a_custom_operator_with_a_built_in_name_is_not_trusted():
    model = elementwise("Neg", "float32", SHAPE).replace(b"Neg\0", b"NEG\0")
    assert first_step(model).op == "NEG"
    assert first_step(model).in_place == ()


@pytest.mark.parametrize(
    ("begin", "shape", "offset"),
    [
        ([0, 1, 0, 0], [1, 2, 4, 8], 128),
        ([0, 3, 1, 0], [1, 1, 2, 8], 416),
        ([0, 0, 1, 0], [1, 2, 2, 8], None),  # two runs
        ([0, 0, 0, 1], [1, 1, 1, 4], None),  # not aligned
    ],
)
def test_a_slice_that_is_one_aligned_run_is_a_view(begin, shape, offset):
    graph = Subgraph()
    inputs = [graph.input("x", SHAPE), ints(graph, *begin), ints(graph, -1, *shape[1:])]
    graph.outputs = [graph.apply("SLICE", inputs, "y", shape=shape)]
    result, _ = check_in_interpreter(build(graph), in_place=True)
    start = result.plan["y"].offset - result.plan["x"].offset
    assert (start if result.peak == 512 else None) == offset
