"""Operators of two inputs, element by element, with broadcasting."""

from __future__ import annotations

import math
from collections.abc import Callable
from dataclasses import replace
from typing import Any

import numpy as np

from memplan.tflite.compile.fixed_point import Rescale
from memplan.tflite.compile.layers import Kernel, Spans
from memplan.tflite.compile.operation import Operation, lowers, require, scale
from memplan.tflite.compile.operators.movement import merged_loops, strides_of
from memplan.tflite.rows import first_long_axis, zero_point

_HEADROOM = 20  # the bits by which ADD and SUB widen their inputs before they rescale them
_LOOPS = 3  # in `binary`, within a row


def _sum(operation: Operation) -> dict[str, Any]:
    """ADD works its factors out in double precision, and SUB in single."""
    real: Any = float if operation.name == "ADD" else np.float32
    left, right, output = map(real, _scales(operation))
    common = 2 * max(left, right)
    factors = {"left": left / common, "right": right / common}
    factors["by"] = common / (2**_HEADROOM * output)
    return {key: Rescale.of(float(factor)) for key, factor in factors.items()}


def _product(operation: Operation) -> dict[str, Any]:
    left, right, output = map(float, _scales(operation))
    return {"by": Rescale.of(left * right / output), "left": Rescale.of(left / output)}


def _scales(operation: Operation) -> list[np.float32]:
    return [scale(each) for each in (operation.input(0), operation.input(1), operation.output())]


# Each operator's factors, and the instructions of an element.
_OPERATORS: dict[str, tuple[Callable[[Operation], dict[str, Any]], float]] = {
    "ADD": (_sum, 80),
    "SUB": (_sum, 80),
    "MUL": (_product, 42),
    "PRELU": (_product, 42),
    "MAXIMUM": (lambda _: {}, 10),
    "MINIMUM": (lambda _: {}, 10),
}


@lowers(*_OPERATORS)
def _binary(operation: Operation) -> None:
    inputs, output = [operation.input(port, "int8") for port in (0, 1)], operation.output(0, "int8")
    shape = output.shape or (1,)
    shapes = [(1,) * (len(shape) - len(each.shape)) + each.shape for each in inputs]
    require(np.broadcast_shapes(*shapes) == shape, "whose shapes disagree")
    axis, (factors, cost) = first_long_axis(shape), _OPERATORS[operation.name]
    strides = [
        [step * (n > 1) for n, step in zip(each, strides_of(each), strict=True)][axis:]
        for each in shapes
    ]
    rows, row = shape[axis], math.prod(shape[axis + 1 :])
    inner = merged_loops(shape[axis + 1 :], *(each[1:] for each in strides))
    require(len(inner) <= _LOOPS, "that broadcasts over so many axes")
    loops = [[rows, strides[0][0], strides[1][0]], *[[1, 0, 0]] * (_LOOPS - len(inner)), *inner]
    flat = shapes[0] == shapes[1]
    parameters = {
        "kind": f"BINARY_{operation.name}",
        **{key: [x[n] for x in loops] for n, key in enumerate(("counts", "a_steps", "b_steps"))},
        "flat_row": row * flat,
        "a_offset": -zero_point(inputs[0]),
        "b_offset": -zero_point(inputs[1]),
        "zero": zero_point(output),
        **factors(operation),
        **operation.limits(),
    }
    reads = [
        Spans.sliding(rows, steps[0], math.prod(each[axis + 1 :]))
        for each, steps in zip(shapes, strides, strict=True)
    ]

    each_row = row * cost + (0 if flat else 60 * row / loops[-1][0])
    writes = Spans.sliding(rows, row)
    kernels = [Kernel("binary", "binary", parameters, reads, writes, lambda n: 90 + n * each_row)]
    if operation.cmsis and flat and operation.name in ("ADD", "MUL"):
        name = f"cmsis_elementwise_{operation.name.lower()}_s8"
        kernels.append(replace(kernels[0], function=name, instructions=operation.like_stock(rows)))
    operation.add([operation.value(0), operation.value(1)], *kernels)
