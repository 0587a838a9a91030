"""TFLite's integer arithmetic, for the multipliers and tables that are worked out in advance.

A number in Qn is an int32 with n integer bits: it stands for its value over 2 ** (31 - n).
"""

from __future__ import annotations

import math
from typing import NamedTuple, SupportsFloat

ONE = 2**31 - 1  # the nearest to 1 in Q0


class Rescale(NamedTuple):
    """A real factor as `multiplier` in Q0 times 2 ** `shift`."""

    multiplier: int
    shift: int

    @classmethod
    def of(cls, factor: float) -> Rescale:
        fraction, shift = math.frexp(factor)
        multiplier = nearest(fraction * 2**31)
        if multiplier == 2**31:
            multiplier, shift = multiplier // 2, shift + 1
        if shift > 31:
            raise OverflowError(factor)
        return cls(0, 0) if shift < -31 else cls(multiplier, shift)

    def __call__(self, value: int) -> int:
        scaled = product(value << max(self.shift, 0), self.multiplier)
        return halved(scaled, max(-self.shift, 0))


def nearest(value: SupportsFloat) -> int:
    """Round halves away from zero, as C does."""
    return int(math.copysign(math.floor(abs(float(value)) + 0.5), value))


def clamp(value: int, low: int, high: int) -> int:
    return max(low, min(value, high))


def product(left: int, right: int, bits: int = 31) -> int:
    """Multiply two numbers that have these bits after the sign, and round halves up."""
    return (left * right + (1 << bits - 1)) >> bits


def halved(value: int, times: int) -> int:
    """Divide by 2 ** `times`, and round halves away from zero."""
    size = (abs(value) + (1 << times >> 1)) >> times
    return size if value >= 0 else -size


def exp_of_negative(value: int, integer_bits: int) -> int:
    """Return e ** x in Q0: a Taylor series about -1/8, times a factor for each higher bit."""
    if not value:
        return ONE
    quarter = 1 << 29 - integer_bits
    rest = value % quarter - quarter
    x = (rest << integer_bits) + (1 << 28)
    square = product(x, x)
    higher = halved(product(square, square), 2) + product(square, x)
    series = x + halved(product(higher, _q0(1 / 3)) + square, 1)
    result = _q0(math.exp(-1 / 8)) + product(_q0(math.exp(-1 / 8)), series)
    quarters = (rest - value) // quarter
    for bit in range(quarters.bit_length()):
        if quarters >> bit & 1:
            result = product(result, _q0(math.exp(-(2**bit) / 4)))
    return result


def two_over_one_plus(value: int) -> int:
    """Return 2 / (1 + x) in Q2 for x in Q0, by three steps of Newton's method."""
    half = (value + ONE + 1) // 2
    estimate = _q0(48 / 17 / 4) + product(half, _q0(-32 / 17 / 4))
    for _ in range(3):
        estimate += 4 * product(estimate, (1 << 29) - product(half, estimate))
    return estimate


def input_radius(integer_bits: int, shift: int) -> int:
    """Return the greatest input that stays within these integer bits after a left shift."""
    return math.floor(((1 << integer_bits) - 1) * 2.0 ** (31 - integer_bits - shift))


def _q0(value: float) -> int:
    return nearest(value * 2**31)
