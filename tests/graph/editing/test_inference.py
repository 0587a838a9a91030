import itertools

import numpy as np
import pytest

import memplan
from memplan import Alias, Graph, Step, Tensor
from tests.graph.editing.support import diamond, refused

IMAGE = (1, 4, 9, 9)


def infer(op, shapes, **attributes):
    graph = Graph()
    inputs = [
        graph.add_tensor(f"in{n}", shape=shape, dtype="int8", source=True)
        for n, shape in enumerate(shapes)
    ]
    outputs = graph.add_step("step", inputs, op=op, attributes=attributes)
    return [graph.tensors[each].shape for each in outputs]


@pytest.mark.parametrize(("op", "reference"), [("add", np.add), ("matmul", np.matmul)])
def test_broadcasting_agrees_with_numpy(op, reference):
    shapes = [each for rank in range(4) for each in itertools.product([1, 3], repeat=rank)]
    for pair in itertools.product([*shapes, (2,), (0, 3), (2, 3, 3)], repeat=2):
        try:
            expected = reference(*map(np.zeros, pair)).shape
        except ValueError:
            with refused("ShapeMismatch", "'step'", "'in1'"):
                infer(op, pair)
        else:
            assert infer(op, pair) == [expected]


def test_windows_agree_with_counting():
    for size, kernel, stride, dilation, pad in itertools.product([7, 8], *[[1, 2, 3]] * 3, [0, 2]):
        last = size + 2 * pad - 1
        fitting = [s for s in range(0, last + 1, stride) if s + (kernel - 1) * dilation <= last]
        attributes = {"stride": stride, "dilation": dilation, "padding": pad}
        expected = [(1, 2, len(fitting))]
        assert infer("conv", [(1, 4, size), (2, 4, kernel)], **attributes) == expected
        assert infer("max_pool", [(1, 2, size)], kernel=kernel, **attributes) == expected


@pytest.mark.parametrize(
    ("op", "shapes", "attributes", "expected"),
    [
        ("Mul", [("n", 1), (4,)], {}, [("n", 4)]),
        ("MatMul", [("n", 5, 3), (7, 5)], {"transpose_a": True, "transpose_b": 1}, [("n", 3, 7)]),
        ("conv", [IMAGE, (8, 2, 3, 3)], {"groups": 2, "pads": [0, 1, 0, 0]}, [(1, 8, 7, 8)]),
        ("conv2d", [IMAGE, (8, 4, 3, 3)], {"padding": "same", "strides": 2}, [(1, 8, 5, 5)]),
        ("conv", [(1, "h", 9, 4), (8, 3, 3, 4)], {"layout": "NHWC", "pads": 1}, [(1, "h", 9, 8)]),
        ("conv_transpose", [IMAGE, (4, 3, 2, 2)], {"strides": 2}, [(1, 3, 18, 18)]),
        ("AveragePool", [IMAGE], {"kernel": 2, "strides": 2, "ceil_mode": True}, [(1, 4, 5, 5)]),
        ("global_avg_pool", [IMAGE], {}, [(1, 4, 1, 1)]),
        ("reshape", [IMAGE], {"shape": [0, -1, 9]}, [(1, 36, 9)]),
        ("reshape", [("n", 4, 2)], {"shape": [-1, 8]}, [("n", 8)]),
        ("reshape", [("n", 4, 2)], {"shape": ["n", -1]}, [("n", 8)]),
        ("transpose", [(2, 3, 4)], {"perm": [0, -1, 1]}, [(2, 4, 3)]),
        ("transpose", [(2, 3, 4)], {}, [(4, 3, 2)]),
        ("concat", [(2, 3), (2, 5)], {"axis": -1}, [(2, 8)]),
        ("split", [(2, 6)], {"axis": 1, "count": 2}, [(2, 3), (2, 3)]),
        ("split", [(5, 6)], {"sizes": [1, 4]}, [(1, 6), (4, 6)]),
        ("reduce_mean", [IMAGE], {"axes": [2, 3]}, [(1, 4)]),
        ("reduce_sum", [IMAGE], {"axis": 1, "keepdims": True}, [(1, 1, 9, 9)]),
        ("reduce_max", [IMAGE], {}, [()]),
    ],
)
def test_rules(op, shapes, attributes, expected):
    assert infer(op, shapes, **attributes) == expected


@pytest.mark.parametrize(
    ("op", "shapes", "attributes", "word"),
    [
        ("add", [("n",), ("m",)], {}, "'n' and 'm'"),
        ("conv", [IMAGE, (8, 3, 3, 3)], {}, "channels"),
        ("conv", [IMAGE, (8, 4, 3, 3)], {"strids": 2}, "'strids'"),
        ("conv", [IMAGE, (8, 4, 3, 3)], {"strides": 0}, "'strides'"),
        ("conv", [IMAGE], {}, "2 inputs"),
        ("max_pool", [IMAGE], {"kernel": 10}, "does not fit in 9"),
        ("reshape", [IMAGE], {"shape": [5, -1]}, "[5, -1]"),
        ("reshape", [(0, 2)], {"shape": [-1, -1]}, "[-1, -1]"),
        ("reshape", [("n", 4)], {"shape": [-1]}, "'n'"),
        ("transpose", [(2, 3)], {"perm": [0, 0]}, "once"),
        ("concat", [(2, 3), (3, 3)], {"axis": 1}, "2 and 3"),
        ("split", [(5,)], {"count": 2}, "equal parts"),
        ("reduce_sum", [(5,)], {"axes": [1]}, "axis 1"),
    ],
)
def test_what_does_not_fit(op, shapes, attributes, word):
    with refused("ShapeMismatch", "'step'", "'in0'", word):
        infer(op, shapes, **attributes)


def test_dtypes():
    graph = diamond()
    graph.add_step("less", ["a", "b"], op="less")
    graph.add_step("small", ["a"], op="cast", attributes={"dtype": "int8"})
    graph.add_step("mixed", ["small", "a"], op="add")
    dtypes = [graph.tensors[each].dtype for each in ("less", "small", "mixed")]
    assert dtypes == ["bool", "int8", "float32"]
    with refused("UnknownShape", "'dtype'", graph=graph):
        graph.add_step("vague", ["a"], op="cast")
    graph.update_tensor("x", dtype="float64")
    graph.infer_shapes()
    assert [graph.tensors[each].dtype for each in ("y", "small")] == ["float64", "int8"]


def narrow_relu():
    graph = Graph()
    graph.add_tensor("narrow", shape=(4,), dtype="int8", source=True)
    graph.add_tensor("wide", shape=(4,), dtype="float32", source=True)
    graph.add_step("f", ["narrow"], ["y"], op="relu")
    graph.add_step("g", ["y"], ["z"], op="relu")
    return graph


def rebuilt(graph):
    graph.remove_step("f")
    graph.add_step("again", ["wide"], ["y"], op="relu")


def without_the_old_input(graph):
    graph.replace_input("f", 0, "wide")
    graph.remove_tensor("narrow")


@pytest.mark.parametrize("shapes", [None, {}])
@pytest.mark.parametrize("copied", [False, True])
@pytest.mark.parametrize(
    "edit",
    [
        lambda graph: graph.replace_input("f", 0, "wide"),
        lambda graph: graph.connect("f", "wide", 0),
        lambda graph: (graph.disconnect("f", 0), graph.connect("f", "wide")),
        lambda graph: graph.update_step("f", inputs=["narrow", "wide"], op="add"),
        lambda graph: graph.update_step("f", attributes={"dtype": "float32"}),
        lambda graph: graph.replace_step("f", Step("new", ["wide"], op="tanh")),
        lambda graph: graph.update_tensor("narrow", dtype="float32"),
        rebuilt,
        without_the_old_input,
    ],
)
def test_a_dtype_follows_any_edit(edit, copied, shapes):
    graph = narrow_relu()
    edit(graph)
    graph = graph.copy() if copied else graph
    assert graph.infer_shapes(shapes) == ("y", "z")
    assert graph.tensors["z"].dtype == "float32"


def test_a_dtype_follows_a_new_operator():
    graph = narrow_relu()
    graph.add_step("test", ["wide", "wide"], op="less")
    graph.update_step("test", op="add")
    graph.infer_shapes()
    assert graph.tensors["test"].dtype == "float32"


def test_a_dtype_that_the_user_chose_stays():
    graph = narrow_relu()
    graph.update_tensor("y", dtype="int64")
    graph.replace_input("f", 0, "wide")
    graph.infer_shapes()
    assert [graph.tensors[each].dtype for each in "yz"] == ["int64", "int64"]


def test_a_step_with_no_rule_cannot_follow_a_new_input():
    graph = narrow_relu()
    graph.add_step("own", ["narrow"], [Tensor("out", 4)])
    graph.replace_input("own", 0, "wide")
    with refused("UnknownShape", "'own'", "'wide'", graph=graph):
        graph.infer_shapes()


def test_a_new_shape_flows_downstream_or_changes_nothing():
    graph = diamond()
    assert graph.infer_shapes({"x": (5, 8)}) == ("x", "a", "b", "y")
    assert graph.tensors["y"] == Tensor("y", shape=(5, 8), dtype="float32", retain=True)
    with refused("ShapeMismatch", "'mm'", "'x' [5, 7]", graph=graph):
        graph.infer_shapes({"x": (5, 7)})


def test_no_size_is_left_stale():
    graph = diamond()
    graph.add_step("own", ["y"], [Tensor("z", 64)])
    with refused("UnknownShape", "'own'", "'z'", graph=graph):
        graph.infer_shapes({"x": (5, 8)})
    graph.update_tensor("x", shape=(5, 8))
    with refused("UnknownShape", "'own'", graph=graph):
        graph.infer_shapes()
    graph.update_tensor("z", bytes=160)
    assert graph.infer_shapes() == ("a", "b", "y")


def test_no_offset_is_left_stale():
    graph = diamond()
    graph.add_step("both", ["a", "b"], ["ab"], op="concat", parts=[Alias("ab", "b", 64)])
    graph.infer_shapes({"x": (4, 8)})
    assert graph.steps["both"].parts == ()
    views = [Alias("right", "y", 64)]
    graph.add_step(
        "cut", ["y"], ["left", "right"], op="split", attributes={"count": 2}, views=views
    )
    with refused("Alias", "'cut'", "'right'", graph=graph):
        graph.infer_shapes({"x": (6, 8)})


def test_a_users_rule():
    def top_k(inputs, attributes):
        if attributes["k"] > inputs[0].shape[-1]:
            raise ValueError("k is too large")
        shape = [*inputs[0].shape[:-1], attributes["k"]]
        return [(shape, inputs[0].dtype), (shape, "int64")]

    memplan.register_shape_rule("my_top_k", top_k)
    assert infer("MyTopK", [(2, 8)], k=3) == [(2, 3), (2, 3)]
    with refused("ShapeMismatch", "'step'", "k is too large"):
        infer("my_top_k", [(2, 8)], k=9)
    memplan.register_shape_rule("my_top_k", lambda inputs, attributes: (2, 3))
    with refused("ShapeRule", "'step'"):
        infer("my_top_k", [(2, 8)])
