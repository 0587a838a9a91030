"""A model as the compiler sees it: layers, each with the C kernels that can compute its rows."""

from __future__ import annotations

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Any, NamedTuple

import numpy as np

from memplan.core.problem import Ints

Parameters = Mapping[str, Any]
"""The fields of a C struct: numbers, lists of numbers, arrays for flash, and further structs."""


@dataclass(eq=False)
class Value:
    """The bytes of a tensor, and of any that merely reshape it."""

    name: str
    size: int
    data: bytes | None = None  # of a constant, or of state before the first run
    is_state: bool = False

    @property
    def is_constant(self) -> bool:
        return self.data is not None and not self.is_state


class Spans(NamedTuple):
    """The bytes of a value that each row of a kernel touches. Neither end ever moves back."""

    starts: Ints
    stops: Ints

    @classmethod
    def sliding(cls, rows: int, stride: int, length: int | None = None, start: int = 0) -> Spans:
        """Each row takes `length` bytes, or else `stride`, and lies `stride` after the last."""
        starts = start + np.arange(rows) * stride
        return cls(starts, starts + (stride if length is None else length))


@dataclass(frozen=True, eq=False)
class Kernel:
    """One way to compute a layer, by calls that each do the next few rows. A call reads:

        function(&parameters, inputs..., output, states..., scratch, first_row, row_count)

    Each input and the output point to where the span of the first row starts.
    """

    function: str
    struct: str
    # With a list, there is a call for each input, with that input's entry.
    parameters: Parameters | Sequence[Parameters]
    reads: Sequence[Spans]  # for each input
    writes: Spans
    instructions: Callable[[int], float]  # of a call with so many rows
    scratch: int = 0  # bytes; with none, the function lacks that argument
    accumulates: bool = False  # whether the scratch must last from the first call to the last

    @property
    def rows(self) -> int:
        return len(self.writes.starts)


@dataclass(eq=False)
class Layer:
    """What makes one value. Its first kernel is portable."""

    name: str
    label: str  # a C identifier, which no other layer has
    inputs: list[Value]
    output: Value
    kernels: Sequence[Kernel]
    states: Sequence[Value] = ()  # what it reads and writes besides
    tensor: int | None = None  # the model's number for the output

    @cached_property
    def touched_state(self) -> set[Value]:
        return {each for each in (*self.inputs, self.output, *self.states) if each.is_state}


@dataclass(eq=False)
class Program:
    """Layers in the order of the model's operators."""

    layers: list[Layer]
    inputs: list[Value]
    outputs: list[Value]
    keep_inputs: bool
    streamed: bool  # if so, the first layer makes the input

    @cached_property
    def states(self) -> list[Value]:
        touched = (value for each in self.layers for value in (*each.inputs, each.output))
        private = (value for each in self.layers for value in each.states)
        return [value for value in dict.fromkeys((*touched, *private)) if value.is_state]

    @cached_property
    def lifetimes(self) -> dict[Value, tuple[int, int]]:
        """The first and the last layer of each value in RAM: from -1, up to their number."""
        end = len(self.layers)
        first = dict.fromkeys([] if self.streamed else self.inputs, -1)
        last = dict(first)
        for position, layer in enumerate(self.layers):
            first[layer.output] = position
            last.update(dict.fromkeys((*layer.inputs, layer.output), position))
        kept = self.inputs if self.keep_inputs else []
        last.update(dict.fromkeys((*self.outputs, *kept, *self.states), end))
        first.update(dict.fromkeys(self.states, -1))
        return {value: (first[value], last[value]) for value in first}
