"""Turning an input and its options into the problem that the solvers get."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import overload

from memplan.core.budget import Budget
from memplan.core.options import Options
from memplan.core.plan import Plan
from memplan.core.problem import Ints, Problem
from memplan.core.validate import check_pins
from memplan.errors import MemplanError
from memplan.graph import Graph, bind_graph, check_graph, topological_order
from memplan.graph.flow import Flow, constant_names
from memplan.graph.storages import Storages
from memplan.planner.applied_options import shape_graph, shape_problem
from memplan.planner.graph_search.space import Choices
from memplan.verifier.play import check_order


@dataclass(frozen=True, eq=False)
class Prepared:
    problem: Problem  # for a graph, one buffer for each group of tensors that share bytes
    storages: Storages | None = None

    @property
    def order(self) -> tuple[str, ...] | None:
        return None if self.storages is None else self.storages.order

    def plan(self, bank: Ints, offset: Ints) -> Plan:
        """One placement for each buffer or tensor of the input."""
        if self.storages is None:
            return Plan.of(self.problem, bank, offset)
        return self.storages.plan(bank, offset)


def prepare(
    source: Problem | Graph, options: Options, order: Sequence[str] | None = None
) -> Prepared:
    """A graph takes every alias that is safe. With `reorder` and no `order`, the best is found."""
    if isinstance(source, Problem):
        return Prepared(shape_problem(source, options))
    graph = shaped(source, options)
    if order is not None and (faults := check_order(graph, order).findings):
        raise MemplanError("Order", faults[0].message)
    choices = Choices(flow_of(graph, options, order), options)
    steps = choices.given.order
    if options.reorder and order is None:
        steps = choices.reorder(Budget.of(options)).schedule.order
    storages = choices.storages(steps, choices.links)
    return Prepared(storages.problem, storages)


@overload
def shaped(source: Problem, options: Options) -> Problem: ...
@overload
def shaped(source: Graph, options: Options) -> Graph: ...
def shaped(source: Problem | Graph, options: Options) -> Problem | Graph:
    """The input under the options: checked, and with a size for every tensor."""
    if isinstance(source, Problem):
        return shape_problem(source, options)
    if source.model is None:
        return shape_sized(bind_graph(source, options), options)
    return shape_sized(bind_graph(source.model.graph(options)), options)


def shape_sized(graph: Graph, options: Options) -> Graph:
    if options.weights is not None:
        graph = _views_follow_weights(graph, options.weights)
    graph = shape_graph(graph, options)
    check_graph(graph, ordered=not options.reorder)
    return graph


def flow_of(
    graph: Graph,
    options: Options,
    order: Sequence[str] | None = None,
    *,
    unshaped: Graph | None = None,
) -> Flow:
    """`graph` is shaped, and `order` is legal. `unshaped` still has the pins that are hints."""
    if order is None:
        order = topological_order(graph) if options.reorder else list(graph.steps)
    hints = unshaped if options.offsets == "hint" else None
    flow = Flow(graph, order, constants=options.weights is not None, hints=hints)
    check_pins(flow.timeless, "graph")
    return flow


def _views_follow_weights(graph: Graph, bank: str) -> Graph:
    """A view of a constant is wherever the constant is, though other tensors keep out of `bank`."""
    if not any(step.views for step in graph.steps.values()):
        return graph
    steps = graph.steps
    names = constant_names(graph, (steps[step_id] for step_id in topological_order(graph)))
    return graph.copy(
        tensors=[
            replace(tensor, banks=(bank,))
            if tensor.id in names and not (tensor.constant or tensor.banks or tensor.fixed_bank)
            else tensor
            for tensor in graph.tensors.values()
        ]
    )
