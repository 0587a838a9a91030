"""Writes `summary.json` and `summary.csv`, with no time or host, so equal runs are equal."""

from __future__ import annotations

import csv
import io
import json
from collections.abc import Iterator, Sequence
from dataclasses import fields
from typing import Any

from memplan.batch.job import BatchJob
from memplan.core.fields import SCHEMA
from memplan.core.spreadsheet import guard
from memplan.formats.json_writer import document_chunks

_COLUMNS = tuple(field.name for field in fields(BatchJob))


def summary_json(rows: Sequence[BatchJob]) -> Iterator[bytes]:
    lines = ([json.dumps({key: getattr(row, key) for key in _COLUMNS})] for row in rows)
    return document_chunks({"schema": SCHEMA, "jobs": lines})


def summary_csv(rows: Sequence[BatchJob]) -> Iterator[bytes]:
    yield _line(_COLUMNS)
    for row in rows:
        yield _line([_cell(getattr(row, key)) for key in _COLUMNS])


def _cell(value: Any) -> str:
    if isinstance(value, tuple):
        value = "; ".join(value)
    if isinstance(value, str):
        return guard(value)
    return "" if value is None else json.dumps(value, ensure_ascii=False)


def _line(cells: Sequence[str]) -> bytes:
    text = io.StringIO()
    csv.writer(text).writerow(cells)
    return text.getvalue().encode(errors="backslashreplace")
