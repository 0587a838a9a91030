"""Refuses JSON that is too deep or too long before it is parsed, which takes far more memory."""

from __future__ import annotations

import numpy as np

from memplan.core.errors import MemplanError
from memplan.core.limits import MAX_ITEMS, MAX_JSON_DEPTH, MAX_REFERENCES

BLOCK_BYTES = 2**18
_OTHER_BYTES = bytes(set(range(256)) - set(b'[]{}",'))
_DEPTH_CHANGE = np.zeros(256, dtype=np.int8)
_DEPTH_CHANGE[list(b"[{")], _DEPTH_CHANGE[list(b"]}")] = 1, -1
# More lists and objects than any document within the other limits has.
_MAX_CONTAINERS = MAX_REFERENCES + 16 * MAX_ITEMS


def check_json_limits(data: bytes, place: str) -> None:
    unescaped = data.replace(b"\\\\", b"").replace(b'\\"', b"") if b"\\" in data else data
    marks = unescaped.translate(None, _OTHER_BYTES)
    code, noun, most = _longest_list(data)
    depth = quotes = containers = commas = 0
    for start in range(0, len(marks), BLOCK_BYTES):
        block = np.frombuffer(
            marks[start : start + BLOCK_BYTES].replace(b'""', b""), dtype=np.uint8
        )
        if not len(block):
            continue
        quoted = (quotes + np.cumsum(block == ord('"'), dtype=np.int32)) & 1
        change = np.where(quoted, 0, _DEPTH_CHANGE[block])
        depths = depth + np.cumsum(change, dtype=np.int32)
        depth, quotes = int(depths[-1]), int(quoted[-1])
        if depths.max() > MAX_JSON_DEPTH:
            raise MemplanError("Nesting", f"{place}: JSON nested more than {MAX_JSON_DEPTH} deep")
        # The commas so far in each list of the top level; the first list may have begun earlier.
        counted = np.cumsum((block == ord(",")) & (depths == 2) & (quoted == 0))
        lengths = np.diff(counted[depths == 1], prepend=-commas, append=counted[-1])
        commas = int(lengths[-1])
        if lengths.max() >= most:
            raise MemplanError(code, f"{place}: more than {most:,} {noun}")
        containers += int(np.count_nonzero(change == 1))
        if containers > _MAX_CONTAINERS:
            raise MemplanError(code, f"{place}: more than {_MAX_CONTAINERS:,} lists and objects")


def _longest_list(data: bytes) -> tuple[str, str, int]:
    """Return the error code, the noun and the limit for this kind of file's longest list."""
    if b'"events"' in data:
        return "TraceLimit", "events", MAX_REFERENCES
    if b'"buffers"' in data or b'"placements"' in data:
        return "BufferCount", "buffers", MAX_ITEMS
    return "GraphLimit", "tensors or steps", MAX_ITEMS
