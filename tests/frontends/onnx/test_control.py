import numpy as np
import pytest

from tests.frontends.onnx.build import (
    assert_real_sizes,
    parse,
    read,
    real_tensors,
    refusal,
    share_bytes,
    sizes,
    solve,
)

BRANCHES = """g (float[16] x, bool c) => (y) {
    read_inside = Abs(x)
    read_after = Neg(x)
    [choice] picked = If(c) <
        then_branch = a () => (float[16] t) {
            wide = Concat<axis = 0>(x, x)
            t, rest = Split<num_outputs = 2>(wide)
        },
        else_branch = b () => (float[16] t) { e = Exp(x) t = Add(e, read_inside) }
    >
    y = Add(picked, read_after)
}"""


def loop(limit="n", condition="", step="next = Relu(v)", again="Identity(go)"):
    return f"""g (float[4] x, int64 count, bool c) => (last, all) <int64 n = {{5}}> {{
        [repeat] last, all = Loop({limit}, {condition}, x) <
            body = b (int64 i, bool go, float[] v) => (bool more, float[] next, float[] row) {{
                more = {again}
                {step}
                row = Neg(x)
            }}
        >
    }}"""


@pytest.mark.parametrize("in_place", [False, True])
def test_a_branch_does_not_overwrite_what_is_live_outside_it(in_place):
    plan = solve(BRANCHES, in_place=in_place).plan
    inner = set(read(BRANCHES).steps["choice"].scratch)
    assert inner == {"wide", "t#1.1", "rest", "e", "t#2.1"}
    for outer in ("x", "c", "read_inside", "read_after", "picked"):
        assert not any(share_bytes(plan[outer], plan[each]) for each in inner)
    assert not share_bytes(plan["picked"], plan["read_inside"])


def test_a_name_in_a_second_subgraph_keeps_its_own_size_and_offset():
    model = """g (float[4] x, bool c) => (y) { y = If(c) <
        then_branch = a () => (float[4] t) { t = Neg(x) },
        else_branch = b () => (float[8] t) { t = Concat<axis = 0>(x, x) }> }"""
    plan = solve(model).plan
    assert [plan[each].bytes for each in ("t#1.0", "t#2.0", "y")] == [16, 32, 32]
    assert not share_bytes(plan["t#1.0"], plan["t#2.0"])


def test_a_nested_body_keeps_an_outer_value_alive():
    model = """g (float[4] x, bool c) => (y) { deep = Abs(x) [outer] y = If(c) <
        then_branch = a () => (float[4] p) { p = If(c) <
            then_branch = aa () => (float[4] q) <float[4] w = {1, 2, 3, 4}> { q = Add(deep, w) },
            else_branch = ab () => (float[4] r) { r = Neg(x) }> },
        else_branch = b () => (float[4] s) { s = Exp(x) }> }"""
    step = read(model).steps["outer"]
    assert (set(step.inputs), set(step.scratch)) == ({"c", "deep", "x", "w"}, set("pqrs"))
    assert set(solve(model).plan) == {"x", "c", "deep", "y", *"pqrs"}


@pytest.mark.parametrize(("n", "shape"), [(1, (4,)), (3, (3, 4))])
def test_a_branch_that_the_shapes_rule_out_is_left_out(n, shape):
    model = """g (float[n,4] x) => (y) <int64[1] one = {1}, int64[1] first = {0}> {
        rows = Shape<end = 1>(x)
        single = Equal(rows, one)
        y = If(single) <
            then_branch = a () => (float[] s) { s = Squeeze(x, first) },
            else_branch = b () => (float[] t) { t = Identity(x) }> }"""
    graph = read(model, dim={"n": n})
    assert graph.tensors["y"].shape == shape
    assert len({"s", "t"} & graph.tensors.keys()) == 1


def test_a_counted_loop_has_the_sizes_of_a_real_run():
    model = parse(loop())
    graph = read(model)
    feeds = {"x": np.ones(4, "f4"), "count": np.array(0), "c": np.array(True)}
    assert assert_real_sizes(graph, real_tensors(model, feeds)) == 2
    assert set(graph.steps["repeat"].scratch) == {"i", "go", "v", "more", "next", "row"}


@pytest.mark.parametrize("exit_early", [{"condition": "c"}, {"again": "Not(c)"}])
def test_a_loop_that_may_stop_early_is_bounded_by_its_count(exit_early):
    tensor = read(loop(**exit_early)).tensors["all"]
    assert (tensor.bytes, tensor.shape) == (80, None)


def test_a_loop_with_no_known_count_needs_a_size():
    assert "how often Loop step 'repeat' runs; add --size all=" in refusal(loop("count")).message
    assert sizes(loop("count"), size={"all": 160})["all"] == 160


def test_state_that_grows_is_not_given_its_first_size():
    model = loop(step="next = Concat<axis = 0>(v, x)")
    assert "changes as Loop step 'repeat' runs; add --size v=" in refusal(model).message
    assert sizes(model, size={"v": 80, "next": 96})["last"] == 96


def test_a_scan_has_the_sizes_of_a_real_run():
    model = parse("""g (float[3] start, float[3,7] x) => (total, sums) {
        total, sums = Scan(start, x) <
            num_scan_inputs = 1, scan_input_axes = [1], scan_output_axes = [-1],
            body = b (float[3] s, float[3] column) => (float[3] next, float[6] out) {
                next = Add(s, column)
                out = Concat<axis = 0>(next, start)
            }> }""")
    graph = read(model)
    real = real_tensors(model, {"start": np.ones(3, "f4"), "x": np.ones((3, 7), "f4")})
    assert assert_real_sizes(graph, real) == 2
    assert graph.tensors["column"].bytes == 12


def test_steps_with_bodies_compare_by_what_the_bodies_do():
    def attributes(text):
        return read(text).steps["repeat"].attributes

    assert attributes(loop()) == attributes(loop().replace("row", "line"))
    assert attributes(loop()) != attributes(loop(step="next = Abs(v)"))
