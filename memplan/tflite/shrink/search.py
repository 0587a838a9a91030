"""The search for the design with the least arena, on estimates that are quick to work out.

For a limit on the live bytes, the best design is a shortest path through the operators, whose
edges are operators left whole and runs in bands, and whose length is tail. The limit first falls
in large steps. Then the best designs are varied in turn, and the limit is moved in small ones.
"""

from __future__ import annotations

import math
from collections import Counter, defaultdict
from collections.abc import Sequence
from functools import lru_cache
from itertools import pairwise

from memplan.core.budget import Budget
from memplan.tflite.file.records import MAX_ARENA
from memplan.tflite.shrink.cuts import Cutter
from memplan.tflite.shrink.designs import Design, Goal, Pool, best_trades
from memplan.tflite.shrink.rewrites.network import Network
from memplan.tflite.shrink.rewrites.run import Run
from memplan.tflite.shrink.rewrites.stripes import Stripes
from memplan.tflite.shrink.runs import likely_stops, mergers, styles, variations
from memplan.tflite.targets.structures import structures

_FALL = 0.75  # of the limit, in each large step
_SMALL_STEPS = (0.12, 0.06, 0.03, 0.015)
_FINE_STEPS = (0.16, 0.09, 0.045, 0.02, 0.008, 0.003, 0.0)
_RECUT_STEPS = (0.0, 0.007, 0.015, 0.03, 0.06, 0.12)
_VARIED_STEP = 0.025
_FAR_OVER = 8  # a run that passes the allowance by this part of all work is hopeless
_HANDICAP = 0.004  # of the arena, for each design with the same runs that was varied in vain
_PATIENCE = 25  # designs that are varied in vain
_SLACK = 1.08  # designs this much above the best arena are still worth knowing
_MOST_ADDED_OPERATORS = 1500  # beyond this, a plan takes too long to find and the file swells
_CUTTERS_KEPT = 4096
_WORK_PER_DESIGN = 0.003


class Search:
    def __init__(self, network: Network, goal: Goal, budget: Budget) -> None:
        self.network, self.goal, self._budget = network, goal, budget
        sizes = structures(network.target)
        self._set_up_per_operator = sizes.lifetime + sizes.placement
        self._pool = Pool()
        self._cutter = lru_cache(_CUTTERS_KEPT)(lambda run: Cutter(network, run, budget))
        self._too_much_work_at: dict[Run, int] = {}  # a lower limit would take still more
        self._explored: set[int] = set()
        self._varied: set[tuple[Run | int, ...]] = set()
        self.cut_short = False  # whether the budget ended before even `descend` did
        self.best = Design(peak=max(network.live, default=0))
        self.found = {self.best: None}  # a set that keeps its order

    def arena(self, design: Design) -> int:
        """Estimate the arena, for a plan that wastes no byte."""
        set_up = self.network.set_up + design.operators * self._set_up_per_operator
        return max(design.peak + self.network.tail, set_up) + design.tail

    def rank(self, design: Design) -> tuple[int, ...]:
        return self.goal.rank(self.arena(design), design)

    def descend(self) -> None:
        """Lower the limit in large steps, for as long as that pays."""
        limit = self.best.peak
        while limit and self._explore(limit := int(limit * _FALL)) and not self._budget.spent:
            pass
        self.cut_short = self._budget.spent

    def aim_at(self, goal: Goal) -> None:
        """Go on with the search for another goal."""
        self.goal = goal
        self.best = min(self.found, key=self.rank)
        self.close_in()
        self.refine()

    def refine(self) -> None:
        """Vary the designs, best first, until that has not helped for a while."""
        done: set[Design] = set()
        in_vain: Counter[tuple[tuple[int, int], ...]] = Counter()  # by the operators of the runs

        def promise(design: Design) -> tuple[int, ...]:
            handicap = 1 + _HANDICAP * in_vain[design.ranges]
            return self.goal.rank(int(self.arena(design) * handicap), design)

        while in_vain.total() < _PATIENCE and len(done) < len(self.found):
            if self._budget.spent:
                return
            design = min((each for each in self.found if each not in done), key=promise)
            done.add(design)
            before = self.best
            for limit in self._limits_around(design.peak, _VARIED_STEP):
                self._vary(design, limit)
            in_vain[design.ranges] += 1
            if in_vain.total() == _PATIENCE // 3:
                self.close_in(_FINE_STEPS)
            if self.best != before:
                in_vain.clear()

    def recut(self, stripes: Stripes, limit: int, spare_work: int, *, upward: bool) -> Stripes:
        """Cut a run again for a direction and a limit, as nearly as the spare work allows."""
        cutter = self._cutter(stripes.run._replace(upward=upward))
        choices = [cutter.stripes(stripes.cuts)]
        for raised in (int(limit * (1 + step)) for step in _RECUT_STEPS):
            if found := cutter.fewest(raised, math.inf):
                choices += found, cutter.nudged(found.cuts, raised) or found
        most_work = stripes.cost.work + spare_work
        return min(
            (
                each
                for each in choices
                if each.cost.work <= most_work and each.cost.peak < MAX_ARENA
            ),
            key=lambda each: max(each.cost.peak, limit) + each.cost.tail,
            default=stripes,
        )

    def close_in(self, steps: Sequence[float] = _SMALL_STEPS) -> None:
        """Move the limit about that of the best design, in ever smaller steps."""
        for step in steps:
            before = None
            while before != self.best and not self._budget.spent:
                before = self.best
                lower, _, higher = self._limits_around(before.peak, step)
                self._explore(lower)
                self._explore(higher)

    def _limits_around(self, peak: int, step: float) -> tuple[int, int, int]:
        """A limit at which one more operator can stay whole is better than a round one."""
        higher = [live for live in self.network.live if peak < live <= peak * (1 + 2 * step)]
        return int(peak * (1 - step)) - 1, peak, min(higher, default=int(peak * (1 + step)))

    def _explore(self, limit: int) -> bool:
        """Try the likely runs in each style. Returns whether that gives any design."""
        if limit in self._explored:
            return False
        self._explored.add(limit)
        return bool(self._combine(limit, explore=True))

    def _vary(self, design: Design, limit: int) -> None:
        for run, _, cost in design.stripes:
            if (run, limit) not in self._varied:
                self._varied.add((run, limit))
                for other in dict.fromkeys((run, *variations(self.network, run))):
                    self._fit(other, limit, design.tail - cost.tail, nudge=other == run)
        for first, second in pairwise(design.stripes):
            if (first.run, second.run, limit) not in self._varied:
                self._varied.add((first.run, second.run, limit))
                for run in mergers(self.network, first.run, second.run):
                    self._fit(run, limit, design.tail - first.cost.tail - second.cost.tail)
        self._combine(limit, explore=False)

    def _fit(self, run: Run, limit: int, tail_elsewhere: int, *, nudge: bool = False) -> None:
        if self._budget.spent or limit <= self._too_much_work_at.get(run, 0):
            return
        arena = max(self.arena(self.best), self.goal.capacity or 0)
        cutter = self._cutter(run)
        found = cutter.fewest(limit, arena * _SLACK - self.network.tail - limit - tail_elsewhere)
        if found and found.cost.work > self.goal.most_work + self.goal.own_work // _FAR_OVER:
            self._too_much_work_at[run] = limit
            return
        self._pool.add(found)
        if found and nudge:
            self._pool.add(cutter.nudged(found.cuts, limit))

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
            for stop in (
                likely_stops(network, start, limit) if explore and not self._budget.spent else ()
            ):
                for run in styles(network, start, stop):
                    self._fit(run, limit, designs[0].tail)
            edges = self._pool.starting_at(start, limit)
            self._budget.charge(_WORK_PER_DESIGN * len(designs) * (len(edges) + 1))
            for edge in edges:
                room = _MOST_ADDED_OPERATORS - edge.cost.operators
                reaching[edge.run.stop] += (
                    each.then(edge) for each in designs if each.operators <= room
                )
        designs = best_trades(reaching[len(network.live)], most_work)
        self.found |= dict.fromkeys(designs)
        self.best = min((self.best, *designs), key=self.rank)
        return designs
