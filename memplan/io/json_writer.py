"""Writes results and problems as JSON, one item a line, without holding the whole text."""

from __future__ import annotations

import json
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from dataclasses import asdict
from json.encoder import encode_basestring as quoted
from typing import Any

import numpy as np

from memplan.core.fields import SCHEMA
from memplan.core.plan import Plan
from memplan.core.problem import ALL_BANKS, ARENA, NONE, Bank, Ints, Problem
from memplan.core.result import Result
from memplan.core.rules import stated_rules
from memplan.io.columns import Piece, chunks, divided_rows, traffic_columns

_dumps = json.JSONEncoder(ensure_ascii=False, allow_nan=False).encode


def document_chunks(document: Mapping[str, Any]) -> Iterator[bytes]:
    """Encode a JSON object. An iterator in it becomes a list, and yields batches of JSON text."""
    opening = "{"
    for key, value in document.items():
        yield f"{opening}\n {quoted(key)}: ".encode()
        opening = ","
        if isinstance(value, list) and value and isinstance(value[0], dict):
            yield from _list_chunks(list(map(_dumps, value[part])) for part in chunks(len(value)))
        elif isinstance(value, Iterator):
            yield from _list_chunks(value)
        else:
            yield _dumps(value).encode()
    yield b"\n}\n"


def _list_chunks(batches: Iterable[Sequence[str]]) -> Iterator[bytes]:
    opening = "["
    for batch in batches:
        yield (f"{opening}\n  " + ",\n  ".join(batch)).encode()
        opening = ","
    yield b"[]" if opening == "[" else b"\n ]"


def result_chunks(result: Result, *, stats: bool = False) -> Iterator[bytes]:
    optional = {
        "largest": result.largest and asdict(result.largest),
        "reason": result.reason,
        "notes": result.notes,
        "details": dict(result.details),
    }
    document = {
        "schema": SCHEMA,
        "status": result.status,
        "peak": result.peak,
        "lower_bound": result.lower_bound,
        "objective": asdict(result.objective),
        "found_by": result.found_by,
        "proved_by": result.proved_by,
        **{key: value for key, value in optional.items() if value},
        "options": dict(result.options),
        "banks": [
            {
                key: value
                for key, value in asdict(bank).items()
                if key != "traffic" or value is not None
            }
            for bank in result.banks
        ],
        "placements": _placements(result.plan),
    }
    if result.order is not None:
        document["order"] = result.order
    if stats:
        document["stats"] = asdict(result.stats)
    return document_chunks(document)


def result_json(result: Result, stats: bool = False) -> bytes:
    return b"".join(result_chunks(result, stats=stats))


def _placements(plan: Plan) -> Iterator[list[str]]:
    banks = list(map(quoted, plan.bank_ids))
    columns = (plan.bank, plan.offset, plan.size, plan.lower, plan.upper - 1)
    for part in chunks(len(plan)):
        rows = zip(
            map(quoted, plan.ids[part]), *(each[part].tolist() for each in columns), strict=True
        )
        yield [
            f'{{"id": {name}, "bank": {banks[bank]}, "offset": {offset}, "bytes": {size},'
            f' "first": {first}, "last": {last}}}'
            for name, bank, offset, size, first, last in rows
        ]


def bank_rows(banks: Sequence[Bank]) -> list[dict[str, Any]]:
    defaults = asdict(ARENA) | {"id": None}
    return [
        {key: value for key, value in asdict(bank).items() if value != defaults[key]}
        for bank in banks
    ]


def problem_chunks(problem: Problem, place: str) -> Iterator[bytes]:
    document: dict[str, Any] = {"schema": SCHEMA}
    if problem.banks[0] is not ARENA or len(problem.banks) > 1:
        document["banks"] = bank_rows(problem.banks)
    traffic = traffic_columns(problem, place)
    rules = stated_rules(problem.rules, problem.ids, problem.size)
    document["buffers"] = (_buffers(problem, traffic, rules, part) for part in chunks(len(problem)))
    return document_chunks(document)


def _buffers(
    problem: Problem,
    traffic: Mapping[str, Ints],
    rules: Mapping[int, Mapping[str, Any]],
    part: slice,
) -> list[str]:
    lower, upper = problem.lower[part], problem.upper[part]
    columns = (problem.size[part], lower, np.maximum(upper - 1, lower))
    rows = zip(map(quoted, problem.ids[part]), *(each.tolist() for each in columns), strict=True)
    lines = [
        f'{{"id": {name}, "bytes": {size}, "first": {first}, "last": {last}'
        for name, size, first, last in rows
    ]
    banks = [quoted(bank.id) for bank in problem.banks]
    hinted = (problem.hint_offset[part] != NONE) & (len(banks) > 1)

    def allowed(mask: int) -> str:
        return f"[{', '.join(bank for at, bank in enumerate(banks) if mask >> at & 1)}]"

    optional: list[tuple[str, Any, Any, Callable[[int], str]]] = [
        ("alignment", problem.alignment[part], 1, str),
        ("banks", problem.allowed[part], ALL_BANKS, allowed),
        ("fixed_bank", problem.fixed_bank[part], NONE, banks.__getitem__),
        ("fixed_offset", problem.fixed_offset[part], NONE, str),
        ("hint_bank", np.where(hinted, problem.hint_bank[part], NONE), NONE, banks.__getitem__),
        ("hint_offset", problem.hint_offset[part], NONE, str),
        *((name, column[part], NONE, str) for name, column in traffic.items()),
    ]
    for key, column, default, show in optional:
        differing = np.flatnonzero(column != default)
        for at, value in zip(differing.tolist(), column[differing].tolist(), strict=True):
            lines[at] += f', "{key}": {show(value)}'
    for at in range(len(lines) if rules else 0):
        if stated := rules.get(part.start + at):
            lines[at] += f", {_dumps(stated)[1:-1]}"
    # An inclusive lifetime cannot be empty, so a buffer that is never live gets no pieces.
    divided: dict[int, list[Piece]] = {at: [] for at in np.flatnonzero(lower == upper).tolist()}
    divided.update((row - part.start, pieces) for row, pieces in divided_rows(problem, part))
    for at, pieces in divided.items():
        listed = ", ".join(
            f'{{"first": {start}, "last": {end - 1}, "offset": {offset}, "bytes": {size}}}'
            for start, end, offset, size in pieces
            if start < end
        )
        lines[at] += f', "pieces": [{listed}]'
    return [f"{line}}}" for line in lines]
