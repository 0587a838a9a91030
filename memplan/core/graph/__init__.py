"""A graph of tensors and the steps that read and write them."""

from memplan.core.graph.binding import bind_graph, check_dim_names, open_dimensions
from memplan.core.graph.graph import Graph, Model, check_graph, check_structure, topological_order
from memplan.core.graph.items import Alias, Port, Step, Tensor, Unconnected

__all__ = [
    "Alias",
    "Graph",
    "Model",
    "Port",
    "Step",
    "Tensor",
    "Unconnected",
    "bind_graph",
    "check_dim_names",
    "check_graph",
    "check_structure",
    "open_dimensions",
    "topological_order",
]
