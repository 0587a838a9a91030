"""Applies the options that change a graph: banks, alignment, offsets, constraints and weights."""

from __future__ import annotations

import math
from collections.abc import Sequence
from dataclasses import replace
from typing import Any

from memplan.core.constraints import Match, match_constraints
from memplan.core.errors import MemplanError
from memplan.core.options import Options
from memplan.core.problem import (
    ARENA,
    Bank,
)
from memplan.core.rules import PAIR_KINDS, one_boundary
from memplan.core.shaping import shape_banks
from memplan.core.units import quote
from memplan.graph import Graph, check_graph, topological_order
from memplan.graph.flow import constant_names
from memplan.graph.items import Tensor

_TENSOR_OPTIONS = ("alignment", "offsets", "constraints", "keep_inputs", "weights")


def shape_graph(graph: Graph, options: Options) -> Graph:
    """Apply the options to a graph whose tensors all have sizes, and check the result."""
    if options.weights is not None:
        graph = _views_follow_weights(graph, options.weights)
    graph = _with_tensor_options(graph, options)
    graph = _on_target(graph, options.target)
    check_graph(graph, ordered=not options.reorder)
    return graph


def _on_target(graph: Graph, target: str | None) -> Graph:
    """A model's capacity is that of the whole arena, of which the plan gets only a part."""
    if graph.runtime is None:
        if target is not None:
            raise MemplanError("Option", "--target is for TFLite models, and this input is not one")
        return graph
    if target not in (None, loaded_for := graph.runtime.options.target):
        raise MemplanError(
            "Option",
            f"the graph has the scratch of {quote(loaded_for) if loaded_for else 'no target'}, and"
            f" has been edited; load the model with target={quote(target)} before you edit it",
        )
    runtime, banks = graph.runtime.with_room(graph)
    if runtime is not graph.runtime:
        graph = graph.copy(banks=banks)
        graph.runtime = runtime
    return graph


def _with_tensor_options(graph: Graph, options: Options) -> Graph:
    banks = shape_banks(graph.banks, options)
    names = tuple(bank.id for bank in banks)
    if options.weights is not None and options.weights not in names:
        raise MemplanError(
            "BankId",
            f"--weights: unknown bank {quote(options.weights)}; the banks are {list(names)}, "
            "and --bank ID=SIZE adds one",
        )
    home = graph.banks[0].id if _one_listed(graph.banks) and len(banks) > 1 else None
    if home is None and options.shaping().keys().isdisjoint(_TENSOR_OPTIONS):
        return graph if banks is graph.banks else graph.copy(banks=banks)
    planned = [each.id for each in graph.tensors.values() if options.weights or not each.constant]
    noun = "tensor" if len(planned) == len(graph.tensors) else "tensor (constants need --weights)"
    matches: dict[str, list[Match]] = {}
    for match in match_constraints(options.constraints, planned, banks, noun):
        for row in match.rows:
            matches.setdefault(planned[row], []).append(match)
    scratch = {name for step in graph.steps.values() for name in step.scratch} if matches else ()

    tensors = []
    for tensor in graph.tensors.values():
        changes = _tensor_changes(tensor, options, home)
        if tensor.id in matches:
            changes |= _constrain_tensor(
                replace(tensor, **changes), matches[tensor.id], scratch=tensor.id in scratch
            )
        if options.weights is not None and len(banks) > 1:
            changes |= _beside_weights(replace(tensor, **changes), options.weights, names)
        tensors.append(replace(tensor, **changes) if changes else tensor)
    if banks is graph.banks and all(tensor is graph.tensors[tensor.id] for tensor in tensors):
        return graph
    return graph.copy(tensors=tensors, banks=banks)


def _one_listed(banks: Sequence[Bank]) -> bool:
    return len(banks) == 1 and banks[0] is not ARENA


def _tensor_changes(tensor: Tensor, options: Options, home: str | None) -> dict[str, Any]:
    """`home` is the bank of the pins that name none."""
    changes: dict[str, Any] = {}
    if options.alignment is not None and tensor.alignment % options.alignment:
        changes["alignment"] = math.lcm(tensor.alignment, options.alignment)
    if options.keep_inputs and tensor.source and not tensor.retain:
        changes["retain"] = True
    if tensor.fixed_offset is not None:
        if options.offsets != "pin":
            changes["fixed_offset"] = None
        elif home is not None and tensor.fixed_bank is None and tensor.banks is None:
            changes["fixed_bank"] = home
    return changes


def _constrain_tensor(tensor: Tensor, matches: list[Match], *, scratch: bool) -> dict[str, Any]:
    changes: dict[str, Any] = {}
    alignment = tensor.alignment
    for match in matches:
        asked = dict[str, Any](match.constraint)
        alignment = math.lcm(alignment, asked.get("alignment", 1))
        if scratch and not match.exact:  # `*` may retain all that can be retained
            asked.pop("retain", None)
        for kind in asked.keys() & set(PAIR_KINDS):
            asked[kind] = (*changes.get(kind, getattr(tensor, kind)), *asked[kind])
        if "boundary" in asked:
            earlier = changes.get("boundary", tensor.boundary)
            asked["boundary"] = one_boundary(tensor.id, asked["boundary"], earlier)
        changes |= asked
    if "banks" in changes and tensor.banks is not None:
        changes["banks"] = tuple(name for name in changes["banks"] if name in tensor.banks)
        if not changes["banks"]:
            raise MemplanError(
                "AllowedBanks",
                f"--constraints leaves tensor {quote(tensor.id)} none of its banks, "
                f"{list(tensor.banks)}",
            )
    return changes | {"alignment": alignment}


def _beside_weights(tensor: Tensor, weights: str, banks: tuple[str, ...]) -> dict[str, Any]:
    """Constants go into the weights' bank and the rest stay out, unless they say otherwise."""
    if tensor.fixed_bank is not None:
        return {}
    if tensor.constant:
        return {"banks": (weights,)} if weights in (tensor.banks or banks) else {}
    return {} if tensor.banks else {"banks": tuple(name for name in banks if name != weights)}


def _views_follow_weights(graph: Graph, bank: str) -> Graph:
    """A view of a constant is wherever the constant is, though other tensors keep out of `bank`."""
    if not any(step.views for step in graph.steps.values()):
        return graph
    steps = graph.steps
    names = constant_names(graph, (steps[step_id] for step_id in topological_order(graph)))
    return graph.copy(
        tensors=[
            replace(tensor, banks=(bank,))
            if tensor.id in names and not (tensor.constant or tensor.banks or tensor.fixed_bank)
            else tensor
            for tensor in graph.tensors.values()
        ]
    )
