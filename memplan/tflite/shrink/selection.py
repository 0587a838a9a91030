"""Choosing the model to write, among real plans for the designs whose estimates are best."""

from __future__ import annotations

import math
from collections.abc import Callable, Iterator, Sequence
from dataclasses import replace
from typing import NamedTuple

from memplan.core.budget import Budget
from memplan.tflite.file.records import MAX_ARENA
from memplan.tflite.shrink.designs import Allowance, Design, ShrinkOptions
from memplan.tflite.shrink.planning import (
    WORK_PER_OPERATOR,
    PlannedModel,
    planned,
    prepared_draft,
    stage,
)
from memplan.tflite.shrink.rewrites.network import Network
from memplan.tflite.shrink.rewrites.original import Original
from memplan.tflite.shrink.rewrites.simplify import obstacle, simplify, with_operators
from memplan.tflite.shrink.rewrites.stripes import with_stripes
from memplan.tflite.shrink.search import DesignSearch

NEAR_THE_LEAST = 1.02  # among the arenas within this factor of the least, the fastest is taken

# These were tuned on the models of `benchmarks/shrinking.py`. A share is of the work that is left.
_SEARCH_SHARE, _LEAST_SHARE, _AIM_SHARE, _FIT_SHARE = 0.4, 0.65, 0.35, 0.6
_FIRST_WORK = 250  # for the first plan of each design
_MOST_DESIGNS = 12
_MOST_REPLANNED = 3
_ROOMS = (0.03, 0.07, 0.12)
_CLOSE_ENOUGH = 1.002  # a plan this near its estimate is not worth more work


class PlannedDesign(NamedTuple):
    """A design with its real plan. The given model, merely planned, has no `search`."""

    model: PlannedModel
    search: DesignSearch | None = None
    design: Design = Design()

    @property
    def wasteful(self) -> bool:
        return self.model.head > self.design.peak * _CLOSE_ENOUGH


class Selection:
    """The `candidates` that run on the target and keep within the allowance."""

    def __init__(
        self,
        original: Original,
        plain: PlannedModel | None,
        options: ShrinkOptions,
        capacity: int | None,
        budget: Budget,
        on_progress: Callable[[int], None] | None,
    ) -> None:
        self.original, self.plain, self._budget = original, plain, budget
        self._on_progress, self._overlap = on_progress, options.overlap
        self._simplified, _ = simplify(original)
        self._for_least = Allowance.of(original, self._simplified, options)
        self.capacity = capacity
        # With several banks, the last is to hold as little as it can, and not merely to fit.
        several = len(original.graph.banks) > 1
        self.allowance = replace(self._for_least, capacity=None if several else capacity)
        self.searches: list[DesignSearch] = []
        self.candidates: list[PlannedDesign] = []
        self._enter(plain)

    @property
    def chosen(self) -> PlannedDesign | None:
        """The fastest candidate that is small enough, else the smallest, else one that fails."""
        if not self.candidates:
            return None if self.plain is None else PlannedDesign(self.plain)
        return min(self._small_enough, key=self._speed, default=self._least)

    @property
    def fits(self) -> bool:
        capacity = self.allowance.capacity
        return capacity is not None and any(
            each.model.arena <= capacity for each in self.candidates
        )

    @property
    def has_rewritten(self) -> bool:
        return any(each.search for each in self.candidates)

    def slowdown(self, model: PlannedModel) -> float:
        own = self.allowance.own_instructions
        return round(100 * (model.instructions - own) / max(own, 1), 3) or 0.0

    def extra_work(self, candidate: PlannedDesign) -> float:
        return round(self.allowance.extra_work(candidate.design), 3)

    def run(self) -> None:
        """Search for designs, and plan the most promising."""
        budget = self._budget
        if self.fits or obstacle(self.original.file):
            return
        if (search := self._search(stage(budget, _SEARCH_SHARE))) is None:
            return
        if self.allowance.capacity is None:
            self.plan_the_smallest(stage(budget, _LEAST_SHARE))
            if self._least is None or self._least.search is None or budget.spent:
                return
            self._least.search.aim_at(self._enough, stage(budget, _AIM_SHARE))
            self._plan_the_fastest(budget)
        else:
            search.aim_at(self._enough, stage(budget, _AIM_SHARE / 2))
            self._plan_the_fastest(stage(budget, _FIT_SHARE))
            if not (self.fits or budget.interrupted):
                self.plan_the_smallest(stage(budget, _LEAST_SHARE))  # and the rest tries `compile`

    def plan_the_smallest(self, budget: Budget) -> None:
        """Plan many designs briefly, then the best few for longer. The first always gets a plan."""
        least, brief, outlines = self._for_least, stage(budget, 0.5), set()
        for search, design in self._ranked(None):
            best = self._least
            if self.fits or (best and least.rank(search.arena(design), design) >= self._size(best)):
                break
            if (search, design.outline) not in outlines:
                outlines.add((search, design.outline))
                self._plan(search, _directed(search, design), brief)
            if brief.spent or len(outlines) == _MOST_DESIGNS:
                break
        self._try_more_room(stage(budget, 0.2))
        self._try_other_directions(stage(budget, 0.3))
        briefly = sorted(self.candidates, key=self._size)[:_MOST_REPLANNED]
        for candidate in briefly:
            self._plan_longer(candidate, stage(budget, 0.15).limited(5 * _FIRST_WORK))
        if self._least is not None and self._least is not briefly[0]:
            self._plan_longer(self._least, stage(budget, 0.8))

    @property
    def _least(self) -> PlannedDesign | None:
        return min(self.candidates, key=self._size, default=None)

    @property
    def _enough(self) -> int:
        """The arena that is small enough. Speed is never bought with more than a plan needs."""
        if self.allowance.capacity is not None:
            return self.allowance.capacity
        plain = (each.model.arena for each in self.candidates if each.search is None)
        near = (int(each.model.arena * NEAR_THE_LEAST) for each in self.candidates)
        return min([*plain, *near, self.capacity or MAX_ARENA])

    @property
    def _small_enough(self) -> list[PlannedDesign]:
        enough = self._enough
        return [each for each in self.candidates if each.model.arena <= enough]

    def _size(self, candidate: PlannedDesign) -> tuple[float, ...]:
        return self._for_least.rank(candidate.model.arena, candidate.design)

    def _speed(self, candidate: PlannedDesign) -> tuple[float, ...]:
        model = candidate.model
        return max(self.slowdown(model), 0), max(candidate.design.operators, 0), model.arena

    def _search(self, budget: Budget) -> DesignSearch | None:
        """Search each order briefly for the least arena, and the better one at length."""
        for network in self._networks():
            if self.plain and self.plain.verdict.faults and not any(network.faulty):
                return None  # Bands cannot mend such a fault.
            self.searches.append(DesignSearch(network, self._for_least, budget))
            self.searches[-1].descend()
        fruitful = [each for each in self.searches if each.found]
        if (
            search := min(fruitful, key=lambda each: each.rank(each.best), default=None)
        ) is not None:
            search.close_in()
            search.refine()
        return search

    def _networks(self) -> Iterator[Network]:
        """Yield the simplified model in its own order, and in that of the plain plan."""
        model = self._simplified
        yield Network(self.original, model, overlap=self._overlap)
        order = None if self.plain is None else self.plain.plan.order
        rank = {id: number for number, id in enumerate(order or ())}
        operators = model.subgraphs[0].operators
        reordered = tuple(sorted(operators, key=lambda operator: rank.get(operator.id, 0)))
        if reordered != operators:
            yield Network(self.original, with_operators(model, reordered), overlap=self._overlap)

    def _ranked(self, capacity: int | None) -> list[tuple[DesignSearch, Design]]:
        def rank(pair: tuple[DesignSearch, Design]) -> tuple[float, ...]:
            search, design = pair
            return replace(search.allowance, capacity=capacity).rank(search.arena(design), design)

        return sorted(((each, design) for each in self.searches for design in each.found), key=rank)

    def _plan_the_fastest(self, budget: Budget) -> None:
        """Try the designs that should fit, the fastest first, with more room after each miss."""
        room = self._enough
        for search, design in self._ranked(room):
            fastest = min((self._speed(each)[0] for each in self._small_enough), default=math.inf)
            if budget.spent or fastest <= max(search.allowance.slowdown(design), 0):
                return
            if (estimate := search.arena(design)) > room:
                continue
            tried = self._plan(search, _directed(search, design), budget)
            if tried is not None and tried.model.arena > self._enough:
                tried = self._plan_longer(tried, stage(budget, 0.3).limited(3 * _FIRST_WORK))
            if tried is not None and tried.model.arena <= self._enough:
                return
            room = estimate - max((tried.model.arena - self._enough) // 2 if tried else 0, 1)

    def _try_more_room(self, budget: Budget) -> None:
        """Thinner bands cost tail, but may be placed without waste."""
        if self._least is None or self._least.search is None:
            return
        search, design = self._least.search, self._least.design
        for room in _ROOMS:
            if (best := self._to_improve(budget)) is None:
                return
            roomier = search.recut(design, [each.run.upward for each in design.stripes], room)
            untried = all(roomier != each.design for each in self.candidates)
            if untried and search.arena(roomier) < best.model.arena:
                self._plan(search, roomier, budget)

    def _try_other_directions(self, budget: Budget) -> None:
        """Where branches meet, the end at which the data lies is a guess. Try the other one."""
        for first in range(1, len(self._least.design.stripes) if self._least else 0):
            if not ((best := self._to_improve(budget)) and best.search):
                return
            runs = enumerate(best.design.stripes)
            upward = [each.run.upward ^ (at >= first) for at, each in runs]
            self._plan(best.search, best.search.recut(best.design, upward), budget)

    def _to_improve(self, budget: Budget) -> PlannedDesign | None:
        best = self._least
        return best if best and best.wasteful and not (budget.spent or self.fits) else None

    def _plan(self, search: DesignSearch, design: Design, budget: Budget) -> PlannedDesign | None:
        draft = with_stripes(search.network, design.stripes)
        if self.has_rewritten and self._budget.work_left < WORK_PER_OPERATOR * len(draft.operators):
            budget.charge(budget.work_left)
            return None
        prepared = prepared_draft(draft, self.original, budget, overlap=self._overlap)
        return self._enter(planned(prepared, budget.limited(_FIRST_WORK)), search, design)

    def _plan_longer(self, candidate: PlannedDesign, budget: Budget) -> PlannedDesign | None:
        model, search, design = candidate
        if not candidate.wasteful or model.proved or budget.spent or self.fits:
            return candidate
        return self._enter(planned(model.prepared, budget, model.plan), search, design)

    def _enter(
        self,
        model: PlannedModel | None,
        search: DesignSearch | None = None,
        design: Design = Design(),  # noqa: B008  (it cannot be changed)
    ) -> PlannedDesign | None:
        if model is None or model.verdict.faults:
            return None
        if search is not None and self.slowdown(model) > self.allowance.max_slowdown:
            return None
        self.candidates.append(candidate := PlannedDesign(model, search, design))
        if self._on_progress is not None:
            self._on_progress(min(each.model.arena for each in self.candidates))
        return candidate


def _directed(search: DesignSearch, design: Design) -> Design:
    """Choose which runs go upward.

    A run that goes downward frees its input from the low end, so the input should lie at the top
    of the arena, and the output grow from the bottom. Each run, and each operator that does not
    work in place, thus moves the data to the other end.
    """
    upward, position, at_bottom = [], 0, False
    for run, _, _ in design.stripes:
        moves = sum(not each for each in search.network.in_place[position : run.start])
        upward.append(at_bottom := at_bottom ^ bool(moves % 2))
        at_bottom, position = not at_bottom, run.stop
    mirrors = [search.recut(design, [each ^ flip for each in upward]) for flip in (False, True)]
    # A run that cannot be turned within the allowance is left facing the wrong way.
    return min(mirrors, key=lambda each: (_misturned(each, upward), search.rank(each)))


def _misturned(design: Design, upward: Sequence[bool]) -> bool:
    pairs = zip(design.stripes, upward, strict=True)
    return len({stripes.run.upward == up for stripes, up in pairs}) > 1
