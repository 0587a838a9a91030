"""Ids, constants, dimensions and the options that a model takes."""

import pickle

import numpy as np
import onnx
import pytest

import memplan
from tests.frontends.onnx.build import load, parse, read, refusal, sizes, solve

WEIGHTED = """g (float[1,256] x, float[256] bias) => (y) <int64[2] dims = {256, 256}> {
    w = ConstantOfShape(dims)
    turned = Transpose(w)
    product = MatMul(x, turned)
    y = Add(product, bias)
}"""
BATCHED = "g (float[n,4] x) => (y) { h = Relu(x) y = Neg(h) }"
FILTER = """g (float[2,8] x) => (y) {
    [find] found = NonZero(x)
    turned = Transpose(found)
    y = Cast<to = 6>(turned)
}"""


def weighted():
    model = parse(WEIGHTED)
    model.graph.initializer.append(onnx.numpy_helper.from_array(np.ones(256, "f4"), "bias"))
    return model


def test_constants_are_not_counted_in_the_arena():
    result = solve(weighted())
    assert (set(result.plan), result.peak) == ({"x", "product", "y"}, 2048)


def test_weights_plans_each_constant_that_a_step_reads_once():
    result = solve(weighted(), bank={"ram": "4KiB", "flash": "1MiB"}, weights="flash")
    assert {each.id for each in result.plan.values() if each.bank == "flash"} == {"turned", "bias"}


def test_random_numbers_are_not_constant():
    model = "g () => (y) { r = RandomNormal<shape = [4]>() y = Relu(r) }"
    assert sizes(model) == {"r": 16, "y": 16}


def test_a_step_is_known_by_its_name_or_else_its_operator_and_place():
    model = """g (float[4] x) => (d) {
        [own] a = Abs(x) b = Neg(a) [twice] c = Exp(b) [twice] d = Log(c) }"""
    assert list(read(model).steps) == ["own", "Neg#0.1", "Exp#0.2", "Log#0.3"]


def test_an_empty_name_and_an_unread_mask_are_no_tensors():
    model = "g (float[4] x, float top) => (y) { a = Clip(x, , top) y, mask = Dropout(a) }"
    assert set(sizes(model)) == {"x", "top", "a", "y"}
    assert sizes(model.replace("(y)", "(y, mask)"))["mask"] == 4


@pytest.mark.parametrize(
    ("element", "shape", "size"),
    [("int4", "[3,3]", 5), ("bool", "[5]", 5), ("double", "", 8), ("float", "[0,7]", 0)],
)
def test_sizes_follow_the_element_type(element, shape, size):
    assert sizes(parse(f"g ({element}{shape} x) => (y) {{ y = Identity(x) }}", 21))["y"] == size


def test_tensors_are_aligned_to_16_unless_told_otherwise():
    model = "g (uint8[3] x) => (y) { y = Abs(x) }"
    assert (solve(model).peak, solve(model, alignment=4).peak) == (19, 7)


def test_dimensions_may_be_given_when_loading_or_when_solving():
    assert solve(BATCHED, dim={"n": 4}).peak == 128
    graph = pickle.loads(pickle.dumps(load(BATCHED, dim={"n": 4})))
    assert [memplan.solve(graph, **more).peak for more in ({}, {"dim": {"n": 8}})] == [128, 256]


def test_all_unbound_dimensions_are_listed_in_one_message():
    model = parse("g (float[n,m] x, float[k] z) => (y) { y = Relu(x) }")
    model.graph.input[1].type.tensor_type.shape.dim[0].dim_param = "past + 1"
    error = refusal(model)
    assert error.code == "UnknownShape"
    assert "add --dim n=N --dim m=N --dim 'past + 1=N'" in error.message


@pytest.mark.parametrize("unknown", [{}, {"dim_value": -1}, {"dim_param": "?"}, {"dim_param": ""}])
def test_two_unknown_dimensions_are_not_taken_as_equal(unknown):
    model = parse("g (float[1] a, float[1] b) => (sum) { sum = Add(a, b) }")
    for each in model.graph.input:
        each.type.tensor_type.shape.dim[0].CopyFrom(onnx.TensorShapeProto.Dimension(**unknown))
    assert "--dim a.0=N --dim b.0=N" in refusal(model).message
    assert "--size b=SIZE" in refusal(model, size={"a": 4}).message
    assert "--size sum=SIZE" in refusal(model, size={"a": 4, "b": 400}).message
    assert sizes(model, dim={"a.0": 1, "b.0": 100}) == {"a": 4, "b": 400, "sum": 400}


def test_two_results_of_nonzero_are_not_taken_as_equal():
    model = "g (float[9] a, float[9] b) => (s) { i = NonZero(a) j = NonZero(b) s = Add(i, j) }"
    assert "--size j=SIZE" in refusal(model, size={"i": 8}).message
    assert "--size s=SIZE" in refusal(model, size={"i": 8, "j": 72}).message


def test_stale_shapes_in_the_file_are_ignored():
    model = "g (float[n,4] x) => (float[1,4] y) <float[1,4] h> { h = Relu(x) y = Neg(h) }"
    assert sizes(model, dim={"n": 8}) == {"x": 128, "h": 128, "y": 128}


def test_a_size_that_depends_on_data_names_its_cause_and_the_flag():
    error = refusal(FILTER)
    assert error.code == "UnknownShape"
    assert "tensor 'found', made by NonZero step 'find'" in error.message
    assert "--size found=SIZE" in error.message
    assert "256 is always enough" in error.message


def test_a_shape_noted_while_tracing_does_not_bound_what_depends_on_data():
    assert refusal("g (float[8] x) => (int64[1,3] y) { y = NonZero(x) }").code == "UnknownShape"
    assert sizes("g (float[8] x) => (int64[1,k] y) { y = NonZero(x) }", dim={"k": 5})["y"] == 40


def test_one_size_bounds_the_tensors_that_follow_from_it():
    assert sizes(FILTER, size={"found": 160}) == {"x": 64, "found": 160, "turned": 160, "y": 80}
    assert sizes(FILTER, dim={"found.1": 10}) == sizes(FILTER, size={"found": 160})


def test_a_later_tensor_still_names_the_first_cause():
    model = "g (float[8] x) => (y) { [find] i = NonZero(x) y = Concat<axis = 1>(i, i) }"
    message = refusal(model, size={"i": 64}).message
    assert "--size y=SIZE" in message
    assert "NonZero step 'find'" in message


def test_options_that_do_not_fit_the_model_are_reported():
    assert refusal(FILTER, size={"lost": 8}).code == "TensorId"
    assert refusal(FILTER, size={"x": 8}).code == "BufferSize"
    assert "--dim names 'btach'" in refusal(BATCHED, dim={"n": 1, "btach": 1}).message
    model = "g (float[n] x, float[3] z) => (y) { [sum] y = Add(x, z) }"
    assert "Add step 'sum', with inputs of shape [2], [3]" in refusal(model, dim={"n": 2}).message


def test_scratch_is_added_to_its_step():
    assert solve(BATCHED, dim={"n": 1}, scratch={"Neg#0.1": [64]}).peak == 96


@pytest.mark.parametrize(
    ("source", "noted", "dim", "size"),
    [
        ("[2,4]", "[2,8]", {}, 64),
        ("[n,4]", "[n,8]", {"n": 3}, 96),
        ("[n,4]", "[1,8]", {"n": 3}, None),
    ],
)
def test_an_unknown_operator_has_its_noted_shape_unless_that_is_stale(source, noted, dim, size):
    model = f"g (float{source} x) => (y) <float{noted} h> {{ [mine] h = own.Op(x) y = Relu(h) }}"
    if size is None:
        assert "no shape rule for own.Op step 'mine'" in refusal(model, dim=dim).message
        assert sizes(model, dim=dim, size={"h": 100})["y"] == 100
    else:
        with pytest.warns(memplan.MemplanWarning, match="own.Op step 'mine'.*noted in the file"):
            assert sizes(model, dim=dim)["y"] == size


def test_a_noted_shape_is_not_believed_after_a_size_that_depends_on_data():
    model = "g (float[8] x) => (int64[1,3] y) { i = NonZero(x) y = own.Op(i) }"
    assert "--size y=SIZE" in refusal(model, size={"i": 64}).message


def test_range_takes_lists_of_one_element():
    model = """g (int64[6] x) => (y) <int64 zero = {0}, int64 one = {1}> {
        length = Shape(x) positions = Range(zero, length, one) y = Add(x, positions) }"""
    assert sizes(model) == {"x": 48, "y": 48}


def test_functions_are_inlined():
    model = """g (float[4] x) => (y) { h = own.Twice(x) y = own.Twice(h) }
    <domain: "own", opset_import: ["" : 18]>
    Twice (a) => (b) { t = Concat<axis = 0>(a, a) b = Relu(t) }"""
    assert sorted(sizes(model).values()) == [16, 32, 32, 64, 64]


def test_a_sequence_takes_the_bytes_of_its_tensors():
    model = """g (float[6,4] x) => (y) <int64 at = {1}> {
        rows = SplitToSequence(x) y = SequenceAt(rows, at) }"""
    assert sizes(model) == {"x": 96, "rows": 96, "y": 16}


def test_nodes_out_of_order_are_sorted_and_the_others_keep_their_order():
    model = """g (float[4] x) => (y, q, p) {
        [first] q = Abs(x) [late] y = Neg(h) [early] h = Relu(x) [last] p = Exp(x) }"""
    result = solve(model)
    assert result.order == ("first", "early", "late", "last")
    assert "plan's order" in result.notes[0]
    assert memplan.verify(load(model), result)


@pytest.mark.parametrize("threshold", [0, 1024])
def test_weights_may_be_external_or_missing(tmp_path, threshold):
    model = parse("g (float[4,8] x) => (y) { flat = Reshape(x, dims) y = MatMul(flat, w) }")
    for name, array in {"dims": np.int64([1, 32]), "w": np.ones((32, 64), "f4")}.items():
        model.graph.initializer.append(onnx.numpy_helper.from_array(array, name))
    path = tmp_path / "m.onnx"
    onnx.save(model, path, save_as_external_data=True, location="data", size_threshold=threshold)
    assert memplan.solve(path).peak == 384
    (tmp_path / "data").unlink()
    if threshold:
        assert memplan.solve(path).peak == 384
    else:
        with pytest.raises(memplan.MemplanError, match="contents are not in the file"):
            memplan.solve(path)
