"""Many small records, held as objects or as one list for each field."""

from __future__ import annotations

from collections.abc import ItemsView, Iterable, Iterator, KeysView, Mapping, Sequence, ValuesView
from dataclasses import MISSING, Field, fields
from functools import cached_property
from itertools import repeat
from operator import attrgetter
from types import MappingProxyType
from typing import Any, TypeVar

T = TypeVar("T")

Columns = Mapping[str, list[Any]]
"""A list of values for each field of a dataclass. A field that is left out has its default."""


def column(items: Iterable[object], field: str) -> list[Any]:
    return list(map(attrgetter(field), items))


def instances(kind: type[T], rows: Iterable[dict[str, Any]]) -> list[T]:
    """Frozen dataclasses that take over these dicts of checked fields.

    This is several times as fast as their constructor. A field that a row lacks has its default,
    unless that comes from a factory.
    """
    new, assign, made = object.__new__, object.__setattr__, []
    for row in rows:
        assign(item := new(kind), "__dict__", row)
        made.append(item)
    return made


def defaults(kind: type[Any], field: str) -> Iterator[Any]:
    """Repeat the default of a dataclass's field without end."""
    own = _fields(kind)[field]
    return (
        repeat(own.default) if own.default_factory is MISSING else iter(own.default_factory, None)
    )


def _fields(kind: type[Any]) -> dict[str, Field[Any]]:
    return {each.name: each for each in fields(kind)}


class Records(Mapping[str, T]):
    """Frozen dataclasses by their `id`.

    A table that is made from columns builds its objects only when one is asked for. Planning a
    large graph seldom needs them, and they would double the time that it takes.
    """

    def __init__(
        self, kind: type[T], contents: dict[str, T] | None, columns: Columns | None = None
    ) -> None:
        self._kind, self._columns = kind, columns
        if contents is not None:
            self.contents = contents

    @cached_property
    def contents(self) -> dict[str, T]:
        """The objects. Whoever changes this dict must call `changed`."""
        return dict(zip(self, self.at(range(len(self))), strict=True))

    def changed(self) -> None:
        self._columns = None

    def column(self, field: str) -> list[Any]:
        """Each record's value of a field, in a list that must not be changed."""
        if self._columns is None:
            return column(self.contents.values(), field)
        if field in self._columns:
            return self._columns[field]
        return [next(defaults(self._kind, field))] * len(self)

    def at(self, positions: Sequence[int]) -> list[T]:
        """The objects at these positions, without building the others."""
        if self._columns is None:
            return list(map(list(self.contents.values()).__getitem__, positions))
        values: dict[str, Iterator[Any]] = {
            name: map(each.__getitem__, positions) for name, each in self._columns.items()
        }
        for name, field in _fields(self._kind).items():
            if field.default_factory is not MISSING:
                values.setdefault(name, defaults(self._kind, name))
        rows = zip(*values.values(), strict=False)
        return instances(self._kind, map(dict, map(zip, repeat(values), rows)))

    def with_columns(self, **changes: list[Any]) -> Records[T]:
        columns = self._columns or {name: self.column(name) for name in _fields(self._kind)}
        return Records(self._kind, None, {**columns, **changes})

    def clone(self) -> Records[T]:
        built = "contents" in vars(self)
        return Records(self._kind, dict(self.contents) if built else None, self._columns)

    def view(self) -> Mapping[str, T]:
        """A read-only view. Of a table whose objects are built, it is as quick as a dict."""
        return MappingProxyType(vars(self).get("contents", self))

    def __getitem__(self, key: str) -> T:
        return self.contents[key]

    def __iter__(self) -> Iterator[str]:
        return iter(self.contents if self._columns is None else self._columns["id"])

    def __len__(self) -> int:
        return len(self.contents if self._columns is None else self._columns["id"])

    # The rest is what users can do with a view of a dict.

    def keys(self) -> KeysView[str]:
        return self.contents.keys()

    def values(self) -> ValuesView[T]:
        return self.contents.values()

    def items(self) -> ItemsView[str, T]:
        return self.contents.items()

    def copy(self) -> dict[str, T]:
        return dict(self.contents)

    def __reversed__(self) -> Iterator[str]:
        return reversed(self.contents)

    def __or__(self, other: Mapping[str, T]) -> dict[str, T]:
        return {**self.contents, **other}

    def __ror__(self, other: Mapping[str, T]) -> dict[str, T]:
        return {**other, **self.contents}

    def __repr__(self) -> str:
        return repr(self.contents)
