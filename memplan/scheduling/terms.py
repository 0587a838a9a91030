"""What a schedule is asked for: a graph under its options, and the size of the scratchpad."""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import dataclass, replace
from typing import Any

from memplan.core.errors import MemplanError
from memplan.core.options import Options
from memplan.core.rules import RULE_KEYS
from memplan.core.units import quote
from memplan.graph import Graph
from memplan.graph.planning.prepared import Prepared
from memplan.loading import Source, read_under

REFUSED_OPTIONS = {
    "bank": "it has one scratchpad, whose size is --capacity",
    "weights": "--stream-weights loads the constants as they are needed",
    "target": "TFLite Micro cannot carry out a schedule",
    "objective": "it always minimises the bytes moved",
    "bank_cost": "it always minimises the bytes moved",
    "solver": "it has one method",
    "fit": "--time-limit 0 gives the first schedule that fits",
    "share_repeats": "repeated steps may get different offsets",
    "upper": "that is for CSV files",
    "device": "that is for memory snapshots",
}
"""The options of `solve` that a schedule does not take, each with the reason."""


@dataclass(frozen=True, eq=False)
class Terms:
    graph: Graph  # sized, checked, and with the options applied
    options: Options
    capacity: int
    stream_weights: bool

    @property
    def recorded(self) -> dict[str, Any]:
        """The options that a schedule's file holds beside its capacity."""
        shaping = {
            name: each for name, each in self.options.shaping().items() if name != "capacity"
        }
        return shaping | ({"stream_weights": True} if self.stream_weights else {})


def read_terms(source: Source, options: Options, format: str | None, stream_weights: bool) -> Terms:
    """Read a graph, and refuse by name whatever a schedule cannot honour."""
    for name in options.changed().keys() & REFUSED_OPTIONS:
        raise MemplanError(
            "Option", f"a schedule takes no --{name.replace('_', '-')}: {REFUSED_OPTIONS[name]}"
        )
    loaded, options = read_under(source, options, format)
    if not isinstance(loaded, Graph):
        raise MemplanError(
            "Unsupported",
            "a schedule needs a graph or a model, to know when each tensor is used, but this input "
            "holds only buffers and their lifetimes",
        )
    if len(loaded.banks) > 1:
        raise MemplanError(
            "Unsupported",
            f"a schedule has one scratchpad, but the graph lists the banks "
            f"{[bank.id for bank in loaded.banks]}",
        )
    capacity = loaded.banks[0].capacity if options.capacity is None else options.capacity
    if capacity is None:
        raise MemplanError("Capacity", "give the size of the scratchpad, as in --capacity 1MiB")
    graph = Prepared(loaded, replace(options, capacity=None)).shaped
    assert isinstance(graph, Graph)
    _refuse_fixed_places(graph)
    _refuse_control_flow(graph)
    return Terms(graph, options, capacity, stream_weights)


def _refuse_fixed_places(graph: Graph) -> None:
    advice: Mapping[str, str] = {"fixed_offset": "; --offsets ignore drops the pins"}
    for key in ("fixed_offset", *RULE_KEYS):
        for name, value in zip(graph.tensors, graph.tensor_column(key), strict=True):
            if value is not None and value != ():
                raise MemplanError(
                    "Unsupported",
                    f"tensor {quote(name)} has {key}, which a schedule cannot honour, as it gives "
                    f"a tensor a new place at each load{advice.get(key, '')}",
                )


def _refuse_control_flow(graph: Graph) -> None:
    """Some readers lay a loop's or a branch's body out as steps, from a `CALL` to a `RETURN`."""
    doing = {step.op: step.id for step in graph.steps.values()}
    for op in ("IF", "WHILE"):
        if op in doing and "CALL" in doing:
            raise MemplanError(
                "Unsupported",
                f"step {quote(doing[op])} is {op}, so the steps of its body may be skipped or "
                "repeated, but a schedule runs each step once",
            )
