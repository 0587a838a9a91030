"""Each rule for scratch and for prepared shapes, against the head that the interpreter reports."""

import pytest

from memplan.core.errors import MemplanError
from tests.tflite.model.runtime import check_in_interpreter, plan, read
from tests.tflite.targets.operators import (
    DETECTION,
    STRIDES,
    indices,
    one_operator,
    tensor,
    weights,
)


def reduction(name, dtype):
    inputs = [tensor([1, 2, 3, 4, 9], dtype), indices(1, 2)]
    return one_operator(name, inputs, [tensor([1, 4, 9], dtype)], ("ReducerOptions", {}))


def transposed(dtype, bias=None):
    kernel = weights([5, 2, 2, 3], "float32" if dtype == "float32" else "int8")
    inputs = [indices(1, 4, 4, 5), kernel, tensor([1, 2, 2, 3], dtype)]
    options = "TransposeConvOptions", {"StrideW": 2, "StrideH": 2}
    inputs += [weights([5], bias)] if bias else []
    return one_operator("TRANSPOSE_CONV", inputs, [tensor([1, 4, 4, 5], dtype)], options)


def packed(name, filter_shape, options):
    inputs = [tensor([1, 3, 3, 8], "int8"), weights(filter_shape, "int4")]
    return one_operator(name, inputs, [tensor([1, 3, 3, 8], "int8")], options)


def lstm(time_major):
    shape = [5, 2] if time_major else [2, 5]
    inputs = [
        tensor([*shape, 3]),
        *[weights([6, 3])] * 4,
        *[weights([6, 6])] * 4,
        *[None] * 3,
        *[weights([6])] * 4,
        *[None] * 2,
        *[tensor([2, 6], variable=True)] * 2,
        *[None] * 4,
    ]
    fields = {"TimeMajor": time_major, "FusedActivationFunction": 4}
    options = "UnidirectionalSequenceLSTMOptions", fields
    return one_operator("UNIDIRECTIONAL_SEQUENCE_LSTM", inputs, [tensor([*shape, 6])], options)


WITH_SCRATCH = {
    "add_n": one_operator("ADD_N", [tensor([8])] * 5, [tensor([8])]),
    "mean": reduction("MEAN", "float32"),
    "mean_int8": reduction("MEAN", "int8"),
    "sum_int16": reduction("SUM", "int16"),
    "max": reduction("REDUCE_MAX", "int8"),
    "min": reduction("REDUCE_MIN", "float32"),
    "all": reduction("REDUCE_ALL", "bool"),
    "transpose_conv_int8": transposed("int8"),
    "transpose_conv_int16": transposed("int16", "int16"),
    "conv_int4": packed("CONV_2D", [8, 3, 3, 8], ("Conv2DOptions", STRIDES)),
    "depthwise_int4": packed(
        "DEPTHWISE_CONV_2D",
        [1, 3, 3, 8],
        ("DepthwiseConv2DOptions", STRIDES | {"DepthMultiplier": 1}),
    ),
    "dense_int4": packed("FULLY_CONNECTED", [8, 8], ("FullyConnectedOptions", {})),
    "mirror_pad": one_operator(
        "MIRROR_PAD",
        [tensor([3, 3]), indices([1, 1], [1, 1])],
        [tensor([5, 5])],
        ("MirrorPadOptions", {}),
    ),
    "svdf": one_operator(
        "SVDF",
        [
            tensor([2, 3]),
            weights([12, 3]),
            weights([12, 4]),
            weights([6]),
            tensor([2, 48], variable=True),
        ],
        [tensor([2, 6])],
        ("SVDFOptions", {"Rank": 2}),
    ),
    "lstm": lstm(False),
    "lstm_time_major": lstm(True),
    "rfft": one_operator(
        "SignalRfft", [tensor([1, 50])], [tensor([1, 66])], custom={"T": 0, "fft_length": 64}
    ),
    "detection": one_operator(
        "TFLite_Detection_PostProcess",
        [tensor([1, 20, 4]), tensor([1, 20, 6]), weights([20, 4])],
        [tensor([1, 3, 4]), tensor([1, 3]), tensor([1, 3]), tensor([1])],
        custom=DETECTION,
    ),
}

BLOCK = {"BlockSize": 2}
POOL = {"StrideW": 2, "StrideH": 1, "FilterWidth": 3, "FilterHeight": 2}
RESIZED = {
    "reshape": ("RESHAPE", [tensor([4, 10]), indices(-1, 8)], [-1, 8], None),
    "scalar_reshape": ("RESHAPE", [tensor([1])], [0], None),
    "gather": ("GATHER", [tensor([4, 10]), indices(0, 2, 1)], [1, 1], ("GatherOptions", {})),
    "gather_nd": ("GATHER_ND", [tensor([4, 10]), indices([0], [2])], [1, 1], None),
    "lookup": ("EMBEDDING_LOOKUP", [indices(0, 2), tensor([4, 10])], [4, 10], None),
    "to_space": ("DEPTH_TO_SPACE", [tensor([1, 2, 2, 8])], [1] * 4, ("DepthToSpaceOptions", BLOCK)),
    "to_depth": ("SPACE_TO_DEPTH", [tensor([1, 4, 4, 2])], [1] * 4, ("SpaceToDepthOptions", BLOCK)),
    "same_pool": ("L2_POOL_2D", [tensor([1, 5, 7, 4])], [1] * 4, ("Pool2DOptions", POOL)),
    "valid_pool": (
        "L2_POOL_2D",
        [tensor([1, 5, 7, 4])],
        [1] * 4,
        ("Pool2DOptions", POOL | {"Padding": 1}),
    ),
}


@pytest.mark.parametrize("name", WITH_SCRATCH)
def test_a_reference_kernels_scratch(name):
    result, head = check_in_interpreter(WITH_SCRATCH[name], invocations=0)
    assert head == result.peak
    assert any(":scratch" in id for id in result.plan)


def test_a_float_transposed_convolution_has_no_scratch():
    result, _ = check_in_interpreter(transposed("float32"))
    assert len(result.plan) == 2


@pytest.mark.parametrize("name", RESIZED)
def test_a_kernel_that_overrules_its_outputs_shape(name):
    operator, inputs, stored, options = RESIZED[name]
    model = one_operator(operator, inputs, [tensor(stored)], options)
    # The interpreter's Python wrapper cannot fetch such an output.
    result, head = check_in_interpreter(model, invocations=0)
    assert head == result.peak


def test_given_scratch_replaces_the_reference_kernels():
    result, _ = plan(WITH_SCRATCH["mean"], scratch={"MEAN#0.0": [1000]})
    assert [(id, each.bytes) for id, each in result.plan.items() if "scratch" in id] == [
        ("MEAN#0.0:scratch0", 1008)
    ]
    assert result.details["tflite_micro"]["head_before"] == 864 + 144 + 1008


def test_scratch_for_an_unknown_operator_is_refused():
    with pytest.raises(MemplanError, match=r"did you mean 'MEAN#0\.0'") as caught:
        read(WITH_SCRATCH["mean"], scratch={"MEAN#0.1": [16]})
    assert caught.value.code == "StepId"
