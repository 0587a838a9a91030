"""The table of file formats: how each one is recognised, and what reads and writes it.

Functions are named as "module:function" and imported on first use, so that a command pays only for
the formats that it touches.
"""

from __future__ import annotations

import re
from collections.abc import Callable
from dataclasses import dataclass
from pkgutil import resolve_name
from typing import Any

from memplan.core.errors import MemplanError
from memplan.core.units import quote


@dataclass(frozen=True)
class FileFormat:
    """One kind of file. A format with a reader can be named in `--format`."""

    name: str
    reads: tuple[str, ...] = ()  # the extensions of its inputs
    signature: bytes | None = None  # a pattern for its first bytes, if the extension says nothing
    keys: tuple[set[str], ...] = ()  # a kind of JSON has all the top-level keys of one of these
    binary: bool = False
    in_folders: bool = True  # whether a batch takes such files from a folder unasked
    reader: str | None = None  # takes the content, the file's name for messages, and the options
    writes: tuple[str, ...] = ()  # the extensions of its outputs
    writer: str | None = None  # takes a verified plan with its input, and returns the content
    check: str | None = None  # refuses before a solve what the writer would refuse after it
    holds_input: bool = False  # its output is the input with offsets added, so may replace it


# Signatures and keys are tried in this order.
FORMATS = (
    FileFormat(
        "tflite",
        reads=(".tflite",),
        signature=rb"....TFL3",
        binary=True,
        reader="tflite.model:read_tflite",
        writes=(".tflite",),
        writer="writers:tflite",
        check="writers:check_tflite",
        holds_input=True,
    ),
    FileFormat(
        "csv",
        reads=(".csv", ".tsv"),
        reader="io.csv_problem:read_csv_problem",
        writes=(".csv",),
        writer="writers:plan_file",
        check="writers:check_plan_file",
        holds_input=True,
    ),
    FileFormat(
        "json",
        reads=(".json",),
        signature=rb"(\xef\xbb\xbf)?\s*[{\[]",
        reader="reading:read_any_json",
        writes=(".json",),
        writer="writers:plan_file",
    ),
    FileFormat(
        "onednn",
        keys=({"graph", "engine_kind"}, {"graph", "version"}),
        reader="frontends.onednn.model:read_onednn",
    ),
    FileFormat("trace", keys=({"events"},), reader="io.trace_json:read_trace"),
    FileFormat("problem", keys=({"buffers"},), reader="io.problem_json:read_problem"),
    FileFormat("graph", keys=({"tensors"}, {"steps"}), reader="reading:read_graph"),
    FileFormat(
        "onnx",
        reads=(".onnx",),
        signature=rb"\x08",
        binary=True,
        reader="frontends.onnx:read_onnx",
    ),
    FileFormat(
        "c",
        reads=(".cc", ".cpp", ".cxx", ".c", ".h", ".hpp", ".inc"),
        signature=(
            rb"(.{0,65536}?\b(char|u?int\d+_t)\s[\w\s*()]{1,200}\[\w*\][^;=\n]{0,200}=\s*[{\"]"
            rb"|\s*(0x\w\w,\s*){8})"
        ),
        in_folders=False,
        reader="tflite.file.c_array:read_c_array",
        writes=(".cc", ".cpp", ".c"),
        writer="writers:model_array",
        check="writers:check_tflite",
    ),
    FileFormat("header", writes=(".h",), writer="writers:header"),
    FileFormat("html", writes=(".html",), writer="writers:page"),
    FileFormat("svg", writes=(".svg",), writer="writers:picture"),
)
READERS = {each.name: each for each in FORMATS if each.reader}
# What a batch looks for in a folder. Most C files hold no model, so they must be named.
INPUT_SUFFIXES = tuple(suffix for each in FORMATS if each.in_folders for suffix in each.reads)
OUTPUT_SUFFIXES = {suffix: each for each in FORMATS for suffix in each.writes}


def imported(function: str | None) -> Callable[..., Any]:
    """Import a function that the table names."""
    found: Callable[..., Any] = resolve_name(f"memplan.{function}")
    return found


def format_named(name: object) -> FileFormat:
    """Look up the value of `--format`."""
    found = READERS.get(str(name).lower().removeprefix("."))
    if found is None:
        raise MemplanError("Format", f"unknown format {quote(name)}; use {', '.join(READERS)}")
    return found


def format_signed(data: bytes) -> FileFormat | None:
    """Tell a file's format from its first bytes."""
    signed = (each for each in FORMATS if each.signature and re.match(each.signature, data, re.S))
    return next(signed, None)
