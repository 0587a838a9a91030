"""Rules that give an operator's output shapes from its inputs and attributes."""

from __future__ import annotations

from collections.abc import Callable, Mapping, Sequence
from typing import Any

from memplan.graph.items import Tensor
from memplan.graph.shapes import arithmetic, rearranging, windows
from memplan.graph.shapes.arguments import Output, spelling

ShapeRule = Callable[[Sequence[Tensor], Mapping[str, Any]], Sequence[Output]]
"""Gives `(shape, dtype)` for each output, or raises `ValueError` if the inputs do not fit."""

_BUILT_IN: dict[ShapeRule, str] = {
    arithmetic.like_first: (
        "identity abs neg exp log sqrt rsqrt square reciprocal floor ceil round sign erf sin cos "
        "tanh sigmoid logistic relu relu6 leaky_relu prelu elu gelu silu swish mish softplus "
        "hard_sigmoid hard_swish clip clamp not softmax log_softmax dropout "
        "batch_norm layer_norm group_norm rms_norm"
    ),
    arithmetic.cast: "cast quantize dequantize",
    arithmetic.elementwise: (
        "elementwise add sub subtract mul multiply div divide pow mod maximum minimum "
        "squared_difference and or xor"
    ),
    arithmetic.comparison: "equal not_equal less less_equal greater greater_equal",
    arithmetic.select: "select where",
    arithmetic.matmul: "matmul",
    arithmetic.reduce: (
        "reduce reduce_sum reduce_mean reduce_max reduce_min reduce_prod reduce_l1 reduce_l2"
    ),
    windows.convolution: "conv conv1d conv2d conv3d convolution",
    windows.transposed_convolution: "conv_transpose",
    windows.pool: "pool max_pool avg_pool average_pool",
    windows.global_pool: "global_pool global_max_pool global_avg_pool global_average_pool",
    rearranging.reshape: "reshape",
    rearranging.transpose: "transpose",
    rearranging.concat: "concat",
    rearranging.split: "split",
}

_rules = {spelling(op): rule for rule, ops in _BUILT_IN.items() for op in ops.split()}


def find_rule(op: str | None) -> ShapeRule | None:
    """The operator's rule, if it has one. Letter case and underscores in its name do not matter."""
    return None if op is None else _rules.get(spelling(op))


def set_rule(op: str, rule: ShapeRule) -> None:
    _rules[spelling(op)] = rule
