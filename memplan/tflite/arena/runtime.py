"""TFLite Micro as the planner sees it: it places kernel scratch itself, around a model's plan."""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import dataclass, replace
from functools import cached_property
from operator import attrgetter

import numpy as np

from memplan.core.options import Options
from memplan.core.plan import Plan
from memplan.core.problem import NONE
from memplan.core.units import quote
from memplan.graph.items import GraphData, Tensor
from memplan.graph.runtime import Deployment, Description, Restriction
from memplan.tflite.arena.deployment import Comparison, Placement
from memplan.tflite.arena.description import (
    Terms,
    describe_plan,
    describe_shortage,
    describe_without_arena,
)
from memplan.tflite.arena.flatten import FlatModel, flatten
from memplan.tflite.arena.held_plan import HeldPlan
from memplan.tflite.arena.refusals import refusals
from memplan.tflite.arena.replay import Run, replay
from memplan.tflite.arena.scratch_room import scratch_restrictions, with_runtime_scratch
from memplan.tflite.arena.use import ArenaUse, Tenant, arena_use, shared_arena_use
from memplan.tflite.file.records import ModelFile

_MOST_NAMED = 5
_wiring = attrgetter("inputs", "outputs", "scratch")


@dataclass(frozen=True, eq=False)
class TfliteMicro:
    """The runtime for one model, under the options that it is read with."""

    file: ModelFile
    options: Options

    @cached_property
    def flat(self) -> FlatModel:
        flat = flatten(self.file, self.options)
        # Constraints may part the tensors that the model's plan joins.
        if self.file.usable_plan is None or flat.unknown or self.options.constraints:
            return flat
        return replace(flat, graph=self.held.with_its_aliases(flat.graph))

    @property
    def target(self) -> str:
        return self.flat.target.name

    @cached_property
    def held(self) -> HeldPlan:
        return HeldPlan(self.file, self.options)

    @cached_property
    def warnings(self) -> tuple[str, ...]:
        """Why the runtime cannot run the model, or may need more than the figures say."""
        said = refusals(self.file, self.flat.target)
        if missing := self._use.without_rule:
            more = f" and {len(missing) - _MOST_NAMED:,} more" * (len(missing) > _MOST_NAMED)
            names = ", ".join(map(quote, missing[:_MOST_NAMED])) + more
            said.append(
                f"memplan has no rule for {names}, so the arena figure leaves out their kernels'"
                " own memory. --scratch can add their scratch."
            )
        return tuple(f"{self.file.place}: {each}" for each in said)

    @cached_property
    def _use(self) -> ArenaUse:
        """The arena around an empty head."""
        return arena_use(self.file, self.flat.target, 0, self.options.scratch_sizes)

    def room_for_plan(self, capacity: int) -> int:
        return self._use.largest_head(capacity) or 0

    def completed(self, graph: GraphData, plan: Plan) -> Plan:
        return with_runtime_scratch(self.flat, graph, plan)

    def own_plans(self, graph: GraphData) -> Iterator[Plan]:
        if self._is_the_model(graph):
            held = [self.held.run] if self.file.plan else []
            for run in (*held, self._unplanned(graph)):
                yield Plan.of_offsets(graph.banks[0].id, run.offsets, run.order)

    def deploy(self, graph: GraphData, plan: Plan) -> Deployment:
        if _needs_more_than_an_arena(graph, plan):
            return Deployment(plan, None)
        run = self._planned(graph, plan)
        if run.fault is not None:
            return Deployment(plan, run.fault)
        if self.options.target and (room := graph.banks[0].capacity) is not None:
            # Set-up borrows for each operator in turn, so a new order can change what it needs.
            needed = self._placement(run).use.arena
            if needed > self._use.with_head(room).arena:
                return Deployment(plan, f"setting the model up would take {needed:,} bytes")
        if all(_may_lie_at(graph.tensors[id], offset) for id, offset in run.offsets.items()):
            offset = np.array([run.offsets[id] for id in plan.ids], dtype=np.int64)
            return Deployment(replace(plan, offset=offset), None)
        # No plan can state where such scratch lies, but it may stay below the plan's peak.
        if run.head > sum(plan.peaks()):
            return Deployment(plan, f"the runtime's scratch would raise the head to {run.head:,}")
        return Deployment(plan, None)

    def restrictions(self, graph: GraphData, plan: Plan) -> Iterator[Restriction]:
        if not _needs_more_than_an_arena(graph, plan):
            run, top = self._planned(graph, plan), sum(plan.peaks())
            if run.head > top or run.fault is not None:
                yield from scratch_restrictions(self.flat, graph, run, top)

    def describe(self, graph: GraphData, plan: Plan) -> Description:
        if _needs_more_than_an_arena(graph, plan):
            return describe_without_arena(self._use, self._terms(graph))
        if not self._is_the_model(graph):
            note = "The graph is no longer the model's, so this plan cannot go into the model."
            return Description((note,))
        return describe_plan(self.compare(graph, plan), self._terms(graph))

    def describe_shortage(self, graph: GraphData, least: int) -> Description:
        room = graph.banks[0].capacity
        if len(graph.banks) > 1 or room is None or least <= room or not self._is_the_model(graph):
            return Description()
        return describe_shortage(self._use.with_head(least), self._given(graph), self._terms(graph))

    def compare(self, graph: GraphData, plan: Plan) -> Comparison:
        given = unplanned = self._given(graph)
        if self.file.usable_plan is not None:
            unplanned = self._placement(self._unplanned(graph))
        return Comparison(self._placement(self._planned(graph, plan)), given, unplanned)

    def offline_plan(self, run: Run) -> list[int]:
        """An offset for each tensor of the file. The runtime places those that have -1."""
        return [run.fixed.get(tensor.id, NONE) for tensor in self.file.tensors]

    def tenant(self, run: Run) -> Tenant:
        """The model with this placement, as one of those that may share an arena."""
        return Tenant(
            self.file, run.head, self.options.scratch_sizes, run.order, self.offline_plan(run)
        )

    def _placement(self, run: Run) -> Placement:
        return Placement(run, shared_arena_use([self.tenant(run)], self.flat.target))

    def _given(self, graph: GraphData) -> Placement:
        if self.file.usable_plan is None:
            return self._placement(self._unplanned(graph))
        faults = (finding.message for finding in self.held.check(graph).findings)
        return self._placement(replace(self.held.run, fault=next(faults, None)))

    def _unplanned(self, graph: GraphData) -> Run:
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

    def _terms(self, graph: GraphData) -> Terms:
        named = self.options.target is not None
        overlaps = any(step.overlaps for step in graph.steps.values())
        return Terms(self.target, named, graph.banks[0].capacity, self.warnings, overlaps)


def _needs_more_than_an_arena(graph: GraphData, plan: Plan) -> bool:
    return len(graph.banks) > 1 or any(graph.tensors[id].constant for id in plan.ids)


def _may_lie_at(tensor: Tensor, offset: int) -> bool:
    return offset % tensor.alignment == 0 and tensor.fixed_offset in (None, offset)
