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
    For a TFLite model, the exit code is that of `memplan arena` on the model that is written.
    """
    from memplan.exporting import export_all
    from memplan.formats import MODEL_SUFFIXES

    paths = list(dict.fromkeys(outputs))
    layout = export_all(source, plan, paths, flags, prefix=prefix, title=title, format=format)
    verdict = layout.verdict
    notes = [*layout.notes, *(() if verdict is None else verdict.sentences)]
    if as_json:
        details = {} if verdict is None else {"details": verdict.to_details()}
        console.print_json({"files": [str(path) for path in paths], "notes": notes, **details})
    else:
        for line in (*notes, *(f"wrote {path}" for path in paths)):
            console.say(line)
    for_firmware = any(path.suffix.lower() in (".h", *MODEL_SUFFIXES) for path in paths)
    if verdict is not None and (verdict.is_asked_for or for_firmware):
        console.finish(verdict.exit_code)
