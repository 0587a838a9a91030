"""Pools, and reductions over axes that lie side by side."""

from __future__ import annotations

import math
from dataclasses import replace

from memplan.tflite.compile.fixed_point import Rescale
from memplan.tflite.compile.layers import Kernel, Parameters, Spans
from memplan.tflite.compile.operation import Operation, lowers, require, scale
from memplan.tflite.compile.operators.convolution import Image
from memplan.tflite.rows import zero_point
from memplan.tflite.targets.instructions import Core


@lowers("AVERAGE_POOL_2D", "MAX_POOL_2D")
def _pool(operation: Operation) -> None:
    image, is_max = Image.of(operation), operation.name == "MAX_POOL_2D"
    require(image.channels == image.out_channels, "whose shapes disagree")
    kind = {"kind": "POOL_MAX" if is_max else "POOL_AVERAGE"} | operation.limits()
    taps, channels, width = math.prod(image.taps), image.channels, image.x.outputs

    row = width * (50 + channels * (30 + 12 * image.taps[0] + 7 * taps))
    plain = Kernel("pool", "pool", image.parameters | kind, *image.spans, lambda n: 90 + n * row)
    kernels = [plain]
    if operation.cmsis and image.suits_cmsis:
        function, scratch = ("cmsis_max_pool_s8" if is_max else "cmsis_avgpool_s8"), 0
        if not is_max and operation.cmsis is Core.DSP:
            function, scratch = "cmsis_avgpool_s8_dsp", 4 * channels
        estimate = operation.like_stock(image.batches * plain.rows)
        kernels.append(replace(plain, function=function, instructions=estimate, scratch=scratch))
    if all(each.outputs == 1 and each.extent >= each.size for each in (image.y, image.x)):
        kernels.append(_by_rows(kind, image.y.size, image.x.size, channels))
    image.add(operation, kernels)


@lowers("MEAN", "SUM", "REDUCE_MAX")
def _reduction(operation: Operation) -> None:
    source, output = operation.input(0, "int8"), operation.output(0, "int8")
    shape, axes = source.shape, operation.constant(1, "int32").ravel().tolist()
    axes = {range(len(shape))[axis] for axis in axes}
    long = [axis for axis in axes if shape[axis] > 1] or [len(shape)]
    between = range(min(long), min(max(long) + 1, len(shape)))
    require(all(n in axes or shape[n] == 1 for n in between), "over axes with others between them")
    outer, count = math.prod(shape[: between.start]), math.prod(shape[n] for n in between)
    channels = math.prod(shape[between.stop :])
    parameters: Parameters = {"kind": "POOL_MAX", "min": -128, "max": 127}
    if operation.name != "REDUCE_MAX":
        multiplier, shift = Rescale.of(float(scale(source)) / float(scale(output)))
        if operation.name == "MEAN":  # the factor takes in the division
            bits = min(count.bit_length() - 1, 31 + shift)
            multiplier, shift = (multiplier << bits) // count, shift - bits
        parameters = {**parameters, "kind": "POOL_RESCALED", "by": Rescale(multiplier, shift)}
        parameters |= {"offset": -zero_point(source) * count, "zero": zero_point(output)}
    direct = Kernel(
        "reduce",
        "pool",
        {**parameters, "channels": channels, "x": {"size": count}},
        [Spans.sliding(outer, count * channels)],
        Spans.sliding(outer, channels),
        lambda rows: 30 + rows * channels * (45 + 5 * count),
    )
    kernels = [direct]
    if outer == 1 and count > 1:
        kernels.append(_by_rows(parameters, shape[min(long)], count // shape[min(long)], channels))
    operation.add([operation.value()], *kernels)


def _by_rows(parameters: Parameters, height: int, width: int, channels: int) -> Kernel:
    """Sums of integers do not depend on their order, so the image need not exist whole."""
    return Kernel(
        "reduce_by_rows",
        "pool",
        {**parameters, "channels": channels, "y": {"size": height}, "x": {"size": width}},
        [Spans.sliding(height, width * channels)],
        Spans.sliding(height, 0, channels),
        lambda rows: 40 + channels * (20 + rows * (5 * width + 35 / height)),
        scratch=4 * channels,
        accumulates=True,
    )
