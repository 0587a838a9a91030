"""Infers the outputs of one node that has no subgraphs."""

from __future__ import annotations

from collections.abc import Hashable, Mapping, Sequence
from contextlib import suppress
from dataclasses import replace

import numpy as np
import onnx

from memplan.frontends.onnx.bodies import OnnxNode
from memplan.frontends.onnx.constants import Constants
from memplan.frontends.onnx.corrections import corrected
from memplan.frontends.onnx.dialects import (
    as_runtimes_accept,
    other_versions,
    standard_readings,
    with_own_types,
)
from memplan.frontends.onnx.file import LIBRARY_ERRORS
from memplan.frontends.onnx.operators import DATA_DEPENDENT, RANDOM, SAME_COUNT, SHAPED_BY_SHAPES
from memplan.frontends.onnx.rules import NEVER_FOLDED, RULES
from memplan.frontends.onnx.values import (
    MAX_RANK,
    SHAPE_SIZED,
    UNNAMED,
    Inputs,
    Open,
    Origin,
    ValueInfo,
    from_type,
    to_type,
)
from memplan.graph.sizes import element_count

# The input whose length is the rank of the output.
_SHAPE_PORT = {"ConstantOfShape": 0, "Expand": 1, "Reshape": 1, "Unsqueeze": 1}
_SEQUENCE_BUILDERS = {"SequenceConstruct": None, "SequenceInsert": 2, "SplitToSequence": 1}


class ShapeError(ValueError):
    """A node cannot run on inputs of these shapes, in any runtime."""


class Inference:
    def __init__(self, opsets: Mapping[str, int], constants: Constants) -> None:
        self._opsets = opsets
        self._imports = [onnx.helper.make_opsetid(*each) for each in opsets.items()]
        self._constants = constants
        self._answers: dict[Hashable, list[ValueInfo]] = {}  # a network repeats its layers

    def outputs(self, node: OnnxNode, inputs: Inputs) -> list[ValueInfo]:
        """Return a value for each output. A node that makes no sense raises a `LIBRARY_ERRORS`."""
        opset = self._opsets.get(node.proto.domain, 0)
        node, inputs = as_runtimes_accept(node, inputs, opset)
        schema = _schema(node, opset)
        if schema is None and node.op not in RULES:
            outputs = without_rule(node, inputs)
        else:
            outputs = self._under(schema, node, inputs, opset)
        if _all_exact(inputs) and any(map(_is_opaque, outputs)):
            # An operator may be newer than the operator set, or have inference only from later on.
            for later in other_versions(node, opset):
                with suppress(*LIBRARY_ERRORS):
                    if later.since_version > opset:
                        found = self._under(later, node, inputs, later.since_version)
                        if not any(map(_is_opaque, found)):
                            return found
        return outputs

    def nearest_standard(self, node: OnnxNode, inputs: Inputs) -> list[ValueInfo] | None:
        """Infer a node that breaks the standard as the standard node that is most like it."""
        opset = self._opsets.get(node.proto.domain, 0)
        node, inputs = as_runtimes_accept(node, inputs, opset)
        with suppress(*LIBRARY_ERRORS):
            for schema, standard, typed in standard_readings(node, inputs, opset):
                with suppress(*LIBRARY_ERRORS):
                    outputs = self._under(schema, standard, typed, schema.since_version)
                    return with_own_types(outputs, inputs, schema)
        return None

    def _under(
        self, schema: onnx.defs.OpSchema | None, node: OnnxNode, inputs: Inputs, opset: int
    ) -> list[ValueInfo]:
        """Infer by one version of the operator or, with no `schema`, by memplan's own rule."""
        given = [each for each in inputs if each is not None]
        if node.op == "Constant":
            outputs = [self._constants.literal(node)]
        elif node.op in ("Shape", "Size") and (measured := _measured(node, given[0])):
            outputs = [measured]
        else:
            outputs = self._shapes(node, schema, inputs)
            foldable = node.op not in RANDOM and node.op not in NEVER_FOLDED
            if foldable and all(each.constant for each in given):
                outputs = self._constants.fold(node, inputs, outputs, opset)
                if _all_exact(outputs):
                    outputs = [replace(each, constant=True) for each in outputs]
        outputs += [ValueInfo()] * (len(node.outputs) - len(outputs))
        if outputs and outputs[0].bytes is None and given:
            outputs[0] = replace(outputs[0], most=_inherited_bytes(node, given, outputs[0]))
        return [
            each if each.exact else replace(each, origin=_origin(node, given))
            for each in outputs[: len(node.outputs)]
        ]

    def _shapes(
        self, node: OnnxNode, schema: onnx.defs.OpSchema | None, inputs: Inputs
    ) -> list[ValueInfo]:
        if any(each and not each.element and each.container is None for each in inputs):
            return [ValueInfo() for _ in node.outputs]
        try:
            if schema is None:
                return RULES[node.op](node.attributes, inputs)
            if not _all_exact(inputs):
                return self._ask_onnx(node, schema, inputs)
            key = schema.since_version, _question(node, inputs)
            if key not in self._answers:
                self._answers[key] = self._ask_onnx(node, schema, inputs)
            return list(self._answers[key])
        except LIBRARY_ERRORS:
            if _all_exact(inputs):
                raise
            return [ValueInfo() for _ in node.outputs]

    def _ask_onnx(
        self, node: OnnxNode, schema: onnx.defs.OpSchema, inputs: Inputs
    ) -> list[ValueInfo]:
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
                raise ShapeError("an output would have a negative dimension")
        outputs = [
            from_type(types.get(name, onnx.TypeProto()), lambda name: opened.get(name, UNNAMED))
            for name in proto.output
        ]
        if node.op == "Reshape" and outputs[0].exact and inputs[0] and inputs[0].exact:
            before, after = (element_count(each.numbers or ()) for each in (inputs[0], outputs[0]))
            if before != after:
                raise ShapeError(f"{before} elements cannot take the shape {outputs[0].numbers}")
        if node.op == "Dropout" and len(outputs) == 2 and outputs[1].shape is None:
            outputs[1] = outputs[0]  # the mask, which old versions leave out
        return corrected(node.op, node.attributes, inputs, outputs)


def _schema(node: OnnxNode, opset: int) -> onnx.defs.OpSchema | None:
    try:
        schema = onnx.defs.get_schema(node.proto.op_type, opset, node.proto.domain)
    except onnx.defs.SchemaError:
        return None
    if node.op in ("GreaterOrEqual", "LessOrEqual"):  # version 12 comes with no inference
        return onnx.defs.get_schema(node.op, 16)
    return schema if schema.has_type_and_shape_inference_function else None


def _question(node: OnnxNode, inputs: Inputs) -> Hashable:
    """Return all that the outputs' shapes can depend on, for inputs whose shapes are known."""
    read = () if node.op in SHAPED_BY_SHAPES else filter(None, inputs)
    return (
        node.op,
        tuple(each.SerializeToString() for each in node.proto.attribute),
        tuple(map(bool, node.proto.output)),
        tuple(each and (each.element, each.shape) for each in inputs),
        tuple(None if each.data is None else each.data.tobytes() for each in read),
    )


def _all_exact(values: Inputs) -> bool:
    return all(each.exact for each in values if each)


def _is_opaque(value: ValueInfo) -> bool:
    return value.origin is not None and value.origin.kind == "opaque"


def without_rule(node: OnnxNode, inputs: Inputs) -> list[ValueInfo]:
    if node.proto.op_type in DATA_DEPENDENT:  # in any domain: toolchains have their own copies
        return [ValueInfo(origin=_origin(node, ())) for _ in node.outputs]
    varying = (i.origin for i in inputs if i and i.origin and i.origin.kind != "opaque")
    origin = next(varying, Origin("opaque", f"memplan has no shape rule for {node}"))
    return [ValueInfo(origin=origin) for _ in node.outputs]


def _check_counts(node: OnnxNode, inputs: Inputs) -> None:
    """Refuse the numbers that onnx would allocate for, or divide by, without a check."""
    port = _SHAPE_PORT.get(node.op, len(inputs))
    for value in filter(None, inputs[port : port + 1]):
        if element_count(value.numbers or ()) > MAX_RANK:
            raise ValueError(f"its output would have more than {MAX_RANK} dimensions")
    if node.op == "Split" and node.attributes.get("num_outputs") not in (None, len(node.outputs)):
        raise ValueError("num_outputs is not the number of its outputs")


def _measured(node: OnnxNode, value: ValueInfo) -> ValueInfo | None:
    """Compute a Shape or Size node, which is constant once its input's dimensions are known."""
    if value.shape is None:
        return None
    shape = value.shape[node.attributes.get("start") : node.attributes.get("end")]
    numbers = ValueInfo(shape=shape).numbers
    if numbers is None:
        return None
    data = np.array(numbers if node.op == "Shape" else element_count(numbers), np.int64)
    return ValueInfo(onnx.TensorProto.INT64, data.shape, constant=True, data=data)


def _inherited_bytes(node: OnnxNode, inputs: Sequence[ValueInfo], output: ValueInfo) -> int | None:
    """Bound the bytes of the first output by those of the inputs, when its shape is unknown."""
    if node.op in _SEQUENCE_BUILDERS:
        sizes = [each.bytes for each in inputs[: _SEQUENCE_BUILDERS[node.op]]]
        return None if None in sizes else sum(filter(None, sizes))
    first = inputs[0]
    if node.op in SAME_COUNT and first.bytes is not None and first.bits and output.bits:
        return -(-(first.bytes * 8 // first.bits) * output.bits // 8)
    return None


def _origin(node: OnnxNode, inputs: Sequence[ValueInfo]) -> Origin:
    if node.proto.op_type not in DATA_DEPENDENT:
        inherited = [each.origin for each in inputs if each.origin]
        if inherited:
            return min(inherited, key=lambda origin: origin.kind == "opaque")
        if any(each.constant and each.data is None and each.short for each in inputs):
            return Origin("opaque", f"{node} needs a constant whose contents are not in the file")
        # Only a short tensor, such as a list of sizes or axes, can give another one its shape.
        if all(each.constant or not each.short for each in inputs):
            return Origin("opaque", f"memplan has no shape rule for {node}")
    return Origin("data", f"its size depends on the data that reaches {node}")
