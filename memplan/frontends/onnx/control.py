"""Infers the outputs of If, Loop and Scan from their bodies."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from dataclasses import replace

import onnx

from memplan.core.errors import MemplanError
from memplan.frontends.onnx.bodies import Body, OnnxNode
from memplan.frontends.onnx.values import (
    UNNAMED,
    Dimension,
    Inputs,
    Open,
    Origin,
    ValueInfo,
    common,
    larger,
    upper_bound,
)

RunBody = Callable[[Body, Sequence[ValueInfo]], list[ValueInfo]]
LeaveOut = Callable[[Body, str, "CannotRunError"], None]


class CannotRunError(MemplanError):
    """A standard node cannot run on inputs of these shapes."""

    cause = ""  # the message without the file's name and the advice


def run_if(node: OnnxNode, inputs: Inputs, run: RunBody, leave_out: LeaveOut) -> list[ValueInfo]:
    (condition,) = _required(inputs)
    branches = [_body(node, "else_branch"), _body(node, "then_branch")]
    if condition.data is not None and not condition.defaults:
        # The other branch need not even make sense for these shapes.
        return run(branches[bool(condition.data.item())], [])
    results = []
    for index, branch in enumerate(branches):
        try:
            results.append(run(branch, []))
        except CannotRunError as error:
            if index and not results:
                raise
            leave_out(branch, f"the {('else', 'then')[index]} branch of {node}", error)
    if len(results) == 1:
        return results[0]
    origin = Origin("data", f"its size depends on the branch that {node} takes")
    return [_either(first, second, origin) for first, second in zip(*results, strict=True)]


def run_loop(node: OnnxNode, inputs: Inputs, run: RunBody) -> list[ValueInfo]:
    limit, condition, *rest = inputs
    body, carried = _body(node, "body"), _required(rest)
    counter = ValueInfo(onnx.TensorProto.INT64, ())
    flag = ValueInfo(onnx.TensorProto.BOOL, (condition and condition.numbers) or ())
    again = flag

    def iteration(state: Sequence[ValueInfo]) -> list[ValueInfo]:
        nonlocal again
        again, *results = run(body, [counter, flag, *state])
        return results

    finals, results = _iterate(node, carried, iteration)
    trips: Dimension = UNNAMED
    if limit is not None and limit.data is not None:
        trips = max(0, int(limit.data.item()))
        goes_on = _is_true(again) or _hands_condition_on(body)
        if not (goes_on and (condition is None or _is_true(condition))):
            trips = Open("", most=trips)
    origin = Origin("data", f"its size depends on how often {node} runs")
    return finals + [_stacked(each, 0, trips, origin) for each in results[len(finals) :]]


def run_scan(node: OnnxNode, inputs: Inputs, run: RunBody) -> list[ValueInfo]:
    given = _required(inputs)
    count = node.attributes["num_scan_inputs"]
    if not 0 < count <= len(given):
        raise ValueError("num_scan_inputs does not fit its inputs")
    axes = node.attributes.get("scan_input_axes", [0] * count)
    slices, lengths = zip(*map(_sliced, given[-count:], axes), strict=True)
    trips = min(lengths, key=lambda length: isinstance(length, Open))
    body = _body(node, "body")
    finals, results = _iterate(node, given[:-count], lambda state: run(body, [*state, *slices]))
    scanned = results[len(finals) :]
    axes = node.attributes.get("scan_output_axes", [0] * len(scanned))
    origin = next((each.origin for each in given if each.origin), None)
    return finals + [
        _stacked(each, axis, trips, origin) for each, axis in zip(scanned, axes, strict=True)
    ]


def _iterate(
    node: OnnxNode,
    initial: Sequence[ValueInfo],
    run: Callable[[Sequence[ValueInfo]], list[ValueInfo]],
) -> tuple[list[ValueInfo], list[ValueInfo]]:
    """Return the final state and the body's outputs. A dimension that changes becomes open."""
    origin = Origin("data", f"its size changes as {node} runs")
    state = [common(each, each) for each in initial]
    while True:
        results = run(state)
        if len(results) < len(state):
            raise ValueError("its body has too few outputs")
        widened = list(map(common, state, results))
        if all(map(_alike, state, widened)):
            return [_either(*pair, origin) for pair in zip(initial, results, strict=False)], results
        state = [each if each.exact else replace(each, origin=origin) for each in widened]


def _alike(first: ValueInfo, second: ValueInfo) -> bool:
    def facts(value: ValueInfo) -> object:
        bounds = [upper_bound(each) for each in value.shape or ()]
        return value.element, value.shape, bounds, value.container

    return facts(first) == facts(second)


def _either(first: ValueInfo, second: ValueInfo, origin: Origin) -> ValueInfo:
    value = common(first, second)
    if value.exact:
        return value
    return replace(value, most=larger(first.bytes, second.bytes), origin=value.origin or origin)


def _sliced(value: ValueInfo, axis: int) -> tuple[ValueInfo, Dimension]:
    if value.shape is None:
        return ValueInfo(value.element, origin=value.origin), UNNAMED
    shape = list(value.shape)
    length = shape.pop(axis)
    return ValueInfo(value.element, tuple(shape), origin=value.origin), length


def _stacked(value: ValueInfo, axis: int, trips: Dimension, origin: Origin | None) -> ValueInfo:
    shape = None
    if value.shape is not None:
        at = range(len(value.shape) + 1)[axis]
        shape = (*value.shape[:at], trips, *value.shape[at:])
    stack = ValueInfo(value.element, shape)
    if stack.exact:
        return stack
    count = upper_bound(trips)
    most = None if count is None or value.bytes is None else count * value.bytes
    return replace(stack, most=most, origin=value.origin or origin)


def _is_true(value: ValueInfo) -> bool:
    return value.data is not None and bool(value.data.item())


def _hands_condition_on(body: Body) -> bool:
    condition = body.outputs[0]
    for node in reversed(body.nodes):
        if node.op == "Identity" and node.outputs == (condition,):
            condition = node.inputs[0]
    return condition == body.inputs[1]


def _body(node: OnnxNode, name: str) -> Body:
    if name not in node.bodies:
        raise ValueError(f"it has no {name}")
    return node.bodies[name]


def _required(inputs: Inputs) -> list[ValueInfo]:
    if None in inputs:
        raise ValueError("one of its inputs is missing")
    return list(filter(None, inputs))
