"""Graphs: editing them, and their shapes, lifetimes, aliases, orders and repeats."""

from memplan.graph.editing.binding import (
    UnknownDimension,
    bind_graph,
    check_dim_names,
    open_dimensions,
)
from memplan.graph.editing.graph import Graph, check_graph, check_structure, topological_order
from memplan.graph.editing.origin import has_model_aliases, sized_graph

__all__ = [
    "Graph",
    "UnknownDimension",
    "bind_graph",
    "check_dim_names",
    "check_graph",
    "check_structure",
    "has_model_aliases",
    "open_dimensions",
    "sized_graph",
    "topological_order",
]
