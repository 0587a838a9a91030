"""Text in CSV cells, kept from being run as a formula."""

from __future__ import annotations

import re
from collections.abc import Sequence

_SIGNS = r"[=+\-@\uff1d\uff0b\uff0d\uff20]"
# Apostrophes are skipped so that `unguard` can tell which one `guard` added.
_FORMULA = re.compile(rf"'*(?![+-][0-9.]+\Z)(\s*{_SIGNS}|[\t\r\n])")
_ANY_SIGN = re.compile(rf"{_SIGNS}|[\t\r\n]")


def guard(text: str) -> str:
    """The text, behind an apostrophe if a spreadsheet would evaluate it."""
    return f"'{text}" if _FORMULA.match(text) else text


def guard_all(cells: Sequence[str]) -> Sequence[str]:
    return list(map(guard, cells)) if _ANY_SIGN.search("".join(cells)) else cells


def unguard_all(cells: list[str]) -> list[str]:
    if "'" not in "".join(cells):
        return cells
    return [cell[1:] if cell[:1] == "'" and _FORMULA.match(cell) else cell for cell in cells]
