"""The values that a graph is made of. None can be changed: an edit puts a new one in its place."""

from __future__ import annotations

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from numbers import Integral
from operator import attrgetter
from typing import Any, NamedTuple, Protocol, TypedDict

from memplan.core.problem import Bank
from memplan.core.rules import RULE_KEYS
from memplan.graph.alias_kinds import ALIAS_KINDS, AliasKind
from memplan.graph.numbering import Numbering
from memplan.graph.sizes import Shape


def _plain(value: Any) -> Any:
    """Turn lists into tuples and NumPy's values into Python's. Leave the rest to the checks."""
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


_rules_of = attrgetter(*RULE_KEYS)


@dataclass(frozen=True)
class Tensor:
    """An array in a graph. Its size is `bytes`, or follows from `shape`, `dtype` and `strides`."""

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
    accesses: int | None = None  # None is the number of steps that read or write it
    same_bank: tuple[str, ...] = ()
    other_bank: tuple[str, ...] = ()
    same_offset: tuple[str, ...] = ()
    apart: tuple[str, ...] = ()
    boundary: int | None = None

    def __post_init__(self) -> None:
        if self.shape is not None:
            _make_plain(self, "shape", "strides")
        if self.banks is not None or self.fixed_offset is not None or self.accesses is not None:
            _make_plain(self, "banks", "fixed_offset", "accesses")
        if type(self.bytes) is not int or type(self.alignment) is not int:
            _make_plain(self, "bytes", "alignment")
        if self.states_rules:
            _make_plain(self, *RULE_KEYS)

    @property
    def states_rules(self) -> bool:
        """Whether it has any rule between buffers."""
        return _rules_of(self) != ((), (), (), (), None)

    @property
    def is_state(self) -> bool:
        """Whether it keeps its contents from one run to the next, as a KV cache does."""
        return self.source and self.retain and not self.constant


@dataclass(frozen=True)
class Alias:
    """An output and an input of one step that share storage, or may.

    A view or a part lies at `offset` in the other tensor. An output that overlaps its input starts
    `lead` bytes or more below it.
    """

    output: str
    input: str
    offset: int = 0
    lead: int = 0

    def __post_init__(self) -> None:
        if type(self.offset) is not int or type(self.lead) is not int:
            _make_plain(self, "offset", "lead")


ID_LISTS = ("inputs", "outputs", "scratch", "after", "updates")
ALIAS_LISTS = tuple(kind.key for kind in ALIAS_KINDS)
_aliases_of = attrgetter(*ALIAS_LISTS)
_LISTS = (*ID_LISTS, *ALIAS_LISTS)
_lists_of = attrgetter(*_LISTS)


@dataclass(frozen=True)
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
    overlaps: tuple[Alias, ...] = ()
    updates: tuple[str, ...] = ()  # the inputs that it also writes

    def __post_init__(self) -> None:
        if set(map(type, _lists_of(self))) != {tuple}:
            _make_plain(self, *(key for key in _LISTS if type(getattr(self, key)) is not tuple))

    @property
    def aliases(self) -> list[tuple[AliasKind, Alias]]:
        """The step's aliases of every kind, as one list."""
        lists = _aliases_of(self)
        if not any(lists):
            return []
        return [(kind, each) for kind, own in zip(ALIAS_KINDS, lists, strict=True) for each in own]

    def with_aliases(self, aliases: Sequence[tuple[AliasKind, Alias]]) -> Step:
        """A copy of the step that has these aliases and no others."""
        lists: dict[str, Any] = {
            kind.key: tuple(alias for own, alias in aliases if own is kind) for kind in ALIAS_KINDS
        }
        return replace(self, **lists)


class GraphData(Protocol):
    """A graph as the layers that only read one see it."""

    @property
    def tensors(self) -> Mapping[str, Tensor]: ...
    @property
    def steps(self) -> Mapping[str, Step]: ...
    @property
    def banks(self) -> tuple[Bank, ...]: ...
    @property
    def numbering(self) -> Numbering: ...
    def tensor_column(self, field: str) -> list[Any]: ...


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
    accesses: int | None
    same_bank: Sequence[str]
    other_bank: Sequence[str]
    same_offset: Sequence[str]
    apart: Sequence[str]
    boundary: int | None


class StepKeywords(TypedDict, total=False):
    """The fields of a step that an edit takes as keywords."""

    op: str | None
    attributes: Mapping[str, Any]
    value: float
    after: Sequence[str]
    views: Sequence[Alias]
    in_place: Sequence[Alias]
    parts: Sequence[Alias]
    overlaps: Sequence[Alias]
    updates: Sequence[str]
