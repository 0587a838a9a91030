"""A problem for the solvers, and the ways to make one."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import replace

import numpy as np
from numpy.typing import ArrayLike

from memplan.core.arrays import PLACE, read_arrays
from memplan.core.buffers import (
    ALL_BANKS,
    ARENA,
    NONE,
    Bank,
    Buffers,
    Ints,
    Pieces,
    Traffic,
    with_banks,
)
from memplan.core.validate import check_problem

__all__ = ["ALL_BANKS", "ARENA", "NONE", "Bank", "Ints", "Pieces", "Problem", "with_banks"]


class Problem(Buffers):
    """Buffers with half-open lifetimes. Make one with `memplan.load` or `Problem.from_arrays`."""

    def __repr__(self) -> str:
        return f"<Problem: {len(self)} buffers, banks {[bank.id for bank in self.banks]}>"

    @classmethod
    def from_arrays(
        cls,
        lower: ArrayLike,
        upper: ArrayLike,
        size: ArrayLike,
        *,
        ids: Sequence[str] | None = None,
        alignment: ArrayLike | None = None,
        banks: Sequence[Bank] | None = None,
        accesses: ArrayLike | None = None,
    ) -> Problem:
        """Build a problem from half-open lifetimes. Ids default to "0", "1" and so on.

        `accesses` is how often each buffer is read or written, for the objective `traffic`.
        """
        problem = make_problem(**read_arrays(lower, upper, size, ids, alignment, banks, accesses))
        check_problem(problem, PLACE, locate=lambda row: f"{PLACE}: index {row}")
        return problem

    def select(self, rows: Ints) -> Problem:
        """Make the problem of these buffers alone. `rows` must ascend."""
        pieces = self.pieces
        if pieces is not None:
            pieces = pieces.where(np.isin(pieces.buffer, rows))
            pieces = replace(pieces, buffer=np.searchsorted(rows, pieces.buffer))
        columns = {name: column[rows] for name, column in self.columns().items()}
        ids = [self.ids[row] for row in rows.tolist()]
        return replace(self, ids=ids, pieces=pieces, origin=None, **columns)


def make_problem(
    ids: Sequence[str],
    lower: ArrayLike,
    upper: ArrayLike,
    size: ArrayLike,
    *,
    alignment: ArrayLike = 1,
    allowed: ArrayLike = ALL_BANKS,
    fixed_bank: ArrayLike = NONE,
    fixed_offset: ArrayLike = NONE,
    hint_bank: ArrayLike = NONE,
    hint_offset: ArrayLike = NONE,
    banks: Sequence[Bank] = (ARENA,),
    pieces: Pieces | None = None,
    origin: object = None,
    traffic: Traffic | None = None,
) -> Problem:
    """Assemble a problem without checking it. A scalar stands for a whole column."""

    def column(values: ArrayLike) -> Ints:
        return np.broadcast_to(np.asarray(values, dtype=np.int64), len(ids))

    return Problem(
        ids=ids,
        lower=column(lower),
        upper=column(upper),
        size=column(size),
        alignment=column(alignment),
        allowed=np.broadcast_to(np.asarray(allowed, dtype=np.uint64), len(ids)),
        fixed_bank=column(fixed_bank),
        fixed_offset=column(fixed_offset),
        hint_bank=column(hint_bank),
        hint_offset=column(hint_offset),
        banks=tuple(banks),
        pieces=pieces,
        origin=origin,
        traffic=traffic,
    )
