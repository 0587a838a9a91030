"""The geometry of convolutions and pools, which slide a window over their input."""

from __future__ import annotations

import math
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from memplan.core.problem import Ints
from memplan.tflite.file.records import ABSENT, OperatorRecord, TensorRecord

SAME, VALID = 0, 1  # the values of the option `padding`
CONVOLUTIONS = ("CONV_2D", "DEPTHWISE_CONV_2D")
POOLS = ("AVERAGE_POOL_2D", "MAX_POOL_2D", "L2_POOL_2D")


class SlidingWindow(NamedTuple):
    """How an operator moves along one axis of its input."""

    size: int  # of the input
    extent: int  # of the filter, with its dilation
    stride: int
    same: bool  # whether the padding is SAME
    added: tuple[int, int] = (0, 0)  # around a VALID window's input, by a PAD that it takes over

    @property
    def outputs(self) -> int:
        starts = self.size + sum(self.added) - (0 if self.same else self.extent - 1)
        return -(-starts // self.stride)

    @property
    def padding(self) -> tuple[int, int]:
        """The positions that the filter covers before the input's start, and after its end."""
        total = max((self.outputs - 1) * self.stride + self.extent - self.size, 0)
        before = total // 2 if self.same else self.added[0]
        return before, max(total - before, 0)

    @property
    def reads(self) -> tuple[Ints, Ints]:
        """For each output, the first position of the input that it reads, and where it stops."""
        starts = np.arange(self.outputs) * self.stride - self.padding[0]
        return np.maximum(starts, 0), np.minimum(starts + self.extent, self.size)


def windows(
    operator: OperatorRecord, tensors: Sequence[TensorRecord]
) -> tuple[SlidingWindow, SlidingWindow] | None:
    """Return the vertical and the horizontal window of a well-formed convolution or pool."""
    convolves, options = operator.name in CONVOLUTIONS, operator.options
    if operator.custom or not (convolves or operator.name in POOLS) or len(operator.outputs) != 1:
        return None
    operands = operator.inputs[: 1 + convolves]
    if len(operands) <= convolves or ABSENT in operands or options.get("padding") not in (0, 1):
        return None
    shapes = [tensors[index].shape for index in (*operands, *operator.outputs)]
    if any(len(shape) != 4 or min(shape) < 1 for shape in shapes) or shapes[0][0] != shapes[-1][0]:
        return None
    found = []
    for axis, side in enumerate(("height", "width"), 1):
        taps = shapes[1][axis] if convolves else options.get(f"filter_{side}", 0)
        dilation = options.get(f"dilation_{side[0]}_factor", 1)
        stride = options.get(f"stride_{side[0]}", 0)
        window = SlidingWindow(
            shapes[0][axis], (taps - 1) * dilation + 1, stride, not options["padding"]
        )
        if min(taps, dilation, stride) < 1 or window.outputs != shapes[-1][axis]:
            return None
        found.append(window)
    return found[0], found[1]


def zeros_add_nothing(operator: OperatorRecord, tensors: Sequence[TensorRecord]) -> bool:
    """Whether a convolution gives the same sums over real zeros as over SAME padding.

    The kernels skip SAME padding, and zero times an infinite weight is not zero.
    """
    if operator.name not in CONVOLUTIONS:
        return False
    source, weights = (tensors[index] for index in operator.inputs[:2])
    if source.dtype != "float32":
        return source.dtype in ("int8", "int16") and source.channels == 1
    stored = weights.dtype == "float32" and len(weights.data) == 4 * math.prod(weights.shape)
    return stored and bool(np.isfinite(np.frombuffer(weights.data, "<f4")).all())


def multiply_adds(operator: OperatorRecord, tensors: Sequence[TensorRecord]) -> int:
    """Count the products of a convolution or a matrix product, with those over padding."""
    if operator.custom or len(operator.inputs) < 2 or not operator.outputs:
        return 0
    output, weights = tensors[operator.outputs[0]].shape, tensors[operator.inputs[1]].shape
    match operator.name:
        case "CONV_2D" | "FULLY_CONNECTED":
            return math.prod(output + weights[1:])
        case "DEPTHWISE_CONV_2D":
            return math.prod(output + weights[1:3])
        case "TRANSPOSE_CONV" if len(operator.inputs) > 2:
            return math.prod(tensors[operator.inputs[2]].shape + weights[:3])
        case "BATCH_MATMUL":
            summed = weights[-1:] if operator.options.get("adj_y") else weights[-2:-1]
            return math.prod(output + summed)
    return 0
