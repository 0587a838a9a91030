"""What `compare` says, in the terminal and in Markdown."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from os.path import commonprefix

from memplan.analysis.compare.result import OWN_METHOD, Comparison, ComparisonRow, MethodSummary
from memplan.report.blocks import Block, Heading, Lines, Table, percent, to_markdown


def comparison_blocks(comparison: Comparison) -> Iterator[Block]:
    """Give a table for each input and, if there are several, one for the whole suite."""
    inputs = comparison.by_input()
    for name, rows in inputs.items():
        scored = next((row for row in rows if row.traffic), rows[0])
        unit = "on the cost of the traffic" if scored.traffic else "bytes"
        yield Heading(f"{name}: lower bound {scored.score_bound:,} {unit}")
        ranked = rows[:1] + sorted(
            rows[1:], key=lambda row: (not row.valid, not row.peaks, row.objective)
        )
        yield Table.of([_method_row(row, rows) for row in ranked], left=2)
        yield Lines(f"{row.method}: {row.reason}" for row in ranked if _needs_reason(row))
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
    return to_markdown([Table.of(table), reasons, *_suite_blocks(comparison)])


def short_names(inputs: list[str]) -> dict[str, str]:
    """Map each input to its path without the folder that all the inputs share."""
    shared = commonprefix(inputs).rfind("/") + 1  # noqa: RUF071 (names need not be paths)
    return {name: name[shared:] for name in inputs}


def status_text(row: ComparisonRow) -> str:
    if row.status == "unknown":
        return "no plan"
    return "too large" if row.overflow else row.status


def _needs_reason(row: ComparisonRow) -> bool:
    return row.status in ("infeasible", "invalid") or (row.plan is None and row.seconds is None)


def _gap(row: ComparisonRow) -> str | None:
    return None if row.score is None else percent(row.score - row.score_bound, row.score_bound)


def _seconds(seconds: float | None) -> str | None:
    return None if seconds is None else f"{seconds:.3f}"


def _method_row(row: ComparisonRow, rows: Sequence[ComparisonRow]) -> dict[str, object]:
    """A column appears if any of the input's `rows` has something for it."""
    cells: dict[str, object] = {"method": row.method, "status": status_text(row)}
    if any(len(each.peaks) > 1 for each in rows):
        cells["by bank"] = " + ".join(f"{peak:,}" for peak in row.peaks) or None
    in_arena = any(each.arena is not None for each in rows)
    cells["head" if in_arena else "peak"] = sum(row.peaks) if row.peaks else None
    if any(each.traffic for each in rows):
        shares = (percent(share, sum(row.traffic)) for share in row.traffic)
        cells |= {"share of traffic": " + ".join(shares) or None, "traffic cost": row.score}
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
    bound = next((row for row in rows if row.traffic), rows[0]).score_bound
    cells: dict[str, object] = {"input": name, "lower bound": bound}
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
