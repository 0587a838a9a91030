"""Infers the outputs of one node that has no subgraphs."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from dataclasses import replace

import numpy as np
import onnx

from memplan.core.sizes import element_count
from memplan.formats.onnx.bodies import Node
from memplan.formats.onnx.constants import SHAPE_SIZED, Constants
from memplan.formats.onnx.file import LIBRARY_ERRORS
from memplan.formats.onnx.operators import DATA_DEPENDENT, RANDOM, SAME_COUNT
from memplan.formats.onnx.rules import RULES
from memplan.formats.onnx.values import (
    MAX_RANK,
    UNNAMED,
    Open,
    Origin,
    Value,
    from_type,
    to_type,
)

# The input whose length is the rank of the output.
_SHAPE_PORT = {"ConstantOfShape": 0, "Expand": 1, "Reshape": 1, "Unsqueeze": 1}
_SEQUENCE_BUILDERS = {"SequenceConstruct": None, "SequenceInsert": 2, "SplitToSequence": 1}


class Inference:
    def __init__(self, opsets: Mapping[str, int], constants: Constants) -> None:
        self._opsets = opsets
        self._imports = [onnx.helper.make_opsetid(*each) for each in opsets.items()]
        self._constants = constants

    def outputs(self, node: Node, inputs: Sequence[Value | None]) -> list[Value]:
        """Return a value for each output. A node that makes no sense raises a `LIBRARY_ERRORS`."""
        schema = self._schema(node)
        if schema is None and node.op not in RULES:
            return without_rule(node, inputs)
        inputs = _as_specified(node, inputs)
        given = [each for each in inputs if each is not None]
        if node.op == "Constant":
            outputs = [self._constants.literal(node)]
        elif node.op in ("Shape", "Size") and (measured := _measured(node, given[0])):
            outputs = [measured]
        else:
            outputs = self._shapes(node, schema, inputs)
            if node.op not in RANDOM and all(each.constant for each in given):
                outputs = self._constants.fold(node, inputs, outputs)
                if all(each.exact for each in outputs):
                    outputs = [replace(each, constant=True) for each in outputs]
        outputs += [Value()] * (len(node.outputs) - len(outputs))
        if outputs and outputs[0].bytes is None and given:
            outputs[0] = replace(outputs[0], most=_inherited_bytes(node, given, outputs[0]))
        return [
            each if each.exact else replace(each, origin=_origin(node, given))
            for each in outputs[: len(node.outputs)]
        ]

    def _schema(self, node: Node) -> onnx.defs.OpSchema | None:
        domain = node.proto.domain
        try:
            schema = onnx.defs.get_schema(node.proto.op_type, self._opsets[domain], domain)
        except (onnx.defs.SchemaError, KeyError):
            return None
        if node.op in ("GreaterOrEqual", "LessOrEqual"):  # version 12 comes with no inference
            return onnx.defs.get_schema(node.op, 16)
        return schema if schema.has_type_and_shape_inference_function else None

    def _shapes(
        self, node: Node, schema: onnx.defs.OpSchema | None, inputs: Sequence[Value | None]
    ) -> list[Value]:
        given = [each for each in inputs if each is not None]
        if any(not each.element and each.container is None for each in given):
            return [Value() for _ in node.outputs]
        try:
            if schema is None:
                return RULES[node.op](node.attributes, inputs)
            return self._ask_onnx(node, schema, inputs)
        except LIBRARY_ERRORS:
            if all(each.exact for each in given):
                raise
            return [Value() for _ in node.outputs]

    def _ask_onnx(
        self, node: Node, schema: onnx.defs.OpSchema, inputs: Sequence[Value | None]
    ) -> list[Value]:
        _check_counts(node, inputs)
        named = {name: value for name, value in zip(node.proto.input, inputs, strict=True) if value}
        proto = node.proto
        types = onnx.shape_inference.infer_node_outputs(
            schema,
            proto,
            {name: to_type(value) for name, value in named.items()},
            {
                name: onnx.numpy_helper.from_array(value.data)
                for name, value in named.items()
                if value.data is not None and value.data.size <= max(SHAPE_SIZED, len(proto.output))
            },
            opset_imports=self._imports,
        )
        opened: dict[str, Open] = {}
        for value in named.values():
            for each in value.shape or ():
                if isinstance(each, Open) and (each.most is not None or each.name not in opened):
                    opened[each.name] = each
        for output in types.values():
            if any(each.dim_value < 0 for each in output.tensor_type.shape.dim):
                raise ValueError("an output would have a negative dimension")
        outputs = [
            from_type(types.get(name, onnx.TypeProto()), lambda name: opened.get(name, UNNAMED))
            for name in proto.output
        ]
        if node.op == "Reshape" and outputs[0].exact and inputs[0] and inputs[0].exact:
            before, after = (element_count(each.numbers or ()) for each in (inputs[0], outputs[0]))
            if before != after:
                raise ValueError(f"{before} elements cannot take the shape {outputs[0].numbers}")
        if node.op == "Dropout" and len(outputs) == 2 and outputs[1].shape is None:
            outputs[1] = outputs[0]  # the mask, which old versions leave out
        return outputs


def without_rule(node: Node, inputs: Sequence[Value | None]) -> list[Value]:
    varying = (i.origin for i in inputs if i and i.origin and i.origin.kind != "opaque")
    origin = next(varying, Origin("opaque", f"memplan has no shape rule for {node}"))
    return [Value(origin=origin) for _ in node.outputs]


def _check_counts(node: Node, inputs: Sequence[Value | None]) -> None:
    """Refuse the numbers that onnx would allocate for, or divide by, without a check."""
    port = _SHAPE_PORT.get(node.op, len(inputs))
    for value in filter(None, inputs[port : port + 1]):
        if element_count(value.numbers or ()) > MAX_RANK:
            raise ValueError(f"its output would have more than {MAX_RANK} dimensions")
    if node.op == "Split" and node.attributes.get("num_outputs") not in (None, len(node.outputs)):
        raise ValueError("num_outputs is not the number of its outputs")


def _as_specified(node: Node, inputs: Sequence[Value | None]) -> Sequence[Value | None]:
    """Correct the ranks that exporters get wrong, which runtimes accept and onnx does not."""
    if node.op == "Range":
        return [_scalar(each) if each and each.shape == (1,) else each for each in inputs]
    if node.op == "STFT" and (signal := inputs[0]) and signal.shape and len(signal.shape) == 2:
        return [replace(signal, shape=(*signal.shape, 1), data=None), *inputs[1:]]
    return inputs


def _scalar(value: Value) -> Value:
    return replace(value, shape=(), data=None if value.data is None else value.data.reshape(()))


def _measured(node: Node, value: Value) -> Value | None:
    """Compute a Shape or Size node, which is constant once its input's dimensions are known."""
    if value.shape is None:
        return None
    shape = value.shape[node.attributes.get("start") : node.attributes.get("end")]
    numbers = Value(shape=shape).numbers
    if numbers is None:
        return None
    data = np.array(numbers if node.op == "Shape" else element_count(numbers), np.int64)
    return Value(onnx.TensorProto.INT64, data.shape, constant=True, data=data)


def _inherited_bytes(node: Node, inputs: Sequence[Value], output: Value) -> int | None:
    """Bound the bytes of the first output by those of the inputs, when its shape is unknown."""
    if node.op in _SEQUENCE_BUILDERS:
        sizes = [each.bytes for each in inputs[: _SEQUENCE_BUILDERS[node.op]]]
        return None if None in sizes else sum(filter(None, sizes))
    first = inputs[0]
    if node.op in SAME_COUNT and first.bytes is not None and first.bits and output.bits:
        return -(-(first.bytes * 8 // first.bits) * output.bits // 8)
    return None


def _origin(node: Node, inputs: Sequence[Value]) -> Origin:
    if node.op not in DATA_DEPENDENT:
        inherited = [each.origin for each in inputs if each.origin]
        if inherited:
            return min(inherited, key=lambda origin: origin.kind == "opaque")
        if any(each.constant and each.data is None and _is_short(each) for each in inputs):
            return Origin("opaque", f"{node} needs a constant whose contents are not in the file")
    return Origin("data", f"its size depends on the data that reaches {node}")


def _is_short(value: Value) -> bool:
    return len(value.shape or ()) <= 1 and element_count(value.numbers or ()) <= SHAPE_SIZED
