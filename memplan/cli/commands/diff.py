"""`memplan diff`."""

from __future__ import annotations

from pathlib import Path
from typing import Annotated

import typer

from memplan.cli import console, options
from memplan.core.errors import MemplanError

EXAMPLES = [
    "memplan diff old.json new.json",
    "memplan diff old.json new.json --max-growth 2% --same-options -o comment.md",
    "memplan diff old.json new.json --max-growth sram=0 --max-total-growth 4KiB",
    "memplan diff old.tflite new.tflite --target cortex-m7 --max-growth 1KiB",
]


def command(
    before: Annotated[
        str,
        typer.Argument(metavar="BEFORE", help="The old plan, from solve -o, or a TFLite model."),
    ],
    after: Annotated[str, typer.Argument(metavar="AFTER", help="The new plan or model.")],
    max_growth: Annotated[
        list[str] | None,
        typer.Option(
            metavar="[BANK=]N",
            help="Fail if any bank's peak grows by more than N, such as 0, 4KiB or 2.5%. "
            "BANK=N limits that bank alone. May be repeated.",
        ),
    ] = None,
    max_total_growth: Annotated[
        str | None,
        typer.Option(metavar="N", help="Fail if the sum of the peaks grows by more than N."),
    ] = None,
    max_arena_growth: Annotated[
        str | None,
        typer.Option(metavar="N", help="Fail if TFLite Micro's whole arena grows by more than N."),
    ] = None,
    same_options: Annotated[
        bool,
        typer.Option(
            "--same-options", help="Fail if the plans were made with different options, like --dim."
        ),
    ] = False,
    target: Annotated[
        str | None,
        typer.Option(
            metavar="CHIP",
            help="The chip to measure TFLite models on, such as cortex-m7. "
            "With it, or between models, --max-growth N limits the whole arena too.",
        ),
    ] = None,
    scratch: Annotated[
        Path | None,
        typer.Option(metavar="FILE", help="JSON with what the models' own kernels need."),
    ] = None,
    max_flash_growth: Annotated[
        str | None,
        typer.Option(metavar="N", help="Fail if the model file grows by more than N."),
    ] = None,
    max_slowdown: Annotated[
        str | None,
        typer.Option(
            metavar="PERCENT", help="Fail if the model's estimated instructions grow by more."
        ),
    ] = None,
    same_operators: Annotated[
        bool,
        typer.Option("--same-operators", help="Fail if the model has a new kind of operator."),
    ] = False,
    top: Annotated[int, typer.Option(metavar="N", help="How many changed buffers to list.")] = 20,
    markdown: Annotated[
        bool, typer.Option("--markdown", help="Print Markdown, for a pull request.")
    ] = False,
    outputs: Annotated[
        list[Path] | None,
        options.output("Write the changes as .md or .json. May be repeated."),
    ] = None,
    as_json: options.Json = False,
) -> None:
    """Say what changed between two plans or TFLite models, and fail a build if memory grew.

    Between models it also gives new operators, flash and the estimated time. Exits 1 if a limit
    that you give is broken or the new model does not run, 3 if it has no size, and otherwise 0.
    """
    from memplan.analysis.diff.diffing import diff
    from memplan.analysis.diff.text import diff_blocks, diff_markdown
    from memplan.analysis.documents import to_json
    from memplan.cli.tables import show_blocks

    if markdown and as_json:
        raise MemplanError("Option", "give --markdown or --json, not both; -o writes the other")
    found = diff(
        before,
        after,
        max_growth=max_growth,
        max_total_growth=max_total_growth,
        max_arena_growth=max_arena_growth,
        same_options=same_options,
        output=outputs or (),
        top=top,
        target=target,
        scratch=scratch,
        max_flash_growth=max_flash_growth,
        max_slowdown=max_slowdown,
        same_operators=same_operators,
    )
    if as_json:
        console.write(to_json(found))
    elif markdown:
        console.write(diff_markdown(found, top))
    else:
        show_blocks(diff_blocks(found, top))
    console.finish(found.exit_code)
