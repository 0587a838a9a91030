"""What `compare` says, in the terminal, in Markdown and as CSV."""

from __future__ import annotations

import csv
import io
from collections.abc import Iterator, Sequence
from os.path import commonprefix

from memplan.analysis.compare.result import (
    BREAKS_A_RULE,
    NO_PLAN,
    OWN_METHOD,
    Comparison,
    ComparisonRow,
    MethodSummary,
)
from memplan.core.verdict import Verdict
from memplan.io.spreadsheet import guard
from memplan.report.blocks import Block, Heading, Lines, Table, percent, to_markdown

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
    "verdict",
)


def comparison_blocks(comparison: Comparison) -> Iterator[Block]:
    """Give a table for each input and, if there are several, one for the whole suite."""
    inputs = comparison.by_input()
    for name, rows in inputs.items():
        if len(rows) == 1:  # a model that does not load
            yield from (Heading(name), Lines([str(rows[0].reason)]))
            continue
        yield Heading(f"{name}: lower bound {_bound(rows)}")
        ranked = rows[:1] + sorted(
            rows[1:], key=lambda row: (not row.valid, not row.peaks, row.objective)
        )
        yield Table.of([_method_row(row, rows) for row in ranked], left=2)
        yield Lines(f"{row.method}: {row.reason}" for row in ranked if _needs_reason(row))
        yield Lines(rows[0].verdict.sentences if rows[0].verdict else ())
    if len(inputs) > 1:
        yield from _suite_blocks(comparison)


def comparison_markdown(comparison: Comparison) -> str:
    """A suite gets one line for each input, where the terminal gets a table."""
    inputs = comparison.by_input()
    if len(inputs) == 1:
        return to_markdown(comparison_blocks(comparison))
    names = short_names(list(inputs))
    table = [_input_row(names[name], rows, comparison) for name, rows in inputs.items()]
    faults = [row for row in comparison.rows if _needs_reason(row) and not row.overflow]
    reasons = Lines(f"{names[row.input]}, {row.method}: {row.reason}" for row in faults)
    verdicts = Lines(
        f"{names[row.input]}: {' '.join(row.verdict.sentences)}"
        for row in comparison.rows
        if row.verdict is not None
    )
    return to_markdown([Table.of(table), reasons, verdicts, *_suite_blocks(comparison)])


def comparison_csv(comparison: Comparison) -> str:
    text = io.StringIO()
    writer = csv.writer(text)
    writer.writerow(_CSV_COLUMNS)
    for row in comparison.rows:
        writer.writerow(_cell(getattr(row, column)) for column in _CSV_COLUMNS)
    return text.getvalue()


def _cell(value: object) -> object:
    if isinstance(value, Verdict):
        return guard(" ".join(value.sentences))
    if isinstance(value, dict):
        return sum(value.values()) or None
    if isinstance(value, tuple):
        return " ".join(map(str, value))
    if isinstance(value, float):
        return f"{value:.4f}"
    return guard(value) if isinstance(value, str) else value


def short_names(inputs: list[str]) -> dict[str, str]:
    """Map each input to its path without the folder that all the inputs share."""
    shared = commonprefix(inputs).rfind("/") + 1  # noqa: RUF071 (names need not be paths)
    return {name: name[shared:] for name in inputs}


def status_text(row: ComparisonRow) -> str:
    if row.overflow:
        return "too large"
    if row.reason == BREAKS_A_RULE:
        return "rule broken"
    return "no plan" if row.status == "unknown" else row.status


def measure_of(rows: Sequence[ComparisonRow]) -> str:
    """Name what the scores of these rows are."""
    if any(row.traffic for row in rows):
        return "traffic cost"
    return (
        "weighted peak"
        if any(row.peaks and row.score != sum(row.peaks) for row in rows)
        else "peak"
    )


def _bound(rows: Sequence[ComparisonRow]) -> str:
    if (measure := measure_of(rows)) != "peak":
        return f"{rows[0].score_bound:,} on the {measure}"
    by_bank = reversed(rows[0].objective_bound or (rows[0].lower_bound,))
    return f"{' + '.join(f'{bound:,}' for bound in by_bank)} bytes"


def _needs_reason(row: ComparisonRow) -> bool:
    """Whether the row's reason says more than its status does."""
    plain = row.reason in (None, NO_PLAN, BREAKS_A_RULE)
    return not (plain or (row.overflow and row.status == "unknown" and row.plan is not None))


def _gap(row: ComparisonRow) -> str | None:
    return None if row.excess is None else percent(row.excess, row.score_bound)


def _seconds(seconds: float | None) -> str | None:
    return None if seconds is None else f"{seconds:.3f}"


def _method_row(row: ComparisonRow, rows: Sequence[ComparisonRow]) -> dict[str, object]:
    """A column appears if any of the input's `rows` has something for it."""
    cells: dict[str, object] = {"method": row.method, "status": status_text(row)}
    if any(len(each.peaks) > 1 for each in rows):
        cells["by bank"] = " + ".join(f"{peak:,}" for peak in row.peaks) or None
    in_arena = any(each.arena is not None for each in rows)
    cells["head" if rows[0].verdict else "peak"] = sum(row.peaks) if row.peaks else None
    if any(each.traffic for each in rows):
        shares = (percent(share, sum(row.traffic)) for share in row.traffic)
        cells["share of traffic"] = " + ".join(shares) or None
    if (measure := measure_of(rows)) != "peak":
        cells[measure] = row.score
    cells["gap"] = _gap(row)
    if in_arena:
        cells["whole arena"] = row.arena
    if any(each.overflow for each in rows):
        cells["over capacity"] = sum(row.overflow.values()) or None
    return cells | {"seconds": _seconds(row.seconds)}


def _input_row(
    name: str, rows: Sequence[ComparisonRow], comparison: Comparison
) -> dict[str, object]:
    def figure(row: ComparisonRow | None) -> str | None:
        if row is None or row.score is None:
            return None if row is None else status_text(row)
        over = f", {sum(row.overflow.values()):,} over capacity" * bool(row.overflow)
        return f"{row.score:,} ({_gap(row)}{over})"

    others = {row.method: row for row in rows}
    cells: dict[str, object] = {"input": name, "lower bound": rows[0].score_bound}
    for method in (OWN_METHOD, *comparison.added_methods):
        # The row of an input's own offsets is named as the first column is.
        cells["its offsets" if method == "input" else method] = figure(others.pop(method, None))
    planned = (row for row in others.values() if row.peaks)
    best = min(planned, key=lambda row: (not row.valid, row.objective), default=None)
    return cells | {"best heuristic": figure(best), "which": best.method if best else None}


def _suite_blocks(comparison: Comparison) -> Iterator[Block]:
    def cells(each: MethodSummary) -> dict[str, object]:
        row: dict[str, object] = {
            "method": each.method,
            "planned": f"{each.planned} of {each.inputs}",
        }
        if any(other.over_capacity for other in comparison.summary):
            row["too large"] = each.over_capacity
        row["best on"] = each.best
        for header, gap in (("mean gap", each.mean_gap), ("worst gap", each.worst_gap)):
            row[header] = None if gap is None else f"{gap:,.2f}%"
        return row | {"seconds": _seconds(each.seconds)}

    yield Heading(f"Over {len(comparison.by_input()):,} inputs:")
    yield Table.of([cells(each) for each in comparison.summary])
