"""Whether a model runs on each build of a target, and in how much: the making of its verdict."""

from __future__ import annotations

import json
import math
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import NamedTuple

from memplan.core.options import Options
from memplan.core.units import quote
from memplan.core.verdict import Verdict
from memplan.graph import Graph
from memplan.graph.items import GraphData
from memplan.tflite.arena.flatten import EVERY_CHIP, FlatModel, flatten, given_state
from memplan.tflite.arena.held_plan import HeldPlan, overlaps, with_retained
from memplan.tflite.arena.placement import ArenaPlacement, offline_plan, run_order
from memplan.tflite.arena.refusals import refusals
from memplan.tflite.arena.replay import Replay, overwrite_message, replay
from memplan.tflite.arena.sizes import rounded, with_prepared_shapes
from memplan.tflite.arena.use import ArenaUse, Tenant, shared_arena_use
from memplan.tflite.file.inline import with_weights_inline
from memplan.tflite.file.keepers import with_keepers
from memplan.tflite.file.parse import parse_model
from memplan.tflite.file.records import ARENA_ALIGNMENT, ModelFile
from memplan.tflite.targets import CHIPS, target_named
from memplan.tflite.targets.kernels.custom import CUSTOM_RULES
from memplan.tflite.targets.target import Build, Target

RUNTIME = "tflite_micro"
APPENDED_WEIGHTS = (
    "The weights are stored after the flatbuffer, where TFLite Micro does not look, so it computes"
    " garbage. A model that `memplan solve MODEL -o FILE` writes has them inline."
)
_MOST_NAMED = 5
# Two arenas have an allocator each. Together they are three pointers larger than a single one.
_SECOND_ALLOCATOR_POINTERS = 4


def judge(model: bytes, place: str, options: Options) -> Verdict:
    """The verdict on a model as it is, with any plan that it holds."""
    return TargetModel(parse_model(model, place), options).verdict_as_given(options.capacity)


def as_written(file: ModelFile) -> ModelFile:
    """The model as the runtime will see it once memplan has written it."""
    if _has_appended_weights(file):
        file = parse_model(with_weights_inline(file), file.place)
    return with_prepared_shapes(file)


class BuildFigures(NamedTuple):
    """What a model needs on one build. There is no `use` if some tensor has no size."""

    use: ArenaUse | None
    faults: tuple[str, ...]
    unsafe: bool = False


Figures = Mapping[Build, BuildFigures]


@dataclass(frozen=True, eq=False)
class TargetModel:
    """One model under the options that it is read with, on all the builds that they stand for."""

    given: ModelFile
    options: Options
    _uses: dict[object, ArenaUse] = field(default_factory=dict)

    @cached_property
    def file(self) -> ModelFile:
        return as_written(self.given)

    @cached_property
    def target(self) -> Target | None:
        return None if self.options.target is None else target_named(self.options.target)

    @property
    def builds(self) -> tuple[Build, ...]:
        """One of each kind of build that the verdict covers."""
        return (self.target or EVERY_CHIP).distinct_builds

    @cached_property
    def planned_for(self) -> list[Build]:
        """Those of `builds` whose scratch the plan has room for."""
        kinds = {build.behaviour for build in target_named(self.options.target).builds}
        return [build for build in self.builds if build.behaviour in kinds]

    @cached_property
    def held(self) -> HeldPlan:
        file, options = self.file, self.options
        if file.usable_plan is None and not (options.in_place or options.keep_inputs):
            return HeldPlan(self._as_asked, options)
        return HeldPlan.of(file, options)

    @cached_property
    def _as_asked(self) -> FlatModel:
        return flatten(self.file, self.options)

    @cached_property
    def flat(self) -> FlatModel:
        """The graph to plan: with the sharing of the model's plan, and the inputs that it keeps."""
        options, flat = self.options, self._as_asked
        if flat.unknown:
            return flat
        # Constraints may part the tensors that the model's plan joins.
        if self.file.usable_plan is not None and not options.constraints:
            flat = replace(flat, graph=self.held.with_its_aliases(flat.graph))
        if not (intact := {id: on for id, on in self._intact.items() if id not in self.guarded}):
            return flat
        asked = any(each.get("retain") for each in options.constraints.values())
        return replace(
            flat, graph=with_retained(flat.graph, intact), intact={} if asked else intact
        )

    @property
    def _intact(self) -> Mapping[str, frozenset[Build]]:
        options = self.options
        return {} if options.keep_inputs or options.reuse_inputs else self.held.intact_inputs

    @cached_property
    def guarded(self) -> Mapping[str, frozenset[Build]]:
        """The inputs that the model leaves intact only on builds whose scratch is not planned.

        They do not raise the peak. If a plan would spoil one, a written model stays as it is, so
        there are none where it could not.
        """
        options, planned = self.options, set(self.planned_for)
        found = {id: on for id, on in self._intact.items() if planned.isdisjoint(on)}
        asks_more = options.alignment or options.constraints or options.bank or options.weights
        if not found or asks_more or self.file.plan is not None or self.held.run.fault:
            return {}
        return found

    @cached_property
    def refusals(self) -> Mapping[Build, tuple[str, ...]]:
        """Why a written model would not run, whatever its plan."""
        own = given_state(self.options).keys()
        custom = {each.id for each in self.file.operators if each.custom}
        return refusals(self.file, self.builds, own & custom)

    def faults_of_new_order(self, order: Sequence[str]) -> dict[Build, str]:
        """What goes wrong on the builds that run the model in its own order, but not in this."""
        rank, file = {id: number for number, id in enumerate(order)}, self.file
        operators = [
            operator
            for subgraph in file.subgraphs
            for operator in sorted(subgraph.operators, key=lambda each: rank.get(each.id, 0))
        ]
        return {
            build: f"operator {quote(operator.id)}, in the new order, {fault.reason}"
            for build in (self.builds if operators != file.operators else ())
            for operator, fault in build.faults_of_order(operators, file.tensors)
            if not self.refusals[build]
        }

    @cached_property
    def unknowns(self) -> tuple[str, ...]:
        """What the arena's size waits for."""
        return tuple(_unknowns(self.file, self.options))

    @property
    def has_appended_weights(self) -> bool:
        return _has_appended_weights(self.given)

    @property
    def operators(self) -> tuple[str, ...]:
        """The distinct kinds of the model's operators."""
        return tuple(sorted({each.name for each in self.file.operators}))

    def tenant(self, build: Build, run: Replay, file: ModelFile | None = None) -> Tenant:
        """The model with this placement, as one of those that may share an arena."""
        file, options = file or self.file, self.options
        order, plan = run_order(file, run), offline_plan(file, run)
        return Tenant(
            file, run.heads[build], options.scratch_sizes, order, plan, given_state(options)
        )

    def placement(self, run: Replay, unsafe: Mapping[Build, str] | None = None) -> ArenaPlacement:
        """The whole arena around a run. Unless given, what is `unsafe` comes from the run."""
        file = self.file
        if run.kept:
            kept = [index for index, id in self.flat.planned.items() if id in run.kept]
            file = as_written(parse_model(with_keepers(file, kept), file.place))
        # The plan matters to the tail only where it places variables, as a held one may.
        variables = run.fixed is self.held.fixed and any(each.variable for each in file.tensors)
        key = tuple(run.order), tuple(run.kept), variables
        uses = {}
        for build in self.builds:
            if (key, build) not in self._uses:
                self._uses[key, build] = shared_arena_use([self.tenant(build, run, file)], build)
            uses[build] = self._uses[key, build].with_head(run.heads[build])
        if unsafe is None:
            spoilt = {b: overwrite_message(id) for id, on in run.overwritten.items() for b in on}
            unsafe = spoilt or (dict.fromkeys(self.builds, run.fault) if run.fault else {})
            unsafe = unsafe or self.faults_of_new_order(run.order)
        return ArenaPlacement(run, file, uses, max(uses[b].arena for b in self.planned_for), unsafe)

    def with_guard(self, placement: ArenaPlacement, graph: Graph) -> ArenaPlacement:
        """The placement, marked as unsafe where it spoils one of the `guarded` inputs."""
        run, graph = placement.run, with_retained(graph, self.guarded)
        by_plan = {
            id for it in overlaps(graph, run.fixed, run.order) for id in (it.buffer, it.other)
        }
        by_runtime = replay(self.flat, graph, run.order, run.fixed, run.kept).overwritten
        spoilt = {
            build: (
                f"{quote(id)} would be overwritten, which the given model leaves intact on some"
                " chips (name yours with --target, or add --reuse-inputs)"
            )
            for id, builds in self.guarded.items()
            for build in self.builds
            if build in builds and (id in by_plan or build in by_runtime.get(id, ()))
        }
        return replace(placement, unsafe={**spoilt, **placement.unsafe})

    def as_it_is(self, asked: GraphData | None = None) -> ArenaPlacement:
        """The model with the plan that it holds. `asked` is its graph with the user's options."""
        findings = self.held.findings(asked, self.flat.intact if asked else ())
        unsafe = {build: found[0].message for build, found in findings.items() if found}
        return self.placement(self.held.run, unsafe)

    def figures(self, placement: ArenaPlacement) -> Figures:
        """What each build makes of a written model with this placement."""
        planned = bool(placement.run.fixed) or self.file.plan != self.file.usable_plan
        opening = "The model's plan is not safe:" if planned else "Without a plan,"
        figures = {}
        for build in self.builds:
            unsafe = [f"{opening} {placement.unsafe[build]}."] if build in placement.unsafe else []
            faults = (*self.refusals[build], *unsafe)
            figures[build] = BuildFigures(placement.uses[build], faults, planned and bool(unsafe))
        return figures

    @cached_property
    def given_figures(self) -> Figures:
        """What each build makes of the model as it is."""
        if any(self.refusals.values()) and self._as_asked.unknown:
            return {build: BuildFigures(None, self.refusals[build]) for build in self.builds}
        more = (APPENDED_WEIGHTS,) * self.has_appended_weights
        figures = self.figures(self.as_it_is())
        return {build: each._replace(faults=each.faults + more) for build, each in figures.items()}

    def verdict_as_given(self, capacity: int | None) -> Verdict:
        """The verdict on the model as it is."""
        alignment = math.lcm(ARENA_ALIGNMENT, self.options.alignment or 1)
        common = Verdict(RUNTIME, None, alignment=alignment, capacity=capacity)
        return verdict_of(self.target, self.given_figures, replace(common, unknowns=self.unknowns))


def verdict_of(
    target: Target | None, figures: Figures, common: Verdict, before: Figures | None = None
) -> Verdict:
    """Join the builds' figures into the verdict on a target, or with none on every chip.

    `common` has the fields that all builds share. Its `banks` are those besides the arena, whose
    own bank it names last.
    """
    kinds = {build.behaviour: build for build in figures}

    def on_build(build: Build) -> Verdict:
        use, faults, unsafe = figures[kinds[build.behaviour]]
        verdict = replace(common, target=build.name, faults=faults, unsafe=unsafe, banks={})
        old = before and before[kinds[build.behaviour]]
        if old and old.use and not old.faults and not common.unknowns:
            verdict = replace(verdict, arena_before=old.use.arena, head_before=old.use.head)
        if use is None or faults:
            return replace(verdict, unknowns=())
        banks = {**common.banks, **dict.fromkeys(list(common.banks)[-1:], use.arena)}
        total = sum(banks.values()) or use.arena
        if common.unknowns:
            return replace(verdict, head=use.head, at_least=total, banks=banks)
        persistent = rounded(use.tail) + rounded(_SECOND_ALLOCATOR_POINTERS * build.pointer)
        two = None if banks else (persistent, use.non_persistent)
        return replace(verdict, head=use.head, arena=total, banks=banks, two_arenas=two)

    def on_target(each: Target) -> Verdict:
        return Verdict.of_builds(each.name, each.libraries, [on_build(b) for b in each.builds])

    return on_target(target) if target else Verdict.of_chips([on_target(chip) for chip in CHIPS])


def _has_appended_weights(file: ModelFile) -> bool:
    return any(tensor.buffer in file.appended_buffers for tensor in file.tensors)


def _unknowns(file: ModelFile, options: Options) -> Iterator[str]:
    known = given_state(options)
    custom = [each for each in file.operators if each.custom and each.name not in CUSTOM_RULES]
    if ids := [each.id for each in custom if each.id not in known]:
        example = json.dumps({ids[0]: {"scratch": [256], "state": 32}})
        yield (
            f"memplan does not know what the custom kernel of {_listed(ids)} takes from the arena."
            f" Give its scratch and its lasting bytes in a --scratch file, such as {example}."
        )
    if b"COMPRESSION_METADATA" in file.metadata:
        yield (
            "The model has compressed weights, and memplan cannot size what the runtime needs to"
            " expand them. It needs the model uncompressed, or with TFLM_DECODE operators."
        )


def _listed(ids: Sequence[str]) -> str:
    more = f" and {len(ids) - _MOST_NAMED:,} more" * (len(ids) > _MOST_NAMED)
    return ", ".join(map(quote, ids[:_MOST_NAMED])) + more
