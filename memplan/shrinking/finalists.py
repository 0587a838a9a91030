"""Giving the best designs real plans, and telling the search where its estimates were too low."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from dataclasses import replace
from typing import NamedTuple

from memplan.core.budget import Budget
from memplan.core.options import Options
from memplan.runtimes.tflite_micro.rewrites.network import Network
from memplan.runtimes.tflite_micro.rewrites.stripes import with_stripes
from memplan.shrinking.designs import Design
from memplan.shrinking.planning import Planned, graph_of, peak_of_steps, plan
from memplan.shrinking.search import Search

_WORK_FOR_A_PLAN = 300
_WORK_FOR_A_RUN = 120
_CLOSE_ENOUGH = 1.002  # a plan this near its estimate teaches nothing
_MOST_ROUNDS = 24


class Finalist(NamedTuple):
    """A design with its real plan. The given model, merely planned, has no `network`."""

    planned: Planned
    network: Network | None = None
    design: Design = Design()


class Finals:
    """`reading` holds the options for reading a model, and `solving` those for planning it."""

    def __init__(self, search: Search, reading: Options, solving: Options, budget: Budget) -> None:
        self._search, self._network, self._budget = search, search.network, budget
        self._reading, self._solving = reading, solving
        self._planned: dict[Design, Finalist] = {}

    def finalists(self) -> Iterator[Finalist]:
        """Plan the search's best design, until the search has no other that might be better."""
        search, capacity = self._search, self._search.goal.capacity
        for _ in range(_MOST_ROUNDS):
            design = search.best
            finalist = self._finalist(self._directed(design))
            yield finalist
            if self._budget.spent:
                return
            head, arena = finalist.planned.head, finalist.planned.arena
            explained = head <= design.peak * _CLOSE_ENOUGH
            if not explained and self._measure(design, finalist):
                search.reconsider()
                continue
            if not explained:
                yield from self._other_directions(finalist)
            if capacity is None or arena <= capacity or search.arena(design) > capacity:
                return
            search.goal = replace(search.goal, capacity=search.arena(design) - (arena - capacity))
            search.reconsider()

    def _finalist(self, design: Design) -> Finalist:
        if design not in self._planned:
            network, budget = self._network, self._budget
            draft = with_stripes(network, design.stripes)
            graph = graph_of(draft, self._reading, budget, overlap=network.overlap)
            planned = plan(graph, self._solving, budget.limited(_WORK_FOR_A_PLAN))
            self._planned[design] = Finalist(planned, network, design)
        return self._planned[design]

    def _directed(self, design: Design) -> Design:
        """Choose which runs go upward.

        A run that goes downward frees its input from the low end, so the input should lie at the
        top of the arena, and its output grows from the bottom. Each run, and each operator that
        does not work in place, thus moves the data to the other end.
        """
        upward, position, flipped = [], 0, False
        for stripes in design.stripes:
            moves = sum(not each for each in self._network.in_place[position : stripes.run.start])
            upward.append(flipped := flipped ^ bool(moves % 2))
            flipped, position = not flipped, stripes.run.stop
        mirrors = (self._turned(design, [each ^ flip for each in upward]) for flip in (False, True))
        return min(mirrors, key=self._search.rank)

    def _turned(self, design: Design, upward: Sequence[bool]) -> Design:
        turned = Design(peak=design.peak)
        for stripes, up in zip(design.stripes, upward, strict=True):
            turned = turned.then(self._search.turned(stripes, design.peak) if up else stripes)
        return turned

    def _other_directions(self, finalist: Finalist) -> Iterator[Finalist]:
        """Where branches meet, the end at which the data lies is a guess. Try the other one."""
        design = self._search.best
        for first in range(1, len(design.stripes)):
            if self._budget.spent or finalist.planned.head <= design.peak * _CLOSE_ENOUGH:
                return
            runs = enumerate(finalist.design.stripes)
            upward = [stripes.run.upward ^ (number >= first) for number, stripes in runs]
            yield (other := self._finalist(self._turned(design, upward)))
            finalist = min(finalist, other, key=lambda each: each.planned.arena)

    def _measure(self, design: Design, finalist: Finalist) -> bool:
        """Plan each run alone. Returns whether one needs more than the design allows for."""
        graph, pool, surprised = finalist.planned.graph, self._search.pool, False
        place = {id: number for number, id in enumerate(graph.steps)}
        operators, added = finalist.planned.file.subgraphs[0].operators, 0
        for stripes, (run, _, cost) in zip(design.stripes, finalist.design.stripes, strict=True):
            first, added = operators[run.start + added], added + cost.operators
            span = range(place[first.id], place[operators[run.stop + added - 1].id] + 1)
            if not pool.is_measured(stripes):
                budget = self._budget.limited(_WORK_FOR_A_RUN)
                peak = peak_of_steps(graph, span, self._solving, budget)
                pool.measure(stripes, peak)
                surprised |= peak > design.peak * _CLOSE_ENOUGH
        return surprised
