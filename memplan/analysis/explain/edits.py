"""Changed copies of a problem or graph to which the options have been applied."""

from __future__ import annotations

from collections.abc import Callable, Collection, Iterable, Sequence
from dataclasses import replace
from typing import Any

import numpy as np
from numpy.typing import NDArray

from memplan.core.options import Options
from memplan.core.problem import ALL_BANKS, NONE, Bank, Ints, Problem
from memplan.core.rules import PAIR_KINDS, Rule
from memplan.graph import Graph
from memplan.graph.items import Alias, Step, Tensor

Shaped = Problem | Graph


def after_shaping(options: Options) -> Options:
    """Return the options with which to find the best plan for a changed copy."""
    return replace(options.after_shaping(), fit=False)


def halved(source: Shaped, ids: Collection[str]) -> Shaped:
    return _resized(source, ids, lambda size: (size + 1) // 2)


def emptied(source: Shaped, ids: Collection[str]) -> Shaped:
    """Give the buffers no bytes, as if they lived in a memory outside the plan."""
    return _resized(unpinned(source, ids), ids, lambda size: size * 0)


def unpinned(source: Shaped, ids: Collection[str]) -> Shaped:
    """Lift the buffers' fixed offsets, but keep their banks."""
    if isinstance(source, Graph):
        return _with_tensors(source, ids, lambda tensor: replace(tensor, fixed_offset=None))
    return replace(source, fixed_offset=np.where(_chosen(source, ids), NONE, source.fixed_offset))


def in_any_bank(source: Shaped, ids: Collection[str]) -> Shaped:
    source = unpinned(source, ids)
    if isinstance(source, Graph):
        every = tuple(bank.id for bank in source.banks)
        return _with_tensors(source, ids, lambda each: replace(each, banks=every, fixed_bank=None))
    chosen = _chosen(source, ids)
    return replace(
        source,
        allowed=np.where(chosen, ALL_BANKS, source.allowed),
        fixed_bank=np.where(chosen, NONE, source.fixed_bank),
    )


def with_bank_order(source: Shaped, banks: Sequence[Bank]) -> Shaped:
    """Replace the banks by others that have the same ids, in any order."""
    if isinstance(source, Graph):
        return source.copy(banks=banks)
    places = {bank.id: index for index, bank in enumerate(banks)}
    moved = [places[bank.id] for bank in source.banks]
    allowed = np.zeros(len(source), dtype=np.uint64)
    for old, new in enumerate(moved):
        allowed |= (source.allowed >> np.uint64(old) & np.uint64(1)) << np.uint64(new)
    renumbered = np.array([*moved, NONE], dtype=np.int64)  # so that NONE stays NONE
    return replace(
        source,
        banks=tuple(banks),
        allowed=allowed,
        fixed_bank=renumbered[source.fixed_bank],
        hint_bank=renumbered[source.hint_bank],
    )


def with_rules(graph: Graph, rules: Iterable[Rule]) -> Graph:
    """Replace all of a graph's rules between tensors."""
    stated: dict[str, dict[str, Any]] = {
        each.id: dict.fromkeys(PAIR_KINDS, ()) | {"boundary": None}
        for each in graph.tensors.values()
        if each.states_rules
    }
    for rule in rules:
        own = stated.setdefault(rule.one.id, {})
        own[rule.kind] = (*own.get(rule.kind, ()), rule.other.id) if rule.other else rule.boundary
    return _with_tensors(graph, stated, lambda tensor: replace(tensor, **stated[tensor.id]))


def _chosen(problem: Problem, ids: Collection[str]) -> NDArray[np.bool_]:
    wanted = set(ids)
    return np.array([each in wanted for each in problem.ids], dtype=bool)


def _with_tensors(graph: Graph, ids: Collection[str], edit: Callable[[Tensor], Tensor]) -> Graph:
    wanted = set(ids)
    return graph.copy(
        tensors=[edit(each) if each.id in wanted else each for each in graph.tensors.values()]
    )


def _resized(source: Shaped, ids: Collection[str], scale: Callable[[Any], Any]) -> Shaped:
    """Resize the buffers. `scale` gives the new position of each old position in a buffer."""
    if isinstance(source, Graph):
        return _resized_tensors(source, set(ids), scale)
    chosen = _chosen(source, ids)
    pieces = source.pieces
    if pieces is not None:
        inside = chosen[pieces.buffer]
        start: Ints = np.where(inside, scale(pieces.offset), pieces.offset)
        end = pieces.offset + pieces.size
        pieces = replace(pieces, offset=start, size=np.where(inside, scale(end), end) - start)
    size = np.where(chosen, scale(source.size), source.size)
    rules = tuple(
        rule.moved(lambda window: window._replace(size=int(size[window.buffer])))
        for rule in source.rules
    )
    return replace(source, size=size, pieces=pieces, rules=rules)


def _resized_tensors(graph: Graph, ids: set[str], scale: Callable[[int], int]) -> Graph:
    """Resize tensors. `ids` must include their views, so that each still fits in its input."""
    tensors = graph.tensors

    def window(alias: Alias, inner: str) -> Alias:
        if inner not in ids:
            return alias
        size = tensors[inner].bytes or 0
        start = scale(alias.offset + size) - scale(size)
        return replace(alias, offset=start - start % tensors[inner].alignment)

    def resize_step(step: Step) -> Step:
        if not (step.views or step.parts or step.overlaps):
            return step
        parts = [each for each in step.parts if (each.input in ids) == (each.output in ids)]
        return replace(
            step,
            views=tuple(window(each, each.output) for each in step.views),
            parts=tuple(window(each, each.input) for each in parts),
            overlaps=tuple(
                replace(each, lead=scale(each.lead)) if {each.input, each.output} <= ids else each
                for each in step.overlaps
            ),
        )

    def resize(tensor: Tensor) -> Tensor:
        return replace(tensor, bytes=scale(tensor.bytes or 0), shape=None, dtype=None, strides=None)

    return _with_tensors(graph, ids, resize).copy(steps=map(resize_step, graph.steps.values()))
