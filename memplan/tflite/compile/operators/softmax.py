"""SOFTMAX and LOG_SOFTMAX, along the last axis."""

from __future__ import annotations

import math

import numpy as np

from memplan.tflite.compile import fixed_point as fixed
from memplan.tflite.compile.fixed_point import Rescale
from memplan.tflite.compile.layers import Kernel, Parameters, Spans
from memplan.tflite.compile.operation import Operation, element_size, lowers, require, scale


@lowers("SOFTMAX", "LOG_SOFTMAX")
def _softmax(operation: Operation) -> None:
    logarithmic = operation.name == "LOG_SOFTMAX"
    source = operation.input(0, "int8", *["float32"] * logarithmic)
    output = operation.output(0, source.dtype, *["int16"] * (not logarithmic))
    rows, depth = math.prod(source.shape[:-1]), source.shape[-1]
    if source.dtype == "float32":
        function, struct, parameters = "float_log_softmax", "float_softmax", {"depth": depth}
    else:
        function, struct = operation.name.lower(), "softmax"
        parameters = {"depth": depth, "wide": element_size(output) - 1, **_tables(operation)}
    reads, writes = (Spans.sliding(rows, depth * element_size(x)) for x in (source, output))
    each_row = (250 if logarithmic else 90) + depth * (100 if source.dtype == "float32" else 45)
    kernel = Kernel(function, struct, parameters, [reads], writes, lambda n: 30 + n * each_row)
    operation.add([operation.value()], kernel)


def _tables(operation: Operation) -> Parameters:
    """An int8 lies at most 255 below the greatest of its row, so a table holds all exponentials."""
    real = operation.option("beta", 1.0) * float(scale(operation.input())) * 2**26
    require(real > 1, "whose beta or input scale is too small")
    to_q5 = Rescale.of(min(real, fixed.ONE))
    reach = min(fixed.input_radius(5, to_q5.shift), 255)
    exps = [fixed.exp_of_negative(to_q5(-below), 5) for below in range(reach + 1)]
    tables = {"reach": reach, "exps": np.array(exps, np.int32)}
    if operation.name == "SOFTMAX":
        return tables
    from_q5 = Rescale.of((1 << 31 - to_q5.shift) / to_q5.multiplier)
    return tables | {"to_q5": to_q5, "from_q5": from_q5}
