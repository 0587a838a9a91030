"""Buffers as read-only columns, and the banks that they may go into."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, fields, replace
from functools import cached_property
from typing import Any

import numpy as np
from numpy.typing import ArrayLike, NDArray

Ints = NDArray[np.int64]
BankMasks = NDArray[np.uint64]
Traffic = NDArray[Any]
"""Bytes x accesses for each buffer: int64 if any sum of them fits, and else Python's integers."""

NONE = -1
"""Marks an absent bank index or offset in a column."""

ALL_BANKS = np.uint64(2**64 - 1)


@dataclass(frozen=True)
class Bank:
    """One memory. A `capacity` of `None` is unbounded.

    `weight` is the price of a byte of its peak, for the objective `total`. `cost` is the price of
    reading or writing a byte in it, for `traffic`; `None` is its place in the list, from 1.
    """

    id: str
    capacity: int | None = None
    alignment: int = 1
    weight: int = 1
    cost: int | None = None


ARENA = Bank("arena")
"""The bank of an input that lists none. Compared by identity, to tell it from a listed bank."""


def with_banks(banks: Sequence[Bank], capacities: Mapping[str, int]) -> tuple[Bank, ...]:
    """Set these capacities, and add the banks that are new. They replace the implicit arena."""
    listed = {bank.id: bank for bank in banks if bank is not ARENA or not capacities}
    for bank_id, capacity in capacities.items():
        listed[bank_id] = replace(listed.get(bank_id, Bank(bank_id)), capacity=capacity)
    return tuple(listed.values())


def traffic_of(size: ArrayLike, accesses: ArrayLike) -> Traffic:
    """Multiply each size by its number of accesses, exactly."""
    size, accesses = np.asarray(size, dtype=np.int64), np.asarray(accesses, dtype=np.int64)
    kind = np.int64 if (size.astype(np.float64) * accesses).sum() < 2.0**62 else object
    return np.asarray(size.astype(kind) * accesses.astype(kind))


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

    def where(self, kept: NDArray[np.bool_]) -> Pieces:
        return self if kept.all() else Pieces(*(column[kept] for column in vars(self).values()))


@dataclass(frozen=True, eq=False, repr=False)
class Buffers:
    """The columns of a problem, with one row for each buffer. Lifetimes are half-open.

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
    origin: object = None  # what a reader keeps in order to write a plan back
    traffic: Traffic | None = None  # None if each buffer is accessed once

    def __post_init__(self) -> None:
        for column in self.columns().values():
            column.setflags(write=False)

    def columns(self) -> dict[str, Any]:
        values = {each.name: getattr(self, each.name) for each in fields(self)}
        return {name: value for name, value in values.items() if isinstance(value, np.ndarray)}

    def __len__(self) -> int:
        return len(self.size)

    @cached_property
    def rectangles(self) -> Pieces:
        """All the pieces that take room: none has zero bytes or zero time."""
        pieces = self.pieces
        if pieces is None:
            index = np.arange(len(self), dtype=np.int64)
            pieces = Pieces(index, self.lower, self.upper, np.zeros_like(index), self.size)
        return pieces.where((pieces.size > 0) & (pieces.upper > pieces.lower))

    @cached_property
    def usable(self) -> BankMasks:
        """The banks that each buffer can take, once its fixed bank is counted."""
        fixed = np.uint64(1) << np.maximum(self.fixed_bank, 0).astype(np.uint64)
        listed = np.uint64(2 ** len(self.banks) - 1)
        return np.where(self.fixed_bank == NONE, listed, fixed) & self.allowed

    @property
    def bytes_moved(self) -> Traffic:
        """Each buffer's bytes times the number of times that it is read or written."""
        return self.size if self.traffic is None else self.traffic

    @property
    def costs(self) -> tuple[int, ...]:
        """The price of reading or writing a byte in each bank."""
        banks = enumerate(self.banks, 1)
        return tuple(place if bank.cost is None else bank.cost for place, bank in banks)

    @property
    def first_bank(self) -> Ints:
        """The best of each buffer's usable banks, which for a pinned buffer is its only one."""
        return np.bitwise_count(~self.usable & (self.usable - np.uint64(1))).astype(np.int64)
