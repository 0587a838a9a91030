"""A model as it is, with whatever offline plan it holds: what it needs, and whether it is safe."""

from __future__ import annotations

from collections.abc import Collection, Iterator, Mapping, Sequence
from dataclasses import replace
from functools import cached_property

from memplan.core.options import Options
from memplan.core.plan import Plan
from memplan.core.problem import NONE
from memplan.core.result import Finding
from memplan.core.units import quote
from memplan.graph import Graph
from memplan.graph.aliases.copies import with_copies
from memplan.graph.items import Alias, GraphData
from memplan.graph.verifier.play import play
from memplan.tflite.arena.flatten import FlatModel, flatten
from memplan.tflite.arena.replay import Replay, replay
from memplan.tflite.arena.sizes import unknown_size
from memplan.tflite.file.records import ARENA_ALIGNMENT, ModelFile
from memplan.tflite.targets.target import Build, Chip


class HeldPlan:
    """The plan may come from any tool, so it may take every alias that is safe on the target."""

    @classmethod
    def of(cls, file: ModelFile, options: Options, only: Chip | None = None) -> HeldPlan:
        """`only` has builds that read the plan alike, and stands in for the options' target."""
        # Without a plan nothing shares bytes, and finding the aliases would be wasted work.
        held = file.usable_plan is not None
        plain = replace(options, in_place=held, keep_inputs=False)
        return cls(flatten(file, plain, as_held=held, safe_on=only), options, only)

    def __init__(self, flat: FlatModel, options: Options, only: Chip | None = None) -> None:
        self.flat, self._options, self._is_part = flat, options, only is not None
        self._file = file = flat.file
        if self.flat.unknown:
            raise unknown_size(file, self.flat.unknown)
        offsets = file.usable_plan or [NONE] * len(file.tensors)
        planned = self.flat.planned.items()
        self.fixed = {id: offsets[index] for index, id in planned if offsets[index] != NONE}
        if only is not None and only.builds[0].misreads_subgraph_plans:
            self.fixed = self.flat.as_misread(self.fixed)

    @cached_property
    def run(self) -> Replay:
        """The set-up, with the head that each build reaches as it reads the plan."""
        run = self._replay(self.flat.graph)
        if self._is_misread:
            heads = {build: part.run.heads[build] for build, part in self._parts.items()}
            return replace(run, heads=heads)
        return run

    def findings(
        self, asked: GraphData | None = None, intact: Collection[str] = ()
    ) -> Mapping[Build, tuple[Finding, ...]]:
        """Play the model on the plan's offsets. `asked` is its graph with the user's options.

        The `intact` inputs are retained there only because this very plan keeps them.
        """
        if asked is None:
            return self._own_findings
        if intact:
            assert isinstance(asked, Graph)
            asked = with_retained(asked, intact, retain=False)
        if not self._is_misread and not self._play(asked):
            return dict.fromkeys(self.flat.requests, ())
        found = {part: part._play(asked) for part in set(self._parts.values())}
        return {build: found[part] for build, part in self._parts.items()}

    @cached_property
    def intact_inputs(self) -> dict[str, frozenset[Build]]:
        """The inputs whose bytes outlast a run, each with the builds on which they do."""
        own, main = self.flat.graph, self._file.subgraphs[0]
        ids = [self.flat.planned[index] for index in main.inputs if index in self.flat.planned]
        ids = [id for id in ids if not own.tensors[id].retain]
        lost = self._replay(with_retained(own, ids)).overwritten
        builds = {id: self.flat.requests.keys() - lost.get(id, ()) for id in ids}
        return {id: frozenset(builds[id]) for id in ids if builds[id] and self._plan_spares(id)}

    def with_its_aliases(self, graph: Graph) -> Graph:
        """Give the model's graph the aliases that a sound plan relies on, so that none is lost."""
        own = self.flat.graph
        if any(self.findings().values()):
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

    @cached_property
    def _own_findings(self) -> Mapping[Build, tuple[Finding, ...]]:
        return self.findings(self.flat.graph)

    @cached_property
    def _is_misread(self) -> bool:
        old = any(build.misreads_subgraph_plans for build in self.flat.requests)
        return old and not self._is_part and self.flat.as_misread(self.fixed) != self.fixed

    @cached_property
    def _parts(self) -> dict[Build, HeldPlan]:
        """The plan as each build sees it. Builds that agree on all that matters share one."""
        alike: dict[object, list[Build]] = {}
        for build, requests in self.flat.requests.items():
            needs = (build.needs(each, self._file.tensors) for each in self._file.operators)
            sharing = tuple(each and (each.reference, each.shares_bytes) for each in needs)
            key = build.misreads_subgraph_plans, sharing, tuple(requests.items())
            alike.setdefault(key, []).append(build)
        return {
            build: part
            for builds in alike.values()
            for part in [HeldPlan.of(self._file, self._options, Chip("", *builds))]
            for build in builds
        }

    def _plan_spares(self, id: str) -> bool:
        """Whether no tensor that the plan places is written over this input."""
        if id not in self.fixed:
            return True
        graph = with_retained(self.flat.graph, [id])
        found = overlaps(graph, self.fixed, self.run.order)
        return all(id not in (each.buffer, each.other) for each in found)

    def _play(self, asked: GraphData) -> tuple[Finding, ...]:
        file, own = self._file, self.flat.graph
        if file.plan is not None and file.usable_plan is None:
            message = f"the plan has {len(file.plan):,} offsets for {len(file.tensors):,} tensors"
            return (Finding("Missing", None, None, message),)
        scratch = self.flat.scratch_ids
        graph = own
        if asked is not own and any(asked.tensors.get(id) != it for id, it in own.tensors.items()):
            tensors = own.tensors.items()
            graph = own.copy(
                tensors=(it if id in scratch else asked.tensors.get(id, it) for id, it in tensors)
            )
        run = self.run if graph is own else self._replay(graph)
        findings = list(_bad_offsets(self.flat, self.fixed))
        if self.fixed:
            findings += overlaps(graph, run.offsets, run.order)
        if run.fault is not None and not findings:
            findings.append(Finding("Runtime", None, None, run.fault))
        return tuple(findings)

    def _replay(self, graph: Graph) -> Replay:
        return replay(self.flat, graph, tuple(graph.steps), self.fixed)


def overlaps(graph: Graph, offsets: Mapping[str, int], order: Sequence[str]) -> tuple[Finding, ...]:
    """What the verifier finds when it runs the graph on these offsets."""
    plan = Plan.of_offsets(graph.banks[0].id, offsets, order)
    return play(with_copies(graph, plan, {}), plan, order).findings


def with_retained(graph: Graph, ids: Collection[str], *, retain: bool = True) -> Graph:
    """The graph with these tensors kept to the end, or no longer kept."""
    tensors = graph.tensors.values()
    return graph.copy(
        tensors=(replace(it, retain=retain) if it.id in ids else it for it in tensors)
    )


def _bad_offsets(flat: FlatModel, fixed: Mapping[str, int]) -> Iterator[Finding]:
    for id, offset in fixed.items():
        if offset < 0 or offset % ARENA_ALIGNMENT:
            message = f"{quote(id)} is at offset {offset}, which is not one of 0, 16, 32 and so on"
            yield Finding("Offset" if offset < 0 else "Alignment", id, None, message)
        if id in flat.left_to_runtime:
            message = (
                f"{quote(id)} has an offset, which leaves the variable with the same index in a"
                " later subgraph without memory"
            )
            yield Finding("Offset", id, None, message)
