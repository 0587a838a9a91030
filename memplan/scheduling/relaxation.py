"""Choosing the gaps to spill with the addresses left out: only the bytes at each step must fit.

Few steps bind, so CP-SAT starts with the fullest and gets more only as its answers overflow them.
Gaps that those steps cannot tell apart share one integer variable, which keeps the model small.
"""

from __future__ import annotations

import heapq
from collections import defaultdict
from collections.abc import Collection, Mapping
from dataclasses import dataclass, replace
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from memplan.core.budget import Budget
from memplan.core.problem import NONE, Ints
from memplan.scheduling.cpsat import minimise
from memplan.scheduling.uses import Uses

Mask = NDArray[np.bool_]

_FIRST_STEPS = 4  # enough for a transformer's training step; the number doubles each round
_MOST_PASSES = 40  # over the steps, to drop those that a neighbour implies; few need over ten
_MOST_TERMS = 3_000_000  # CP-SAT takes about 300 bytes for each
_WORK_PER_GAP = 0.003
_ROUND_WORK = 200.0  # several times what a round takes on the networks of the benchmark
_GROWTH = 4  # of that, when a round ends with neither a proof nor a step to add


@dataclass(frozen=True, eq=False)
class SpillGaps:
    """Gaps over the steps from `first` to just before `past`, of which each has `room` bytes.

    Spilling one costs its `load`. Those with the same `value` also cost one `store` together.
    """

    room: Ints
    use: Ints  # that would be loaded again
    first: Ints
    past: Ints
    size: Ints
    load: Ints
    value: Ints
    store: Ints
    steps: Ints  # its length before any step was left out

    @classmethod
    def of(
        cls, uses: Uses, room: Ints, weightless: Mapping[int, int], *, whole: bool = False
    ) -> SpillGaps:
        """With `whole`, loads and stores take whole tensors, as they do in a schedule."""
        time = np.array([use.time for use in uses.uses], dtype=np.int64)
        gaps = np.array(uses.gaps, dtype=np.int64).reshape(-1, 6)
        gaps = gaps[time[gaps[:, 0]] + 1 < time[gaps[:, 1]]]
        if weightless:
            since = np.array([weightless.get(use.root, len(room)) for use in uses.uses])
            gaps = gaps[time[gaps[:, 0]] < since[gaps[:, 0]]]
        before, after, _, size, value, store = gaps.T
        load = cost = size
        free = uses.final_values
        if whole:
            _, rows, pair = np.unique(after * len(time) + before, True, True)
            size = np.zeros(len(rows), dtype=np.int64)
            np.add.at(size, pair, load)
            before, after, value, free = before[rows], after[rows], store[rows], uses.final_stores
            load = np.array(list(map(uses.load_bytes, after.tolist())), dtype=np.int64)
            sizes = uses.workload.flow.size
            cost = np.array([*(sizes[each.tensor] for each in uses.stores), 0])[value]
        cost = np.where(np.isin(value, [NONE, *free]), 0, cost)
        first, past = time[before] + 1, time[after]
        return cls(
            room, after, first, past, size + -size % uses.unit, load, value, cost, past - first
        )

    def where(self, kept: Mask) -> SpillGaps:
        columns = {name: each[kept] for name, each in vars(self).items() if name != "room"}
        return replace(self, **columns)

    def at_steps(self, steps: Ints) -> SpillGaps:
        """The same gaps, with all but these steps left out."""
        first, past = np.searchsorted(steps, self.first), np.searchsorted(steps, self.past)
        return replace(self, room=self.room[steps], first=first, past=past)

    def ending_at(self, uses: Collection[int]) -> Mask:
        return np.isin(self.use, list(uses))

    def excess(self, spilled: Mask | None = None) -> Ints:
        """By how many bytes the gaps that stay overflow each step."""
        size = self.size if spilled is None else self.size * ~spilled
        return np.cumsum(self.summed(self.first, size) - self.summed(self.past, size)) - self.room

    def summed(self, step: Ints, size: Ints) -> Ints:
        sums = np.zeros(len(self.room) + 1, dtype=np.int64)
        np.add.at(sums, step, size)
        return sums[:-1]

    def cost(self, spilled: Mask) -> int:
        _, once = np.unique(self.value[spilled], return_index=True)
        return sum(self.load[spilled].tolist()) + sum(self.store[spilled][once].tolist())


class SpillChoice(NamedTuple):
    reloaded: frozenset[int]  # uses
    cost: int
    bound: int  # on the cost of every choice


class Relaxation:
    """The candidates that are in doubt, and the steps that can bind. No room may be negative."""

    def __init__(self, gaps: SpillGaps) -> None:
        forced = gaps.size > _least_between(gaps.room, gaps.first, gaps.past)
        self._forced, self._forced_cost = gaps.use[forced].tolist(), gaps.cost(forced)
        paid = np.isin(gaps.value, gaps.value[forced])
        self._work = _WORK_PER_GAP * (len(gaps.use) + len(gaps.room))
        self._gaps = _binding(replace(gaps, store=gaps.store * ~paid).where(~forced))
        self._best: SpillChoice | None = None
        self._steps = np.empty(0, dtype=np.int64)  # those in CP-SAT's model
        self._excess = self._gaps.excess()  # under its latest answer
        self._round_work = _ROUND_WORK

    def greedy(self, start: Collection[int] = ()) -> SpillChoice:
        """A quick choice near the reloads `start`. Its bound is what the fullest step shows."""
        gaps = self._gaps
        excess = int(gaps.excess().max(initial=0))
        least = excess if (gaps.load >= gaps.size).all() else 0
        spilled = gaps.ending_at(start)
        tries = (_completed(gaps, spilled, stored_first=each) for each in (False, True))
        return self._choice(min(tries, key=gaps.cost), least)

    def best(self, budget: Budget, seed: int) -> SpillChoice:
        """The cheapest choice so far. Another call goes on from where this budget ended."""
        gaps, best = self._gaps, self._best or self.greedy()
        budget.charge(self._work)
        while best.cost > best.bound and not budget.spent:
            if len(over := np.flatnonzero(self._excess > 0)):
                parts = np.array_split(over, min(len(over), max(_FIRST_STEPS, len(self._steps))))
                fullest = [part[self._excess[part].argmax()] for part in parts]
                self._steps = np.union1d(self._steps, fullest)
            else:
                self._round_work *= _GROWTH
            effort = budget.limited(self._round_work)
            spilled, least = _solved(gaps.at_steps(self._steps), effort, seed)
            budget.charge(self._work)
            bound = max(best.bound, self._forced_cost + least)
            self._excess = 0 * self._excess if spilled is None else gaps.excess(spilled)
            if spilled is not None:
                found = self._choice(_completed(gaps, spilled), least)
                best = min(best, found, key=lambda choice: choice.cost)
            self._best = best = best._replace(bound=bound)
            if spilled is None and not effort.spent:
                break  # the model is too large
        return best

    def _choice(self, spilled: Mask, bound: int) -> SpillChoice:
        reloaded = frozenset(self._forced + self._gaps.use[spilled].tolist())
        cost = self._gaps.cost(spilled)
        return SpillChoice(reloaded, self._forced_cost + cost, self._forced_cost + bound)


def _least_between(values: Ints, first: Ints, past: Ints) -> Ints:
    """The minimum of each range of `values`, by a sparse table that is built a level at a time."""
    least, width = np.zeros(len(first), dtype=np.int64), 1
    while len(rows := np.flatnonzero(past - first >= width)):
        least[rows] = np.minimum(values[first[rows]], values[past[rows] - width])
        values, width = np.minimum(values[:-width], values[width:]), 2 * width
    return least


def _binding(gaps: SpillGaps) -> SpillGaps:
    """Leave out the steps that fit whenever a neighbour does, and the gaps over no other."""
    kept, idle = gaps.excess() > 0, 0
    for turn in range(_MOST_PASSES):
        gaps = gaps.at_steps(np.flatnonzero(kept))
        gaps = gaps.where(gaps.first < gaps.past)
        room, kept = gaps.room, np.ones(len(gaps.room), dtype=bool)
        if turn % 2:
            kept[:-1] = room[:-1] - gaps.summed(gaps.past, gaps.size)[1:] < room[1:]
        else:
            kept[1:] = room[1:] - gaps.summed(gaps.first, gaps.size)[1:] < room[:-1]
        if (idle := idle + 1 if kept.all() else 0) == 2:
            break
    return gaps


def _completed(gaps: SpillGaps, spilled: Mask, *, stored_first: bool = False) -> Mask:
    """Spill the gaps that end furthest off until every step fits, then keep those that still do.

    With `stored_first`, those that need no store go before all others.
    """
    rank = ((gaps.store > 0) * stored_first * len(gaps.room) - gaps.past).tolist()
    first, past, size = gaps.first.tolist(), gaps.past.tolist(), gaps.size.tolist()
    spilled, excess = spilled.copy(), gaps.excess(spilled)
    staying = np.flatnonzero(~spilled)
    waiting = staying[np.argsort(-gaps.first[staying], kind="stable")].tolist()
    present: list[tuple[int, int]] = []
    for step in np.flatnonzero(excess > 0).tolist():
        while waiting and first[waiting[-1]] <= step:
            gap = waiting.pop()
            heapq.heappush(present, (rank[gap], gap))
        while excess[step] > 0:
            _, gap = heapq.heappop(present)
            if past[gap] > step:
                spilled[gap] = True
                excess[first[gap] : past[gap]] -= size[gap]
    full = 0  # the step that stopped the latest gap is likely to stop the next one
    dearest = np.lexsort((gaps.steps, -gaps.load - gaps.store))
    for gap in dearest[spilled[dearest]].tolist():
        span = excess[first[gap] : past[gap]]
        if not first[gap] <= full < past[gap] or excess[full] + size[gap] <= 0:
            full = first[gap] + int(span.argmax())
            if excess[full] + size[gap] <= 0:
                spilled[gap] = False
                span += size[gap]
    return spilled


def _alike(gaps: SpillGaps) -> list[list[list[int]]]:
    """Group the gaps by their store, and those groups by all that the steps can tell of them.

    The longest come first, as spilling them helps most with the steps that are left out.
    """
    crossing = np.flatnonzero(gaps.first < gaps.past)
    key = np.where(gaps.store > 0, gaps.value, -1 - np.arange(len(gaps.use)))
    by_store = defaultdict(list)
    for gap, store in zip(crossing.tolist(), key[crossing].tolist(), strict=True):
        by_store[store].append(gap)
    columns = (gaps.first, gaps.past, gaps.size, gaps.load, gaps.store)
    looks, steps = list(zip(*(each.tolist() for each in columns), strict=True)), gaps.steps.tolist()
    alike = defaultdict(list)
    for own in sorted(by_store.values(), key=lambda own: -sum(steps[gap] for gap in own)):
        alike[tuple(looks[gap] for gap in own)].append(own)
    return list(alike.values())


def _solved(gaps: SpillGaps, budget: Budget, seed: int) -> tuple[Mask | None, int]:
    """The gaps that CP-SAT spills, and its bound on the cost."""
    from ortools.sat.python.cp_model import CpModel, IntVar, LinearExpr

    classes = _alike(gaps)
    typical = [gap for members in classes for gap in members[0]]
    first, past = gaps.first[typical], gaps.past[typical]
    if (past - first).sum() > _MOST_TERMS or gaps.cost(gaps.size > 0) >= 2**62:
        return None, 0
    model, unit = CpModel(), int(np.gcd.reduce(gaps.size))
    price = int(np.gcd.reduce(np.concatenate([gaps.load, gaps.store])))
    counts: list[IntVar] = []
    terms: list[LinearExpr] = []
    for members in classes:
        own = [model.new_int_var(0, len(members), f"spill {gap}") for gap in members[0]]
        counts += own
        terms += [int(gaps.load[gap]) // price * n for gap, n in zip(members[0], own, strict=True)]
        stored = own[0]
        if len(own) > 1:
            stored = model.new_int_var(0, len(members), f"store {members[0][0]}")
            for count in own:
                model.add(count <= stored)
        terms.append(int(gaps.store[members[0][0]]) // price * stored)
    size = gaps.size[typical] // unit
    for step, excess in enumerate(gaps.excess().tolist()):
        over = np.flatnonzero((first <= step) & (step < past))
        freed = LinearExpr.weighted_sum([counts[at] for at in over.tolist()], size[over].tolist())
        model.add(freed >= -(-excess // unit))
    solver, bound, _ = minimise(model, LinearExpr.sum(terms), budget, seed)
    if solver is None:
        return None, bound * price
    spilled, values = np.zeros(len(gaps.use), dtype=bool), map(solver.value, counts)
    for members in classes:
        for same in zip(*members, strict=True):
            spilled[list(same[: next(values)])] = True
    return spilled, bound * price
