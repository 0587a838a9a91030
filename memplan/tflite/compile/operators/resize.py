"""Resizing an image. Where each row and each column comes from is worked out in advance."""

from __future__ import annotations

import numpy as np

from memplan.core.problem import Ints
from memplan.tflite.compile.layers import Kernel, Spans
from memplan.tflite.compile.operation import Operation, lowers, require

_UNIT = 1024  # positions count in these parts of a pixel


@lowers("RESIZE_BILINEAR", "RESIZE_NEAREST_NEIGHBOR")
def _resize(operation: Operation) -> None:
    batches, height, width, channels = operation.input(0, "int8").shape
    _, new_height, new_width, _ = operation.output(0, "int8").shape
    blends = operation.name == "RESIZE_BILINEAR"
    positions = _between if blends else _nearest
    ys, xs = positions(operation, height, new_height), positions(operation, width, new_width)
    ys = (ys + _UNIT * height * np.arange(batches)[:, None]).ravel()
    row = width * channels
    reads = Spans(ys // _UNIT * row, (-(-ys // _UNIT) + 1) * row)
    parameters = {"ys": ys.astype(np.int32), "xs": xs.astype(np.int32), "channels": channels}
    each_row = new_width * (30 + channels * (26 if blends else 0.8))
    kernel = Kernel(
        "resize_bilinear" if blends else "resize_nearest",
        "resize",
        parameters | {"width": width, "new_width": new_width},
        [reads],
        Spans.sliding(len(ys), new_width * channels),
        lambda rows: 40 + rows * each_row,
    )
    operation.add([operation.value()], kernel)


def _nearest(operation: Operation, size: int, new_size: int) -> Ints:
    corners = int(operation.option("align_corners") and new_size > 1)
    step = np.float32(size - corners) / np.float32(new_size - corners)
    centres = np.arange(new_size, dtype=np.float32) + operation.option("half_pixel_centers") / 2
    nearest = np.floor((centres * step).astype(float) + operation.option("align_corners") / 2)
    return np.asarray(np.minimum(nearest, size - 1) * _UNIT, np.int64)


def _between(operation: Operation, size: int, new_size: int) -> Ints:
    corners = int(operation.option("align_corners") and new_size > 1)
    step = (_UNIT * (size - corners) + (new_size - corners) // 2) // (new_size - corners)
    positions = np.arange(new_size) * step
    if operation.option("half_pixel_centers"):
        positions += step // 2 - _UNIT // 2
    require(positions[-1] < size * _UNIT, "that the runtime would read past its input for")
    return np.clip(positions, 0, (size - 1) * _UNIT)
