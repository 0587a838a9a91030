"""Giving real plans to the best designs, since a plan may need more than the live bytes."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from typing import NamedTuple

from memplan.core.budget import Budget
from memplan.core.options import Options
from memplan.tflite.shrink.designs import Design, Goal
from memplan.tflite.shrink.planning import Planned, graph_of, plan, stage
from memplan.tflite.shrink.rewrites.stripes import with_stripes
from memplan.tflite.shrink.search import Search

_FIRST_WORK = 250  # for the first plan of each design
_MOST_DESIGNS = 12
_MOST_REPLANNED = 3
_ROOMS = (0.03, 0.07, 0.12)
_CLOSE_ENOUGH = 1.002  # a plan this near its estimate is not worth more work


class Finalist(NamedTuple):
    """A design with its real plan. The given model, merely planned, has no `search`."""

    planned: Planned
    search: Search | None = None
    design: Design = Design()

    @property
    def wasteful(self) -> bool:
        return self.planned.head > self.design.peak * _CLOSE_ENOUGH


class Finals:
    """`reading` holds the options for reading a model, and `solving` those for planning it."""

    def __init__(
        self,
        plain: Planned,
        goal: Goal,
        reading: Options,
        solving: Options,
        on_progress: Callable[[int], None] | None,
    ) -> None:
        self._goal, self._reading, self._solving = goal, reading, solving
        self._on_progress = on_progress
        self.finalists: list[Finalist] = []
        self.best = Finalist(plain)
        self._enter(self.best)

    @property
    def fits(self) -> bool:
        return self.best.planned.arena <= (self._goal.capacity or 0)

    def find_a_fit(self, searches: Sequence[Search], budget: Budget) -> None:
        """Try the designs that should fit by rising work, with more room after each that fails."""
        capacity = room = self._goal.capacity or 0
        for search, design in _ranked(searches, self._goal):
            if self.fits or budget.spent:
                return
            if (estimate := search.arena(design)) <= room:
                arena = self._plan(search, _directed(search, design), budget).planned.arena
                room = estimate - max((arena - capacity) // 2, 1)

    def find_the_least(self, searches: Sequence[Search], budget: Budget) -> None:
        """Plan many designs briefly, then the best few for longer. The first always gets a plan."""
        least, brief, outlines = self._goal.without_capacity(), stage(budget, 0.5), set()
        for search, design in _ranked(searches, least):
            beaten = least.rank(self.best.planned.arena, self.best.design)
            if least.rank(search.arena(design), design) >= beaten or self.fits:
                break
            if (search, design.outline) not in outlines:
                outlines.add((search, design.outline))
                self._plan(search, _directed(search, design), brief)
            if brief.spent or len(outlines) == _MOST_DESIGNS:
                break
        self._try_more_room(stage(budget, 0.2))
        self._try_other_directions(stage(budget, 0.3))
        briefly = sorted(self.finalists, key=self._rank)[:_MOST_REPLANNED]
        for finalist in briefly:
            self._plan_longer(finalist, stage(budget, 0.15).limited(5 * _FIRST_WORK))
        if self.best is not briefly[0]:
            self._plan_longer(self.best, stage(budget, 0.8))

    def _try_more_room(self, budget: Budget) -> None:
        """Thinner bands cost tail, but may be placed without waste."""
        _, search, design = self.best
        upward = [each.run.upward for each in design.stripes]
        for room in _ROOMS:
            if search is None or budget.spent or self.fits or not self.best.wasteful:
                return
            roomier = _recut(search, design, upward, room)
            untried = all(roomier != each.design for each in self.finalists)
            if untried and search.arena(roomier) < self.best.planned.arena:
                self._plan(search, roomier, budget)

    def _try_other_directions(self, budget: Budget) -> None:
        """Where branches meet, the end at which the data lies is a guess. Try the other one."""
        for first in range(1, len(self.best.design.stripes)):
            _, search, design = self.best
            if search is None or budget.spent or self.fits or not self.best.wasteful:
                return
            upward = [each.run.upward ^ (at >= first) for at, each in enumerate(design.stripes)]
            self._plan(search, _recut(search, design, upward), budget)

    def _plan(self, search: Search, design: Design, budget: Budget) -> Finalist:
        network = search.network
        draft = with_stripes(network, design.stripes)
        graph = graph_of(draft, self._reading, budget, overlap=network.overlap)
        finalist = Finalist(plan(graph, self._solving, budget.limited(_FIRST_WORK)), search, design)
        self._enter(finalist)
        return finalist

    def _plan_longer(self, finalist: Finalist, budget: Budget) -> None:
        if finalist.wasteful and not (finalist.planned.proved or budget.spent or self.fits):
            self._enter(finalist._replace(planned=finalist.planned.improved(budget)))

    def _enter(self, finalist: Finalist) -> None:
        self.finalists.append(finalist)
        self.best = min(self.best, finalist, key=self._rank)
        if self._on_progress is not None:
            self._on_progress(self.best.planned.arena)

    def _rank(self, finalist: Finalist) -> tuple[int, ...]:
        return self._goal.rank(finalist.planned.arena, finalist.design)


def _ranked(searches: Sequence[Search], goal: Goal) -> list[tuple[Search, Design]]:
    pairs = [(search, design) for search in searches for design in search.found]
    return sorted(pairs, key=lambda pair: goal.rank(pair[0].arena(pair[1]), pair[1]))


def _directed(search: Search, design: Design) -> Design:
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
    mirrors = [_recut(search, design, [each ^ flip for each in upward]) for flip in (False, True)]
    # A run that cannot be turned within the work allowed is left facing the wrong way.
    return min(mirrors, key=lambda each: (_misturned(each, upward), search.rank(each)))


def _misturned(design: Design, upward: Sequence[bool]) -> bool:
    pairs = zip(design.stripes, upward, strict=True)
    return len({stripes.run.upward == up for stripes, up in pairs}) > 1


def _recut(search: Search, design: Design, upward: Sequence[bool], room: float = 0) -> Design:
    """Give the runs these directions, and leave a share of the peak as `room` for their plan."""
    limit = int(design.peak * (1 - room))
    recut, spare = Design(peak=design.peak), search.goal.most_work - design.work
    for old, up in zip(design.stripes, upward, strict=True):
        suits = old.run.upward == up and old.cost.peak <= limit
        new = old if suits else search.recut(old, limit, spare, upward=up)
        recut, spare = recut.then(new), spare + old.cost.work - new.cost.work
    return recut
