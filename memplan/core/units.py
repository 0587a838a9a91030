"""Numbers and sizes as people type them, and as messages show them."""

from __future__ import annotations

import re

from memplan.core.errors import MemplanError
from memplan.core.limits import MAX_SIZE

_UNITS = {"B": 1, "KiB": 2**10, "MiB": 2**20, "GiB": 2**30, "TiB": 2**40, "PiB": 2**50}
_FACTORS = {unit.lower(): factor for unit, factor in _UNITS.items()}
_LONGEST_NUMBER = 64
_HEX = re.compile(r"0x[0-9a-f]+")
_GROUPED = re.compile(r"[+-]?[1-9][0-9]{0,2}([.,'’\s][0-9]{3})+([.,][0-9]{1,2})?")  # noqa: RUF001
_DECIMAL = re.compile(r"[+-]?[0-9]+([.,][0-9]*)?(e[+-]?[0-9]{1,2})?")
_WITH_UNIT = re.compile(r"([0-9]{1,20}(?:\.[0-9]{1,20})?)\s*([kmgtp]i?b?|b)")


def parse_whole(text: str) -> int:
    """Read `4096`, `4096.0` or `0x1000`. The ValueError says why other text is unsafe to read."""
    text = text.strip().lower()
    if not text:
        raise ValueError("is empty")
    if len(text) > _LONGEST_NUMBER:
        raise ValueError("is too long for a number")
    if text.isascii() and text.isdigit():
        return int(text)
    if _HEX.fullmatch(text):
        return int(text, 16)
    if _GROUPED.fullmatch(text):
        raise ValueError(
            "is ambiguous: it may have a thousands separator or a decimal mark; write digits alone"
        )
    if not _DECIMAL.fullmatch(text):
        raise ValueError("is not a whole number")
    from decimal import Decimal

    number = Decimal(text.replace(",", "."))
    if int(number.as_tuple().exponent) > 0:
        raise ValueError("is in scientific notation and may be rounded; write all of its digits")
    if number != int(number):
        raise ValueError("is not a whole number")
    return int(number)


def parse_bytes(text: str) -> int:
    """As `parse_whole`, but a binary unit may follow."""
    match = _WITH_UNIT.fullmatch(text.strip().lower())
    if match is None:
        return parse_whole(text)
    number, unit = match.groups()
    if unit not in _FACTORS:
        raise ValueError(
            f"is ambiguous: its unit may count in 1000s or 1024s; write {number}{unit[0].upper()}iB"
            " or the number of bytes"
        )
    whole, _, decimals = number.partition(".")
    size, rest = divmod(int(whole + decimals) * _FACTORS[unit], int(10 ** len(decimals)))
    if rest:
        raise ValueError("is not a whole number of bytes")
    return size


def parse_size(size: str | int, name: str = "size") -> int:
    """Read a size such as `4096`, `0x1000` or `256KiB`. `name` is what an error calls it."""
    try:
        value = parse_bytes(str(size))
    except ValueError as error:
        raise MemplanError("Option", f"{name}: {quote(size)} {error}") from None
    if not 0 <= value <= MAX_SIZE:
        raise MemplanError("Option", f"{name}: {quote(size)} must be {span(0, MAX_SIZE)}")
    return value


def format_size(size: int) -> str:
    """A short, rounded size for people: `96 B`, `256 KiB`, `1.41 GiB`."""
    unit = next((unit for unit in reversed(_UNITS) if abs(size) >= _UNITS[unit]), "B")
    if size % _UNITS[unit] == 0:
        return f"{size // _UNITS[unit]} {unit}"
    return f"{size / _UNITS[unit]:.2f} {unit}"


def span(low: int, high: int) -> str:
    """A range in a message: `from 0 to 2^50`."""

    def show(bound: int) -> str:
        if abs(bound) >= 2**20 and bound.bit_count() == 1:
            return f"{'-' * (bound < 0)}2^{bound.bit_length() - 1}"
        return f"{bound:,}"

    return f"from {show(low)} to {show(high)}"


def quote(value: object) -> str:
    """A user's value in a message: short, on one line, and with no control characters."""
    if isinstance(value, int) and value.bit_length() > 200:
        return "a huge number"
    text = repr(value)
    return text if len(text) <= 120 else f"{text[:100]}...{text[-10:]}"


def counted(number: int, noun: str) -> str:
    """Write a number with its noun, such as `1 tensor` or `1,200 tensors`."""
    return f"{number:,} {noun}{'s' * (number != 1)}"
