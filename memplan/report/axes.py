"""Scales, round ticks and labels that fit, for the SVG pictures."""

from __future__ import annotations

import itertools
from dataclasses import dataclass
from typing import TypeVar

import numpy as np
from numpy.typing import NDArray
from rich.cells import cell_len, set_cell_size

from memplan.report.escape import one_line

_Values = TypeVar("_Values", float, NDArray[np.float64])
_UNITS = ("B", "KiB", "MiB", "GiB", "TiB", "PiB", "EiB")
_LEAST_CUT = 10  # a shorter scrap of an id says nothing
_CELL_EMS = 0.62  # the width of a character in a monospaced font


@dataclass(frozen=True)
class Scale:
    """Maps `low`..`high` to the pixels `start`..`end`."""

    low: float
    high: float
    start: float
    end: float

    def __call__(self, value: _Values) -> _Values:
        return self.start + (value - self.low) * ((self.end - self.start) / (self.high - self.low))


def decimal_ticks(low: int, high: int, most: int) -> range:
    """Choose up to about `most` ticks that are 1, 2 or 5 times a power of ten apart."""
    strides = (digit * 10**power for power in itertools.count() for digit in (1, 2, 5))
    stride = next(each for each in strides if each * most >= high - low)
    return range(low + -low % stride, high + 1, stride)


def byte_ticks(top: float, most: int) -> list[tuple[int, str]]:
    """Choose ticks that are a power of two apart, and label them all in one unit."""
    power = (int(top) // most).bit_length()
    unit = power // 10
    ticks = range(0, int(top) + 1, 2**power)
    return [(tick, f"{tick >> 10 * unit} {_UNITS[unit]}" if tick else "0") for tick in ticks]


def text_width(text: str, font_size: float) -> int:
    return int(cell_len(one_line(text)) * font_size * _CELL_EMS) + 1


def fitted(text: str, pixels: float, font_size: float) -> str:
    """Cut the text to a width in monospace. Its end is kept, since ids tend to start alike."""
    text, cells = one_line(text), int(pixels / (font_size * _CELL_EMS))
    if cell_len(text) <= cells:
        return text
    return "…" + set_cell_size(text[::-1], cells - 1).rstrip()[::-1] if cells >= _LEAST_CUT else ""
