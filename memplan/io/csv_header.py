"""Finds a CSV file's header, its separator, and what each column means."""

from __future__ import annotations

import csv
import re
from collections.abc import Iterator, Sequence
from itertools import islice

from memplan.core.checked import suggestion
from memplan.core.errors import MemplanError
from memplan.core.units import quote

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
