"""Making a graph from the columns of a file, without checking each field a second time."""

from __future__ import annotations

from collections.abc import Sequence

from memplan.core.problem import Bank
from memplan.graph.columns import Columns, Records
from memplan.graph.editing.graph import Graph, check_structure
from memplan.graph.editing.store import ItemStore, by_id
from memplan.graph.items import Step, Tensor

_INTERDEPENDENT = ("shape", "strides", "banks", "fixed_offset")


def checked_graph(
    tensors: Columns, steps: Columns, banks: Sequence[Bank] | None, place: str
) -> Graph:
    """Make and check the graph of a reader that has checked each value's own type and range."""
    store = ItemStore(
        Records(Tensor, None, tensors), Records(Step, None, steps), place, unchecked=[]
    )
    for table, kind in (store.tensor_table, Tensor), (store.step_table, Step):
        if len(set(table)) < len(table):
            by_id(table.at(range(len(table))), kind, place)  # type: ignore[type-var]  # it raises
    # What is left to check in a tensor is whether its fields agree, and few differ in that.
    if not tensors.keys().isdisjoint(_INTERDEPENDENT):
        fields = [
            tensors[key]
            for key in (*_INTERDEPENDENT, "bytes", "dtype", "alignment")
            if key in tensors
        ]
        distinct = dict(zip(zip(*fields, strict=True), range(len(tensors["id"])), strict=True))
        store.unchecked += store.tensor_table.at(list(distinct.values()))
    graph = Graph(banks=banks)
    graph._store = store
    check_structure(graph)
    return graph
