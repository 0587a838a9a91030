"""`memplan export`."""

from __future__ import annotations

from pathlib import Path
from typing import Annotated

import typer

from memplan.cli import console, options

EXAMPLES = [
    "memplan export model.json plan.json -o plan.h --prefix kws",
    "memplan export lifetimes.csv plan.json -o plan.svg -o report.html",
    "memplan export model.tflite plan.json -o planned.tflite",
]


@options.shared(options.SHAPING, options.without(options.BUDGET, "fit"))
def command(
    source: options.Input,
    plan: Annotated[
        str, typer.Argument(metavar="PLAN", help="A .json or .csv plan, from any tool.")
    ],
    outputs: Annotated[
        list[Path],
        typer.Option(
            "-o",
            "--output",
            metavar="FILE",
            readable=False,
            help="The .h, .html, .svg, .tflite or .cc file to write. May be repeated.",
        ),
    ],
    flags: options.Flags,
    prefix: options.Prefix = None,
    title: Annotated[
        str | None,
        typer.Option(
            "--title", metavar="TEXT", help="Heads a picture or report, in place of INPUT's name."
        ),
    ] = None,
    format: options.Format = None,
    as_json: options.Json = False,
) -> None:
    """Write a plan as a C header, a picture, a report or a TFLite model.

    The plan is verified against the input first; one that is stale or invalid is refused. The
    budget flags are for the explanation in an HTML report, 2,000 units of work unless given.
    """
    from memplan.exporting import export_all

    paths = list(dict.fromkeys(outputs))
    layout = export_all(source, plan, paths, flags, prefix=prefix, title=title, format=format)
    notes = layout.notes
    if as_json:
        console.print_json({"files": [str(path) for path in paths], "notes": list(notes)})
        return
    for line in (*notes, *(f"wrote {path}" for path in paths)):
        console.say(line)
