"""Reads a CSV file as people save it: finds its header, then takes some rows at a time."""

from __future__ import annotations

import csv
import io
import re
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from itertools import chain, islice

import numpy as np

from memplan.core.checked import suggestion
from memplan.core.errors import MemplanError
from memplan.core.fields import Whole
from memplan.core.limits import MAX_TEXT_BYTES, check_buffer_count
from memplan.core.options import Upper
from memplan.core.problem import Ints
from memplan.core.units import quote
from memplan.io.spreadsheet import unguard_all
from memplan.io.text import as_utf8

COLUMNS = {
    **dict.fromkeys(("id", "buffer", "buffer_id"), "id"),
    **dict.fromkeys(("lower", "begin", "start"), "lower"),
    **dict.fromkeys(("upper", "end"), "upper"),
    **dict.fromkeys(("alignment", "align"), "alignment"),
    **{name: name for name in ("size", "offset", "bank", "hint", "gaps")},
}
"""Maps each name that a header may use to the column that it means."""

_SEPARATORS = ",;\t|"
_TITLE_LINES = 200
_NUMBER = re.compile(r"\s*[0-9]+\s*")


def column_name(cell: str) -> str:
    """Normalise the case and spacing of a header's cell."""
    return "_".join(cell.strip().lstrip("#").lower().replace("-", " ").split())


def index_columns(header: Sequence[str], where: str, required: Sequence[str]) -> dict[str, int]:
    """Find the position of each known column, and refuse one that is missing or doubled."""
    index: dict[str, int] = {}
    for position, cell in enumerate(header):
        name = COLUMNS.get(column_name(cell))
        if name is not None and index.setdefault(name, position) != position:
            first = quote(header[index[name]])
            raise MemplanError(
                "Schema", f"{where}: the columns {first} and {quote(cell)} both give the {name}"
            )
    if missing := [name for name in required if name not in index]:
        raise MemplanError("Schema", f"{where}: {_lacks(missing, header)}")
    return index


def find_header(lines: Iterator[str], place: str, required: Sequence[str]) -> tuple[int, str]:
    """Return how many lines stand above the header, and the separator that it uses."""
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


_MAX_COLUMNS = 20_000  # more than a spreadsheet has
_BLOCK = 2**15


@dataclass(frozen=True)
class CsvRows:
    """Holds some rows of a table by column. `numbers` are the row numbers in a spreadsheet."""

    table: CsvTable
    numbers: Sequence[int]
    columns: Sequence[Sequence[str]]

    def text(self, column: int) -> list[str]:
        return unguard_all(list(map(str.strip, self.columns[column])))

    def integers(self, name: str, rule: Whole, code: str, empty: int | None = None) -> Ints:
        """Read a column of integers. With `empty`, that value fills empty or missing cells."""
        if name not in self.table.index:
            return np.full(len(self.numbers), empty, dtype=np.int64)
        cells = self.columns[self.table.index[name]]
        values = _from_digits(cells, rule)
        if values is None:
            values = _from_digits([cell.strip().removesuffix(".0") for cell in cells], rule)
        if values is not None:
            return values
        known = {} if empty is None else {"": empty}
        values = np.empty(len(cells), dtype=np.int64)
        for row, cell in enumerate(map(str.strip, cells)):
            if cell not in known:
                try:
                    known[cell] = rule.convert(cell)
                except ValueError as error:
                    shown = quote(cell) if cell else "the cell"
                    raise self.error(row, name, code, f"{shown} {error}") from None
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


def _from_digits(cells: Sequence[str], rule: Whole) -> Ints | None:
    digits = "".join(cells)
    if not (digits.isascii() and digits.isdigit()):
        return None
    # An empty cell shortens the result, and a huge one becomes the greatest int64.
    values = np.fromstring(" ".join(cells), dtype=np.int64, sep=" ")
    sound = len(values) == len(cells) and rule.low <= values.min() <= values.max() <= rule.high
    return values if sound else None


class CsvTable:
    def __init__(
        self, data: bytes, place: str, required: Sequence[str], upper: Upper | None = None
    ) -> None:
        text = as_utf8(data, place)
        self._stream = io.TextIOWrapper(io.BytesIO(text), encoding="utf-8", newline="")
        # A buffer's gaps can outgrow the csv module's default of 128 KiB a cell.
        csv.field_size_limit(max(csv.field_size_limit(), MAX_TEXT_BYTES))
        self.place, self._upper = place, upper
        self.title_lines, self.separator = find_header(self._stream, place, required)
        self._rows_read = self.title_lines
        self._stream.seek(0)
        for _ in range(self._rows_read):
            self._stream.readline()
        self.header = unguard_all([cell.strip() for cell in self._parse(self._line())[0]])
        self._saved_width = len(self.header)
        while self.header and not self.header[-1]:
            self.header.pop()
        self.index = index_columns(self.header, f"{place}: row {self._rows_read}", required)

    @property
    def inclusive(self) -> bool:
        """Whether lifetimes and gaps include their last step, as a column named `end` says."""
        if self._upper is not None:
            return self._upper == "inclusive"
        return "upper" in self.index and column_name(self.header[self.index["upper"]]) == "end"

    def __iter__(self) -> Iterator[CsvRows]:
        count = 0
        while block := self._stream.read(_BLOCK) + self._line():
            rows = self._plain_rows(block) or self._any_rows(block)
            count += len(rows.numbers)
            check_buffer_count(count, self.place)
            if rows.numbers:
                yield rows

    def _line(self) -> str:
        line = self._stream.readline()
        if line.count(self.separator) > _MAX_COLUMNS:
            raise MemplanError("Schema", f"{self.place}: more than {_MAX_COLUMNS:,} columns")
        return line

    def _plain_rows(self, block: str) -> CsvRows | None:
        """Split full rows with no quotes, several times faster than `_any_rows`, or return None."""
        block = block.replace("\r\n", "\n")
        if '"' in block or "\r" in block or not block.endswith("\n"):
            return None
        count, step = block.count("\n"), self._saved_width + 1
        separator = self.separator
        cells = block.replace("\n", f"{separator}\n{separator}").split(separator)[:-1]
        *columns, ends = (cells[column::step] for column in range(step))
        width = len(self.header)
        if (
            len(cells) != count * step
            or ends.count("\n") != count
            or not all(map(str.strip, columns[self.index["id"]]))
            or any(map(any, columns[width:]))
        ):
            return None
        self._rows_read += count
        return CsvRows(
            self, range(self._rows_read - count + 1, self._rows_read + 1), columns[:width]
        )

    def _any_rows(self, block: str) -> CsvRows:
        first = self._rows_read + 1
        rows = {
            number: row if len(row) == len(self.header) else self._fitted(row, number)
            for number, row in enumerate(self._parse(block), first)
            if "".join(row).strip()
        }
        return CsvRows(self, list(rows), list(zip(*rows.values(), strict=True)))

    def _parse(self, block: str) -> list[list[str]]:
        """Parse the rows that start in the block. A quoted cell may run on beyond it."""
        lines = io.StringIO(block, newline="").readlines()
        reader = csv.reader(
            chain(lines, iter(self._line, "")),
            delimiter=self.separator,
            skipinitialspace=True,
            strict=True,
        )
        rows: list[list[str]] = []
        try:
            while reader.line_num < len(lines):
                rows.append(next(reader))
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
        cause = f"; is there a stray {self.separator!r}, as in a thousands separator?"
        if len(row) < width:
            cause = f"; it has no {quote(self.header[len(row)])}"
        raise MemplanError(
            "Schema",
            f"{self.place}: row {number}{buffer}: the header has {width} columns,"
            f" but this row has {len(row)}{cause}",
        )
