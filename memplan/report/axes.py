"""Scales and round ticks for the SVG pictures."""

from __future__ import annotations

import itertools
from dataclasses import dataclass
from typing import TypeVar

import numpy as np
from numpy.typing import NDArray

_Values = TypeVar("_Values", float, NDArray[np.float64])
_UNITS = ("B", "KiB", "MiB", "GiB", "TiB", "PiB", "EiB")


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
