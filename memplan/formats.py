"""The table of input formats: how each one is recognised, and what reads it.

Each reader imports its package when it is called, so a command loads only what its input needs.
"""

from __future__ import annotations

import os
import re
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING, Any, Protocol, runtime_checkable

from memplan.core.checked import suggestion
from memplan.core.collector import collector_paused
from memplan.core.errors import MemplanError
from memplan.core.limits import MAX_MODEL_BYTES, MAX_TEXT_BYTES
from memplan.core.options import Options
from memplan.core.problem import Problem
from memplan.core.units import quote
from memplan.frontends.pytorch import is_pytorch, read_program
from memplan.frontends.pytorch.refusals import refuse_file
from memplan.io import signatures
from memplan.io.text import FilePath, check_schema, parse_object, place_of, read_bytes

if TYPE_CHECKING:
    from memplan.core.budget import Budget
    from memplan.core.verdict import Verdict
    from memplan.graph import Graph
    from memplan.graph.layout import Layout
    from memplan.tflite.shrink.result import ShrinkResult

Document = Mapping[str, Any]

_KEYS = ("buffers", "events", "tensors", "steps", "graph")


@dataclass(frozen=True)
class FileFormat:
    """One kind of input, which `--format` can name."""

    name: str
    read: Callable[[Any, str, Options], Problem | Graph]  # of the content, its name, the options
    suffixes: tuple[str, ...] = ()
    signature: bytes | None = None  # a pattern for its first bytes, if the extension says nothing
    keys: tuple[set[str], ...] = ()  # a kind of JSON has all the top-level keys of one of these
    binary: bool = False
    in_folders: bool = True  # whether a batch takes such files from a folder unasked
    has_runtime: bool = False  # whether its graphs know the runtime that will place their tensors


def _csv(data: bytes, place: str, options: Options) -> Problem:
    from memplan.io.csv_problem import read_csv_problem

    return read_csv_problem(data, place, options)


def _json(data: bytes, place: str, options: Options) -> Problem | Graph:
    document = parse_object(data, place)
    return _kind_of(document, place).read(document, place, options)


def _problem(document: Document, place: str, options: Options) -> Problem:
    from memplan.io.problem_json import read_problem

    return read_problem(document, place, options)


def _trace(document: Document, place: str, options: Options) -> Problem:
    from memplan.io.trace_json import read_trace

    return read_trace(document, place, options)


def _graph(document: Document, place: str, options: Options) -> Graph:
    from memplan.io.graph_json import read_graph

    return read_graph(document, place, options)


def _onednn(document: Document, place: str, options: Options) -> Graph:
    from memplan.frontends.onednn.model import read_onednn

    return read_onednn(document, place, options)


def _onnx(data: bytes, place: str, options: Options) -> Graph:
    from memplan.frontends.onnx import read_onnx

    return read_onnx(data, place, options)


def _snapshot(data: bytes, place: str, options: Options) -> Problem:
    from memplan.frontends.pytorch.snapshot import read_snapshot

    return read_snapshot(data, place, options)


def _tflite(data: bytes, place: str, options: Options) -> Graph:
    from memplan.tflite.model import read_tflite

    return read_tflite(data, place, options)


def _c_array(data: bytes, place: str, options: Options) -> Graph:
    from memplan.tflite.file.c_array import model_in_source

    return _tflite(model_in_source(data, place), place, options)


# Signatures and keys are tried in this order.
FORMATS = {
    each.name: each
    for each in (
        FileFormat(
            "tflite", _tflite, (".tflite",), signatures.TFLITE, binary=True, has_runtime=True
        ),
        FileFormat("csv", _csv, (".csv", ".tsv")),
        FileFormat("json", _json, (".json",), signatures.JSON),
        FileFormat("onednn", _onednn, keys=({"graph", "engine_kind"}, {"graph", "version"})),
        FileFormat("trace", _trace, keys=({"events"},)),
        FileFormat("problem", _problem, keys=({"buffers"},)),
        FileFormat("graph", _graph, keys=({"tensors"}, {"steps"})),
        FileFormat("onnx", _onnx, (".onnx",), rb"\x08", binary=True),
        FileFormat("snapshot", _snapshot, (".pickle", ".pkl"), rb"\x80[\x02-\x05]", binary=True),
        FileFormat("pt2", refuse_file, (".pt2", ".pt", ".pth"), binary=True, in_folders=False),
        FileFormat(
            "c",
            _c_array,
            (".cc", ".cpp", ".cxx", ".c", ".h", ".hpp", ".inc", ".ino"),
            signatures.C_ARRAY,
            in_folders=False,  # most C files hold no model
            has_runtime=True,
        ),
    )
}
INPUT_SUFFIXES = tuple(s for each in FORMATS.values() if each.in_folders for s in each.suffixes)

MODEL_SUFFIXES = (".tflite", ".cc", ".cpp", ".c")
"""The outputs that hold the input model with its plan."""


def check_model_output(source: Problem | Graph, options: Options) -> None:
    """Refuse, before a solve, a plan that could not be written into its model."""
    from memplan.tflite.model import check_tflite_output

    check_tflite_output(source, options)


def model_content(
    layout: Layout, path: FilePath, prefix: str | None, beside: Sequence[FilePath], options: Options
) -> bytes:
    """The planned model, or its header, which is written `beside` other files."""
    from memplan.tflite.firmware.files import firmware_content

    return firmware_content(layout, path, prefix, beside, options.shaping())


def shrink_options(options: Options, own: Mapping[str, Any], place: str) -> dict[str, Any]:
    """Check the options of a batch's `shrink`, and return its `own` with their defaults."""
    from memplan.tflite.shrink.shrinking import checked_options

    return checked_options(options, own, place).model_dump()


def shrink_input(
    path: FilePath, data: bytes, format: str | None, options: Options, own: Mapping[str, Any]
) -> ShrinkResult:
    """Shrink the model in a file that has been read, and write nothing."""
    from memplan.tflite.file.c_array import model_in_source
    from memplan.tflite.shrink.shrinking import checked_options, shrink_model

    place = place_of(path)
    kind, data = identify(path, None if format is None else format_named(format), data)
    if not kind.has_runtime:
        raise MemplanError("Model", f"{place}: only a TFLite model can be shrunk")
    model = data if kind.binary else model_in_source(data, place)
    return shrink_model(model, place, options, checked_options(options, own, place))


def model_verdict(model: bytes, place: str, options: Options) -> Verdict:
    """Judge a model that `shrink` has made, as it is."""
    from memplan.tflite.arena.judging import judge

    return judge(model, place, options)


def shrunk_arena(graph: Graph, budget: Budget) -> int | None:
    """Estimate the arena that `shrink` would reach for a model's graph."""
    from memplan.tflite.shrink import advice

    return advice.shrunk_arena(graph, budget)


@runtime_checkable
class Proto(Protocol):
    """An `onnx.ModelProto`, described so that `onnx` need not be imported."""

    def SerializeToString(self) -> bytes: ...


@collector_paused()
def read_input(
    source: FilePath | Document | Proto,
    options: Options,
    format: str | None = None,
    *,
    data: bytes | None = None,
) -> Problem | Graph:
    """Read a file, `-` for standard input, a dict in one of the JSON formats, or a model object.

    `data` is the file's content, if it has been read already.
    """
    kind = None if format is None else format_named(format)
    if isinstance(source, Mapping):
        if kind is None or kind.name == "json":
            kind = _kind_of(source, "input")
        if not kind.keys:
            raise MemplanError("Format", f"a dict cannot be read as {kind.name}")
        return kind.read(source, "input", options)
    if isinstance(source, Proto):
        from memplan.frontends.onnx import read_proto

        return read_proto(source, options)
    if is_pytorch(source):
        return read_program(source, options)
    if not isinstance(source, str | os.PathLike):
        kinds = "a path, a dict, an onnx.ModelProto, a PyTorch program, a Problem or a Graph"
        raise MemplanError("Format", f"an input is {kinds}, not {quote(source)}")
    place = place_of(source)
    kind, data = identify(source, kind, data)
    return kind.read(parse_object(data, place) if kind.keys else data, place, options)


def format_named(name: object) -> FileFormat:
    """Look up the value of `--format`."""
    found = FORMATS.get(str(name).lower().removeprefix("."))
    if found is None:
        raise MemplanError("Format", f"unknown format {quote(name)}; use {', '.join(FORMATS)}")
    return found


def identify(
    path: FilePath, kind: FileFormat | None = None, data: bytes | None = None
) -> tuple[FileFormat, bytes]:
    """Return a file's format and content. Its extension tells the format, or else its start."""
    suffix, kinds = Path(path).suffix.lower(), FORMATS.values()
    kind = kind or next((each for each in kinds if suffix in each.suffixes), None)
    data = data or read_bytes(path, MAX_MODEL_BYTES if kind and kind.binary else MAX_TEXT_BYTES)
    signed = (each for each in kinds if each.signature and re.match(each.signature, data, re.S))
    kind = kind or next(signed, None)
    if kind is None and b"\0" in data[:4096]:
        fault = "not UTF-8 text; if it is a model, give --format tflite or onnx"
        if other := signatures.kind_of_file(data):
            fault = f"memplan cannot read this file: it is {other}"
        raise MemplanError("Format", f"{place_of(path)}: {fault}")
    return kind or FORMATS["csv"], data


def _kind_of(document: Document, place: str) -> FileFormat:
    given = {key for key, value in document.items() if value is not None or key != "events"}
    for kind in FORMATS.values():
        if any(keys <= given for keys in kind.keys):
            return kind
    check_schema(document, place)
    if "placements" in document:
        raise MemplanError("Schema", f"{place}: this is a plan, where an input is needed")
    for key in document:
        known = key in ("schema", "$schema", "banks", *_KEYS)
        if not known and (hint := suggestion(str(key), _KEYS)):
            raise MemplanError("Schema", f"{place}: unknown key {quote(key)}{hint}")
    raise MemplanError(
        "Schema", f"{place}: the top level needs 'buffers', or 'tensors' and 'steps' for a graph"
    )
