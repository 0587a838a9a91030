"""Reads weights, and computes the small constants from which a model builds its shapes."""

from __future__ import annotations

from collections.abc import Sequence
from contextlib import suppress
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np
import onnx
from numpy.typing import NDArray
from onnx.external_data_helper import load_external_data_for_tensor, uses_external_data

from memplan.frontends.onnx.bodies import OnnxNode, Weight
from memplan.frontends.onnx.file import LIBRARY_ERRORS
from memplan.frontends.onnx.operators import DATA_DEPENDENT, FOLDABLE
from memplan.frontends.onnx.values import SHAPE_SIZED, ValueInfo
from memplan.graph.sizes import element_count

_LARGEST_FOLDED = 2**16  # elements: position ids, say
_ALL_FOLDED = 2**24  # elements in a whole model, which keeps them within 128 MiB

_LITERALS = {
    "value_int": np.int64,
    "value_ints": np.int64,
    "value_float": np.float32,
    "value_floats": np.float32,
    "value_string": np.object_,
    "value_strings": np.object_,
}


class Constants:
    def __init__(self, folder: Path | None) -> None:
        self._folder = folder
        self._room = _ALL_FOLDED

    def weight(self, weight: Weight) -> ValueInfo:
        shape = tuple(weight.dims)
        if isinstance(weight, onnx.SparseTensorProto):
            return ValueInfo(weight.values.data_type, shape, constant=True)
        if weight.data_type == weight.STRING:
            return ValueInfo(weight.STRING, shape, True, most=sum(map(len, weight.string_data)))
        value = ValueInfo(weight.data_type, shape, constant=True)
        if value.exact and min(shape, default=0) >= 0 and self._admit([value]):
            with suppress(OSError, *LIBRARY_ERRORS):  # a weight may be missing or stripped
                return replace(value, data=self._data(weight, value))
        return value

    def literal(self, node: OnnxNode) -> ValueInfo:
        """Return the output of a Constant node."""
        (attribute,) = node.proto.attribute
        content = onnx.helper.get_attribute_value(attribute)
        if not isinstance(content, Weight):
            content = onnx.numpy_helper.from_array(np.array(content, _LITERALS[attribute.name]))
        return self.weight(content)

    def fold(
        self,
        node: OnnxNode,
        inputs: Sequence[ValueInfo | None],
        outputs: list[ValueInfo],
        opset: int,
    ) -> list[ValueInfo]:
        """Compute the contents of a node's outputs, if they are small and its inputs are known."""
        given = [each for each in inputs if each is not None]
        if node.op not in FOLDABLE or any(each.data is None for each in given):
            return outputs
        if node.op in DATA_DEPENDENT:
            if not self._admit(given):
                return outputs
        elif not all(each.exact for each in outputs) or not self._admit(outputs):
            return outputs
        elif all(each.bytes == 0 for each in outputs):  # the way to an empty result may be huge
            return [replace(each, data=_empty(each)) for each in outputs]
        arrays = self._evaluate(node, inputs, opset)
        if len(arrays) != len(outputs):
            return outputs
        return [_holding(value, array) for value, array in zip(outputs, arrays, strict=True)]

    def _admit(self, values: Sequence[ValueInfo]) -> bool:
        elements = sum(element_count(each.numbers or ()) for each in values)
        if elements <= SHAPE_SIZED:
            return True
        if elements > min(_LARGEST_FOLDED, self._room):
            return False
        self._room -= elements
        return True

    def _data(self, weight: onnx.TensorProto, value: ValueInfo) -> NDArray[Any] | None:
        if uses_external_data(weight):
            if self._folder is None or element_count(weight.dims) > SHAPE_SIZED:
                return None
            where = {entry.key: entry.value for entry in weight.external_data}
            weight = onnx.TensorProto(dims=weight.dims, data_type=weight.data_type)
            weight.external_data.add(key="location", value=where["location"])
            weight.external_data.add(key="offset", value=where.get("offset", "0"))
            weight.external_data.add(key="length", value=str(value.bytes))
            load_external_data_for_tensor(weight, str(self._folder))
        return onnx.numpy_helper.to_array(weight)

    def _evaluate(
        self, node: OnnxNode, inputs: Sequence[ValueInfo | None], opset: int
    ) -> list[NDArray[Any]]:
        from onnx.reference import ReferenceEvaluator

        feeds = {
            name: value.data for name, value in zip(node.proto.input, inputs, strict=True) if value
        }
        graph = onnx.GraphProto(node=[node.proto])  # a bare node would get the newest operator set
        try:
            with np.errstate(all="ignore"):
                evaluator = ReferenceEvaluator(graph, opsets={"": opset})
                results = evaluator.run(list(node.proto.output), feeds)
        except Exception:  # it raises what NumPy does; a shape that needs this stays unknown
            return []
        return [np.asarray(each) for each in results]


def _empty(value: ValueInfo) -> NDArray[Any]:
    return np.empty(value.numbers or 0, onnx.helper.tensor_dtype_to_np_dtype(value.element))


def _holding(value: ValueInfo, array: NDArray[Any]) -> ValueInfo:
    if value.bits is None or value.numbers not in (None, array.shape):
        return value
    dtype = onnx.helper.tensor_dtype_to_np_dtype(value.element)
    return replace(value, shape=array.shape, data=array.astype(dtype, copy=False))
