"""The problem that a plain allocator faces, and the greedy plan that savings are measured from."""

from __future__ import annotations

import numpy as np

from memplan.core.budget import Budget
from memplan.core.problem import Problem
from memplan.core.solvers.greedy import largest_first
from memplan.core.solvers.native import Effort, Instance
from memplan.graph import Graph
from memplan.graph.alias_rules import links_taken
from memplan.graph.layout import Layout
from memplan.graph.planning.prepared import Prepared, flow_of
from memplan.graph.planning.space import SearchSpace
from memplan.graph.storages import Storages

_GREEDY_WORK = 600  # first fit can take quadratic time


def _ungrouped(problem: Problem) -> Storages:
    rows = np.arange(len(problem), dtype=np.int64)
    return Storages(problem, problem, rows, rows * 0, None, exact=True)


def as_buffers(prepared: Prepared, *, best_order: bool = False) -> Storages:
    """A graph takes every alias that is safe, in the order given or in the best one found."""
    if prepared.flow is None:
        return _ungrouped(prepared.objective.problem)
    space = SearchSpace(prepared.flow, prepared.options)
    order = space.given.order
    if best_order:
        order = space.reorder(Budget.of(prepared.options)).schedule.order
    return space.storages(order, space.links)


def greedy_beside(prepared: Prepared, best: Layout) -> Layout | str:
    """Return greedy's verified plan with the order and aliases of `best`, or why there is none."""
    buffers, options = _ungrouped(best.problem), prepared.options
    if isinstance(best.graph, Graph):
        space = SearchSpace(flow_of(best.graph, options, best.plan.order), options)
        buffers = space.storages(space.given.order, links_taken(space.flow, best.plan))
    instance, effort = Instance(buffers.problem), Effort(_GREEDY_WORK)
    placed = instance.first_fit(instance.capacities, largest_first(buffers.problem), effort)
    if placed is None:
        return "it does not fit" if effort.used < effort.limit else "it takes too long here"
    return prepared.layout(buffers.plan(placed.bank, placed.offset))
