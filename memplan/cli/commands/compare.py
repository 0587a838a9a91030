"""`memplan compare`."""

from __future__ import annotations

from itertools import groupby, product
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from memplan.cli import console, options
from memplan.cli.interrupts import watch_interrupts
from memplan.cli.progress import live_progress, percent
from memplan.cli.tables import show_table

if TYPE_CHECKING:
    from memplan.core.comparison import Comparison, ComparisonRow

EXAMPLES = [
    "memplan compare lifetimes.csv",
    "memplan compare model.tflite --plan ours.json",
    "memplan compare inputs/*.csv --time-limit 2 -o table.csv -o chart.svg",
]


@options.shared(options.BUDGET, options.SHAPING)
def command(
    sources: Annotated[
        list[str], typer.Argument(metavar="INPUT...", help="Any inputs that solve takes.")
    ],
    flags: options.Flags,
    plans: Annotated[
        list[str] | None,
        typer.Option("--plan", metavar="FILE", help="Add a plan as a row. May be repeated."),
    ] = None,
    outputs: Annotated[
        list[Path] | None,
        options.output("Write the rows as .json or .csv, or a chart as .svg. May be repeated."),
    ] = None,
    format: options.Format = None,
    as_json: options.Json = False,
) -> None:
    """Set common heuristics beside the best plan.

    The budget is for each input. Exits 1 if an input is infeasible or a given plan is invalid,
    and 3 if the budget ends with neither a plan nor a proof for an input.
    """
    from memplan.api.study import compare
    from memplan.study.documents import to_json

    given = {path: path for path in plans or ()}
    for source, path in product([*sources, *given], outputs or ()):
        options.protect_input(source, path)
    with watch_interrupts(), live_progress():
        comparison = compare(sources, plans=given, output=outputs or (), format=format, **flags)
    if as_json:
        console.write(to_json(comparison))
    else:
        _show(comparison)
        for path in outputs or ():
            console.say(f"wrote {path}")
    console.finish(_exit_code(comparison))


def _exit_code(comparison: Comparison) -> int:
    from memplan.core.comparison import OWN_METHOD

    if comparison.interrupted:
        return console.INTERRUPTED
    if any(row.status in ("infeasible", "invalid") for row in comparison.rows):
        return console.FAILED
    unknown = any(row.method == OWN_METHOD and row.peak is None for row in comparison.rows)
    return console.UNKNOWN if unknown else console.OK


def _show(comparison: Comparison) -> None:
    if comparison.interrupted:
        console.tell("interrupted: the rows so far")
    inputs = [list(rows) for _, rows in groupby(comparison.rows, key=lambda row: row.input)]
    for number, rows in enumerate(inputs):
        if number:
            console.say()
        _show_input(rows)
    if len(inputs) > 1:
        console.say(f"\nOver {len(inputs):,} inputs:")
        summary = [
            (
                each.method,
                f"{each.planned} of {each.inputs}",
                each.best,
                *(
                    None if gap is None else f"{gap:,.2f}%"
                    for gap in (each.mean_gap, each.worst_gap)
                ),
                _seconds(each.seconds),
            )
            for each in comparison.summary
        ]
        show_table(("method", "planned", "best on", "mean gap", "worst gap", "seconds"), summary)


def _show_input(rows: list[ComparisonRow]) -> None:
    console.show(*console.cells(f"{rows[0].input}: lower bound {rows[0].lower_bound:,} bytes"))
    several_banks = any(len(row.peaks) > 1 for row in rows)
    ranked = rows[:1] + sorted(rows[1:], key=lambda row: (row.peak is None, row.objective))
    table = []
    for row in ranked:
        status = "no plan" if row.status == "unknown" else row.status
        gap = None if row.peak is None else percent(row.peak - row.lower_bound, row.lower_bound)
        by_bank = [" + ".join(f"{peak:,}" for peak in row.peaks) or None] * several_banks
        table.append((row.method, status, *by_bank, row.peak, gap, _seconds(row.seconds)))
    headers = ("method", "status", *["by bank"] * several_banks, "peak", "gap", "seconds")
    show_table(headers, table, left=2)
    for row in ranked:
        if row.status in ("infeasible", "invalid"):
            console.show(*console.cells(f"{row.method}: {row.reason}"))


def _seconds(seconds: float | None) -> str | None:
    return None if seconds is None else f"{seconds:.3f}"
