"""Applying shape rules to the steps of a graph."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from dataclasses import replace

from memplan.core.graph import Step, Tensor
from memplan.graph.editing.editor import Draft, Editor, extent
from memplan.graph.editing.item_checks import ItemError, check_tensor
from memplan.graph.editing.order import sorted_steps
from memplan.graph.shapes import ShapeRule, find_rule
from memplan.graph.shapes.arguments import Output


def _listed(tensors: Sequence[Tensor]) -> str:
    return ", ".join(f"{each.id!r} {list(each.shape or ())}" for each in tensors) or "none"


def why_not_inferred(step: Step, inputs: Sequence[Tensor]) -> str | None:
    if step.op is None:
        return "it has no op"
    if find_rule(step.op) is None:
        return f"there is no shape rule for {step.op!r}"
    shapeless = [tensor.id for tensor in inputs if tensor.shape is None]
    return f"its input {shapeless[0]!r} has no shape" if shapeless else None


def rule_outputs(step: Step, inputs: Sequence[Tensor]) -> list[Output]:
    """The shape and dtype of each output. The attribute `dtype` overrides the rule's."""
    rule, obstacle = find_rule(step.op), why_not_inferred(step, inputs)
    if rule is None or obstacle:
        fault = f"needs its outputs given with their sizes, since {obstacle}"
        raise ItemError("UnknownShape", step, fault)
    outputs = apply_rule(rule, step, inputs)
    return [(shape, step.attributes.get("dtype", dtype)) for shape, dtype in outputs]


def apply_rule(rule: ShapeRule, step: Step, inputs: Sequence[Tensor]) -> list[Output]:
    try:
        outputs = rule(inputs, step.attributes)
    except ValueError as error:
        fault = f"({step.op}) does not fit its inputs, {_listed(inputs)}: {error}"
        raise ItemError("ShapeMismatch", step, fault) from error
    match outputs:
        case [*pairs] if all(map(_is_output, pairs)):
            return [(tuple(shape), dtype) for shape, dtype in pairs]
    fault = f"has a shape rule that gave {outputs!r:.80}, not a list of (shape, dtype)"
    raise ItemError("ShapeRule", step, fault)


def _is_output(output: object) -> bool:
    match output:
        case [[*_], str() | None]:
            return True
    return False


def with_shape(tensor: Tensor, step: Step, output: Output) -> Tensor:
    """`bytes` and `strides` spoke of the old shape, so a new one drops them."""
    shape, dtype = output
    if dtype is None:
        fault = f"({step.op}) needs the attribute 'dtype', as that of {tensor.id!r} does not follow"
        raise ItemError("UnknownShape", step, fault)
    if (tensor.shape, tensor.dtype) == (shape, dtype):
        return tensor
    return replace(tensor, shape=tuple(shape), dtype=dtype, bytes=None, strides=None)


def infer_shapes(editor: Editor, shapes: Mapping[str, Sequence[int | str]] | None) -> list[str]:
    """Set these shapes and follow them downstream; with `None`, go over every step."""
    draft = editor.draft()
    before = dict(editor.reshaped)
    for tensor_id, shape in (shapes or {}).items():
        old = draft.tensor(tensor_id)
        new = replace(old, shape=shape, bytes=None, strides=None)  # type: ignore[arg-type]
        check_tensor(new)
        before.setdefault(tensor_id, old)
        draft.tensors[tensor_id] = old if new.shape == old.shape else new
    stated = set(before)
    everything = shapes is None
    steps = list(editor.store.steps.values()) if everything else _downstream(editor, stated)
    for step in sorted_steps(steps, editor.owners):
        changed = [
            each
            for each in step.inputs
            if each in before and extent(before[each]) != extent(draft.tensors[each])
        ]
        if changed or everything:
            _infer_step(draft, step, changed, before, stated)
    old_tensors = editor.store.tensors
    updated = [each.id for each in draft.tensors.written() if each != old_tensors[each.id]]
    editor.apply(draft)
    editor.reshaped.clear()
    return updated


def _downstream(editor: Editor, tensor_ids: set[str]) -> list[Step]:
    found: set[str] = set()
    waiting = list(tensor_ids)
    while waiting:
        for step in editor.readers(waiting.pop()):
            if step.id not in found:
                found.add(step.id)
                waiting += step.outputs
    return editor.in_order(found)


def _infer_step(
    draft: Draft, step: Step, changed: list[str], before: dict[str, Tensor], stated: set[str]
) -> None:
    inputs = [draft.tensors[each] for each in step.inputs]
    obstacle = why_not_inferred(step, inputs)
    outputs = [] if obstacle else rule_outputs(step, inputs)
    for tensor_id in step.outputs[len(outputs) :]:
        if changed and tensor_id not in stated:
            fault = (
                f"reads {changed[0]!r}, which changed, but the shape of {tensor_id!r} cannot "
                f"follow, since {obstacle or 'its rule gives fewer outputs'}; state that shape too"
            )
            raise ItemError("UnknownShape", step, fault)
    # An output keeps the dtype that it was given, unless it had that of an input which changed.
    retyped = {
        before[each].dtype for each in changed if before[each].dtype != draft.tensors[each].dtype
    }
    for tensor_id, (shape, dtype) in zip(step.outputs, outputs, strict=False):
        old = draft.tensors[tensor_id]
        follows = old.dtype is None or "dtype" in step.attributes or old.dtype in retyped
        if old.shape is None and old.bytes is not None and not changed:
            continue
        new = with_shape(old, step, (shape, (dtype or old.dtype) if follows else old.dtype))
        if new is not old:
            before.setdefault(tensor_id, old)
            draft.tensors[tensor_id] = new
    if changed:
        _drop_stale_offsets(draft, step)


def _drop_stale_offsets(draft: Draft, step: Step) -> None:
    for view in step.views:
        if view.offset:
            fault = (
                f"has {view.output!r} as a view at offset {view.offset}, which a new shape may "
                "move; remove the view first, and add it again afterwards"
            )
            raise ItemError("Alias", step, fault)
    if step.parts:
        draft.steps[step.id] = replace(step, parts=())
