"""`memplan arena`."""

from __future__ import annotations

from dataclasses import asdict
from typing import TYPE_CHECKING, Annotated

import typer

from memplan.cli import console, options

if TYPE_CHECKING:
    from memplan.tflite.arena.result import Arena

EXAMPLES = [
    "memplan arena model.tflite --target cortex-m7",
    "memplan arena wake_word.tflite commands.tflite --target esp32-s3 --capacity 96KiB",
]


@options.shared(options.without(options.MODEL, "dim"))
def command(
    models: Annotated[
        list[str],
        typer.Argument(
            metavar="MODEL...", help="TFLite models or their C arrays, in the order of set-up."
        ),
    ],
    flags: options.Flags,
    capacity: Annotated[
        str | None,
        typer.Option("--capacity", metavar="SIZE", help="Exit 1 if the arena is larger than this."),
    ] = None,
    as_json: options.Json = False,
) -> None:
    """Give the arena size that TFLite Micro needs on a chip.

    The figure is for the models as they are, with any plan that they hold. Several models share one
    arena and run in turn.
    """
    from memplan.tflite.arena.measuring import arena

    found = arena(models, capacity=capacity, **flags)
    if as_json:
        console.print_json(asdict(found))
    else:
        _show(found, named="target" in flags)
    console.finish(console.OK if found.fits else console.FAILED)


def _show(found: Arena, *, named: bool) -> None:
    from memplan.core.units import format_size

    models, several = found.models, len(found.models) > 1
    console.say(
        f"{'shared arena' if several else 'arena'}: {found.arena:,} bytes"
        f" ({format_size(found.arena)}) on the target {found.target}\n"
    )
    purposes = dict.fromkeys(purpose for model in models for purpose in model.tail_parts)
    rows: dict[str, list[int]] = {
        "head: tensors": [model.tensors for model in models],
        "head: kernel scratch": [model.scratch for model in models],
        **{
            f"tail: {each}": [model.tail_parts.get(each, 0) for model in models]
            for each in purposes
        },
        "more for set-up and alignment": [each.arena - each.head - each.tail for each in models],
        "arena of its own" if several else "arena": [model.arena for model in models],
        "the model, in flash": [model.flash for model in models],
    }
    table = console.table("bytes", *(model.input for model in models))
    for label, figures in rows.items():
        table.add_row(*console.cells(label, *figures))
    console.show(table)
    console.say(
        f"\n  constexpr int kArenaBytes = {found.arena};  // in an array with alignas(16)\n"
    )
    if found.capacity is not None:
        spare = found.capacity - found.arena
        console.say(
            f"It fits in {found.capacity:,} bytes, with {spare:,} to spare."
            if found.fits
            else f"It does not fit: {found.capacity:,} bytes are {-spare:,} too few."
            " `memplan shrink` may close the gap."
        )
    if several:
        console.say("The models take turns in one head, and each keeps a tail of its own.")
    if not named:
        console.say(
            "Most chips run faster kernels, which need other sizes: name yours with --target."
        )
    for note in found.notes:
        console.say(note)
