"""`memplan compile`."""

from __future__ import annotations

import warnings
from contextlib import suppress
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

import typer

from memplan.cli import console, options
from memplan.core.errors import MemplanError
from memplan.core.units import counted, quote

if TYPE_CHECKING:
    from memplan.tflite.compile.result import CompileResult
    from memplan.tflite.shrink.result import ShrinkResult

EXAMPLES = [
    "memplan compile model.tflite --target cortex-m7 -o model --check",
    "memplan compile model.tflite --target cortex-m55 --stream-input --capacity 32KiB -o model",
    "memplan compile model.tflite --target cortex-m7 --bank dtcm=16KiB --bank sram=64KiB -o model",
]
_SHRINK_WORK = 2000  # about two seconds
_SHARED = ("target", "bank", "keep_inputs", "reuse_inputs")


@options.shared({name: options.SHAPING[name] for name in _SHARED})
def command(
    model: Annotated[str, typer.Argument(metavar="MODEL", help="A TFLite model, or its C array.")],
    flags: options.Flags,
    outputs: Annotated[
        list[Path] | None,
        typer.Option(
            "-o",
            "--output",
            metavar="DIR",
            help="The folder for the code, or the plan as .html or .svg. May be repeated.",
        ),
    ] = None,
    capacity: Annotated[
        str | None,
        options.own_flag(
            "--capacity", "Fit in this RAM with the least slowdown, or exit 1.", "SIZE"
        ),
    ] = None,
    max_slowdown: Annotated[
        float,
        options.own_flag(
            "--max-slowdown", "The most executed instructions to add. 10 unless given.", "PERCENT"
        ),
    ] = 10.0,
    stream_input: Annotated[
        bool,
        options.own_flag("--stream-input", "Ask for the input a row at a time, and never hold it."),
    ] = False,
    check: Annotated[
        bool,
        options.own_flag(
            "--check", "Build the code with $CC, and compare each tensor with the interpreter's."
        ),
    ] = False,
    prefix: Annotated[
        str,
        options.own_flag(
            "--prefix", "Start each file's and function's name. model unless given.", "NAME"
        ),
    ] = "model",
    as_json: options.Json = False,
) -> None:
    """Compile a quantised TFLite model to C99 that needs no interpreter, and far less RAM.

    The code gives TFLite Micro's outputs bit for bit, on the chip that --target must name. Nothing
    is written, and the exit code is 1, if it is too large or too slow, or --check fails.
    """
    from memplan.tflite.compile.compiling import compile
    from memplan.tflite.interpreter import CANNOT_CHECK, OUTPUTS_DIFFER

    own: dict[str, Any] = {"capacity": capacity, "max_slowdown": max_slowdown, "prefix": prefix}
    try:
        result = compile(
            model, outputs or (), stream_input=stream_input, check=check, **own, **flags
        )
    except MemplanError as error:
        if error.code not in (OUTPUTS_DIFFER, CANNOT_CHECK):
            raise
        console.report(error.code, error.message, as_json=as_json)
        console.finish(console.FAILED)
    if as_json:
        console.print_json(result.to_dict())
    else:
        _show(result, _shrunk(model, flags))
    console.finish(console.OK if result.fits else console.FAILED)


def _shrunk(model: str, flags: options.Flags) -> ShrinkResult | None:
    """What `shrink` makes of the same model in a short search. Standard input has been read."""
    from memplan.tflite.shrink.shrinking import shrink

    same = {name: value for name, value in flags.items() if name != "bank"}
    with suppress(MemplanError), warnings.catch_warnings(action="ignore"):
        return None if model == "-" else shrink(model, work_limit=_SHRINK_WORK, **same)
    return None


def _show(result: CompileResult, shrunk: ShrinkResult | None) -> None:
    stock = result.arena_before, result.stack_before, result.flash_before
    rows: list[tuple[object, ...]] = [("TFLite Micro", *stock, None)]
    if shrunk and shrunk.model:
        flash = result.flash_before + len(shrunk.model) - shrunk.file_bytes_before
        figures = shrunk.arena_after, result.stack_before, flash, f"{shrunk.slowdown:+.1f}%"
        rows.append(("shrink, briefly", *figures))
    rows.append(("compiled", result.arena, result.stack, result.flash, f"{result.slowdown:+.1f}%"))
    console.table((f"on {result.target}", "RAM", "stack", "flash", "slowdown"), rows)
    console.say("Sizes are in bytes. RAM is exact; the rest are estimates.")
    for name, size in result.banks.items():
        console.say(f"bank {quote(name)}: {size:,} bytes")
    if result.checked_tensors:
        tensors = counted(result.checked_tensors, "tensor")
        console.say(f"checked: with the portable kernels, {tensors} equal the interpreter's")
    if not result.fits:
        console.say("It is past its limits, so nothing is written.")
    elif not result.files:
        console.say("Nothing is written: name a folder with -o.")
    for line in (*result.notes, *(f"wrote {path}" for path in result.files)):
        console.say(line)
