"""Sizes that must be right with no option given: functions, inputs' defaults, and `--dim`."""

from pathlib import Path

import numpy as np
import onnx
import pytest

import memplan
from tests.frontends.onnx.build import parse, read, real_tensors, session, sizes, solve

CASES = Path(__file__).parents[2] / "cases" / "defaults"

pytestmark = pytest.mark.filterwarnings("error::memplan.MemplanWarning")


@pytest.mark.parametrize(
    ("name", "peak", "size"),
    [
        ("resize_scale", 86_528, 43_264),
        ("einsum_broadcast", 6_144, 3_072),
        ("pool_ceil_last_window", 4_624, 1_024),
        ("deconv_same_output_padding", 4_608, 2_304),
        ("attention_present", None, 1_280),
        ("gather_block_quantized", None, 2_048),
        ("gqa_scores", None, 128),
        ("max_unpool_shape", None, 1_296),
        ("fn_default_pads", 1_024, None),
        ("fn_default_attr", 3_072, None),
        ("fn_other_opset", 2_048, None),
    ],
)
def test_an_export_has_the_sizes_of_a_real_run(name, peak, size):
    result = memplan.solve(CASES / f"{name}.onnx", workers=1)
    assert peak in (None, result.peak)
    assert size is None or result.plan["t"].bytes == size


@pytest.mark.parametrize("call", ["own.Outer", "own.Outer<p = [2, 2]>", "own.Padded"])
def test_a_default_attribute_holds_through_nested_calls(call):
    model = parse(f"""g (float[1,1,8] x) => (float[1,1,?] y) {{ y = {call}(x) }}
    <domain: "own", opset_import: ["own" : 1]>
    Outer <p> (a) => (b) {{ b = own.Inner<q : ints = @p>(a) }}
    <domain: "own", opset_import: ["own" : 1]>
    Padded <p : ints = [2, 0]> (a) => (b) {{ t = own.Inner<q : ints = @p>(a) b = own.Inner(t) }}
    <domain: "own", opset_import: ["" : 18]>
    Inner <q : ints = [1, 2]> (a) => (b) {{ b = MaxPool<kernel_shape = [3], pads : ints = @q>(a) }}
    """)
    (real,) = session(model).run(None, {"x": np.ones((1, 1, 8), "f4")})
    assert sizes(model)["y"] == real.nbytes


def test_an_inputs_default_rules_out_no_branch():
    model = onnx.load(CASES / "defcond.onnx")
    assert solve(model).plan["big"].bytes == 40_000
    model.graph.node[0].input[0] = "negated"
    model.graph.node.insert(0, onnx.helper.make_node("Not", ["c"], ["negated"]))
    assert {"big", "e"} <= set(solve(model).plan)
    model.ir_version = 3  # which lists every weight as an input
    assert "e" not in solve(model).plan


def test_nor_does_the_length_of_a_default_that_a_longer_input_may_replace():
    model = parse("""g (float[4] x, float[k] extra) => (y) <int64 zero = {0}> {
        count = Size(extra) given = Greater(count, zero) y = If(given) <
            then_branch = a () => (t) { t = Neg(x) },
            else_branch = b () => (e) { e = Abs(x) }> }""")
    model.graph.initializer.append(onnx.numpy_helper.from_array(np.ones(0, "f4"), "extra"))
    assert {"t", "e"} <= set(solve(model).plan)


@pytest.mark.parametrize(
    ("declared", "nodes", "named"),
    [
        ("[2]", "y = Expand(x, s)", True),
        ("[2]", "twice = Add(s, s) y = Tile(x, twice)", True),
        ("[2]", "wide = Tile(x, three) r = Reshape(wide, s) y = MatMul(r, w)", True),
        ("[2]", "z = ConstantOfShape(s) y = Add(x, z)", True),
        ("[k]", "f = Cast<to = 1>(s) y = Mul(x, f)", True),
        ("[2]", "f = Cast<to = 1>(s) y = Mul(x, f)", False),
    ],
)
def test_a_default_that_decides_a_size_is_named(declared, nodes, named):
    weights = "<int64[2] three = {3, 1}, float[2] w = {1, 1}>"
    model = parse(f"g (float[1,2] x, int64{declared} s) => (y) {weights} {{ {nodes} }}")
    model.graph.initializer.append(onnx.numpy_helper.from_array(np.int64([3, 2]), "s"))
    notes = solve(model).notes
    assert ["default value of input 's'" in note for note in notes] == [True] * named


def test_what_a_dimension_sizes_is_planned_and_a_mere_shape_is_not():
    assert memplan.solve(CASES / "mask.onnx", dim={"n": 100}).peak == 1_200_000
    text = """g (float[n,4] x) => (y)
        <int64 zero = {0}, int64 one = {1}, int64[1] last = {1}, int64[2] wide = {200, 4}> {
        shape = Shape(x)
        length = Gather(shape, zero)
        positions = Range(zero, length, one)
        column = Unsqueeze(positions, last)
        floats = Cast<to = 1>(column)
        table = ConstantOfShape(wide)
        scale = Cast<to = 1>(length)
        scaled = Mul(table, scale)
        rows = Gather(scaled, positions)
        y = Sum(x, floats, rows) }"""
    planned = sizes(text, dim={"n": 3})
    real = real_tensors(parse(text), {"x": np.ones((3, 4), "f4")})
    made = ("positions", "column", "floats", "scaled", "rows", "y")
    assert planned == {"x": 48} | {name: real[name].nbytes for name in made}
    assert set(sizes(text.replace("[n,4]", "[3,4]"))) == {"x", "y"}


def test_a_mask_in_a_loop_that_a_dimension_sizes_is_scratch():
    model = """g (float[n] x) => (y) <int64 five = {5}> { [repeat] y = Loop(five, , x) <
        body = b (int64 i, bool go, float[] v) => (bool more, float[] next) {
            more = Identity(go) s = Shape(v) z = ConstantOfShape(s) next = Add(v, z) }> }"""
    assert "z" in read(model, dim={"n": 9}).steps["repeat"].scratch
