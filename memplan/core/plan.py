"""A plan: a bank and an offset for each buffer."""

from __future__ import annotations

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from functools import cached_property
from typing import Any

import numpy as np

from memplan.core.problem import NONE, Ints, Problem


@dataclass(frozen=True)
class Placement:
    """Where one buffer goes. `first` and `last` are inclusive.

    A plan from another tool may leave out `bytes`, `first` and `last`.
    """

    id: str
    bank: str
    offset: int
    bytes: int | None = None
    first: int | None = None
    last: int | None = None


@dataclass(frozen=True, eq=False, repr=False)
class Plan(Mapping[str, Placement]):
    """Placements by id, held as columns."""

    ids: Sequence[str]
    bank_ids: tuple[str, ...]
    bank: Ints  # an index into bank_ids
    offset: Ints
    size: Ints  # this and the half-open lifetime are NONE where a plan file leaves them out
    lower: Ints
    upper: Ints
    order: tuple[str, ...] | None = None  # a graph's steps; None is the order given
    options: Mapping[str, Any] = field(default_factory=dict)  # those that shaped its problem

    @classmethod
    def of(cls, problem: Problem, bank: Ints, offset: Ints) -> Plan:
        bank_ids = tuple(each.id for each in problem.banks)
        return cls(problem.ids, bank_ids, bank, offset, problem.size, problem.lower, problem.upper)

    @classmethod
    def of_offsets(cls, bank: str, offsets: Mapping[str, int], order: Sequence[str]) -> Plan:
        """A graph's plan in one bank, which states no sizes or lifetimes."""
        offset = np.array(list(offsets.values()), dtype=np.int64)
        unstated = np.full(len(offset), NONE, dtype=np.int64)
        return cls(
            list(offsets), (bank,), offset * 0, offset, unstated, unstated, unstated, tuple(order)
        )

    @classmethod
    def empty(cls) -> Plan:
        none = np.empty(0, dtype=np.int64)
        return cls((), (), none, none, none, none, none)

    @cached_property
    def rows(self) -> dict[str, int]:
        return {buffer_id: row for row, buffer_id in enumerate(self.ids)}

    def peaks(self) -> list[int]:
        """The greatest offset + bytes in each of `bank_ids`."""
        peaks = np.zeros(len(self.bank_ids), dtype=np.int64)
        np.maximum.at(peaks, self.bank, self.offset + self.size)
        return [int(peak) for peak in peaks]

    def __getitem__(self, buffer_id: str) -> Placement:
        row = self.rows[buffer_id]
        size, lower, upper = int(self.size[row]), int(self.lower[row]), int(self.upper[row])
        return Placement(
            id=buffer_id,
            bank=self.bank_ids[self.bank[row]],
            offset=int(self.offset[row]),
            bytes=None if size == NONE else size,
            first=None if lower == NONE else lower,
            last=None if upper == NONE else upper - 1,
        )

    def __iter__(self) -> Iterator[str]:
        return iter(self.ids)

    def __len__(self) -> int:
        return len(self.ids)

    def __repr__(self) -> str:
        return f"<Plan: {len(self)} placements>"
