"""TFLite Micro as the planner sees it: it places kernel scratch itself, around a model's plan."""

from __future__ import annotations

import math
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from operator import attrgetter

import numpy as np

from memplan.core.errors import MemplanError
from memplan.core.options import Options
from memplan.core.plan import Plan
from memplan.core.problem import ARENA, Bank
from memplan.core.result import Report
from memplan.core.units import quote
from memplan.core.verdict import Verdict
from memplan.graph import Graph
from memplan.graph.items import GraphData, Tensor
from memplan.graph.runtime import Deployment, Description, GivenModel, Restriction
from memplan.tflite.arena.banks import BankedPlan, arena_bank, needs_planner
from memplan.tflite.arena.flatten import FlatModel
from memplan.tflite.arena.held_plan import HeldPlan, overlaps
from memplan.tflite.arena.judging import RUNTIME, TargetModel, verdict_of
from memplan.tflite.arena.placement import ArenaPlacement, PlacementChoice, saving
from memplan.tflite.arena.replay import Replay, replay
from memplan.tflite.arena.scratch_room import scratch_restrictions, with_runtime_scratch
from memplan.tflite.arena.sizes import rounded
from memplan.tflite.arena.use import ArenaUse
from memplan.tflite.file.keepers import KEEPER
from memplan.tflite.file.records import ARENA_ALIGNMENT
from memplan.tflite.targets import target_named
from memplan.tflite.targets.target import Build

_wiring = attrgetter("inputs", "outputs", "scratch")


@dataclass(frozen=True, eq=False)
class TfliteMicro:
    """The runtime for one model, under the options that it is read with."""

    model: TargetModel
    share: int | None = None  # what `with_room` took off the capacity

    @property
    def options(self) -> Options:
        return self.model.options

    @property
    def flat(self) -> FlatModel:
        return self.model.flat

    @property
    def held(self) -> HeldPlan:
        return self.model.held

    def with_room(self, graph: GraphData) -> tuple[TfliteMicro, Sequence[Bank]]:
        """Leave the plan as much as it could have on any build. `deploy` then tries them all."""
        banks, index = list(graph.banks), arena_bank(graph)
        if (capacity := banks[index].capacity) is None or self.share is not None:
            return self, graph.banks
        rooms = self._rooms(capacity)
        if self.model.target is None:
            room = max(each + self._spare_scratch(build) for build, each in rooms.items())
        else:  # In several banks, all builds have the plan's own head.
            room = (min if len(banks) > 1 else max)(rooms.values())
        banks[index] = replace(banks[index], capacity=min(max(room, 0), capacity))
        return TfliteMicro(self.model, capacity - (banks[index].capacity or 0)), banks

    def as_given(self) -> GivenModel:
        model, plan = self.model, Plan.empty()
        if not self.flat.unknown:
            plan = Plan.of_offsets(ARENA.id, self.held.run.offsets, self.held.run.order)
            sizes = [self.held.flat.graph.tensors[id].bytes for id in plan.ids]
            plan = replace(plan, size=np.array(sizes, dtype=np.int64))
        time = None if model.target is None else round(model.target.model_instructions(model.file))
        verdict = model.verdict_as_given(None)
        return GivenModel(plan, verdict, model.operators, len(model.given.data), time)

    def check_held(self, graph: GraphData) -> Report:
        model = self.model
        verdict = model.verdict_as_given(self._capacity(graph))
        if model.file.plan is None and not verdict.faults:
            raise MemplanError(
                "NoPlan",
                f"{model.file.place}: holds no offline plan, so the runtime places its tensors"
                " itself; `memplan solve MODEL -o planned.tflite` adds one",
            )
        found = self.held.findings(graph, self.flat.intact).values()
        findings = tuple(dict.fromkeys(finding for each in found for finding in each))
        return Report(findings, verdict=verdict)

    def completed(self, graph: GraphData, plan: Plan) -> Plan:
        return with_runtime_scratch(self.flat, graph, plan)

    def own_plans(self, graph: GraphData) -> Iterator[Plan]:
        if self._is_the_model(graph):
            held = [self.held.run] if self.model.file.plan else []
            for run in (*held, self._unplanned(graph)):
                yield Plan.of_offsets(graph.banks[0].id, run.offsets, run.order)

    def deploy(self, graph: GraphData, plan: Plan) -> Deployment:
        for fault in self.model.faults_of_new_order(plan.order or ()).values():
            return Deployment(plan, fault)
        deployment = Deployment(plan, None)
        if not needs_planner(graph, plan):
            run = self._planned(graph, plan)
            if run.fault is not None:
                return Deployment(plan, run.fault)
            if all(_may_lie_at(graph.tensors[id], at) for id, at in run.offsets.items()):
                plan = replace(
                    plan, offset=np.array([run.offsets[id] for id in plan.ids], np.int64)
                )
            # No plan can state where other scratch lies, but it may stay below the plan's peak.
            elif run.head > sum(plan.peaks()):
                fault = f"the runtime's scratch would raise the head to {run.head:,}"
                return Deployment(plan, fault)
            room = graph.banks[0].capacity
            if room is not None and run.head > room:
                return Deployment(plan, f"the head takes {run.head:,} bytes, and has {room:,}")
            new_operator = bool(run.kept) and KEEPER not in self.model.operators
            deployment = Deployment(plan, None, new_operator, bool(run.kept))
        if self._capacity(graph) is None or not (verdict := self.describe(graph, plan).verdict):
            return deployment
        if verdict.status == "too_large":
            least = min(each.arena or each.at_least or 0 for each in _sound(verdict))
            return Deployment(plan, f"the whole arena takes {least:,} bytes")
        return replace(deployment, has_price=deployment.has_price or verdict.status == "depends")

    def restrictions(self, graph: GraphData, plan: Plan) -> Iterator[Restriction]:
        if not needs_planner(graph, plan):
            run, top = self._replay(graph, plan), sum(plan.peaks())
            if run.head > top or run.fault is not None:
                yield from scratch_restrictions(self.flat, graph, run, top)

    def describe(self, graph: GraphData, plan: Plan) -> Description:
        model = self.model
        if not self._is_the_model(graph):
            note = "The graph is no longer the model's, so this plan cannot go into the model."
            return Description((note,))
        common = self._common(graph)
        if needs_planner(graph, plan):
            return self._describe_banks(BankedPlan(self.flat, graph, plan), common)
        comparison = self.compare(graph, plan)
        written, planned = comparison.written, comparison.planned
        verdict = verdict_of(model.target, model.figures(written), common, model.given_figures)
        if written is not planned and verdict.arena is not None:
            own = verdict_of(model.target, model.figures(planned), common)
            verdict = replace(verdict, arena_with_plan=own.arena)
        # As `peak` does, these speak of the scratch that is planned.
        verdict = replace(verdict, head=written.run.head, head_before=comparison.given.run.head)
        notes = (comparison.summary, *comparison.changes(), *self._notes(verdict))
        return Description(notes, verdict)

    def describe_shortage(self, graph: GraphData, least: int) -> Description:
        model, common = self.model, self._common(graph)
        if not self._is_the_model(graph):
            return Description()
        uses = self._uses_as_given()
        needed = min(use.with_head(least).arena for use in uses.values())
        verdict = model.verdict_as_given(None)
        verdict = replace(verdict, arena_before=verdict.arena, head_before=verdict.head)
        verdict = replace(verdict, arena=None, head=None, two_arenas=None, chips=())
        verdict = verdict if verdict.faults else replace(verdict, at_least=needed)
        if (capacity := common.capacity) is None:
            return Description(verdict=verdict)
        # With no target, the reference kernels have the scratch that `least` counts.
        kinds = {build.behaviour for build in (model.target or target_named("reference")).builds}
        builds = [build for build in model.builds if build.behaviour in kinds]
        room = min(self._rooms(capacity)[build] for build in builds)
        if len(graph.banks) > 1:
            own = max(uses[build].with_head(0).arena for build in builds)
            bank = quote(graph.banks[arena_bank(graph)].id)
            reason = f"the runtime needs {own:,} bytes of its own in the last bank, {bank}"
            return Description(verdict=verdict, reason=reason if room < 0 else None)
        verdict = replace(verdict, capacity=capacity)
        if least <= room:
            return Description(verdict=verdict)
        needed = max(needed, rounded(capacity + 1))
        reason = (
            f"the whole arena needs at least {needed:,} bytes on {verdict.where}, with a head of"
            f" {least:,}, which is more than the capacity"
        )
        advice = "`memplan shrink` rewrites a model to need less."
        if verdict.arena_before is not None and verdict.arena_before <= capacity:
            advice = (
                f"The model fits with the plan that it holds, in {verdict.arena_before:,} bytes."
            )
        if verdict.faults:
            return Description(verdict=verdict, reason=reason)
        return Description((advice,), replace(verdict, at_least=needed), reason)

    def compare(self, graph: GraphData, plan: Plan) -> PlacementChoice:
        """The placements that a written model could get."""
        model, run = self.model, self._planned(graph, plan)
        given = unplanned = model.as_it_is(graph)
        if model.file.plan is not None:
            unplanned = model.placement(self._unplanned(graph))
        if not (partial := self._is_misread(run.fixed)):
            planned = model.placement(run)
        else:
            planned = self._without_misread_offsets(graph, run)
        yields = partial
        if model.guarded and planned.fault is None:
            assert isinstance(graph, Graph)
            planned, yields = model.with_guard(planned, graph), True
        return PlacementChoice(planned, given, unplanned, self._capacity(graph), partial, yields)

    def written(self, graph: GraphData, plan: Plan) -> ArenaPlacement:
        """The placement that goes into the model."""
        if not needs_planner(graph, plan):
            return self.compare(graph, plan).written
        banked = BankedPlan(self.flat, graph, plan)
        fixed = banked.end_to_end()
        heads = {build: banked.head(requests) for build, requests in self.flat.requests.items()}
        fixed = {} if self._is_misread(fixed) else fixed
        run = Replay(banked.order, fixed, (), fixed, sum(plan.peaks()), heads, {}, None)
        return self.model.placement(run)

    def _describe_banks(self, banked: BankedPlan, common: Verdict) -> Description:
        model, graph = self.model, banked.graph
        sizes = {bank.id: peak for bank, peak in zip(graph.banks, banked.peaks, strict=True)}
        own = graph.banks[banked.arena_bank].id
        sizes[own] = sizes.pop(own)
        figures = model.figures(self.written(graph, banked.plan))
        verdict = verdict_of(
            model.target, figures, replace(common, banks=sizes), model.given_figures
        )
        note = (
            f"The runtime's own structures lie in {quote(own)}. Firmware carries this plan out with"
            " the planner that `-o NAME.h` writes."
        )
        verdict = replace(verdict, head=sum(banked.plan.peaks()))
        return Description((note, *self._notes(verdict)), verdict)

    def _notes(self, verdict: Verdict) -> Iterator[str]:
        if (before := verdict.arena_before) and (after := verdict.arena):
            yield (
                f"The whole arena on {verdict.where}: {before:,} bytes before, {after:,}"
                f" after{saving(before, after)}."
            )
        grown = [it for it in verdict.chips if (it.arena or 0) > (it.arena_before or math.inf)]
        if 0 < len(grown) < len(verdict.chips) and not verdict.banks:
            yield (
                f"The arena grows on {', '.join(str(it.target) for it in grown)}. Name your chip"
                " with --target, for a plan that has room for its kernels' scratch."
            )
        if self.model.has_appended_weights:
            yield (
                "The weights are stored after the flatbuffer, where TFLite Micro does not look. The"
                " figures are for a written model, which has them inline."
            )
        if self.flat.intact:
            some = any(len(each) < len(self.model.builds) for each in self.flat.intact.values())
            yield (
                f"The plan keeps {', '.join(map(quote, self.flat.intact))} intact, as the given"
                f" model does{' on some builds' * some}. --reuse-inputs frees those bytes."
            )

    def _common(self, graph: GraphData) -> Verdict:
        """The part of the verdict that is the same on every build."""
        alignments = {graph.tensors[id].alignment for id in self.flat.planned.values()}
        alignments |= {bank.alignment for bank in graph.banks}
        return Verdict(
            RUNTIME,
            None,
            alignment=math.lcm(ARENA_ALIGNMENT, *alignments),
            capacity=self._capacity(graph),
            unknowns=self.model.unknowns,
        )

    def _capacity(self, graph: GraphData) -> int | None:
        """That of the whole arena, as it was before `with_room`."""
        room = graph.banks[arena_bank(graph)].capacity
        return None if room is None else room + (self.share or 0)

    def _uses_as_given(self) -> Mapping[Build, ArenaUse]:
        return self.model.placement(self.held.run, {}).uses

    def _rooms(self, capacity: int) -> dict[Build, int]:
        """The largest head that each build has room for; -1 if it has none even for itself."""
        heads = {build: use.largest_head(capacity) for build, use in self._uses_as_given().items()}
        return {build: -1 if head is None else head for build, head in heads.items()}

    def _spare_scratch(self, build: Build) -> int:
        """The most by which a plan can be too large because this build asks for less scratch."""
        sizes = self.flat.graph.tensors
        planned = {
            op: sum(sizes[id].bytes or 0 for id in ids) for op, ids in self.flat.scratch.items()
        }
        requests = self.flat.requests[build]
        return max((n for op, n in planned.items() if n > sum(requests.get(op, ()))), default=0)

    def _unplanned(self, graph: GraphData) -> Replay:
        return replay(self.flat, graph, tuple(self.flat.graph.steps), {})

    def _replay(self, graph: GraphData, plan: Plan) -> Replay:
        by_runtime = self.flat.left_to_runtime | self.flat.scratch_ids
        places = zip(plan.ids, plan.offset.tolist(), strict=True)
        fixed = {id: offset for id, offset in places if id not in by_runtime}
        return replay(self.flat, graph, plan.order or tuple(graph.steps), fixed)

    def _planned(self, graph: GraphData, plan: Plan) -> Replay:
        return self._with_keepers(graph, self._replay(graph, plan))

    def _with_keepers(self, graph: GraphData, run: Replay) -> Replay:
        """The run with a keeper for each tensor that the runtime would spoil."""
        flat = self.flat
        main = {flat.planned.get(index) for index in flat.file.subgraphs[0].tensors}
        able = (main & run.fixed.keys()) - flat.state - self.options.size.keys()
        # Scratch that one keeper turns away may settle on another tensor.
        while more := [id for id in run.overwritten if id in able and id not in run.kept]:
            run = replay(flat, graph, run.order, run.fixed, (*run.kept, *more))
        return run

    def _is_misread(self, fixed: Mapping[str, int]) -> bool:
        old = any(build.misreads_subgraph_plans for build in self.model.builds)
        return old and self.flat.as_misread(fixed) != fixed

    def _without_misread_offsets(self, graph: GraphData, run: Replay) -> ArenaPlacement:
        left_out = {*self.flat.misread, *self.flat.misread.values()}
        fixed = {id: offset for id, offset in run.fixed.items() if id not in left_out}
        run = self._with_keepers(graph, replay(self.flat, graph, run.order, fixed))
        assert isinstance(graph, Graph)
        # Two tensors may have shared bytes by way of a third, which now lies elsewhere.
        for finding in overlaps(graph, run.offsets, run.order)[:1]:
            run = replace(run, fault=finding.message)
        return self.model.placement(run)

    def _is_the_model(self, graph: GraphData) -> bool:
        """Whether the graph still has the model's steps and sizes, whatever else it asks for."""

        def outline(each: GraphData) -> object:
            sizes = {id: tensor.bytes for id, tensor in each.tensors.items()}
            return sizes, {id: _wiring(step) for id, step in each.steps.items()}

        return outline(graph) == outline(self.flat.graph)


def _sound(verdict: Verdict) -> list[Verdict]:
    return [chip for chip in verdict.chips or (verdict,) if not chip.faults]


def _may_lie_at(tensor: Tensor, offset: int) -> bool:
    return offset % tensor.alignment == 0 and tensor.fixed_offset in (None, offset)
