"""Shapes that `onnx` does not infer: mostly of operators from ONNX Runtime's tools and from QONNX.

A rule may assume well-formed inputs; the errors that it then raises are reported for the node.
"""

from __future__ import annotations

from collections.abc import Callable, Sequence

import numpy as np
import onnx
from onnx import TensorProto

from memplan.frontends.onnx.corrections import Attributes, corrected
from memplan.frontends.onnx.values import Inputs, Open, ValueInfo, from_type, to_type

Rule = Callable[[Attributes, Inputs], list[ValueInfo]]

_STANDARD_OPSET = 22


def _input(inputs: Inputs, port: int) -> ValueInfo:
    value = inputs[port]
    if value is None:
        raise ValueError(f"its input {port} is missing")
    return value


def _optional(inputs: Inputs, port: int) -> ValueInfo | None:
    return inputs[port] if port < len(inputs) else None


def _shape(inputs: Inputs, port: int) -> tuple[int, ...]:
    numbers = _input(inputs, port).numbers
    if numbers is None:
        raise ValueError(f"the shape of its input {port} is not known")
    return numbers


def _like_first(_: Attributes, inputs: Inputs) -> list[ValueInfo]:
    first = _input(inputs, 0)
    return [ValueInfo(first.element, first.shape)]


def _skip_normalization(attributes: Attributes, inputs: Inputs) -> list[ValueInfo]:
    (result,) = _like_first(attributes, inputs)
    statistic = ValueInfo(TensorProto.FLOAT, (*_shape(inputs, 0)[:-1], 1))
    return [result, statistic, statistic, result]


def _layer_normalization(attributes: Attributes, inputs: Inputs) -> list[ValueInfo]:
    shape = _input(inputs, 0).shape
    result = ValueInfo(_input(inputs, 1).element, shape)  # the scale's type may be the wider
    if shape is None:
        return [result]
    kept = shape[: attributes.get("axis", -1)]
    ones = (1,) * (len(shape) - len(kept))
    statistic = ValueInfo(attributes.get("stash_type", TensorProto.FLOAT), (*kept, *ones))
    return [result, statistic, statistic]


def _embed_normalization(_: Attributes, inputs: Inputs) -> list[ValueInfo]:
    batch, length = _shape(inputs, 0)
    result = ValueInfo(_input(inputs, 2).element, (batch, length, _shape(inputs, 2)[1]))
    return [result, ValueInfo(TensorProto.INT32, (batch,)), result]


def _product(left: Sequence[int], right: Sequence[int]) -> tuple[int, ...]:
    batch = np.broadcast_shapes(tuple(left[:-2]), tuple(right[:-2]))
    return (*batch, *left[-2:-1], *(right[-1:] if len(right) > 1 else ()))


def _fused_matmul(attributes: Attributes, inputs: Inputs) -> list[ValueInfo]:
    shapes = [list(_shape(inputs, 0)), list(_shape(inputs, 1))]
    for shape, side in zip(shapes, "AB", strict=True):
        if attributes.get(f"transBatch{side}"):
            shape.insert(-1, shape.pop(0))
        if attributes.get(f"trans{side}"):
            shape[-2:] = reversed(shape[-2:])
    return [ValueInfo(_input(inputs, 0).element, _product(*shapes))]


def _scaled_matmul(_: Attributes, inputs: Inputs) -> list[ValueInfo]:
    """Infer a quantized product, whose result has the type of its scale."""
    return [ValueInfo(_input(inputs, 2).element, _product(_shape(inputs, 0), _shape(inputs, 1)))]


def _matmul_nbits(attributes: Attributes, inputs: Inputs) -> list[ValueInfo]:
    return [ValueInfo(_input(inputs, 0).element, (*_shape(inputs, 0)[:-1], int(attributes["N"])))]


def _quantized_lstm(attributes: Attributes, inputs: Inputs) -> list[ValueInfo]:
    length, batch, _ = _shape(inputs, 0)
    state = (_shape(inputs, 1)[0], batch, int(attributes["hidden_size"]))
    element = _input(inputs, 0).element
    return [
        ValueInfo(element, (length, *state)),
        ValueInfo(element, state),
        ValueInfo(element, state),
    ]


def _attention(typed_by: int, past_port: int) -> Rule:
    """Make the rule for an attention that holds its past keys and values in one tensor."""

    def rule(attributes: Attributes, inputs: Inputs) -> list[ValueInfo]:
        (batch, length, _), heads = _shape(inputs, 0), int(attributes["num_heads"])
        hidden = int(attributes.get("qkv_hidden_sizes", [_shape(inputs, 1)[1] // 3] * 3)[2])
        past = _shape(inputs, past_port)[3] if _optional(inputs, past_port) else 0
        total = past if attributes.get("past_present_share_buffer") else past + length
        element = _input(inputs, typed_by).element
        present = ValueInfo(element, (2, batch, heads, total, hidden // heads))
        return [ValueInfo(element, (batch, length, hidden)), present]

    return rule


def _multi_head_attention(attributes: Attributes, inputs: Inputs) -> list[ValueInfo]:
    query, heads = _shape(inputs, 0), int(attributes["num_heads"])
    element = _input(inputs, 0).element
    if _optional(inputs, 2) is None:  # packed with the key, or with the query
        return [ValueInfo(element, (*query[:2], heads * query[4] if len(query) == 5 else query[2]))]
    key, value = _shape(inputs, 1), _shape(inputs, 2)
    if len(value) == 4:  # already split by head, so they are the present keys and values
        shapes = (*query[:2], heads * value[3]), key, value, (query[0], heads, query[1], key[2])
        return [ValueInfo(element, shape) for shape in shapes]
    result = ValueInfo(element, (*query[:2], value[2]))
    if _optional(inputs, 8):  # past and present share a buffer of a fixed length
        return [
            result,
            ValueInfo(element, _shape(inputs, 6)),
            ValueInfo(element, _shape(inputs, 7)),
        ]
    length = key[1] + (_shape(inputs, 6)[2] if _optional(inputs, 6) else 0)
    present = [
        ValueInfo(element, (key[0], heads, length, each[2] // heads)) for each in (key, value)
    ]
    return [result, *present, ValueInfo(element, (query[0], heads, query[1], length))]


def _group_query_attention(attributes: Attributes, inputs: Inputs) -> list[ValueInfo]:
    batch, length, hidden = _shape(inputs, 0)
    heads, shared_heads = int(attributes["num_heads"]), int(attributes["kv_num_heads"])
    head = hidden // (heads if _optional(inputs, 1) else heads + 2 * shared_heads)
    element = _input(inputs, 0).element
    result = ValueInfo(element, (batch, length, heads * head))
    total = _input(inputs, 6).data
    if total is None:
        return [result]
    past = _optional(inputs, 3)
    if past is None:
        present = ValueInfo(element, (batch, shared_heads, int(total.item()), head))
    else:
        *_, room, width = _shape(inputs, 3)
        present = ValueInfo(
            past.element, (batch, shared_heads, max(room, int(total.item())), width)
        )
    return [result, present, present, ValueInfo(element, (batch, heads, length, int(total.item())))]


def _gather_blocks(attributes: Attributes, inputs: Inputs) -> list[ValueInfo]:
    table = list(_shape(inputs, 0))
    if _input(inputs, 0).element == TensorProto.UINT8:  # it packs several elements into a byte
        table[-1] *= 8 // int(attributes.get("bits", 4))
    axis = range(len(table))[attributes.get("gather_axis", 0)]
    table[axis : axis + 1] = _shape(inputs, 1)
    return [ValueInfo(_input(inputs, 2).element, tuple(table))]


def _quantized_where(_: Attributes, inputs: Inputs) -> list[ValueInfo]:
    shape = np.broadcast_shapes(*(_shape(inputs, port) for port in (0, 1, 4)))
    return [ValueInfo(_input(inputs, 1).element, shape)]


def _standard(op: str, operands: slice, typed_by: int = 0, *, channels_last: bool = False) -> Rule:
    """Make the rule for a fused or quantized `op`. Input `typed_by` gives its type, or float32."""

    def rule(attributes: Attributes, inputs: Inputs) -> list[ValueInfo]:
        schema = onnx.defs.get_schema(op, _STANDARD_OPSET)
        shapes = [list(_shape(inputs, port)) for port in range(len(inputs))[operands]]
        if turned := attributes.get("channels_last", channels_last):
            shapes[0].insert(1, shapes[0].pop())
        given = [ValueInfo(TensorProto.FLOAT, tuple(shape)) for shape in shapes]
        types = {str(port): to_type(value) for port, value in enumerate(given)}
        kept = {name: each for name, each in attributes.items() if name in schema.attributes}
        node = onnx.helper.make_node(op, list(types), ["result"], **kept)
        result = onnx.shape_inference.infer_node_outputs(schema, node, types)["result"]
        shape = corrected(op, kept, given, [from_type(result, Open)])[0].shape
        if turned and shape:
            shape = (shape[0], *shape[2:], shape[1])
        typed = _optional(inputs, typed_by)
        return [ValueInfo(typed.element if typed else TensorProto.FLOAT, shape)]

    return rule


def _dequantized(_: Attributes, inputs: Inputs) -> list[ValueInfo]:
    return [ValueInfo(_input(inputs, 1).element, _shape(inputs, 0))]


def _quantized(_: Attributes, inputs: Inputs) -> list[ValueInfo]:
    zero = _optional(inputs, 2)
    return [ValueInfo(zero.element if zero else TensorProto.UINT8, _shape(inputs, 0))]


def _fake_quantized(_: Attributes, inputs: Inputs) -> list[ValueInfo]:
    """Infer QONNX's quantizers, which keep the input's type and broadcast it with the scale."""
    shape = np.broadcast_shapes(_shape(inputs, 0), _shape(inputs, 1))
    return [ValueInfo(_input(inputs, 0).element, shape)]


def _as_floats(_: Attributes, inputs: Inputs) -> list[ValueInfo]:
    return [ValueInfo(TensorProto.FLOAT, _shape(inputs, 0))]


def _regression(attributes: Attributes, inputs: Inputs) -> list[ValueInfo]:
    rows = _shape(inputs, 0)[:-1] or (1,)
    return [ValueInfo(TensorProto.FLOAT, (*rows, int(attributes.get("targets", 1))))]


_MICROSOFT: dict[str, Rule] = {
    **dict.fromkeys(("BiasGelu", "FastGelu", "Gelu", "QuickGelu", "RotaryEmbedding"), _like_first),
    **dict.fromkeys(("QLinearLeakyRelu", "QLinearSigmoid", "QLinearSoftmax"), _like_first),
    "Attention": _attention(typed_by=0, past_port=4),
    "DequantizeLinear": _dequantized,
    "DynamicQuantizeLSTM": _quantized_lstm,
    "DynamicQuantizeMatMul": _scaled_matmul,
    "EmbedLayerNormalization": _embed_normalization,
    "FusedConv": _standard("Conv", slice(2)),
    "FusedGemm": _standard("Gemm", slice(2)),
    "FusedMatMul": _fused_matmul,
    "GatherBlockQuantized": _gather_blocks,
    "GroupQueryAttention": _group_query_attention,
    "MatMulIntegerToFloat": _scaled_matmul,
    "MatMulNBits": _matmul_nbits,
    "MultiHeadAttention": _multi_head_attention,
    "NhwcMaxPool": _standard("MaxPool", slice(1), channels_last=True),
    "QAttention": _attention(typed_by=2, past_port=8),
    "QGemm": _standard("Gemm", slice(0, 4, 3), typed_by=8),
    "QLinearAdd": _standard("Add", slice(0, 4, 3)),
    "QLinearAveragePool": _standard("AveragePool", slice(1)),
    "QLinearConcat": _standard("Concat", slice(2, None, 3), typed_by=1),
    "QLinearGlobalAveragePool": _standard("GlobalAveragePool", slice(1)),
    "QLinearMul": _standard("Mul", slice(0, 4, 3)),
    "QLinearWhere": _quantized_where,
    "QuantizeLinear": _quantized,
    "SkipLayerNormalization": _skip_normalization,
    "SkipSimplifiedLayerNormalization": _skip_normalization,
}

_QONNX: dict[str, Rule] = {
    **dict.fromkeys(("BipolarQuant", "FloatQuant", "IntQuant", "Quant", "Trunc"), _fake_quantized),
    "MultiThreshold": _like_first,
    "XnorPopcountMatMul": _standard("MatMul", slice(2)),
}
_QONNX_DOMAINS = ("qonnx.custom_op.general", "finn.custom_op.general", "onnx.brevitas")

RULES: dict[str, Rule] = {
    # These were experimental, and are gone from the standard.
    **dict.fromkeys(("Affine", "ImageScaler", "ParametricSoftplus", "ScaledTanh"), _like_first),
    "ai.onnx.ml.Imputer": _like_first,
    "ai.onnx.ml.LinearRegressor": _regression,
    "ai.onnx.ml.Normalizer": _as_floats,
    "ai.onnx.ml.SVMRegressor": _regression,
    "ai.onnx.ml.Scaler": _as_floats,
    **{f"{domain}.{name}": rule for domain in _QONNX_DOMAINS for name, rule in _QONNX.items()},
    "GroupNormalization": _like_first,
    "LayerNormalization": _layer_normalization,  # ONNX Runtime's own, before operator set 17
    "MeanVarianceNormalization": _like_first,
    "SimplifiedLayerNormalization": _layer_normalization,
    **{f"com.microsoft.{name}": rule for name, rule in _MICROSOFT.items()},
}

# A runtime may compute these on every run, even from constants, so their outputs get a place.
NEVER_FOLDED = frozenset(op for op in RULES if op.startswith(_QONNX_DOMAINS))
