"""A problem: buffers as read-only columns, and the banks that they may go into."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property

import numpy as np
from numpy.typing import ArrayLike, NDArray

Ints = NDArray[np.int64]
BankMasks = NDArray[np.uint64]

NONE = -1
"""Marks an absent bank index or offset in a column."""


@dataclass(frozen=True)
class Bank:
    """One memory. A `capacity` of `None` is unbounded."""

    id: str
    capacity: int | None = None
    alignment: int = 1
    weight: int = 1


ARENA = Bank("arena")
"""The bank of an input that lists none. Compared by identity, to tell it from a listed bank."""


def with_banks(banks: Sequence[Bank], capacities: Mapping[str, int]) -> tuple[Bank, ...]:
    """Set these capacities, and add the banks that are new. They replace the implicit arena."""
    listed = {bank.id: bank for bank in banks if bank is not ARENA or not capacities}
    for bank_id, capacity in capacities.items():
        listed[bank_id] = replace(listed.get(bank_id, Bank(bank_id)), capacity=capacity)
    return tuple(listed.values())


@dataclass(frozen=True, eq=False)
class Pieces:
    """Rectangles of half-open time by a window of a buffer's bytes, sorted by `buffer`.

    The pieces of one buffer may overlap each other.
    """

    buffer: Ints
    lower: Ints
    upper: Ints
    offset: Ints
    size: Ints

    def __len__(self) -> int:
        return len(self.buffer)


@dataclass(frozen=True, eq=False, repr=False)
class Problem:
    """Buffers with half-open lifetimes. Make one with `memplan.load` or `Problem.from_arrays`.

    A buffer adds `offset + size` to its bank's peak even if its pieces take less.
    """

    ids: Sequence[str]
    lower: Ints
    upper: Ints
    size: Ints
    alignment: Ints
    allowed: BankMasks  # bit b stands for banks[b]; ALL_BANKS also covers banks added later
    fixed_bank: Ints
    fixed_offset: Ints
    hint_bank: Ints
    hint_offset: Ints
    banks: tuple[Bank, ...] = (ARENA,)
    pieces: Pieces | None = None  # when set, it covers every buffer, whole ones included
    origin: object = field(default=None)  # what a reader keeps in order to write a plan back

    def __post_init__(self) -> None:
        for column in vars(self).values():
            if isinstance(column, np.ndarray):
                column.setflags(write=False)

    def __len__(self) -> int:
        return len(self.size)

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
    ) -> Problem:
        """Build a problem from half-open lifetimes. Ids default to "0", "1" and so on."""
        from memplan.core.arrays import problem_from_arrays  # which imports this module

        return problem_from_arrays(lower, upper, size, ids, alignment, banks)

    @cached_property
    def rectangles(self) -> Pieces:
        """All the pieces that take room: none has zero bytes or zero time."""
        pieces = self.pieces
        if pieces is None:
            index = np.arange(len(self), dtype=np.int64)
            pieces = Pieces(index, self.lower, self.upper, np.zeros_like(index), self.size)
        solid = (pieces.size > 0) & (pieces.upper > pieces.lower)
        if solid.all():
            return pieces
        return Pieces(*(column[solid] for column in vars(pieces).values()))

    @cached_property
    def usable(self) -> BankMasks:
        """The banks that each buffer can take, once its fixed bank is counted."""
        fixed = np.uint64(1) << np.maximum(self.fixed_bank, 0).astype(np.uint64)
        listed = np.uint64(2 ** len(self.banks) - 1)
        return np.where(self.fixed_bank == NONE, listed, fixed) & self.allowed

    @property
    def first_bank(self) -> Ints:
        """The best of each buffer's usable banks, which for a pinned buffer is its only one."""
        return np.bitwise_count(~self.usable & (self.usable - np.uint64(1))).astype(np.int64)

    def select(self, rows: Ints) -> Problem:
        """The problem of these buffers alone. `rows` must ascend."""
        pieces = self.pieces
        if pieces is not None:
            renumbered = np.full(len(self), NONE, dtype=np.int64)
            renumbered[rows] = np.arange(len(rows))
            buffer = renumbered[pieces.buffer]
            kept = buffer != NONE
            pieces = Pieces(
                buffer[kept],
                pieces.lower[kept],
                pieces.upper[kept],
                pieces.offset[kept],
                pieces.size[kept],
            )
        return Problem(
            ids=[self.ids[row] for row in rows.tolist()],
            banks=self.banks,
            pieces=pieces,
            **{name: getattr(self, name)[rows] for name in _COLUMNS},
        )


ALL_BANKS = np.uint64(2**64 - 1)
_COLUMNS = (
    "lower",
    "upper",
    "size",
    "alignment",
    "allowed",
    "fixed_bank",
    "fixed_offset",
    "hint_bank",
    "hint_offset",
)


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
    )
