"""`memplan shrink`."""

from __future__ import annotations

from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import replace
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

import typer

from memplan.cli import console, options
from memplan.cli.interrupts import watch_interrupts
from memplan.cli.progress import live_line
from memplan.core.errors import MemplanError

if TYPE_CHECKING:
    from memplan.tflite.shrink.result import ShrinkResult

EXAMPLES = [
    "memplan shrink model.tflite --target cortex-m7 -o small.tflite",
    "memplan shrink model.tflite --target esp32-s3 --capacity 64KiB --check -o model.cc",
    "memplan shrink model.tflite --max-extra-work 0 -o small.tflite -o report.html",
]
_SHARED = ("target", "keep_inputs", "work_limit", "seed", "workers")
_RESOLVER_METHODS = {"CONCATENATION": "AddConcatenation()", "SLICE": "AddSlice()"}


def _option(name: str, text: str, metavar: str | None = None) -> Any:
    return typer.Option(name, metavar=metavar, help=text, show_default=False)


@options.shared({name: (options.SHAPING | options.BUDGET)[name] for name in _SHARED})
def command(
    model: Annotated[str, typer.Argument(metavar="MODEL", help="A TFLite model, or its C array.")],
    flags: options.Flags,
    outputs: Annotated[
        list[Path] | None,
        options.output(
            "The new model as .tflite or as a C array (.cc), or before and after as .html or .svg."
            " May be repeated."
        ),
    ] = None,
    capacity: Annotated[
        str | None,
        _option("--capacity", "Reach this arena with the least extra work, or exit 1.", "SIZE"),
    ] = None,
    max_extra_work: Annotated[
        float,
        _option("--max-extra-work", "The most multiply-adds to add. 10 unless given.", "PERCENT"),
    ] = 10.0,
    overlap: Annotated[
        bool,
        _option(
            "--overlap",
            "Let outputs overlap their inputs where the target runs reference kernels. The file"
            " is then wrong with any other kernels.",
        ),
    ] = False,
    check: Annotated[
        bool, _option("--check", "Run both models in the real interpreter, and compare outputs.")
    ] = False,
    time_limit: Annotated[
        float | None,
        _option(
            "--time-limit", "Wall clock for the search. 25 unless a limit is given.", "SECONDS"
        ),
    ] = None,
    prefix: Annotated[
        str | None,
        _option("--prefix", "Name the C array NAME_model, and not after its file.", "NAME"),
    ] = None,
    as_json: options.Json = False,
) -> None:
    """Rewrite a TFLite model to need less RAM, with the same outputs bit for bit.

    The new model runs on an unmodified TFLite Micro. Exits 1, and writes nothing, if it cannot
    reach --capacity. Ctrl-C writes the best model so far and exits 130.
    """
    from memplan.tflite.shrink.shrinking import checked_files, shrink, write_files

    files = checked_files(model, dict.fromkeys(outputs or []), prefix)
    with watch_interrupts() as interrupts:
        with (
            _failing_if_outputs_differ(as_json=as_json),
            live_line(lambda arena: f"best arena so far {arena:,}", "reading") as on_progress,
        ):
            result = shrink(
                model,
                capacity=capacity,
                max_extra_work=max_extra_work,
                overlap=overlap,
                check=check,
                time_limit=time_limit,
                on_progress=on_progress,
                **flags,
            )
        with interrupts.held():
            write_files(result, files, model, prefix)
        result = replace(result, interrupted=interrupts.seen)
        if as_json:
            console.print_json(result.to_dict())
        else:
            _show(result, list(map(str, files)), named="target" in flags)
    code = console.OK if result.fits else console.FAILED
    console.finish(console.INTERRUPTED if result.interrupted else code)


@contextmanager
def _failing_if_outputs_differ(*, as_json: bool) -> Iterator[None]:
    """That is a failed check, with exit code 1, and not bad input."""
    from memplan.tflite.shrink.result import OUTPUTS_DIFFER

    try:
        yield
    except MemplanError as error:
        if error.code != OUTPUTS_DIFFER:
            raise
        console.report(error.code, error.message, as_json=as_json)
        console.finish(console.FAILED)


def _show(result: ShrinkResult, files: list[str], *, named: bool) -> None:
    if result.interrupted:
        console.tell("interrupted: the best model so far")
    before, after = result.arena_before, result.arena_after
    saving = f" ({1 - after / before:.1%} less)" if after < before else ""
    console.say(f"arena on {result.target}: {before:,} bytes before, {after:,} after{saving}")
    size, growth = len(result.model), len(result.model) - result.file_bytes_before
    console.say(f"extra work: {result.extra_work:.1f}% more multiply-adds")
    console.say(
        f"file: {size:,} bytes ({growth:+,}), with {result.operators_after:,} operators"
        f" ({result.operators_after - result.operators_before:+,})"
    )
    if result.rewrites:
        console.say(
            "\n".join(["rewrites:", *(f"  {each.description}" for each in result.rewrites)])
        )
    if result.added_operators:
        calls = ", ".join(_RESOLVER_METHODS[name] for name in result.added_operators)
        console.say(f"the firmware's resolver must now also call: {calls}")
    if result.checked:
        console.say("checked: both models give the same outputs in the real interpreter")
    for note in result.notes:
        console.say(note)
    if not named:
        console.say("These figures assume reference kernels; --target names those of your chip.")
    if not result.fits:
        assert result.capacity is not None
        console.say(
            f"It does not fit: {result.capacity:,} bytes are {after - result.capacity:,} too few,"
            " so nothing is written. A larger --max-extra-work or --time-limit may help."
        )
    elif not files:
        console.say("Nothing is written: name a file with -o, such as small.tflite.")
    for path in files if result.fits else ():
        console.say(f"wrote {path}")
