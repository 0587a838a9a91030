"""Reading flatbuffer tables from a file that may be damaged, at a cost bounded by its size.

The generated bindings take several times as long, and reading is much of a small solve. So they
read only an operator's options, of which there are over a hundred kinds.
"""

from __future__ import annotations

import math
import re
import struct
from functools import cache
from typing import Any

import numpy as np
from numpy.typing import NDArray

from memplan.core.errors import MemplanError
from memplan.core.limits import MAX_ITEMS

# Tables may share their children, so a small file can describe a huge model. A real table takes
# at least 8 bytes, and converters share only short strings and vectors.
_ALLOWANCE_PER_BYTE = 16
_TABLE_COST = 8 * _ALLOWANCE_PER_BYTE
_OFFSET = struct.Struct("<I")


def field(number: int) -> int:
    """Where a vtable describes a table's field of this number."""
    return 4 + 2 * number


class FlatBuffer:
    """A file's bytes, and how much more may be read from them."""

    def __init__(self, data: bytes, place: str) -> None:
        self.data, self.place = data, place
        self._allowance = _ALLOWANCE_PER_BYTE * len(data)

    def root(self, schema: str) -> FlatTable:
        return FlatTable(self, self.follow(0), schema)

    def follow(self, position: int) -> int:
        """Where the offset that is stored here leads."""
        return position + int(_OFFSET.unpack_from(self.data, position)[0])

    def charge(self, cost: int) -> None:
        self._allowance -= cost
        if self._allowance < 0:
            raise MemplanError(
                "GraphLimit",
                f"{self.place}: the file declares far more than its size can hold; it is damaged",
            )


class FlatTable:
    """A table, whose `schema` names its fields in order. An absent field is 0 or empty.

    What lies outside the file raises `IndexError`, `ValueError` or `struct.error`.
    """

    def __init__(self, file: FlatBuffer, position: int, schema: str) -> None:
        self._file, self.position = file, position
        (distance,) = struct.unpack_from("<i", file.data, position)
        if (vtable := position - distance) < 0:
            raise IndexError(vtable)
        names, (size,) = schema.split(), struct.unpack_from("<H", file.data, vtable)
        count = min(max(size - field(0), 0) // 2, len(names))
        offsets = struct.unpack_from(f"<{count}H", file.data, vtable + field(0))
        self._offsets = dict(zip(names, offsets, strict=False))

    def at(self, name: str) -> int:
        """Where the field is stored, or 0 if it is absent."""
        return self.position + offset if (offset := self._offsets.get(name)) else 0

    def scalar(self, name: str, code: str = "<I") -> int:
        at = self.at(name)
        return at and int(struct.unpack_from(code, self._file.data, at)[0])

    def span(self, name: str, width: int) -> tuple[int, int]:
        """Where a vector's items start, and their number."""
        if not (at := self.at(name)):
            return 0, 0
        start = self._file.follow(at) + 4
        (count,) = _OFFSET.unpack_from(self._file.data, start - 4)
        if start + count * width > len(self._file.data):
            raise IndexError(start)
        return start, count

    def raw(self, name: str, width: int = 1) -> bytes:
        """The bytes of a string, or of a vector whose items have this width."""
        start, count = self.span(name, width)
        self._file.charge(count)
        return self._file.data[start : start + count * width]

    def view(self, name: str) -> NDArray[np.uint8]:
        """A vector of bytes, uncopied."""
        start, count = self.span(name, 1)
        return np.frombuffer(self._file.data, np.uint8, count, start)

    def text(self, name: str) -> str:
        return self.raw(name).decode(errors="backslashreplace")

    def integers(self, name: str) -> tuple[int, ...]:
        raw = self.raw(name, 4)
        return struct.unpack(f"<{len(raw) // 4}i", raw)

    def table(self, name: str, schema: str) -> FlatTable | None:
        at = self.at(name)
        return FlatTable(self._file, self._file.follow(at), schema) if at else None

    def tables(self, name: str, schema: str) -> list[FlatTable]:
        file, (start, count) = self._file, self.span(name, 4)
        if count > MAX_ITEMS:
            raise MemplanError(
                "GraphLimit",
                f"{file.place}: a list has {count:,} entries; the limit is {MAX_ITEMS:,}",
            )
        file.charge(count * _TABLE_COST)
        return [FlatTable(file, file.follow(start + 4 * each), schema) for each in range(count)]

    def fields(self, binding: type) -> dict[str, Any]:
        """Every field as a JSON value, as this class of the generated bindings reads it."""
        table, values = binding(), {}
        table.Init(self._file.data, self.position)
        for key, accessor in _accessors(binding):
            value = getattr(table, accessor)()
            if accessor.endswith("AsNumpy"):
                value = value.tolist() if isinstance(value, np.ndarray) else []
            elif isinstance(value, bytes):
                value = value.decode(errors="backslashreplace")
            elif isinstance(value, float) and not math.isfinite(value):
                value = str(value)
            self._file.charge(len(value) if isinstance(value, list | str) else 0)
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
