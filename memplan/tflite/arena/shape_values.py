"""The values that a model computes from shapes and constants alone, such as a new shape.

The runtime never resizes a tensor. So an operator whose output's size is an argument is sound only
if that argument is the same in every run, and agrees with the shape in the file.
"""

from __future__ import annotations

from collections.abc import Callable, Sequence
from contextlib import suppress
from dataclasses import replace

import numpy as np

from memplan.core.problem import Ints
from memplan.tflite.file.records import ModelFile, TensorRecord
from memplan.tflite.targets.kernels.rule import Node, by_name
from memplan.tflite.targets.target import MALFORMED

_WIDTHS = {"int32": "<i4", "int64": "<i8"}
_LONGEST = 128  # values; two for each dimension of the greatest rank

# The inputs that set the output's size, where a kernel does not demand that they be constants.
_SHAPE_PORTS = by_name(
    {
        "i0": "TRANSPOSE_CONV",
        "i1": "ARG_MAX ARG_MIN MEAN MIRROR_PAD REDUCE_ALL REDUCE_MAX REDUCE_MIN SPLIT_V SUM",
        "i2": "SLICE",
        "i1 i2": "BATCH_TO_SPACE_ND SPACE_TO_BATCH_ND",
    }
)


def run_time_shape(node: Node) -> TensorRecord | None:
    """An input that sets the size of the output and may differ between runs, if there is one."""
    arguments = node.at(_SHAPE_PORTS.get(node.operator.name, ""))
    if node.operator.name == "SLICE" and -1 in (node.input(2).integers() or ()):
        arguments.append(node.input(1))
    return next((each for each in arguments if not len(each.data) and 0 not in each.shape), None)


def with_shape_values(model: ModelFile) -> Sequence[TensorRecord]:
    """The model's tensors, with `data` for the integers that depend on no input's values."""
    tensors = list(model.tensors)
    for operator in model.operators:
        if operator.custom or operator.name not in _RULES:
            continue
        with suppress(*MALFORMED):
            node = Node(operator, tensors, 4)
            if node.output.dtype in _WIDTHS and not node.output.variable:
                with np.errstate(all="raise"):
                    values = _RULES[operator.name](node).astype(_WIDTHS[node.output.dtype])
                if values.size <= _LONGEST:
                    tensors[operator.outputs[0]] = replace(node.output, data=values.tobytes())
    return tensors


def _values(node: Node, port: int) -> Ints:
    if (values := node.input(port).integers()) is None:
        raise LookupError(port)
    return np.array(values, dtype=np.int64).reshape(node.input(port).shape)


def _all(node: Node) -> list[Ints]:
    return [_values(node, port) for port in range(len(node.operator.inputs))]


def _strided(node: Node) -> Ints:
    whole, (begin,), (end,), (stride,) = _all(node)
    if node.option("shrink_axis_mask"):
        return whole[[begin]]
    first = None if node.option("begin_mask") else begin
    return whole[first : None if node.option("end_mask") else end : stride]


def _sliced(node: Node) -> Ints:
    whole, (begin,), (size,) = _all(node)
    return whole[begin : None if size < 0 else begin + size]


_RULES: dict[str, Callable[[Node], Ints]] = {
    "SHAPE": lambda node: np.array(node.input(0).shape),
    "STRIDED_SLICE": _strided,
    "SLICE": _sliced,
    "GATHER": lambda node: np.take(_values(node, 0), _values(node, 1), node.option("axis")),
    "PACK": lambda node: np.stack(_all(node), node.option("axis")),
    "CONCATENATION": lambda node: np.concatenate(_all(node), node.option("axis")),
    **dict.fromkeys(("CAST", "EXPAND_DIMS", "RESHAPE", "SQUEEZE"), lambda node: _values(node, 0)),
    "ADD": lambda node: _values(node, 0) + _values(node, 1),
    "SUB": lambda node: _values(node, 0) - _values(node, 1),
    "MUL": lambda node: _values(node, 0) * _values(node, 1),
    "FLOOR_DIV": lambda node: _values(node, 0) // _values(node, 1),
    "FLOOR_MOD": lambda node: _values(node, 0) % _values(node, 1),
    "MAXIMUM": lambda node: np.maximum(_values(node, 0), _values(node, 1)),
    "MINIMUM": lambda node: np.minimum(_values(node, 0), _values(node, 1)),
}
