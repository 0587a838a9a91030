"""`memplan shrink`."""

from __future__ import annotations

from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import replace
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from memplan.cli import console, options
from memplan.cli.interrupts import watch_interrupts
from memplan.cli.progress import live_line
from memplan.core.errors import MemplanError
from memplan.core.units import counted

if TYPE_CHECKING:
    from memplan.tflite.shrink.result import ShrinkResult

EXAMPLES = [
    "memplan shrink model.tflite --target cortex-m7 -o small.tflite",
    "memplan shrink model.tflite --target esp32-s3 --capacity 64KiB --check -o model.cc -o model.h",
    "memplan shrink model.tflite --target stm32h743 --max-slowdown 5 -o report.html",
]
_SHARED = (
    *("target", "bank", "alignment", "constraints", "size", "scratch"),
    *("keep_inputs", "reuse_inputs", "work_limit", "seed", "workers"),
)


@options.shared({name: (options.SHAPING | options.BUDGET)[name] for name in _SHARED})
def command(
    model: Annotated[str, typer.Argument(metavar="MODEL", help="A TFLite model, or its C array.")],
    flags: options.Flags,
    outputs: Annotated[
        list[Path] | None,
        options.output(
            "The new model as .tflite or as a C array (.cc), the firmware's header (.h), or before"
            " and after as .html or .svg. May be repeated."
        ),
    ] = None,
    capacity: Annotated[
        str | None,
        options.own_flag(
            "--capacity", "Reach this arena with the least slowdown, or exit 1.", "SIZE"
        ),
    ] = None,
    max_slowdown: Annotated[
        float,
        options.own_flag(
            "--max-slowdown", "The most executed instructions to add. 20 unless given.", "PERCENT"
        ),
    ] = 20.0,
    max_extra_work: Annotated[
        float,
        options.own_flag(
            "--max-extra-work", "The most multiply-adds to add. 10 unless given.", "PERCENT"
        ),
    ] = 10.0,
    overlap: Annotated[
        bool,
        options.own_flag(
            "--overlap",
            "Let outputs overlap their inputs where the target runs reference kernels. The file"
            " is then wrong with any other kernels.",
        ),
    ] = False,
    check: Annotated[
        bool,
        options.own_flag(
            "--check", "Run both models in the Python interpreter, and compare outputs."
        ),
    ] = False,
    time_limit: Annotated[
        float | None,
        options.own_flag(
            "--time-limit", "Wall clock for the search. 25 unless a limit is given.", "SECONDS"
        ),
    ] = None,
    prefix: Annotated[
        str | None,
        options.own_flag(
            "--prefix", "Start the names in the header and the C array with this.", "NAME"
        ),
    ] = None,
    as_json: options.Json = False,
) -> None:
    """Rewrite a TFLite model to need less RAM, with the same outputs bit for bit.

    The new model runs on an unmodified TFLite Micro, on the chip that --target must name. Of the
    designs within 2% of the least arena, it is the fastest. Exits 1 if it would not run or fit, and
    3 if memplan cannot size a part of it; nothing is written then. Ctrl-C writes the best model so
    far and exits 130.
    """
    from memplan.tflite.shrink.shrinking import checked_files, shrink, write_files

    files = checked_files(model, dict.fromkeys(outputs or []), prefix)
    with watch_interrupts() as interrupts:
        with (
            _failing_with_the_check(as_json=as_json),
            live_line(lambda arena: f"best arena so far {arena:,}", "reading") as on_progress,
        ):
            result = shrink(
                model,
                capacity=capacity,
                max_slowdown=max_slowdown,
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
            _show(result, list(map(str, files)))
    console.finish(console.INTERRUPTED if result.interrupted else result.verdict.exit_code)


@contextmanager
def _failing_with_the_check(*, as_json: bool) -> Iterator[None]:
    """A check that does not pass has exit code 1, as it is no bad input."""
    from memplan.tflite.interpreter import CANNOT_CHECK, OUTPUTS_DIFFER

    try:
        yield
    except MemplanError as error:
        if error.code not in (OUTPUTS_DIFFER, CANNOT_CHECK):
            raise
        console.report(error.code, error.message, as_json=as_json)
        console.finish(console.FAILED)


def _show(result: ShrinkResult, files: list[str]) -> None:
    if result.interrupted:
        console.tell("interrupted: the best model so far")
    if result.model is not None:
        for line in _costs(result, len(result.model)):
            console.say(line)
    for sentence in (*result.verdict.sentences, *result.notes):
        console.say(sentence)
    if not result.fits:
        console.say("Nothing is written.")
    elif not files:
        console.say("Nothing is written: name a file with -o, such as small.tflite.")
    for path in files if result.fits else ():
        console.say(f"wrote {path}")


def _costs(result: ShrinkResult, size: int) -> Iterator[str]:
    before, after = result.arena_before, result.arena_after
    if before and after:
        saving = f" ({1 - after / before:.1%} less)" if after < before else ""
        yield f"arena on {result.target}: {before:,} bytes before, {after:,} after{saving}"
    yield (
        f"slowdown: {result.slowdown:+.1f}% instructions, estimated"
        f" ({result.extra_work:+.1f}% multiply-adds)"
    )
    yield (
        f"file: {size:,} bytes ({size - result.file_bytes_before:+,}), with"
        f" {counted(result.operators_after, 'operator')}"
        f" ({result.operators_after - result.operators_before:+,})"
    )
    if result.rewrites:
        yield "\n".join(["rewrites:", *(f"  {each.description}" for each in result.rewrites)])
    if result.added_operators:
        calls = (f"Add{name.title().replace('_', '')}()" for name in result.added_operators)
        yield f"the firmware's resolver must now also call: {', '.join(calls)}"
    if result.checked:
        yield (
            "checked: both models give the same outputs in the Python interpreter, which has only"
            f" the {result.checked_kernels} kernels"
        )
