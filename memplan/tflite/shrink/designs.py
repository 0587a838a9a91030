"""Combining striped runs into designs for the whole model, by dynamic programming."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Iterable
from dataclasses import dataclass, replace
from typing import NamedTuple

from memplan.tflite.shrink.rewrites.stripes import Stripes

_FLASH_CHARGE = 16  # an added operator must save this much arena, for its 100 bytes of flash
_WORK_LEVELS = 40  # designs closer in work than this fraction of the allowance count as alike


class Design(NamedTuple):
    """The runs to stripe among the first operators of a model, and what they add together."""

    tail: int = 0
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
            self.work + cost.work,
            max(self.peak, cost.peak),
            self.operators + cost.operators,
            (*self.stripes, stripes),
        )


@dataclass(frozen=True)
class Goal:
    """The least arena or, with a capacity, the least work that fits."""

    own_work: int  # the multiply-adds of the given model
    most_work: int  # that may be added
    capacity: int | None

    def without_capacity(self) -> Goal:
        return replace(self, capacity=None)

    def percent(self, work: int) -> float:
        """Bands can leave out rows that nothing reads, but no saving is claimed for that."""
        return round(100 * max(work, 0) / max(self.own_work, 1), 3)

    def rank(self, arena: int, design: Design) -> tuple[int, ...]:
        if self.capacity is not None and arena <= self.capacity:
            return 0, max(design.work, 0), design.operators, arena
        return 1, arena + _FLASH_CHARGE * design.operators, design.work, design.operators


def best_trades(designs: Iterable[Design], most_work: int) -> list[Design]:
    """Return the designs that no other beats in both tail and work, by rising tail."""
    kept: list[Design] = []
    least = _WORK_LEVELS + 1
    for design in sorted(designs, key=lambda design: design[:4]):
        level = -(-max(design.work, 0) * _WORK_LEVELS // max(most_work, 1))
        if design.work <= most_work and level < least:
            kept.append(design)
            least = level
    return kept


class Pool:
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
    mine, theirs = one.cost, other.cost
    return mine.peak <= theirs.peak and mine.tail <= theirs.tail and mine.work <= theirs.work
