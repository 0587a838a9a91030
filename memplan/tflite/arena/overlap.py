"""How far below its input an operator's output may start, by its reference kernel's loop order."""

from __future__ import annotations

import math
from collections.abc import Sequence

import numpy as np

from memplan.tflite.arena.sizes import exact_bytes, rounded
from memplan.tflite.file.records import ABSENT, OperatorRecord, TensorRecord
from memplan.tflite.targets.kernels.rule import element_bytes
from memplan.tflite.targets.target import Target
from memplan.tflite.windows import SlidingWindow, windows

_MOST_PIXELS = 1 << 24


def overlap_lead(
    operator: OperatorRecord, tensors: Sequence[TensorRecord], target: Target
) -> int | None:
    """Return the least distance from the output's start up to that of the first input.

    `None` means that they may not overlap: the operator is of another kind, or the target runs a
    kernel of its own, which works in another order.
    """
    if len(operator.outputs) != 1 or operator.inputs[:1] in ((), (ABSENT,)):
        return None
    source, output = tensors[operator.inputs[0]], tensors[operator.outputs[0]]
    if source.dtype != output.dtype or operator.inputs[0] in operator.inputs[1:]:
        return None
    made = exact_bytes(output) or 0
    if operator.name in ("PAD", "PADV2") and not operator.custom:
        # It copies in order, and falls behind by no more than all the padding.
        lead = made - (exact_bytes(source) or 0)
    elif (both := windows(operator, tensors)) and math.prod(output.shape[:3]) <= _MOST_PIXELS:
        lead = _elements_ahead(operator.name, source, output, *both) * element_bytes(output)
    else:
        return None
    needs = target.needs(operator, tensors)
    return rounded(lead) if needs and needs.reference and 0 <= lead < made else None


def _elements_ahead(
    name: str, source: TensorRecord, output: TensorRecord, down: SlidingWindow, along: SlidingWindow
) -> int:
    """The kernels write pixel after pixel, and within a pixel channel after channel."""
    images, height, width, depth = source.shape
    channels = output.shape[3]
    rows, columns = (
        np.maximum(np.arange(window.outputs) * window.stride - window.padding[0], 0)
        for window in (down, along)
    )
    corners = (np.arange(images)[:, None, None] * height + rows[:, None]) * width + columns
    # The lowest element that this pixel or any later one reads.
    lowest = np.minimum.accumulate(corners.ravel()[::-1])[::-1] * depth
    ahead = np.arange(len(lowest)) * channels - lowest
    # Each channel of a convolution reads the whole window. The others leave channels behind.
    within_pixel = channels - 1 if name == "CONV_2D" else channels - depth
    return int(ahead.max()) + max(within_pixel, 0)
