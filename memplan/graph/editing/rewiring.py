"""Edits that change which tensor is at which port."""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import replace
from numbers import Integral
from typing import Any

from memplan.core.errors import MemplanError
from memplan.graph.alias_kinds import IN_PLACE, VIEW
from memplan.graph.editing.attributes import plain_attributes
from memplan.graph.editing.editor import Editor
from memplan.graph.editing.item_checks import ItemError, check_fields
from memplan.graph.items import Step, Unconnected


def rewired(step: Step, **ports: Any) -> Step:
    """The step with other inputs or outputs, less the aliases that this may have made wrong."""
    new = replace(step, **ports)
    inputs, outputs = set(new.inputs), set(new.outputs)
    new = replace(new, updates=tuple(each for each in step.updates if each in inputs))
    new = new.with_aliases(
        [(kind, a) for kind, a in step.aliases if a.input in inputs and a.output in outputs]
    )
    return without_distances(new) if "inputs" in ports else new


def without_distances(step: Step) -> Step:
    """Drop the optional aliases whose distances were worked out for the step's old inputs."""
    return step.with_aliases([pair for pair in step.aliases if pair[0] in (VIEW, IN_PLACE)])


def _check_port(step: Step, port: object, count: int, side: str, use: str = "") -> None:
    if type(port) is bool or not isinstance(port, Integral) or not 0 <= int(port) < count:
        ports = f"0 to {count - 1}" if count else "none"
        raise ItemError("Port", step, f"has no {side} port {port!r}{use}; the choices are {ports}")


def connect(editor: Editor, step_id: str, tensor_id: str, port: int | None) -> int:
    with editor.edit() as draft:
        step = draft.step(step_id)
        port = len(step.inputs) if port is None else port
        _check_port(step, port, len(step.inputs) + 1, "input")
        inputs = (*step.inputs[:port], tensor_id, *step.inputs[port:])
        draft.steps[step_id] = rewired(step, inputs=inputs)
    return port


def disconnect(editor: Editor, step_id: str, port: int) -> str:
    with editor.edit() as draft:
        step = draft.step(step_id)
        _check_port(step, port, len(step.inputs), "input")
        inputs = step.inputs[:port] + step.inputs[port + 1 :]
        draft.steps[step_id] = rewired(step, inputs=inputs)
    return step.inputs[port]


def replace_input(editor: Editor, step_id: str, port: int, tensor_id: str) -> str:
    with editor.edit() as draft:
        step = draft.step(step_id)
        _check_port(step, port, len(step.inputs), "input")
        old = step.inputs[port]
        inputs = (*step.inputs[:port], tensor_id, *step.inputs[port + 1 :])
        if old not in inputs:
            updates = tuple(tensor_id if each == old else each for each in step.updates)
            step = replace(step, updates=updates)
            step = step.with_aliases(
                [(k, replace(a, input=tensor_id) if a.input == old else a) for k, a in step.aliases]
            )
        draft.steps[step_id] = without_distances(replace(step, inputs=inputs))
    return old


def replace_step(
    editor: Editor,
    step_id: str,
    new: Step,
    input_ports: Mapping[int, int] | None,
    output_ports: Mapping[int, int] | None,
) -> Unconnected:
    with editor.edit() as draft:
        old = draft.step(step_id)
        if not isinstance(new, Step):
            raise MemplanError("Schema", f"step {step_id!r} can be replaced only by a Step")
        check_fields(replace(new, id=step_id))
        step = replace(
            new,
            id=step_id,
            inputs=_ported(old, old.inputs, new.inputs, input_ports, "input"),
            outputs=_ported(old, old.outputs, new.outputs, output_ports, "output"),
            after=tuple(dict.fromkeys((*old.after, *new.after))),
            attributes=plain_attributes(new),
        )
        draft.steps[step_id] = step
        inputs, owned = set(step.inputs), {*step.outputs, *step.scratch}
        for tensor_id in old.scratch:
            if tensor_id not in owned:
                del draft.tensors[tensor_id]
    return Unconnected(
        inputs=tuple(each for each in dict.fromkeys(old.inputs) if each not in inputs),
        outputs=tuple(each for each in old.outputs if each not in owned),
    )


def _ported(
    step: Step,
    old: tuple[str, ...],
    own: tuple[str, ...],
    ports: Mapping[int, int] | None,
    side: str,
) -> tuple[str, ...]:
    """The old tensors at their new ports, with the new step's own in the ports between."""
    if ports is None:
        return own or old
    if not isinstance(ports, Mapping):
        raise ItemError("Port", step, f"needs a dict from old {side} ports to new ones")
    count = len(ports) + len(own)
    placed: dict[int, str] = {}
    for source, target in ports.items():
        _check_port(step, source, len(old), side)
        _check_port(step, target, count, f"new {side}", f" for {old[source]!r}")
        if target in placed:
            fault = (
                f"has both {placed[target]!r} and {old[source]!r} mapped to {side} port {target}"
            )
            raise ItemError("Port", step, fault)
        placed[target] = old[source]
    others = iter(own)
    return tuple(placed[port] if port in placed else next(others) for port in range(count))
