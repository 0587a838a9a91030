"""Finds the views, in-place operators and concatenations of a model, for `--in-place`."""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import replace

from memplan.frontends.onnx.bodies import OnnxNode
from memplan.frontends.onnx.operators import BINARY, RESHAPES, UNARY, VARIADIC
from memplan.frontends.onnx.values import ValueInfo
from memplan.graph.items import Alias, Step
from memplan.graph.sizes import element_count


def with_aliases(step: Step, node: OnnxNode, values: Mapping[str, ValueInfo]) -> Step:
    """Add the aliases that the operator allows. The planner decides which of them are safe."""
    # Dropout with a mask and BatchNormalization with statistics are training steps.
    if len(step.outputs) != 1 or not node.inputs or node.attributes.get("training_mode"):
        return step
    (output,) = step.outputs
    if node.op == "Concat":
        return replace(step, parts=_parts(node, output, values))
    if node.op in BINARY or (node.op in VARIADIC and len(node.inputs) <= 2):
        candidates = node.inputs
    elif node.op in UNARY or node.op in RESHAPES:
        candidates = node.inputs[:1]
    else:
        return step
    aliases = tuple(
        Alias(output, each)
        for each in dict.fromkeys(candidates)
        if each and _element_for_element(values[each], values[output])
    )
    return replace(step, views=aliases) if node.op in RESHAPES else replace(step, in_place=aliases)


def _is_plain(value: ValueInfo) -> bool:
    return value.exact and value.most is None and not value.precomputed


def _element_for_element(source: ValueInfo, result: ValueInfo) -> bool:
    """Tell whether the two tensors have as many elements, of the same width."""
    return (
        _is_plain(source)
        and _is_plain(result)
        and source.bits == result.bits
        and element_count(source.numbers or ()) == element_count(result.numbers or ())
    )


def _parts(node: OnnxNode, output: str, values: Mapping[str, ValueInfo]) -> tuple[Alias, ...]:
    result = values[output]
    if not _is_plain(result) or not all(each and values[each].exact for each in node.inputs):
        return ()
    bits = result.bits or 0
    if bits % 8 or element_count((result.numbers or ())[: node.attributes["axis"]]) != 1:
        return ()  # the inputs are interleaved
    parts: dict[str, Alias] = {}
    offset = 0
    for each in node.inputs:
        if _is_plain(values[each]):
            parts.setdefault(each, Alias(output, each, offset))
        offset += element_count(values[each].numbers or ()) * bits // 8
    return tuple(parts.values())
