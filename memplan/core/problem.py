"""The problem that the solvers get, and the checks that every problem passes."""

from __future__ import annotations

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, fields, replace
from functools import cached_property
from typing import Any

import numpy as np
from numpy.typing import ArrayLike, NDArray

from memplan.core import limits
from memplan.core.arrays import PLACE, read_arrays
from memplan.core.checked import checked
from memplan.core.errors import MemplanError
from memplan.core.fields import Id
from memplan.core.limits import check_buffer_count, id_fault
from memplan.core.rules import Rule, StatedRules, rules_among, rules_of
from memplan.core.units import quote, span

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


@dataclass(frozen=True)
class Recording:
    """What was noted about the buffers while a real program ran."""

    allocator: str  # the program's own, as `compare` names it
    reserved: int  # the most bytes that it had reserved at once
    lines: Mapping[str, str]  # the source line that made each buffer, where that is known
    notes: tuple[str, ...] = ()  # sentences to show beside any plan


@dataclass(frozen=True, eq=False, repr=False)
class Problem:
    """Buffers with half-open lifetimes, as read-only columns with one row for each buffer.

    Make one with `memplan.load` or `Problem.from_arrays`. A buffer adds `offset + size` to its
    bank's peak even if its pieces take less.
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
    rules: tuple[Rule, ...] = ()
    recording: Recording | None = None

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
        rules: Mapping[str, StatedRules] | None = None,
    ) -> Problem:
        """Build a problem from lists or arrays, with one entry for each buffer.

        Args:
            lower: The step at which each buffer starts to live.
            upper: The first step at which it lives no more.
            size: Its bytes.
            ids: Its name; "0", "1" and so on unless given.
            alignment: What its offset must be a multiple of. One number stands for all.
            banks: The memories, best first; one unbounded bank, `arena`, unless given.
            accesses: How often it is read or written, for the objective `traffic`.
            rules: By a buffer's id, its `same_bank`, `other_bank`, `same_offset`, `apart` and
                `boundary`, such as `{"a": {"apart": ["b"]}}`.

        Raises:
            MemplanError: If a value is out of range, or the lists differ in length.
        """
        given = read_arrays(lower, upper, size, ids, alignment, banks, accesses)
        if accesses is not None:
            given["traffic"] = traffic_of(given["size"], given.pop("accesses"))
        problem = make_problem(**given)
        check_problem(problem, PLACE, locate=lambda row: f"{PLACE}: index {row}")
        if not rules:
            return problem
        stated = checked(dict[Id, StatedRules], rules, f"{PLACE}: rules", default_code="Rule")
        return replace(problem, rules=rules_of(stated, problem.ids, problem.size, PLACE))

    def select(self, rows: Ints) -> Problem:
        """Make the problem of these buffers alone. `rows` must ascend.

        A rule stays only if all its buffers do.
        """
        pieces = self.pieces
        if pieces is not None:
            pieces = pieces.where(np.isin(pieces.buffer, rows))
            pieces = replace(pieces, buffer=np.searchsorted(rows, pieces.buffer))
        columns = {name: column[rows] for name, column in self.columns().items()}
        ids = [self.ids[row] for row in rows.tolist()]
        rules = rules_among(self.rules, rows) if self.rules else ()
        return replace(self, ids=ids, pieces=pieces, origin=None, rules=rules, **columns)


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
    recording: Recording | None = None,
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
        recording=recording,
    )


Locate = Callable[[int], str]
"""Gives the place in the input of a buffer's row, such as `model.csv: row 7`."""


def check_problem(
    problem: Problem, place: str = "problem", *, locate: Locate | None = None, pins: bool = True
) -> None:
    """Raise a MemplanError for the first rule that is broken. Pins that collide break none."""
    check_banks(problem.banks, place)
    check_buffer_count(len(problem), place)
    rows = _RowErrors(problem, locate or (lambda _: place))
    _check_ids(rows, located=locate is not None)
    _check_columns(rows, place)
    _check_pieces(rows, place)
    rows.refuse(problem.usable == 0, "AllowedBanks", lambda row: _no_bank(problem, row))
    if pins:
        check_pins(problem, place, locate=locate)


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


def check_pins(problem: Problem, place: str = "problem", *, locate: Locate | None = None) -> None:
    """Each pin must have one bank, be aligned, and end within that bank."""
    offset, usable = problem.fixed_offset, problem.usable
    pinned = offset != NONE
    if not pinned.any():
        return
    rows = _RowErrors(problem, locate or (lambda _: place))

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


@dataclass(frozen=True)
class _RowErrors:
    problem: Problem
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


def _check_ids(rows: _RowErrors, *, located: bool) -> None:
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


def _check_columns(rows: _RowErrors, place: str) -> None:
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


def _check_pieces(rows: _RowErrors, place: str) -> None:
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


def _no_bank(problem: Problem, row: int) -> str:
    if problem.fixed_bank[row] == NONE or problem.allowed[row] == 0:
        return "no bank is allowed"
    fixed = problem.banks[problem.fixed_bank[row]].id
    return f"its fixed bank {quote(fixed)} is not among its allowed banks"
