"""The search for the design with the least arena, on estimates that are quick to work out.

For a limit on the live bytes, the best design is a shortest path through the operators, whose
edges are operators left whole and runs in bands, and whose length is tail. The limit first falls
in large steps. Then the best designs are varied in turn, and the limit is moved in small ones.
"""

from __future__ import annotations

import math
from collections import Counter, defaultdict
from collections.abc import Sequence
from dataclasses import replace
from functools import lru_cache, reduce
from itertools import pairwise

from memplan.core.budget import Budget
from memplan.tflite.file.records import MAX_ARENA
from memplan.tflite.shrink.cuts import Cutter
from memplan.tflite.shrink.designs import Allowance, Design, RunPool
from memplan.tflite.shrink.rewrites.network import Network
from memplan.tflite.shrink.rewrites.run import FusedRun
from memplan.tflite.shrink.rewrites.stripes import Stripes
from memplan.tflite.shrink.runs import likely_stops, mergers, styles, variations
from memplan.tflite.targets.structures import structures

# These were tuned on the models of `benchmarks/shrinking.py`, for the least arena in a fixed work.
_FALL = 0.75  # of the limit, in each large step
_SMALL_STEPS = (0.12, 0.06, 0.03, 0.015)
_FINE_STEPS = (0.16, 0.09, 0.045, 0.02, 0.008, 0.003, 0.0)
_RECUT_STEPS = (0.0, 0.007, 0.015, 0.03, 0.06, 0.12)
_VARIED_STEP = 0.025
_FAR_OVER = 12  # points; a run that passes a limit by this much is hopeless with thinner bands
_HANDICAP = 0.004  # of the arena, for each design with the same runs that was varied in vain
_PATIENCE = 25  # designs that are varied in vain
_SLACK = 1.08  # designs this much above the best arena are still worth knowing
_MOST_ADDED_OPERATORS = 1500  # beyond this, a plan takes too long to find and the file swells
_CUTTERS_KEPT = 4096
_WORK_PER_DESIGN = 0.003


class DesignSearch:
    """The designs that are `found` for one order of the operators, and the `best` of them."""

    def __init__(self, network: Network, allowance: Allowance, budget: Budget) -> None:
        self.network, self.allowance, self._budget = network, allowance, budget
        sizes = structures(network.target)
        self._set_up_per_operator = sizes.lifetime + sizes.placement
        self._pool = RunPool()
        self._cutter = lru_cache(_CUTTERS_KEPT)(lambda run: Cutter(network, run, self._charge))
        self._too_dear_at: dict[FusedRun, int] = {}  # a lower limit would cost still more
        self._explored: set[int] = set()
        self._varied: set[tuple[FusedRun | int, ...]] = set()
        self.cut_short = False  # whether the budget ended before even `descend` did
        # A model with a faulty operator has no design until one mends it.
        self.best = Design(peak=MAX_ARENA if any(network.faulty) else max(network.live, default=0))
        self.found = {} if any(network.faulty) else {self.best: None}  # a set that keeps its order

    def arena(self, design: Design) -> int:
        """Estimate the arena, or its share of the last bank, for a plan that wastes no byte."""
        network = self.network
        set_up = network.set_up + design.operators * self._set_up_per_operator
        head = network.original.in_last_bank(design.peak)
        return max(head + network.tail, set_up) + design.tail

    def rank(self, design: Design) -> tuple[float, ...]:
        return self.allowance.rank(self.arena(design), design)

    def descend(self) -> None:
        """Lower the limit in large steps, for as long as that pays."""
        limit = self.best.peak
        if not self.found:  # There must be room for a padded copy of the faulty operator's input.
            self._explore(limit := min(2 * max(self.network.live), MAX_ARENA - 1))
            limit = min(limit, self.best.peak)
        while limit and self._explore(limit := int(limit * _FALL)) and not self._budget.spent:
            pass
        self.cut_short = self._budget.spent

    def aim_at(self, capacity: int, budget: Budget) -> None:
        """Go on with the search, now for the fastest design that fits a capacity."""
        self.allowance, self._budget = replace(self.allowance, capacity=capacity), budget
        self.best = min(self.found, key=self.rank)
        for _ in range(2):  # The tail of the fastest is known only once it is found.
            if (spare := capacity - self.arena(self.best)) > 0:
                self._explore(self.best.peak + spare)
        self.close_in()
        self.refine()

    def refine(self) -> None:
        """Vary the designs, best first, until that has not helped for a while."""
        done: set[Design] = set()
        in_vain: Counter[tuple[tuple[int, int], ...]] = Counter()  # by the operators of the runs

        def promise(design: Design) -> tuple[float, ...]:
            handicap = 1 + _HANDICAP * in_vain[design.ranges]
            return self.allowance.rank(int(self.arena(design) * handicap), design)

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

    def recut(self, design: Design, upward: Sequence[bool], room: float = 0) -> Design:
        """Give the runs these directions, and leave a share of the peak as `room` for their plan.

        A run stays as it is where the allowance does not cover the change.
        """
        limit, runs = int(design.peak * (1 - room)), list(design.stripes)

        def with_run(at: int, new: Stripes) -> Design:
            return reduce(Design.then, [*runs[:at], new, *runs[at + 1 :]], Design(peak=design.peak))

        recut = design
        for at, (old, up) in enumerate(zip(design.stripes, upward, strict=True)):
            if old.run.upward != up or old.cost.peak > limit:
                choices = self._cut_again(old.run._replace(upward=up), old.cuts, limit)
                runs[at] = min(
                    (each for each in choices if self.allowance.allows(with_run(at, each))),
                    key=lambda each: max(each.cost.peak, limit) + each.cost.tail,
                    default=old,
                )
                recut = with_run(at, runs[at])
        return recut

    def _cut_again(self, run: FusedRun, cuts: Sequence[int], limit: int) -> list[Stripes]:
        cutter = self._cutter(run)
        choices = [cutter.stripes(cuts)]
        for raised in (int(limit * (1 + step)) for step in _RECUT_STEPS):
            if found := cutter.fewest(raised, math.inf):
                choices += found, cutter.nudged(found.cuts, raised) or found
        return [each for each in choices if each.cost.peak < MAX_ARENA]

    def _charge(self, work: float) -> None:
        self._budget.charge(work)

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

    def _fit(self, run: FusedRun, limit: int, tail_elsewhere: int, *, nudge: bool = False) -> None:
        if self._budget.spent or limit <= self._too_dear_at.get(run, 0):
            return
        arena = max(self.arena(self.best), self.allowance.capacity or 0)
        head = self.network.original.in_last_bank(limit)
        cutter = self._cutter(run)
        found = cutter.fewest(limit, arena * _SLACK - self.network.tail - head - tail_elsewhere)
        if found and not self.allowance.allows(found.cost, _FAR_OVER):
            self._too_dear_at[run] = limit
            return
        self._pool.add(found)
        if found and nudge:
            self._pool.add(cutter.nudged(found.cuts, limit))

    def _combine(self, limit: int, *, explore: bool) -> list[Design]:
        """Find the shortest paths. With `explore`, first fit the runs that a path can reach."""
        network, pareto_front = self.network, self.allowance.pareto_front
        reaching: defaultdict[int, list[Design]] = defaultdict(list, {0: [Design()]})
        for start, live in enumerate(network.live):
            designs = pareto_front(reaching.pop(start, ()))
            if not designs:
                continue
            if live <= limit and not network.faulty[start]:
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
        designs = pareto_front(reaching[len(network.live)])
        self.found |= dict.fromkeys(designs)
        self.best = min((self.best, *designs), key=self.rank)
        return designs
