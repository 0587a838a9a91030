"""`memplan repeats`."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import asdict
from typing import TYPE_CHECKING, Annotated

import typer

from memplan.cli import console, options

if TYPE_CHECKING:
    from memplan.graph.repeats.finding import Repeat

EXAMPLES = [
    "memplan repeats model.tflite",
    "memplan repeats model.onnx --dim batch=1 --min-length 8 --json",
]

_MOST_REPEATS = 20
_MOST_ITEMS = 12


@options.shared(options.MODEL)
def command(
    source: options.Input,
    flags: options.Flags,
    min_length: Annotated[
        int, typer.Option(metavar="N", help="The fewest steps that a run may have.")
    ] = 2,
    format: options.Format = None,
    as_json: options.Json = False,
) -> None:
    """Find runs of steps that are equal but for their names.

    No two runs share a step, and the most valuable repeat is first. solve --share-repeats gives
    the inner tensors of a repeat's runs the same offsets.
    """
    from memplan.analysis.repeats import repeats
    from memplan.core.fields import SCHEMA

    found = repeats(source, min_length=min_length, format=format, **flags)
    if as_json:
        console.print_json({"schema": SCHEMA, "repeats": [asdict(repeat) for repeat in found]})
        return
    console.say("\n\n".join(map(_described, found[:_MOST_REPEATS])) or "no repeats")
    if len(found) > _MOST_REPEATS:
        console.say(f"\nand {len(found) - _MOST_REPEATS:,} more, which --json lists")


def _described(repeat: Repeat) -> str:
    first = repeat.instances[0]
    steps = first.steps[0] if repeat.length == 1 else f"{first.steps[0]} to {first.steps[-1]}"
    lines = {
        "starts": _listed(repeat.starts),
        "first run": steps,
        "reads": _listed(first.inputs),
        "weights": f"{len(first.weights):,}",
        "gives": _listed(first.outputs),
        "working set": f"{repeat.working_set:,} bytes",
    }
    length = f"{repeat.length:,} step{'s' * (repeat.length > 1)}"
    title = f"{len(repeat.starts):,} runs of {length}, value {repeat.value:,.10g}"
    return "\n".join([title, *(f"  {name:<13}{text}" for name, text in lines.items())])


def _listed(items: Sequence[object]) -> str:
    more = f" and {len(items) - _MOST_ITEMS:,} more" if len(items) > _MOST_ITEMS else ""
    return (", ".join(map(str, items[:_MOST_ITEMS])) or "nothing") + more
