"""One order of the steps, and the bytes that each step needs in it."""

from __future__ import annotations

from collections.abc import Sequence
from itertools import pairwise

import numpy as np

from memplan.core.problem import NONE
from memplan.graph.orders.pressure import Pressure, saving

_PLACES_TRIED = 4  # the fullest steps, from which a bound is taken; set by hand


class OrderCosts:
    """The step at each place of the order, and its `cost`: the bytes that are live there."""

    def __init__(self, pressure: Pressure, order: Sequence[int]) -> None:
        self.pressure = pressure
        self.order = list(order)
        count = len(order)
        self.end = [count if kept else NONE for kept in pressure.kept]  # each value's last place
        self.held = [pressure.at_start - pressure.unread] * (count + 1)  # as each step begins
        self.cost = np.zeros(count, dtype=np.int64)
        self.saved = np.zeros(count, dtype=np.int64)  # what `cost` owes to in-place outputs
        self.rearrange(0, order)

    @property
    def peak(self) -> int:
        return int(self.cost.max(initial=self.pressure.at_start))

    def rearrange(self, start: int, steps: Sequence[int]) -> None:
        """Put another order of the same steps into the places from `start` on."""
        pressure, end, stop = self.pressure, self.end, start + len(steps)
        self.order[start:stop] = steps
        touched = [(*pressure.makes[step], *pressure.reads[step]) for step in steps]
        for place, values in enumerate(touched, start):
            for value in values:
                if end[value] < stop:
                    end[value] = place
        costs, saved, held = [], [], self.held[start]
        for place, (step, values) in enumerate(zip(steps, touched, strict=True), start):
            dying = {value: pressure.size[value] for value in values if end[value] == place}
            overwrites = pressure.overwrites[step]
            held += pressure.written[step]
            saved.append(saving(overwrites, dying) if overwrites else 0)
            costs.append(held - saved[-1] + (0 if place else pressure.unread))
            self.held[place + 1] = held = held - sum(dying.values())
        self.cost[start:stop], self.saved[start:stop] = costs, saved

    def segments(self) -> list[tuple[int, int]]:
        """Ranges of places such that every legal order has the same steps in each."""
        flow, count = self.pressure.flow, len(self.order)
        place = dict(zip(self.order, range(count), strict=True)).__getitem__
        next_user = [min(map(place, flow.later[step]), default=count) for step in self.order]
        last_maker = [max(map(place, flow.earlier[step]), default=NONE) for step in self.order]
        places = np.arange(count)
        follows_all = np.maximum.accumulate([0, *next_user])[:-1] <= places
        precedes_all = np.minimum.accumulate([count, *last_maker[::-1]])[-2::-1] >= places
        cuts = np.flatnonzero(follows_all & precedes_all)
        edges = np.unique(np.concatenate([[0, count], cuts, cuts + 1])).tolist()
        return list(pairwise(edges))

    def held_throughout(self, start: int, stop: int) -> int:
        """The bytes that are made before these places and needed after them."""
        pressure, inside = self.pressure, set(self.order[start:stop])
        read = {value for step in inside for value in pressure.reads[step]}
        freed = (v for v in read if self.end[v] < stop and pressure.maker[v] not in inside)
        return self.held[start] - sum(pressure.size[value] for value in freed)

    def greatest_step(self) -> tuple[int, int]:
        """The most bytes that one step reads and writes, whatever the order, and its place."""
        pressure, size = self.pressure, self.pressure.size
        needs = []
        for step in self.order:
            reads, overwrites = pressure.reads[step], pressure.overwrites[step]
            needs.append(pressure.written[step] + sum(map(size.__getitem__, reads)))
            if overwrites:
                needs[-1] -= saving(overwrites, {v: size[v] for v in reads if not pressure.kept[v]})
        return max(needs), needs.index(max(needs))

    def least_last_cost(self, start: int, stop: int) -> int:
        """What the last step of a segment needs, whichever one that is."""
        pressure, inside = self.pressure, set(self.order[start:stop])
        costs = []
        for step in inside:
            if inside.isdisjoint(pressure.flow.later[step]):
                touched = (*pressure.makes[step], *pressure.reads[step])
                dying = {value: pressure.size[value] for value in touched if self.end[value] < stop}
                costs.append(sum(dying.values()) - saving(pressure.overwrites[step], dying))
        return self.held[stop] + min(costs)

    def unrounded(self, cost: int, start: int, stop: int) -> int:
        """A bound on the banks' peaks, if one of these places needs `cost` rounded bytes."""
        pressure = self.pressure
        made = {NONE, *self.order[:stop]}
        values = zip(pressure.padding, pressure.maker, self.end, strict=True)
        live = (pad for pad, maker, end in values if pad and maker in made and max(end, 0) >= start)
        padding = max(live, default=0)
        return max(0, cost - padding * len(pressure.flow.graph.banks))

    def bound(self) -> int:
        """A bound on the sum of the banks' peaks, for every plan in this order."""
        if not self.order:
            return self.unrounded(self.peak, 0, 0)
        highest = np.argsort(-self.cost, kind="stable")[:_PLACES_TRIED].tolist()
        return max(self.unrounded(int(self.cost[at]), at, at + 1) for at in highest)
