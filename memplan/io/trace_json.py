"""Reads a trace: buffers, and the events that give them their lifetimes."""

from __future__ import annotations

from collections.abc import Mapping
from itertools import chain
from typing import Annotated, Any, Literal, NotRequired

import numpy as np
from pydantic import BeforeValidator, with_config
from typing_extensions import TypedDict

from memplan.core.checked import checked, checked_rows
from memplan.core.errors import MemplanError
from memplan.core.fields import Id, Integer, Schema, Time
from memplan.core.limits import MAX_REFERENCES
from memplan.core.options import Options
from memplan.core.problem import NONE, Problem
from memplan.core.units import quote
from memplan.io.problem_json import CLOSED, BankRow, BufferRows, UntimedRow
from memplan.io.text import check_schema, outline

_CODES = {"step": "TraceTime", "op": "TraceOperation", "buffer": "TraceBuffer"}


def _any_case(op: object) -> object:
    return op.strip().lower() if isinstance(op, str) else op


@with_config(CLOSED)
class TracedRow(UntimedRow):
    """A buffer. The events replace its `first` and `last`."""

    first: NotRequired[Integer | None]
    last: NotRequired[Integer | None]


@with_config(CLOSED)
class EventRow(TypedDict):
    """A buffer lives from its one `begin` to its one `end`, inclusive."""

    step: Time
    op: Annotated[Literal["begin", "read", "write", "end"], BeforeValidator(_any_case)]
    buffer: Id


@with_config(CLOSED)
class TraceDocument(TypedDict):
    """Buffers, and what happens to them in step order."""

    schema: NotRequired[Schema | None]
    banks: NotRequired[list[BankRow] | None]
    buffers: list[TracedRow]
    events: list[EventRow]


def read_trace(document: Mapping[str, Any], place: str, options: Options) -> Problem:
    check_schema(document, place)
    checked(TraceDocument, outline(document, "banks", "buffers", "events"), place)
    if len(document["events"]) > MAX_REFERENCES:
        raise MemplanError("TraceLimit", f"{place}: more than {MAX_REFERENCES:,} events")
    buffers = BufferRows(document, place, options)
    rows: dict[str, int] = {}
    for chunk in buffers.read(TracedRow):
        for buffer in chunk:
            if buffer["id"] in rows:
                raise buffers.error(len(rows), "BufferId", "the id is used twice")
            rows[buffer["id"]] = len(rows)
    first, last, uses = _play(document["events"], rows, place)
    if NONE in first:
        raise buffers.error(first.index(NONE), "TraceCoverage", "no event begins this buffer")
    if NONE in last:
        raise buffers.error(last.index(NONE), "TraceIncomplete", "it begins but never ends")
    lower, end, accesses = (np.array(each, dtype=np.int64) for each in (first, last, uses))
    return buffers.problem(lower, end + 1, accesses)


def _play(events: list[Any], rows: Mapping[str, int], place: str) -> tuple[list[int], ...]:
    """Return each buffer's first and last step, or NONE, and its count of reads and writes."""
    first, last, uses = [NONE] * len(rows), [NONE] * len(rows), [0] * len(rows)
    now = 0

    def error(code: str, complaint: str) -> MemplanError:
        return MemplanError(code, f"{place}: events[{index}] (buffer {quote(name)}): {complaint}")

    checked_events = chain.from_iterable(checked_rows(EventRow, events, place, "events", _CODES))
    for index, event in enumerate(checked_events):  # noqa: B007
        step, op, name = event["step"], event["op"], event["buffer"]
        if step < now:
            raise error("TraceOrder", f"step {step} comes after step {now}")
        now = step
        row = rows.get(name)
        if row is None:
            raise error("TraceBuffer", "no buffer has this id")
        if last[row] != NONE:
            raise error("TraceLifecycle", f"{op} after its end at step {last[row]}")
        if op == "begin":
            if first[row] != NONE:
                raise error("TraceLifecycle", f"it already began at step {first[row]}")
            first[row] = step
        elif first[row] == NONE:
            raise error("TraceLifecycle", f"{op} before its begin")
        elif op == "end":
            last[row] = step
        else:
            uses[row] += 1
    return first, last, uses
