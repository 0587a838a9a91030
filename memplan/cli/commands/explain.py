"""`memplan explain`."""

from __future__ import annotations

from typing import Annotated

import typer

from memplan.cli import console, options
from memplan.cli.interrupts import watch_interrupts
from memplan.cli.progress import live_progress

EXAMPLES = [
    "memplan explain model.tflite",
    "memplan explain lifetimes.csv plan.json",
    "memplan explain model.onnx --capacity 256KiB",
]


@options.shared(options.BUDGET, options.SHAPING)
def command(
    source: options.Input,
    flags: options.Flags,
    plan: Annotated[
        str | None,
        typer.Argument(
            metavar="[PLAN]", help="A plan to explain. Without one, memplan solves first."
        ),
    ] = None,
    top: Annotated[
        int, typer.Option(metavar="N", min=0, help="How many buffers to list in each table.")
    ] = 20,
    format: options.Format = None,
    as_json: options.Json = False,
) -> None:
    """Say what sets the peak and what would help, or why nothing fits.

    It tries several changes and solves again for each; a limit covers all of that together. Exits
    1 if nothing fits or the model does not run on its target, 2 if the plan is out of date or
    invalid, and 3 if the limit ends with neither a plan nor a proof, or the arena has no size.
    """
    from memplan.analysis.documents import to_json
    from memplan.analysis.explain.explaining import explain
    from memplan.analysis.explain.text import explanation_blocks
    from memplan.cli.tables import show_blocks

    with watch_interrupts(), live_progress():
        explanation = explain(source, plan, format=format, **flags)
    if as_json:
        console.write(to_json(explanation))
    else:
        if explanation.interrupted:
            console.tell("interrupted: what is known so far")
        show_blocks(explanation_blocks(explanation, top))
    code = console.exit_code(explanation.status, interrupted=explanation.interrupted)
    verdict = explanation.verdict
    console.finish(code or (verdict.exit_code if verdict and verdict.is_asked_for else code))
