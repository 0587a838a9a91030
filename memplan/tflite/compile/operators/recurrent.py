"""LSTM and SVDF, which keep their state in the arena from one run to the next."""

from __future__ import annotations

import math

import numpy as np

from memplan.tflite.compile.fixed_point import Rescale, clamp
from memplan.tflite.compile.layers import Kernel, Parameters, Spans
from memplan.tflite.compile.operation import Operation, lowers, require, scale
from memplan.tflite.compile.operators.convolution import folded_bias
from memplan.tflite.rows import zero_point
from memplan.tflite.targets.instructions import kernel_instructions
from memplan.tflite.targets.loops import matrix_product

_TANH = 4  # as a fused activation
_HIDDEN, _CELL = 18, 19  # an LSTM's ports
# The runtime's table of 65536 / (1 + e ** (-i / 24)) lies this far above the floor of each.
_SIGMOID_EXCESS = (
    "0110101011111111111111111111221112121111111211111111111111111111"
    "1011101011111111111110111100011001111101000110111011101100010011"
    "0101001100011010111110111100110010000001010001000110101001110000"
    "0111001101101010101001011011001100110001100001110000011111000001"
)


@lowers("UNIDIRECTIONAL_SEQUENCE_LSTM")
def _lstm(operation: Operation) -> None:
    """A row is one step in time."""
    source, hidden = operation.input(0, "int8"), operation.input(_HIDDEN, "int8")
    cell_scale = float(scale(operation.input(_CELL, "int16")))
    extras = any(map(operation.has_input, (9, 10, 11, 16, 17, 20, 21, 22, 23)))
    require(not extras, "with peepholes, a projection or layer normalisation")
    require(operation.option("fused_activation_function") == _TANH, "without tanh")
    operation.output(0, "int8")
    (batches, units), (first, second, depth) = hidden.shape, source.shape
    states = [operation.value(_HIDDEN), operation.value(_CELL)]
    sizes = [each.size * each.is_state for each in states]
    fitting = (second if operation.option("time_major") else first) == batches
    require(fitting and sizes == [batches * units, 2 * batches * units], "whose shapes disagree")

    def matrix(port: int, of: int, bias: int) -> Parameters:
        tensor, weights = operation.input(of), operation.constant(port, "int8")
        require(weights.shape == (units, tensor.shape[-1]), "whose shapes disagree")
        factor = float(scale(tensor) * scale(operation.input(port))) * 2**12
        bias_values = operation.bias(bias, units) if of == 0 else np.zeros(units, np.int32)
        folded = folded_bias(bias_values, weights, -zero_point(tensor))
        return {"weights": weights, "bias": folded, "by": Rescale.of(factor)}

    clip, cell_shift = operation.option("cell_clip"), 12 + round(math.log2(cell_scale))
    curve = [int(65536 / (1 + math.exp(-i / 24))) + int(x) for i, x in enumerate(_SIGMOID_EXCESS)]
    parameters = {
        "depth": depth,
        "units": units,
        "batches": batches,
        "rows_in_turn": 1 if operation.option("time_major") else second,
        "from_input": [matrix(1 + gate, 0, 12 + gate) for gate in range(4)],
        "from_hidden": [matrix(5 + gate, _HIDDEN, 0) for gate in range(4)],
        "added": Rescale.of(2.0**-30 / cell_scale),
        "shown": Rescale.of(2.0**-30 / float(scale(hidden))),
        "zero": zero_point(hidden),
        "clip": clamp(int(clip / cell_scale), 0, 32767) if clip > 0 else 32768,
        "cell_shift": cell_shift,
        "sigmoid": np.array(curve, np.uint16),
    }
    require(abs(cell_shift) < 14, "whose cell's scale is out of range")
    reads, writes = Spans.sliding(first * second, depth), Spans.sliding(first * second, units)

    step = 600 + units * (524 + 4 * sum(map(operation.dot_instructions, (depth, units))))
    kernels = [Kernel("lstm", "lstm", parameters, [reads], writes, lambda rows: rows * step)]
    if core := operation.cmsis:
        products = (matrix_product(1, each, units) for each in (depth, units))
        quick = 300.0 + 140 * units
        quick += sum(4 * kernel_instructions("arm_fully_connected_s8", core, x) for x in products)
        kernels.append(
            Kernel(
                "cmsis_lstm", "lstm", parameters, [reads], writes, lambda n: n * quick, 16 * units
            )
        )
    operation.add([operation.value()], *kernels, states=states)


@lowers("SVDF")
def _svdf(operation: Operation) -> None:
    source, output = operation.input(0, "int8"), operation.output(0, "int8")
    features, times = operation.constant(1, "int8"), operation.constant(2, "int8", "int16")
    state, rank = operation.input(4, times.dtype.name), operation.option("rank")
    (batches, depth), (filters, memory) = source.shape, times.shape
    fitting = features.shape == (filters, depth) and state.shape == (batches, filters * memory)
    require(fitting and state.variable and not filters % rank, "whose shapes disagree")
    units = filters // rank
    parameters = {
        "batches": batches,
        "depth": depth,
        "units": units,
        "rank": rank,
        "memory": memory,
        "wide": times.itemsize - 1,
        "features": features,
        "times": times,
        "bias": folded_bias(operation.bias(3, units), times.reshape(units, -1), -zero_point(state)),
        "feature_sums": folded_bias(np.zeros(filters), features, -zero_point(source)),
        "to_state": Rescale.of(float(scale(source) * scale(operation.input(1)) / scale(state))),
        "to_output": Rescale.of(float(scale(state) * scale(operation.input(2)) / scale(output))),
        "offset": -zero_point(source),
        "state_zero": zero_point(state),
        "zero": zero_point(output),
    }
    reads, writes = Spans.sliding(1, batches * depth), Spans.sliding(1, batches * units)

    def kernel(function: str, instructions: float, scratch: int = 0) -> Kernel:
        return Kernel(
            function, "svdf", parameters, [reads], writes, lambda _: instructions, scratch
        )

    each_filter = 103 + operation.dot_instructions(depth) + 12 * memory
    kernels = [kernel("svdf", 200 + batches * filters * each_filter)]
    if (core := operation.cmsis) and times.itemsize == 1:
        shape = matrix_product(batches, depth, filters)
        quick = kernel_instructions("arm_fully_connected_s8", core, shape)
        quick += batches * filters * (50 + 0.7 * memory + operation.dot_instructions(memory))
        kernels.append(kernel("cmsis_svdf_int8", quick, filters))
    elif core and not zero_point(state):
        scratch = 4 * batches * (filters + units)
        kernels.append(kernel("cmsis_svdf_int16", operation.like_stock(1)(1), scratch))
    operation.add([operation.value()], *kernels, states=[operation.value(4)])
