"""What the runtime makes of a plan, beside what it does without one."""

from __future__ import annotations

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from fnmatch import fnmatchcase

from memplan.core.options import Options
from memplan.core.plan import Plan
from memplan.core.problem import NONE
from memplan.core.units import quote
from memplan.runtimes.tflite_micro.flatten import FlatModel
from memplan.runtimes.tflite_micro.model_file import ARENA_ALIGNMENT, MAX_ARENA
from memplan.runtimes.tflite_micro.replay import Arena


@dataclass(frozen=True)
class Run:
    """The runtime's set-up, replayed for one set of `fixed` offsets."""

    order: Sequence[str]
    fixed: Mapping[str, int]
    offsets: Mapping[str, int]  # with those that the runtime chose
    head: int
    overwritten: Sequence[str]  # kept tensors that do not last
    fault: str | None  # why this will not do


@dataclass(frozen=True)
class Deployment:
    unplanned: Run
    planned: Run

    @property
    def falls_back(self) -> bool:
        """Whether the runtime's planner needs less, and also does all that the options ask."""
        return self.unplanned.head < self.planned.head and self.unplanned.fault is None

    @property
    def written(self) -> Run:
        return self.unplanned if self.falls_back else self.planned

    @property
    def verdict(self) -> str:
        before, after = self.unplanned.head, self.planned.head
        if self.falls_back:
            return (
                f"No gain: TFLite Micro's own planner needs an arena head of {before:,} bytes, and"
                f" this plan {after:,}, so a written model leaves the placement to the runtime."
            )
        figures = f"TFLite Micro's arena head: {before:,} bytes with its own planner, {after:,}"
        if after < before:
            return f"{figures} with this plan ({1 - after / before:.1%} less)."
        if after == before:
            return f"{figures} with this plan: no gain."
        return (
            f"{figures} with this plan: no gain, but the price of the options given."
            f" Without a plan, {self.unplanned.fault}."
        )


def deploy(flat: FlatModel, plan: Plan, options: Options) -> Deployment:
    """The plan must place every tensor of the head, and have a legal order."""
    fixed = {id: plan[id].offset for id in flat.planned.values() if id not in flat.left_to_runtime}
    kept = set(flat.kept)
    steps = tuple(flat.graph.steps)
    if any(constraint.retain for constraint in options.constraints.values()):
        kept.update(id for id in flat.planned.values() if plan[id].last in (len(steps), None))
        kept.intersection_update(flat.kept | set(_retained(flat, options)))

    def run(order: Sequence[str], fixed: Mapping[str, int]) -> Run:
        arena = Arena(flat, order)
        offsets = arena.place(fixed)
        head, overwritten = arena.head(offsets), arena.overwritten(kept, offsets, fixed)
        fault = next(_faults(flat, options, offsets, head, overwritten), None)
        return Run(order, fixed, offsets, head, overwritten, fault)

    return Deployment(run(steps, {}), run(plan.order or steps, fixed))


def offline_offsets(flat: FlatModel, run: Run) -> list[int]:
    """An entry for each tensor of the file. The runtime places those that have -1."""
    return [run.fixed.get(tensor.id, NONE) for tensor in flat.file.tensors]


def _matching(flat: FlatModel, pattern: str) -> list[str]:
    ids = flat.planned.values()
    return [pattern] if pattern in ids else [id for id in ids if fnmatchcase(id, pattern)]


def _retained(flat: FlatModel, options: Options) -> Iterator[str]:
    for pattern, constraint in options.constraints.items():
        if constraint.retain:
            yield from _matching(flat, pattern)


def _faults(
    flat: FlatModel,
    options: Options,
    offsets: Mapping[str, int],
    head: int,
    overwritten: Sequence[str],
) -> Iterator[str]:
    for id in overwritten:
        yield f"the runtime would overwrite {quote(id)}, which is to be kept"
    alignments = dict.fromkeys(flat.planned.values(), options.alignment or 1)
    pins = {}
    # An entry that is an id overrules the globs.
    for pattern in sorted(options.constraints, key=lambda pattern: pattern in alignments):
        constraint = options.constraints[pattern]
        for id in _matching(flat, pattern):
            if constraint.alignment is not None:
                alignments[id] = constraint.alignment
            if constraint.fixed_offset is not None:
                pins[id] = constraint.fixed_offset
    for id, alignment in alignments.items():
        where = f"{quote(id)} would be at offset {offsets[id]:,}"
        if offsets[id] != pins.get(id, offsets[id]):
            yield f"{where}, not at its pin"
        for each in (ARENA_ALIGNMENT, options.alignment or 1, alignment):
            if offsets[id] % each:
                yield f"{where}, which is not a multiple of {each}"
    capacity = min(MAX_ARENA, *options.bank.values(), options.capacity or MAX_ARENA)
    if head > capacity:
        yield f"the arena's head would take {head:,} bytes, and the limit is {capacity:,}"
