"""Legal orders of steps: checking one, finding one, and naming the cycle that allows none."""

from __future__ import annotations

import graphlib
import heapq
from collections.abc import Iterator, Mapping, Sequence

from memplan.graph.editing.item_checks import ItemError
from memplan.graph.items import Step

_MOST_LISTED = 50


def prerequisites(step: Step, owners: Mapping[str, Step]) -> Iterator[str]:
    """The ids of the steps that must run before this one, some perhaps twice."""
    for tensor_id in step.inputs:
        if tensor_id in owners:
            yield owners[tensor_id].id
    yield from step.after


def sorted_steps(steps: Sequence[Step], owners: Mapping[str, Step]) -> list[Step]:
    """Sort by always taking the first listed step that is ready, so a legal order stays as it is.

    Prerequisites that are not among `steps` count as done.
    """
    position = {step.id: index for index, step in enumerate(steps)}
    waiting = [0] * len(steps)
    followers: list[list[int]] = [[] for _ in steps]
    for index, step in enumerate(steps):
        for earlier in prerequisites(step, owners):
            if earlier in position:
                followers[position[earlier]].append(index)
                waiting[index] += 1
    ready = [index for index, count in enumerate(waiting) if not count]
    order = []
    while ready:
        index = heapq.heappop(ready)
        order.append(steps[index])
        for follower in followers[index]:
            waiting[follower] -= 1
            if not waiting[follower]:
                heapq.heappush(ready, follower)
    if len(order) < len(steps):
        stuck = {step.id: step for step, count in zip(steps, waiting, strict=True) if count}
        waits_for = {name: list(prerequisites(step, owners)) for name, step in stuck.items()}
        try:
            graphlib.TopologicalSorter(waits_for).prepare()
        except graphlib.CycleError as cycle:
            raise cycle_error([stuck[name] for name in cycle.args[1][:-1]]) from None
    return order


def cycle_error(cycle: Sequence[Step]) -> ItemError:
    names = [repr(step.id) for step in cycle[:_MOST_LISTED]]
    if len(cycle) > _MOST_LISTED:
        names.append(f"({len(cycle) - _MOST_LISTED} more)")
    fault = f"is in a cycle, so no order can run it: {' -> '.join([*names, names[0]])}"
    return ItemError("Cycle", cycle[0], fault)


def first_early_step(
    steps: Mapping[str, Step], owners: Mapping[str, Step]
) -> tuple[Step, str] | None:
    """The first step that is listed before a prerequisite, and that prerequisite's id."""
    done: set[str] = set()
    for step in steps.values():
        for earlier in prerequisites(step, owners):
            if earlier not in done:
                return step, earlier
        done.add(step.id)
    return None


def order_error(step: Step, earlier: Step) -> ItemError:
    made = set(earlier.outputs)
    unmade = [tensor_id for tensor_id in step.inputs if tensor_id in made]
    if step is earlier and unmade:
        return ItemError("UnavailableInput", step, f"reads its own output {unmade[0]!r}")
    if step is earlier:
        return cycle_error([step])
    fault = (
        f"reads {unmade[0]!r} before step {earlier.id!r} makes it"
        if unmade
        else f"is listed before step {earlier.id!r}, but must run after it"
    )
    advice = "list the steps in the order in which they run, or add --reorder"
    return ItemError("UnavailableInput", step, f"{fault}; {advice} (in Python, Graph.sort)")
