"""Applying shape rules to the steps of a graph."""

from __future__ import annotations

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import replace

from memplan.graph.editing.attributes import attributes_key
from memplan.graph.editing.editor import Edit, Editor, extent
from memplan.graph.editing.item_checks import ItemError, check_tensor
from memplan.graph.editing.order import sorted_steps
from memplan.graph.editing.rewiring import without_distances
from memplan.graph.editing.store import ItemStore, RuleInputs
from memplan.graph.items import Step, Tensor
from memplan.graph.reach import reachable
from memplan.graph.shapes import ShapeRule, find_rule
from memplan.graph.shapes.arguments import Output
from memplan.graph.sizes import known_dtype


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
    """The tensor with this shape and dtype. If they are new, its `bytes` and `strides` go."""
    shape, dtype = output
    if dtype is None:
        fault = f"({step.op}) needs the attribute 'dtype', as that of {tensor.id!r} does not follow"
        raise ItemError("UnknownShape", step, fault)
    if (tensor.shape, tensor.dtype) == (shape, dtype):
        return tensor
    return replace(tensor, shape=tuple(shape), dtype=dtype, bytes=None, strides=None)


def infer_shapes(editor: Editor, shapes: Mapping[str, Sequence[int | str]] | None) -> list[str]:
    """Set these shapes, and follow them and earlier edits downstream. `None` visits every step."""
    store = editor.store
    with editor.edit() as draft:
        for tensor_id, shape in (shapes or {}).items():
            old = draft.tensor(tensor_id)
            new = replace(old, shape=shape, bytes=None, strides=None)  # type: ignore[arg-type]
            check_tensor(new)
            draft.tensors[tensor_id] = old if new.shape == old.shape else new
        stated = store.resized.union(shapes or ())
        steps = list(store.steps.values()) if shapes is None else _downstream(editor, shapes)
        for step in sorted_steps(steps, editor.owners):
            _infer_step(draft, store, step, stated, always=shapes is None)
        updated = [each.id for each in draft.tensors.written() if each != store.tensors[each.id]]
    store.made_by = {k: call for k, call in store.made_by.items() if k not in editor.owners}
    store.resized.clear()
    return updated


def _downstream(editor: Editor, tensor_ids: Iterable[str]) -> list[Step]:
    """The steps that these tensors, or the edits since the last inference, may affect."""
    steps, owners = editor.store.steps, editor.owners

    def readers(tensors: Iterable[str]) -> list[str]:
        return [step.id for each in tensors for step in editor.readers(each)]

    starts = readers(tensor_ids) + [owners[t].id for t in editor.store.made_by if t in owners]
    return editor.in_order(reachable(starts, lambda step: readers(steps[step].outputs)))


def _infer_step(
    draft: Edit, store: ItemStore, step: Step, stated: set[str], *, always: bool
) -> None:
    now, usual = (
        RuleInputs(step, tuple(draft.tensors[each] for each in step.inputs)),
        store.call(step),
    )
    earlier = {each: store.made_by.get(each, usual) for each in step.outputs}
    changes = {each: _changed_inputs(call, now) for each, call in earlier.items()}
    if not always and all(changed == [] for changed in changes.values()):
        return
    obstacle = why_not_inferred(step, now.inputs)
    outputs = [] if obstacle else rule_outputs(step, now.inputs)
    for tensor_id in step.outputs[len(outputs) :]:
        if (changed := changes[tensor_id]) and tensor_id not in stated:
            fault = (
                f"reads {changed[0]!r}, which changed, but the shape of {tensor_id!r} cannot "
                f"follow, since {obstacle or 'its rule gives fewer outputs'}; state that shape too"
            )
            raise ItemError("UnknownShape", step, fault)
    for tensor_id, (shape, dtype) in zip(step.outputs, outputs, strict=False):
        old, changed_call = draft.tensors[tensor_id], changes[tensor_id] != []
        if old.shape is None and old.bytes is not None and not changed_call:
            continue
        follows = old.dtype is None or "dtype" in step.attributes
        follows = follows or (changed_call and _has_inferred_dtype(old, earlier[tensor_id]))
        new = with_shape(old, step, (shape, (dtype or old.dtype) if follows else old.dtype))
        if new is not old:
            draft.tensors[tensor_id] = new
    reshaped = (each for each in step.outputs if store.tensors[each].shape is not None)
    if any(changes.values()) or any(draft.tensors[t] != store.tensors[t] for t in reshaped):
        _drop_stale_offsets(draft, step)


def _changed_inputs(old: RuleInputs, new: RuleInputs) -> list[str] | None:
    """The inputs whose shape or type differs, or None if the operation itself is another."""
    if len(old.inputs) != len(new.inputs) or not (
        old.step is new.step
        or (old.step.op, attributes_key(old.step)) == (new.step.op, attributes_key(new.step))
    ):
        return None
    pairs = zip(old.inputs, new.inputs, strict=True)
    return [two.id for one, two in pairs if extent(one) != extent(two)]


def _has_inferred_dtype(tensor: Tensor, made_by: RuleInputs) -> bool:
    """Whether its dtype came from its step. If not, the user chose it, and it stays."""
    try:
        inferred = dict(zip(made_by.step.outputs, rule_outputs(*made_by), strict=False))
        candidates = [inferred[tensor.id][1]] if tensor.id in inferred else []
    except ItemError:
        candidates = [each.dtype for each in made_by.inputs]
    return known_dtype(tensor.dtype or "") in [known_dtype(each or "") for each in candidates]


def _drop_stale_offsets(draft: Edit, step: Step) -> None:
    for view in step.views:
        if view.offset:
            fault = (
                f"has {view.output!r} as a view at offset {view.offset}, which a new shape may "
                "move; remove the view first, and add it again afterwards"
            )
            raise ItemError("Alias", step, fault)
    if step.aliases:
        draft.steps[step.id] = without_distances(step)
