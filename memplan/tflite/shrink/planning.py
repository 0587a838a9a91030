"""Writing a rewritten model, and finding a verified plan for the file as it is written."""

from __future__ import annotations

import warnings
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, replace
from functools import cached_property

from memplan.core.budget import Budget
from memplan.core.errors import MemplanWarning
from memplan.core.options import Options
from memplan.core.plan import Plan
from memplan.graph import Graph
from memplan.graph.items import Alias, Step
from memplan.graph.layout import Layout
from memplan.graph.planning.prepared import Prepared
from memplan.graph.planning.solving import solve_prepared
from memplan.tflite.arena.deployment import Comparison
from memplan.tflite.arena.runtime import TfliteMicro
from memplan.tflite.file.patch import with_plan
from memplan.tflite.file.records import ModelFile
from memplan.tflite.file.rewritten import write_draft
from memplan.tflite.model import read_tflite
from memplan.tflite.shrink.rewrites.draft import Draft

_WORK_PER_OPERATOR = 0.6  # to write it, read it and verify its place


@dataclass(frozen=True, eq=False)
class Planned:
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
    def comparison(self) -> Comparison:
        return self.runtime.compare(self.graph, self.plan)

    @property
    def arena(self) -> int:
        return self.comparison.written.use.arena

    @property
    def head(self) -> int:
        return self.comparison.written.run.head

    @property
    def file(self) -> ModelFile:
        return self.runtime.flat.file

    @cached_property
    def overlaps_taken(self) -> int:
        """How many outputs overlap an input, by this plan or by one that the file keeps."""
        graph = self.runtime.held.flat.graph if self.file.plan else self.graph
        offsets = self.comparison.written.run.offsets
        return sum(
            0
            <= offsets[each.input] - offsets[each.output]
            < (graph.tensors[each.output].bytes or 0)
            for step in graph.steps.values()
            for each in step.overlaps
        )

    def improved(self, budget: Budget) -> Planned:
        return _solved(self.prepared, budget, self.plan)

    def layout(self, *, as_given: bool = False) -> Layout:
        """Return the layout of the plan, or of the file as it is if that is valid."""
        own = self.runtime.own_plans(self.graph) if as_given else ()
        return self.prepared.layout(next(filter(self.prepared.verify, own), self.plan))

    def to_bytes(self) -> bytes:
        run = self.comparison.written.run
        return with_plan(self.file, self.runtime.offline_plan(run), run.order)


def stage(budget: Budget, fraction: float) -> Budget:
    """Return a fraction of the work that is left, and more of the time, so the work ends first."""
    return budget.share(min(1.6 * fraction, 0.9)).limited(fraction * budget.work_left)


def graph_of(draft: Draft, options: Options, budget: Budget, *, overlap: bool) -> Graph:
    """Write the draft and read it back, with just the aliases that the draft asks for."""
    budget.charge(_WORK_PER_OPERATOR * len(draft.operators))
    with _without_warnings():  # they would repeat those about the given model
        read = read_tflite(write_draft(draft), draft.model.place, options)
        graph = Prepared(read, options).shaped
    assert isinstance(graph, Graph) and isinstance(graph.runtime, TfliteMicro)
    flat, steps = graph.runtime.flat, dict(graph.steps)
    tensors = flat.file.tensors
    for drafted, written in zip(draft.operators, flat.file.subgraphs[0].operators, strict=True):
        step = steps[written.id]
        if drafted.outputs and (sharing := draft.sharing.get(drafted.outputs[0])) is not None:
            ports = zip(drafted.inputs, written.inputs, strict=True)
            step = _narrowed(step, [tensors[new].id for old, new in ports if old in sharing])
        if overlap:  # A plan that a model holds may take every overlap that is safe.
            step = replace(step, overlaps=graph.runtime.held.flat.graph.steps[step.id].overlaps)
        steps[written.id] = step
    return graph.copy(steps=steps.values())


def plan(graph: Graph, options: Options, budget: Budget) -> Planned:
    """Find the best plan that the budget allows. There is always one."""
    return _solved(Prepared(graph, options), budget, None)


def _solved(prepared: Prepared, budget: Budget, start: Plan | None) -> Planned:
    result = solve_prepared(prepared, budget=budget, start=start)
    return Planned(prepared, result.plan, result.status == "optimal")


def _narrowed(step: Step, inputs: Sequence[str]) -> Step:
    def kept(aliases: Sequence[Alias]) -> tuple[Alias, ...]:
        return tuple(alias for alias in aliases if alias.input in inputs)

    return replace(
        step, views=kept(step.views), in_place=kept(step.in_place), parts=kept(step.parts)
    )


@contextmanager
def _without_warnings() -> Iterator[None]:
    with warnings.catch_warnings():
        warnings.simplefilter("ignore", MemplanWarning)
        yield
