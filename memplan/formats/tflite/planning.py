"""Solving a model so that the runtime, which places scratch by itself, reaches the plan's peak."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from dataclasses import replace

from memplan.core.graph import Graph
from memplan.core.options import Options
from memplan.core.plan import Plan
from memplan.core.result import Result
from memplan.formats.tflite.deployment import Deployment, deploy
from memplan.formats.tflite.flatten import FlatModel
from memplan.formats.tflite.records import ARENA_ALIGNMENT

Solve = Callable[[Graph, Options], Result]


def solve_for_runtime(flat: FlatModel, options: Options, solve: Solve) -> Result:
    result = solve(flat.graph, options)
    if result.peak is None:
        return result
    if len(result.banks) > 1 or options.weights is not None:
        note = "TFLite Micro has one arena and no weights in it: this plan cannot go into a model."
        return replace(result, notes=(*result.notes, note))
    deployment = deploy(flat, result.plan, options)
    if deployment.planned.head > result.peak or deployment.planned.overwritten:
        again = _with_room_for_scratch(flat, options, solve, result, deployment.planned.overwritten)
        result, deployment = _better(flat, options, result, deployment, again)
    if deployment.falls_back and not (options.in_place or options.share_repeats):
        again = _as_the_runtime_does(flat, options, solve, deployment)
        result, deployment = _better(flat, options, result, deployment, again)
    return replace(
        result,
        notes=(*result.notes, *notes(flat, deployment, options)),
        details={
            **result.details,
            "tflite_micro": {
                "head_before": deployment.unplanned.head,
                "head_after": deployment.written.head,
            },
        },
    )


def notes(flat: FlatModel, deployment: Deployment, options: Options) -> list[str]:
    kernels = "where --scratch names none" if options.scratch else "(--scratch describes others)"
    lines = [
        deployment.verdict,
        "The head is not the whole arena: the runtime's own structures come on top of it.",
        f"These figures assume reference kernels {kernels}.",
    ]
    if options.in_place:
        lines.append("--in-place relies on reference kernels too: check the outputs on the target.")
    if b"COMPRESSION_METADATA" in flat.file.metadata:
        lines.append("The scratch for decompressing weights is counted only if --scratch gives it.")
    if deployment.written.fault is not None:
        lines.append(f"This plan cannot go into the model: {deployment.written.fault}.")
    return lines


def _better(
    flat: FlatModel, options: Options, result: Result, deployment: Deployment, again: Result
) -> tuple[Result, Deployment]:
    """Take the plan of a narrower problem if it deploys better. The first bound still holds."""
    if again.stats.interrupted:
        result = replace(result, stats=replace(result.stats, interrupted=True))
    if again.peak is None:
        return result, deployment
    other = deploy(flat, again.plan, options)
    if _cost(other) >= _cost(deployment):
        return result, deployment
    proved = again.peak == result.lower_bound
    result = replace(
        result,
        status="optimal" if proved else "feasible",
        peak=again.peak,
        objective=replace(result.objective, value=again.objective.value),
        banks=again.banks,
        plan=replace(again.plan, options=result.plan.options),
        found_by=again.found_by,
        proved_by=result.proved_by if proved else None,
    )
    return result, other


def _cost(deployment: Deployment) -> tuple[bool, int]:
    return deployment.planned.fault is not None, deployment.planned.head


def _with_room_for_scratch(
    flat: FlatModel, options: Options, solve: Solve, first: Result, overwritten: Sequence[str]
) -> Result:
    """Plan each operator's scratch as one block, with the tensors that it spoilt at the top.

    The runtime takes the lowest gap for each request. That may fail where requests fit only
    into several gaps in one way, but it never goes above a gap that holds them all.
    """
    tensors = dict(flat.graph.tensors)
    unit = options.alignment or ARENA_ALIGNMENT
    starts = {}
    for ids in flat.scratch.values():
        end = 0
        for id in ids:
            start = -(-end // unit) * unit
            starts[id] = (ids[0], start)
            end = start + (tensors[id].bytes or 0)
            tensors[id] = replace(tensors[id], bytes=0)
        tensors[ids[0]] = replace(tensors[ids[0]], bytes=end)
    top = first.peak or 0
    for id in overwritten:
        top = max(0, top - (tensors[id].bytes or 0)) // unit * unit
        tensors[id] = replace(tensors[id], fixed_offset=top)
    result = solve(flat.graph.copy(tensors=tensors.values()), options)
    if result.peak is None:
        return result
    return replace(result, plan=_split_blocks(flat, result.plan, starts))


def _split_blocks(flat: FlatModel, plan: Plan, starts: dict[str, tuple[str, int]]) -> Plan:
    offset, size = plan.offset.copy(), plan.size.copy()
    for id, (block, start) in starts.items():
        offset[plan.rows[id]] = plan[block].offset + start
        size[plan.rows[id]] = flat.graph.tensors[id].bytes
    return replace(plan, offset=offset, size=size)


def _as_the_runtime_does(
    flat: FlatModel, options: Options, solve: Solve, deployment: Deployment
) -> Result:
    offsets = deployment.unplanned.offsets
    pinned = (
        replace(tensor, fixed_offset=offsets.get(id)) for id, tensor in flat.graph.tensors.items()
    )
    return solve(flat.graph.copy(tensors=pinned), options.model_copy(update={"reorder": False}))
