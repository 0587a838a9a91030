"""Writing a design as a model, and finding a verified plan for the file as it is written."""

from __future__ import annotations

import warnings
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any

from memplan.core.budget import Budget
from memplan.core.errors import MemplanWarning
from memplan.core.options import Options
from memplan.core.plan import Plan
from memplan.core.rules import PAIR_KINDS
from memplan.core.verdict import Verdict
from memplan.graph import Graph
from memplan.graph.aliases.copies import with_copies
from memplan.graph.items import Alias, Step, Tensor
from memplan.graph.layout import Layout
from memplan.graph.planning.prepared import Prepared
from memplan.graph.planning.solving import solve_prepared
from memplan.tflite.arena.flatten import flatten
from memplan.tflite.arena.placement import ArenaPlacement
from memplan.tflite.arena.runtime import TfliteMicro
from memplan.tflite.file.parse import parse_model
from memplan.tflite.file.records import ModelFile
from memplan.tflite.model import read_tflite
from memplan.tflite.shrink.rewrites.draft import NEW, ModelDraft
from memplan.tflite.shrink.rewrites.original import Original
from memplan.tflite.shrink.rewrites.writing import write_draft, written_tensors

AMPLE_BANK = 1 << 30  # the last bank's capacity while designs are planned, so that each has a plan
WORK_PER_OPERATOR = 0.6  # to write it, read it and verify its place; timed, in milliseconds


@dataclass(frozen=True, eq=False)
class PlannedModel:
    """A model file with a verified plan."""

    prepared: Prepared
    plan: Plan
    proved: bool  # whether no plan for this graph is better

    @property
    def graph(self) -> Graph:
        assert isinstance(self.prepared.shaped, Graph)
        return self.prepared.shaped

    @property
    def runtime(self) -> TfliteMicro:
        assert isinstance(self.graph.runtime, TfliteMicro)
        return self.graph.runtime

    @cached_property
    def written(self) -> ArenaPlacement:
        """The plan as it goes into the model, which may keep its own if that needs less."""
        return self.runtime.written(self.graph, self.plan)

    @property
    def file(self) -> ModelFile:
        return self.written.file

    @cached_property
    def verdict(self) -> Verdict:
        verdict = self.runtime.describe(self.graph, self.plan).verdict
        assert verdict is not None
        return verdict

    @property
    def arena(self) -> int:
        """The bytes that are to be few: the arena, or with several banks its share of the last."""
        verdict = self.verdict
        return [verdict.arena or verdict.at_least or 0, *verdict.banks.values()][-1]

    @property
    def head(self) -> int:
        return self.written.run.head

    @cached_property
    def instructions(self) -> float:
        return self.runtime.flat.target.model_instructions(self.file)

    @cached_property
    def overlaps_taken(self) -> int:
        """How many outputs overlap an input."""
        offsets, tensors = self.written.run.offsets, self.graph.tensors
        return sum(
            0 <= offsets[each.input] - offsets[each.output] < (tensors[each.output].bytes or 0)
            for step in self.graph.steps.values()
            for each in step.overlaps
            if each.input in offsets and each.output in offsets
        )

    def as_written(self) -> PlannedModel:
        """Take the runtime's own placement as the plan, or the model's, if that needs less."""
        if self.verdict.arena_with_plan is None:
            return self
        run = self.written.run
        plan = Plan.of_offsets(self.graph.banks[0].id, run.offsets, run.order)
        graph = with_copies(self.graph, plan, {})  # It need not take the views.
        prepared = Prepared(graph, self.prepared.options.after_shaping())
        return PlannedModel(prepared, prepared.layout(plan).plan, proved=False)

    def layout(self, capacity: int | None) -> Layout:
        """Lay the plan out, with the last bank's capacity if it fits that. It was made without."""
        prepared, (*banks, last) = self.prepared, self.graph.banks
        if last.capacity is not None and capacity is not None and self.arena <= capacity:
            last = replace(last, capacity=last.capacity - AMPLE_BANK + capacity)
            graph = self.graph.copy(banks=[*banks, last])
            prepared = Prepared(graph, prepared.options.after_shaping())
        return prepared.layout(self.plan)

    def layout_as_given(self) -> Layout | None:
        """Lay the model out as the runtime would without this plan, if that is valid."""
        own = self.runtime.own_plans(self.graph)
        return next(map(self.prepared.layout, filter(self.prepared.verify, own)), None)


def planned(prepared: Prepared, budget: Budget, start: Plan | None = None) -> PlannedModel | None:
    """Find the best plan that the budget allows. Only pins and full banks can leave none."""
    result = solve_prepared(prepared, budget=budget, start=start)
    if result.peak is None:
        return None
    return PlannedModel(prepared, result.plan, result.status == "optimal")


def stage(budget: Budget, fraction: float) -> Budget:
    """Return a fraction of the work that is left, and more of the time, so the work ends first."""
    return budget.share(min(1.6 * fraction, 0.9)).limited(fraction * budget.work_left)


def prepared_draft(
    draft: ModelDraft, original: Original, budget: Budget, *, overlap: bool
) -> Prepared:
    """Write the draft and read it back, with just the aliases that the draft asks for."""
    budget.charge(WORK_PER_OPERATOR * len(draft.operators))
    data, place = write_draft(draft), draft.model.place
    options = _options_for(draft, data, original.options)
    with warnings.catch_warnings():  # They would repeat those about the given model.
        warnings.simplefilter("ignore", MemplanWarning)
        graph = Prepared(read_tflite(data, place, options), options).shaped
    assert isinstance(graph, Graph) and isinstance(graph.runtime, TfliteMicro)
    file, steps = graph.runtime.flat.file, dict(graph.steps)
    for drafted, written in zip(draft.operators, file.subgraphs[0].operators, strict=True):
        if drafted.outputs and (sharing := draft.sharing.get(drafted.outputs[0])) is not None:
            ports = zip(drafted.inputs, written.inputs, strict=True)
            shared = [file.tensors[new].id for old, new in ports if old in sharing]
            steps[written.id] = _narrowed(steps[written.id], shared)
    if overlap:  # A plan that a model holds may take every overlap that is safe.
        held = flatten(file, options, as_held=True).graph.steps
        for operator in file.subgraphs[0].operators:
            steps[operator.id] = replace(steps[operator.id], overlaps=held[operator.id].overlaps)
    tensors = {**graph.tensors, **dict(_constrained(draft, file, graph, original))}
    solving = Options(seed=options.seed, workers=options.workers, solver=options.solver)
    return Prepared(graph.copy(tensors=tensors.values(), steps=steps.values()), solving)


def _options_for(draft: ModelDraft, data: bytes, options: Options) -> Options:
    """An id may hold a tensor's or an operator's number, which the rewrite changes."""
    changes: dict[str, Any] = {"constraints": {}, "keep_inputs": False, "reuse_inputs": True}
    changes["reorder"] = False
    if options.size or options.scratch:
        old, new = draft.model, parse_model(data, draft.model.place)
        tensors = {draft.tensors[index].id: id for index, id in _tensor_ids(draft, new).items()}
        operators = [
            *draft.operators,
            *(each for sub in old.subgraphs[1:] for each in sub.operators),
        ]
        steps = {was.id: now.id for was, now in zip(operators, new.operators, strict=True)}
        changes["size"] = {tensors[id]: each for id, each in options.size.items() if id in tensors}
        changes["scratch"] = {
            steps[id]: each for id, each in options.scratch.items() if id in steps
        }
    return replace(options, **changes)


def _tensor_ids(draft: ModelDraft, written: ModelFile) -> dict[int, str]:
    """Return the id in the written model of each tensor of the draft that is in it."""
    in_later_subgraphs = range(draft.model.subgraphs[0].tensors.stop, len(draft.model.tensors))
    numbers = [*written_tensors(draft), *in_later_subgraphs]
    return {index: tensor.id for index, tensor in zip(numbers, written.tensors, strict=True)}


def _constrained(
    draft: ModelDraft, written: ModelFile, graph: Graph, original: Original
) -> Iterator[tuple[str, Tensor]]:
    """Yield the new tensors with what was asked of the old. Bands and scratch keep their banks."""
    ids = _tensor_ids(draft, written)
    renamed = {draft.tensors[index].id: id for index, id in ids.items()}
    for index, id in ids.items():
        old, new = original.planned.get(draft.origins.get(index, index)), graph.tensors.get(id)
        if old is None or new is None or new.constant:
            continue
        if index in draft.origins:
            yield id, replace(_in_banks_of(old, new), alignment=original.band_alignment)
        else:
            rules: dict[str, Any] = {
                kind: [renamed.get(other, other) for other in getattr(old, kind)]
                for kind in PAIR_KINDS
            }
            yield id, replace(old, id=id, bytes=new.bytes, source=new.source, **rules)
    for drafted, operator in zip(draft.operators, written.subgraphs[0].operators, strict=True):
        if drafted.position != NEW and (olds := original.graph.steps[drafted.id].scratch):
            for id in graph.steps[operator.id].scratch:
                yield id, _in_banks_of(original.graph.tensors[olds[0]], graph.tensors[id])


def _in_banks_of(old: Tensor, new: Tensor) -> Tensor:
    return replace(new, banks=old.banks, fixed_bank=old.fixed_bank, alignment=old.alignment)


def _narrowed(step: Step, inputs: Sequence[str]) -> Step:
    def kept(aliases: Sequence[Alias]) -> tuple[Alias, ...]:
        return tuple(alias for alias in aliases if alias.input in inputs)

    return replace(
        step, views=kept(step.views), in_place=kept(step.in_place), parts=kept(step.parts)
    )
