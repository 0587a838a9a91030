"""Tells what kind an input is, and hands it to its reader."""

from __future__ import annotations

import codecs
import os
from collections.abc import Mapping
from pathlib import Path
from typing import Any

from memplan.core.checked import suggestion
from memplan.core.collector import collector_paused
from memplan.core.options import Options
from memplan.core.problem import Problem
from memplan.core.units import quote
from memplan.errors import MemplanError
from memplan.formats.csv_problem import read_csv_problem
from memplan.formats.problem_json import read_problem
from memplan.formats.text import FilePath, as_utf8, check_schema, parse_json, place_of, read_bytes
from memplan.formats.trace_json import read_trace
from memplan.graph import Graph, check_dim_names, open_dimensions

FORMATS = ("csv", "json", "problem", "graph", "trace", "onednn", "tflite", "onnx")
"""`json` leaves it to the top-level keys to choose among the four kinds of JSON."""

SUFFIXES = {".csv": "csv", ".tsv": "csv", ".json": "json", ".tflite": "tflite", ".onnx": "onnx"}
MAX_MODEL_BYTES = 2**31  # neither FlatBuffers nor Protocol Buffers can address more
_KEYS = ("buffers", "events", "tensors", "steps", "graph")


@collector_paused()
def read_input(
    source: FilePath | Mapping[str, Any],
    options: Options,
    format: str | None = None,
    *,
    data: bytes | None = None,
) -> Problem | Graph:
    """Read a file, `-` for standard input, or a dict in one of the JSON formats.

    `data` is the file's content, if it has been read already.
    """
    kind = None if format is None else str(format).lower().removeprefix(".")
    if kind is not None and kind not in FORMATS:
        raise MemplanError("Format", f"unknown format {quote(format)}; use {', '.join(FORMATS)}")
    if isinstance(source, Mapping):
        return _read_document(dict(source), "input", options, kind or "json")
    if not isinstance(source, str | os.PathLike):
        raise MemplanError(
            "Format", f"an input is a path, a dict, a Problem or a Graph, not {quote(source)}"
        )
    place = place_of(source)
    kind = kind or SUFFIXES.get(Path(source).suffix.lower())
    if kind == "tflite":
        from memplan.formats.tflite import read_tflite

        return read_tflite(data or read_bytes(source, MAX_MODEL_BYTES), place, options)
    if kind == "onnx":
        from memplan.formats.onnx import read_onnx

        return read_onnx(data or read_bytes(source, MAX_MODEL_BYTES), place, options)
    content = read_text_or_json(source, kind, data)
    if isinstance(content, bytes):
        return read_csv_problem(content, place, options)
    return _read_document(content, place, options, kind or "json")


def read_text_or_json(
    path: FilePath, kind: str | None, data: bytes | None = None
) -> bytes | dict[str, Any]:
    """A CSV file's text or a JSON file's object. With no `kind`, the first character tells."""
    place = place_of(path)
    data = data or read_bytes(path)
    if kind is None:
        start = data[:4096].removeprefix(codecs.BOM_UTF8).lstrip()
        if b"\0" in start or start[:1] == b"\x08":
            raise MemplanError(
                "Format", f"{place}: not UTF-8 text; if it is a model, give --format tflite or onnx"
            )
        kind = "json" if start[:1] in (b"{", b"[") else "csv"
    if kind == "csv":
        return as_utf8(data, place)
    document = parse_json(data, place)
    if not isinstance(document, dict):
        check_schema(document, place)
    return dict(document)


def _read_document(
    document: dict[str, Any], place: str, options: Options, kind: str
) -> Problem | Graph:
    if kind == "json":
        kind = _kind_of(document, place)
    if kind == "onednn":
        from memplan.formats.onednn import read_onednn

        return read_onednn(document, place, options)
    # Editors find a JSON Schema through this key.
    document.pop("$schema", None)
    if kind == "graph":
        from memplan.formats.graph_json import read_graph

        check_schema(document, place)
        graph = read_graph(document, place)
        if options.dim:
            check_dim_names(options, open_dimensions(graph), place)
        return graph
    if kind == "trace":
        return read_trace(document, place, options)
    if kind == "problem":
        if document.get("events", ()) is None:
            del document["events"]
        return read_problem(document, place, options)
    raise MemplanError("Format", f"a dict cannot be read as {kind}")


def _kind_of(document: Mapping[str, Any], place: str) -> str:
    if "graph" in document and ("engine_kind" in document or "version" in document):
        return "onednn"
    if document.get("events") is not None:
        return "trace"
    if "buffers" in document:
        return "problem"
    if "tensors" in document or "steps" in document:
        return "graph"
    check_schema(document, place)
    if "placements" in document:
        raise MemplanError("Schema", f"{place}: this is a plan, where an input is needed")
    for key in document:
        if key not in ("schema", "banks", *_KEYS) and (hint := suggestion(str(key), _KEYS)):
            raise MemplanError("Schema", f"{place}: unknown key {quote(key)}{hint}")
    raise MemplanError(
        "Schema", f"{place}: the top level needs 'buffers', or 'tensors' and 'steps' for a graph"
    )
