"""A tensor's rows, and how those of an operator's output depend on those of its inputs.

A tensor's rows lie along its first axis that is longer than 1, so a band is one run of bytes. For
an image that is its height, and for a sound it is time.
"""

from __future__ import annotations

from collections.abc import Callable, Sequence
from contextlib import suppress
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np

from memplan.core.problem import Ints
from memplan.tflite.arena.aliases import BINARY, UNARY
from memplan.tflite.file.records import OperatorRecord, TensorRecord
from memplan.tflite.targets.kernels.rule import Node
from memplan.tflite.targets.target import MALFORMED
from memplan.tflite.windows import CONVOLUTIONS, POOLS, SlidingWindow, windows, zeros_add_nothing

_MOST_ROWS = 1 << 16
_MOST_DIMENSIONS = 4  # the broadcasting kernels and STRIDED_SLICE take no more


@dataclass(frozen=True, eq=False)
class Rows:
    """How to compute any band of an operator's output with a copy of the operator.

    `firsts[y]` describes the upper edge of a band that starts with output row y, and `lasts[y]`
    the lower edge of one that ends with it. Each gives the edge among the input's rows, the edge
    of what the copy makes, and the rows of zeros to add there. A copy may make more rows than
    were asked for; those are spoilt by padding that the whole tensor does not have.
    """

    ports: tuple[int, ...]  # the inputs that are cut; the others are read whole
    firsts: Ints
    lasts: Ints
    height: int  # of the inputs
    pointwise: bool = False  # whether each row of the output needs just the same row of the inputs
    side_padding: tuple[int, int] | None = None  # set if SAME is replaced by zeros and VALID
    least_rows: int = 1  # that a copy's input may have
    across: int | None = None  # the input's axis, if a band of it is not one run of bytes

    @cached_property
    def mirrored(self) -> Rows:
        """The same rule with the rows counted from the bottom."""
        size, sign = np.array([self.height, len(self.firsts), 0]), np.array([-1, -1, 1])
        firsts, lasts = (size + sign * edges[::-1] for edges in (self.lasts, self.firsts))
        return replace(self, firsts=firsts, lasts=lasts)

    @cached_property
    def edges(self) -> tuple[list[list[int]], list[list[int]]]:
        """`firsts` and `lasts` as lists, in which single rows are quicker to look up."""
        return self.firsts.tolist(), self.lasts.tolist()


def zero_point(tensor: TensorRecord) -> int:
    """Return the stored value that stands for the number 0."""
    return int.from_bytes(tensor.quantization[1][:8], "little", signed=True)


def first_long_axis(shape: Sequence[int]) -> int:
    """Return the axis that the rows lie along: the first that is longer than 1, or else 0."""
    return next((axis for axis, size in enumerate(shape) if size != 1), 0)


def row_axis(tensor: TensorRecord) -> int:
    """Return the axis of a tensor's rows, or raise `LookupError` if it cannot be cut and joined."""
    axis = first_long_axis(tensor.shape)
    joinable = tensor.dtype in ("float32", "int8", "int32") or (
        tensor.dtype == "int16" and not zero_point(tensor)
    )
    plain = not tensor.stored_bytes and not tensor.variable and tensor.channels <= 1
    sized = min(tensor.shape, default=0) > 0 and 1 < tensor.shape[axis] <= _MOST_ROWS
    if not (joinable and plain and sized) or len(tensor.shape) > _MOST_DIMENSIONS:
        raise LookupError(tensor.id)
    return axis


def row_rules(operator: OperatorRecord, tensors: Sequence[TensorRecord]) -> list[Rows]:
    """Return the ways to compute the operator in bands. A second one pads with real zeros."""
    if not operator.custom and len(operator.outputs) == 1:
        with suppress(*MALFORMED):
            node = Node(operator, tensors, 0)
            return _RULES[operator.name](node, row_axis(node.output))
    return []


def _edges(*columns: Ints | int) -> Ints:
    return np.stack(np.broadcast_arrays(*columns), axis=1)


def _pointwise(node: Node, axis: int, ports: Sequence[int] = (0,)) -> list[Rows]:
    height = node.output.shape[axis]
    sources = [node.input(port) for port in ports]
    if not ports or any(source.shape[row_axis(source)] != height for source in sources):
        return []
    rows = np.arange(height)
    firsts, lasts = _edges(rows, rows, 0), _edges(rows + 1, rows + 1, 0)
    return [Rows(tuple(ports), firsts, lasts, height, pointwise=True)]


def _elementwise(node: Node, axis: int) -> list[Rows]:
    """An input is read whole if it is broadcast along the rows."""
    from_end = len(node.output.shape) - axis
    ports = [
        port
        for port in range(len(node.operator.inputs))
        if len(shape := node.input(port).shape) >= from_end and shape[-from_end] != 1
    ]
    return _pointwise(node, axis, ports)


def _along_last_axis(node: Node, axis: int) -> list[Rows]:
    source = node.input(0)
    if axis == len(source.shape) - 1 or source.shape[:-1] != node.output.shape[:-1]:
        return []
    return _pointwise(node, axis)


def _constant(node: Node, port: int) -> list[int]:
    values = node.input(port).integers()
    if values is None or node.input(port).dtype != "int32":
        raise LookupError(port)
    return values


def _reduction(node: Node, axis: int) -> list[Rows]:
    """A reduction over the rows would be rounded or summed in another order, so it stays whole."""
    source = node.input(0)
    reduced = {each % len(source.shape) for each in _constant(node, 1)}
    return _pointwise(node, axis) if min(reduced) > row_axis(source) else []


def _concatenation(node: Node, axis: int) -> list[Rows]:
    if node.option("axis") % len(node.output.shape) <= axis:
        return []
    return _pointwise(node, axis, range(len(node.operator.inputs)))


def _squeeze(node: Node, axis: int) -> list[Rows]:
    # With no axes named, it would also take away the row axis of a band of one row.
    return _pointwise(node, axis) if node.operator.options.get("squeeze_dims") else []


def _slice(node: Node, axis: int) -> list[Rows]:
    """The rows must pass whole. STRIDED_SLICE clamps its end to the height of a band."""
    masks = (node.option(f"{kind}_mask") for kind in ("ellipsis", "new_axis", "shrink_axis"))
    strided = node.operator.name == "STRIDED_SLICE"
    if any(masks) or node.option("offset") or (strided and _constant(node, 3)[axis] != 1):
        return []
    if _constant(node, 1)[axis] or not _constant(node, 2) or row_axis(node.input(0)) != axis:
        return []
    return _pointwise(node, axis)


def _transpose(node: Node, axis: int) -> list[Rows]:
    source = node.input(0)
    taken = _constant(node, 1)[axis] % len(source.shape)
    if taken == row_axis(source):
        return _pointwise(node, axis)
    rows = np.arange(node.output.shape[axis])
    firsts, lasts = _edges(rows, rows, 0), _edges(rows + 1, rows + 1, 0)
    return [Rows((0,), firsts, lasts, len(rows), across=taken)]


def _pad(node: Node, axis: int) -> list[Rows]:
    """A band always takes a row of the input, since a tensor cannot be empty."""
    source, paddings = node.input(0), _constant(node, 1)
    height, (above, below) = source.shape[axis], paddings[2 * axis : 2 * axis + 2]
    rows = np.arange(node.output.shape[axis])
    if row_axis(source) != axis or min(paddings) < 0 or above + height + below != len(rows):
        return []
    if not above and not below:
        return _pointwise(node, axis)
    nearest = np.clip(rows - above, 0, height - 1)
    start, stop = np.minimum(rows, nearest + above), np.maximum(rows, nearest + above) + 1
    firsts = _edges(nearest, start, nearest + above - start)
    return [Rows((0,), firsts, _edges(nearest + 1, stop, stop - 1 - above - nearest), height)]


def _windowed(node: Node, axis: int) -> list[Rows]:
    both = windows(node.operator, node.tensors)
    if both is None or axis != row_axis(node.input(0)) or axis == 3:
        return []
    if axis == 0:
        return _pointwise(node, axis)
    along, side = both if axis == 1 else both[::-1]
    padded = any(along.padding + side.padding)
    rules = [_with_own_padding(along) if along.same else _without_padding(along, None)]
    if padded and zeros_add_nothing(node.operator, node.tensors):
        rules.append(_without_padding(along, side.padding))
    # CMSIS-NN has a kernel for one row and a wide filter, which supports only some paddings.
    if node.operator.name in CONVOLUTIONS and both[0].extent == 1 < both[1].extent:
        if axis == 1:
            return [replace(rule, least_rows=2) for rule in rules]
        return rules[padded:]
    return _pointwise(node, axis) if along.extent == along.stride == 1 else rules


def _without_padding(window: SlidingWindow, side_padding: tuple[int, int] | None) -> Rows:
    rows = np.arange(window.outputs)
    (starts, stops), origins = window.reads, rows * window.stride - window.padding[0]
    firsts = _edges(starts, rows, starts - origins)
    lasts = _edges(stops, rows + 1, origins + window.extent - stops)
    return Rows((0,), firsts, lasts, window.size, side_padding=side_padding)


def _with_own_padding(window: SlidingWindow) -> Rows:
    """SAME pads a band as it does the whole if the band's edges move by whole strides."""
    exact, stride = _without_padding(window, None), window.stride
    start = exact.firsts[:, 0] // stride * stride
    stop = exact.lasts[:, 0] + (window.size - exact.lasts[:, 0]) % stride
    firsts, lasts = _edges(start, start // stride, 0), _edges(stop, -(-stop // stride), 0)
    return Rows((0,), firsts, lasts, window.size)


def _enlarged(node: Node, port: int, factor: int, above: int, below: int) -> list[Rows]:
    """Input row y reaches the output rows from `factor` y - `above` to `factor` y + `below`."""
    source = node.input(port)
    height, rows = source.shape[1], np.arange(node.output.shape[1])
    excess = len(rows) - height * factor
    if row_axis(source) != 1 or len(source.shape) != 4 or excess < 0:
        return []
    start = np.clip(np.minimum(-((below - rows) // factor), rows // factor), 0, height - 1)
    stop = np.clip((rows + above) // factor + 1, 1, height)
    firsts, lasts = _edges(start, start * factor, 0), _edges(stop, stop * factor + excess, 0)
    return [Rows((port,), firsts, lasts, height)]


def _resize(node: Node, axis: int) -> list[Rows]:
    """With a factor that is a power of two, a band's coordinates are rounded like the whole's."""
    corners, height = node.option("align_corners"), node.input(0).shape[1]
    if row_axis(node.input(0)) != 1 or tuple(_constant(node, 1)) != node.output.shape[1:3]:
        return []
    factor, rest = divmod(node.output.shape[1] - corners, height - corners)
    if rest or factor not in (2, 4, 8, 16, 32) or (corners and node.option("half_pixel_centers")):
        return []
    if corners:
        rows = np.arange(node.output.shape[1])
        above, below = rows // factor, -(-rows // factor)
        firsts, lasts = _edges(above, above * factor, 0), _edges(below + 1, below * factor + 1, 0)
        return [Rows((0,), firsts, lasts, height)]
    if node.operator.name == "RESIZE_NEAREST_NEIGHBOR":
        return _enlarged(node, 0, factor, 0, factor - 1)
    shift = factor // 2 if node.option("half_pixel_centers") else 0
    return _enlarged(node, 0, factor, factor - shift, factor - 1 + shift)


def _depth_to_space(node: Node, axis: int) -> list[Rows]:
    block = node.option("block_size")
    return _enlarged(node, 0, block, 0, block - 1) if block > 0 else []


def _space_to_depth(node: Node, axis: int) -> list[Rows]:
    source, block = node.input(0), node.option("block_size")
    if axis != 1 or row_axis(source) != 1 or source.shape[1] != block * node.output.shape[1]:
        return []
    return [_without_padding(SlidingWindow(source.shape[1], block, block, same=False), None)]


def _transpose_conv(node: Node, axis: int) -> list[Rows]:
    stride, extent = node.option("stride_h"), node.input(1).shape[1]
    forward = SlidingWindow(node.output.shape[1], extent, stride, not node.option("padding"))
    rows = node.input(2).shape[1] * stride + (0 if forward.same else extent - stride)
    if not 0 < stride <= extent or rows != forward.size:
        return []
    if tuple(_constant(node, 0)) != node.output.shape:
        return []
    above = forward.padding[0]
    return _enlarged(node, 2, stride, above, extent - 1 - above)


_RULES: dict[str, Callable[[Node, int], list[Rows]]] = {
    **dict.fromkeys((*CONVOLUTIONS, *POOLS), _windowed),
    **dict.fromkeys((*UNARY, *BINARY), _elementwise),
    **dict.fromkeys(("ADD_N", "CAST", "DEQUANTIZE", "QUANTIZE"), _elementwise),
    **dict.fromkeys(
        ("FULLY_CONNECTED", "L2_NORMALIZATION", "LOG_SOFTMAX", "SOFTMAX"), _along_last_axis
    ),
    **dict.fromkeys(("ARG_MAX", "ARG_MIN", "MEAN", "REDUCE_MAX", "REDUCE_MIN", "SUM"), _reduction),
    **dict.fromkeys(("EXPAND_DIMS", "RESHAPE"), _pointwise),
    **dict.fromkeys(("SLICE", "STRIDED_SLICE"), _slice),
    **dict.fromkeys(("PAD", "PADV2"), _pad),
    **dict.fromkeys(("RESIZE_BILINEAR", "RESIZE_NEAREST_NEIGHBOR"), _resize),
    "CONCATENATION": _concatenation,
    "DEPTH_TO_SPACE": _depth_to_space,
    "SPACE_TO_DEPTH": _space_to_depth,
    "SQUEEZE": _squeeze,
    "TRANSPOSE": _transpose,
    "TRANSPOSE_CONV": _transpose_conv,
}
