"""Solving a model so that the runtime, which places scratch by itself, reaches the plan's peak."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from dataclasses import replace

from memplan.core.options import Options
from memplan.core.plan import Plan
from memplan.core.result import Result
from memplan.errors import MemplanError
from memplan.graph import Graph
from memplan.runtimes.tflite_micro.deployment import Deployment, Run, deploy
from memplan.runtimes.tflite_micro.flatten import FlatModel
from memplan.runtimes.tflite_micro.model_file import ARENA_ALIGNMENT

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
        other = again and deploy(flat, again.plan, options)
        if again and other and _cost(other) < _cost(deployment):
            result, deployment = _under_first_bound(result, again), other
    run = deployment.written
    if run.fault is None and (deployment.falls_back or run.head > (result.peak or 0)):
        again = _as_the_runtime_places(flat, options, solve, run)
        if again is not None:
            result, deployment = (
                _under_first_bound(result, again),
                deploy(flat, again.plan, options),
            )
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


def _under_first_bound(first: Result, narrower: Result) -> Result:
    """A narrower problem's proof does not hold for the model, but the first bound does."""
    return replace(narrower.under(first.bound), stats=first.stats)


def _attempt(solve: Solve, graph: Graph, options: Options) -> Result | None:
    """Our own pins may contradict the user's constraints, which is no fault of the user's."""
    try:
        result = solve(graph, options)
    except MemplanError:
        return None
    return None if result.peak is None else result


def _cost(deployment: Deployment) -> tuple[bool, int]:
    return deployment.planned.fault is not None, deployment.planned.head


def _with_room_for_scratch(
    flat: FlatModel, options: Options, solve: Solve, first: Result, overwritten: Sequence[str]
) -> Result | None:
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
    result = _attempt(solve, flat.graph.copy(tensors=tensors.values()), options)
    return result and replace(result, plan=_split_blocks(flat, result.plan, starts))


def _split_blocks(flat: FlatModel, plan: Plan, starts: dict[str, tuple[str, int]]) -> Plan:
    offset, size = plan.offset.copy(), plan.size.copy()
    for id, (block, start) in starts.items():
        offset[plan.rows[id]] = plan[block].offset + start
        size[plan.rows[id]] = flat.graph.tensors[id].bytes or 0
    return replace(plan, offset=offset, size=size)


def _as_the_runtime_places(
    flat: FlatModel, options: Options, solve: Solve, run: Run
) -> Result | None:
    """The placement that a written model will really have, so that the peak is its head."""
    pinned = (
        replace(tensor, fixed_offset=run.offsets.get(id))
        for id, tensor in flat.graph.tensors.items()
    )
    graph = flat.graph.copy(tensors=pinned, order=run.order)
    return _attempt(solve, graph, options.model_copy(update={"reorder": False}))
