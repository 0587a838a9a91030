"""Reading flatbuffer tables from a file that may be damaged, at a cost bounded by its size."""

from __future__ import annotations

import math
import re
from collections.abc import Callable, Iterator
from functools import cache
from typing import Any

import numpy as np

from memplan.core.errors import MemplanError
from memplan.core.limits import MAX_ITEMS

# Tables may share their children, so a small file can describe a huge model. A real table takes
# at least 8 bytes, and converters share only short strings and vectors.
_ALLOWANCE_PER_BYTE = 16
_TABLE_COST = 8 * _ALLOWANCE_PER_BYTE


def field(number: int) -> int:
    """Where a vtable describes a table's field of this number."""
    return 4 + 2 * number


class CheckedBytes(bytes):
    """Bytes that refuse a slice past their end, where `flatbuffers` would cut a string short."""

    def __getitem__(self, key: Any) -> Any:
        if isinstance(key, slice) and key.stop is not None and key.stop > len(self):
            raise IndexError(key)
        return super().__getitem__(key)


class TableReader:
    def __init__(self, size: int, place: str) -> None:
        self._allowance = _ALLOWANCE_PER_BYTE * size
        self._place = place

    def _charge(self, cost: int) -> None:
        self._allowance -= cost
        if self._allowance < 0:
            raise MemplanError(
                "GraphLimit",
                f"{self._place}: the file declares far more than its size can hold; it is damaged",
            )

    def tables(self, count: int, table_at: Callable[[int], Any]) -> Iterator[Any]:
        if count:
            table_at(count - 1)  # a list that runs past the end is damage, not a large model
        if count > MAX_ITEMS:
            raise MemplanError(
                "GraphLimit",
                f"{self._place}: a list has {count:,} entries; the limit is {MAX_ITEMS:,}",
            )
        self._charge(count * _TABLE_COST)
        return map(table_at, range(count))

    def array(self, vector: Any) -> Any:
        """The result of an `...AsNumpy` accessor, which gives 0 for an absent vector."""
        if not isinstance(vector, np.ndarray):
            return np.empty(0, dtype=np.int32)
        self._charge(len(vector))
        return vector

    def numbers(self, vector: Any) -> tuple[int, ...]:
        return tuple(self.array(vector).tolist())

    def text(self, string: bytes | None) -> str:
        self._charge(len(string or b""))
        return (string or b"").decode(errors="backslashreplace")

    def fields(self, table: Any) -> dict[str, Any]:
        """Every field of an operator's options, as JSON values."""
        table_type: type = type(table)
        values = {}
        for key, accessor in _accessors(table_type):
            value = getattr(table, accessor)()
            if accessor.endswith("AsNumpy"):
                value = list(self.numbers(value))
            elif isinstance(value, bytes):
                value = self.text(value)
            elif isinstance(value, float) and not math.isfinite(value):
                value = str(value)
            values[key] = value
        return values


@cache
def _accessors(table_type: type) -> list[tuple[str, str]]:
    """Each field's name in the schema, and the method of the bindings that reads all of it."""
    methods = vars(table_type)
    whole = [
        name
        for name, method in methods.items()
        if getattr(getattr(method, "__code__", None), "co_argcount", 0) == 1
        and f"{re.sub('(Length|IsNone)$', '', name)}AsNumpy" not in methods
    ]
    return [
        (re.sub("(?<!^)(?=[A-Z])", "_", name.removesuffix("AsNumpy")).lower(), name)
        for name in whole
    ]
