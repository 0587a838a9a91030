"""Converts between the `gaps` column of a CSV file and a buffer's pieces."""

from __future__ import annotations

import re
from collections.abc import Iterable
from itertools import pairwise

from memplan.core.units import quote
from memplan.io.columns import Piece

_NUMBER = "([0-9]{1,20})"
_GAP = re.compile(f"{_NUMBER}-{_NUMBER}(?:@{_NUMBER}:{_NUMBER})?")


def pieces_of(gaps: str, lower: int, upper: int, size: int, *, inclusive: bool) -> list[Piece]:
    """Return the pieces that the gaps leave of a buffer. A bad gap raises ValueError."""
    parsed = sorted((_parse(gap, lower, upper, size, inclusive), gap) for gap in gaps.split())
    pieces: list[Piece] = []
    time = lower
    for (start, end, offset, kept), gap in parsed:
        if start == end:
            continue
        if start < time:
            raise ValueError(f"the gap {quote(gap)} overlaps another")
        if time < start:
            pieces.append((time, start, 0, size))
        if kept:
            pieces.append((start, end, offset, kept))
        time = end
    if time < upper:
        pieces.append((time, upper, 0, size))
    return pieces


def _parse(gap: str, lower: int, upper: int, size: int, inclusive: bool) -> Piece:
    match = _GAP.fullmatch(gap)
    if match is None:
        raise ValueError(f"{quote(gap)} is not a gap such as 3-6 or 3-6@0:16")
    start, end, low, high = map(int, match.groups("0"))
    end += inclusive
    if end < start or high < low:
        raise ValueError(f"the gap {quote(gap)} ends before it starts")
    if start < lower or end > upper:
        raise ValueError(f"the gap {quote(gap)} is outside the buffer's lifetime")
    if high > size:
        raise ValueError(f"the gap {quote(gap)} keeps bytes beyond the buffer's {size}")
    return start, end, low, high - low


def gaps_of(pieces: Iterable[Piece], lower: int, upper: int, size: int) -> str:
    """Write the pieces as gaps. Two separate ranges of bytes at one step raise ValueError."""
    waiting = sorted((piece for piece in pieces if piece[0] < piece[1] and piece[3]), reverse=True)
    times = sorted({lower, upper, *(time for piece in waiting for time in piece[:2])})
    spans: list[tuple[int, int, tuple[int, int]]] = []
    live: list[Piece] = []
    for start, end in pairwise(times):
        live = [piece for piece in live if piece[1] > start]
        while waiting and waiting[-1][0] == start:
            live.append(waiting.pop())
        window = _one_window(live, start)
        if spans and spans[-1][2] == window:
            start = spans.pop()[0]
        spans.append((start, end, window))
    return " ".join(
        f"{start}-{end}@{low}:{high}" if high else f"{start}-{end}"
        for start, end, (low, high) in spans
        if (low, high) != (0, size)
    )


def _one_window(live: list[Piece], step: int) -> tuple[int, int]:
    windows = sorted((offset, offset + size) for _, _, offset, size in live)
    low, high = windows[0] if windows else (0, 0)
    for start, end in windows:
        if start > high:
            raise ValueError(f"takes two separate windows of its bytes at step {step}")
        high = max(high, end)
    return low, high
