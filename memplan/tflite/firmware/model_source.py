"""Writes a TFLite model as a C array, for C11 and C++11 or later."""

from __future__ import annotations

import re
from collections.abc import Iterable

from memplan.report.escape import c_string
from memplan.report.header import check_prefix

_BYTES_A_LINE = 16
_LITERALS = [f"0x{byte:02x}," for byte in range(256)]


def array_name(prefix: str | None, file_stem: str) -> str:
    """Name the array `PREFIX_model`, or else `g_STEM` as TFLite Micro's own tools do."""
    if prefix is not None:
        return f"{check_prefix(prefix)}_model"
    return "g_" + ("_".join(re.findall("[A-Za-z0-9]+", file_stem)) or "model")


def model_source(
    model: bytes, name: str, arena: int, target: str, warnings: Iterable[str] = ()
) -> str:
    """Define the array `name`, its length, and the bytes of arena that it needs on `target`."""
    rows = "\n".join(
        "  " + " ".join(map(_LITERALS.__getitem__, model[start : start + _BYTES_A_LINE]))
        for start in range(0, len(model), _BYTES_A_LINE)
    )
    caveats = "".join(f"/* Warning: {c_string(each)} */\n" for each in warnings)
    return f"""\
{caveats}/* A TFLite Micro model, written by memplan. The arena's size is for the target {target}.
 * Align the arena to 16 bytes. To use the model from another file, copy these declarations. */
extern const unsigned char {name}[];
extern const unsigned int {name}_len;
extern const unsigned int {name}_arena_bytes;

const unsigned int {name}_len = {len(model)};
const unsigned int {name}_arena_bytes = {arena};

#ifndef __cplusplus
#include <stdalign.h>
#endif

alignas(16) const unsigned char {name}[] = {{
{rows}
}};
"""
