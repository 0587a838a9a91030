"""Writes `summary.json` and `summary.csv`, with no time or host, so equal runs are equal."""

from __future__ import annotations

import csv
import io
import json
import re
from collections.abc import Iterator, Sequence
from dataclasses import fields
from typing import Any

from memplan.batch.job import BatchJob
from memplan.core.fields import SCHEMA
from memplan.io.json_writer import document_chunks
from memplan.io.spreadsheet import guard

_KEYS = tuple(field.name for field in fields(BatchJob))
_ALWAYS = _KEYS[: _KEYS.index("axes")]  # programs may rely on these columns and their places
_IF_ANY = _KEYS[_KEYS.index("banks") + 1 :]
# A spreadsheet may have saved the CSV again, with a byte-order mark, quotes or semicolons.
_OWN_START = re.compile(
    rb'(\xef\xbb\xbf)?("?job"?\W"?input"?\W"?options|\{\s*"schema":\s*\d+,\s*"jobs":)'
)


def is_summary(start: bytes) -> bool:
    """Tell from a file's first bytes whether a batch wrote it."""
    return _OWN_START.match(start) is not None


def summary_json(rows: Sequence[BatchJob]) -> Iterator[bytes]:
    def line(row: BatchJob) -> list[str]:
        banks = [{"id": b.id, "capacity": b.capacity, "peak": b.peak} for b in row.banks]
        return [json.dumps({key: getattr(row, key) for key in _KEYS} | {"banks": banks})]

    return document_chunks({"schema": SCHEMA, "jobs": map(line, rows)})


def summary_csv(rows: Sequence[BatchJob]) -> Iterator[bytes]:
    """After the usual columns come each axis, each bank's peak, and those that some job has."""
    axes = dict.fromkeys(axis for row in rows for axis in row.axes)
    banks = dict.fromkeys(bank.id for row in rows for bank in row.banks)
    more = [key for key in _IF_ANY if any(getattr(row, key) is not None for row in rows)]
    peak_names = [f"peak_{bank}" for bank in banks]
    axis_names = [f"axis_{axis}" if axis in (*_KEYS, *peak_names) else axis for axis in axes]
    yield _line([*_ALWAYS, *axis_names, *peak_names, *more])
    for row in rows:
        peaks = {bank.id: bank.peak for bank in row.banks}
        yield _line(
            [
                *(getattr(row, key) for key in _ALWAYS),
                *map(row.axes.get, axes),
                *map(peaks.get, banks),
                *(getattr(row, key) for key in more),
            ]
        )


def _cell(value: Any) -> str:
    if isinstance(value, tuple):
        value = "; ".join(value)
    if isinstance(value, str):
        return guard(value)
    return "" if value is None else json.dumps(value, ensure_ascii=False)


def _line(values: Sequence[Any]) -> bytes:
    text = io.StringIO()
    csv.writer(text).writerow(map(_cell, values))
    return text.getvalue().encode(errors="backslashreplace")
