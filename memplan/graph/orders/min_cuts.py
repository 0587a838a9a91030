"""Lower bounds on the bytes that any order of some steps must hold at once.

When a step runs, the finished steps include all that it waits for and none that wait for it. The
fewest bytes that can cross from such a set to the rest are a minimum cut. More follows for a set of
steps: one of them runs last, with the others finished, so the least of those cuts is a bound too.
The same holds for the one that runs first.
"""

from __future__ import annotations

from collections.abc import Iterator, Sequence

import numpy as np
from ortools.graph.python import max_flow  # type: ignore[import-untyped]

from memplan.core.budget import Budget
from memplan.graph.orders.costs import OrderCosts
from memplan.graph.orders.pressure import saving
from memplan.graph.reach import reachable

# Set by hand, and the charges of work so that a unit takes about a millisecond.
_FULLEST_STEPS = 8  # their cuts come first, as a high start spares most of the others
_SLACK = 20  # a gain of less than this part of the gap to the schedule's peak is passed over
_WORK_PER_CUT = 0.03
_WORK_PER_ARC = 5e-5
_BITS = 40  # sizes are scaled down to this many bits in all, so that no flow overflows


class MinCuts:
    """The cuts among the steps at places `low` to `high`, which lie within one segment.

    Leaving out the segment's other steps only lowers the bounds. In the network, the steps are
    numbered from 0 along the schedule, and those on the source's side are finished.
    """

    def __init__(self, schedule: OrderCosts, segment: tuple[int, int], low: int, high: int) -> None:
        self._schedule, self._stop = schedule, segment[1]
        self._cost = schedule.cost[low:high]
        self._steps = steps = schedule.order[low:high]
        pressure, flow = schedule.pressure, schedule.pressure.flow
        self._node = node = {step: index for index, step in enumerate(steps)}
        self._earlier = [[node[s] for s in flow.earlier[step] if s in node] for step in steps]
        self._later = [[node[s] for s in flow.later[step] if s in node] for step in steps]
        self._source, self._sink = source, sink = len(steps), len(steps) + 1
        inside = set(schedule.order[slice(*segment)])
        self._throughout = schedule.held_throughout(*segment)
        self._uses = [
            [
                value
                for value in (*pressure.makes[step], *pressure.reads[step])
                if pressure.maker[value] in inside or schedule.end[value] < self._stop
            ]
            for step in steps
        ]
        values = {value: None for used in self._uses for value in used}
        total = sum(pressure.size[value] for value in values)
        self._shift = max(0, total.bit_length() - _BITS)
        self._endless = endless = (total >> self._shift) + 1

        # The first arcs tie a step to one side, once they are given a capacity.
        arcs = [(source, step, 0) for step in node.values()]
        arcs += [(step, sink, 0) for step in node.values()]
        arcs += [(step, s, endless) for step, earlier in enumerate(self._earlier) for s in earlier]
        self._arc_of = {}
        for middle, value in enumerate(values, sink + 1):
            maker = pressure.maker[value]
            if maker in node or maker not in inside:
                self._arc_of[value] = len(arcs)
                arcs.append((node.get(maker, source), middle, pressure.size[value] >> self._shift))
                readers = [node[step] for step in pressure.readers[value] if step in node]
                lasts = schedule.end[value] >= self._stop
                arcs += [(middle, each, endless) for each in ([sink] if lasts else readers)]
        tails, heads, self._capacity = np.array(arcs, dtype=np.int64).T
        self._network = max_flow.SimpleMaxFlow()
        self._arcs = self._network.add_arcs_with_capacity(tails, heads, self._capacity)
        self._own_needs: dict[int, int] = {}

    def bounds(self, known: int, budget: Budget) -> Iterator[int]:
        """Yield ever higher bounds, above the `known` one."""
        for step in np.argsort(-self._cost, kind="stable")[:_FULLEST_STEPS].tolist():
            if self._cost[step] > known and (bound := self.least_cost(step)) > known:
                yield (known := bound)
        for edges in (self._earlier, self._later), (self._later, self._earlier):
            for bound in self._peel(*edges, known, budget):
                yield (known := bound)

    def least_cost(
        self, step: int, finished: Sequence[int] = (), unfinished: Sequence[int] = ()
    ) -> int:
        """The fewest bytes that are live at a step, if these others run before it and after it."""
        capacity = self._capacity.copy()
        capacity[[step, *finished]] = self._endless
        capacity[[len(self._steps) + each for each in (*self._later[step], *unfinished)]] = (
            self._endless
        )
        capacity[[self._arc_of[value] for value in self._uses[step] if value in self._arc_of]] = 0
        self._network.set_arcs_capacity(self._arcs, capacity)
        solved = self._network.solve(self._source, self._sink) == self._network.OPTIMAL
        crossing = int(self._network.optimal_flow()) << self._shift if solved else 0
        return self._throughout + self._needs(step) + crossing

    def _needs(self, step: int) -> int:
        """The bytes that a step reads and writes, less the most that its aliases might save."""
        if step not in self._own_needs:
            pressure, end = self._schedule.pressure, self._schedule.end
            needs = sum(pressure.size[value] for value in self._uses[step])
            if overwrites := pressure.overwrites[self._steps[step]]:
                after = reachable(self._later[step], self._later.__getitem__)
                dying = {
                    value: pressure.size[value]
                    for value in self._uses[step]
                    if end[value] < self._stop
                    and after.isdisjoint(map(self._node.get, pressure.readers[value]))
                }
                needs -= saving(overwrites, dying)
            self._own_needs[step] = needs
        return self._own_needs[step]

    def _peel(
        self, outward: list[list[int]], inward: list[list[int]], best: int, budget: Budget
    ) -> Iterator[int]:
        """Find the set of steps whose first, or last, needs the most.

        Dropping a step from the set never raises another's cut. So dropping a cheapest one each
        time passes through the best set, as when finding the core of a graph.
        """
        last = outward is self._later
        blocked = [len(each) for each in outward]
        # The steps that can be the set's first or last, each with its latest cut; 0 if it has none.
        front = {step: 0 for step, count in enumerate(blocked) if not count}
        peak = int(self._cost.max())
        while front:
            enough = best + max(0, peak - best) // _SLACK
            for step in sorted(front, key=front.__getitem__):
                if not 0 < front[step] <= enough:
                    if budget.spent:
                        return
                    budget.charge(_WORK_PER_CUT + len(self._arcs) * _WORK_PER_ARC)
                    others = [each for each in front if each != step]
                    sides = (others, ()) if last else ((), others)
                    front[step] = self.least_cost(step, *sides)
                if front[step] <= enough:
                    break
            else:
                step = min(front, key=front.__getitem__)
                yield (best := front[step])
            del front[step]
            for other in inward[step]:
                blocked[other] -= 1
                if not blocked[other]:
                    front[other] = 0
