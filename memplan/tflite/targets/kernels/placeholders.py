"""Finding outputs whose stored shape is only a placeholder.

LiteRT works every shape out again when it loads a model, so converters may store a 1 for a
dimension that they do not know. TFLite Micro trusts the file.
"""

from __future__ import annotations

import math
from collections.abc import Callable, Iterator
from itertools import zip_longest

from memplan.tflite.targets.kernels.rule import Effect, Fault, Node, by_name, elements

# These kernels check the output's shape in Prepare. The others write past its end, or stop short.
_CHECKED = frozenset(
    {"BATCH_MATMUL", "BROADCAST_TO", "CEIL", "CUMSUM", "EXP", "EXPAND_DIMS", "FILL", "LOG_SOFTMAX"}
    | {"PAD", "PADV2", "RESHAPE", "ROUND", "SELECT_V2", "STRIDED_SLICE", "SVDF"}
    | {"UNIDIRECTIONAL_SEQUENCE_LSTM"}
)


def placeholders(node: Node) -> Iterator[Fault]:
    """A fault if the operator's inputs call for another number of elements than its output has.

    Raises `LookupError` if that number depends on values that are known only at run time.
    """
    name, rule = node.operator.name, _ELEMENTS.get(node.operator.name)
    if rule is None or any(min(each.shape, default=0) < 0 for each in node.inputs()):
        return
    needed, stored = rule(node), elements(node.output)
    if stored < needed or (stored > needed and name in _CHECKED):
        yield Fault(
            f"makes {needed:,} elements, but its output's stored shape {list(node.output.shape)}"
            f" holds {stored:,}; the shapes are placeholders, so convert the model with fixed ones",
            Effect.REFUSED if name in _CHECKED else Effect.OVERRUNS,
        )


def _constant(node: Node, port: int) -> list[int]:
    if (values := node.input(port).integers()) is None:
        raise LookupError(port)
    return values


def _broadcast(shapes: list[tuple[int, ...]]) -> int:
    axes = zip_longest(*(shape[::-1] for shape in shapes), fillvalue=1)
    return math.prod(max(sizes) if min(sizes) else 0 for sizes in axes)


def _padded(shape: tuple[int, ...], paddings: list[int]) -> int:
    return math.prod(size + sum(paddings[2 * n : 2 * n + 2]) for n, size in enumerate(shape))


def _space_to_batch(node: Node) -> int:
    return _padded(node.input(0).shape, [0, 0, *_constant(node, 2)])


def _batch_to_space(node: Node) -> int:
    (batch, *rest), blocks = node.input(0).shape, _constant(node, 1)
    spread = (size * block for size, block in zip_longest(rest, blocks, fillvalue=1))
    crops = [0, 0, *(-crop for crop in _constant(node, 2))]
    return _padded((batch // math.prod(blocks), *spread), crops)


def _windows(node: Node) -> int:
    batch, height, width, channels = node.input(0).shape
    window = node.option("filter_height"), node.option("filter_width")
    if not node.operator.name.endswith("POOL_2D"):
        weights = node.input(1).shape
        window = weights[1], weights[2]
        channels = weights[0 if node.operator.name == "CONV_2D" else 3]
    count = batch * channels
    for axis, size, extent in zip("hw", (height, width), window, strict=True):
        if node.option("padding"):  # SAME is 0
            size -= (extent - 1) * node.option(f"dilation_{axis}_factor", 1)
        count *= max(-(-size // node.option(f"stride_{axis}")), 0)
    return count


def _matrix_product(node: Node) -> int:
    left, right = node.input(0).shape, node.input(1).shape
    rows, columns = left[node.option("adj_x") - 2], right[-1 - node.option("adj_y")]
    return _broadcast([left[:-2], right[:-2]]) * rows * columns


def _reduced(node: Node) -> int:
    shape = node.input(0).shape
    axes = {axis % len(shape) for axis in _constant(node, 1)}
    return math.prod(size for axis, size in enumerate(shape) if axis not in axes)


def _sliced(node: Node) -> int:
    cuts = zip(node.input(0).shape, _constant(node, 1), _constant(node, 2), strict=True)
    return math.prod(size - begin if count < 0 else count for size, begin, count in cuts)


def _strided(node: Node) -> int:
    if node.option("offset") or node.option("new_axis_mask") or node.option("ellipsis_mask"):
        raise LookupError("the kernel has its own reading of these options")
    count = 1
    cuts = zip(node.input(0).shape, *(_constant(node, port) for port in (1, 2, 3)), strict=True)
    for axis, (size, begin, end, stride) in enumerate(cuts):
        whole_start, whole_end, dropped = (
            node.option(f"{mask}_mask") >> axis & 1 for mask in ("begin", "end", "shrink_axis")
        )
        kept = range(size)[None if whole_start else begin : None if whole_end else end : stride]
        count *= 1 if dropped else len(kept)
    return count


def _resized(node: Node) -> int:
    batch, _, _, channels = node.input(0).shape
    return batch * math.prod(_constant(node, 1)) * channels


def _dense(node: Node) -> int:
    units, depth = node.input(1).shape
    return elements(node.input(0)) // depth * units


_RULES: dict[Callable[[Node], int], str] = {
    lambda node: elements(node.input(0)): """
        ABS CAST CEIL COS CUMSUM DEQUANTIZE ELU EXP EXPAND_DIMS FLOOR HARD_SWISH L2_NORMALIZATION
        LEAKY_RELU LOG LOG_SOFTMAX LOGICAL_NOT LOGISTIC NEG QUANTIZE RELU RELU6 RESHAPE REVERSE_V2
        ROUND RSQRT SIN SOFTMAX SQRT SQUARE SQUEEZE TANH TRANSPOSE ZEROS_LIKE
    """,
    lambda node: _broadcast([each.shape for each in node.inputs()]): """
        ADD ADD_N DIV EQUAL FLOOR_DIV FLOOR_MOD GREATER GREATER_EQUAL LESS LESS_EQUAL LOGICAL_AND
        LOGICAL_OR MAXIMUM MINIMUM MUL NOT_EQUAL PRELU SELECT_V2 SQUARED_DIFFERENCE SUB
    """,
    lambda node: sum(map(elements, node.inputs())): "CONCATENATION PACK",
    lambda node: _padded(node.input(0).shape, _constant(node, 1)): "MIRROR_PAD PAD PADV2",
    lambda node: math.prod(_constant(node, 0)): "FILL TRANSPOSE_CONV",
    lambda node: math.prod(_constant(node, 1)): "BROADCAST_TO",
    lambda node: 4 * node.custom_option("max_detections"): "TFLite_Detection_PostProcess",
    _batch_to_space: "BATCH_TO_SPACE_ND",
    _dense: "FULLY_CONNECTED UNIDIRECTIONAL_SEQUENCE_LSTM",
    lambda node: _dense(node) // node.option("rank"): "SVDF",
    _matrix_product: "BATCH_MATMUL",
    _reduced: "ARG_MAX ARG_MIN MEAN REDUCE_ALL REDUCE_MAX REDUCE_MIN SUM",
    _resized: "RESIZE_BILINEAR RESIZE_NEAREST_NEIGHBOR",
    _sliced: "SLICE",
    _space_to_batch: "SPACE_TO_BATCH_ND",
    _strided: "STRIDED_SLICE",
    _windows: "AVERAGE_POOL_2D CONV_2D DEPTHWISE_CONV_2D MAX_POOL_2D",
}
_ELEMENTS = by_name(_RULES)
