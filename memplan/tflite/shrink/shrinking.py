"""Rewrite a TFLite model so that it needs a smaller arena, and write the result."""

from __future__ import annotations

import os
import re
from collections.abc import Callable, Iterable, Mapping
from pathlib import Path

from memplan.core.checked import checked
from memplan.core.errors import MemplanError
from memplan.core.units import quote
from memplan.io.option_files import read_options
from memplan.io.output import checked_outputs, write_all
from memplan.io.signatures import JSON
from memplan.io.text import FilePath, place_of
from memplan.tflite.file.c_array import tflite_bytes
from memplan.tflite.firmware.model_source import array_name, model_source
from memplan.tflite.shrink import driver
from memplan.tflite.shrink.driver import Request
from memplan.tflite.shrink.result import DEFAULT_EXTRA_WORK, ShrinkResult

_SOURCES = (".cc", ".cpp", ".c")
_SUFFIXES = (".tflite", *_SOURCES, ".html", ".svg")


def shrink(
    model: FilePath | bytes,
    output: FilePath | Iterable[FilePath] = (),
    *,
    target: str | None = None,
    capacity: int | str | None = None,
    max_extra_work: float = DEFAULT_EXTRA_WORK,
    overlap: bool = False,
    check: bool = False,
    keep_inputs: bool = False,
    prefix: str | None = None,
    time_limit: float | None = None,
    work_limit: int | None = None,
    seed: int | None = None,
    workers: int | None = None,
    on_progress: Callable[[int], None] | None = None,
) -> ShrinkResult:
    """Rewrite and plan a TFLite model for the least arena, with the same outputs bit for bit.

    `model` is a file or its contents. `output` names the files to write: `.tflite`, a C array, or
    an `.html` or `.svg` of before and after. None is written if the model does not fit `capacity`.
    `on_progress` is called with the best arena so far.
    """
    options = read_options(
        target=target,
        capacity=capacity,
        keep_inputs=keep_inputs,
        time_limit=time_limit,
        work_limit=work_limit,
        seed=seed,
        workers=workers,
    )
    own = {"max_extra_work": max_extra_work, "overlap": overlap, "check": check}
    request = checked(Request, own, "options", default_code="Option")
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
    result = driver.shrink(data, place, options, request, on_progress)
    write_files(result, outputs, model, prefix)
    return result


def checked_files(
    model: FilePath | bytes, output: FilePath | Iterable[FilePath] | None, prefix: str | None
) -> dict[FilePath, str]:
    """Refuse now what could not be written after the search. Returns each file's extension."""
    array_name(prefix, "")
    return checked_outputs(() if output is None else output, _SUFFIXES, [model])


def write_files(
    result: ShrinkResult,
    outputs: Mapping[FilePath, str],
    model: FilePath | bytes,
    prefix: str | None,
) -> None:
    """Write all the files, or none if the model does not fit."""
    name = None if isinstance(model, bytes | bytearray) or model == "-" else Path(model).name

    def content(path: FilePath, suffix: str) -> bytes:
        if suffix == ".tflite":
            return result.model
        if suffix in _SOURCES:
            array = array_name(prefix, Path(path).stem)
            return model_source(result.model, array, result.arena_after, result.target).encode()
        from memplan.tflite.shrink.page import shrink_page, shrink_picture

        return (shrink_page if suffix == ".html" else shrink_picture)(result, name).encode()

    if result.fits:
        write_all({path: content(path, suffix) for path, suffix in outputs.items()})
