"""Espressif's chips with the kernels of ESP-NN.

The rules follow esp-tflite-micro 1.4.0 with ESP-NN 1.2.3. Its ADD and MUL read each block of
elements before they write it, so both are safe in place.
"""

from __future__ import annotations

from functools import partial

from memplan.tflite.arena.sizes import rounded
from memplan.tflite.targets.convolution import Axis, Convolution, convolution_of
from memplan.tflite.targets.kernels.rule import Needs, Node, Rule, by_name
from memplan.tflite.targets.replacement import INT8, WORD, replaced, unless_empty
from memplan.tflite.targets.target import Target


def _fully_connected(node: Node) -> Needs:
    needs = replaced(node, INT8)
    if node.input(0).dtype == "int16" and node.input(1).channels > 1:
        return needs._replace(
            misbehaviour="has int16 inputs and a scale for each channel, which ESP-NN ignores"
        )
    return needs


def _softmax(node: Node) -> Needs:
    needs = replaced(node, INT8, state=64)
    if needs.reference:
        return needs
    # The kernel asks for a word for each index of the second dimension, but fills one for each
    # index of the last. With one dimension, it asks for whatever follows the shape in the file.
    shape = node.input(0).shape
    asked, filled = WORD * shape[:2][-1], WORD * shape[-1]
    needs = needs._replace(scratch=unless_empty(asked))
    if len(shape) == 1 or filled > rounded(asked):
        return needs._replace(
            misbehaviour="can overrun its scratch in ESP-NN, unless its input is reshaped to two"
            " dimensions"
        )
    return needs


def _convolution(node: Node, s3: bool) -> Needs:
    needs = replaced(node, INT8, state=60)
    if needs.reference:
        return needs
    shape = convolution_of(node)
    if node.operator.name == "DEPTHWISE_CONV_2D":
        size = _s3_depthwise_scratch(shape, node.option("depth_multiplier"))
    else:
        size = _s3_convolution_scratch(shape)
        # Dilation and int4 weights go to the reference kernel, though the scratch is still taken.
        if shape.grouped and not shape.dilated and node.input(1).dtype == "int8":
            needs = needs._replace(misbehaviour="has groups, which ESP-NN gets wrong")
    return needs._replace(scratch=[*needs.scratch, *unless_empty(size)]) if s3 else needs


def _s3_convolution_scratch(shape: Convolution) -> int:
    """The S3's vector instructions work on aligned and padded copies of filters and inputs."""
    height, width = shape.height, shape.width
    channels, filters = shape.input_channels, shape.output_channels
    margin = 64
    if shape.taps == height.stride == width.stride == 1:
        pixels, widened = height.input * width.input, rounded(channels, 8)
        input_copy = pixels * widened if widened != channels else 0
        transposed = 16 * widened if pixels >= 8 else 0
        return input_copy + widened * filters + transposed + margin
    sums, filter_row = WORD * filters, width.filter * channels
    if filter_row < 16 <= shape.window:
        # Rows this short are joined: it copies each filter, and one window at a time.
        return sums + (filters + 1) * rounded(shape.window, 16) + 32 + margin
    filter_copies = shape.taps * rounded(channels, 16) + height.filter * rounded(filter_row, 16)
    pixels = _padded(height) * _padded(width) if shape.padded else 0
    if _reach(height) > height.input or _reach(width) > width.input:
        pixels += max(_reach(height), height.input) * max(_reach(width), width.input)
    return sums + filters * filter_copies + pixels * channels + margin


def _s3_depthwise_scratch(shape: Convolution, multiplier: int) -> int:
    height, width, channels = shape.height, shape.width, shape.input_channels
    pixels, weights = height.input * width.input, shape.window * multiplier
    as_int16 = 2 * (weights + pixels * channels)
    if multiplier != 1:
        return 32 + (as_int16 if multiplier % 4 == 0 else 0)
    if channels <= 3:
        return 32
    if channels % 8:
        # All is copied with its channels widened: filter and input as int16, the output, and
        # each channel's bias, multiplier and shift.
        widened = rounded(channels, 8)
        output = rounded(height.output * width.output * widened, 16)
        return (2 * (shape.taps + pixels) + 3 * WORD) * widened + output + 16
    if not shape.is_3x3:
        # A large input is converted a few rows at a time.
        rows = height.input if as_int16 <= 48 * 1024 else height.filter
        return 2 * (weights + rows * width.input * channels) + 32
    if channels == 8:
        return as_int16 + 32
    if channels % 16:
        rows, columns = (
            2 * axis.padding + max(_reach(axis), axis.input) for axis in (height, width)
        )
        copied = shape.taps + rows * columns + height.output * width.output
        return copied * rounded(channels, 16) + 64
    rows, columns = map(_padded if shape.padded else _reach, (height, width))
    if (rows, columns) == (height.input, width.input):
        rows = 0
    elif rows * columns * channels > 40 * 1024:
        rows = height.filter
    return weights + rows * columns * channels + 16


def _padded(axis: Axis) -> int:
    return axis.input + 2 * axis.padding


def _reach(axis: Axis) -> int:
    """The length of input that ESP-NN takes the output to need, which is an overestimate."""
    return axis.output * axis.stride + axis.filter - 1


def _rules(s3: bool) -> dict[str, Rule]:
    rules: dict[Rule, str] = {
        partial(replaced, types=INT8): "ADD AVERAGE_POOL_2D MAX_POOL_2D MUL",
        partial(_convolution, s3=s3): "CONV_2D DEPTHWISE_CONV_2D",
        _fully_connected: "FULLY_CONNECTED",
        _softmax: "SOFTMAX",
    }
    return by_name(rules)


TARGETS = (
    Target("esp32", "ESP-NN in portable C", _rules(s3=False), enum=4),
    Target("esp32-s3", "ESP-NN with the S3's vector instructions", _rules(s3=True), enum=4),
)
