"""Combining striped runs into designs for the whole model, by dynamic programming."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Iterable
from typing import NamedTuple

from memplan.runtimes.tflite_micro.rewrites.run import Run
from memplan.runtimes.tflite_micro.rewrites.stripes import Stripes

_WORK_LEVELS = 40  # designs closer in work than this fraction of the allowance count as alike


class Design(NamedTuple):
    """The runs to stripe among the first operators of a model, and what they add together."""

    tail: int = 0
    work: int = 0
    peak: int = 0
    operators: int = 0
    stripes: tuple[Stripes, ...] = ()

    def then(self, stripes: Stripes) -> Design:
        cost = stripes.cost
        return Design(
            self.tail + cost.tail,
            self.work + cost.work,
            max(self.peak, cost.peak),
            self.operators + cost.operators,
            (*self.stripes, stripes),
        )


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
    """The striped runs found so far, less those that another of the same operators beats.

    A run's plan may need more than its live bytes. Once one has been measured, the other runs of
    the same operators are taken to waste as much.
    """

    def __init__(self) -> None:
        self._by_start: defaultdict[int, dict[int, list[Stripes]]] = defaultdict(dict)
        self._waste: dict[tuple[int, int], int] = {}
        self._measured: dict[tuple[Run, tuple[int, ...]], int] = {}

    def add(self, new: Stripes | None) -> None:
        if new is not None:
            rivals = self._by_start[new.run.start].setdefault(new.run.stop, [])
            if not any(_no_worse(old, new) for old in rivals):
                rivals[:] = [*(old for old in rivals if not _no_worse(new, old)), new]

    def measure(self, stripes: Stripes, peak: int) -> None:
        """Note the peak of a real plan for a run that `starting_at` has returned."""
        run, cuts, cost = stripes
        self._waste[run.start, run.stop] = max(self.waste(run) + peak - cost.peak, 0)
        self._measured[run, cuts] = peak

    def is_measured(self, stripes: Stripes) -> bool:
        return stripes[:2] in self._measured

    def waste(self, run: Run) -> int:
        return self._waste.get((run.start, run.stop), 0)

    def starting_at(self, start: int, limit: int) -> list[Stripes]:
        """Return those that keep within a limit, with the waste added to their peaks."""
        found = []
        for rivals in self._by_start[start].values():
            for run, cuts, cost in rivals:
                peak = self._measured.get((run, cuts), cost.peak + self.waste(run))
                if peak <= limit:
                    found.append(Stripes(run, cuts, cost._replace(peak=peak)))
        return found


def _no_worse(one: Stripes, other: Stripes) -> bool:
    mine, theirs = one.cost, other.cost
    return mine.peak <= theirs.peak and mine.tail <= theirs.tail and mine.work <= theirs.work
