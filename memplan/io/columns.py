"""Converts between a problem's columns and the rows of a file, a chunk at a time."""

from __future__ import annotations

from array import array
from collections import defaultdict
from collections.abc import Iterable, Iterator
from dataclasses import replace

import numpy as np
from numpy.typing import ArrayLike

from memplan.core.errors import MemplanError
from memplan.core.fields import ACCESSES, Whole
from memplan.core.options import Options
from memplan.core.problem import (
    NONE,
    Ints,
    Locate,
    Pieces,
    Problem,
    Traffic,
    check_pins,
    check_problem,
    traffic_of,
)

Piece = tuple[int, int, int, int]
"""A piece is (lower, upper, offset, size): a half-open time and a range of a buffer's bytes."""

BYTES_MOVED = Whole(0)
TRAFFIC_COLUMNS = {"accesses": ACCESSES, "bytes_moved": BYTES_MOVED}
"""Two ways to state a buffer's traffic. The second is for tensors that share one buffer."""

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

    def traffic(self, default: Ints | int, locate: Locate) -> Traffic | None:
        """Return each buffer's bytes x accesses, or None if each is accessed once."""
        accesses, moved = self["accesses"], self["bytes_moved"]
        if (doubled := (accesses != NONE) & (moved != NONE)).any():
            where = locate(int(doubled.argmax()))
            raise MemplanError("Accesses", f"{where}: give accesses or bytes_moved, not both")
        accesses = np.where(accesses == NONE, default, accesses)
        if (moved == NONE).all():
            return None if (accesses == 1).all() else traffic_of(self["size"], accesses)
        stated = moved != NONE
        return traffic_of(np.where(stated, moved, self["size"]), np.where(stated, 1, accesses))


def traffic_columns(problem: Problem, place: str) -> dict[str, Ints]:
    """State the problem's traffic as a file does. A column is NONE where it has nothing to say."""
    if problem.traffic is None:
        return {}
    accesses = np.where(problem.size > 0, problem.traffic // np.maximum(problem.size, 1), 1)
    whole = (accesses * problem.size == problem.traffic) & (accesses <= ACCESSES.high)
    moved = np.where(whole, NONE, problem.traffic)
    if (moved > BYTES_MOVED.high).any():
        raise MemplanError("Format", f"{place}: a file cannot hold a buffer's traffic above 2^62")
    columns = {"accesses": np.where(whole, accesses, NONE), "bytes_moved": moved}
    if (~whole | (accesses == 1)).all():
        del columns["accesses"]
    return {name: each.astype(np.int64) for name, each in columns.items() if (each != NONE).any()}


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
