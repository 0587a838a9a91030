"""A design says which runs of a model are computed in bands. The user limits what it may cost."""

from __future__ import annotations

import math
from collections import defaultdict
from collections.abc import Iterable
from dataclasses import dataclass
from operator import le
from typing import Annotated, NamedTuple

from pydantic import BaseModel, ConfigDict, Field, StrictBool

from memplan.tflite.file.records import ModelFile
from memplan.tflite.shrink.rewrites.band import BandCost
from memplan.tflite.shrink.rewrites.original import Original
from memplan.tflite.shrink.rewrites.stripes import Stripes
from memplan.tflite.windows import multiply_adds

DEFAULT_SLOWDOWN, DEFAULT_EXTRA_WORK = 20.0, 10.0  # percent

_Percent = Annotated[float, Field(ge=0, le=1e6, strict=True)]
_FLASH_CHARGE = 16  # an added operator must save this much arena, for its 100 bytes of flash
_ALIKE = 0.25  # points of slowdown or extra work; well within the error of the estimate


class ShrinkOptions(BaseModel):
    """The options that only `shrink` takes."""

    model_config = ConfigDict(frozen=True, extra="forbid", defer_build=True)

    max_slowdown: _Percent = DEFAULT_SLOWDOWN
    max_extra_work: _Percent = DEFAULT_EXTRA_WORK
    overlap: StrictBool = False
    check: StrictBool = False


class Design(NamedTuple):
    """The runs to stripe among the first operators of a model, and what they add together."""

    tail: int = 0
    instructions: float = 0
    work: int = 0
    peak: int = 0
    operators: int = 0
    stripes: tuple[Stripes, ...] = ()

    @property
    def ranges(self) -> tuple[tuple[int, int], ...]:
        return tuple((run.start, run.stop) for run, _, _ in self.stripes)

    @property
    def outline(self) -> tuple[object, ...]:
        """Each run's operators and its number of cuts. Designs that agree in these are alike."""
        return (*self.ranges, *(len(each.cuts) for each in self.stripes))

    def then(self, stripes: Stripes) -> Design:
        cost = stripes.cost
        return Design(
            self.tail + cost.tail,
            self.instructions + cost.instructions,
            self.work + cost.work,
            max(self.peak, cost.peak),
            self.operators + cost.operators,
            (*self.stripes, stripes),
        )


@dataclass(frozen=True)
class Allowance:
    """What a design may add to a model, and the arena that it is to reach, if not the least."""

    own_work: int  # the multiply-adds of the given model
    own_instructions: float
    saved_instructions: float  # by the rewrites that come before any design
    max_extra_work: float  # percent
    max_slowdown: float
    capacity: int | None = None

    @classmethod
    def of(cls, original: Original, simplified: ModelFile, options: ShrinkOptions) -> Allowance:
        model, instructions = original.file, original.target.model_instructions
        return cls(
            sum(multiply_adds(operator, model.tensors) for operator in model.operators),
            instructions(model),
            instructions(model) - instructions(simplified),
            options.max_extra_work,
            options.max_slowdown,
        )

    def extra_work(self, cost: Design | BandCost) -> float:
        """Bands can leave out rows that nothing reads, but no saving is claimed for that."""
        return 100 * max(cost.work, 0) / max(self.own_work, 1)

    def slowdown(self, cost: Design | BandCost) -> float:
        return 100 * (cost.instructions - self.saved_instructions) / max(self.own_instructions, 1)

    def allows(self, cost: Design | BandCost, margin: float = 0) -> bool:
        """Whether the cost is within both limits, or at most `margin` points above them."""
        excess = (
            self.extra_work(cost) - self.max_extra_work,
            self.slowdown(cost) - self.max_slowdown,
        )
        return max(excess) <= margin

    def rank(self, arena: int, design: Design) -> tuple[float, ...]:
        """The fastest that fits comes first. Among those that do not fit, the smallest does."""
        if self.capacity is not None and arena <= self.capacity:
            return 0, max(self.slowdown(design), 0), design.operators, arena
        return 1, arena + _FLASH_CHARGE * design.operators, design.instructions

    def pareto_front(self, designs: Iterable[Design]) -> list[Design]:
        """Return by rising tail the allowed designs that each lower the slowdown or the work."""
        kept: list[Design] = []
        fastest = thriftiest = math.inf
        for design in sorted(designs, key=lambda design: design[:5]):
            slow, work = self.slowdown(design), self.extra_work(design)
            better = slow < fastest - _ALIKE or work < thriftiest - _ALIKE
            if better and slow <= self.max_slowdown and work <= self.max_extra_work:
                kept.append(design)
                fastest, thriftiest = min(fastest, slow), min(thriftiest, work)
        return kept


class RunPool:
    """The striped runs found so far, less those that another of the same operators beats."""

    def __init__(self) -> None:
        self._by_start: defaultdict[int, dict[int, list[Stripes]]] = defaultdict(dict)

    def add(self, new: Stripes | None) -> None:
        if new is not None:
            rivals = self._by_start[new.run.start].setdefault(new.run.stop, [])
            if not any(_no_worse(old, new) for old in rivals):
                rivals[:] = [*(old for old in rivals if not _no_worse(new, old)), new]

    def starting_at(self, start: int, limit: int) -> list[Stripes]:
        """Return those that keep within a limit on the live bytes."""
        groups = self._by_start[start].values()
        return [each for rivals in groups for each in rivals if each.cost.peak <= limit]


def _no_worse(one: Stripes, other: Stripes) -> bool:
    """Compare the peak, the tail, the instructions and the work."""
    return all(map(le, one.cost[:4], other.cost[:4]))
