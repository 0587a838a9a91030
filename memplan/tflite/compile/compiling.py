"""Compile a TFLite model to C, and write the folder."""

from __future__ import annotations

import math
import os
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import replace
from pathlib import Path

import numpy as np

from memplan.core.budget import Budget
from memplan.core.errors import MemplanError
from memplan.core.options import Options
from memplan.core.problem import Bank
from memplan.core.units import quote
from memplan.graph.layout import Layout
from memplan.io.option_files import read_options
from memplan.io.output import check_outputs, write_all
from memplan.io.text import FilePath, place_of
from memplan.report.header import check_prefix
from memplan.tflite.arena.judging import judge
from memplan.tflite.compile.choosing import Choice, choose
from memplan.tflite.compile.lowering import lower
from memplan.tflite.compile.result import CompileResult
from memplan.tflite.compile.source import ARENA_ALIGNMENT, Source
from memplan.tflite.file.c_array import tflite_bytes
from memplan.tflite.file.records import ModelFile
from memplan.tflite.model import read_model_file
from memplan.tflite.targets import CHIPS, target_named
from memplan.tflite.targets.footprint import INVOKE_STACK, runtime_flash
from memplan.tflite.targets.target import Target

DEFAULT_SLOWDOWN = 10.0  # percent
_TOLERANCE = 5  # points past the limit for the fastest code: the estimate's error, seen in QEMU
_REPORTS = (".html", ".svg")


def compile(
    model: FilePath | bytes,
    output: FilePath | Iterable[FilePath] = (),
    *,
    target: str | None = None,
    prefix: str = "model",
    capacity: int | str | None = None,
    max_slowdown: float = DEFAULT_SLOWDOWN,
    bank: Mapping[str, int | str] | Sequence[str] | None = None,
    keep_inputs: bool = False,
    reuse_inputs: bool = False,
    stream_input: bool = False,
    check: bool = False,
) -> CompileResult:
    """Compile a quantised TFLite model to C99 that gives TFLite Micro's outputs in far less RAM.

    Args:
        model: A `.tflite` file or its C array, or the model's bytes.
        output: The folder for the code, which is made if need be. A name that ends in `.html` or
            `.svg` gets a picture of the plan. Nothing is written if the model does not fit.
        target: The chip, such as `cortex-m7`. On a Cortex-M the code calls CMSIS-NN.
        prefix: The start of the names of the files, the functions and the macros.
        capacity: Take the fastest code that fits in so much RAM, in place of the smallest.
        max_slowdown: The most instructions to add to TFLite Micro's, in percent, by estimate.
            If even the fastest code is more than 5 points past that, the model does not fit.
        bank: The memories and their sizes, the fastest first. Each becomes an array of its own.
        keep_inputs: Never overwrite an input.
        reuse_inputs: Overwrite the inputs even if there are several.
        stream_input: Ask for the one input a row at a time, so that it never exists whole.
        check: Build the code on this machine, and compare each tensor with the interpreter's.

    Returns:
        The figures, and the text of each file.

    Raises:
        MemplanError: The model or an option is bad, an operator cannot be compiled
            (`Unsupported`), or the check fails (`OutputsDiffer`) or cannot be made (`Check`).
    """
    options = read_options(
        target=target,
        capacity=capacity,
        bank=bank,
        keep_inputs=keep_inputs,
        reuse_inputs=reuse_inputs,
    )
    chip, prefix = _checked_target(options, max_slowdown, stream_input), check_prefix(prefix)
    paths = [Path(x) for x in ([output] if isinstance(output, str | os.PathLike) else output)]
    if isinstance(model, bytes | bytearray):
        data, place = bytes(model), "the model"
    elif isinstance(model, str | os.PathLike):
        data, place = tflite_bytes(model), place_of(model)
    else:
        raise MemplanError("Format", f"compile takes a model's path or bytes, not {quote(model)}")
    file = read_model_file(data, place)
    stock = max(chip.model_instructions(file), 1)
    placed, fits, would_fit = choice_for(file, options, max_slowdown, stream_input)
    source = Source(file, placed, prefix, chip)
    slowdown = round(100 * (placed.timetable.instructions / stock - 1), 1)
    notes = []
    if would_fit:
        needed = math.ceil(100 * (would_fit / stock - 1))
        notes.append(f"--max-slowdown {needed} would make it fit.")
    elif fits and slowdown > max_slowdown + _TOLERANCE:
        fits = False
        notes.append(
            f"On {chip.name}, even the fastest code is past --max-slowdown {max_slowdown:g}. Give"
            f" --max-slowdown {math.ceil(slowdown * 1.1 + 10)}, which leaves a tenth to trade for"
            " RAM, or use `memplan shrink`, which keeps the chip's own kernels."
        )
    elif fits and slowdown > max_slowdown:
        notes.append(f"This is the fastest code, and just past --max-slowdown {max_slowdown:g}.")
    if source.uses_libm:
        notes.append("Link with -lm: like TFLite Micro, a float LOG_SOFTMAX calls expf and logf.")
    rows = np.arange(len(placed.problem))
    result = CompileResult(
        target=chip.name,
        arena=sum(source.sizes),
        arena_before=judge(data, place, Options(target=chip.name)).arena,
        flash=source.flash,
        stack=source.stack,
        flash_before=len(data) + runtime_flash((x.name for x in file.operators), chip.core),
        stack_before=INVOKE_STACK,
        slowdown=slowdown,
        fits=fits,
        banks=dict(zip(source.banks, source.sizes, strict=False)),
        notes=tuple(notes),
        sources=source.files() if fits else {},
        _layout=Layout(placed.problem, placed.plan, None, placed.problem, rows),
    )
    if fits and check:
        from memplan.tflite.compile.check import check as compared

        result = replace(result, checked_tensors=compared(file, placed, chip))
    return replace(result, files=_write(result, paths, model)) if fits else result


def choice_for(
    file: ModelFile,
    options: Options,
    max_slowdown: float,
    stream_input: bool,
    budget: Budget | None = None,
) -> Choice:
    """Lower the model, and plan it for the target and the memories that the options name."""
    chip = _checked_target(options, max_slowdown, stream_input)
    several = len(file.subgraphs[0].inputs) > 1
    keep = options.keep_inputs or (several and not options.reuse_inputs)
    return choose(
        lower(file, chip, keep_inputs=keep, stream_input=stream_input),
        max(chip.model_instructions(file), 1) * (1 + max_slowdown / 100),
        None if options.capacity is None else _usable(options.capacity),
        [Bank(name, _usable(size)) for name, size in options.bank.items()],
        budget,
    )


def _checked_target(options: Options, max_slowdown: float, stream_input: bool) -> Target:
    chips = ", ".join(chip.name for chip in CHIPS)
    is_percent = isinstance(max_slowdown, int | float) and max_slowdown >= 0
    faults = {
        f"compile needs a target, which decides its kernels: one of {chips}": not options.target,
        f"max_slowdown must be 0 or more, not {quote(max_slowdown)}": not is_percent,
        "give --capacity or --bank, not both": options.capacity is not None and options.bank,
        "a streamed input never exists whole, so it cannot be kept": stream_input
        and options.keep_inputs,
    }
    for message, applies in faults.items():
        if applies:
            raise MemplanError("Option", f"options: {message}")
    return target_named(options.target)


def _usable(capacity: int) -> int:
    return capacity // ARENA_ALIGNMENT * ARENA_ALIGNMENT


def _write(result: CompileResult, paths: list[Path], model: FilePath | bytes) -> tuple[str, ...]:
    files: dict[FilePath, bytes] = {}
    for path in paths:
        if path.suffix.lower() in _REPORTS:
            from memplan.tflite.compile.page import report

            name = None if isinstance(model, bytes | bytearray) else Path(model).name
            files[path] = report(result, name, path.suffix.lower()).encode()
            continue
        try:
            path.mkdir(parents=True, exist_ok=True)
        except (OSError, ValueError) as error:
            reason = getattr(error, "strerror", error)
            raise MemplanError("Write", f"{place_of(path)}: cannot be a folder: {reason}") from None
        for name, text in result.sources.items():
            _refuse_to_replace(path / name)
            files[path / name] = text.encode()
    check_outputs(files, [model])
    write_all(files)
    return tuple(map(str, files))


def _refuse_to_replace(path: Path) -> None:
    """The folder may be the firmware's own, with its own CMakeLists.txt or model.c."""
    if path.is_file() and os.access(path, os.R_OK):
        with path.open("rb") as stream:
            if (line := stream.readline(200)) and b" by memplan" not in line:
                raise MemplanError(
                    "Write",
                    f"{place_of(path)}: memplan did not write this file, which would be lost;"
                    " name a folder for the compiled model alone",
                )
