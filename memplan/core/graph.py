"""A graph of tensors and the steps that read and write them."""

from __future__ import annotations

from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any, Protocol

from memplan.core.options import Options
from memplan.core.problem import ARENA, Bank
from memplan.core.result import Result


@dataclass(frozen=True, slots=True)
class Tensor:
    """Its size is `bytes`, or follows from `shape`, `dtype` and `strides`."""

    id: str
    bytes: int | None = None
    shape: tuple[int | str, ...] | None = None
    dtype: str | None = None
    strides: tuple[int, ...] | None = None
    source: bool = False
    retain: bool = False
    constant: bool = False
    alignment: int = 1
    banks: tuple[str, ...] | None = None
    fixed_bank: str | None = None
    fixed_offset: int | None = None


@dataclass(frozen=True, slots=True)
class Alias:
    """An output and an input of one step that share storage, or may."""

    output: str
    input: str
    offset: int = 0


@dataclass(frozen=True, slots=True)
class Step:
    id: str
    inputs: tuple[str, ...] = ()
    outputs: tuple[str, ...] = ()
    scratch: tuple[str, ...] = ()
    op: str | None = None
    attributes: Mapping[str, Any] = field(default_factory=dict)
    value: float = 1
    after: tuple[str, ...] = ()
    views: tuple[Alias, ...] = ()
    in_place: tuple[Alias, ...] = ()
    parts: tuple[Alias, ...] = ()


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
    ) -> None:
        self.tensors: Mapping[str, Tensor] = {tensor.id: tensor for tensor in tensors}
        self.steps: Mapping[str, Step] = {step.id: step for step in steps}
        self.banks: tuple[Bank, ...] = (ARENA,) if banks is None else tuple(banks)
        self.model = model
