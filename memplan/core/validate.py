"""The rules that every problem obeys, however it was made."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from memplan.core import limits
from memplan.core.buffers import NONE, Bank, Buffers, Ints
from memplan.core.errors import MemplanError
from memplan.core.units import quote, span

Locate = Callable[[int], str]
"""Gives the place in the input of a buffer's row, such as `model.csv: row 7`."""


def check_problem(
    problem: Buffers, place: str = "problem", *, locate: Locate | None = None, pins: bool = True
) -> None:
    """Raise a MemplanError for the first rule that is broken. Pins that collide break none."""
    check_banks(problem.banks, place)
    check_buffer_count(len(problem), place)
    rows = _Rows(problem, locate or (lambda _: place))
    _check_ids(rows, located=locate is not None)
    _check_columns(rows, place)
    _check_pieces(rows, place)
    rows.refuse(problem.usable == 0, "AllowedBanks", lambda row: _no_bank(problem, row))
    if pins:
        check_pins(problem, place, locate=locate)


def check_buffer_count(count: int, place: str) -> None:
    if count > limits.MAX_ITEMS:
        raise MemplanError("BufferCount", f"{place}: more than {limits.MAX_ITEMS:,} buffers")


def check_banks(banks: Sequence[Bank], place: str = "problem") -> None:
    if not 1 <= len(banks) <= limits.MAX_BANKS:
        raise MemplanError(
            "BankCount", f"{place}: {len(banks)} banks; there must be {span(1, limits.MAX_BANKS)}"
        )
    seen: set[str] = set()
    for index, bank in enumerate(banks):
        if not isinstance(bank, Bank):
            raise MemplanError("Schema", f"{place}: banks[{index}]: {quote(bank)} is not a Bank")
        where = f"{place}: banks[{index}] (id {quote(bank.id)})"
        if fault := id_fault(bank.id):
            raise MemplanError("BankId", f"{where}: {fault}")
        if bank.id in seen:
            raise MemplanError("BankId", f"{where}: the id is used twice")
        seen.add(bank.id)
        capacity = 0 if bank.capacity is None else bank.capacity
        for code, name, value, low, high in (
            ("Capacity", "capacity", capacity, 0, limits.MAX_SIZE),
            ("Alignment", "alignment", bank.alignment, 1, limits.MAX_ALIGNMENT),
            ("Weight", "weight", bank.weight, 1, limits.MAX_WEIGHT),
            ("Cost", "cost", 0 if bank.cost is None else bank.cost, 0, limits.MAX_WEIGHT),
        ):
            if type(value) is not int or not low <= value <= high:
                raise MemplanError(
                    code, f"{where}: {name} {quote(value)} must be an int {span(low, high)}"
                )


def check_pins(problem: Buffers, place: str = "problem", *, locate: Locate | None = None) -> None:
    """Each pin must have one bank, be aligned, and end within that bank."""
    offset, usable = problem.fixed_offset, problem.usable
    pinned = offset != NONE
    if not pinned.any():
        return
    rows = _Rows(problem, locate or (lambda _: place))

    def refuse(broken: NDArray[np.bool_], complaint: Callable[[int], str]) -> None:
        rows.refuse(
            pinned & broken,
            "FixedOffset",
            lambda row: f"its fixed offset {offset[row]} {complaint(row)}",
        )

    refuse(np.bitwise_count(usable) != 1, lambda _: "needs a fixed bank, as several are allowed")
    refuse(
        offset % problem.alignment != 0,
        lambda row: f"is not a multiple of its alignment, {problem.alignment[row]}",
    )
    bank = np.where(pinned, problem.first_bank, 0)
    banks = problem.banks
    alignment = np.array([each.alignment for each in banks])[bank]
    refuse(
        offset % alignment != 0,
        lambda row: (
            f"is not a multiple of {alignment[row]},"
            f" the alignment of bank {quote(banks[bank[row]].id)}"
        ),
    )
    capacity = np.array([2**62 if each.capacity is None else each.capacity for each in banks])[bank]
    refuse(
        offset + problem.size > capacity,
        lambda row: (
            f"and its {problem.size[row]} bytes end outside bank"
            f" {quote(banks[bank[row]].id)}, which holds {capacity[row]}"
        ),
    )


def id_fault(name: object) -> str | None:
    """Say why this cannot be an id, or return None if it can."""
    if not isinstance(name, str):
        return "the id must be text"
    if not name:
        return "the id is empty"
    if len(name) > limits.MAX_ID_LENGTH:
        return f"the id is longer than {limits.MAX_ID_LENGTH:,} characters"
    try:
        name.encode()
    except UnicodeEncodeError:
        return "the id is not valid Unicode"
    return None


@dataclass(frozen=True)
class _Rows:
    problem: Buffers
    locate: Locate

    def error(self, row: int, code: str, complaint: str) -> MemplanError:
        name = quote(self.problem.ids[row])
        return MemplanError(code, f"{self.locate(row)} (id {name}): {complaint}")

    def refuse(self, broken: NDArray[np.bool_], code: str, complaint: Callable[[int], str]) -> None:
        if broken.any():
            row = int(broken.argmax())
            raise self.error(row, code, complaint(row))

    def keep_within(self, column: Ints, low: int, high: int, code: str, name: str) -> None:
        self.refuse(
            (column < low) | (column > high),
            code,
            lambda row: f"its {name} {column[row]} must be {span(max(low, 0), high)}",
        )


def _all_sound(ids: Sequence[str]) -> bool:
    try:
        "".join(ids).encode()
    except (TypeError, UnicodeEncodeError):
        return False
    distinct = set(ids)
    longest = max(map(len, ids), default=0)
    return len(distinct) == len(ids) and "" not in distinct and longest <= limits.MAX_ID_LENGTH


def _check_ids(rows: _Rows, *, located: bool) -> None:
    if _all_sound(rows.problem.ids):
        return
    first_rows: dict[str, int] = {}
    for row, name in enumerate(rows.problem.ids):
        if fault := id_fault(name):
            raise rows.error(row, "BufferId", fault)
        first = first_rows.setdefault(name, row)
        if first != row:
            other = f", first at {rows.locate(first).rpartition(': ')[2]}" if located else ""
            raise rows.error(row, "BufferId", f"the id is used twice{other}")


def _check_columns(rows: _Rows, place: str) -> None:
    problem = rows.problem
    rows.keep_within(problem.size, 0, limits.MAX_SIZE, "BufferSize", "size")
    rows.keep_within(problem.lower, 0, limits.MAX_TIME, "Lifetime", "start")
    rows.refuse(
        problem.upper < problem.lower,
        "Lifetime",
        lambda row: f"its lifetime ends before it starts, at {problem.lower[row]}",
    )
    rows.keep_within(problem.upper - 1, -1, limits.MAX_TIME, "Lifetime", "last step")
    rows.keep_within(problem.alignment, 1, limits.MAX_ALIGNMENT, "Alignment", "alignment")
    rows.keep_within(problem.fixed_offset, NONE, limits.MAX_SIZE, "FixedOffset", "fixed offset")
    rows.keep_within(problem.fixed_bank, NONE, len(problem.banks) - 1, "AllowedBanks", "bank")
    # Summed in halves, which cannot overflow.
    total = (int((problem.size >> 32).sum()) << 32) + int((problem.size & 0xFFFFFFFF).sum())
    if total > limits.MAX_TOTAL_SIZE:
        raise MemplanError("BufferSize", f"{place}: all sizes together are more than 2^61 bytes")


def _check_pieces(rows: _Rows, place: str) -> None:
    problem, pieces = rows.problem, rows.problem.pieces
    if pieces is None:
        return
    if len(pieces) > limits.MAX_REFERENCES:
        raise MemplanError("BufferCount", f"{place}: more than {limits.MAX_REFERENCES:,} pieces")
    owner, size = pieces.buffer, problem.size[pieces.buffer]
    untimely = (pieces.lower < problem.lower[owner]) | (pieces.upper > problem.upper[owner])
    outside = (pieces.offset < 0) | (pieces.size < 0) | (pieces.offset > size - pieces.size)
    for broken, code, complaint in (
        (pieces.upper < pieces.lower, "Lifetime", "ends before it starts"),
        (untimely, "Lifetime", "is outside the buffer's lifetime"),
        (outside, "BufferSize", "is outside the buffer's bytes"),
    ):
        if broken.any():
            piece = int(broken.argmax())
            index = piece - int(np.searchsorted(owner, owner[piece]))
            raise rows.error(int(owner[piece]), code, f"pieces[{index}] {complaint}")


def _no_bank(problem: Buffers, row: int) -> str:
    if problem.fixed_bank[row] == NONE or problem.allowed[row] == 0:
        return "no bank is allowed"
    fixed = problem.banks[problem.fixed_bank[row]].id
    return f"its fixed bank {quote(fixed)} is not among its allowed banks"
