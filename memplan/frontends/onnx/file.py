"""Parses an ONNX file, checks it against the limits, and inlines its functions."""

from __future__ import annotations

import copy
import graphlib
import shlex
from collections.abc import Iterator
from typing import Any, TypeVar

import onnx
import onnx.inliner
from google.protobuf.message import DecodeError  # type: ignore[import-untyped,unused-ignore]

from memplan.core.errors import MemplanError
from memplan.core.limits import MAX_ITEMS, MAX_TEXT_BYTES
from memplan.core.units import quote
from memplan.io.signatures import kind_of_file

LIBRARY_ERRORS = (
    onnx.checker.ValidationError,
    onnx.shape_inference.InferenceError,
    onnx.defs.SchemaError,
    ArithmeticError,
    LookupError,
    RuntimeError,
    TypeError,
    ValueError,
)
"""What `onnx` raises for a model that makes no sense, its C++ exceptions included."""

_DEEPEST_CALL = 64

_FunctionKey = tuple[str, str, str]
Nested = TypeVar("Nested", onnx.GraphProto, onnx.FunctionProto)


def malformed(place: str, fault: str) -> MemplanError:
    return MemplanError("Model", f"{place}: {fault}")


def first_line(error: Exception) -> str:
    return str(error).strip().partition("\n")[0][:300]


def flag(option: str, name: str, value: str) -> str:
    """Spell a flag for a message, so that it can be pasted into a shell."""
    argument = f"{name}={value}"
    return f"{option} {shlex.quote(argument) if argument.isprintable() else quote(argument)}"


def parse_model(data: bytes, place: str) -> onnx.ModelProto:
    try:
        model = onnx.load_model_from_string(data)
    except (DecodeError, UnicodeDecodeError):
        model = onnx.ModelProto()
    if not model.HasField("graph"):
        if kind := kind_of_file(data):
            raise malformed(place, f"not an ONNX model: it is {kind}")
        raise malformed(place, "the file is cut off, damaged or not an ONNX model")
    if not model.opset_import and model.ir_version >= 3:
        raise malformed(place, "it lists no operator set: the file is cut off or damaged")
    _check_expansion(model, place)
    if not model.functions:
        return model
    try:
        return onnx.inliner.inline_local_functions(_with_bound_attributes(model))
    except (DecodeError, *LIBRARY_ERRORS) as error:
        raise malformed(place, f"its functions cannot be inlined: {first_line(error)}") from None


def subgraphs(node: onnx.NodeProto) -> Iterator[tuple[str, onnx.GraphProto]]:
    for attribute in node.attribute:
        if attribute.HasField("g"):
            yield attribute.name, attribute.g
        for index, graph in enumerate(attribute.graphs):
            yield f"{attribute.name}.{index}", graph


def graphs_in(graph: Nested) -> Iterator[Nested | onnx.GraphProto]:
    """Yield a graph or a function, then each graph inside it."""
    yield graph
    for node in graph.node:
        for _, inner in subgraphs(node):
            yield from graphs_in(inner)


def _with_bound_attributes(model: onnx.ModelProto) -> onnx.ModelProto:
    """Give each call a copy of its function with the attributes filled in.

    onnx's inliner would drop their default values, and skip a function of another operator set.
    """
    functions = {(each.domain, each.name, each.overload): each for each in model.functions}
    opsets = {
        each.domain: each for owner in (*model.functions, model) for each in owner.opset_import
    }
    copies: dict[tuple[object, ...], onnx.FunctionProto] = {}

    def bind(body: onnx.GraphProto | onnx.FunctionProto, given: dict[str, Any]) -> None:
        for node in (node for each in graphs_in(body) for node in each.node):
            for attribute in [each for each in node.attribute if each.ref_attr_name]:
                if value := given.get(attribute.ref_attr_name):
                    name = attribute.name
                    attribute.CopyFrom(value)
                    attribute.name = name
                else:
                    node.attribute.remove(attribute)
            if function := functions.get((node.domain, node.op_type, node.overload)):
                node.overload = copy_of(function, node).overload

    def copy_of(function: onnx.FunctionProto, call: onnx.NodeProto) -> onnx.FunctionProto:
        key = (id(function), *(each.SerializeToString() for each in call.attribute))
        if key not in copies:
            copies[key] = bound = copy.deepcopy(function)
            bound.overload = str(len(copies))
            del bound.opset_import[:]
            bound.opset_import.extend(opsets.values())
            bind(bound, {each.name: each for each in (*function.attribute_proto, *call.attribute)})
        return copies[key]

    bind(model.graph, {})
    imports = copy.deepcopy(list(opsets.values()))
    del model.functions[:], model.opset_import[:]
    model.functions.extend(copies.values())
    model.opset_import.extend(imports)
    return model


def _check_expansion(model: onnx.ModelProto, place: str) -> None:
    """Refuse a model that is too large once inlined: nested calls can make billions of steps."""
    functions = {(each.domain, each.name, each.overload): each for each in model.functions}
    if len(functions) < len(model.functions):
        raise malformed(place, "two of its functions have the same name")

    def calls(graph: onnx.GraphProto | onnx.FunctionProto) -> list[_FunctionKey | None]:
        found: list[_FunctionKey | None] = []
        for node in (node for each in graphs_in(graph) for node in each.node):
            key = (node.domain, node.op_type, node.overload)
            if key in functions and any(subgraphs(node)):
                raise malformed(place, f"passing a graph to {node.op_type!r} is not supported")
            found.append(key if key in functions else None)
        return found

    callees = {key: calls(function) for key, function in functions.items()}
    try:
        order = list(graphlib.TopologicalSorter(callees).static_order())
    except graphlib.CycleError as error:
        raise MemplanError(
            "Cycle", f"{place}: the function {error.args[1][0][1]!r} calls itself"
        ) from None
    steps: dict[_FunctionKey | None, int] = {None: 1}
    size: dict[_FunctionKey | None, int] = {None: 0}
    depth: dict[_FunctionKey | None, int] = {None: 0}
    for key in filter(None, order):
        steps[key] = 1 + sum(steps[callee] for callee in callees[key])
        size[key] = functions[key].ByteSize() + sum(size[callee] for callee in callees[key])
        depth[key] = 1 + max((depth[callee] for callee in callees[key]), default=0)
        if depth[key] > _DEEPEST_CALL:
            raise MemplanError("GraphLimit", f"{place}: calls nest over {_DEEPEST_CALL} deep")
    listed = len(model.graph.node)
    top = calls(model.graph) if listed <= MAX_ITEMS else []
    if max(listed, sum(steps[callee] for callee in top)) > MAX_ITEMS:
        raise MemplanError("GraphLimit", f"{place}: it has more than {MAX_ITEMS:,} steps")
    if sum(size[callee] for callee in top) > MAX_TEXT_BYTES:
        raise MemplanError("GraphLimit", f"{place}: its functions expand to more than 1 GiB")
