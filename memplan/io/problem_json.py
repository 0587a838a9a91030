"""Reads a problem in JSON, and the banks and buffers that traces and graphs share with it."""

from __future__ import annotations

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import replace
from typing import Annotated, Any, NotRequired, TypeVar

import numpy as np
from pydantic import ConfigDict, Field, with_config
from typing_extensions import TypedDict

from memplan.core.checked import checked, checked_rows, suggestion
from memplan.core.errors import MemplanError
from memplan.core.fields import Accesses, Alignment, Cost, Id, Schema, Size, Time, Weight
from memplan.core.limits import MAX_BANKS, check_buffer_count
from memplan.core.options import Options
from memplan.core.problem import (
    ALL_BANKS,
    ARENA,
    NONE,
    Bank,
    Ints,
    Problem,
    check_banks,
    make_problem,
    with_banks,
)
from memplan.core.rules import RULE_KEYS, StatedRules, rules_of
from memplan.core.units import quote
from memplan.io.columns import BYTES_MOVED, TRAFFIC_COLUMNS, Columns, Piece, check_as_read
from memplan.io.text import check_schema, outline

CLOSED = ConfigDict(extra="forbid")
_BANK_CODES = {
    "id": "BankId",
    "capacity": "Capacity",
    "alignment": "Alignment",
    "weight": "Weight",
    "cost": "Cost",
}
_BUFFER_CODES = {
    "id": "BufferId",
    "bytes": "BufferSize",
    "offset": "BufferSize",
    "first": "Lifetime",
    "last": "Lifetime",
    "alignment": "Alignment",
    "banks": "AllowedBanks",
    "fixed_bank": "AllowedBanks",
    "hint_bank": "AllowedBanks",
    "fixed_offset": "FixedOffset",
    "hint_offset": "FixedOffset",
    "accesses": "Accesses",
    **dict.fromkeys(RULE_KEYS, "Rule"),
    "bytes_moved": "Accesses",
}
_OPTIONAL_COLUMNS = (
    "alignment",
    "fixed_offset",
    "hint_offset",
    "fixed_bank",
    "hint_bank",
    *TRAFFIC_COLUMNS,
)


@with_config(CLOSED)
class BankRow(TypedDict):
    """One memory. With no capacity it is unbounded."""

    id: Id
    capacity: NotRequired[Size | None]
    alignment: NotRequired[Alignment | None]
    weight: NotRequired[Weight | None]
    cost: NotRequired[Cost | None]


@with_config(CLOSED)
class PieceRow(TypedDict):
    """Some of a buffer's bytes, from step `first` to step `last` inclusive."""

    first: Time
    last: Time
    offset: Size
    bytes: Size


@with_config(CLOSED)
class UntimedRow(StatedRules):
    id: Id
    bytes: Size
    alignment: NotRequired[Alignment | None]
    banks: NotRequired[Annotated[list[Id], Field(fail_fast=True)] | None]
    fixed_bank: NotRequired[Id | None]
    fixed_offset: NotRequired[Size | None]
    hint_bank: NotRequired[Id | None]
    hint_offset: NotRequired[Size | None]
    accesses: NotRequired[Accesses | None]
    bytes_moved: NotRequired[Annotated[int, BYTES_MOVED] | None]
    pieces: NotRequired[Annotated[list[PieceRow], Field(fail_fast=True)] | None]


@with_config(CLOSED)
class BufferRow(UntimedRow):
    """Bytes that need one address from step `first` to step `last` inclusive."""

    first: Time
    last: Time


@with_config(CLOSED)
class ProblemDocument(TypedDict):
    """Buffers with their lifetimes, and the banks that they may go into, best first."""

    schema: NotRequired[Schema | None]
    banks: NotRequired[list[BankRow] | None]
    buffers: list[BufferRow]


Row = TypeVar("Row", bound=UntimedRow)


def read_problem(document: Mapping[str, Any], place: str, options: Options) -> Problem:
    check_schema(document, place)
    document = {key: value for key, value in document.items() if (key, value) != ("events", None)}
    checked(ProblemDocument, outline(document, "banks", "buffers"), place)
    buffers = BufferRows(document, place, options)
    for rows in buffers.read(BufferRow):
        buffers.columns.extend(
            first=[row["first"] for row in rows], last=[row["last"] for row in rows]
        )
    first, last = buffers.columns["first"], buffers.columns["last"]
    if (last < first).any():
        row = int((last < first).argmax())
        raise buffers.error(row, "Lifetime", f"last, {last[row]}, is before first, {first[row]}")
    return buffers.problem(first, last + 1)


def read_banks(rows: Sequence[Any] | None, place: str) -> tuple[Bank, ...]:
    """Validate and read a document's `banks` list."""
    if rows is None:
        return (ARENA,)
    if len(rows) > MAX_BANKS:
        raise MemplanError("BankCount", f"{place}: {len(rows)} banks; the limit is {MAX_BANKS}")
    banks = tuple(
        Bank(
            row["id"],
            row.get("capacity"),
            row.get("alignment") or 1,
            row.get("weight") or 1,
            row.get("cost"),
        )
        for chunk in checked_rows(BankRow, rows, place, "banks", _BANK_CODES)
        for row in chunk
    )
    check_banks(banks, place)
    return banks


class BufferRows:
    """Turns a document's `buffers` into columns. The caller supplies the lifetimes."""

    def __init__(self, document: Mapping[str, Any], place: str, options: Options) -> None:
        self._rows = document["buffers"]
        check_buffer_count(len(self._rows), place)
        self._place = place
        self._options = options
        self._listed = read_banks(document.get("banks"), place)
        self._banks = with_banks(self._listed, options.bank)  # buffers may name added banks
        check_banks(self._banks, place)
        self._bank_index = {bank.id: index for index, bank in enumerate(self._banks)}
        self._allowed = np.full(len(self._rows), ALL_BANKS)
        self._stated: list[tuple[str, StatedRules]] = []
        self.ids: list[str] = []
        self.columns = Columns()

    def read(self, kind: type[Row]) -> Iterator[list[Row]]:
        for rows in checked_rows(kind, self._rows, self._place, "buffers", _BUFFER_CODES):
            self._add(rows)
            yield rows

    def problem(self, lower: Ints, upper: Ints, accesses: Ints | int = 1) -> Problem:
        """Assemble and check the problem. `accesses` is for buffers that state none."""
        columns = self.columns
        pinned = columns["fixed_offset"] != NONE
        hinted = (columns["hint_offset"] != NONE) & ~pinned
        fixed_bank = columns["fixed_bank"]
        if len(self._listed) == 1 < len(self._banks) and self._listed[0] is not ARENA:
            # A pin stays in the document's only bank when the options add others.
            fixed_bank = np.where(
                pinned & (fixed_bank == NONE) & (self._allowed & 1 > 0), 0, fixed_bank
            )
        hint_bank = np.where(columns["hint_bank"] == NONE, fixed_bank, columns["hint_bank"])
        problem = make_problem(
            self.ids,
            lower,
            upper,
            columns["size"],
            alignment=columns["alignment"],
            allowed=self._allowed,
            fixed_bank=fixed_bank,
            fixed_offset=columns["fixed_offset"],
            hint_bank=np.where(hinted, np.maximum(hint_bank, 0), NONE),
            hint_offset=np.where(hinted, columns["hint_offset"], NONE),
            banks=self._banks,
            pieces=columns.pieces(lower, upper, columns["size"]),
            traffic=columns.traffic(accesses, self._locate),
        )
        check_as_read(problem, self._place, self._locate, self._options)
        if not self._stated:
            return problem
        return replace(problem, rules=rules_of(self._stated, self.ids, problem.size, self._place))

    def error(self, row: int, code: str, complaint: str) -> MemplanError:
        return MemplanError(code, f"{self._locate(row)} (id {quote(self.ids[row])}): {complaint}")

    def _locate(self, row: int) -> str:
        return f"{self._place}: buffers[{row}]"

    def _add(self, rows: Sequence[UntimedRow]) -> None:
        start = len(self.ids)
        self.ids += [row["id"] for row in rows]
        self.columns.extend(size=[row["bytes"] for row in rows])
        used = set[str]().union(*rows)
        if not used.isdisjoint(RULE_KEYS):
            self._stated += [
                (row["id"], row) for row in rows if not row.keys().isdisjoint(RULE_KEYS)
            ]

        def given(key: str) -> list[tuple[int, Any]]:
            values = [row.get(key) for row in rows] if key in used else []
            return [(at, value) for at, value in enumerate(values) if value is not None]

        for key in _OPTIONAL_COLUMNS:
            column = np.full(len(rows), 1 if key == "alignment" else NONE, dtype=np.int64)
            for at, value in given(key):
                column[at] = self._bank(start + at, value) if key.endswith("bank") else value
            self.columns.extend(**{key: column})
        masks: dict[tuple[str, ...], np.uint64] = {}
        for at, listed in given("banks"):
            if (names := tuple(listed)) not in masks:
                masks[names] = np.uint64(sum({1 << self._bank(start + at, name) for name in names}))
            self._allowed[start + at] = masks[names]
        for at, pieces in given("pieces"):
            self.columns.divide(start + at, (self._piece(start + at, each) for each in pieces))

    def _bank(self, row: int, name: str) -> int:
        if name not in self._bank_index:
            hint = suggestion(name, self._bank_index)
            raise self.error(row, "AllowedBanks", f"there is no bank {quote(name)}{hint}")
        return self._bank_index[name]

    def _piece(self, row: int, piece: PieceRow) -> Piece:
        first, last = piece["first"], piece["last"]
        if last < first:
            raise self.error(
                row, "Lifetime", f"a piece's last, {last}, is before its first, {first}"
            )
        return first, last + 1, piece["offset"], piece["bytes"]
