"""The problem that a plain allocator faces, and the greedy plan that savings are measured from."""

from __future__ import annotations

from dataclasses import dataclass

from memplan.core.budget import Budget
from memplan.core.layout import Layout
from memplan.core.plan import Plan
from memplan.core.problem import Ints, Problem
from memplan.graph import Graph
from memplan.graph.alias_rules import links_taken
from memplan.graph.storages import Storages
from memplan.planner.graph_search.space import SearchSpace
from memplan.planner.prepared import Prepared, flow_of
from memplan.solvers.greedy import first_fit, largest_first


@dataclass(frozen=True, eq=False)
class Buffers:
    """An input as buffers with lifetimes. Tensors that share bytes are one buffer."""

    problem: Problem
    storages: Storages | None = None

    def plan(self, bank: Ints, offset: Ints) -> Plan:
        """Turn a place for each buffer into a place for each buffer or tensor of the input."""
        if self.storages is None:
            return Plan.of(self.problem, bank, offset)
        return self.storages.plan(bank, offset)


def as_buffers(prepared: Prepared, *, best_order: bool = False) -> Buffers:
    """A graph takes every alias that is safe, in the order given or in the best one found."""
    if prepared.flow is None:
        return Buffers(prepared.objective.problem)
    choices = SearchSpace(prepared.flow, prepared.options)
    order = choices.given.order
    if best_order:
        order = choices.reorder(Budget.of(prepared.options)).schedule.order
    storages = choices.storages(order, choices.links)
    return Buffers(storages.problem, storages)


def greedy_beside(prepared: Prepared, best: Layout) -> Layout | None:
    """Greedy's verified plan with the order and the aliases of `best`; None if it has no room."""
    buffers, options = Buffers(best.problem), prepared.options
    if isinstance(best.graph, Graph):
        choices = SearchSpace(flow_of(best.graph, options, best.plan.order), options)
        storages = choices.storages(choices.given.order, links_taken(choices.flow, best.plan))
        buffers = Buffers(storages.problem, storages)
    placed = first_fit(buffers.problem, largest_first(buffers.problem))
    return None if placed is None else prepared.layout(buffers.plan(*placed))
