"""TFLite Micro as the planner sees it: it places kernel scratch itself, around a model's plan."""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import dataclass, replace
from operator import attrgetter

import numpy as np

from memplan.core.graph import GraphData, Tensor
from memplan.core.options import Options
from memplan.core.plan import Plan
from memplan.core.runtime import Deployment, Description, Restriction
from memplan.runtimes.tflite_micro.deployment import Comparison
from memplan.runtimes.tflite_micro.flatten import FlatModel
from memplan.runtimes.tflite_micro.replay import Run, replay

_wiring = attrgetter("inputs", "outputs", "scratch")


@dataclass(frozen=True, eq=False)
class TfliteMicro:
    """The runtime for one model, which was flattened under `options`."""

    flat: FlatModel
    options: Options

    def own_plans(self, graph: GraphData) -> Iterator[Plan]:
        if self._is_the_model(graph):
            run = self._given(graph)
            yield Plan.of_offsets(graph.banks[0].id, run.offsets, run.order)

    def deploy(self, graph: GraphData, plan: Plan) -> Deployment:
        if _needs_more_than_an_arena(graph, plan):
            return Deployment(plan, None)
        run = self._planned(graph, plan)
        if run.fault is not None:
            return Deployment(plan, run.fault)
        if all(_may_lie_at(graph.tensors[id], offset) for id, offset in run.offsets.items()):
            offset = np.array([run.offsets[id] for id in plan.ids], dtype=np.int64)
            return Deployment(replace(plan, offset=offset), None)
        # No plan can state where such scratch lies, but it may stay below the plan's peak.
        if run.head > sum(plan.peaks()):
            return Deployment(plan, f"the runtime's scratch would raise the head to {run.head:,}")
        return Deployment(plan, None)

    def restrictions(self, graph: GraphData, plan: Plan) -> Iterator[Restriction]:
        """Plan each operator's scratch as one block, and keep the runtime from passing it by.

        The runtime takes the lowest gap for each request, so it never goes above such a block. It
        may still go below, over a retained tensor, unless that is on top or the block is at 0.
        """
        if _needs_more_than_an_arena(graph, plan):
            return
        run, top = self._planned(graph, plan), sum(plan.peaks())
        if run.head <= top and run.fault is None:
            return
        tensors, inside = self._scratch_blocks(graph)
        on_top = {}
        for id in run.overwritten:
            tensor = graph.tensors[id]
            top = max(0, top - (tensor.bytes or 0)) // tensor.alignment * tensor.alignment
            on_top[id] = replace(tensor, fixed_offset=top)
        yield Restriction(tensors | on_top, inside)
        if any(tensor.retain and tensor.source for tensor in graph.tensors.values()) or on_top:
            at_zero = {id: replace(tensors[id], fixed_offset=0) for id, _ in inside.values()}
            yield Restriction(tensors | at_zero, inside)

    def describe(self, graph: GraphData, plan: Plan) -> Description:
        if _needs_more_than_an_arena(graph, plan):
            note = (
                "TFLite Micro has one arena and no weights in it: this plan cannot go into a model."
            )
            return Description((note,))
        if not self._is_the_model(graph):
            note = "The graph is no longer the model's, so this plan cannot go into the model."
            return Description((note,))
        comparison = self.compare(graph, plan)
        heads = {"head_before": comparison.given.head, "head_after": comparison.written.head}
        return Description(tuple(self._notes(comparison)), {"tflite_micro": heads})

    def compare(self, graph: GraphData, plan: Plan) -> Comparison:
        return Comparison(self._given(graph), self._planned(graph, plan))

    def _given(self, graph: GraphData) -> Run:
        return replay(self.flat, graph, tuple(self.flat.graph.steps), {})

    def _planned(self, graph: GraphData, plan: Plan) -> Run:
        by_runtime = self.flat.left_to_runtime | self.flat.scratch_ids
        places = zip(plan.ids, plan.offset.tolist(), strict=True)
        fixed = {id: offset for id, offset in places if id not in by_runtime}
        return replay(self.flat, graph, plan.order or tuple(graph.steps), fixed)

    def _is_the_model(self, graph: GraphData) -> bool:
        """Whether the graph still has the model's steps and sizes, whatever else it asks for."""

        def outline(each: GraphData) -> object:
            sizes = {id: tensor.bytes for id, tensor in each.tensors.items()}
            return sizes, {id: _wiring(step) for id, step in each.steps.items()}

        return outline(graph) == outline(self.flat.graph)

    def _scratch_blocks(
        self, graph: GraphData
    ) -> tuple[dict[str, Tensor], dict[str, tuple[str, int]]]:
        """Let each operator's first request stand for all of them, laid end to end."""
        tensors, inside = {}, {}
        for requests in self.flat.scratch.values():
            ids, end = [id for id in requests if id in graph.tensors], 0
            for id in ids:
                tensor = graph.tensors[id]
                start = end + -end % tensor.alignment
                inside[id], end = (ids[0], start), start + (tensor.bytes or 0)
                tensors[id] = replace(tensor, bytes=0)
                tensors[ids[0]] = replace(tensors[ids[0]], bytes=end)
        return tensors, inside

    def _notes(self, comparison: Comparison) -> Iterator[str]:
        options = self.options
        kernels = (
            "where --scratch names none" if options.scratch else "(--scratch describes others)"
        )
        yield comparison.verdict
        yield "The head is not the whole arena: the runtime's own structures come on top of it."
        yield f"These figures assume reference kernels {kernels}."
        if options.in_place:
            yield "--in-place relies on reference kernels too: check the outputs on the target."
        if b"COMPRESSION_METADATA" in self.flat.file.metadata:
            yield "The scratch for decompressing weights is counted only if --scratch gives it."
        if comparison.written.fault is not None:
            yield f"This plan cannot go into the model: {comparison.written.fault}."


def _needs_more_than_an_arena(graph: GraphData, plan: Plan) -> bool:
    return len(graph.banks) > 1 or any(graph.tensors[id].constant for id in plan.ids)


def _may_lie_at(tensor: Tensor, offset: int) -> bool:
    return offset % tensor.alignment == 0 and tensor.fixed_offset in (None, offset)
