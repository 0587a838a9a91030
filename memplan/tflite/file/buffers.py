"""The buffers of a .tflite file, which hold its constants and its metadata."""

from __future__ import annotations

from collections.abc import Iterable

import numpy as np
from numpy.typing import NDArray

from memplan.tflite.file.tables import FlatTable


class Buffers:
    """Each buffer's bytes, uncopied. A buffer outside the file raises `IndexError`."""

    def __init__(self, data: bytes, tables: Iterable[FlatTable]) -> None:
        self._data = data
        self.absolute_offsets: set[int] = set()  # where the file counts from its own start
        self.appended: dict[int, range] = {}  # the buffers that lie after the flatbuffer
        self.contents = [self._content(table, number) for number, table in enumerate(tables)]

    def appended_span(self, table: FlatTable) -> range:
        """The bytes that a table keeps after the flatbuffer, as in files of over 2 GB."""
        offset, size = table.scalar("offset", "<Q"), table.scalar("size", "<Q")
        if offset <= 1:
            return range(0)
        if offset + size > len(self._data):
            raise IndexError(offset + size)
        self.absolute_offsets.add(table.at("offset"))
        return range(offset, offset + size)

    def plan_offsets(self, number: int) -> tuple[int, ...]:
        """The offsets of an offline plan: as many as its header counts and its bytes hold."""
        plan = self.contents[number]
        words = np.frombuffer(plan, "<i4", len(plan) // 4)
        return tuple(words[3:][: max(words[2], 0)].tolist()) if len(words) > 3 else ()

    def _content(self, table: FlatTable, number: int) -> bytes | NDArray[np.uint8]:
        span = self.appended_span(table)
        if table.at("data") and len(inline := table.view("data")):
            return inline
        if not span:
            return b""
        self.appended[number] = span
        return np.frombuffer(self._data, np.uint8, len(span), span.start)
