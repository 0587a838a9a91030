"""The buffers of a .tflite file, which hold its constants and its metadata."""

from __future__ import annotations

from collections.abc import Iterable
from typing import Any

import numpy as np
from numpy.typing import NDArray

from memplan.tflite.file.tables import field


class Buffers:
    """Each buffer's bytes, uncopied. A buffer outside the file raises `IndexError`."""

    def __init__(self, data: bytes, tables: Iterable[Any]) -> None:
        self._data = data
        self.absolute_offsets: set[int] = set()  # where the file counts from its own start
        self.appended: dict[int, range] = {}  # the buffers that lie after the flatbuffer
        self.contents = [self._content(table, number) for number, table in enumerate(tables)]

    def appended_size(self, table: Any, offset_field: int, offset: int, size: int) -> int:
        """The size of data kept after the flatbuffer, as in files of over 2 GB, or else 0."""
        if offset <= 1:
            return 0
        if offset + size > len(self._data):
            raise IndexError(offset + size)
        self.absolute_offsets.add(table._tab.Pos + table._tab.Offset(field(offset_field)))
        return size

    def plan_offsets(self, number: int) -> tuple[int, ...]:
        """The offsets of an offline plan: as many as its header counts and its bytes hold."""
        plan = self.contents[number]
        words = np.frombuffer(plan, "<i4", len(plan) // 4)
        return tuple(words[3:][: max(words[2], 0)].tolist()) if len(words) > 3 else ()

    def _content(self, table: Any, number: int) -> bytes | NDArray[np.uint8]:
        start, inline = table.Offset(), table.DataAsNumpy()
        size = self.appended_size(table, 1, start, table.Size())
        if isinstance(inline, np.ndarray) and len(inline):
            return inline
        if not size:
            return b""
        self.appended[number] = range(start, start + size)
        return np.frombuffer(self._data, np.uint8, size, start)
