"""What each reference kernel takes from the arena, as of TFLite Micro 90b983c2."""

from __future__ import annotations

from memplan.tflite.file.records import TensorRecord
from memplan.tflite.targets.kernels.custom import CUSTOM_RULES
from memplan.tflite.targets.kernels.rule import (
    Needs,
    Node,
    Rule,
    by_name,
    element_bytes,
    elements,
    fixed,
)

_WORD = 4  # an int, an int32 or a float
_QUANTIZED = ("int8", "int16")

# These kernels take the same for every operator: the bytes of their state, and the ports whose
# tensors they borrow, if not all.
_FIXED = {
    fixed(): """
        BROADCAST_ARGS BROADCAST_TO CAST CEIL COS DYNAMIC_UPDATE_SLICE EXP
        EXPAND_DIMS FILL FLOOR_DIV FLOOR_MOD LOG LOGICAL_NOT RESIZE_BILINEAR
        RESIZE_NEAREST_NEIGHBOR REVERSE_V2 ROUND SIN SLICE SQRT SQUARE SQUEEZE TRANSPOSE ZEROS_LIKE
    """,
    fixed(ports=""): """
        ARG_MAX ARG_MIN FLOOR LOGICAL_AND LOGICAL_OR MAXIMUM MINIMUM NEG PACK SHAPE UNPACK
    """,
    fixed(ports="i0"): "READ_VARIABLE SPLIT",
    fixed(ports="i0 o0"): "BATCH_TO_SPACE_ND",
    fixed(ports="i1"): "ASSIGN_VARIABLE",
    fixed(ports="i2"): "SPLIT_V",
    fixed(1): "SELECT_V2",
    fixed(4): "L2_NORMALIZATION",
    fixed(4, ports=""): "VAR_HANDLE",
    fixed(4, ports="i0 o0"): "SPACE_TO_BATCH_ND",
    fixed(8, ports=""): "CALL_ONCE WHILE",
    fixed(8, ports="i0"): "IF RELU6",
    fixed(16): "LOGISTIC",
    fixed(16, ports="i0 i0 o0"): "TANH",
    fixed(20): "HARD_SWISH",
    fixed(24): "LEAKY_RELU",
    fixed(28): "ABS DIV PRELU RELU RSQRT",
    fixed(32): "AVERAGE_POOL_2D DEQUANTIZE MAX_POOL_2D QUANTIZE",
    fixed(32, ports="i0 i1"): "EQUAL GREATER GREATER_EQUAL LESS LESS_EQUAL NOT_EQUAL",
    fixed(36): "MUL",
    fixed(52): "SUB",
    fixed(56): "PAD PADV2",
    fixed(60): "ADD",
    fixed(84): "STRIDED_SLICE",
    fixed(112): "SQUARED_DIFFERENCE",
    fixed(256): "ELU",
}


def _shape_bytes(rank: int) -> int:
    return _WORD * (1 + rank)


def _stored_shape(tensor: TensorRecord) -> tuple[int, ...]:
    return tensor.shape if tensor.stored_shape is None else tensor.stored_shape


def _new_shape(node: Node) -> Needs:
    """A kernel that sets its output's shape first copies it out of the read-only model."""
    return Needs(lasting=[_shape_bytes(len(_stored_shape(node.output)))])


def _reshape(node: Node) -> Needs:
    needs = _new_shape(node) if -1 in _stored_shape(node.output) else Needs()
    return needs._replace(borrowed=node.at("i0 o0"))


def _embedding_lookup(node: Node) -> Needs:
    return Needs(lasting=[*_new_shape(node).lasting, 2 * node.pointer])


def _unpacked(weights: TensorRecord) -> list[int]:
    return [elements(weights)] if weights.dtype == "int4" else []


def _multipliers(channels: int) -> list[int]:
    """A multiplier and a shift for each channel."""
    return [_WORD * max(channels, 0)] * 2


def _dense_multipliers(data: TensorRecord, weights: TensorRecord) -> list[int]:
    per_channel = data.dtype != "float32" and weights.channels > 1
    return _multipliers(weights.channels) if per_channel else []


def _convolution(node: Node) -> Needs:
    weights = node.input(1)
    axis = 3 if node.operator.name == "DEPTHWISE_CONV_2D" else 0
    return Needs(
        [node.by_width(56, 72)],
        _multipliers(sum(weights.shape[axis : axis + 1])),
        _unpacked(weights),
        node.at("o0 i0 i1 i0 i1 i2 o0"),
    )


def _transpose_conv(node: Node) -> Needs:
    dtype = node.input(2).dtype
    scratch = []
    if dtype in _QUANTIZED:
        scratch.append((_WORD if dtype == "int8" else 8) * elements(node.output))
    if dtype == "int16":
        scratch += [8 * elements(bias) for bias in node.inputs(3) if bias.dtype == "int16"]
    return Needs(
        [node.by_width(72, 80)],
        _multipliers(sum(node.input(1).shape[:1])),
        scratch,
        node.at("o0 i2 i1" if dtype == "float32" else "o0 i2 i1 i2 i1 i3 o0"),
    )


def _fully_connected(node: Node) -> Needs:
    data, weights = node.input(0), node.input(1)
    return Needs([node.by_width(48, 64)], _dense_multipliers(data, weights), _unpacked(weights))


def _batch_matmul(node: Node) -> Needs:
    left, right = node.input(0), node.input(1)
    lasting = [28] if left.dtype in _QUANTIZED else []
    # The transposed copy of an operand is kept for good, even that of an activation.
    for operand, copied in ((left, node.option("adj_x")), (right, not node.option("adj_y"))):
        if copied:
            size = elements(operand) * element_bytes(operand)
            lasting += 3 * node.pointer, _shape_bytes(len(operand.shape)), size
    return Needs([4 * node.pointer], [*lasting, *_new_shape(node).lasting])


def _svdf(node: Node) -> Needs:
    batch, filters = node.input(0).shape[0], node.input(1).shape[0]
    scratch = [_WORD * batch * filters]
    if node.input(0).dtype == "int8":
        scratch.append(_WORD * batch * (filters // node.option("rank")))
    return Needs([36], scratch=scratch)


def _lstm(node: Node) -> Needs:
    data, hidden_state, cell_state = node.input(0), node.input(18), node.input(19)
    batch = data.shape[1 if node.option("time_major") else 0]
    return Needs(
        [688],
        [size for each in node.inputs(*range(1, 9)) for size in _dense_multipliers(data, each)],
        [batch * hidden_state.shape[1] * element_bytes(cell_state)] * 4,
    )


def _reduction(node: Node) -> Needs:
    data, axes = node.input(0), node.input(1)
    scratch = [_WORD * len(data.shape), _WORD * elements(axes)]
    if node.operator.name in ("MEAN", "SUM") and data.dtype in _QUANTIZED:
        scratch.insert(0, _WORD * elements(node.output))
    ports = "i0 o0 i1 i0 i1 o0" if data.dtype == "int8" else "i0 o0 i1 i0 i1"
    return Needs([44], scratch=scratch, borrowed=node.at(ports))


def _softmax(node: Node) -> Needs:
    tables = [2 * 513] * 2 if node.input(0).dtype == "int16" else []
    return Needs([node.by_width(56, 80)], tables)


def _concatenation(node: Node) -> Needs:
    return Needs([node.by_width(24, 40)], borrowed=[*node.at("i0 o0"), *node.inputs()])


def _for_int8(node: Node, size: int) -> list[int]:
    return [size] if node.output.dtype == "int8" else []


_VARYING: dict[Rule, str] = {
    _batch_matmul: "BATCH_MATMUL",
    _concatenation: "CONCATENATION",
    _convolution: "CONV_2D DEPTHWISE_CONV_2D",
    _embedding_lookup: "EMBEDDING_LOOKUP",
    _fully_connected: "FULLY_CONNECTED",
    _lstm: "UNIDIRECTIONAL_SEQUENCE_LSTM",
    _new_shape: "DEPTH_TO_SPACE GATHER GATHER_ND L2_POOL_2D SPACE_TO_DEPTH",
    _reduction: "MEAN REDUCE_ALL REDUCE_MAX REDUCE_MIN SUM",
    _reshape: "RESHAPE",
    _softmax: "SOFTMAX",
    _svdf: "SVDF",
    _transpose_conv: "TRANSPOSE_CONV",
}

REFERENCE_RULES: dict[str, Rule] = {
    **by_name(_FIXED | _VARYING),
    "ADD_N": lambda node: Needs(
        lasting=_for_int8(node, 40), scratch=[node.pointer * len(node.operator.inputs)]
    ),
    "CUMSUM": lambda node: Needs(lasting=_for_int8(node, 36)),
    "LOG_SOFTMAX": lambda node: Needs(lasting=_for_int8(node, node.by_width(28, 40))),
    "MIRROR_PAD": lambda node: Needs([20], scratch=[_WORD * len(node.input(0).shape)] * 2),
    **CUSTOM_RULES,
}
