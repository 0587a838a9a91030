"""Reads a plan, memplan's own or anyone's, from JSON, CSV or a mapping of offsets."""

from __future__ import annotations

import shlex
from collections.abc import Iterable, Mapping
from dataclasses import dataclass, field, replace
from itertools import compress
from typing import Annotated, Any, Literal, NotRequired

import numpy as np
from pydantic import Field, with_config
from typing_extensions import TypedDict

from memplan.core import fields
from memplan.core.bound import Status
from memplan.core.checked import checked, checked_rows
from memplan.core.errors import MemplanError
from memplan.core.fields import Id, Integer, Schema, Size, Time, Whole
from memplan.core.limits import MAX_BANKS, MAX_TIME, check_buffer_count
from memplan.core.options import ObjectiveKind, check_options
from memplan.core.plan import Placement, Plan
from memplan.core.problem import NONE
from memplan.core.result import BankUse
from memplan.core.verdict import Verdict
from memplan.io.columns import Columns
from memplan.io.csv_table import CsvTable
from memplan.io.problem_json import CLOSED
from memplan.io.text import check_schema, outline

UNNAMED = ""
"""Stands for the bank of a placement that names none. It is valid if there is only one bank."""

_OFFSET = Whole()  # a negative offset is for the verifier to report
_NO_OFFSET = _OFFSET.low - 1
_CODES = {"id": "BufferId", "bank": "BankId", "bytes": "BufferSize"}

Total = Annotated[int, Whole(0, 2**160)]


@with_config(CLOSED)
class PlacementRow(TypedDict):
    """Where one buffer goes. `last` is before `first` if the buffer is never live."""

    id: Id
    bank: NotRequired[Id | None]
    offset: Integer
    bytes: NotRequired[Size | None]
    first: NotRequired[Time | None]
    last: NotRequired[Annotated[int, Whole(-1, MAX_TIME)] | None]


@with_config(CLOSED)
class BankUseRow(TypedDict):
    id: Id
    capacity: NotRequired[Size | None]
    peak: NotRequired[Total | None]
    traffic: NotRequired[Total | None]


@with_config(CLOSED)
class ObjectiveRow(TypedDict):
    """What was minimised, as lists compared from the left."""

    kind: NotRequired[ObjectiveKind | None]
    value: NotRequired[list[Total] | None]
    bound: NotRequired[list[Total] | None]


@with_config(CLOSED)
class LargestRow(TypedDict):
    """The greatest value of a dimension that fits, and the status at one more."""

    dim: str
    value: NotRequired[Size | None]
    next: NotRequired[Status | Literal["error"] | None]


@with_config(CLOSED)
class ResultDocument(TypedDict):
    """The result of a solve. Beside its input, a plan needs only its placements."""

    schema: NotRequired[Schema | None]
    status: NotRequired[Status | None]
    peak: NotRequired[Total | None]
    lower_bound: NotRequired[Total | None]
    objective: NotRequired[ObjectiveRow | None]
    found_by: NotRequired[str | None]
    proved_by: NotRequired[str | None]
    largest: NotRequired[LargestRow | None]
    reason: NotRequired[str | None]
    notes: NotRequired[list[str] | None]
    details: NotRequired[dict[str, Any] | None]
    options: NotRequired[dict[str, Any] | None]
    banks: NotRequired[Annotated[list[BankUseRow], Field(fail_fast=True)] | None]
    placements: list[PlacementRow]
    order: NotRequired[Annotated[list[Id], Field(fail_fast=True)] | None]
    stats: NotRequired[dict[str, Any] | None]


@dataclass(frozen=True)
class PlanFile:
    """A plan, and the figures that its file states. Nothing has checked that they are true."""

    plan: Plan
    status: Status | None = None
    peak: int | None = None
    lower_bound: int | None = None
    banks: tuple[BankUse, ...] = ()
    objective: ObjectiveRow = field(default_factory=ObjectiveRow)
    details: Mapping[str, Any] = field(default_factory=dict)

    @property
    def verdict(self) -> Verdict | None:
        return Verdict.from_details(self.details)


@dataclass
class _Placements:
    place: str
    banks: dict[str, int] = field(default_factory=dict)
    ids: list[str] = field(default_factory=list)
    columns: Columns = field(default_factory=Columns)

    def add(self, ids: Iterable[str], banks: Iterable[str], **columns: Any) -> None:
        self.ids += ids
        index = self.banks
        self.columns.extend(bank=[index.setdefault(bank, len(index)) for bank in banks], **columns)
        if len(index) > MAX_BANKS:
            raise MemplanError("BankCount", f"{self.place}: more than {MAX_BANKS} banks")

    def plan(self) -> Plan:
        names = ("bank", "offset", "size", "lower", "upper")
        bank, offset, size, lower, upper = (self.columns[name] for name in names)
        return Plan(self.ids, tuple(self.banks), bank, offset, size, lower, upper)


def not_a_plan(code: str, place: str, what: str) -> MemplanError:
    advice = f"make one with `memplan solve {shlex.quote(place)} -o plan.json`"
    return MemplanError(code, f"{place}: this is {what}, where a plan is needed; {advice}")


def read_plan_document(document: Mapping[str, Any], place: str) -> PlanFile:
    check_schema(document, place)
    if "placements" not in document and document.keys() & {"buffers", "tensors", "graph"}:
        raise not_a_plan("Schema", place, "an input")
    head = checked(ResultDocument, outline(document, "placements"), place)
    check_buffer_count(len(document["placements"]), place)
    banks = tuple(
        BankUse(bank["id"], bank.get("capacity"), bank.get("peak"))
        for bank in head.get("banks") or ()
    )
    placements = _Placements(place)
    for bank in banks:
        placements.banks.setdefault(bank.id, len(placements.banks))
    for rows in checked_rows(PlacementRow, document["placements"], place, "placements", _CODES):
        placements.add(
            [row["id"] for row in rows],
            [row.get("bank") or UNNAMED for row in rows],
            offset=[row["offset"] for row in rows],
            size=[NONE if (size := row.get("bytes")) is None else size for row in rows],
            lower=[NONE if (first := row.get("first")) is None else first for row in rows],
            upper=[NONE if (last := row.get("last")) is None else last + 1 for row in rows],
        )
    order = head.get("order")
    plan = replace(
        placements.plan(),
        order=None if order is None else tuple(order),
        options=check_options(head.get("options") or {}, f"{place}: options").shaping(),
    )
    stated = (head.get("status"), head.get("peak"), head.get("lower_bound"))
    return PlanFile(plan, *stated, banks, head.get("objective") or {}, head.get("details") or {})


def read_offsets(offsets: Mapping[str, Any]) -> PlanFile:
    rows = []
    for name, where in offsets.items():
        if isinstance(where, Placement):
            where = (where.bank, where.offset)
        bank, offset = where if isinstance(where, tuple) and len(where) == 2 else (None, where)
        rows.append({"id": name, "bank": bank, "offset": offset})
    return read_plan_document({"placements": rows}, "plan")


def read_plan_csv(data: bytes, place: str) -> PlanFile:
    table = CsvTable(data, place, ("id", "offset"))
    placements = _Placements(place)
    for rows in table:
        offset = rows.integers("offset", _OFFSET, "Schema", empty=_NO_OFFSET)
        placed = offset != _NO_OFFSET
        upper = rows.integers("upper", fields.TIME, "Lifetime", empty=NONE)
        banks = rows.text(table.index["bank"]) if "bank" in table.index else [UNNAMED] * len(placed)
        placements.add(
            compress(rows.text(table.index["id"]), placed.tolist()),
            compress(banks, placed.tolist()),
            offset=offset[placed],
            size=rows.integers("size", fields.SIZE, "BufferSize", empty=NONE)[placed],
            lower=rows.integers("lower", fields.TIME, "Lifetime", empty=NONE)[placed],
            upper=np.where(upper == NONE, NONE, upper + int(table.inclusive))[placed],
        )
    return PlanFile(placements.plan())
