"""The search for the design with the least arena, on estimates that are quick to work out.

For a limit on the live bytes, the best design is a shortest path through the operators, whose
edges are operators left whole and runs in bands, and whose length is tail. The limit first falls
in large steps. Then the best designs are varied in turn, and the limit is moved in small ones.
"""

from __future__ import annotations

import math
from collections import defaultdict
from collections.abc import Callable
from dataclasses import dataclass
from functools import lru_cache

from memplan.core.budget import Budget
from memplan.runtimes.tflite_micro.rewrites.band import Cost
from memplan.runtimes.tflite_micro.rewrites.network import Network
from memplan.runtimes.tflite_micro.rewrites.run import Run
from memplan.runtimes.tflite_micro.rewrites.stripes import Stripes
from memplan.runtimes.tflite_micro.structures import structures
from memplan.shrinking.cuts import Cutter
from memplan.shrinking.designs import Design, Pool, best_trades
from memplan.shrinking.runs import likely_stops, styles, variations

_FALL = 0.75  # of the limit, in each large step
_SMALL_STEPS = (0.12, 0.06, 0.03, 0.015, 0.007, 0.0)
_SLACK = 1.05  # designs this much above the best arena are still worth knowing
_MOST_ADDED_OPERATORS = 1500  # beyond this, a plan takes too long to find and the file swells
_FLASH_CHARGE = 16  # an added operator must save this much arena, for its 100 bytes of flash
_CUTTERS_KEPT = 4096
_WORK_PER_DESIGN = 0.003


@dataclass(frozen=True)
class Goal:
    """The least arena or, with a capacity, the least work that fits."""

    own_work: int  # the multiply-adds of the given model
    most_work: int  # that may be added
    capacity: int | None

    def percent(self, work: int) -> float:
        """Bands can leave out rows that nothing reads, but no saving is claimed for that."""
        return round(100 * max(work, 0) / max(self.own_work, 1), 3)

    def rank(self, arena: int, design: Design) -> tuple[int, ...]:
        if self.capacity is not None and arena <= self.capacity:
            return 0, max(design.work, 0), design.operators, arena
        charge = 0 if self.capacity else _FLASH_CHARGE * design.operators
        return 1, arena + charge, design.work, design.operators


class Search:
    def __init__(self, network: Network, goal: Goal, budget: Budget) -> None:
        self.network, self.goal, self.budget = network, goal, budget
        sizes = structures(network.target)
        self._set_up_per_operator = sizes.lifetime + sizes.placement
        self.pool = Pool()
        self._cutter = lru_cache(_CUTTERS_KEPT)(lambda run: Cutter(network, run, self._charge))
        self._tried: set[int] = set()
        self.best = self._whole = Design(peak=max(network.live, default=0))
        self.found = {self.best}

    def arena(self, design: Design) -> int:
        """Estimate the arena, for a plan that wastes no byte."""
        set_up = self.network.set_up + design.operators * self._set_up_per_operator
        return max(design.peak + self.network.tail, set_up) + design.tail

    def rank(self, design: Design) -> tuple[int, ...]:
        return self.goal.rank(self.arena(design), design)

    def descend(self) -> None:
        """Lower the limit for as long as that pays, and then close in on the best one."""
        limit = self.best.peak
        while limit and self._try(limit := int(limit * _FALL)) and not self.budget.spent:
            pass
        for step in _SMALL_STEPS:
            self._while_better(self._try_around, step)

    def refine(self) -> None:
        """Vary the runs of the best design, and move their cuts."""
        for step in (0.03, 0.01, 0.0):
            self._while_better(self._vary, step)
            self._while_better(self._try_around, step)

    def reconsider(self) -> None:
        """Look for the best design again, after the pool or the goal has changed."""
        peak, self.best = self.best.peak, self._whole
        self._tried.clear()
        for step in (*_SMALL_STEPS[::-1], *(-step for step in _SMALL_STEPS[:2])):
            self._combine(int(peak * (1 + step)), explore=False)
        self._try(peak)
        for step in _SMALL_STEPS[1:]:
            self._while_better(self._try_around, step)
        self._while_better(self._vary, 0.01)

    def turned(self, stripes: Stripes, limit: int) -> Stripes:
        """Return the run with its bands going upward, and cut to suit that."""
        cutter = self._cutter(stripes.run._replace(upward=True))
        limit -= self.pool.waste(stripes.run)
        mirrored = cutter.stripes(stripes.cuts)
        for step in _SMALL_STEPS[::-1]:
            if found := cutter.fewest(raised := int(limit * (1 + step)), math.inf):
                found = cutter.nudged(found.cuts, raised) or found
                return min(found, mirrored, key=lambda each: _arena(each.cost, limit))
        return mirrored

    def _charge(self, work: float) -> None:
        self.budget.charge(work)

    def _while_better(self, attempt: Callable[[float], None], step: float) -> None:
        before = None
        while before != self.best and not self.budget.spent:
            before = self.best
            attempt(step)

    def _limits_around(self, step: float) -> list[int]:
        peak = self.best.peak
        higher = [live for live in self.network.live if peak < live <= peak * (1 + 2 * step)]
        return [int(peak * (1 - step)) - 1, min(higher, default=int(peak * (1 + step)))]

    def _try_around(self, step: float) -> None:
        for limit in self._limits_around(step):
            self._try(limit)

    def _try(self, limit: int) -> bool:
        if limit in self._tried:
            return False
        self._tried.add(limit)
        return bool(self._combine(limit, explore=True))

    def _vary(self, step: float) -> None:
        limits = dict.fromkeys([*self._limits_around(step), self.best.peak])
        for stripes in self.best.stripes:
            for run in dict.fromkeys((stripes.run, *variations(self.network, stripes.run))):
                for limit in limits:
                    if self.budget.spent:
                        break
                    self._fit(run, limit, nudge=run == stripes.run)
        for limit in limits:
            self._combine(limit, explore=False)

    def _fit(self, run: Run, limit: int, spent: int = 0, *, nudge: bool = False) -> None:
        cutter = self._cutter(run)
        most_tail, limit = self._most_tail(limit) - spent, limit - self.pool.waste(run)
        found = cutter.fewest(limit, most_tail)
        self.pool.add(found)
        if found and nudge:
            self.pool.add(cutter.nudged(found.cuts, limit))

    def _most_tail(self, limit: int) -> float:
        arena = max(self.arena(self.best), self.goal.capacity or 0)
        return arena * _SLACK - self.network.tail - limit

    def _combine(self, limit: int, *, explore: bool) -> list[Design]:
        """Find the shortest paths. With `explore`, first fit the runs that a path can reach."""
        network, most_work = self.network, self.goal.most_work
        reaching: defaultdict[int, list[Design]] = defaultdict(list, {0: [Design()]})
        for start, live in enumerate(network.live):
            designs = best_trades(reaching.pop(start, ()), most_work)
            if not designs:
                continue
            if live <= limit:
                reaching[start + 1] += (
                    each._replace(peak=max(each.peak, live)) for each in designs
                )
            for stop in likely_stops(network, start, limit) if explore else ():
                for run in styles(network, start, stop):
                    if not self.budget.spent:
                        self._fit(run, limit, designs[0].tail)
            edges = self.pool.starting_at(start, limit)
            self.budget.charge(_WORK_PER_DESIGN * len(designs) * (len(edges) + 1))
            for edge in edges:
                room = _MOST_ADDED_OPERATORS - edge.cost.operators
                reaching[edge.run.stop] += (
                    each.then(edge) for each in designs if each.operators <= room
                )
        designs = best_trades(reaching[len(network.live)], most_work)
        self.found.update(designs)
        self.best = min((self.best, *designs), key=self.rank)
        return designs


def _arena(cost: Cost, limit: int) -> int:
    return max(cost.peak, limit) + cost.tail
