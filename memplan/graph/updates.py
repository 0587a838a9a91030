"""Keeps a tensor's reads on the right side of its updates, whatever the order and the aliases."""

from __future__ import annotations

from dataclasses import replace
from itertools import compress

from memplan.graph.alias_kinds import PART
from memplan.graph.editing.graph import Graph, topological_order


def state_of(graph: Graph) -> frozenset[str]:
    """The tensors that count as written by each step that reads them, unless one updates them."""
    if graph.state is not None:
        return graph.state
    wiring = graph.numbering
    is_state = wiring.source & wiring.retain & ~wiring.constant
    return frozenset(compress(graph.tensors, is_state.tolist()) if is_state.any() else ())


def with_updates_guarded(graph: Graph, *, reorder: bool) -> Graph:
    """Order each update among the reads of the same bytes, and let no part share those bytes.

    State that is only presumed to be written keeps the parts that the graph allows it.
    """
    wiring = graph.numbering
    has_updates, has_parts = len(wiring.updates.step) > 0, len(wiring.aliases[PART].step) > 0
    if not ((has_updates and has_parts) or (reorder and (has_updates or state_of(graph)))):
        return graph
    steps = [graph.steps[each] for each in topological_order(graph)]
    root = {name: name for name in graph.tensors}
    for step in steps:
        root.update((view.output, root[view.input]) for view in step.views)
    updated = {root[name] for step in steps for name in step.updates}
    state = state_of(graph) - updated
    changing = updated | state

    guarded = dict(graph.steps)
    writer: dict[str, list[str]] = {}  # the latest, if there is one
    readers: dict[str, list[str]] = {}  # since then
    for step in steps:
        after = list(step.after)
        for name in dict.fromkeys(root[each] for each in step.inputs if root[each] in changing):
            after += writer.get(name, ())
            if name in state or any(root[each] == name for each in step.updates):
                after += readers.pop(name, ())
                writer[name] = [step.id]
            else:
                readers.setdefault(name, []).append(step.id)
        parts = [part for part in step.parts if updated.isdisjoint((root[part.input], part.output))]
        guarded[step.id] = replace(
            step, after=tuple(dict.fromkeys(after)) if reorder else step.after, parts=tuple(parts)
        )
    return graph.copy(steps=guarded.values())
