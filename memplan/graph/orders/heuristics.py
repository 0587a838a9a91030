"""Rules of thumb that each give a legal order of the steps in linear time."""

from __future__ import annotations

from collections.abc import Iterator, Sequence

from memplan.graph.flow import Flow
from memplan.graph.orders.pressure import Pressure


def quick_orders(pressure: Pressure, given: Sequence[int]) -> Iterator[Sequence[int]]:
    """Yield some orders, the most promising first."""
    yield _freeing_early(pressure, given)
    yield _depth_first(pressure.flow)
    yield (on_demand := _on_demand(pressure.flow, _depths(pressure.flow)))
    yield _freeing_early(pressure, on_demand)
    yield _on_demand(pressure.flow, _working_room(pressure))


def _freeing_early(pressure: Pressure, order: Sequence[int]) -> list[int]:
    """The same order, but a step runs as soon as it would free as much as it leaves behind."""
    flow, size = pressure.flow, pressure.size
    waiting = [len(earlier) for earlier in flow.earlier]
    uses = [len(steps) + kept for steps, kept in zip(pressure.readers, pressure.kept, strict=True)]
    done: dict[int, None] = {}

    def frees_enough(step: int) -> bool:
        left = sum(size[value] for value in pressure.makes[step] if uses[value])
        return left <= sum(size[value] for value in pressure.reads[step] if uses[value] == 1)

    for due in order:
        pending = [due]
        while pending:
            step = pending.pop()
            if step in done or waiting[step] or not (step == due or frees_enough(step)):
                continue
            done[step] = None
            for user in flow.later[step]:
                waiting[user] -= 1
                if not waiting[user]:
                    pending.append(user)
            for value in pressure.reads[step]:
                uses[value] -= 1
                if uses[value] == 1:
                    pending += pressure.readers[value]
    return list(done)


def _depth_first(flow: Flow) -> list[int]:
    """The order that always goes on with a step which the latest one has made ready."""
    waiting = [len(earlier) for earlier in flow.earlier]
    ready = [step for step in reversed(range(len(waiting))) if not waiting[step]]
    order = []
    while ready:
        order.append(ready.pop())
        for user in reversed(flow.later[order[-1]]):
            waiting[user] -= 1
            if not waiting[user]:
                ready.append(user)
    return order


def _depths(flow: Flow) -> list[int]:
    depth: list[int] = []
    for earlier in flow.earlier:
        depth.append(1 + max((depth[step] for step in earlier), default=0))
    return depth


def _working_room(pressure: Pressure) -> list[int]:
    """The bytes beyond its outputs that it takes to reach each step, were the graph a tree.

    As with Sethi-Ullman numbers, the input that takes the most is best made first.
    """
    room: list[int] = []
    for step, earlier in enumerate(pressure.flow.earlier):
        held = most = 0
        for other in sorted(earlier, key=room.__getitem__, reverse=True):
            held += pressure.written[other]
            most = max(most, held + room[other])
        room.append(max(most - pressure.written[step], held))
    return room


def _on_demand(flow: Flow, urgency: Sequence[int]) -> Sequence[int]:
    """The order that runs a step only when a result needs it, the most urgent inputs first."""
    pending = [(step, False) for step in reversed(range(len(urgency))) if not flow.later[step]]
    order: dict[int, None] = {}
    while pending:
        step, inputs_done = pending.pop()
        if inputs_done:
            order[step] = None
        elif step not in order:
            pending.append((step, True))
            inputs = sorted(flow.earlier[step], key=lambda other: (urgency[other], -other))
            pending.extend((other, False) for other in inputs)
    return list(order)
