"""The graph that users build and edit."""

from __future__ import annotations

from collections.abc import Callable, Iterable, Mapping, Sequence
from types import MappingProxyType
from typing import Protocol

from memplan.core.graph.item_checks import ItemError
from memplan.core.graph.items import Step, Tensor
from memplan.core.graph.store import Store, by_id
from memplan.core.options import Options
from memplan.core.problem import ARENA, Bank
from memplan.core.result import Result
from memplan.errors import MemplanError


class Model(Protocol):
    """The model file that a graph was read from. An edit to the graph cuts this link."""

    def graph(self, options: Options) -> Graph:
        """The graph under `dim`, `size`, `scratch`, `alignment` and `in_place`."""

    def solve(self, options: Options, solve: Callable[[Graph, Options], Result]) -> Result:
        """Plan the model with `solve`, and add what its runtime makes of the plan."""


class Graph:
    def __init__(
        self,
        tensors: Iterable[Tensor] = (),
        steps: Iterable[Step] = (),
        banks: Sequence[Bank] | None = None,
        *,
        model: Model | None = None,
        place: str = "",
    ) -> None:
        self._store = Store(by_id(tensors, Tensor, place), by_id(steps, Step, place), place)
        self.banks: tuple[Bank, ...] = (ARENA,) if banks is None else tuple(banks)
        self.model = model

    @property
    def tensors(self) -> Mapping[str, Tensor]:
        return MappingProxyType(self._store.tensors)

    @property
    def steps(self) -> Mapping[str, Step]:
        return MappingProxyType(self._store.steps)

    def copy(
        self,
        *,
        tensors: Iterable[Tensor] | None = None,
        steps: Iterable[Step] | None = None,
        banks: Sequence[Bank] | None = None,
        order: Iterable[str] | None = None,
    ) -> Graph:
        """An independent graph, with other tensors, steps, banks or order of steps if given."""
        store = self._store
        graph = Graph(banks=self.banks if banks is None else banks)
        graph._store = Store(
            dict(store.tensors) if tensors is None else by_id(tensors, Tensor, store.place),
            dict(store.steps) if steps is None else by_id(steps, Step, store.place),
            store.place if order is None else "",
        )
        if order is not None:
            ids, listed = list(order), graph._store.steps
            if len(ids) != len(listed) or set(ids) != listed.keys():
                raise MemplanError("StepId", "an order must list each step once")
            graph._store.steps = {step_id: listed[step_id] for step_id in ids}
        return graph


def check_structure(graph: Graph) -> None:
    """All that no option can mend: everything but the order, the sizes and the names of banks."""
    graph._store.check_structure()


def check_graph(graph: Graph, *, ordered: bool = True) -> None:
    """Without `ordered`, the steps may be listed in any order, as long as a legal one exists."""
    store = graph._store
    store.check_structure()
    if ordered:
        store.check_order()
    else:
        store.sorted_steps()
    banks = {bank.id for bank in graph.banks}
    with store.located():
        for tensor in store.tensors.values():
            if tensor.banks is not None or tensor.fixed_bank is not None:
                _check_bank_names(tensor, banks)


def _check_bank_names(tensor: Tensor, banks: set[str]) -> None:
    for name in (*(tensor.banks or ()), tensor.fixed_bank):
        if name is not None and name not in banks:
            fault = f"names the unknown bank {name!r}; the banks are {sorted(banks)}"
            raise ItemError("AllowedBanks", tensor, fault)


def topological_order(graph: Graph) -> list[str]:
    return [step.id for step in graph._store.sorted_steps()]
