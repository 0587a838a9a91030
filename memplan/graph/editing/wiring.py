"""The rules by which steps may make, use and read tensors."""

from __future__ import annotations

from collections.abc import Container, Mapping, MutableMapping

import numpy as np

from memplan.core.problem import NONE, Ints
from memplan.graph.alias_kinds import VIEW
from memplan.graph.editing.item_checks import ItemError
from memplan.graph.items import Step, Tensor
from memplan.graph.numbering import Numbering


def is_sound(graph: Numbering) -> bool:
    """Whether a graph keeps every rule below, and its aliases name what their steps use.

    This is quick on a large graph. The other functions say what is wrong if it does not.
    """
    named = (graph.inputs, graph.outputs, graph.scratch, graph.after, graph.updates)
    if any((each.item == NONE).any() for each in named):
        return False
    count = len(graph.source)
    is_scratch = np.bincount(graph.scratch.item, minlength=count)
    times_made = np.bincount(graph.outputs.item, minlength=count) + is_scratch
    return bool(
        (times_made == ~(graph.source | graph.constant)).all()
        and not is_scratch[graph.retain].any()
        and not is_scratch[graph.inputs.item].any()
        and _are_read(graph, *graph.updates)
        and _aliases_are_sound(graph)
    )


def _aliases_are_sound(graph: Numbering) -> bool:
    step, output, source, _ = map(np.concatenate, zip(*graph.aliases.values(), strict=True))
    if not len(step):
        return True
    return bool(
        ((output != NONE) & (source != NONE) & (graph.maker[output] == step)).all()
        and _are_read(graph, step, source)
        and (np.bincount(output)[graph.aliases[VIEW].output] == 1).all()
    )


def _are_read(graph: Numbering, step: Ints, tensor: Ints) -> bool:
    if not len(step):
        return True
    width = len(graph.maker)
    reads = np.sort(np.append(graph.inputs.step * width + graph.inputs.item, 2**62))
    wanted = step * width + tensor
    return bool((reads[np.searchsorted(reads, wanted)] == wanted).all())


def claim_tensors(
    step: Step, tensors: Mapping[str, Tensor], owners: MutableMapping[str, Step]
) -> None:
    """Enter the step in `owners` for its outputs and its scratch, if it may have them."""
    for tensor_id in step.outputs:
        tensor = tensors.get(tensor_id)
        if tensor is None:
            raise ItemError("OutputProducer", step, f"makes the unknown tensor {tensor_id!r}")
        if tensor.source or tensor.constant:
            kind = "constant" if tensor.constant else "source"
            raise ItemError("OutputProducer", step, f"makes {tensor_id!r}, which is a {kind}")
        owner = owners.get(tensor_id)
        if owner is not None and tensor_id in owner.outputs:
            fault = f"makes {tensor_id!r}, which step {owner.id!r} already makes"
            raise ItemError("OutputProducer", step, fault)
        if owner is not None:
            fault = f"makes {tensor_id!r}, which is scratch of step {owner.id!r}"
            raise ItemError("Scratch", step, fault)
        owners[tensor_id] = step
    for tensor_id in step.scratch:
        tensor, owner = tensors.get(tensor_id), owners.get(tensor_id)
        if tensor is None:
            fault = "there is no such tensor"
        elif tensor.source or tensor.retain or tensor.constant:
            fault = "scratch cannot be a source, retained or constant"
        elif owner is not None:
            use = "makes it" if tensor_id in owner.outputs else "already has it as scratch"
            fault = f"step {owner.id!r} {use}"
        else:
            owners[tensor_id] = step
            continue
        raise ItemError("Scratch", step, f"has {tensor_id!r} as scratch, but {fault}")


def check_references(
    step: Step, tensors: Container[str], steps: Container[str], owners: Mapping[str, Step]
) -> None:
    """Check that the step's inputs exist and are not scratch, and that those it follows exist."""
    for tensor_id in step.inputs:
        owner = owners.get(tensor_id)
        if tensor_id not in tensors:
            raise ItemError("UnavailableInput", step, f"reads the unknown tensor {tensor_id!r}")
        if owner is not None and tensor_id in owner.scratch:
            fault = f"reads {tensor_id!r}, which is scratch of step {owner.id!r}"
            raise ItemError("UnavailableInput", step, fault)
    for earlier in step.after:
        if earlier not in steps:
            raise ItemError("StepId", step, f"must run after the unknown step {earlier!r}")


def check_all_made(
    tensors: Mapping[str, Tensor], steps: Mapping[str, Step], owners: Container[str]
) -> None:
    """Check that each tensor is made, or is a source or a constant. Edits may leave this open."""
    unmade = {
        tensor.id: tensor
        for tensor in tensors.values()
        if not (tensor.id in owners or tensor.source or tensor.constant)
    }
    if not unmade:
        return
    advice = "mark it as a source or a constant, or let a step make it"
    for step in steps.values():
        for tensor_id in step.inputs:
            if tensor_id in unmade:
                fault = f"reads {tensor_id!r}, which no step makes; {advice}"
                raise ItemError("UnavailableInput", step, fault)
    raise ItemError("UnscheduledTensor", next(iter(unmade.values())), f"is never made; {advice}")
