"""The greedy plan that a result's saving is measured against."""

from __future__ import annotations

from memplan.core.layout import Layout
from memplan.core.options import Options
from memplan.core.problem import Problem
from memplan.graph import Graph
from memplan.graph.alias_rules import links_taken
from memplan.planner.checking import layout
from memplan.planner.graph_search.space import Choices
from memplan.planner.preparing import Prepared, flow_of
from memplan.solvers.greedy import first_fit, largest_first


def greedy_beside(source: Problem | Graph, best: Layout, options: Options) -> Layout | None:
    """Greedy's verified plan with the order and the aliases of `best`; None if it has no room."""
    prepared = Prepared(best.problem)
    if isinstance(best.graph, Graph):
        choices = Choices(flow_of(best.graph, options, best.plan.order), options)
        storages = choices.storages(choices.given.order, links_taken(choices.flow, best.plan))
        prepared = Prepared(storages.problem, storages)
    placed = first_fit(prepared.problem, largest_first(prepared.problem))
    return None if placed is None else layout(source, prepared.plan(*placed), options)
