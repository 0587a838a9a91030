"""The values that a graph is made of. None can be changed: an edit puts a new one in its place."""

from __future__ import annotations

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from numbers import Integral
from operator import attrgetter
from typing import Any, NamedTuple, Protocol, TypedDict

from memplan.core.problem import Bank
from memplan.core.sizes import Shape


def _plain(value: Any) -> Any:
    """Python's own types for lists and NumPy's values. What is wrong stays, for the checks."""
    if value is None or isinstance(value, int):
        return value
    if type(value) in (tuple, list) and set(map(type, value)) <= {int, str}:
        return tuple(value)
    if isinstance(value, str):
        return str.__str__(value)
    if isinstance(value, Integral):
        return int(value)
    return tuple(map(_plain, value)) if isinstance(value, Iterable) else value


def _make_plain(item: object, *names: str) -> None:
    for name in names:
        value = getattr(item, name)
        if value is not None:
            object.__setattr__(item, name, _plain(value))


@dataclass(frozen=True, slots=True)
class Tensor:
    """Its size is `bytes`, or else follows from `shape`, `dtype` and `strides`."""

    id: str
    bytes: int | None = None
    shape: Shape | None = None
    dtype: str | None = None
    strides: tuple[int, ...] | None = None
    source: bool = False
    retain: bool = False
    constant: bool = False
    alignment: int = 1
    banks: tuple[str, ...] | None = None
    fixed_bank: str | None = None
    fixed_offset: int | None = None

    def __post_init__(self) -> None:
        if self.shape is not None:
            _make_plain(self, "shape", "strides")
        if self.banks is not None or self.fixed_offset is not None:
            _make_plain(self, "banks", "fixed_offset")
        if type(self.bytes) is not int or type(self.alignment) is not int:
            _make_plain(self, "bytes", "alignment")

    @property
    def is_state(self) -> bool:
        """Whether it keeps its contents from one run to the next, as a KV cache does."""
        return self.source and self.retain and not self.constant


@dataclass(frozen=True, slots=True)
class Alias:
    """An output and an input of one step that share storage, or may."""

    output: str
    input: str
    offset: int = 0

    def __post_init__(self) -> None:
        if type(self.offset) is not int:
            _make_plain(self, "offset")


ID_LISTS = ("inputs", "outputs", "scratch", "after")
ALIAS_LISTS = ("views", "in_place", "parts")
_LISTS = (*ID_LISTS, *ALIAS_LISTS)
_lists_of = attrgetter(*_LISTS)


@dataclass(frozen=True, slots=True)
class Step:
    """One operation. A port is a position in `inputs` or in `outputs`."""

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

    def __post_init__(self) -> None:
        if set(map(type, _lists_of(self))) != {tuple}:
            _make_plain(self, *(key for key in _LISTS if type(getattr(self, key)) is not tuple))


class GraphData(Protocol):
    """A graph as the layers that only read one see it."""

    @property
    def tensors(self) -> Mapping[str, Tensor]: ...
    @property
    def steps(self) -> Mapping[str, Step]: ...
    @property
    def banks(self) -> tuple[Bank, ...]: ...


class Port(NamedTuple):
    """Where a tensor meets a step: the step's id, and a position in its inputs or outputs."""

    step: str
    port: int


class Unconnected(NamedTuple):
    """The tensors that a replaced step read or made, and that its replacement does not."""

    inputs: tuple[str, ...]
    outputs: tuple[str, ...]


class TensorKeywords(TypedDict, total=False):
    """The fields of a tensor that an edit takes as keywords."""

    shape: Sequence[int | str] | None
    dtype: str | None
    strides: Sequence[int] | None
    source: bool
    retain: bool
    constant: bool
    alignment: int
    banks: Sequence[str] | None
    fixed_bank: str | None
    fixed_offset: int | None


class StepKeywords(TypedDict, total=False):
    """The fields of a step that an edit takes as keywords."""

    op: str | None
    attributes: Mapping[str, Any]
    value: float
    after: Sequence[str]
    views: Sequence[Alias]
    in_place: Sequence[Alias]
    parts: Sequence[Alias]
