"""The scratch and the faults of ESP-NN's convolutions on the ESP32-S3.

Its vector instructions work on aligned and padded copies of filters and inputs. `newest` is
ESP-NN 406825bf, which has none of these faults; otherwise it is 1.2.3.
"""

from __future__ import annotations

from collections.abc import Iterator

from memplan.tflite.arena.sizes import rounded
from memplan.tflite.targets.convolution import Axis, Convolution
from memplan.tflite.targets.kernels.rule import Effect, Fault
from memplan.tflite.targets.replacement import WORD

_MARGIN = 64
_VECTOR = 16  # bytes
_PADDED_WHOLE = 40 * 1024  # a larger input of a 3x3 depthwise is padded a few rows at a time
_CONVERTED_WHOLE = 48 * 1024  # likewise, for the int16 copy that other depthwise filters need
_STAGED_PIXELS = 16


def convolution_scratch(shape: Convolution, newest: bool) -> int:
    height, width = shape.height, shape.width
    channels, filters = shape.input_channels, shape.output_channels
    if newest and shape.grouped and not (channels % shape.depth or filters % shape.groups):
        # Each group runs alone, on copies of its input and its output.
        group = shape._replace(input_channels=shape.depth, output_channels=filters // shape.groups)
        copies = shape.input_pixels * shape.depth + shape.pixels * group.output_channels
        return convolution_scratch(group, newest) + copies + _MARGIN
    if newest and shape.is_3x3 and channels % _VECTOR == 0 and filters >= _VECTOR:
        if shape.pixels < _STAGED_PIXELS:
            return (filters + 1) * shape.window + WORD * filters + 32
        return _STAGED_PIXELS * shape.window + _panel(shape.window) + 32
    if shape.taps == height.stride == width.stride == 1:
        return _pointwise_scratch(shape, newest)
    sums, filter_row = WORD * filters, width.filter * channels
    if _joins_rows(shape):
        return sums + (filters + 1) * rounded(shape.window) + 32 + _MARGIN
    filter_copies = height.filter * rounded(filter_row)
    if newest:
        pixels = height.covered * width.covered if shape.overhangs else 0
    else:
        filter_copies += shape.taps * rounded(channels)
        pixels = _padded(height) * _padded(width) if shape.padded else 0
        if _reach(height) > height.input or _reach(width) > width.input:
            pixels += max(_reach(height), height.input) * max(_reach(width), width.input)
    return sums + filters * filter_copies + pixels * channels + _MARGIN


def convolution_faults(shape: Convolution) -> Iterator[Fault]:
    """The faults of 1.2.3, whose general kernel pads the input's end as much as its start."""
    axes = shape.height, shape.width
    if _joins_rows(shape):
        if all(map(_has_interior, axes)) and any(axis.input < axis.filter for axis in axes):
            yield Fault(
                "has an input shorter than its filter, which ESP-NN 1.2 reads past", Effect.WRONG
            )
    elif shape.padded and any(axis.trailing > axis.padding for axis in axes):
        yield Fault(
            "has more padding after its input than before it, so ESP-NN 1.2 gets its last rows"
            " or columns wrong",
            Effect.WRONG,
        )


def _joins_rows(shape: Convolution) -> bool:
    """Whether the filter's rows are so short that the kernel copies one window at a time."""
    return shape.width.filter * shape.input_channels < _VECTOR <= shape.window


def _has_interior(axis: Axis) -> bool:
    """Whether the kernel takes some window to need no padding. Its division rounds towards 0."""
    last = int((axis.input - axis.filter + axis.padding) / axis.stride)
    return rounded(axis.padding, axis.stride) // axis.stride <= last


def _pointwise_scratch(shape: Convolution, newest: bool) -> int:
    channels, filters = shape.input_channels, shape.output_channels
    widened = rounded(channels, 8)
    transposed = 16 * widened if shape.input_pixels >= 8 else 0
    if not newest:
        input_copy = shape.input_pixels * widened if widened != channels else 0
        return input_copy + widened * filters + transposed + _MARGIN
    panel = _panel(channels) if channels * filters > 24 * 1024 else 0
    return max(transposed + _MARGIN, 24 * channels + 8 * filters + _MARGIN, panel)


def _panel(depth: int) -> int:
    """The work area of the kernel that keeps a few filters in the cache while it sweeps pixels."""
    return 24 * depth + 16 * 1024 + _MARGIN


def depthwise_scratch(shape: Convolution, multiplier: int, newest: bool) -> int:
    height, width, channels = shape.height, shape.width, shape.input_channels
    weights = shape.window * multiplier
    as_int16 = 2 * (weights + shape.input_pixels * channels)
    if multiplier != 1:
        return 32 + (as_int16 if multiplier % 4 == 0 else 0)
    one_column = width.input == width.filter == width.stride == 1 and height.filter <= 32
    if newest and one_column and channels % _VECTOR == 0:
        return WORD * channels + 2 * weights + _MARGIN
    if channels <= 3:
        return 32
    if channels % 8:
        # All is copied with its channels widened: filter and input as int16, the output, and
        # each channel's bias, multiplier and shift.
        widened = rounded(channels, 8)
        output = rounded(shape.pixels * widened)
        return (2 * (shape.taps + shape.input_pixels) + 3 * WORD) * widened + output + 16
    if not shape.is_3x3:
        rows = height.input if as_int16 <= _CONVERTED_WHOLE else height.filter
        return 2 * (weights + rows * width.input * channels) + 32
    if channels == 8:
        return as_int16 + 32
    if channels % _VECTOR:
        rows, columns = (
            2 * axis.padding + max(_reach(axis), axis.input) for axis in (height, width)
        )
        copied = shape.taps + rows * columns + shape.pixels + 3 * WORD * newest
        return copied * rounded(channels) + _MARGIN
    return weights + (_newest_padded_copy(shape) if newest else _padded_copy(shape)) + 16


def _padded_copy(shape: Convolution) -> int:
    height, width = shape.height, shape.width
    rows, columns = map(_padded if shape.padded else _reach, (height, width))
    if (rows, columns) == (height.input, width.input):
        return 0
    row = columns * shape.input_channels
    return row * (rows if rows * row <= _PADDED_WHOLE else height.filter)


def _newest_padded_copy(shape: Convolution) -> int:
    rows, row = shape.height.covered, shape.width.covered * shape.input_channels
    if not shape.overhangs or rows * row <= _PADDED_WHOLE:
        return rows * row * shape.overhangs
    strip = max((_PADDED_WHOLE - shape.window - 32) // row, shape.height.filter)
    return min(strip, rows) * row + 16


def depthwise_faults(shape: Convolution, multiplier: int, zero_point: int) -> Iterator[Fault]:
    """The faults of 1.2.3, where the kernel and its function for the size choose differently."""
    height, width, channels = shape.height, shape.width, shape.input_channels
    if multiplier != 1 or channels % 8:
        return
    whole = _reach(height) * _reach(width) * channels
    if not shape.is_3x3:
        in_rows = 2 * (shape.window + shape.input_pixels * channels) > _CONVERTED_WHOLE
        if in_rows and zero_point and height.covered > height.input:
            yield Fault(
                "pads an input so large that ESP-NN 1.2 gets its first and last rows wrong",
                Effect.WRONG,
            )
    elif channels % _VECTOR == 0 and bool(height.padding) != bool(width.padding):
        yield Fault(
            "has padding before its input on one axis only, so it overruns its scratch in"
            " ESP-NN 1.2",
            Effect.OVERRUNS,
        )
    elif channels % _VECTOR == 0 and not shape.padded and 0 < _padded_copy(shape) < whole:
        # The kernel pads the whole input, even where it has asked for only three rows.
        yield Fault(
            "has an input so large that it overruns its scratch in ESP-NN 1.2", Effect.OVERRUNS
        )


def _padded(axis: Axis) -> int:
    return axis.input + 2 * axis.padding


def _reach(axis: Axis) -> int:
    """The length of input that ESP-NN takes the output to need, which is an overestimate."""
    return axis.output * axis.stride + axis.filter - 1
