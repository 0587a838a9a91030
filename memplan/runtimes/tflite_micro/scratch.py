"""The scratch that kernels request from the arena, which the model file does not record."""

from __future__ import annotations

import struct
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass

from flatbuffers import flexbuffers

from memplan.core.checked import suggestion
from memplan.core.sizes import element_count
from memplan.core.units import quote
from memplan.errors import MemplanError
from memplan.runtimes.tflite_micro.model_file import ABSENT, ModelFile, OperatorRecord, TensorRecord
from memplan.runtimes.tflite_micro.sizes import arena_bytes, exact_bytes

_WORD = 4  # an int, an int32 or a float
_POINTER = 8  # the most that a target needs
_QUANTIZED = ("int8", "int16")
# How `flexbuffers` meets damaged options, and the rules below an operator with too few parts.
_MALFORMED = (LookupError, ArithmeticError, TypeError, ValueError, AssertionError, struct.error)


def scratch_requests(
    model: ModelFile, given: Mapping[str, Sequence[int]]
) -> dict[str, tuple[int, ...]]:
    """Each operator's rounded requests: those `given`, or else its reference kernel's."""
    requests = {}
    for operator in model.operators:
        where = f"{model.place}: operator {quote(operator.id)}"
        if operator.id in given:
            sizes = given[operator.id]
        else:
            rule = _REFERENCE_KERNELS.get(operator.name)
            try:
                sizes = rule(_Node(model, operator)) if rule else ()
            except _MALFORMED:
                raise MemplanError(
                    "Model", f"{where} lacks an input, a dimension or an option that it needs"
                ) from None
        requests[operator.id] = tuple(
            arena_bytes(size, f"{where}: its scratch") for size in sizes if size
        )
    for name in given:
        if name not in requests:
            raise MemplanError(
                "StepId",
                f"{model.place}: --scratch names the unknown operator {quote(name)}"
                f"{suggestion(name, requests)}",
            )
    return requests


@dataclass(frozen=True)
class _Node:
    model: ModelFile
    operator: OperatorRecord

    def has_input(self, port: int) -> bool:
        return port < len(self.operator.inputs) and self.operator.inputs[port] != ABSENT

    def input(self, port: int) -> TensorRecord:
        if not self.has_input(port):
            raise IndexError(port)
        return self.model.tensors[self.operator.inputs[port]]

    @property
    def output(self) -> TensorRecord:
        return self.model.tensors[self.operator.outputs[0]]

    def custom_option(self, key: str) -> int:
        return int(flexbuffers.GetRoot(self.operator.custom_options).AsMap[key].AsInt)


def _elements(tensor: TensorRecord) -> int:
    # An unknown shape is reported with its tensor, or its scratch is given by the user.
    return element_count(max(size, 0) for size in tensor.shape)


def _element_bytes(tensor: TensorRecord) -> int:
    return (exact_bytes(tensor) or 0) // max(_elements(tensor), 1)


def _unpacked_filter(node: _Node) -> list[int]:
    return [_elements(node.input(1))] if node.input(1).dtype == "int4" else []


def _reduction(node: _Node) -> list[int]:
    return [_WORD * len(node.input(0).shape), _WORD * _elements(node.input(1))]


def _summation(node: _Node) -> list[int]:
    sums = [_WORD * _elements(node.output)] if node.input(0).dtype in _QUANTIZED else []
    return sums + _reduction(node)


def _svdf(node: _Node) -> list[int]:
    batch, filters = node.input(0).shape[0], node.input(1).shape[0]
    if node.input(0).dtype != "int8":
        return [_WORD * batch * filters]
    return [_WORD * batch * filters, _WORD * batch * (filters // node.operator.options["rank"])]


def _lstm(node: _Node) -> list[int]:
    batch = node.input(0).shape[1 if node.operator.options.get("time_major") else 0]
    hidden_state, cell_state = node.input(18), node.input(19)
    return [batch * hidden_state.shape[1] * _element_bytes(cell_state)] * 4


def _transpose_conv(node: _Node) -> list[int]:
    dtype = node.input(2).dtype
    if dtype != "int16":
        return [_WORD * _elements(node.output)] if dtype == "int8" else []
    widens_bias = node.has_input(3) and node.input(3).dtype == "int16"
    return [8 * _elements(node.output), 8 * _elements(node.input(3)) if widens_bias else 0]


def _detection(node: _Node) -> list[int]:
    boxes, scores = node.input(0).shape[1], node.input(1).shape
    most, classes = node.custom_option("max_detections"), node.custom_option("num_classes")
    words_per_box = (1, 1, most, most, 1, most, max(classes, most), min(boxes, most))
    return [
        boxes,
        _WORD * 4 * boxes,
        _WORD * scores[1] * scores[2],
        *(_WORD * words * boxes for words in words_per_box),
    ]


_REFERENCE_KERNELS: dict[str, Callable[[_Node], list[int]]] = {
    "ADD_N": lambda node: [_POINTER * len(node.operator.inputs)],
    "CONV_2D": _unpacked_filter,
    "DEPTHWISE_CONV_2D": _unpacked_filter,
    "FULLY_CONNECTED": _unpacked_filter,
    "MEAN": _summation,
    "MIRROR_PAD": lambda node: [_WORD * len(node.input(0).shape)] * 2,
    "REDUCE_ALL": _reduction,
    "REDUCE_MAX": _reduction,
    "REDUCE_MIN": _reduction,
    "SUM": _summation,
    "SVDF": _svdf,
    "SignalRfft": lambda node: [node.custom_option("fft_length") * _element_bytes(node.input(0))],
    "TFLite_Detection_PostProcess": _detection,
    "TRANSPOSE_CONV": _transpose_conv,
    "UNIDIRECTIONAL_SEQUENCE_LSTM": _lstm,
}
