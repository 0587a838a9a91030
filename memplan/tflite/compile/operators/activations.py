"""Operators of one input, element by element. Those from a byte to a byte become a table."""

from __future__ import annotations

import math
from collections.abc import Callable

import numpy as np

from memplan.tflite.compile import fixed_point as fixed
from memplan.tflite.compile.fixed_point import ONE, Rescale, clamp, halved, product
from memplan.tflite.compile.layers import Kernel, Parameters, Spans
from memplan.tflite.compile.operation import Operation, element_size, lowers, require, scale
from memplan.tflite.rows import first_long_axis, zero_point

_INTEGERS = ("int8", "uint8", "int16", "int32")


def _add(
    operation: Operation, function: str, struct: str, parameters: Parameters, each: float
) -> None:
    source, output = operation.input(), operation.output()
    shape = source.shape or (1,)
    rows = shape[first_long_axis(shape)]
    row = math.prod(shape) // rows
    reads, writes = (Spans.sliding(rows, row * element_size(x)) for x in (source, output))
    parameters = {"row": row, **parameters}
    kernel = Kernel(function, struct, parameters, [reads], writes, lambda n: 30 + n * row * each)
    operation.add([operation.value()], kernel)


def _add_table(operation: Operation, function: Callable[[int], int], *types: str) -> None:
    """The function takes the input less its zero point, and gives the output before clamping."""
    source, output = operation.input(0, "int8", *types), operation.output(0, "int8", *types)
    stored, limits = np.arange(256).astype(source.dtype), np.iinfo(output.dtype)
    table = [
        clamp(function(x - zero_point(source)), limits.min, limits.max) for x in stored.tolist()
    ]
    if table == stored.tolist():
        operation.alias(operation.value())
    else:
        _add(operation, "look_up", "look_up", {"table": np.array(table).astype(np.int8)}, 5)


@lowers("QUANTIZE", "DEQUANTIZE")
def _convert(operation: Operation) -> None:
    source, output = operation.input(0, *_INTEGERS, "float32"), operation.output()
    parameters: Parameters = {"from": source.dtype.upper(), "to": output.dtype.upper()}
    parameters = {key: f"TYPE_{name}" for key, name in parameters.items()}
    if operation.name == "DEQUANTIZE":
        operation.input(0, *_INTEGERS[:3]), operation.output(0, "float32")
        parameters |= {"scale": float(scale(source)), "offset": -zero_point(source)}
        _add(operation, "dequantize", "convert", parameters, 14)
        return
    limits, zero = np.iinfo(operation.output(0, *_INTEGERS).dtype), zero_point(output)
    parameters |= {"zero": zero, "min": limits.min, "max": limits.max}
    if source.dtype == "float32":
        operation.output(0, *_INTEGERS[:3])
        _add(operation, "quantize", "convert", parameters | {"scale": float(scale(output))}, 29)
        return
    by = Rescale.of(float(scale(source)) / float(scale(output)))
    if element_size(source) == element_size(output) == 1:
        _add_table(operation, lambda x: by(x) + zero, "uint8")
    else:
        parameters |= {"offset": -zero_point(source), "by": by}
        _add(operation, "requantize", "convert", parameters, 40)


@lowers("RELU", "LEAKY_RELU")
def _relu(operation: Operation) -> None:
    source, output = operation.input(0, "int8"), operation.output()
    alpha, zero = np.float32(operation.option("alpha")), zero_point(output)
    above = Rescale.of(float(scale(source) / scale(output)))
    below = Rescale.of(abs(float(scale(source) * alpha / scale(output))))
    sign = -1 if alpha < 0 else 1
    _add_table(operation, lambda x: zero + (above(x) if x >= 0 else sign * below(x)))


@lowers("RELU6")
def _relu6(operation: Operation) -> None:
    source = operation.input(0, "int8")
    six = fixed.nearest(np.float32(6) / scale(source))
    _add_table(operation, lambda x: zero_point(source) + clamp(x, 0, six))


@lowers("LOGISTIC", "TANH")
def _sigmoid(operation: Operation) -> None:
    """Both start from the input in Q4, and assume the output's usual scale."""
    to_q4 = Rescale.of(float(scale(operation.input(0, "int8"))) * 2**27)
    radius = fixed.input_radius(4, to_q4.shift)

    def logistic(x: int) -> int:
        upper = min(2 * fixed.two_over_one_plus(fixed.exp_of_negative(-abs(x), 4)), ONE)
        return halved(upper if x > 0 else ONE - upper, 23) - 128 if x else 0

    def tanh(x: int) -> int:
        size = 4 * (fixed.two_over_one_plus(fixed.exp_of_negative(-abs(x), 5)) - (1 << 29))
        return halved(size if x > 0 else -size, 24) if x else 0

    curve = logistic if operation.name == "LOGISTIC" else tanh
    _add_table(
        operation, lambda x: -128 if x <= -radius else 127 if x >= radius else curve(to_q4(x))
    )


@lowers("HARD_SWISH")
def _hard_swish(operation: Operation) -> None:
    """The runtime computes x * relu6(x + 3) / 6 in 16 bits, from the input times 128."""
    fine, output = scale(operation.input(0, "int8")) / 128, operation.output()
    to_output, to_gate = (Rescale.of(float(fine / x)) for x in (scale(output), 3 / 32768))
    require(to_output.shift <= 0, "whose output's scale is far below its input's")

    def saturated(x: int) -> int:
        return clamp(x, -32768, 32767)

    def times(x: int, by: Rescale) -> int:
        return product(x, saturated(by.multiplier + (1 << 15) >> 16), 15)

    def swish(x: int) -> int:
        gate = times(saturated(128 * x << max(to_gate.shift - 1, 0)), to_gate)
        gate = saturated(2 * gate) if to_gate.shift > 0 else halved(gate, -to_gate.shift)
        gated = int((gate + 32768 >> 1) * times(128 * x, to_output) / 32768)
        return halved(gated, -to_output.shift) + zero_point(output)

    _add_table(operation, swish)
