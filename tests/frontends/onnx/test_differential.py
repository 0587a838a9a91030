"""memplan's sizes beside ONNX Runtime's, and beside the operator tests that ship with onnx.

For a longer search, set MEMPLAN_ONNX_SEEDS to the number of random nodes for each operator.
"""

import os
import random
import warnings

import numpy as np
import onnx
import pytest
from onnxruntime.capi import onnxruntime_pybind11_state as runtime

from memplan import MemplanError
from tests.frontends.onnx.build import assert_real_sizes, parse, read, real_tensors, sizes
from tests.frontends.onnx.random_nodes import MAKERS, Case

SEEDS = int(os.environ.get("MEMPLAN_ONNX_SEEDS", 12))
REFUSALS = (
    runtime.Fail,
    runtime.InvalidArgument,
    runtime.InvalidGraph,
    runtime.NotImplemented,
    runtime.RuntimeException,
)
# Those for which onnx's own inference is wrong get more tries.
TRICKY = ("ConvTranspose", "Einsum", "MaxPool", "Range", "Resize", "Slice")


@pytest.mark.filterwarnings("error::memplan.MemplanWarning")
@pytest.mark.parametrize("op", MAKERS)
def test_a_random_node_has_the_sizes_that_onnx_runtime_makes(op):
    compared = 0
    for seed in range(SEEDS * (6 if op in TRICKY else 1)):
        case = Case(op, random.Random(f"{op}{seed}"))
        try:
            real = real_tensors(case.model(), case.feeds)
        except REFUSALS:
            continue
        compared += assert_real_sizes(read(case.model()), real)
    assert compared >= SEEDS // 4


def test_a_dilated_pool_with_same_padding_has_the_standards_larger_size():
    node = 'MaxPool<auto_pad = "SAME_UPPER", kernel_shape = [3], dilations = [2]>(x)'
    text = f"g (float[1,1,8] x) => (y) {{ y = {node} }}"
    assert real_tensors(parse(text), {"x": np.ones((1, 1, 8), "f4")})["y"].nbytes < 32
    assert sizes(text)["y"] == 32


@pytest.mark.parametrize("axes", [[-2, -1], [2, -1], [-2, 3]])
@pytest.mark.parametrize("policy", ["not_larger", "not_smaller"])
@pytest.mark.parametrize("wanted", [[10, 6], [50, 33]])
def test_a_policy_on_negative_axes_has_the_larger_of_the_runtimes_and_the_standards_sides(
    axes, policy, wanted
):
    def model(axes):
        node = f'Resize<axes = {axes}, keep_aspect_ratio_policy = "{policy}">(x, , , s)'
        weights = f"<int64[2] s = {{{wanted[0]}, {wanted[1]}}}>"
        return parse(f"g (float[1,1,20,30] x) => (y) {weights} {{ y = {node} }}")

    feeds = {"x": np.ones((1, 1, 20, 30), "f4")}
    shapes = [real_tensors(model(each), feeds)["y"].shape for each in (axes, [2, 3])]
    assert read(model(axes)).tensors["y"].shape == tuple(map(max, *shapes))


def _operator_tests():
    from onnx.backend.test.case.node import collect_testcases

    with warnings.catch_warnings(action="ignore"):
        return [case for case in collect_testcases() if "_expanded" not in case.name]


def _array(value):
    return onnx.numpy_helper.to_array(value) if isinstance(value, onnx.TensorProto) else value


def _is_plain(value):
    return isinstance(value, np.ndarray | np.generic) and value.dtype.kind not in "OUS"


def test_each_operator_test_of_onnx_gets_its_outputs_shapes_or_asks_for_a_size():
    compared, wrong, unsized = 0, [], set()
    for case in _operator_tests():
        inputs, outputs = (list(map(_array, each)) for each in case.data_sets[0])
        if not all(map(_is_plain, inputs + outputs)):
            continue
        graph = case.model.graph
        # The inputs become weights, as shapes and axes are in a real model. The outputs lose
        # their noted shapes, which would give the answer away.
        for declared, value in zip(graph.input, inputs, strict=True):
            graph.initializer.append(onnx.numpy_helper.from_array(np.asarray(value), declared.name))
        del graph.input[:]
        for declared in graph.output:
            declared.type.tensor_type.ClearField("shape")
        try:
            tensors = read(case.model).tensors
        except MemplanError as error:
            assert error.code == "UnknownShape", case.name
            unsized.add(graph.node[0].op_type)
            continue
        for declared, expected in zip(graph.output, outputs, strict=True):
            tensor = tensors[declared.name]
            compared += 1
            if tensor.shape != expected.shape and (tensor.shape or tensor.bytes < expected.nbytes):
                wrong.append((case.name, tensor.shape, expected.shape))
    assert wrong == []
    assert compared > 1400
    # Sizes that depend on data, state that grows, a Scan of operator set 8, and a preview.
    assert unsized <= {"ImageDecoder", "NonMaxSuppression", "Loop", "Scan", "FlexAttention"}
