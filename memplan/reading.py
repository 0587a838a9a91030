"""Tells what kind an input is, and hands it to its reader."""

from __future__ import annotations

import os
from collections.abc import Mapping
from pathlib import Path
from typing import Any, Protocol, runtime_checkable

from memplan.core.checked import suggestion
from memplan.core.collector import collector_paused
from memplan.core.errors import MemplanError
from memplan.core.limits import MAX_TEXT_BYTES
from memplan.core.options import Options
from memplan.core.problem import Problem
from memplan.core.units import quote
from memplan.formats import READERS, FileFormat, format_named, format_signed, imported
from memplan.graph import Graph, check_dim_names, open_dimensions
from memplan.io.signatures import kind_of_file
from memplan.io.text import FilePath, check_schema, parse_object, place_of, read_bytes

MAX_MODEL_BYTES = 2**31  # neither FlatBuffers nor Protocol Buffers can address more
_KEYS = ("buffers", "events", "tensors", "steps", "graph")


@runtime_checkable
class Proto(Protocol):
    """An `onnx.ModelProto`, described so that `onnx` need not be imported."""

    def SerializeToString(self) -> bytes: ...


@collector_paused()
def read_input(
    source: FilePath | Mapping[str, Any] | Proto,
    options: Options,
    format: str | None = None,
    *,
    data: bytes | None = None,
) -> Problem | Graph:
    """Read a file, `-` for standard input, a dict in one of the JSON formats, or a ModelProto.

    `data` is the file's content, if it has been read already.
    """
    kind = None if format is None else format_named(format)
    if isinstance(source, Mapping):
        if kind is None or kind.name == "json":
            kind = _kind_of(source, "input")
        if not kind.keys:
            raise MemplanError("Format", f"a dict cannot be read as {kind.name}")
        return _read(kind, source, "input", options)
    if isinstance(source, Proto):
        from memplan.frontends.onnx import read_proto

        return read_proto(source, options)
    if not isinstance(source, str | os.PathLike):
        kinds = "a path, a dict, an onnx.ModelProto, a Problem or a Graph"
        raise MemplanError("Format", f"an input is {kinds}, not {quote(source)}")
    place = place_of(source)
    kind, data = identify(source, kind, data)
    return _read(kind, parse_object(data, place) if kind.keys else data, place, options)


def identify(
    path: FilePath, kind: FileFormat | None = None, data: bytes | None = None
) -> tuple[FileFormat, bytes]:
    """Return a file's format and content. Its extension tells the format, or else its start."""
    suffix = Path(path).suffix.lower()
    kind = kind or next((each for each in READERS.values() if suffix in each.reads), None)
    data = data or read_bytes(path, MAX_MODEL_BYTES if kind and kind.binary else MAX_TEXT_BYTES)
    kind = kind or format_signed(data)
    if kind is None and b"\0" in data[:4096]:
        fault = "not UTF-8 text; if it is a model, give --format tflite or onnx"
        if other := kind_of_file(data):
            fault = f"memplan cannot read this file: it is {other}"
        raise MemplanError("Format", f"{place_of(path)}: {fault}")
    return kind or READERS["csv"], data


def tflite_bytes(path: FilePath, format: str | None = None) -> bytes:
    """Return the TFLite model in a file: the file itself, or the array in its C source."""
    from memplan.tflite.file.c_array import model_in_source

    kind, data = identify(path, None if format is None else format_named(format))
    return model_in_source(data, place_of(path)) if kind.name == "c" else data


def read_any_json(data: bytes, place: str, options: Options) -> Problem | Graph:
    document = parse_object(data, place)
    return _read(_kind_of(document, place), document, place, options)


def read_graph(document: Mapping[str, Any], place: str, options: Options) -> Graph:
    from memplan.io import graph_json

    check_schema(document, place)
    graph = graph_json.read_graph(document, place)
    if options.dim:
        check_dim_names(options, open_dimensions(graph), place)
    return graph


def _read(kind: FileFormat, content: object, place: str, options: Options) -> Problem | Graph:
    loaded: Problem | Graph = imported(kind.reader)(content, place, options)
    return loaded


def _kind_of(document: Mapping[str, Any], place: str) -> FileFormat:
    given = {key for key, value in document.items() if value is not None or key != "events"}
    for kind in READERS.values():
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
