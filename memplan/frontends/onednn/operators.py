"""Maps oneDNN's operators to memplan's shape rules and aliases."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from dataclasses import replace
from typing import Any

import numpy as np

from memplan.graph.editing.inference import apply_rule
from memplan.graph.items import Alias, Step, Tensor
from memplan.graph.shapes import ShapeRule, arithmetic, find_rule, rearranging, windows
from memplan.graph.shapes.arguments import Attributes, Output, axis_in, number, shapes_of
from memplan.graph.sizes import dtype_bits


def _kinds(names: str) -> frozenset[str]:
    return frozenset(names.split())


_UNARY = _kinds(
    "Abs Clamp Elu Exp GELU HardSigmoid HardSwish LeakyReLU Log Mish Reciprocal ReLU Round "
    "Sigmoid SoftPlus Sqrt Square Tanh"
)
_BINARY = _kinds("Add Divide Maximum Minimum Multiply Pow SquaredDifference Subtract")
_SAME_SHAPE = _kinds(
    "BatchNormInference BiasAdd Dequantize DynamicDequantize DynamicQuantize GenIndex LogSoftmax "
    "LogSoftmaxBackward PReLU Quantize Reorder RMSNorm SoftMaxBackward TypeCast"
)
_REDUCTIONS = ("L1", "L2", "Max", "Mean", "Min", "Prod", "Sum")


def _with(rule: ShapeRule, *kept: str, inputs: int | None = None) -> ShapeRule:
    """Wrap a rule so that it sees only the attributes `kept` and the first `inputs` inputs."""

    def translated(tensors: Sequence[Tensor], attributes: Mapping[str, Any]) -> Sequence[Output]:
        return rule(tensors[:inputs], {name: attributes.get(name) for name in kept})

    return translated


def _windowed(rule: ShapeRule, *kept: str) -> ShapeRule:
    def translated(inputs: Sequence[Tensor], attributes: Mapping[str, Any]) -> Sequence[Output]:
        given = Attributes(attributes)
        own = {name: given.get(name) for name in ("strides", "dilations", "auto_pad", *kept)}
        own["layout"] = given.get("data_format") or "NXC"
        # oneDNN ignores entries beyond the spatial dimensions, and real files have them.
        rank = len(shapes_of(inputs, 1)[0]) - 2
        begin, end, extra = (
            (given.integers(name) or [0] * rank)[:rank]
            for name in ("pads_begin", "pads_end", "output_padding")
        )
        own["pads"] = begin + end
        if rule is windows.transposed_convolution:
            own["output_padding"] = extra
        if rule is windows.pool:
            own["ceil_mode"] = given.get("rounding_type") == "ceil"
        else:
            own["weights_layout"] = given.get("weights_format", "filter_format") or "XIO"
        return rule(inputs, own)

    return translated


def _reshape(inputs: Sequence[Tensor], attributes: Mapping[str, Any]) -> list[Output]:
    literal_zero = not attributes.get("special_zero")
    return rearranging.reshape(
        inputs, {"shape": attributes.get("shape"), "allowzero": literal_zero}
    )


def _transpose(inputs: Sequence[Tensor], attributes: Mapping[str, Any]) -> list[Output]:
    return rearranging.transpose(inputs, {"perm": attributes.get("order") or None})


def _softmax(inputs: Sequence[Tensor], attributes: Mapping[str, Any]) -> list[Output]:
    shape = shapes_of(inputs, 1)[0]
    axis = Attributes(attributes).integer("axis", default=min(1, len(shape) - 1))
    return [(shape, None), *arithmetic.reduce(inputs[:1], {"axes": axis, "keepdims": True})]


def _dropout(inputs: Sequence[Tensor], attributes: Mapping[str, Any]) -> list[Output]:
    return 2 * arithmetic.like_first(inputs, {})


def _layer_norm(inputs: Sequence[Tensor], attributes: Mapping[str, Any]) -> list[Output]:
    shape = shapes_of(inputs, 1)[0]
    axis = axis_in(Attributes(attributes).integer("begin_norm_axis", default=-1), len(shape))
    return [(shape, None), *2 * [(shape[:axis], None)]]


def _group_norm(inputs: Sequence[Tensor], attributes: Mapping[str, Any]) -> list[Output]:
    shape = shapes_of(inputs, 1)[0]
    return [(shape, None), *2 * [((*shape[:1], Attributes(attributes).integer("groups")), None)]]


def _batch_norm(inputs: Sequence[Tensor], attributes: Mapping[str, Any]) -> list[Output]:
    shape, mean, *_ = shapes_of(inputs, 2)
    return [(shape, None), *4 * [(mean, None)]]


def _interpolate(inputs: Sequence[Tensor], attributes: Mapping[str, Any]) -> list[Output]:
    (shape,) = shapes_of(inputs, 1, 1)
    given = Attributes(attributes)
    space = slice(2, None) if given.get("data_format") == "NCX" else slice(1, -1)
    sizes, scales = given.integers("sizes"), given.get("scales")
    result = [number(size) for size in shape]
    if not sizes and isinstance(scales, list) and all(isinstance(s, int | float) for s in scales):
        # In single precision, as oneDNN does: it decides which way 10 x 0.7 is cut.
        scaled = zip(result[space], scales, strict=True)
        sizes = [
            int(np.float32(size) * np.float32(min(max(scale, 0), 2**40))) for size, scale in scaled
        ]
    if not sizes or len(sizes) != len(result[space]):
        raise ValueError("it needs 'sizes' or 'scales', with a number for each spatial dimension")
    result[space] = sizes
    return [(result, None)]


_RULES: dict[str, ShapeRule] = {
    **dict.fromkeys(_UNARY | _SAME_SHAPE, arithmetic.like_first),
    **{f"{kind}Backward": arithmetic.like_first for kind in _UNARY},
    **dict.fromkeys((*_BINARY, "GreaterEqual", "Select"), arithmetic.elementwise),
    **{f"Reduce{kind}": _with(arithmetic.reduce, "axes", "keep_dims") for kind in _REDUCTIONS},
    "MatMul": _with(arithmetic.matmul, "transpose_a", "transpose_b", inputs=2),
    "Concat": _with(rearranging.concat, "axis"),
    "StaticReshape": _reshape,
    "StaticTranspose": _transpose,
    "Convolution": _windowed(windows.convolution, "groups"),
    "ConvTranspose": _windowed(windows.transposed_convolution, "groups"),
    "AvgPool": _windowed(windows.pool, "kernel"),
    "MaxPool": _windowed(windows.pool, "kernel"),
    "SoftMax": _softmax,
    "Dropout": _dropout,
    "LayerNorm": _layer_norm,
    "GroupNorm": _group_norm,
    "BatchNormForwardTraining": _batch_norm,
    "Interpolate": _interpolate,
}


def output_shapes(step: Step, inputs: Sequence[Tensor]) -> list[Output]:
    """Infer the shapes of a step's outputs. A user's rule serves for an unknown operator."""
    kind = step.op or ""
    if kind.startswith(("Reduce", "Interpolate")) and len(inputs) > 1:
        return []  # the axes or sizes are the contents of an input
    rule = _RULES.get(kind) or find_rule(kind)
    return [] if rule is None else apply_rule(rule, step, inputs)


def with_aliases(step: Step, tensors: Mapping[str, Tensor]) -> Step:
    """A reshape of dense data is a view, and an elementwise operator may overwrite input 0."""
    if not step.inputs or len(step.outputs) != 1:
        return step
    source, result = tensors[step.inputs[0]], tensors[step.outputs[0]]
    if source.constant or None in (source.shape, result.shape) or source.bytes != result.bytes:
        return step
    if dtype_bits(source.dtype or "") != dtype_bits(result.dtype or ""):
        return step
    alias = (Alias(result.id, source.id),)
    if step.op == "StaticReshape" and source.strides is None and result.strides is None:
        return replace(step, views=alias)
    if step.op in _UNARY | _BINARY and (source.shape, source.strides) == (
        result.shape,
        result.strides,
    ):
        return replace(step, in_place=alias)
    return step
