"""`memplan compare`."""

from __future__ import annotations

from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from memplan.cli import console, options
from memplan.cli.interrupts import watch_interrupts
from memplan.cli.progress import live_progress
from memplan.core.errors import MemplanError

if TYPE_CHECKING:
    from memplan.analysis.compare.result import Comparison

EXAMPLES = [
    "memplan compare lifetimes.csv",
    "memplan compare model.tflite --plan ours.json",
    "memplan compare inputs/*.csv --plan ours=plans/ -o table.md --pictures pictures/",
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
        typer.Option(
            "--plan",
            metavar="[NAME=]PATH",
            help="Add your own allocator as a row: a plan file, or a folder with a plan for each "
            "input, named after it. May be repeated.",
        ),
    ] = None,
    outputs: Annotated[
        list[Path] | None,
        options.output(
            "Write the rows as .json, .csv or .md, or a chart as .svg. May be repeated."
        ),
    ] = None,
    pictures: Annotated[
        Path | None,
        typer.Option(metavar="DIR", help="Draw each input's plans side by side, on one scale."),
    ] = None,
    markdown: Annotated[bool, typer.Option("--markdown", help="Print Markdown tables.")] = False,
    format: options.Format = None,
    as_json: options.Json = False,
) -> None:
    """Show how much memory common allocators, or your own, waste.

    The time limit is for each input, and the work limit for all together. Exits 1 if an input
    cannot fit, a model does not run on its target, or a plan that you give is unreadable, invalid
    or too large. Exits 3 if a limit ends with neither a plan nor a proof, or an arena has no size.
    """
    from memplan.analysis.compare.comparing import compare
    from memplan.analysis.compare.text import comparison_blocks, comparison_markdown
    from memplan.analysis.documents import to_json
    from memplan.cli.tables import show_blocks

    if markdown and as_json:
        raise MemplanError("Option", "give --markdown or --json, not both; -o writes the other")
    given = _named_plans(plans or [])
    with watch_interrupts(), live_progress():
        comparison = compare(
            sources, plans=given, output=outputs or (), format=format, pictures=pictures, **flags
        )
    if as_json:
        console.write(to_json(comparison))
    elif markdown:
        console.write(comparison_markdown(comparison))
    else:
        if comparison.interrupted:
            console.tell("interrupted: the rows so far")
        show_blocks(comparison_blocks(comparison))
        for path in filter(None, [*(outputs or ()), pictures]):
            console.say(f"wrote {path}")
    console.finish(_exit_code(comparison))


def _exit_code(comparison: Comparison) -> int:
    from memplan.analysis.compare.result import OWN_METHOD

    if comparison.interrupted:
        return console.INTERRUPTED
    codes = {console.FAILED for row in comparison.rows if row.status in ("infeasible", "invalid")}
    for row in (row for row in comparison.rows if row.method == OWN_METHOD):
        asked = row.verdict.exit_code if row.verdict and row.verdict.is_asked_for else console.OK
        codes.add(asked if row.valid else console.UNKNOWN)
    return min(codes - {console.OK}, default=console.OK)


def _named_plans(typed: list[str]) -> dict[str, str]:
    """Split each `NAME=PATH`. A bare file is named by its path, and a bare folder by its name."""
    plans: dict[str, str] = {}
    for text in typed:
        name, _, path = text.partition("=")
        if not (name and path) or Path(text).exists():
            name, path = Path(text).resolve().name if Path(text).is_dir() else text, text
        if plans.setdefault(name, path) != path:
            raise MemplanError("Option", f"--plan: two plans are named {name!r}; write NAME=PATH")
    return plans
