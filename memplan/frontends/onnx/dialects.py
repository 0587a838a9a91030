"""Reads nodes as exporters and embedded toolchains write them, where that departs from ONNX."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from dataclasses import replace
from functools import cache

import onnx
from onnx.defs import OpSchema

from memplan.frontends.onnx.bodies import OnnxNode
from memplan.frontends.onnx.values import TYPE_NAMES, Inputs, ValueInfo

_NEGATIVE_AXES_SINCE = 11
_PRODUCTS = ("Conv", "ConvTranspose", "Gemm", "MatMul")
_NARROW_INTEGERS = ("INT2", "INT4", "INT8", "INT16")


def as_runtimes_accept(node: OnnxNode, inputs: Inputs, opset: int) -> tuple[OnnxNode, Inputs]:
    """Correct the ranks, axes and pads that runtimes accept from exporters and onnx misreads."""
    if node.attributes.get("auto_pad", "NOTSET") not in ("NOTSET", "") and (
        node.op.endswith("Pool") or not any(node.attributes.get("pads", [1]))
    ):  # `auto_pad` overrules a pool's `pads`, and any that are just zeros
        node = _with_attributes(node, [i for i in node.proto.attribute if i.name != "pads"])
        node = replace(node, attributes={k: v for k, v in node.attributes.items() if k != "pads"})
    first = inputs[0] if inputs else None
    if node.op == "Range":
        return node, [_scalar(each) if each and each.shape == (1,) else each for each in inputs]
    if first is None or first.shape is None:
        return node, inputs
    if node.op == "Squeeze" and len(inputs) == 2 and inputs[1] and inputs[1].numbers == (0,):
        node = _with_attributes(node, node.proto.attribute)
        del node.proto.input[1]  # no axes stands for all that have size 1
        return node, inputs[:1]
    if node.op == "Pad" and len(inputs) == 4 and (axes := inputs[3]) and axes.data is not None:
        wide = replace(axes, element=onnx.TensorProto.INT64, data=axes.data.astype("int64"))
        return node, [*inputs[:3], wide]
    if node.op == "STFT" and len(first.shape) == 2:
        return node, [replace(first, shape=(*first.shape, 1), data=None), *inputs[1:]]
    if opset < _NEGATIVE_AXES_SINCE and not node.proto.domain and node.op != "OneHot":
        return _with_axes_from_the_front(node, len(first.shape)), inputs
    return node, inputs


def _scalar(value: ValueInfo) -> ValueInfo:
    return replace(value, shape=(), data=None if value.data is None else value.data.reshape(()))


def _with_axes_from_the_front(node: OnnxNode, rank: int) -> OnnxNode:
    attributes = []
    for each in node.proto.attribute:
        if each.name == "axis" and -rank <= each.i < 0:
            attributes.append(onnx.helper.make_attribute("axis", each.i + rank))
        elif each.name == "axes" and min(each.ints, default=0) < 0:
            full = rank + len(each.ints) * (node.op == "Unsqueeze")
            axes = [axis + full * (-full <= axis < 0) for axis in each.ints]
            attributes.append(onnx.helper.make_attribute("axes", axes))
        else:
            attributes.append(each)
    return _with_attributes(node, attributes)


def _with_attributes(node: OnnxNode, attributes: Sequence[onnx.AttributeProto]) -> OnnxNode:
    old = node.proto
    proto = onnx.helper.make_node(old.op_type, old.input, old.output, old.name, domain=old.domain)
    proto.attribute.extend(attributes)
    return replace(node, proto=proto)


@cache
def _history() -> dict[tuple[str, str], list[OpSchema]]:
    history: dict[tuple[str, str], list[OpSchema]] = {}
    for schema in onnx.defs.get_all_schemas_with_history():
        if schema.has_type_and_shape_inference_function:
            history.setdefault((schema.domain, schema.name), []).append(schema)
    return history


def other_versions(node: OnnxNode, opset: int) -> list[OpSchema]:
    """List the versions of the node's operator that infer shapes: later ones, then earlier ones."""
    return sorted(
        _history().get((node.proto.domain, node.proto.op_type), ()),
        key=lambda schema: (schema.since_version <= opset, abs(schema.since_version - opset)),
    )


def standard_readings(
    node: OnnxNode, inputs: Inputs, opset: int
) -> Iterator[tuple[OpSchema, OnnxNode, Inputs]]:
    """Yield the node as each version of its operator would have it written.

    Attributes that no version has, such as a toolchain's `weight_bits`, are dropped. Inputs of a
    type that the version forbids get one that it allows.
    """
    versions = other_versions(node, opset)
    standard = {name for schema in versions for name in schema.attributes}
    kept = [each for each in node.proto.attribute if each.name in standard]
    for schema in versions:
        if all(each.name in schema.attributes for each in kept):
            attributes = [_as_declared(each, schema) for each in kept]
            yield schema, _with_attributes(node, attributes), _with_allowed_types(inputs, schema)


def _as_declared(attribute: onnx.AttributeProto, schema: OpSchema) -> onnx.AttributeProto:
    wanted = schema.attributes[attribute.name].type
    if attribute.type == attribute.INT and wanted == OpSchema.AttrType.FLOAT:
        return onnx.helper.make_attribute(attribute.name, float(attribute.i))
    return attribute


def _with_allowed_types(inputs: Inputs, schema: OpSchema) -> Inputs:
    """Give the inputs that must share a type the widest among theirs, or else an allowed one."""
    typed: list[ValueInfo | None] = []
    for port, value in enumerate(inputs):
        if value is None or value.bits is None:
            typed.append(value)
            continue
        formal = _formal(schema.inputs, port)
        widest = _widest(inputs, schema, formal.type_str) or value.element
        choices = (widest, onnx.TensorProto.FLOAT, onnx.TensorProto.INT64, *TYPE_NAMES)
        allowed = (
            each for each in choices if f"tensor({TYPE_NAMES[each].lower()})" in formal.types
        )
        element = next(allowed, value.element)
        data = value.data
        if data is not None:
            data = data.astype(onnx.helper.tensor_dtype_to_np_dtype(element))
        typed.append(replace(value, element=element, data=data))
    return typed


def with_own_types(
    outputs: Sequence[ValueInfo], inputs: Inputs, schema: OpSchema
) -> list[ValueInfo]:
    """Undo `standard_readings`: an output that shares its type with inputs gets their widest.

    A sum of products of narrow integers gets 32 bits, as in the standard's `MatMulInteger`.
    """
    typed = []
    for port, value in enumerate(outputs):
        element = _widest(inputs, schema, _formal(schema.outputs, port).type_str) or value.element
        if schema.name in _PRODUCTS and TYPE_NAMES[element].lstrip("U") in _NARROW_INTEGERS:
            element = onnx.TensorProto.INT32
        same = element == value.element
        typed.append(value if same else replace(value, element=element, data=None))
    return typed


def _formal(formals: Sequence[OpSchema.FormalParameter], port: int) -> OpSchema.FormalParameter:
    return formals[min(port, len(formals) - 1)]  # the last may be variadic


def _widest(inputs: Inputs, schema: OpSchema, type_name: str) -> int | None:
    alike = [
        value
        for port, value in enumerate(inputs)
        if value and _formal(schema.inputs, port).type_str == type_name
    ]
    return max(alike, key=lambda value: value.bits or 0).element if alike else None
