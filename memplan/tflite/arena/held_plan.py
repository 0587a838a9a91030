"""A model as it is, with whatever offline plan it holds: what it needs, and whether it is safe."""

from __future__ import annotations

from dataclasses import replace
from functools import cached_property

from memplan.core.options import Options
from memplan.core.plan import Plan
from memplan.core.problem import NONE
from memplan.core.result import Finding, Report
from memplan.core.units import quote
from memplan.graph import Graph
from memplan.graph.copies import with_copies
from memplan.graph.items import Alias, GraphData
from memplan.graph.verifier.play import play
from memplan.tflite.arena.flatten import flatten
from memplan.tflite.arena.replay import Run, replay
from memplan.tflite.arena.sizes import unknown_size
from memplan.tflite.file.records import ARENA_ALIGNMENT, ModelFile


class HeldPlan:
    """The plan may come from any tool, so it may take every alias that is safe on the target."""

    def __init__(self, file: ModelFile, options: Options) -> None:
        self._file = file
        self.flat = flatten(file, replace(options, in_place=True), as_held=True)
        if self.flat.unknown:
            raise unknown_size(file, self.flat.unknown)
        offsets = file.usable_plan or [NONE] * len(file.tensors)
        planned = self.flat.planned.items()
        self.fixed = {id: offsets[index] for index, id in planned if offsets[index] != NONE}

    @cached_property
    def run(self) -> Run:
        return self._replay(self.flat.graph)

    def check(self, asked: GraphData) -> Report:
        """Play the model on the plan's offsets, with its scratch where the runtime puts it."""
        file, graph = self._file, self._graph(asked)
        run = self.run if graph is self.flat.graph else self._replay(graph)
        if file.plan is not None and file.usable_plan is None:
            message = f"the plan has {len(file.plan):,} offsets for {len(file.tensors):,} tensors"
            return Report((Finding("Missing", None, None, message),))
        findings = [
            Finding(
                "Offset" if offset < 0 else "Alignment",
                id,
                None,
                f"{quote(id)} is at offset {offset}, which is not one of 0, 16, 32 and so on",
            )
            for id, offset in self.fixed.items()
            if offset < 0 or offset % ARENA_ALIGNMENT
        ]
        findings += [
            Finding(
                "Offset",
                id,
                None,
                f"{quote(id)} has an offset, which leaves the variable with the same index in a"
                " later subgraph without memory",
            )
            for id in sorted(self.flat.left_to_runtime & self.fixed.keys())
        ]
        plan = Plan.of_offsets(graph.banks[0].id, run.offsets, run.order)
        findings += play(with_copies(graph, plan, {}), plan, run.order).findings
        if run.fault is not None and not findings:
            findings.append(Finding("Runtime", None, None, run.fault))
        return Report(tuple(findings))

    def with_its_aliases(self, graph: Graph) -> Graph:
        """Give the model's graph the aliases that a sound plan relies on, so that none is lost."""
        own = self.flat.graph
        if not self.check(own):
            return graph

        def shares_bytes(alias: Alias) -> bool:
            if alias.output not in self.fixed or alias.input not in self.fixed:
                return False
            low, high = sorted((alias.output, alias.input), key=self.fixed.__getitem__)
            return self.fixed[high] < self.fixed[low] + (own.tensors[low].bytes or 0)

        steps = []
        for step in graph.steps.values():
            held = own.steps[step.id].aliases if step.id in own.steps else []
            more = [each for each in held if each not in step.aliases and shares_bytes(each[1])]
            steps.append(step.with_aliases([*step.aliases, *more]) if more else step)
        return graph.copy(steps=steps)

    def _replay(self, graph: Graph) -> Run:
        return replay(self.flat, graph, tuple(graph.steps), self.fixed)

    def _graph(self, asked: GraphData) -> Graph:
        own = self.flat.graph
        tensors = (asked.tensors.get(id, tensor) for id, tensor in own.tensors.items())
        return own if asked is own else own.copy(tensors=tensors, banks=asked.banks)
