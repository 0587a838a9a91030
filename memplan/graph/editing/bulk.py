"""Making a large graph from the rows of a file, without checking each field a second time."""

from __future__ import annotations

from collections.abc import Sequence
from operator import attrgetter

from memplan.core.graph import Step, Tensor
from memplan.core.problem import Bank
from memplan.graph.editing.graph import Graph, check_structure

_INTERDEPENDENT = ("shape", "strides", "banks", "fixed_offset")


def checked_graph(
    tensors: Sequence[Tensor],
    steps: Sequence[Step],
    banks: Sequence[Bank] | None,
    place: str,
    unused: frozenset[str],
) -> Graph:
    """Make and check the graph of a reader that has checked each field's own type and range.

    `unused` names the fields that no tensor or step sets.
    """
    graph = Graph(tensors, steps, banks, place=place)
    graph._store.unused, graph._store.unchecked = unused, []
    # What is left to check in a tensor is whether its fields agree, and few differ in that.
    if not unused.issuperset(_INTERDEPENDENT):
        fields = map(attrgetter(*_INTERDEPENDENT, "bytes", "dtype", "alignment"), tensors)
        graph._store.unchecked += dict(zip(fields, tensors, strict=True)).values()
    check_structure(graph)
    return graph
