"""Moving between many small objects and columns, without a Python call for each object."""

from __future__ import annotations

from collections.abc import Collection, Container, Iterable
from dataclasses import dataclass
from operator import attrgetter
from typing import Any, TypeVar

T = TypeVar("T")


def column(items: Iterable[object], field: str) -> list[Any]:
    return list(map(attrgetter(field), items))


@dataclass(frozen=True)
class Table:
    """Objects of one class. The fields in `unused` are known to have their default in all."""

    items: Collection[object]
    unused: Container[str] = ()

    def column(self, field: str) -> list[Any]:
        if self.items and field in self.unused:
            return [getattr(next(iter(self.items)), field)] * len(self.items)
        return column(self.items, field)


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
