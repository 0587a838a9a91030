"""The terms in which a rule says what one kernel takes from the arena."""

from __future__ import annotations

import math
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, replace
from enum import Enum
from typing import NamedTuple, TypeVar

from flatbuffers import flexbuffers

from memplan.tflite.arena.sizes import exact_bytes
from memplan.tflite.file.records import ABSENT, OperatorRecord, TensorRecord

T = TypeVar("T")


class Effect(Enum):
    """What a fault does to firmware."""

    REFUSED = "does not load"  # `AllocateTensors` fails
    WRONG = "gives wrong results"  # or `Invoke` stops
    OVERRUNS = "writes past its memory"


class Fault(NamedTuple):
    """A reason why a kernel cannot run an operator."""

    reason: str  # words that follow the operator's name
    effect: Effect = Effect.REFUSED

    @property
    def loads(self) -> bool:
        """Whether `AllocateTensors` succeeds, so that the fault shows only in `Invoke`."""
        return self.effect is not Effect.REFUSED


class Needs(NamedTuple):
    """What a kernel takes for one operator. Sizes are in bytes, before any rounding."""

    state: Sequence[int] = ()  # the lasting allocations of its Init
    lasting: Sequence[int] = ()  # the lasting allocations of its Prepare
    scratch: Sequence[int] = ()  # its requests in order; one for 0 bytes still costs a handle
    # Prepare borrows a description of each of these. `None` is every input and output, once.
    borrowed: Sequence[TensorRecord] | None = None
    borrowed_bytes: int = 0  # any other temporary memory of Prepare
    borrowed_to_run: Sequence[TensorRecord] = ()  # descriptions that Invoke borrows, above the head
    reference: bool = True  # whether the reference kernel does the arithmetic
    shares_bytes: bool = True  # whether the aliases of the reference kernel are safe with this one
    earlier_requests: int = 0  # an assertion stops Invoke if fewer scratch requests precede its own
    faults: tuple[Fault, ...] = ()  # those that this library has and the runtime's own kernels lack

    def failing(self, effect: Effect, reason: str) -> Needs:
        return self._replace(faults=(*self.faults, Fault(reason, effect)))


@dataclass(frozen=True, slots=True)
class Node:
    """An operator as its kernel sees it. Asking for a part that it lacks raises `LookupError`."""

    operator: OperatorRecord
    tensors: Sequence[TensorRecord]  # those of the whole model
    pointer: int  # the bytes of a pointer on the target

    def by_width(self, on_32_bits: int, on_64_bits: int) -> int:
        return on_32_bits if self.pointer == 4 else on_64_bits

    def has_input(self, port: int) -> bool:
        return port < len(self.operator.inputs) and self.operator.inputs[port] != ABSENT

    def input(self, port: int) -> TensorRecord:
        if not self.has_input(port):
            raise IndexError(port)
        return self.tensors[self.operator.inputs[port]]

    def inputs(self, *ports: int) -> list[TensorRecord]:
        """The inputs that are present at these ports, or at any port if none is named."""
        ports = ports or tuple(range(len(self.operator.inputs)))
        return [self.input(port) for port in ports if self.has_input(port)]

    @property
    def output(self) -> TensorRecord:
        return self.tensors[self.operator.outputs[0]]

    @property
    def outputs(self) -> list[TensorRecord]:
        return [self.tensors[index] for index in self.operator.outputs]

    def at(self, ports: str) -> list[TensorRecord]:
        """The tensors that are present at ports such as "i0 i2 o0", for inputs and outputs."""
        sides = {"i": self.operator.inputs, "o": self.operator.outputs}
        indices = (sides[port[0]][int(port[1:]) :][:1] for port in ports.split())
        return [self.tensors[index[0]] for index in indices if index and index[0] != ABSENT]

    def option(self, key: str, default: int = 0) -> int:
        """A built-in operator's option, by its name in the schema."""
        return int(self.operator.options.get(key, default))

    def custom_option(self, key: str) -> int:
        """A custom operator's option, by its name."""
        return int(flexbuffers.GetRoot(self.operator.custom_options).AsMap[key].AsInt)


Rule = Callable[[Node], Needs]


def elements(tensor: TensorRecord) -> int:
    """The number of elements, or 0 if the shape is unknown, which is reported elsewhere."""
    return math.prod(max(size, 0) for size in tensor.shape)


def element_bytes(tensor: TensorRecord) -> int:
    return exact_bytes(replace(tensor, shape=())) or 0


def by_name(table: Mapping[T, str]) -> dict[str, T]:
    """Turn a table that lists operators' names after each value into one of values by name."""
    return {name: value for value, names in table.items() for name in names.split()}


def fixed(state: int = 0, ports: str | None = None) -> Rule:
    """The rule of a kernel that keeps `state` bytes, and borrows the tensors at `ports` or all."""
    needs = Needs([state] if state else ())
    return lambda node: needs if ports is None else needs._replace(borrowed=node.at(ports))
