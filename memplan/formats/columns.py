"""Converts between a problem's columns and the rows of a file, a chunk at a time."""

from __future__ import annotations

from array import array
from collections import defaultdict
from collections.abc import Iterable, Iterator
from dataclasses import replace

import numpy as np
from numpy.typing import ArrayLike

from memplan.core.options import Options
from memplan.core.problem import Ints, Pieces, Problem
from memplan.core.validate import Locate, check_pins, check_problem

Piece = tuple[int, int, int, int]
"""A piece is (lower, upper, offset, size): a half-open time and a range of a buffer's bytes."""

_CHUNK = 8192


def chunks(count: int) -> Iterator[slice]:
    return (slice(start, start + _CHUNK) for start in range(0, count, _CHUNK))


class Columns:
    """Collects int64 columns, and the pieces of those buffers that have some."""

    def __init__(self) -> None:
        self._parts: defaultdict[str, list[Ints]] = defaultdict(list)
        self._divided = array("q")
        self._pieces = array("q")

    def extend(self, **columns: ArrayLike) -> None:
        for name, values in columns.items():
            self._parts[name].append(np.asarray(values, dtype=np.int64))

    def __getitem__(self, name: str) -> Ints:
        parts = self._parts[name]
        if len(parts) != 1:
            parts[:] = [np.concatenate([np.empty(0, dtype=np.int64), *parts])]
        return parts[0]

    def divide(self, row: int, pieces: Iterable[Piece]) -> None:
        self._divided.append(row)
        for piece in pieces:
            self._pieces.extend((row, *piece))

    def pieces(self, lower: Ints, upper: Ints, size: Ints) -> Pieces | None:
        if not self._divided:
            return None
        rows = np.delete(np.arange(len(size), dtype=np.int64), self._divided)
        whole = np.stack([rows, lower[rows], upper[rows], np.zeros_like(rows), size[rows]], axis=1)
        table = np.concatenate([whole, np.array(self._pieces, dtype=np.int64).reshape(-1, 5)])
        order = np.argsort(table[:, 0], kind="stable")
        return Pieces(*(column[order] for column in table.T))


def divided_rows(problem: Problem, rows: slice) -> Iterator[tuple[int, list[Piece]]]:
    """Yield each row, with its pieces, that does not take all its bytes for all its life."""
    pieces = problem.pieces
    if pieces is None:
        return
    start, stop, _ = rows.indices(len(problem))
    edges = np.searchsorted(pieces.buffer, np.arange(start, stop + 1)).tolist()
    columns = (pieces.lower, pieces.upper, pieces.offset, pieces.size)
    listed = list(zip(*(column[edges[0] : edges[-1]].tolist() for column in columns), strict=True))
    lifetimes = (column[rows].tolist() for column in (problem.lower, problem.upper, problem.size))
    for at, (lower, upper, size) in enumerate(zip(*lifetimes, strict=True)):
        own = listed[edges[at] - edges[0] : edges[at + 1] - edges[0]]
        if (lower, upper, 0, size) not in own:
            yield start + at, own


def check_as_read(problem: Problem, place: str, locate: Locate, options: Options) -> None:
    """Check a problem while errors can still name its rows. Pins wait if options may move them."""
    check_problem(problem, place, locate=locate, pins=False)
    if options.offsets == "pin" and not options.constraints:
        if options.bank or options.capacity is not None:
            banks = tuple(replace(bank, capacity=None) for bank in problem.banks)
            problem = replace(problem, banks=banks)
        check_pins(problem, place, locate=locate)
