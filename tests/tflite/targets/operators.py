"""A small model for each operator that has a rule, in any type that is asked for."""

import csv

import numpy as np
from flatbuffers import flexbuffers

from memplan.tflite.arena.refusals import refusals
from memplan.tflite.arena.sizes import with_prepared_shapes
from memplan.tflite.file.parse import parse_model
from memplan.tflite.targets import target_named
from models.tflite_builder import Operator, Subgraph, Tensor, build

TYPES = ("float32", "int8", "int16", "int32", "int64", "uint8", "uint32", "bool")
IMAGE, ROW = [1, 4, 4, 4], [2, 6]
STRIDES = {"StrideW": 1, "StrideH": 1}
POOL = "Pool2DOptions", STRIDES | {"FilterWidth": 2, "FilterHeight": 2}
DETECTION = {
    "max_detections": 3,
    "max_classes_per_detection": 1,
    "num_classes": 5,
    "nms_score_threshold": 0.0,
    "nms_iou_threshold": 0.5,
} | dict.fromkeys(["y_scale", "x_scale", "h_scale", "w_scale"], 10.0)
# These kernels insist on the quantization of their output.
OUTPUT_SCALES = {
    ("SOFTMAX", "int8"): (1 / 256, -128),
    ("LOGISTIC", "int8"): (1 / 256, -128),
    ("LOG_SOFTMAX", "int8"): (1 / 16, 127),
    **{(name, "int16"): (2**-15, 0) for name in ("SOFTMAX", "LOGISTIC", "TANH")},
}


def records(model):
    return with_prepared_shapes(parse_model(model, "model.tflite"))


def read_table(path):
    return list(csv.DictReader(path.read_text().splitlines(), delimiter="\t"))


def needs_of(model, name):
    model = records(model)
    return target_named(name).needs(model.operators[0], model.tensors)


def faults(model, build):
    return list(refusals(model, [build])[build])


def tensor(shape, dtype="float32", **rest):
    if dtype in ("int4", "int8", "uint8", "int16"):
        rest.setdefault("quantization", (0.0625, 0))
    return Tensor("", shape, dtype, **rest)


def weights(shape, dtype="float32", **rest):
    return tensor(shape, dtype, data=np.ones(shape, "int8" if dtype == "int4" else dtype), **rest)


def indices(*values):
    return Tensor("", np.shape(values), "int32", np.array(values, np.int32))


def one_operator(name, inputs, outputs, options=None, custom=None):
    tensors = [each for each in inputs if each] + outputs
    numbers = iter(range(len(tensors)))
    ports = [next(numbers) if each else -1 for each in inputs]
    results = list(numbers)
    fed = [n for n in ports if n >= 0 and tensors[n].data is None and not tensors[n].variable]
    custom = custom and bytes(flexbuffers.Dumps(custom))
    return build(Subgraph(tensors, [Operator(name, ports, results, options, custom)], fed, results))


def every_operator(dtype):
    """The models by their operator's name, which some follow with a space and a variant."""
    models = {}
    for family in (_elementwise, _rearranging, _weighted, _signal):
        for label, inputs, outputs, *options in family(dtype):
            outputs = outputs if isinstance(outputs, list) else [outputs]
            models[label] = one_operator(label.split()[0], inputs, outputs, *options)
    return models | _control_flow(dtype)


def _elementwise(dtype):
    x, truth = tensor(ROW, dtype), tensor(ROW, "bool")
    unary = """
        ABS CEIL COS ELU EXP FLOOR HARD_SWISH LOG LOG_SOFTMAX LOGICAL_NOT LOGISTIC NEG RELU RELU6
        ROUND RSQRT SIN SQRT SQUARE TANH ZEROS_LIKE L2_NORMALIZATION LEAKY_RELU SOFTMAX
    """
    for name in unary.split():
        scale = {"quantization": s} if (s := OUTPUT_SCALES.get((name, dtype))) else {}
        options = ("SoftmaxOptions", {"Beta": 1.0}) if name == "SOFTMAX" else None
        yield name, [x], tensor(ROW, dtype, **scale), options
    binary = """
        ADD ADD_N DIV FLOOR_DIV FLOOR_MOD LOGICAL_AND LOGICAL_OR MAXIMUM MINIMUM MUL
        SQUARED_DIFFERENCE SUB
    """
    for name in binary.split():
        yield name, [x, x], x
    for name in ("EQUAL", "GREATER", "GREATER_EQUAL", "LESS", "LESS_EQUAL", "NOT_EQUAL"):
        yield name, [x, x], truth
    yield "ADD_N of many", [x] * 9, x
    yield "PRELU", [x, weights([6], "int8" if dtype == "int16" else dtype)], x
    yield "SELECT_V2", [truth, x, x], x
    yield "CUMSUM", [x, indices(1)], x
    yield "DEQUANTIZE", [x], tensor(ROW)
    yield "QUANTIZE", [x], tensor(ROW, "int8")
    yield "QUANTIZE from int8", [tensor(ROW, "int8")], tensor(ROW, dtype, quantization=(0.5, 0))
    yield "CAST", [x], tensor(ROW)
    yield "CAST from float32", [tensor(ROW)], x
    for name in ("MEAN", "REDUCE_ALL", "REDUCE_MAX", "REDUCE_MIN", "SUM"):
        yield name, [tensor(IMAGE, dtype), indices(1, 2)], tensor([1, 4], dtype)
    for name in ("ARG_MAX", "ARG_MIN"):
        yield name, [x, indices(1)], tensor([2], "int32")


def _rearranging(dtype):
    def of(*shape):
        return tensor(shape, dtype)

    x, image, edges = of(*ROW), of(*IMAGE), indices([1, 1], [1, 1])
    block, no_edges = {"BlockSize": 2}, indices([0, 0], [0, 0])
    scalar = Tensor("", [], "int32", np.array(1, np.int32))
    yield "BATCH_TO_SPACE_ND", [of(4, 2, 2, 4), indices(2, 2), no_edges], image
    yield "BROADCAST_ARGS", [weights([2], dtype)] * 2, of(2)
    yield "BROADCAST_TO", [of(6), indices(*ROW)], x
    yield "CONCATENATION", [x] * 3, of(6, 6), ("ConcatenationOptions", {})
    yield "DEPTH_TO_SPACE", [image], of(1, 8, 8, 1), ("DepthToSpaceOptions", block)
    yield "DYNAMIC_UPDATE_SLICE", [x, of(1, 2), indices(0, 1)], x
    yield "EMBEDDING_LOOKUP", [indices(0, 1), weights([3, 6], dtype)], x
    yield "EXPAND_DIMS", [x, indices(0)], of(1, *ROW)
    yield "FILL", [indices(*ROW), of()], x
    yield "GATHER", [image, indices(0, 0)], of(2, 4, 4, 4), ("GatherOptions", {})
    yield "GATHER_ND", [x, indices([0], [1])], x
    yield "MIRROR_PAD", [x, edges], of(4, 8), ("MirrorPadOptions", {})
    yield "PACK", [x] * 3, of(3, *ROW), ("PackOptions", {"ValuesCount": 3})
    yield "PAD", [x, edges], of(4, 8)
    yield "PADV2", [x, edges, of()], of(4, 8)
    yield "RESHAPE", [x, indices(12)], of(12)
    yield "RESHAPE with an open dimension", [x, indices(-1, 4)], of(-1, 4)
    for name in ("RESIZE_BILINEAR", "RESIZE_NEAREST_NEIGHBOR"):
        yield name, [image, indices(6, 6)], of(1, 6, 6, 4)
    yield "REVERSE_V2", [x, indices(1)], x
    yield "SHAPE", [x], tensor([2], "int32")
    yield "SLICE", [x, indices(0, 1), indices(-1, 3)], of(2, 3)
    yield "SPACE_TO_BATCH_ND", [image, indices(2, 2), no_edges], of(4, 2, 2, 4)
    yield "SPACE_TO_DEPTH", [image], of(1, 2, 2, 16), ("SpaceToDepthOptions", block)
    yield "SPLIT", [scalar, x], [of(2, 2)] * 3, ("SplitOptions", {"NumSplits": 3})
    yield "SPLIT_V", [x, indices(2, 4), scalar], [of(2, 2), of(2, 4)]
    yield "SQUEEZE", [image], of(4, 4, 4), ("SqueezeOptions", {})
    yield "STRIDED_SLICE", [x, indices(0, 1), indices(2, 6), indices(1, 2)], of(2, 3)
    yield "TRANSPOSE", [x, indices(1, 0)], of(6, 2)
    yield "UNPACK", [x], [of(6)] * 2, ("UnpackOptions", {"Num": 2})
    for name in ("AVERAGE_POOL_2D", "L2_POOL_2D", "MAX_POOL_2D"):
        yield name, [image], image, POOL
    yield "CIRCULAR_BUFFER", [of(1, 1, 4, 4)], image, None, {"cycles_max": 1}


def _weighted(dtype):
    def of(*shape, **rest):
        return tensor(shape, dtype, **rest)

    quantized = dtype in ("int8", "int16")
    kind = "int8" if quantized else dtype
    sums = {"int8": "int32", "int16": "int64"}.get(dtype, dtype)

    def bias(count):
        return weights([count], sums, quantization=(2**-8, 0) if "int" in dtype else None)

    def by_channel(shape, axis=0):
        if not quantized:
            return weights(shape, kind)
        scales = [0.0625] * shape[axis], [0] * shape[axis]
        return weights(shape, kind, quantization=scales, quantized_dimension=axis)

    image, wide = of(*IMAGE), of(1, 4, 4, 40)
    conv = "Conv2DOptions", STRIDES
    depthwise = "DepthwiseConv2DOptions", STRIDES | {"DepthMultiplier": 10}
    yield "CONV_2D", [image, by_channel([40, 3, 3, 4]), bias(40)], wide, conv
    yield "CONV_2D of one pixel", [of(1, 1, 1, 2), by_channel([90, 1, 1, 2])], of(1, 1, 1, 90), conv
    yield "DEPTHWISE_CONV_2D", [image, by_channel([1, 3, 3, 40], 3), bias(40)], wide, depthwise
    yield "FULLY_CONNECTED", [of(*ROW), weights([5, 6], kind), bias(5)], of(2, 5)
    yield "FULLY_CONNECTED by channel", [of(*ROW), by_channel([90, 6]), None], of(2, 90)
    if dtype in ("float32", "int8"):
        other = "int4" if quantized else "int8"
        yield f"CONV_2D by {other}", [image, weights([4, 3, 3, 4], other), bias(4)], image, conv
        yield (
            f"DEPTHWISE_CONV_2D by {other}",
            [image, weights([1, 3, 3, 40], other)],
            wide,
            depthwise,
        )
        yield f"FULLY_CONNECTED by {other}", [of(*ROW), weights([6, 6], other)], of(*ROW)
    inputs = [indices(1, 8, 8, 5), by_channel([5, 2, 2, 4]), image]
    options = "TransposeConvOptions", {"StrideW": 2, "StrideH": 2}
    yield "TRANSPOSE_CONV", [*inputs, bias(5)], of(1, 8, 8, 5), options
    if dtype == "int16":
        yield "TRANSPOSE_CONV short bias", [*inputs, weights([5], dtype)], of(1, 8, 8, 5), options
    for left, right in (False, False), (True, True):
        options = "BatchMatMulOptions", {"AdjX": left, "AdjY": right}
        yield f"BATCH_MATMUL {left}", [image, of(4, 4)], image, options
    inputs = [of(2, 3), weights([12, 3], kind), weights([12, 4], kind), bias(6)]
    yield "SVDF", [*inputs, of(2, 48, variable=True)], of(2, 6), ("SVDFOptions", {"Rank": 2})
    for label, matrix in ("", lambda shape: weights(shape, kind)), (" by channel", by_channel):
        inputs = [
            *(of(2, 5, 3), *[matrix([6, 3])] * 4, *[matrix([6, 6])] * 4, *[None] * 3),
            *(*[bias(6)] * 4, None, None, of(2, 6, variable=True)),
            *(tensor([2, 6], "int16" if quantized else dtype, variable=True), *[None] * 4),
        ]
        options = "UnidirectionalSequenceLSTMOptions", {"FusedActivationFunction": 4}
        yield f"UNIDIRECTIONAL_SEQUENCE_LSTM{label}", inputs, of(2, 5, 6), options
    inputs = [of(1, 20, 4), of(1, 20, 6), weights([20, 4], dtype)]
    outputs = [tensor([1, 3, 4]), tensor([1, 3]), tensor([1, 3]), tensor([1])]
    yield "TFLite_Detection_PostProcess", inputs, outputs, None, DETECTION


def _signal(dtype):
    def of(*shape):
        return Tensor("", shape, dtype)

    x, flag, table = of(8), tensor([], "bool"), Tensor("", [200], "int16", np.zeros(200, np.int16))
    short, word, count = Tensor("", [8], "int16"), tensor([8], "uint32"), tensor([], "int32")
    energies = tensor([8], "uint64") if dtype == "uint32" else x
    kind = {"T": {"int16": 7, "int32": 2}.get(dtype, 0)}
    smoothing = [f"{a}{b}smoothing" for a in ("", "alternate_") for b in ("", "one_minus_")]
    others = ["clamping", "min_signal_remaining", "smoothing_bits", "spectral_subtraction_bits"]
    subtraction = dict.fromkeys(smoothing + others, 1) | {"num_channels": 8}
    framing = {"frame_size": 10, "frame_step": 4, "prefill": False}
    stacking = {"stacker_left_context": 2, "stacker_right_context": 1, "stacker_step": 1}
    logarithm = {"input_correction_bits": 1, "output_scale": 1}
    for name, inputs, outputs, options in [
        ("Delay", [of(3, 8)], of(3, 8), {"delay_length": 5}),
        ("Energy", [of(16)], word, {"end_index": 8, "start_index": 0}),
        ("FftAutoScale", [x], [x, count], None),
        ("FilterBank", [x, *[table] * 5], tensor([8], "uint64"), {"num_channels": 8}),
        ("FilterBankLog", [x], short, logarithm),
        ("FilterBankSpectralSubtraction", [x], [x, x], subtraction),
        ("FilterBankSquareRoot", [energies, count], word, None),
        ("Framer", [of(3, 8)], [of(3, 2, 10), flag], framing),
        ("Irfft", [of(66)], of(64), kind | {"fft_length": 64}),
        ("OverlapAdd", [of(3, 2, 10)], of(3, 8), kind | {"frame_step": 4}),
        ("PCAN", [x, x, table], x, {"snr_shift": 1}),
        ("Rfft", [of(50)], of(66), kind | {"fft_length": 64}),
        ("Stacker", [x], [of(32), flag], stacking | {"num_channels": 8}),
        ("Window", [x, weights([8], dtype)], x, {"shift": 1}),
    ]:
        yield f"Signal{name}", inputs, outputs, None, options
    if dtype == "int8":
        scales = [0.5] * 20, [1] * 20
        for method, label in (0, "by table"), (2, "pruned"):
            header = np.array([method, 1, 0, 0, 1, 1, 2] + [0] * 57, np.uint8)
            inputs = [Tensor("", [64], "uint8", each) for each in (np.zeros(64, np.uint8), header)]
            yield f"TFLM_DECODE {label}", inputs, tensor([20, 1], dtype, quantization=scales)


def _control_flow(dtype):
    def passing():
        return Subgraph([tensor(ROW, dtype)], [], [0], [0])

    x = tensor(ROW, dtype)
    branches = "IfOptions", {"ThenSubgraphIndex": 1, "ElseSubgraphIndex": 2}
    choice = Subgraph(
        [tensor([], "bool"), x, x], [Operator("IF", [0, 1], [2], branches)], [0, 1], [2]
    )
    parts = "WhileOptions", {"CondSubgraphIndex": 1, "BodySubgraphIndex": 2}
    loop = Subgraph([x, x], [Operator("WHILE", [0], [1], parts)], [0], [1])
    never = Subgraph([x, Tensor("", [], "bool", np.array(False))], [], [0], [1])
    handle = tensor([], "resource")
    name = Operator("VAR_HANDLE", [], [0], ("VarHandleOptions", {"SharedName": "state"}))
    assign = Operator("ASSIGN_VARIABLE", [0, 1], [])
    start = Operator("CALL_ONCE", [], [], ("CallOnceOptions", {"InitSubgraphIndex": 1}))
    main = Subgraph(
        [handle, x, x], [start, name, Operator("READ_VARIABLE", [0], [2]), assign], [1], [2]
    )
    return {
        "IF": build(choice, passing(), passing()),
        "WHILE": build(loop, never, passing()),
        "VAR_HANDLE": build(main, Subgraph([handle, weights(ROW, dtype)], [name, assign])),
    }
