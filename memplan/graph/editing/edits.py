"""Adding, copying and removing tensors and steps. Each function is one edit."""

from __future__ import annotations

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import replace
from typing import Any

from memplan.graph.alias_kinds import PART
from memplan.graph.editing.attributes import plain_attributes
from memplan.graph.editing.editor import Edit, Editor
from memplan.graph.editing.inference import rule_outputs, why_not_inferred, with_shape
from memplan.graph.editing.item_checks import ItemError, check_fields
from memplan.graph.editing.order import prerequisites
from memplan.graph.editing.rewiring import rewired
from memplan.graph.editing.store import free_id
from memplan.graph.editing.wiring import check_references
from memplan.graph.items import Step, Tensor
from memplan.graph.reach import reachable


def add_tensor(editor: Editor, tensor_id: str, size: int | None, fields: Mapping[str, Any]) -> str:
    with editor.edit() as draft:
        draft.add(Tensor(tensor_id, size, **fields))
    return tensor_id


def add_step(
    editor: Editor,
    step_id: str,
    inputs: Sequence[str],
    outputs: Sequence[str | Tensor] | None,
    scratch: Sequence[str | Tensor],
    fields: Mapping[str, Any],
) -> tuple[str, ...]:
    with editor.edit() as draft:
        given = () if outputs is None else _added(draft, outputs)
        step = Step(step_id, inputs, given, _added(draft, scratch), **fields)  # type: ignore[arg-type]
        if "attributes" in fields:
            step = replace(step, attributes=plain_attributes(step))
        check_fields(step)
        check_references(step, draft.tensors, draft.steps, editor.owners)
        if outputs is None or not all(_has_size(draft, each) for each in step.outputs):
            step = _with_inferred_outputs(draft, step, named=outputs is not None)
        draft.add(step)
    return step.outputs


def _added(draft: Edit, entries: Any) -> Any:
    """The ids of these entries, once those that are tensors have been added."""
    if isinstance(entries, str) or not isinstance(entries, Iterable):
        return entries
    return tuple(draft.add(each) if isinstance(each, Tensor) else each for each in entries)


def _has_size(draft: Edit, tensor_id: str) -> bool:
    tensor = draft.tensors.get(tensor_id)
    return tensor is not None and (tensor.bytes is not None or tensor.shape is not None)


def _with_inferred_outputs(draft: Edit, step: Step, *, named: bool) -> Step:
    inputs = [draft.tensors[each] for each in step.inputs]
    if named and (obstacle := why_not_inferred(step, inputs)):
        for tensor_id in step.outputs:
            if tensor_id not in draft.tensors:
                fault = f"makes the unknown tensor {tensor_id!r}, and {obstacle}; add it first"
                raise ItemError("OutputProducer", step, fault)
        return step
    outputs = rule_outputs(step, inputs)
    if not named:
        names = [step.id] if len(outputs) == 1 else [f"{step.id}:{n}" for n in range(len(outputs))]
        step = replace(step, outputs=tuple(free_id(name, draft.tensors) for name in names))
    for port, tensor_id in enumerate(step.outputs):
        if _has_size(draft, tensor_id):
            continue
        if port >= len(outputs):
            fault = f"({step.op}) has {len(outputs)} outputs, so {tensor_id!r} is one too many"
            raise ItemError("ShapeMismatch", step, fault)
        tensor = draft.tensors.get(tensor_id) or Tensor(tensor_id)
        shape, dtype = outputs[port]
        draft.tensors[tensor_id] = with_shape(tensor, step, (shape, tensor.dtype or dtype))
    return step


def update_tensor(editor: Editor, tensor_id: str, fields: Mapping[str, Any]) -> None:
    with editor.edit() as draft:
        old = draft.tensor(tensor_id)
        _refuse_new_id(old, fields)
        new = replace(old, **fields)
        if new.shape is not None and (new.shape, new.dtype) != (old.shape, old.dtype):
            strides = old.strides if new.shape == old.shape else None
            new = replace(replace(old, bytes=None, strides=strides), **fields)
        draft.tensors[tensor_id] = new


def update_step(editor: Editor, step_id: str, fields: Mapping[str, Any]) -> None:
    with editor.edit() as draft:
        _refuse_new_id(draft.step(step_id), fields)
        step = replace(draft.step(step_id), **fields)
        draft.steps[step_id] = replace(step, attributes=plain_attributes(step))


def _refuse_new_id(item: Tensor | Step, fields: Mapping[str, Any]) -> None:
    if "id" in fields:
        raise ItemError(f"{type(item).__name__}Id", item, "cannot change its id; clone it instead")


def remove_tensor(editor: Editor, tensor_id: str) -> None:
    with editor.edit() as draft:
        tensor = draft.tensor(tensor_id)
        if editor.is_read(tensor_id):
            fault = f"is read by step {editor.readers(tensor_id)[0].id!r}; disconnect it first"
            raise ItemError("TensorInUse", tensor, fault)
        del draft.tensors[tensor_id]
        if (owner := editor.owners.get(tensor_id)) is not None:
            outputs = tuple(each for each in owner.outputs if each != tensor_id)
            scratch = tuple(each for each in owner.scratch if each != tensor_id)
            draft.steps[owner.id] = rewired(owner, outputs=outputs, scratch=scratch)


def remove_step(editor: Editor, step_id: str) -> tuple[str, ...]:
    with editor.edit() as draft:
        step = draft.step(step_id)
        wanted = dict.fromkeys(
            each for each in step.outputs if editor.is_read(each) or draft.tensors[each].retain
        )
        del draft.steps[step_id]
        for tensor_id in (*step.outputs, *step.scratch):
            if tensor_id not in wanted:
                del draft.tensors[tensor_id]
        for follower in editor.followers(step_id):
            after = dict.fromkeys((*follower.after, *step.after))
            kept = tuple(each for each in after if each not in (step_id, follower.id))
            draft.steps[follower.id] = replace(follower, after=kept)
    return tuple(wanted)


def clone_tensor(editor: Editor, tensor_id: str, new_id: str | None) -> str:
    with editor.edit() as draft:
        tensor = draft.tensor(tensor_id)
        new_id = free_id(tensor_id, draft.tensors) if new_id is None else new_id
        draft.add(replace(tensor, id=new_id, fixed_offset=None))
    return new_id


def clone_step(editor: Editor, step_id: str, new_id: str | None) -> str:
    with editor.edit() as draft:
        step = draft.step(step_id)
        names = {}
        for tensor_id in (*step.outputs, *step.scratch):
            name = free_id(tensor_id, draft.tensors)
            copy = replace(draft.tensors[tensor_id], id=name, retain=False, fixed_offset=None)
            names[tensor_id] = draft.add(copy)
        clone = replace(
            step,
            id=free_id(step_id, draft.steps) if new_id is None else new_id,
            outputs=tuple(names[each] for each in step.outputs),
            scratch=tuple(names[each] for each in step.scratch),
            attributes=plain_attributes(step),
        ).with_aliases(
            [(k, replace(alias, output=names[alias.output])) for k, alias in step.aliases]
        )
        draft.add(clone)
        for follower in editor.followers(step_id):
            draft.steps[follower.id] = replace(follower, after=(*follower.after, clone.id))
    return clone.id


def prune(editor: Editor, keep: Iterable[str]) -> tuple[str, ...]:
    """Remove what neither `keep` nor an update of state depends on."""
    with editor.edit() as draft:
        tensors, steps, owners = editor.store.tensors, editor.store.steps, editor.owners
        used = {draft.tensor(each).id for each in keep}
        wanted = [owners[each].id for each in used if each in owners] + _state_writers(editor)
        updaters = _updaters(editor)

        def waits_for(step: Step) -> Iterable[str]:
            yield from prerequisites(step, owners)
            yield from (each for name in step.inputs for each in updaters.get(name, ()))

        wanted += [each for name in used for each in updaters.get(name, ())]
        needed = reachable(wanted, lambda step_id: waits_for(steps[step_id]))
        for step in map(steps.__getitem__, needed):
            used.update(step.inputs, step.outputs, step.scratch)
        removed = tuple(step_id for step_id in steps if step_id not in needed)
        for step_id in removed:
            del draft.steps[step_id]
        for tensor in tensors.values():
            is_input = tensor.source and not tensor.constant
            if not (tensor.id in used or tensor.retain or is_input):
                del draft.tensors[tensor.id]
    return removed


def _updaters(editor: Editor) -> dict[str, list[str]]:
    """For each tensor, the steps that update it under the name of any view of the same bytes."""
    steps = editor.store.steps
    by_name: dict[str, list[str]] = {}
    if not any(step.updates for step in steps.values()):
        return by_name
    for step in map(steps.__getitem__, editor.store.sorted_ids()):
        for name in step.updates:
            by_name.setdefault(name, []).append(step.id)
        for view in step.views:
            by_name[view.output] = by_name.setdefault(view.input, [])
    return by_name


def _state_writers(editor: Editor) -> list[str]:
    """The steps that read state or a view of it, and update it, make nothing or share its bytes."""

    def shared(step: Step, tensor_id: str) -> list[str]:
        return [a.output for kind, a in step.aliases if a.input == tensor_id and kind is not PART]

    state = reachable(
        (tensor.id for tensor in editor.store.tensors.values() if tensor.is_state),
        lambda name: (each for step in editor.readers(name) for each in shared(step, name)),
    )
    readers = ((step, name) for name in state for step in editor.readers(name))
    return [
        step.id
        for step, name in readers
        if name in step.updates or shared(step, name) or not step.outputs
    ]
