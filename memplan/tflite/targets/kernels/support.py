"""The types, constants and ranks that each kernel accepts."""

from __future__ import annotations

import struct
from collections.abc import Iterator

from memplan.core.units import quote
from memplan.tflite.file.records import TensorRecord
from memplan.tflite.targets.kernels.rule import Effect, Fault, Node, by_name


def _pairs(inputs: str, outputs: str) -> str:
    return " ".join(f"{first}/{second}" for first in inputs.split() for second in outputs.split())


_CASTS = "float32 int8 int16 int32 uint32 bool"
_WEIGHTED = "float32/float32 int8/int8 int16/int8"

# The ports that decide, and their types, joined by slashes. A kernel checks these in Prepare.
_TYPES_TO_LOAD = {
    ("i0", "bool"): "IF REDUCE_ALL",
    ("i0", "float32"): "CEIL EXP L2_POOL_2D ROUND",
    ("i0", "int8"): "CIRCULAR_BUFFER",
    ("i0", "int16"): """
        SignalDelay SignalEnergy SignalFftAutoScale SignalFramer SignalStacker SignalWindow
    """,
    ("i0", "uint32"): """
        SignalFilterBank SignalFilterBankLog SignalFilterBankSpectralSubtraction SignalPCAN
    """,
    ("i0", "uint64"): "SignalFilterBankSquareRoot",
    ("i0", "int32 int64"): "BROADCAST_ARGS",
    ("i0", "float32 int16"): "SignalOverlapAdd",
    ("i0", "float32 int16 int32"): "SignalIrfft SignalRfft",
    ("i0", "float32 int8"): "ADD_N CUMSUM DEPTH_TO_SPACE L2_NORMALIZATION SPACE_TO_DEPTH",
    ("i0", "float32 int8 int16"): "AVERAGE_POOL_2D MAX_POOL_2D SOFTMAX",
    ("i0", "int8 uint8 int16"): "DEQUANTIZE",
    ("i0", "float32 int8 int16 int32 int64 bool"): "CONCATENATION",
    ("i0", "float32 int8 uint8 int16 int32 int64 bool"): "REVERSE_V2",
    ("i1", "float32 int8"): "EMBEDDING_LOOKUP",
    ("i19", "float32 int16"): "UNIDIRECTIONAL_SEQUENCE_LSTM",
    ("i1", "int32"): "EXPAND_DIMS MEAN REDUCE_MAX REDUCE_MIN SUM",
    ("i0 i1", "float32/int32 int8/int32"): "GATHER GATHER_ND",
    ("i0 i1", "float32/float32 int8/int8"): "SVDF",
    ("i0 i1", "float32/float32 int8/int8 int16/int16"): "BATCH_MATMUL",
    ("i0 i1", f"{_WEIGHTED} int8/int4"): "CONV_2D",
    ("i0 i1", f"{_WEIGHTED} int8/int4 uint8/uint8"): "DEPTHWISE_CONV_2D FULLY_CONNECTED",
    ("i2 i1", f"{_WEIGHTED} uint8/uint8"): "TRANSPOSE_CONV",
    ("i0 o0", _pairs("float32 int8 uint8 int16 int32", "int8 uint8 int16 int32")): "QUANTIZE",
}
# A kernel checks these only when it runs.
_TYPES_TO_RUN = {
    ("i0", "bool"): "LOGICAL_NOT",
    ("i0", "float32"): "COS FLOOR FLOOR_DIV FLOOR_MOD LOG NEG SIN SQRT SQUARE",
    ("i0", "float32 int8"): """
        BATCH_TO_SPACE_ND ELU HARD_SWISH LOG_SOFTMAX MIRROR_PAD REDUCE_MAX REDUCE_MIN
        RESIZE_BILINEAR SPACE_TO_BATCH_ND
    """,
    ("i0", "float32 int8 int16"): """
        ABS DEPTHWISE_CONV_2D EXPAND_DIMS FULLY_CONNECTED LEAKY_RELU LOGISTIC MEAN PRELU RELU RELU6
        RESIZE_NEAREST_NEIGHBOR RSQRT SUM TANH TRANSPOSE
    """,
    ("i0", "float32 int8 int32"): "DIV",
    ("i0", "float32 int8 int16 int32"): """
        ADD DYNAMIC_UPDATE_SLICE MUL PAD PADV2 SPLIT_V SQUARED_DIFFERENCE SUB UNPACK
    """,
    ("i0", "float32 int8 int16 int32 bool"): "SLICE STRIDED_SLICE",
    ("i0", "float32 int8 int16 int32 int64"): "GREATER MAXIMUM MINIMUM PACK",
    ("i0", "float32 int8 int32 int64"): "GREATER_EQUAL LESS LESS_EQUAL ZEROS_LIKE",
    ("i0", "float32 int8 int32 int64 bool"): "EQUAL NOT_EQUAL",
    ("i1", "float32 int8 int16"): "SELECT_V2",
    ("i1", "float32 int8 int32"): "FILL",
    ("i1", "float32 int8 int16 int32"): "SPLIT",
    ("i2", "float32 int8 int16"): "TRANSPOSE_CONV",
    ("o0", "int32"): "SHAPE",
    ("i0 i1", "float32/float32"): "TFLite_Detection_PostProcess",
    ("i0 i1", _WEIGHTED): "UNIDIRECTIONAL_SEQUENCE_LSTM",
    ("i0 i1 o0", "float32/int32/int32 int8/int32/int32"): "ARG_MAX ARG_MIN",
    ("i0 o0", _pairs(_CASTS, _CASTS)): "CAST",
    (
        "i0 o0",
        f"{_pairs('float32 int8 int16 int32', 'int8 int16')} int8/int32 int16/int32 int8/uint8"
        " uint8/int8",
    ): "QUANTIZE",
}
_TYPES = {Effect.REFUSED: by_name(_TYPES_TO_LOAD), Effect.WRONG: by_name(_TYPES_TO_RUN)}

_CONSTANT_PORTS = by_name(
    {
        "i0": "FILL SPLIT",
        "i1": """
            BROADCAST_TO EXPAND_DIMS PAD PADV2 RESIZE_BILINEAR RESIZE_NEAREST_NEIGHBOR TRANSPOSE
        """,
        "i2": "SPLIT_V",
        "i1 i2 i3": "STRIDED_SLICE",
    }
)
_MAX_RANKS = by_name(
    {
        4: "BATCH_TO_SPACE_ND L2_NORMALIZATION SPACE_TO_BATCH_ND STRIDED_SLICE",
        5: "BATCH_MATMUL BROADCAST_TO PAD PADV2 TRANSPOSE",
        6: "CONCATENATION REVERSE_V2",
    }
)
_QUANTIZED_PORTS = by_name(
    {
        "o0": "ADD QUANTIZE",
        "i0 o0": "RSQRT",
        "i0 i1": "CONV_2D DEPTHWISE_CONV_2D",
        "i1 i2": "TRANSPOSE_CONV",
    }
)
_HYBRIDS = (["float32", "int8"], ["float32", "uint8"], ["float32", "int4"])
_MAX_LISTED = 8  # more choices of types than this would not help the reader
_MAX_CONCATENATED = 10
_FIXED_INT8_OUTPUTS = {"SOFTMAX": (1 / 256, -128), "LOG_SOFTMAX": (1 / 16, 127)}
_LSTM_EXTRAS = {
    "peephole connections": (9, 10, 11),
    "a projection": (16, 17),
    "layer normalization": (20, 21, 22, 23),
}
_LSTM_GATES = (*range(1, 9), *range(12, 16))


def unsupported(node: Node) -> Iterator[Fault]:
    """What the operator asks for that its kernel does not offer."""
    name = node.operator.name
    for effect, table in _TYPES.items():
        ports, allowed = table.get(name, ("", ""))
        types = [tensor.dtype for tensor in node.at(ports)]
        if types and "/".join(types) not in allowed.split():
            yield Fault(_wrong_types(name, ports, types, allowed.split()), effect)
    for tensor in node.at(_CONSTANT_PORTS.get(name, "")):
        if not tensor.stored_bytes:
            yield Fault(f"needs a constant for {quote(tensor.id)}, which is computed at run time")
    for tensor in node.at(_QUANTIZED_PORTS.get(name, "")):
        if tensor.dtype in ("int8", "int16") and not tensor.channels:
            yield Fault(f"needs a scale and a zero point for {quote(tensor.id)}")
    if name in _MAX_RANKS and (rank := len(node.input(0).shape)) > _MAX_RANKS[name]:
        yield Fault(f"has an input of {rank} dimensions, and takes at most {_MAX_RANKS[name]}")
    yield from map(Fault, _other_limits(node))


def _wrong_types(name: str, ports: str, types: list[str], allowed: list[str]) -> str:
    if name == "DEQUANTIZE" and types == ["float16"]:
        return "expands float16 weights, which the runtime lacks; use float32 or int8 weights"
    if types[0] == "uint8" and "o0" not in ports and not {"int8", "int8/int8"}.isdisjoint(allowed):
        return "computes in uint8, for which the runtime has no kernel; quantize the model to int8"
    if "float32/float32" in allowed and "o0" not in ports and types in _HYBRIDS:
        return (
            f"is hybrid, with float32 inputs and {types[-1]} weights; quantize the whole model,"
            " or none of it"
        )

    def in_words(types: list[str]) -> str:
        words = (" to " if port == "o0" else " with " for port in ports.split()[1:])
        return types[0] + "".join(map(str.__add__, words, types[1:]))

    # These kernels let uint8 through their Prepare, but cannot compute with it.
    choices = [in_words(each.split("/")) for each in allowed if each != "uint8/uint8"]
    only = f", only for {', '.join(choices)}" if len(choices) <= _MAX_LISTED else ""
    return f"has no kernel for {in_words(types)}{only}"


def _other_limits(node: Node) -> Iterator[str]:
    name = node.operator.name
    if name == "CONCATENATION" and len(node.operator.inputs) > _MAX_CONCATENATED:
        yield f"has {len(node.operator.inputs)} inputs, and takes at most {_MAX_CONCATENATED}"
    if name in ("CONCATENATION", "L2_NORMALIZATION") and node.option("fused_activation_function"):
        yield "has a fused activation, which its kernel lacks"
    if name in ("AVERAGE_POOL_2D", "CONCATENATION", "MAX_POOL_2D") and _rescales(node):
        yield "has different quantization for an input and the output, and cannot rescale"
    if name == "FULLY_CONNECTED" and node.input(1).dtype == "int4" and node.input(1).channels > 1:
        yield "has int4 weights with a scale for each channel, and takes only one scale"
    if name == "FULLY_CONNECTED" and _bias_is_off_scale(node):
        yield "has a bias whose scale is not the product of its input's and its weights'"
    fixed = _FIXED_INT8_OUTPUTS.get(name) if node.input(0).dtype == "int8" else None
    if fixed and node.output.dtype == "int8" and first_quantization(node.output) != fixed:
        yield f"needs an output with the scale {fixed[0]} and the zero point {fixed[1]}"
    if name == "UNIDIRECTIONAL_SEQUENCE_LSTM":
        for extra, ports in _LSTM_EXTRAS.items():
            if node.inputs(*ports):
                yield f"has {extra}, which its kernel lacks"
        if len(node.operator.inputs) != 24 or len(node.inputs(*_LSTM_GATES)) < len(_LSTM_GATES):
            yield "needs all four gates and a list of 24 inputs"


def _bias_is_off_scale(node: Node) -> bool:
    if node.input(0).dtype == "float32" or node.input(1).channels > 1 or not node.has_input(2):
        return False
    data, weights, bias, output = (first_quantization(each)[0] for each in node.at("i0 i1 i2 o0"))
    return abs(data * weights - bias) > 0.02 * output


def _rescales(node: Node) -> bool:
    concatenates = node.operator.name == "CONCATENATION"
    if node.output.dtype != "int8" and (concatenates or node.output.dtype != "int16"):
        return False
    scale, zero_point = first_quantization(node.output)
    return any(
        abs(other_scale - scale) > (0 if concatenates else 1e-6) or other_zero_point != zero_point
        for other_scale, other_zero_point in map(first_quantization, node.inputs())
    )


def first_quantization(tensor: TensorRecord) -> tuple[float, int]:
    if not tensor.channels:
        return 0.0, 0
    scales, zero_points = tensor.quantization
    return struct.unpack_from("<f", scales)[0], struct.unpack_from("<q", zero_points)[0]
