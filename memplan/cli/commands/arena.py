"""`memplan arena`."""

from __future__ import annotations

from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from memplan.cli import console, options

if TYPE_CHECKING:
    from memplan.core.verdict import Verdict
    from memplan.tflite.arena.measuring import Arena, ModelArena

EXAMPLES = [
    "memplan arena model.tflite",
    "memplan arena model.tflite --target cortex-m7 -o model.h -o model.cc --prefix model",
    "memplan arena wake_word.tflite commands.tflite --target esp32-s3 --capacity 96KiB",
]


@options.shared(
    {name: options.SHAPING[name] for name in ("target", "size", "scratch", "alignment")}
)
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
    outputs: Annotated[
        list[Path] | None,
        options.output("The firmware's header (.h), or the model as a C array (.cc)."),
    ] = None,
    prefix: options.Prefix = None,
    as_json: options.Json = False,
) -> None:
    """Give the arena size that TFLite Micro needs on a chip.

    The figure is for the models as they are, with any plan that they hold. Several models share one
    arena and run in turn. Without --target, it lists every chip. Exits 0 if the models run and fit,
    1 if they are known not to, and 3 if memplan needs to be told more.
    """
    from memplan.tflite.arena.measuring import arena

    paths = list(dict.fromkeys(outputs or ()))
    found = arena(models, capacity=capacity, output=paths, prefix=prefix, **flags)
    if as_json:
        console.print_json(found.to_json())
    else:
        _show(found)
        for path in () if found.verdict.exit_code == console.FAILED else paths:
            console.say(f"wrote {path}")
    console.finish(found.verdict.exit_code)


def _show(found: Arena) -> None:
    verdict, several = found.verdict, len(found.models) > 1
    headline, *others = verdict.sentences
    console.say(headline)
    if not verdict.faults:
        console.say()
        if verdict.chips:
            _show_chips(verdict)
        else:
            _show_parts(found.models)
        console.say()
    for model in found.models:
        whose = f" of {model.input}" * several
        console.say(f"operators{whose}: {', '.join(model.operators) or 'none'}")
    if verdict.two_arenas:
        persistent, other = verdict.two_arenas
        console.say(f"as two arenas: {persistent:,} bytes persistent, {other:,} non-persistent")
    if several and not verdict.faults:
        console.say("The models take turns in one head, and each keeps a tail of its own.")
    for sentence in others:
        console.say(sentence)
    if verdict.status == "too_large":
        console.say("`memplan shrink` may close the gap.")


def _show_chips(verdict: Verdict) -> None:
    rows = []
    for chip in verdict.chips:
        size = "does not run" if chip.faults else chip.arena or f"at least {chip.at_least:,}"
        rows.append((chip.target, chip.libraries, size))
    console.table(("chip", "libraries", "arena"), rows, left=2)


def _show_parts(models: tuple[ModelArena, ...]) -> None:
    purposes = dict.fromkeys(purpose for model in models for purpose in model.tail_parts or ())
    tails = [model.tail_parts or {} for model in models]
    rows: dict[str, list[object]] = {
        "the build that needs most": [model.build for model in models],
        "head: tensors": [model.tensors for model in models],
        "head: kernel scratch": [model.scratch for model in models],
        **{f"tail: {each}": [tail.get(each, 0) for tail in tails] for each in purposes},
        "more for set-up and alignment": [
            each.arena and each.arena - (each.head or 0) - (each.tail or 0) for each in models
        ],
        "arena of its own" if len(models) > 1 else "arena": [model.arena for model in models],
        "the model, in flash": [model.flash for model in models],
    }
    headers = ("bytes", *(model.input for model in models))
    console.table(headers, [(label, *figures) for label, figures in rows.items()])
