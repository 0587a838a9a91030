"""What is known of a tensor before the model runs."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from functools import cached_property
from typing import Any, Literal

import onnx
from numpy.typing import NDArray

from memplan.graph.sizes import dtype_bits, element_count, known_dtype

MAX_RANK = 64
SHAPE_SIZED = 2 * MAX_RANK  # the pads of a tensor of the greatest rank

TYPE_NAMES: dict[int, str] = {number: name for name, number in onnx.TensorProto.DataType.items()}
DTYPES: dict[int, str] = {
    number: dtype for number, name in TYPE_NAMES.items() if (dtype := known_dtype(name))
}
"""ONNX's element types that have a fixed width."""


@dataclass(frozen=True)
class Open:
    """A dimension that is not known. Two are equal only if they have the same name."""

    name: str  # what `--dim` calls it
    most: int | None = field(default=None, compare=False)


UNNAMED = Open("")
"""Stands for an open dimension until it is named after the first tensor that has it."""

Dimension = int | Open


@dataclass(frozen=True)
class Origin:
    """Records where a shape first stopped being known, for the error message."""

    kind: Literal["input", "data", "opaque"]  # opaque: it is fixed, but cannot be worked out
    sentence: str


@dataclass(frozen=True, eq=False)
class ValueInfo:
    element: int = onnx.TensorProto.UNDEFINED
    shape: tuple[Dimension, ...] | None = None
    constant: bool = False
    data: NDArray[Any] | None = None  # only of small constants
    container: onnx.TypeProto | None = None  # the type of a sequence, a map or an optional
    most: int | None = None  # bytes, where the shape does not give them
    origin: Origin | None = None
    items: tuple[ValueInfo, ...] | None = None  # of a sequence, if all their shapes are known
    shape_varies: bool = False  # with a `--dim`
    data_varies: bool = False
    defaults: frozenset[str] = frozenset()  # the inputs whose default values `data` comes from

    @property
    def precomputed(self) -> bool:
        """Whether it needs no place in the plan: it is a weight, or just a shape."""
        return self.constant and not self.shape_varies

    @property
    def short(self) -> bool:
        """Whether it could be a list of sizes, axes or pads."""
        return len(self.shape or ()) <= 1 and element_count(self.numbers or ()) <= SHAPE_SIZED

    @property
    def bits(self) -> int | None:
        return dtype_bits(DTYPES[self.element]) if self.element in DTYPES else None

    @cached_property
    def numbers(self) -> tuple[int, ...] | None:
        """The shape, if all of it is known."""
        numbers = tuple(each for each in self.shape or () if isinstance(each, int))
        return numbers if numbers == self.shape else None

    @property
    def exact(self) -> bool:
        return self.numbers is not None and self.element in DTYPES

    @cached_property
    def bytes(self) -> int | None:
        """The most that the tensor can need."""
        if self.most is not None or self.shape is None or self.bits is None:
            return self.most
        bounds = [upper_bound(each) for each in self.shape]
        if None in bounds and 0 not in bounds:
            return None
        return -(-element_count(each or 0 for each in bounds) * self.bits // 8)


Inputs = Sequence[ValueInfo | None]
"""A node's inputs, with None for an optional one that is left out."""


def upper_bound(dimension: Dimension) -> int | None:
    return dimension.most if isinstance(dimension, Open) else dimension


def larger(first: int | None, second: int | None) -> int | None:
    return None if first is None or second is None else max(first, second)


def common(first: ValueInfo, second: ValueInfo) -> ValueInfo:
    """Return what is true of both values, for a tensor that may be either of them."""

    def dimension(one: Dimension, other: Dimension) -> Dimension:
        if one != other:
            return UNNAMED
        return (
            Open(one.name, larger(one.most, upper_bound(other))) if isinstance(one, Open) else one
        )

    shape = None
    if (
        first.shape is not None
        and second.shape is not None
        and len(first.shape) == len(second.shape)
    ):
        shape = tuple(map(dimension, first.shape, second.shape))
    return ValueInfo(
        element=first.element if first.element == second.element else onnx.TensorProto.UNDEFINED,
        shape=shape,
        container=first.container if first.container == second.container else None,
        origin=first.origin or second.origin,
    )


def from_type(proto: onnx.TypeProto, named: Callable[[str], Dimension]) -> ValueInfo:
    """Convert an ONNX type. `named` turns the name of a dimension into a number or an `Open`."""
    if not proto.HasField("tensor_type"):
        return ValueInfo(container=proto if proto.WhichOneof("value") else None)
    tensor = proto.tensor_type
    if not tensor.HasField("shape"):
        return ValueInfo(tensor.elem_type)

    def dimension(each: onnx.TensorShapeProto.Dimension) -> Dimension:
        if each.HasField("dim_value"):
            return int(each.dim_value) if each.dim_value >= 0 else UNNAMED
        # Exporters write "?" and the like for every unknown dimension, equal or not.
        if not isinstance(each.dim_param, str) or each.dim_param in ("", "?", "-1", "None"):
            return UNNAMED
        return named(each.dim_param)

    return ValueInfo(tensor.elem_type, tuple(map(dimension, tensor.shape.dim)))


def to_type(value: ValueInfo) -> onnx.TypeProto:
    if value.container is not None:
        return value.container
    shape = [each.name if isinstance(each, Open) else each for each in value.shape or ()]
    return onnx.helper.make_tensor_type_proto(value.element, None if value.shape is None else shape)
