"""Which kernel runs an operator, and how often each of that kernel's loops goes round."""

from __future__ import annotations

import math
from collections.abc import Callable, Sequence
from enum import Enum
from functools import lru_cache

from memplan.tflite.targets.convolution import (
    CHANNELS_PER_BLOCK,
    Axis,
    Convolution,
    convolution_of,
    pool_of,
)
from memplan.tflite.targets.kernels.rule import Node, by_name, element_bytes, elements

Loops = dict[str, float]

_TWINS = {"MINIMUM": "MAXIMUM", "PADV2": "PAD", "REDUCE_MIN": "REDUCE_MAX", "SUM": "MEAN"}


class Core(Enum):
    """The three settings in which instructions were counted."""

    PLAIN = "plain"  # reference kernels on a Cortex-M7
    DSP = "dsp"  # CMSIS-NN on a Cortex-M7
    HELIUM = "helium"  # CMSIS-NN on a Cortex-M55


def kernel_loops(node: Node, core: Core) -> tuple[str, Loops]:
    """The kernel and its counts. The runtime's own kernels go by operator, variant and type."""
    name = _TWINS.get(node.operator.name, node.operator.name)
    variant, loops = _COUNTERS.get(name, _elementwise)(node, core)
    if variant.startswith("arm_"):
        return variant, loops
    typed = node.outputs or node.inputs(1)
    return " ".join(filter(None, (name, variant, typed[0].dtype if typed else ""))), loops


@lru_cache(maxsize=1 << 14)
def window_loops(shape: Convolution, depthwise: bool = False) -> Loops:
    """The counts of a kernel that slides a window.

    Kernels take pixels, filters and the window's elements in blocks, and what is left over singly.
    """
    height, width = shape.height, shape.width
    groups = 1 if depthwise else shape.groups
    images, filters = shape.batch * groups, shape.output_channels // groups
    channels = shape.input_channels // groups
    window = shape.taps * (1 if depthwise else channels)
    # A 1x1 convolution with a stride is one product of matrices for each row.
    by_rows = not depthwise and shape.taps == 1 < height.stride * width.stride and groups == 1
    products, pixels = (height.output, width.output) if by_rows else (1, shape.pixels)
    rows_inside = images * _taps_inside(height) * width.output
    inside = images * _taps_inside(height) * _taps_inside(width)
    return {
        "rows": images * height.output,
        **_in_blocks("pixels", pixels, (2, 4), times=images * products),
        "taps": shape.taps,
        "filter_rows": height.filter,
        "rows_inside": rows_inside,
        "taps_inside": inside,
        "taps_beside": rows_inside * width.filter - inside,
        "taps_outside": images * shape.pixels * shape.taps - inside,
        **_in_blocks("filters", filters, (2, 3, 4)),
        **_in_blocks("window", window, (2, 4, 8, 16)),
        "window%16/4": window % 16 // 4,
        "window_vectors": math.ceil(window / 16),
        **_in_blocks("channels", channels, (4,)),
        "channel_words": math.ceil(channels / 4),
        "channel_vectors": math.ceil(channels / 16),
        "channel_blocks": math.ceil(channels / CHANNELS_PER_BLOCK),
        "channel_copy": _copy(channels),
    }


def _in_blocks(name: str, count: int, sizes: Sequence[int], times: int = 1) -> Loops:
    loops: Loops = {name: times * count}
    for size in sizes:
        loops[f"{name}/{size}"], loops[f"{name}%{size}"] = (times * n for n in divmod(count, size))
    return loops


def _taps_inside(axis: Axis) -> int:
    """How many positions of the filter fall on the input and not on padding, over all outputs."""
    total = 0
    for start in range(-axis.padding, axis.filter * axis.dilation - axis.padding, axis.dilation):
        first = max(-(start // axis.stride), 0)
        total += max(min((axis.input - 1 - start) // axis.stride + 1, axis.output) - first, 0)
    return total


def _copy(size: int) -> int:
    """The instructions of newlib's `memcpy`, which moves 64, 16 and 4 bytes at a time."""
    if size % 4 and size < 8:
        return 12 + 3 * size
    return 14 + 34 * (size // 64) + 10 * (size % 64 // 16) + size % 16 + 6 * bool(size % 4)


def _is_cmsis_nn(node: Node, core: Core) -> bool:
    return core is not Core.PLAIN and node.output.dtype == "int8"


def _convolution(node: Node, core: Core) -> tuple[str, Loops]:
    shape = convolution_of(node)
    if not _is_cmsis_nn(node, core):
        kernel = ""
    elif shape.taps == 1 and not (shape.dilated or shape.grouped):
        strided = shape.height.stride * shape.width.stride > 1
        kernel = "arm_convolve_1x1_s8" if strided else "arm_convolve_1x1_s8_fast"
    elif core is Core.HELIUM and shape.is_one_row:
        # The windows that hang over either end of the row are products of their own.
        ends = [
            -(-end // shape.width.stride) for end in (shape.width.padding, shape.width.trailing)
        ]
        blocks = sum(count // 4 for count in (*ends, max(shape.pixels - sum(ends), 0)))
        counts = {"pixels/4": blocks, "pixels%4": shape.pixels - 4 * blocks}
        return "arm_convolve_1_x_n_s8", window_loops(shape) | counts
    else:
        kernel = "arm_convolve_s8"
    return kernel, window_loops(shape)


def _depthwise(node: Node, core: Core) -> tuple[str, Loops]:
    shape = convolution_of(node)
    multiplier = shape.output_channels // shape.input_channels
    if not _is_cmsis_nn(node, core):
        kernel = "multiplying" if multiplier > 1 else ""
    elif core is Core.HELIUM and shape.input_channels == 1 < multiplier:
        return "arm_depthwise_conv_to_conv_s8", window_loops(shape._replace(depth=1))
    elif multiplier == shape.batch == 1 and not shape.dilated:
        unrolled = core is Core.DSP and shape.is_3x3
        kernel = "arm_depthwise_conv_3x3_s8" if unrolled else "arm_depthwise_conv_s8_opt"
    else:
        kernel = "arm_depthwise_conv_s8" + " by four" * shape.multiplies_by_four
    return kernel, window_loops(shape, depthwise=True)


def matrix_product(rows: int, depth: int, columns: int) -> Convolution:
    """A product of matrices, as the 1x1 convolution that does the same work."""
    single, along = Axis(1, 1, 1, 1, 1, 0), Axis(rows, 1, rows, 1, 1, 0)
    return Convolution(1, single, along, depth, columns, depth)


def _dense(node: Node, core: Core) -> tuple[str, Loops]:
    weights = node.input(1)
    units, depth = weights.shape[-2:]
    if not _is_cmsis_nn(node, core):
        kernel = "by channel" * (weights.channels > 1 and node.output.dtype == "int8")
    elif len(node.output.shape) > 2 and depth % 4 == 0:
        kernel = "arm_convolve_1x1_s8_fast"
    else:
        kernel = f"arm_fully_connected{'_per_channel' * (weights.channels > 1)}_s8"
    return kernel, window_loops(matrix_product(elements(node.output) // units, depth, units))


def _batch_matmul(node: Node, _: Core) -> tuple[str, Loops]:
    depth, columns = node.input(0).shape[-1 - node.option("adj_x")], node.output.shape[-1]
    loops = window_loops(matrix_product(elements(node.output) // columns, depth, columns))
    return "", loops | {"transposed": elements(node.input(1)) * (1 - node.option("adj_y"))}


def _pool(node: Node, _: Core) -> tuple[str, Loops]:
    return "", window_loops(pool_of(node), depthwise=True)


def _transposed(node: Node, core: Core) -> tuple[str, Loops]:
    filters, height, width, channels = node.input(1).shape
    stride = max(node.option("stride_h"), node.option("stride_w"))
    as_convolution = _is_cmsis_nn(node, core) and stride <= 2 and channels > 16
    pixels = math.prod((node.output if as_convolution else node.input(2)).shape[:3])
    return "reversed" * as_convolution, {
        "pixels": pixels,
        "taps": height * width,
        "filters_taps": filters * height * width,
        "filters": filters,
        "channels": channels,
        "channel_vectors": math.ceil(channels / 16),
    }


def _recurrent(node: Node, _: Core) -> tuple[str, Loops]:
    """An SVDF or an LSTM uses each weight once for each row of its input."""
    steps = elements(node.input(0)) // node.input(0).shape[-1]
    weights = [each for each in node.inputs()[1:] if len(each.shape) == 2 and not each.variable]
    return "", {
        "steps": steps,
        "cells": steps * node.input(1).shape[0],
        "weights": sum(map(elements, weights)),
        "state": sum(elements(each) for each in node.inputs() if each.variable),
    }


def _elementwise(node: Node, _: Core) -> tuple[str, Loops]:
    """This also serves any operator that has no counter of its own."""
    (*_outer, last), made = (1, *node.output.shape), sum(map(elements, node.outputs))
    read = max(map(elements, node.inputs(0)), default=0)
    rows = made // max(last, 1)
    return "", {"elements": made, "rows": rows, "read": read, "copy": _copy(_size(node))}


def _size(node: Node) -> int:
    return elements(node.output) * element_bytes(node.output)


def _quantize(node: Node, core: Core) -> tuple[str, Loops]:
    """From one type of byte to the other at the same scale, it only flips a bit."""
    data, output = node.input(0), node.output
    flips = {data.dtype, output.dtype} == {"int8", "uint8"}
    flips = flips and data.quantization[0] == output.quantization[0]
    return "flipping" if flips else f"from {data.dtype}", _elementwise(node, core)[1]


def _assignment(node: Node, _: Core) -> tuple[str, Loops]:
    return "", {"copy": sum(_copy(elements(each) * element_bytes(each)) for each in node.inputs(1))}


def _binary(node: Node, _: Core) -> tuple[str, Loops]:
    """A kernel that broadcasts works in runs, along which each input steps or stays."""
    shape, made = node.output.shape, elements(node.output)
    inputs = [(1,) * (len(shape) - len(each.shape)) + each.shape for each in node.inputs(0, 1)]
    steps = [(size, a > 1, b > 1) for size, a, b in zip(shape, *inputs, strict=True) if size > 1]
    run, both_step = 1, not steps or all(steps[-1][1:])
    for size, *pattern in reversed(steps):
        if tuple(pattern) != steps[-1][1:]:
            break
        run *= size
    variant = "" if inputs[0] == inputs[1] else "by row" if both_step else "by value"
    return variant, {"elements": made, "runs": made // run, "rows": made // (1, *shape)[-1]}


def _pieces(node: Node, _: Core) -> tuple[str, Loops]:
    """These join or split tensors along an axis, with a copy for each piece of each outer index."""
    name = node.operator.name
    if name in ("SPLIT", "SPLIT_V"):
        axis = (node.input(0 if name == "SPLIT" else 2).integers() or [0])[0]
        whole, pieces = node.input(1 if name == "SPLIT" else 0), node.outputs
    elif name == "UNPACK":
        axis, whole, pieces = node.option("axis"), node.input(0), node.outputs
    else:
        axis, whole, pieces = node.option("axis"), node.output, node.inputs()
    outer, width = math.prod(whole.shape[:axis]), element_bytes(whole)
    return "", {
        "elements": elements(whole),
        "outer": outer,
        "pieces": len(pieces),
        "rank": len(whole.shape),
        "copy": sum(_copy(elements(each) // outer * width) for each in pieces),
    }


def _gather(node: Node, _: Core) -> tuple[str, Loops]:
    outer = math.prod(node.input(0).shape[: node.option("axis")])
    indices = elements(node.input(1))
    return "", {"outer": outer, "pieces": indices, "copy": _copy(_size(node) // (outer * indices))}


def _by_rows(node: Node, _: Core) -> tuple[str, Loops]:
    """These loop over four dimensions, and may copy the last at once."""
    padding = node.operator.name.startswith("PAD")
    *_outer, last = shape = (1, 1, 1, *(node.input(0) if padding else node.output).shape)
    width, made = element_bytes(node.output), elements(node.output)
    variant = "of channels" if padding and last != node.output.shape[-1] else ""
    return variant, {
        "elements": made,
        "read": math.prod(shape),
        "rows": math.prod(shape[:-1]),
        "planes": math.prod(shape[:-2]),
        "copy": _copy(last * width),
        "plane_copy": _copy(shape[-2] * last * width),
    }


_COUNTERS: dict[str, Callable[[Node, Core], tuple[str, Loops]]] = by_name(
    {
        _assignment: "ASSIGN_VARIABLE CALL_ONCE",
        _batch_matmul: "BATCH_MATMUL",
        _binary: "ADD MAXIMUM MUL PRELU SQUARED_DIFFERENCE SUB",
        _by_rows: "PAD RESIZE_NEAREST_NEIGHBOR SLICE STRIDED_SLICE TRANSPOSE",
        _convolution: "CONV_2D",
        _dense: "FULLY_CONNECTED",
        _depthwise: "DEPTHWISE_CONV_2D",
        _gather: "GATHER",
        _pieces: "CONCATENATION PACK SPLIT SPLIT_V UNPACK",
        _pool: "AVERAGE_POOL_2D MAX_POOL_2D",
        _quantize: "QUANTIZE",
        _recurrent: "SVDF UNIDIRECTIONAL_SEQUENCE_LSTM",
        _transposed: "TRANSPOSE_CONV",
    }
)
