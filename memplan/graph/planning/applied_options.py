"""Applying the options that change a problem: banks, alignment, offsets and constraints."""

from __future__ import annotations

import math
import warnings
from collections.abc import Sequence
from dataclasses import replace
from typing import Any

import numpy as np

from memplan.core.buffers import traffic_of
from memplan.core.errors import MemplanError, MemplanWarning
from memplan.core.limits import MAX_ALIGNMENT
from memplan.core.options import Options
from memplan.core.problem import ALL_BANKS, ARENA, NONE, Bank, Ints, Pieces, Problem, with_banks
from memplan.core.units import quote
from memplan.core.validate import check_banks, check_problem
from memplan.graph import Graph, check_graph, topological_order
from memplan.graph.flow import constant_names
from memplan.graph.items import Tensor
from memplan.graph.planning.constraints import Match, match_constraints

_GRAPH_OPTIONS = (
    "keep_inputs",
    "weights",
    "target",
    "dim",
    "size",
    "scratch",
    "reorder",
    "in_place",
    "share_repeats",
)
_TENSOR_OPTIONS = ("alignment", "offsets", "constraints", "keep_inputs", "weights")
_PLACE = "with the options given"


def shape_problem(problem: Problem, options: Options) -> Problem:
    for name in _GRAPH_OPTIONS:
        if getattr(options, name):
            raise MemplanError(
                "Option",
                f"--{name.replace('_', '-')} needs a graph or a model, "
                "but this input holds only buffers and their lifetimes",
            )
    shaped = _move_to_banks(_with_offsets(problem, options), _shape_banks(problem.banks, options))
    if options.alignment is not None:
        shaped = replace(shaped, alignment=np.lcm(shaped.alignment, options.alignment))
    if matches := match_constraints(options.constraints, shaped.ids, shaped.banks, "buffer"):
        shaped = _constrain_buffers(shaped, matches)
    if shaped is not problem:
        check_problem(shaped, _PLACE)
    return shaped


def shape_graph(graph: Graph, options: Options) -> Graph:
    """Apply the options to a graph whose tensors all have sizes, and check the result."""
    if options.weights is not None:
        graph = _views_follow_weights(graph, options.weights)
    graph = _with_tensor_options(graph, options)
    if options.target is not None:
        graph = _on_target(graph, options.target)
    check_graph(graph, ordered=not options.reorder)
    return graph


def _on_target(graph: Graph, target: str) -> Graph:
    """With a target, a capacity is that of the whole arena, of which the plan gets only a part."""
    runtime, bank = graph.runtime, graph.banks[0]
    if runtime is None:
        raise MemplanError("Option", "--target is for TFLite models, and this input is not one")
    if runtime.target != target:
        raise MemplanError(
            "Option",
            f"the graph has the scratch of the target {quote(runtime.target)}, and has been edited;"
            f" load the model with target={quote(target)} before you edit it",
        )
    if len(graph.banks) > 1 or bank.capacity is None:
        return graph
    return graph.copy(banks=[replace(bank, capacity=runtime.room_for_plan(bank.capacity))])


def _with_tensor_options(graph: Graph, options: Options) -> Graph:
    banks = _shape_banks(graph.banks, options)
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


def warn_if_all_pinned(problem: Problem, options: Options) -> None:
    """Whoever solves a finished plan again most likely wants a better one."""
    if options.offsets == "pin" and len(problem) and (problem.fixed_offset != NONE).all():
        warnings.warn(
            "every buffer is pinned by its offset in the input, so there is nothing to plan; "
            "--offsets hint or --offsets ignore places them afresh",
            MemplanWarning,
            stacklevel=2,
        )


def _one_listed(banks: Sequence[Bank]) -> bool:
    return len(banks) == 1 and banks[0] is not ARENA


def _shape_banks(banks: tuple[Bank, ...], options: Options) -> tuple[Bank, ...]:
    banks = _with_capacities(banks, options)
    if not options.bank_cost:
        return banks
    known = [bank.id for bank in banks]
    for name in options.bank_cost:
        if name not in known:
            raise MemplanError(
                "BankId", f"--bank-cost: unknown bank {quote(name)}; the banks are {known}"
            )
    return tuple(replace(bank, cost=options.bank_cost.get(bank.id, bank.cost)) for bank in banks)


def _with_capacities(banks: tuple[Bank, ...], options: Options) -> tuple[Bank, ...]:
    if options.capacity is not None:
        if options.bank:
            raise MemplanError("Option", "give --capacity or --bank, not both")
        if len(banks) > 1:
            raise MemplanError(
                "Option",
                f"--capacity is for a single bank, but the input has {len(banks)}; "
                f"use --bank ID=SIZE with one of {[bank.id for bank in banks]}",
            )
        return (replace(banks[0], capacity=options.capacity),)
    if not options.bank:
        return banks
    shaped = with_banks(banks, options.bank)
    check_banks(shaped, "--bank")
    return shaped


def _with_offsets(problem: Problem, options: Options) -> Problem:
    if options.offsets == "pin":
        return problem
    pinned = problem.fixed_offset != NONE
    none = np.full(len(problem), NONE, dtype=np.int64)
    hint_bank = hint_offset = none
    if options.offsets == "hint":
        hint_bank = np.where(pinned, problem.first_bank, problem.hint_bank)
        hint_offset = np.where(pinned, problem.fixed_offset, problem.hint_offset)
    # A CSV's bank belongs to its offset, and is marked so by being its hint too. A `fixed_bank`
    # in JSON is a constraint of its own.
    fixed_bank = np.where(problem.hint_bank == problem.fixed_bank, NONE, problem.fixed_bank)
    return replace(
        problem,
        fixed_bank=np.where(pinned, fixed_bank, problem.fixed_bank),
        fixed_offset=none,
        hint_bank=hint_bank,
        hint_offset=hint_offset,
    )


def _move_to_banks(problem: Problem, banks: tuple[Bank, ...]) -> Problem:
    if banks is problem.banks:
        return problem
    if problem.banks[0] is not ARENA:
        # A pin stays in the bank that it was in before others were added.
        pinned = problem.fixed_offset != NONE
        fixed_bank = np.where(pinned, problem.first_bank, problem.fixed_bank)
        return replace(problem, banks=banks, fixed_bank=fixed_bank)
    listing, fixed = problem.allowed != ALL_BANKS, problem.fixed_bank != NONE
    names = [bank.id for bank in banks]
    if ARENA.id in names:
        arena = names.index(ARENA.id)
        allowed = np.where(listing, np.uint64(1 << arena), ALL_BANKS)
        fixed_bank = np.where(fixed, arena, NONE)
        return replace(problem, banks=banks, allowed=allowed, fixed_bank=fixed_bank)
    if (listing | fixed).any():
        name = quote(problem.ids[int((listing | fixed).argmax())])
        raise MemplanError(
            "AllowedBanks", f"buffer {name} names the bank 'arena', which --bank takes away"
        )
    return replace(problem, banks=banks)


def _constrain_buffers(problem: Problem, matches: list[Match]) -> Problem:
    index = {bank.id: number for number, bank in enumerate(problem.banks)}
    allowed = np.full(len(problem), ALL_BANKS)
    alignment = problem.alignment.copy()
    fixed_bank, fixed_offset = problem.fixed_bank.copy(), problem.fixed_offset.copy()
    retained = np.zeros(len(problem), dtype=bool)
    accesses = np.full(len(problem), NONE, dtype=np.int64)
    for _, constraint, rows, _ in matches:
        if constraint.banks is not None:
            allowed[rows] = sum(1 << index[name] for name in set(constraint.banks))
        if constraint.alignment is not None:
            # Once past the limit it is left for the check to refuse, before it can overflow.
            own = alignment[rows]
            alignment[rows] = np.where(own > MAX_ALIGNMENT, own, np.lcm(own, constraint.alignment))
        if constraint.fixed_bank is not None:
            fixed_bank[rows] = index[constraint.fixed_bank]
        if constraint.fixed_offset is not None:
            fixed_offset[rows] = constraint.fixed_offset
        if constraint.retain is not None:
            retained[rows] = constraint.retain
        if constraint.accesses is not None:
            accesses[rows] = constraint.accesses
    if (accesses != NONE).any():
        kept = problem.bytes_moved // np.maximum(problem.size, 1)
        accesses = np.where(accesses == NONE, kept.astype(np.int64), accesses)
        problem = replace(problem, traffic=traffic_of(problem.size, accesses))
    return replace(
        _retain(problem, np.flatnonzero(retained)),
        allowed=allowed & problem.allowed,
        alignment=alignment,
        fixed_bank=fixed_bank,
        fixed_offset=fixed_offset,
    )


def _retain(problem: Problem, rows: Ints) -> Problem:
    """Keep these buffers, whole, from their own end to the end of the last."""
    if not len(rows):
        return problem
    upper = problem.upper.copy()
    upper[rows] = upper.max()
    pieces = problem.pieces
    if pieces is not None:
        tails = Pieces(rows, problem.upper[rows], upper[rows], 0 * rows, problem.size[rows])
        columns = np.hstack([list(vars(each).values()) for each in (pieces, tails)])
        pieces = Pieces(*columns.take(np.argsort(columns[0], kind="stable"), axis=1))
    return replace(problem, upper=upper, pieces=pieces)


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
        asked = match.constraint.model_dump(exclude_none=True)
        alignment = math.lcm(alignment, asked.get("alignment", 1))
        if scratch and not match.exact:  # `*` may retain all that can be retained
            asked.pop("retain", None)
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
