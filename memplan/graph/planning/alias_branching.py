"""Branch and bound over aliases that exclude each other, for one order of the steps.

A node stands for the plans that take none of the links which it has dropped. Where links at the
peak cannot all be taken, each child drops one of them.
"""

from __future__ import annotations

import heapq
from collections import defaultdict
from collections.abc import Iterable, Iterator, Sequence

import numpy as np

from memplan.core.budget import Budget
from memplan.core.solvers.bounds import live_bytes
from memplan.graph.aliases.grouping import Grouping
from memplan.graph.aliases.storages import Storages, storages_of
from memplan.graph.flow import Link
from memplan.graph.lifetimes import Lifetimes
from memplan.graph.orders.costs import OrderCosts
from memplan.graph.orders.pressure import Pressure
from memplan.graph.reach import reachable

_WORK_PER_TENSOR = 0.02  # set by hand, so that a unit of work takes about a millisecond


def resolve_conflicts(
    lifetimes: Lifetimes, links: Sequence[Link], bound: int, budget: Budget
) -> Iterator[tuple[Storages, int]]:
    """Yield one set of aliases after another, each with the bound so far on this order's plans."""
    flow = lifetimes.flow
    nodes: list[tuple[int, int, tuple[Link, ...]]] = [(bound, 0, ())]
    seen: set[frozenset[Link]] = set()
    ceiling = None  # the bound of the first node that could not be split
    while nodes and not budget.spent:
        bound, _, dropped = heapq.heappop(nodes)
        allowed = [link for link in links if link not in dropped]
        grouping = Grouping(lifetimes)
        grouping.take(allowed, budget)
        storages = storages_of(grouping)
        yield storages, bound if ceiling is None else ceiling
        conflict = _conflict_at_peak(grouping, storages, allowed, bound)
        if not (conflict and grouping.complete) and ceiling is None:
            ceiling = bound
        for link in conflict:
            if budget.spent:
                return
            if (key := frozenset((*dropped, link))) not in seen:
                seen.add(key)
                pressure = Pressure(flow, [other for other in allowed if other != link])
                least = max(bound, OrderCosts(pressure, lifetimes.order).bound())
                heapq.heappush(nodes, (least, -len(seen), (*dropped, link)))
                budget.charge(len(flow.ids) * _WORK_PER_TENSOR)


def _conflict_at_peak(
    grouping: Grouping, storages: Storages, allowed: Sequence[Link], bound: int
) -> list[Link]:
    """Links that no plan of the node takes together, and that bear on its fullest step."""
    times, live = live_bytes(storages.problem.rectangles)
    if live.max(initial=0) <= bound:
        return []
    fullest, tensors, views = (
        storages.step_at(times[live.argmax()]),
        storages.tensors,
        grouping.flow.views,
    )
    at_peak = np.flatnonzero((tensors.lower <= fullest) & (fullest < tensors.upper)).tolist()
    involved = _linked(at_peak, (*views, *allowed))
    before: list[Link] = []
    for link in grouping.in_turn(link for link in allowed if link.input in involved):
        before.append(link)
        if not grouping.holds(link):
            joined = _linked([link.input], (*views, *before))
            return [other for other in before if other.input in joined]
    return []


def _linked(tensors: Iterable[int], links: Iterable[Link]) -> set[int]:
    neighbours: defaultdict[int, list[int]] = defaultdict(list)
    for link in links:
        neighbours[link.input].append(link.output)
        neighbours[link.output].append(link.input)
    return reachable(tensors, neighbours.__getitem__)
