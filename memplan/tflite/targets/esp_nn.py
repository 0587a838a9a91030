"""Espressif's chips with the kernels of ESP-NN.

The rules follow esp-tflite-micro 1.4.0 with ESP-NN 1.2.3, or for `newest`, esp-tflite-micro
29c4ffdc with ESP-NN f56492b7 and 406825bf. Its ADD and MUL read each block of elements before they
write it, so both are safe in place.
"""

from __future__ import annotations

from functools import partial

from memplan.tflite.arena.sizes import rounded
from memplan.tflite.targets import esp_nn_s3
from memplan.tflite.targets.convolution import Convolution, convolution_of
from memplan.tflite.targets.kernels.rule import Effect, Needs, Node, Rule, by_name
from memplan.tflite.targets.kernels.support import first_quantization
from memplan.tflite.targets.replacement import INT8, WORD, replaced, unless_empty

_BAND_BYTES = 16 * 1024  # the most that the newest kernels for the first ESP32 ask for
_BAND_ROWS = 16
_SUMS_ON_STACK = 128


def rules(s3: bool, newest: bool) -> dict[str, Rule]:
    table: dict[Rule, str] = {
        partial(replaced, types=INT8): "ADD AVERAGE_POOL_2D MAX_POOL_2D MUL",
        partial(_convolution, s3=s3, newest=newest): "CONV_2D",
        partial(_depthwise, s3=s3, newest=newest): "DEPTHWISE_CONV_2D",
        _fully_connected: "FULLY_CONNECTED",
        partial(_softmax, by_table=s3 and newest): "SOFTMAX",
    }
    if newest:
        table |= {
            _batch_matmul: "BATCH_MATMUL",
            _with_table: "HARD_SWISH LOGISTIC QUANTIZE",
            partial(replaced, types=INT8): "PAD PADV2",
        }
    return by_name(table)


def _fully_connected(node: Node) -> Needs:
    needs = replaced(node, INT8)
    if node.input(0).dtype == "int16" and node.input(1).channels > 1:
        return needs.failing(
            Effect.WRONG, "has int16 inputs and a scale for each channel, which ESP-NN ignores"
        )
    return needs


def _with_table(node: Node) -> Needs:
    """These keep the result for each of the 256 inputs, and a flag."""
    needs = replaced(node, ())
    return needs._replace(state=[needs.state[0] + 256 + 1])


def _batch_matmul(node: Node) -> Needs:
    needs = replaced(node, INT8, state=24)
    if needs.reference:
        return needs
    # It sums each row of both operands, and takes the left one's batches as rows where it can.
    *batches, rows, columns = node.output.shape
    right = [*[1] * len(batches), *node.input(1).shape[:-2]]
    while batches and right.pop() == 1:
        rows *= batches.pop()
    sums = rows + columns
    return needs._replace(scratch=[WORD * sums] if sums > _SUMS_ON_STACK else [])


def _softmax(node: Node, by_table: bool) -> Needs:
    needs = replaced(node, INT8, state=64)
    if needs.reference:
        return needs
    if by_table:
        return needs._replace(scratch=[2 * 256 * WORD + 16])
    # The kernel asks for a word for each index of the second dimension, but fills one for each
    # index of the last. With one dimension, it asks for whatever follows the shape in the file.
    shape = node.input(0).shape
    asked, filled = WORD * shape[:2][-1], WORD * shape[-1]
    needs = needs._replace(scratch=unless_empty(asked))
    if len(shape) == 1 or filled > rounded(asked):
        return needs.failing(
            Effect.OVERRUNS,
            "can overrun its scratch in ESP-NN, unless its input is reshaped to two dimensions",
        )
    return needs


def _convolution(node: Node, s3: bool, newest: bool) -> Needs:
    needs = replaced(node, INT8, state=60)
    if needs.reference:
        return needs
    shape = convolution_of(node)
    size = esp_nn_s3.convolution_scratch(shape, newest) if s3 else newest * _band_of_windows(shape)
    if _runs_esp_nn(node, shape) and shape.grouped:
        needs = needs.failing(Effect.WRONG, "has groups, which ESP-NN gets wrong")
    elif _runs_esp_nn(node, shape) and s3 and not newest:
        needs = needs._replace(faults=tuple(esp_nn_s3.convolution_faults(shape)))
    return needs._replace(scratch=[*needs.scratch, *unless_empty(size)])


def _depthwise(node: Node, s3: bool, newest: bool) -> Needs:
    needs = replaced(node, INT8, state=60)
    if needs.reference:
        return needs
    shape, multiplier = convolution_of(node), node.option("depth_multiplier")
    if s3:
        size = esp_nn_s3.depthwise_scratch(shape, multiplier, newest)
    else:
        size = newest * _band_of_planes(shape)
    if _runs_esp_nn(node, shape) and s3 and not newest:
        _, zero_point = first_quantization(node.input(0))
        faults = esp_nn_s3.depthwise_faults(shape, multiplier, zero_point)
        needs = needs._replace(faults=tuple(faults))
    return needs._replace(scratch=[*needs.scratch, *unless_empty(size)])


def _runs_esp_nn(node: Node, shape: Convolution) -> bool:
    """Dilation and int4 weights go to the reference kernel, though the scratch is still taken."""
    return not shape.dilated and node.input(1).dtype == "int8"


def _band_of_windows(shape: Convolution) -> int:
    """The first ESP32 widens one filter and as many windows as fit to int16, with a sum each."""
    window = 2 * rounded(shape.window, 4)
    band = min((_BAND_BYTES - window - 32) // (window + WORD), shape.pixels)
    in_padding = any(axis.padding >= axis.filter for axis in (shape.height, shape.width))
    if band < 1 or shape.grouped or in_padding:
        return 0
    return window + band * (window + WORD) + 20


def _band_of_planes(shape: Convolution) -> int:
    """For a 3x3 depthwise, it widens some rows of as many channels as fit to int16."""
    height, width, channels = shape.height, shape.width, shape.input_channels
    rows = min((_BAND_ROWS - 3) // height.stride + 1, height.output)
    sums = WORD * rows * width.output
    plane = 2 * _BAND_ROWS * ((width.output - 1) * width.stride + 3 + max(width.stride - 2, 0))
    most = (_BAND_BYTES - WORD - sums) // plane
    if most < 1 or not shape.is_3x3:
        return 0
    passes = rounded(channels, most) // most
    planes = rounded(channels, passes) // passes
    if rounded(planes, 4) <= min(most, channels):
        planes = rounded(planes, 4)
    return planes * plane + sums + WORD
