"""A CSV file as people save it: finds the header, and reads the rows below it as columns."""

from __future__ import annotations

import csv
import io
import re
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from itertools import islice
from operator import itemgetter

import numpy as np

from memplan.core.checked import suggestion
from memplan.core.fields import Whole
from memplan.core.limits import MAX_TEXT_BYTES
from memplan.core.problem import Ints
from memplan.core.spreadsheet import unguard_all
from memplan.core.units import quote
from memplan.core.validate import check_buffer_count
from memplan.errors import MemplanError

COLUMNS = {
    **dict.fromkeys(("id", "buffer", "buffer_id"), "id"),
    **dict.fromkeys(("lower", "begin", "start"), "lower"),
    **dict.fromkeys(("upper", "end"), "upper"),
    **{name: name for name in ("size", "alignment", "offset", "bank", "hint", "gaps")},
}
"""From each name that a header may use to the column that it means."""

_SEPARATORS = ",;\t|"
_TITLE_LINES = 200
_MAX_COLUMNS = 20_000  # more than a spreadsheet has
_CHUNK = 2048
_NUMBER = re.compile(r"\s*[0-9]+\s*")


def column_name(cell: str) -> str:
    """A header's cell without its case and spacing."""
    return "_".join(cell.strip().lstrip("#").lower().replace("-", " ").split())


@dataclass(frozen=True)
class Rows:
    """Some rows of a table, by column. `numbers` are those that a spreadsheet shows."""

    table: Table
    numbers: Sequence[int]
    columns: list[tuple[str, ...]]

    def text(self, column: int) -> list[str]:
        return unguard_all(list(map(str.strip, self.columns[column])))

    def integers(self, name: str, rule: Whole, code: str, empty: int | None = None) -> Ints:
        """`empty` is the value of an empty cell or a missing column, if those are allowed."""
        if name not in self.table.index:
            return np.full(len(self.numbers), empty, dtype=np.int64)
        cells = self.columns[self.table.index[name]]
        digits = "".join(cells)
        if digits.isascii() and digits.isdigit():
            try:
                values = np.fromiter(map(int, cells), dtype=np.int64, count=len(cells))
            except (ValueError, OverflowError):
                pass  # an empty or huge cell, which the loop below deals with
            else:
                if rule.low <= values.min() and values.max() <= rule.high:
                    return values
        known = {} if empty is None else {"": empty}
        values = np.empty(len(cells), dtype=np.int64)
        for row, cell in enumerate(map(str.strip, cells)):
            if cell not in known:
                try:
                    known[cell] = rule.convert(cell)
                except ValueError as error:
                    raise self.error(row, name, code, f"{quote(cell)} {error}") from None
            values[row] = known[cell]
        return values

    def error(self, row: int, name: str, code: str, complaint: str) -> MemplanError:
        table = self.table
        column = column_name(table.header[table.index[name]])
        buffer = quote(self.columns[table.index["id"]][row].strip())
        return MemplanError(
            code,
            f"{table.place}: row {self.numbers[row]}, column {column} (id {buffer}): {complaint}",
        )


class Table:
    def __init__(self, text: str, place: str, required: Sequence[str]) -> None:
        # StringIO would hold four bytes for each character.
        lines = io.TextIOWrapper(io.BytesIO(text.encode()), encoding="utf-8", newline="")
        # A buffer's gaps can outgrow the csv module's default of 128 KiB a cell.
        csv.field_size_limit(max(csv.field_size_limit(), MAX_TEXT_BYTES))
        self.place = place
        titles, separator = _find_header(lines, place, required)
        lines.seek(0)
        self._reader = csv.reader(
            self._lines(islice(lines, titles, None), separator),
            delimiter=separator,
            skipinitialspace=True,
            strict=True,
        )
        self._separator = separator
        self._rows_read = titles
        self.header = [cell.strip() for cell in self._take(1)[0]]
        while self.header and not self.header[-1]:
            self.header.pop()
        self.index = self._index_columns(required)

    @property
    def inclusive(self) -> bool:
        """Whether lifetimes and gaps include their last step, as a column named `end` says."""
        return "upper" in self.index and column_name(self.header[self.index["upper"]]) == "end"

    def __iter__(self) -> Iterator[Rows]:
        width, count = len(self.header), 0
        id_of = itemgetter(self.index["id"])
        while rows := self._take(_CHUNK):
            numbers: Sequence[int] = range(self._rows_read - len(rows) + 1, self._rows_read + 1)
            if set(map(len, rows)) != {width} or not all(map(str.strip, map(id_of, rows))):
                kept = [at for at, row in enumerate(rows) if "".join(row).strip()]
                rows = [self._fitted(rows[at], numbers[at]) for at in kept]
                numbers = [numbers[at] for at in kept]
            count += len(rows)
            check_buffer_count(count, self.place)
            if rows:
                yield Rows(self, numbers, list(zip(*rows, strict=True)))

    def _lines(self, lines: Iterator[str], separator: str) -> Iterator[str]:
        for line in lines:
            if len(line) > _MAX_COLUMNS and line.count(separator) > _MAX_COLUMNS:
                raise csv.Error(f"more than {_MAX_COLUMNS:,} columns")
            yield line

    def _take(self, count: int) -> list[list[str]]:
        rows: list[list[str]] = []
        try:
            rows.extend(islice(self._reader, count))
        except csv.Error as error:
            reason = str(error).replace("unexpected end of data", "a quote is never closed")
            row = self._rows_read + len(rows) + 1
            raise MemplanError("Syntax", f"{self.place}: row {row}: {reason}") from None
        self._rows_read += len(rows)
        return rows

    def _fitted(self, row: list[str], number: int) -> list[str]:
        width = len(self.header)
        if len(row) >= width and not "".join(row[width:]).strip():
            return row[:width]
        buffer = f" (id {quote(row[self.index['id']])})" if self.index["id"] < len(row) else ""
        cause = f"; is there a stray {self._separator!r}, as in a thousands separator?"
        if len(row) < width:
            cause = f"; it has no {quote(self.header[len(row)])}"
        raise MemplanError(
            "Schema",
            f"{self.place}: row {number}{buffer}: the header has {width} columns,"
            f" but this row has {len(row)}{cause}",
        )

    def _index_columns(self, required: Sequence[str]) -> dict[str, int]:
        index: dict[str, int] = {}
        where = f"{self.place}: row {self._rows_read}"
        for position, cell in enumerate(self.header):
            name = COLUMNS.get(column_name(cell))
            if name is not None and index.setdefault(name, position) != position:
                first = quote(self.header[index[name]])
                raise MemplanError(
                    "Schema", f"{where}: the columns {first} and {quote(cell)} both give the {name}"
                )
        if missing := [name for name in required if name not in index]:
            raise MemplanError("Schema", f"{where}: {_lacks(missing, self.header)}")
        return index


def _find_header(lines: Iterator[str], place: str, required: Sequence[str]) -> tuple[int, str]:
    """How many lines stand above the header, and the separator that it uses."""
    above: list[str] = []
    best = (0, 0, ",")
    for number, line in enumerate(islice(lines, _TITLE_LINES)):
        for separator in _SEPARATORS:
            names = {COLUMNS.get(column_name(cell)) for cell in _cells(line, separator)}
            score = len(names.intersection(required))
            if score > best[0]:
                best = (score, number, separator)
        if best[0] == len(required):
            break
        above.append(line)
    score, number, separator = best
    if not score:
        raise MemplanError("Schema", f"{place}: {_no_header(above, required)}")
    for row, line in enumerate(above[:number], 1):
        numbers = sum(bool(_NUMBER.fullmatch(cell)) for cell in _cells(line, separator))
        if numbers >= 3:
            raise MemplanError("Schema", f"{place}: row {row} is above the header, but holds data")
    return number, separator


def _cells(line: str, separator: str) -> list[str]:
    return next(csv.reader([line[: 2**16]], delimiter=separator, skipinitialspace=True), [])


def _no_header(lines: Sequence[str], required: Sequence[str]) -> str:
    if not any(line.strip() for line in lines):
        return "the file is empty"
    if "\0" in lines[0]:
        return "not UTF-8 text; save the file with UTF-8 encoding"
    return (
        f"no header row with the columns {', '.join(required)},"
        " separated by commas, semicolons or tabs"
    )


def _lacks(missing: Sequence[str], header: Sequence[str]) -> str:
    others = [cell for cell in header if column_name(cell) not in COLUMNS]
    close = suggestion(missing[0], others).replace("did you mean", "is it")
    return f"the header {quote(', '.join(header))} has no column {', '.join(missing)}{close}"
