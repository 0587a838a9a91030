"""Explanations, comparisons and diffs as JSON, and comparisons as CSV."""

from __future__ import annotations

import csv
import io
import json
from typing import Any

from memplan.analysis.compare.result import Comparison
from memplan.analysis.diff.result import Diff
from memplan.analysis.explain.result import Explanation
from memplan.core.fields import SCHEMA
from memplan.io.spreadsheet import guard

_CSV_COLUMNS = (
    "input",
    "method",
    "status",
    "peak",
    "lower_bound",
    "gap",
    "seconds",
    "reason",
    "overflow",
    "objective",
    "arena",
)


def comparison_csv(comparison: Comparison) -> str:
    text = io.StringIO()
    writer = csv.writer(text)
    writer.writerow(_CSV_COLUMNS)
    for row in comparison.rows:
        writer.writerow(_cell(getattr(row, column)) for column in _CSV_COLUMNS)
    return text.getvalue()


def _cell(value: object) -> object:
    if isinstance(value, dict):
        return sum(value.values()) or None
    if isinstance(value, tuple):
        return " ".join(map(str, value))
    if isinstance(value, float):
        return f"{value:.4f}"
    return guard(value) if isinstance(value, str) else value


def to_json(item: Explanation | Comparison | Diff) -> str:
    return json.dumps({"schema": SCHEMA, **_fields(item)}, indent=2, default=_fields) + "\n"


def _fields(item: Any) -> dict[str, Any]:
    return {name: value for name, value in vars(item).items() if name not in ("plan", "_layout")}
