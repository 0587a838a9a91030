"""A plan in several memories, as the planner in a generated header carries it out.

The runtime asks a planner about each tensor in the order of the file, and then about each request
for scratch. It describes a buffer by its size and its lifetime on one counter for all subgraphs.
"""

from __future__ import annotations

import itertools
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple

from memplan.core.plan import Plan
from memplan.core.problem import NONE
from memplan.graph.items import GraphData
from memplan.tflite.arena.flatten import FlatModel, Requests
from memplan.tflite.arena.sizes import exact_bytes, rounded
from memplan.tflite.file.records import OperatorRecord


class Slot(NamedTuple):
    """The room for a tensor, or for scratch. The lifetime is on the runtime's counter."""

    size: int
    first: int
    last: int
    bank: int
    offset: int


def needs_planner(graph: GraphData, plan: Plan) -> bool:
    """Whether the runtime's own planner cannot carry the plan out, as it has one arena."""
    return len(graph.banks) > 1 or any(graph.tensors[id].constant for id in plan.ids)


def arena_bank(graph: GraphData) -> int:
    """The index of the bank that has the runtime's own structures: the last, but for weights."""
    tensors = [each for each in graph.tensors.values() if not each.constant]
    for index in reversed(range(len(graph.banks))):
        id = graph.banks[index].id
        weights = (each for each in graph.tensors.values() if each.constant and each.banks == (id,))
        if not any(weights) or any(each.banks is None or id in each.banks for each in tensors):
            return index
    return len(graph.banks) - 1


@dataclass(frozen=True, eq=False)
class BankedPlan:
    """A verified plan, whose rows have sizes and whose banks are the graph's."""

    flat: FlatModel
    graph: GraphData
    plan: Plan

    @property
    def order(self) -> Sequence[str]:
        return self.plan.order or tuple(self.graph.steps)

    @cached_property
    def peaks(self) -> list[int]:
        return [rounded(peak) for peak in self.plan.peaks()]

    @cached_property
    def arena_bank(self) -> int:
        return arena_bank(self.graph)

    @cached_property
    def tensors(self) -> list[Slot]:
        """A slot for each tensor that the runtime asks about, in its order."""
        records = self.flat.file.tensors
        return [
            self._slot(id, index)._replace(size=rounded(exact_bytes(records[index]) or 0))
            for index, id in self.flat.planned.items()
            if exact_bytes(records[index])
        ]

    @cached_property
    def scratch(self) -> dict[str, list[Slot]]:
        """The slots for each operator's scratch."""
        return {op: [self._slot(id, op) for id in ids] for op, ids in self.flat.scratch.items()}

    def head(self, requests: Requests) -> int:
        """The head of the arena's own bank, where scratch goes that is too large for its slots."""
        floor = top = self.peaks[self.arena_bank]
        for operator in itertools.chain(*self._operators):
            free, end = [slot.size for slot in self.scratch.get(operator.id, ())], floor
            for size in requests.get(operator.id, ()):
                fitting = [(room, at) for at, room in enumerate(free) if room >= size]
                if fitting:
                    free[min(fitting)[1]] -= size
                elif len(set(self._lifetimes[operator.id])) == 1:
                    end += size
                else:
                    floor = end = top + size
                top = max(top, end)
        return top

    def end_to_end(self) -> dict[str, int]:
        """Each tensor's offset if the banks follow one another in a single arena."""
        starts = [0, *itertools.accumulate(self.peaks)]
        ids = set(self.flat.planned.values()) - self.flat.left_to_runtime
        rows = zip(self.plan.ids, self.plan.bank.tolist(), self.plan.offset.tolist(), strict=True)
        return {id: starts[bank] + offset for id, bank, offset in rows if id in ids}

    def _slot(self, id: str, owner: int | str) -> Slot:
        row, plan = self.plan.rows[id], self.plan
        first, last = self._lifetimes.get(owner, (NONE, NONE))
        size = self.graph.tensors[id].bytes or 0
        return Slot(size, first, last, int(plan.bank[row]), int(plan.offset[row]))

    @cached_property
    def _operators(self) -> list[list[OperatorRecord]]:
        """Each subgraph's operators in the plan's order."""
        rank = {id: number for number, id in enumerate(self.order)}
        subgraphs = self.flat.file.subgraphs
        return [sorted(each.operators, key=lambda op: rank.get(op.id, 0)) for each in subgraphs]

    @cached_property
    def _lifetimes(self) -> dict[int | str, tuple[int, int]]:
        """By a tensor's number or an operator's id. The counter advances at each call too."""
        spans: dict[int | str, tuple[int, int]] = {}
        clock = itertools.count(1)

        def use(items: Iterable[int | str], now: int) -> None:
            for item in items:
                spans[item] = spans.get(item, (now, now))[0], now

        def visit(number: int, now: int) -> int:
            use(self.flat.file.subgraphs[number].inputs, now)
            for operator in self._operators[number]:
                use((operator.id, *operator.outputs), now := next(clock))
                for callee in operator.calls.values():
                    now = visit(callee, next(clock))
                use((operator.id, *operator.inputs, *operator.outputs), now)
            use(self.flat.file.subgraphs[number].outputs, now)
            return now

        visit(0, 0)
        return spans
