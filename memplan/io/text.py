"""Reads files as bytes, as UTF-8 text and as strict JSON."""

from __future__ import annotations

import codecs
import io
import os
import re
import sys
from collections.abc import Mapping
from contextlib import nullcontext
from itertools import islice
from pathlib import Path
from typing import Any

from memplan.core.errors import MemplanError
from memplan.core.fields import SCHEMA, Whole
from memplan.core.limits import MAX_TEXT_BYTES
from memplan.core.units import format_size, quote

FilePath = str | os.PathLike[str]

STDIN = "-"

_BLOCK = 2**20


def place_of(path: FilePath) -> str:
    """Return the name by which messages call this file."""
    name = os.fspath(path)
    return (
        "standard input" if name == STDIN else name if name.isprintable() and name else repr(name)
    )


def read_bytes(path: FilePath, limit: int = MAX_TEXT_BYTES) -> bytes:
    """Read a file, or standard input for `-`."""
    place = place_of(path)
    too_large = MemplanError("FileSize", f"{place}: the file is larger than {format_size(limit)}")
    blocks: list[bytes] = []
    try:
        piped = os.fspath(path) == STDIN
        if not piped and Path(path).stat().st_size > limit:
            raise too_large
        with nullcontext(sys.stdin.buffer) if piped else Path(path).open("rb") as stream:
            size = 0
            while block := stream.read(_BLOCK):  # a pipe does not tell its size
                blocks.append(block)
                if (size := size + len(block)) > limit:
                    raise too_large
    except (OSError, ValueError) as error:
        reason = getattr(error, "strerror", None) or error
        raise MemplanError("Read", f"{place}: cannot be read: {reason}") from None
    if not blocks:
        raise MemplanError("Empty", f"{place}: the file is empty")
    return b"".join(blocks)


def as_utf8(data: bytes, place: str) -> bytes:
    """Check the encoding and drop a byte-order mark. Bytes take less memory than a string."""
    try:
        text = data.decode("utf-8-sig")
    except UnicodeDecodeError as error:
        line = data.count(b"\n", 0, error.start) + 1
        raise MemplanError(
            "Encoding", f"{place}: line {line} is not UTF-8 text; save the file with UTF-8 encoding"
        ) from None
    return text.encode() if data.startswith(codecs.BOM_UTF8) else data


def parse_json(data: bytes, place: str) -> Any:
    """Parse JSON, and refuse a doubled key, a NaN or a document beyond the limits."""
    import jiter

    from memplan.io.json_limits import check_json_limits

    data = as_utf8(data, place)
    check_json_limits(data, place)
    try:
        return jiter.from_json(data, allow_inf_nan=False, catch_duplicate_keys=True)
    except ValueError as error:
        reason = str(error).replace("EOF while parsing", "the file ends in the middle of")
        code = "Schema" if "duplicate key" in reason else "Syntax"
        raise MemplanError(
            code, f"{place}: not valid JSON: {reason}{_excerpt(data, reason)}"
        ) from None


def _excerpt(data: bytes, reason: str) -> str:
    """Quote the text around the line and column that the parser's message names."""
    position = re.search(r"line (\d+) column (\d+)$", reason)
    if position is None:
        return ""
    number, column = map(int, position.groups())
    line = next(islice(io.BytesIO(data), number - 1, None), b"")
    near = line[max(column - 20, 0) : column + 20].decode(errors="ignore").strip()
    return f", near {quote(near)}" if near else ""


def parse_object(data: bytes, place: str) -> dict[str, Any]:
    document = parse_json(data, place)
    if not isinstance(document, dict):
        raise MemplanError("Schema", f"{place}: the top level must be a JSON object")
    return document


def check_schema(document: Mapping[str, Any], place: str) -> None:
    """Refuse a later schema. Call this first, as a later schema may have unknown keys."""
    version = document.get("schema")
    try:
        Whole(SCHEMA, SCHEMA).convert(SCHEMA if version is None else version)
    except ValueError:
        raise MemplanError(
            "Schema",
            f"{place}: schema is {quote(version)}, but this memplan reads only schema {SCHEMA}",
        ) from None


def outline(document: Mapping[str, Any], *keys: str) -> dict[str, Any]:
    """Copy the document without the rows under `keys`, which are validated apart, in chunks."""
    return {
        key: [] if key in keys and isinstance(value, list | tuple) else value
        for key, value in document.items()
        if key != "$schema"  # editors find a JSON Schema through this key
    }
