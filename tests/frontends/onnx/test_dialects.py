"""Models as exporters and embedded toolchains really write them."""

from pathlib import Path

import numpy as np
import onnx
import pytest

import memplan
from memplan import MemplanWarning
from tests.frontends.onnx.build import assert_real_sizes, parse, read, real_tensors, refusal, sizes
from tests.io.reading import refused

pytestmark = pytest.mark.filterwarnings("error::memplan.MemplanWarning")

FAULTS = Path(__file__).parents[2] / "cases" / "faults"
BRANCHES = FAULTS / "if_branch_for_other_size.onnx"


@pytest.mark.parametrize(("n", "kept", "left_out"), [(64, "w_r", "else"), (32, "h_r", "then")])
def test_a_branch_for_another_size_is_left_out_with_a_note(n, kept, left_out):
    result = memplan.solve(BRANCHES, dim={"n": n})
    assert {"w_r", "h_r"} & set(result.plan) == {kept}
    assert f"leaves out the {left_out} branch of If step" in result.notes[0]
    assert memplan.verify(BRANCHES, result)


def test_a_size_that_suits_neither_branch_is_refused():
    assert "check the values of --dim" in refused(memplan.solve, BRANCHES, dim={"n": 5})


def test_a_branch_that_is_damaged_rather_than_unfit_is_not_left_out():
    model = """g (float[4] x, bool c) => (y) { y = If(c) <
        then_branch = a () => (p) { p = Relu(x) },
        else_branch = b () => (q) { q = Relu(x, x) }> }"""
    assert "Relu step" in refusal(model).message


def test_a_negative_axis_in_an_old_operator_set_is_planned():
    assert memplan.solve(FAULTS / "concat_negative_axis_opset10.onnx").peak == 256


@pytest.mark.parametrize(
    "node",
    [
        "y = Concat<axis = -2>(x, x)",
        "y = Flatten<axis = -1>(x)",
        "y = Squeeze<axes = [-3]>(x)",
        "y = Unsqueeze<axes = [-1, 0]>(x)",
        "y = ReduceMean<axes = [-1], keepdims = 0>(x)",
        "y = ArgMax<axis = -1>(x)",
        "y, z = Split<axis = -1>(x)",
        "y = Slice<axes = [-1], starts = [1], ends = [3]>(x)",
    ],
)
def test_each_negative_axis_counts_from_the_end_in_an_old_operator_set(node):
    text = f"g (float[2,1,3,4] x) => (y) {{ {node} }}"
    opset = 9 if "Slice" in node else 11  # the first that allows it, where the attributes agree
    real = real_tensors(parse(text, opset), {"x": np.ones((2, 1, 3, 4), "f4")})
    assert assert_real_sizes(read(parse(text, 9)), real)


def test_a_forbidden_type_is_planned_from_the_noted_shapes_with_a_warning():
    with pytest.warns(MemplanWarning, match="Gemm step .* not standard ONNX"):
        assert memplan.solve(FAULTS / "int8_gemm_noted.onnx").peak == 96


@pytest.mark.parametrize(
    ("inputs", "noted", "node", "opset", "size"),
    [
        ("int8[1,4] x, int8[4,3] w", "", "Gemm(x, w)", 13, 12),
        ("int8[1,4] x, int8[4,3] w", "int8[1,3]", "Gemm(x, w)", 13, 3),
        ("int8[1,4] x, int8[4,3] w, int32[3] b", "", "Gemm(x, w, b)", 13, 12),
        ("int8[1,4] x, int8[4,3] w", "int32[1,3]", "MatMul(x, w)", 13, 12),
        ("int8[5,4] x, int8[4,3] w", "int8[1,3]", "MatMul(x, w)", 13, 15),
        ("int8[4] x, int32[1] w", "", "Add(x, w)", 13, 16),
        ("float[1,2,4] x, float[4,3] w", "float[1,2,3]", "Gemm(x, w)", 13, 24),
        ("float[1,1,5] x, float[2,1,3] w", "", "Conv<weight_bits = 8>(x, w)", 13, 24),
        ("float[1,1,5] x, float[2,1,3] w", "float[1,9]", "Conv<layout = 1>(x, w)", 13, 36),
        ("float[1,2] x", "", "Pad<pads = [0, 1, 0, 1], value = 0>(x)", 13, 16),
        ("float[1,2] x", "", "Squeeze<axes = [0]>(x)", 13, 8),
        ("float[1,2] x", "", "Upsample<scales = [1.0, 2.0]>(x)", 13, 16),
    ],
)
def test_a_node_that_breaks_the_standard_is_sized_with_a_warning(inputs, noted, node, opset, size):
    model = parse(f"g ({inputs}) => ({noted} y) {{ [odd] y = {node} }}", opset)
    with pytest.warns(MemplanWarning, match="step 'odd' is not standard ONNX"):
        assert sizes(model)["y"] == size


def test_an_operator_that_is_newer_than_its_operator_set_is_known():
    assert sizes(parse("g (float[5] x) => (y) { y = HardSwish(x) }", 11))["y"] == 20


def test_noted_shapes_do_not_excuse_a_wrong_dimension_or_count():
    model = "g (float[n] x, float[3] z) => (float[n] y) { y = Add(x, z) }"
    assert "check the values of --dim" in refusal(model, dim={"n": 2}).message
    model = "g (float[8] x) => (float[4] y) <int64[1] s = {4}> { y = Reshape(x, s) }"
    assert "8 elements" in refusal(model).message


@pytest.mark.parametrize(
    ("node", "opset"),
    [
        ("own.NonZero(x)", 13),
        ("Compress(x, keep)", 9),
        ("Compress<own = 1>(x, keep)", 13),
        ("Tile<own = 1>(x, n)", 13),
    ],
)
def test_a_noted_shape_never_stands_for_one_that_depends_on_data(node, opset):
    text = f"g (float[8] x, bool[8] keep, int64[1] n) => (float[2] y) {{ y = {node} }}"
    assert "depends on the data" in refusal(parse(text, opset)).message


def test_size_settles_a_node_that_nothing_else_does():
    model = "g (float[1,2,4] x, float[4,3] w) => (y) { y = Gemm(x, w) }"
    assert "--size y=SIZE" in refusal(model).message
    with pytest.warns(MemplanWarning):
        assert sizes(model, size={"y": 24})["y"] == 24


def test_notes_made_for_one_size_hold_only_at_that_size():
    model = "g (float[n,4] x) => (float[1,8] y) <float[1,4] h> { h = Relu(x) y = own.Op(h) }"
    with pytest.warns(MemplanWarning):
        assert sizes(model, dim={"n": 1})["y"] == 32
    assert "--size y=SIZE" in refusal(model, dim={"n": 2}).message


@pytest.mark.parametrize(
    ("source", "h", "y", "dim", "size"),
    [
        ("[n,4]", "[n,4]", "[1,8]", {"n": 9}, None),
        ("[n,m]", "[n,m]", "[n,8]", {"n": 2, "m": 9}, None),
        ("[n,m]", "[n,m]", "[m,n,2]", {"n": 2, "m": 9}, 144),
        ("[n,m]", "[n,4]", "[n,8]", {"n": 2, "m": 9}, None),
        ("[n,m]", "[n,4]", "[n,8]", {"n": 2, "m": 4}, 64),
        ("[n,4]", "[n,4]", "[n,8]", {"n": 2, "x.1": 9}, None),
        ("[9,4]", "[1,4]", "[1,8]", {}, None),
    ],
)
def test_a_note_counts_only_if_it_follows_each_dimension_of_its_inputs(source, h, y, dim, size):
    model = f"g (float{source} x) => (float{y} y) <float{h} h> {{ h = Relu(x) y = own.Op(h) }}"
    if size is None:
        assert "--size y=SIZE" in refusal(model, dim=dim).message
    else:
        with pytest.warns(MemplanWarning):
            assert sizes(model, dim=dim)["y"] == size


def test_a_note_is_not_believed_if_a_later_one_shows_that_the_input_was_resized():
    model = "g (float[9,4] x) => (float[1,8] y, float[1,4] z) { y = own.Op(x) z = Relu(x) }"
    assert "--size y=SIZE" in refusal(model).message


def test_a_note_is_not_believed_after_a_dimension_given_for_what_depends_on_data():
    model = "g (float[8] x) => (int64[1,3] y) { i = NonZero(x) y = own.Op(i) }"
    assert "--size y=SIZE" in refusal(model, dim={"i.1": 8}).message


@pytest.mark.parametrize(("source", "dim"), [("[1,1,5]", {"x.0": 8}), ("[n,1,5]", {"n": 8})])
def test_the_standard_shape_does_not_replace_a_stale_note_that_departs_from_it(source, dim):
    model = f"g (float{source} x, float[2,1,3] w) => (float[1,2,3] y) {{ y = Conv<own = 1>(x, w) }}"
    with pytest.warns(MemplanWarning):
        assert sizes(model, dim=dim)["y"] == 192
    assert "--size y=SIZE" in refusal(model.replace("[1,2,3]", "[1,2,5]"), dim=dim).message


def test_a_quantized_weight_has_its_size():
    model = """g (float[1,2] x) => (y) <float[2,1] w = {1, 2}, float s = {1}> {
        q = onnx.brevitas.Quant(w, s, s, s) y = MatMul(x, q) }"""
    assert sizes(model) == {"x": 8, "q": 8, "y": 4}


FIXED = "g (float[1,4] x) => (float[1,4] y) <float[1,4] h> { h = Relu(x) y = Neg(h) }"


def test_dim_resizes_an_input_whose_batch_is_fixed():
    assert sizes(FIXED, dim={"x.0": 8}) == {"x": 128, "h": 128, "y": 128}
    assert "--size y=SIZE" in refusal(FIXED.replace("Neg", "own.Op"), dim={"x.0": 8}).message


def test_a_name_that_a_fixed_model_lacks_is_answered_with_the_flag_that_works():
    assert "its input 'x' is [1, 4]" in refusal(FIXED, dim={"batch": 8}).message
    assert "--dim x.0=N" in refusal(FIXED, dim={"batch": 8}).message


def test_a_batch_that_is_built_into_a_step_is_named():
    model = "g (float[1,4] x) => (y) <int64[2] s = {1, 4}> { [flat] y = Reshape(x, s) }"
    message = refusal(model, dim={"x.0": 8}).message
    assert "step 'flat'" in message
    assert "export it again" in message


def test_an_axis_stands_for_its_name():
    model = "g (float[n,4] x, float[n,4] z) => (y) { y = Add(x, z) }"
    assert sizes(model, dim={"x.0": 2}) == sizes(model, dim={"n": 2})


def test_a_model_proto_is_an_input_and_is_left_unchanged():
    model = onnx.load(BRANCHES)
    graph = memplan.load(model)
    result = memplan.solve(model, dim={"n": 64})
    assert result.peak == memplan.solve(BRANCHES, dim={"n": 64}).peak
    assert model == onnx.load(BRANCHES)
    assert "not a GraphProto" in refused(memplan.solve, model.graph)
    model.Clear()
    assert memplan.verify(graph, result)
