"""A graph with numbers for names, as arrays: the form in which a large graph is quick to use.

It only restates the graph, and holds no lifetime and no choice of aliases.
"""

from __future__ import annotations

from collections.abc import Iterable, Mapping, Sequence
from itertools import chain, repeat
from typing import Any, NamedTuple, TypeVar

import numpy as np

from memplan.core.problem import NONE, Ints
from memplan.graph.alias_kinds import ALIAS_KINDS, AliasKind
from memplan.graph.columns import Records, column

T = TypeVar("T")


class References(NamedTuple):
    """What the steps list, laid end to end: `step[k]` lists `item[k]`. The steps ascend."""

    step: Ints
    item: Ints

    def lists(self, count: int) -> list[tuple[int, ...]]:
        """The items of each of `count` steps, each item once."""
        items = self.item.tolist()
        edges = np.searchsorted(self.step, np.arange(count + 1)).tolist()
        return [tuple(dict.fromkeys(items[edges[at] : edges[at + 1]])) for at in range(count)]


class AliasColumns(NamedTuple):
    """The aliases of one kind, in the order of their steps."""

    step: Ints
    output: Ints
    input: Ints
    distance: Ints


class Numbering:
    """Tensors and steps are numbered as they are listed. A name that is unknown is `NONE`."""

    def __init__(self, tensors: Records[Any], steps: Records[Any]) -> None:
        """Each tensor and each step must have passed its own checks."""
        number = positions(tensors.column("id"))
        self.source, self.retain, self.constant = (
            np.frombuffer(bytes(tensors.column(flag)), dtype=bool)
            for flag in ("source", "retain", "constant")
        )
        self.inputs, self.outputs, self.scratch, self.updates = (
            References(step, numbers(names, number))
            for step, names in map(
                flattened, map(steps.column, ("inputs", "outputs", "scratch", "updates"))
            )
        )
        step, names = flattened(steps.column("after"))
        self.after = References(
            step, numbers(names, positions(steps.column("id")) if names else {})
        )
        self.aliases = {kind: _alias_columns(kind, steps, number) for kind in ALIAS_KINDS}
        self.maker = np.full(len(number) + 1, NONE, dtype=np.int64)  # the last is for NONE
        self.maker[self.outputs.item] = self.outputs.step

    def waits(self) -> References:
        """For each step, the steps that must run before it, some perhaps twice."""
        step = np.concatenate([self.inputs.step, self.after.step])
        earlier = np.concatenate([self.maker[self.inputs.item], self.after.item])
        rows = np.flatnonzero(earlier != NONE)
        rows = rows[np.argsort(step[rows], kind="stable")]
        return References(step[rows], earlier[rows])


def positions(names: Sequence[str]) -> dict[str, int]:
    return dict(zip(names, range(len(names)), strict=True))


def numbers(names: Iterable[str], number: Mapping[str, int]) -> Ints:
    """Look up each name. One that is unknown gives `NONE`."""
    return np.fromiter(map(number.get, names, repeat(NONE)), dtype=np.int64)


def flattened(lists: Sequence[Sequence[T]]) -> tuple[Ints, list[T]]:
    """The index of the list that each entry is in, and the entries."""
    if not any(lists):
        return np.empty(0, dtype=np.int64), []
    lengths = np.fromiter(map(len, lists), dtype=np.int64, count=len(lists))
    return np.repeat(np.arange(len(lists)), lengths), list(chain.from_iterable(lists))


def _alias_columns(kind: AliasKind, steps: Records[Any], number: Mapping[str, int]) -> AliasColumns:
    step, aliases = flattened(steps.column(kind.key))
    distance = column(aliases, kind.distance) if kind.distance else np.zeros_like(step)
    return AliasColumns(
        step,
        numbers(column(aliases, "output"), number),
        numbers(column(aliases, "input"), number),
        np.array(distance, dtype=np.int64),
    )
