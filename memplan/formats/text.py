"""Files as bytes, as text and as strict JSON."""

from __future__ import annotations

import os
import sys
from collections.abc import Mapping
from contextlib import nullcontext
from pathlib import Path
from typing import Any

import jiter
import numpy as np

from memplan.core.fields import SCHEMA, Whole
from memplan.core.limits import MAX_JSON_DEPTH, MAX_TEXT_BYTES
from memplan.core.units import format_size, quote
from memplan.errors import MemplanError

FilePath = str | os.PathLike[str]

STDIN = "-"

_BLOCK = 2**20
_NOT_STRUCTURE = bytes(set(range(256)) - set(b'[]{}"'))
_DEPTH_CHANGE = np.zeros(256, dtype=np.int8)
_DEPTH_CHANGE[list(b"[{")], _DEPTH_CHANGE[list(b"]}")] = 1, -1


def place_of(path: FilePath) -> str:
    """What a message calls this file."""
    name = os.fspath(path)
    return (
        "standard input" if name == STDIN else name if name.isprintable() and name else repr(name)
    )


def read_bytes(path: FilePath, limit: int = MAX_TEXT_BYTES) -> bytes:
    """The contents of a file, or of standard input for `-`."""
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


def decode(data: bytes, place: str) -> str:
    try:
        return data.decode("utf-8-sig")
    except UnicodeDecodeError as error:
        line = data.count(b"\n", 0, error.start) + 1
        raise MemplanError(
            "Encoding", f"{place}: line {line} is not UTF-8 text; save the file with UTF-8 encoding"
        ) from None


def read_text(path: FilePath) -> str:
    return decode(read_bytes(path), place_of(path))


def read_json(path: FilePath) -> Any:
    return parse_json(read_text(path), place_of(path))


def parse_json(text: str, place: str) -> Any:
    """Strict JSON: no key twice, no NaN, and no deeper than the limit."""
    data = text.encode()
    del text
    if _too_deep(data):
        raise MemplanError(
            "Nesting", f"{place}: the JSON is nested more than {MAX_JSON_DEPTH} deep"
        )
    try:
        return jiter.from_json(
            data, allow_inf_nan=False, catch_duplicate_keys=True, cache_mode="keys"
        )
    except ValueError as error:
        reason = str(error).replace("EOF while parsing", "the file ends in the middle of")
        code = "Schema" if "duplicate key" in reason else "Syntax"
        raise MemplanError(code, f"{place}: not valid JSON: {reason}") from None


def check_schema(document: Any, place: str) -> None:
    """Call this first, since a later schema may have keys that this version does not know."""
    if not isinstance(document, dict):
        raise MemplanError("Schema", f"{place}: the top level must be a JSON object")
    version = document.get("schema")
    try:
        Whole(SCHEMA, SCHEMA).convert(SCHEMA if version is None else version)
    except ValueError:
        raise MemplanError(
            "Schema",
            f"{place}: schema is {quote(version)}, but this memplan reads only schema {SCHEMA}",
        ) from None


def outline(document: Mapping[str, Any], *keys: str) -> dict[str, Any]:
    """The document with the lists under `keys` emptied, as their rows are validated in chunks."""
    long = {key: [] for key in keys if isinstance(document.get(key), list | tuple)}  # type: ignore[var-annotated]
    return {**document, **long}


def _too_deep(data: bytes) -> bool:
    unescaped = data.replace(b"\\\\", b"").replace(b'\\"', b"")
    marks = unescaped.translate(None, _NOT_STRUCTURE).replace(b'""', b"")
    depth = quotes = 0
    for start in range(0, len(marks), _BLOCK):
        block = np.frombuffer(marks[start : start + _BLOCK], dtype=np.uint8)
        quotes_so_far = quotes + np.cumsum(block == ord('"'))
        depths = depth + np.cumsum(_DEPTH_CHANGE[block] * (quotes_so_far % 2 == 0))
        if depths.max() > MAX_JSON_DEPTH:
            return True
        depth, quotes = int(depths[-1]), int(quotes_so_far[-1])
    return False
