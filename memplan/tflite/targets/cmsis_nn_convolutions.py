"""The rules of CMSIS-NN's plain, depthwise and transposed convolutions."""

from __future__ import annotations

from memplan.tflite.arena.sizes import rounded
from memplan.tflite.targets.convolution import CHANNELS_PER_BLOCK, Axis, convolution_of, padding_of
from memplan.tflite.targets.kernels.rule import Effect, Needs, Node
from memplan.tflite.targets.replacement import INT8, QUANTIZED, WORD, replaced, unless_empty

_INT4_FAULT = "has int4 weights in a shape that CMSIS-NN can get wrong"


def plain(node: Node, helium: bool) -> Needs:
    needs = _without_scratch(node)
    if needs.reference:
        return needs
    shape, int4 = convolution_of(node), node.input(1).dtype == "int4"
    int16 = node.output.dtype == "int16"
    if shape.grouped and (int4 or int16):
        needs = needs.failing(Effect.WRONG, "has groups, which CMSIS-NN handles only in int8")
    if int16:
        columns = 4 * rounded(shape.window, 8) if helium else 2 * shape.window
        return needs._replace(scratch=unless_empty(2 * columns))
    if shape.taps == 1 and not (shape.dilated or shape.grouped):
        return needs
    size = _columns(shape.window, helium)
    if helium and shape.is_one_row:
        width = shape.width
        # The kernel reads the row where it lies, and copies only the windows that hang over its
        # ends, unless a window hangs over both.
        ends = (width.padding, width.padding + width.overhang % 2)
        if sum(rounded(end, width.stride) for end in ends) <= width.output * width.stride:
            size = (width.filter + width.padding) * shape.input_channels
            if not _pads_row_correctly(width):
                needs = needs.failing(
                    Effect.WRONG, "has one row and a stride that CMSIS-NN gets wrong"
                )
        elif int4:
            needs = needs.failing(Effect.WRONG, _INT4_FAULT)
    return needs._replace(scratch=unless_empty(size))


def depthwise(node: Node, helium: bool) -> Needs:
    needs = _without_scratch(node)
    if node.output.dtype != "int8":
        return needs
    shape, int4 = convolution_of(node), node.input(1).dtype == "int4"
    multiplies = shape.input_channels != shape.output_channels
    optimised = not multiplies and shape.batch == 1 and not shape.dilated
    if int4 and (helium if optimised else multiplies or shape.input_channels % 2):
        needs = needs.failing(Effect.WRONG, _INT4_FAULT)
    size = 0
    if helium and not int4 and shape.input_channels == 1 and multiplies:
        # This runs as a plain convolution, on a transposed copy of the filter. The runtime leaves
        # the stride unset when it asks for the size, so a single row counts as several.
        columns = 0 if shape.taps == 1 and not shape.dilated else _columns(shape.taps, helium)
        size = columns + shape.taps * shape.output_channels
    elif optimised and helium:
        size = 4 * CHANNELS_PER_BLOCK * shape.taps
    elif optimised and (int4 or not shape.is_3x3):
        size = 2 * shape.window
    return needs._replace(scratch=unless_empty(size))


def transposed(node: Node, helium: bool) -> Needs:
    needs = replaced(node, INT8, state=76)
    if needs.reference:
        return needs
    filters, height, width, channels = node.input(1).shape
    stride_h, stride_w = node.option("stride_h"), node.option("stride_w")
    if max(stride_h, stride_w) <= 2 and channels > 16:
        # This runs as a plain convolution, on a reversed copy of the filter.
        window = height * width * channels
        return needs._replace(scratch=[_columns(window, helium), filters * window])
    # Otherwise it sums into a few rows of the output, and sizes them by the vertical stride alone.
    row = (node.input(2).shape[2] - 1) * stride_w + max(width, stride_h)
    top = padding_of(node, node.output.shape[1], height, stride_h)
    if stride_w > max(width, stride_h):
        needs = needs.failing(Effect.OVERRUNS, "overruns its scratch in CMSIS-NN at these strides")
    elif top % stride_h or top > node.output.shape[1]:
        needs = needs.failing(
            Effect.WRONG, "has a padding at the top for which CMSIS-NN misplaces the output's rows"
        )
    return needs._replace(scratch=[WORD * row * max(height, stride_h) * filters, 0])


def _without_scratch(node: Node) -> Needs:
    """Unlike the reference kernels, these keep no multipliers for floats, and unpack no int4."""
    needs = replaced(node, QUANTIZED, state=60)
    return needs._replace(lasting=() if needs.reference else needs.lasting, scratch=())


def _columns(window: int, helium: bool) -> int:
    """The bytes into which an int8 convolution copies the windows that it works on."""
    return 4 * rounded(window, 16 if helium else 4)


def _pads_row_correctly(width: Axis) -> bool:
    """The kernel takes the first window that hangs over the row's end to do so by one element."""
    overhang = width.overhang
    if overhang in (0, 1) or width.stride == 1:
        return True
    return overhang > 0 and overhang % 2 == 0 and width.padding % width.stride == 1
