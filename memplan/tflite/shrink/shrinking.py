"""Rewriting a TFLite model so that it needs a smaller arena, and writing the result."""

from __future__ import annotations

import os
import re
import warnings
from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any

from memplan.core.budget import Budget, stoppable
from memplan.core.checked import checked
from memplan.core.errors import MemplanError, MemplanWarning
from memplan.core.options import Options
from memplan.core.units import quote
from memplan.graph import Graph
from memplan.graph.planning.prepared import Prepared
from memplan.io.option_files import read_options
from memplan.io.output import checked_outputs, write_all
from memplan.io.signatures import JSON
from memplan.io.text import FilePath, place_of
from memplan.report.header import check_prefix
from memplan.tflite.file.c_array import tflite_bytes
from memplan.tflite.firmware.files import firmware_content
from memplan.tflite.interpreter import require_interpreter
from memplan.tflite.model import read_tflite
from memplan.tflite.shrink.advice import way_out
from memplan.tflite.shrink.check import check_outputs
from memplan.tflite.shrink.describing import result_of
from memplan.tflite.shrink.designs import DEFAULT_EXTRA_WORK, DEFAULT_SLOWDOWN, ShrinkOptions
from memplan.tflite.shrink.planning import AMPLE_BANK, planned, stage
from memplan.tflite.shrink.result import ShrinkResult
from memplan.tflite.shrink.rewrites.original import Original
from memplan.tflite.shrink.selection import Selection
from memplan.tflite.targets import CHIPS, target_named

SHAPING = (
    *("target", "capacity", "bank", "alignment", "constraints", "size", "scratch"),
    *("keep_inputs", "reuse_inputs"),
)
"""The options of `solve` that shape the problem, and that `shrink` takes too."""

_SUFFIXES = (".tflite", ".cc", ".cpp", ".c", ".h", ".html", ".svg")
_DEFAULT_SECONDS = 25.0
# A second is granted about half the work that fits in it. So the work ends first, and
# the result is repeatable, unless the machine is slow.
_WORK_PER_SECOND = 480
_PLAIN_SHARE = 0.05  # of the work, to plan the model as it is; most need far less
_AFTER_INTERRUPT = 2.0, 500  # the seconds and the work to plan the best design so far


def shrink(
    model: FilePath | bytes,
    output: FilePath | Iterable[FilePath] = (),
    *,
    target: str | None = None,
    capacity: int | str | None = None,
    max_slowdown: float = DEFAULT_SLOWDOWN,
    max_extra_work: float = DEFAULT_EXTRA_WORK,
    overlap: bool = False,
    check: bool = False,
    keep_inputs: bool = False,
    reuse_inputs: bool = False,
    bank: Mapping[str, int | str] | Sequence[str] | None = None,
    alignment: int | str | None = None,
    constraints: FilePath | Mapping[str, Mapping[str, Any]] | None = None,
    size: Mapping[str, int | str] | Sequence[str] | None = None,
    scratch: FilePath | Mapping[str, Any] | None = None,
    prefix: str | None = None,
    time_limit: float | None = None,
    work_limit: int | None = None,
    seed: int | None = None,
    workers: int | None = None,
    on_progress: Callable[[int], None] | None = None,
) -> ShrinkResult:
    """Rewrite and plan a TFLite model for the least arena, with the same outputs bit for bit.

    Of the designs within 2% of the least arena that it finds, it takes the fastest.

    Args:
        model: A `.tflite` file, a C array of one, or the model's bytes.
        output: The files to write: `.tflite`, a C array (`.cc`, `.cpp`, `.c`), the firmware's
            header (`.h`), or before and after as `.html` or `.svg`. None is written if the new
            model does not run, or is not known to fit.
        target: The chip, or one build for it. It must be given.
        capacity: Take the fastest design whose arena is within this size.
        max_slowdown: The most instructions to add, in percent.
        max_extra_work: The most multiply-adds to add, in percent.
        overlap: Let outputs overlap their inputs where the target runs reference kernels.
        check: Run both models in the real interpreter, and compare their outputs.
        keep_inputs: Keep every input intact, and not only those that the given model leaves so.
        reuse_inputs: Let every input be overwritten.
        bank: The capacity of each memory, the fastest first. As little as can be goes in the last.
        alignment: Align every tensor to this many bytes.
        constraints: Rules for tensors of the given model, by id or glob, or a JSON file of them.
        size: The most bytes of tensors whose shapes the model does not give, by id.
        scratch: The needs of operators whose kernels memplan does not know, or a JSON file of them.
        prefix: Start the names in a header or a C array with this.
        time_limit: Seconds for the whole search; 25 unless this or `work_limit` is given.
        work_limit: A budget that does not depend on the clock, in units of about a millisecond.
        seed: The seed of the planner's random choices.
        workers: The planner's threads.
        on_progress: Called with the least arena so far.

    Returns:
        The new model, its verdict and its costs. A model that does not fit or run is a result too.

    Raises:
        MemplanError: For bad input or options. With `check`, its code is `OutputsDiffer` if they
            do, and `Check` if the interpreter cannot run the given model.
    """
    options = read_options(
        target=target,
        capacity=capacity,
        keep_inputs=keep_inputs,
        reuse_inputs=reuse_inputs,
        bank=bank,
        alignment=alignment,
        constraints=constraints,
        size=size,
        scratch=scratch,
        time_limit=time_limit,
        work_limit=work_limit,
        seed=seed,
        workers=workers,
    )
    limits = {"max_slowdown": max_slowdown, "max_extra_work": max_extra_work}
    own = checked_options(options, limits | {"overlap": overlap, "check": check}, "options")
    if not isinstance(model, str | os.PathLike | bytes | bytearray):
        raise MemplanError(
            "Format", f"shrink takes a TFLite model's path or its bytes, not {quote(model)}"
        )
    outputs = checked_files(model, output, prefix)
    if isinstance(model, bytes | bytearray):
        data, place = bytes(model), "the model"
    else:
        data, place = tflite_bytes(model), place_of(model)
    if data[4:8] != b"TFL3" and (data[:1] == b"\x08" or re.match(JSON, data)):
        raise MemplanError(
            "Model",
            f"{place}: not a TFLite model, and only those can be rewritten;"
            " `memplan solve` plans any input",
        )
    result = shrink_model(data, place, options, own, on_progress)
    write_files(result, outputs, model, prefix)
    return result


def checked_options(options: Options, own: Mapping[str, Any], place: str) -> ShrinkOptions:
    """Check the options that only `shrink` takes, and refuse any others that it would ignore."""
    if options.target is None:
        raise MemplanError(
            "Option",
            f"{place}: shrink needs a target, since the best rewrite depends on the chip's kernels."
            f" Give --target with one of {', '.join(chip.name for chip in CHIPS)}",
        )
    target_named(options.target)
    if options.capacity is not None and options.bank:
        raise MemplanError("Option", f"{place}: give --capacity or --bank, not both")
    for name in options.shaping():
        if name not in SHAPING:
            raise MemplanError(
                "Option", f"{place}: shrink does not take --{name.replace('_', '-')}"
            )
    return checked(ShrinkOptions, own, place, default_code="Option")


def shrink_model(
    data: bytes,
    place: str,
    options: Options,
    own: ShrinkOptions,
    on_progress: Callable[[int], None] | None = None,
) -> ShrinkResult:
    """Do the work of `shrink`, with options that have passed `checked_options`."""
    if own.check:
        require_interpreter()
    budget, (free, capacity) = _budget(options), _unbounded(options)
    given = Prepared(read_tflite(data, place, free), free)
    assert isinstance(given.shaped, Graph)
    original, plain = Original(given.shaped, free), planned(given, stage(budget, _PLAIN_SHARE))
    selection = Selection(original, plain, own, capacity, budget, on_progress)
    with stoppable(budget):
        selection.run()
    if budget.interrupted and not selection.has_rewritten:
        selection.plan_the_smallest(Budget(*_AFTER_INTERRUPT))
    if (chosen := selection.chosen) is None:
        raise MemplanError(
            "CannotRun", f"{place}: no plan was found that keeps to the constraints and the banks"
        )
    chosen = chosen._replace(model=chosen.model.as_written())
    result = budget.despite_ctrl_c(lambda: result_of(selection, chosen, budget))
    if result.verdict.status == "too_large" and not budget.interrupted:
        with stoppable(budget):
            result = replace(result, notes=(*result.notes, way_out(original, options, budget)))
    if result.fits and chosen.model.overlaps_taken:
        warnings.warn(
            f"outputs overlap inputs, so the new model is bound to the kernels of the target"
            f" {result.target}. With other kernels, its results can be silently wrong.",
            MemplanWarning,
            stacklevel=3,
        )
    if own.check and result.fits:
        check_outputs(original, chosen.model)
        result = replace(result, checked_kernels="reference")
    return result


def checked_files(
    model: FilePath | bytes, output: FilePath | Iterable[FilePath] | None, prefix: str | None
) -> dict[FilePath, str]:
    """Refuse now what could not be written after the search. Returns each file's extension."""
    check_prefix(prefix or "memplan")
    return checked_outputs(() if output is None else output, _SUFFIXES, [model])


def write_files(
    result: ShrinkResult,
    outputs: Mapping[FilePath, str],
    model: FilePath | bytes,
    prefix: str | None,
) -> None:
    """Write all the files, or none if the model does not run or is not known to fit."""
    name = None if isinstance(model, bytes | bytearray) or model == "-" else Path(model).name

    def content(path: FilePath, suffix: str) -> bytes:
        if suffix not in (".html", ".svg"):
            assert result._after is not None
            with warnings.catch_warnings():  # They would take the rewritten model for the given.
                warnings.simplefilter("ignore", MemplanWarning)
                return firmware_content(result._after, path, prefix, outputs)
        from memplan.tflite.shrink.page import shrink_page, shrink_picture

        return (shrink_page if suffix == ".html" else shrink_picture)(result, name).encode()

    if result.fits:
        write_all({path: content(path, suffix) for path, suffix in outputs.items()})


def _budget(options: Options) -> Budget:
    if options.work_limit is not None:
        return Budget(options.time_limit, options.work_limit)
    seconds = _DEFAULT_SECONDS if options.time_limit is None else options.time_limit
    return Budget(seconds, seconds * _WORK_PER_SECOND)


def _unbounded(options: Options) -> tuple[Options, int | None]:
    """Return the options for planning, and the capacity that they leave out so that a plan exists.

    The solver is the compiled search, as loading CP-SAT would take longer than any plan gets.
    """
    banks, capacity = dict(options.bank), options.capacity
    if banks:
        last, capacity = banks.popitem()
        banks[last] = AMPLE_BANK
    free = replace(options, capacity=None, bank=banks, in_place=True, reorder=True, solver="search")
    return free, capacity
