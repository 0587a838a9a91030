"""Which placement goes into a written model: the new plan, the one it holds, or the runtime's."""

from __future__ import annotations

from collections.abc import Iterator, Mapping
from dataclasses import dataclass

from memplan.core.problem import NONE
from memplan.core.units import quote
from memplan.tflite.arena.replay import Replay
from memplan.tflite.arena.use import ArenaUse
from memplan.tflite.file.keepers import KEEPER
from memplan.tflite.file.patch import with_plan
from memplan.tflite.file.records import ModelFile
from memplan.tflite.targets.target import Build

MISREAD = (
    "The Arduino libraries misread a plan for several subgraphs, so a written model leaves some"
    " tensors to the runtime. With a build as the target, such as cortex-m7-speed, it gets the"
    " whole plan."
)


@dataclass(frozen=True, eq=False)
class ArenaPlacement:
    """One way to lay out the head, with the whole arena that it leads to."""

    run: Replay
    file: ModelFile  # with any keepers
    uses: Mapping[Build, ArenaUse]
    arena: int  # the greatest on the builds whose scratch is planned
    unsafe: Mapping[Build, str]  # what the offsets get wrong, on the builds where they do

    @property
    def fault(self) -> str | None:
        return next(iter(self.unsafe.values()), None)

    @property
    def cost(self) -> tuple[int, int]:
        return self.arena, self.run.head

    def to_bytes(self) -> bytes:
        """The model with this placement."""
        return with_plan(
            self.file, offline_plan(self.file, self.run), run_order(self.file, self.run)
        )


def offline_plan(file: ModelFile, run: Replay) -> list[int]:
    """An offset for each tensor of the file. The runtime places those that have -1."""
    offsets = [run.fixed.get(tensor.id, NONE) for tensor in file.tensors]
    for keeper in file.subgraphs[0].operators[::-1][: len(run.kept)]:
        offsets[keeper.outputs[0]] = offsets[keeper.inputs[0]]
    return offsets


def run_order(file: ModelFile, run: Replay) -> list[str]:
    """The ids of the steps in their order, and then those of any keepers."""
    operators = file.subgraphs[0].operators
    return [*run.order, *(each.id for each in operators[len(operators) - len(run.kept) :])]


@dataclass(frozen=True)
class PlacementChoice:
    """The model with a new plan, beside the model as it was given and with no plan at all."""

    planned: ArenaPlacement
    given: ArenaPlacement
    unplanned: ArenaPlacement
    capacity: int | None
    partial: bool  # whether `planned` leaves out the offsets that a build would misread
    yields: bool  # whether a fault of `planned` is no error, but lets another placement win

    @property
    def written(self) -> ArenaPlacement:
        """The new plan, unless another placement needs less and also does all that is asked."""

        def rank(each: ArenaPlacement) -> tuple[bool, int, int, int]:
            room = self.capacity
            over = sum(room is not None and use.arena > room for use in each.uses.values())
            return self.yields and each.fault is not None, over, *each.cost

        others = [each for each in (self.given, self.unplanned) if each.fault is None]
        return min([self.planned, *others], key=rank)

    @property
    def is_surprise(self) -> bool:
        """Whether a written model would not get the new plan, or would need more than before."""
        return self.written is not self.planned or self.planned.cost > self.given.cost

    @property
    def summary(self) -> str:
        """Say which placement a written model gets, and how its head compares."""
        before, after = self.given.run.head, self.planned.run.head
        held = bool(self.given.run.fixed)
        if self.written is not self.planned:
            keeps = self.written is self.given and held
            other = "the plan in the model" if keeps else "TFLite Micro's own planner"
            then = "keeps the plan that it has" if keeps else "leaves the placement to the runtime"
            why = f"{other} needs an arena head of {self.written.run.head:,} bytes"
            why = f"No gain: {why}, and this plan {after:,}"
            if self.planned.fault is not None:
                why = f"With this plan, {self.planned.fault}"
            return f"{why}, so a written model {then}."
        how = "the plan in the model" if held else "its own planner"
        figures = (
            f"TFLite Micro's arena head: {before:,} bytes with {how}, {after:,} with this plan"
        )
        if self.planned.cost <= self.given.cost or self.given.fault is None:
            return f"{figures}{saving(before, after) or ': no gain'}."
        cause = "The plan in the model will not do, as" if held else "Without a plan,"
        return (
            f"{figures}: no gain, but the price of {'a sound plan under ' * held}the options given,"
            f" which is {self.planned.arena - self.given.arena:,} bytes of the whole arena."
            f" {cause} {self.given.fault}."
        )

    def changes(self) -> Iterator[str]:
        """Say what a written model gets besides the plan, or in place of a part of it."""
        if self.written.run.kept:
            yield (
                f"To keep {', '.join(map(quote, self.written.run.kept))} from the kernels' scratch,"
                f" a written model ends with a {KEEPER} that copies nothing. The firmware must"
                " register that operator."
            )
        if self.partial:
            yield MISREAD


def saving(before: int, after: int) -> str:
    """Words such as " (16.7% less)", or none if nothing is saved."""
    return f" ({1 - after / before:.1%} less)" if after < before else ""
