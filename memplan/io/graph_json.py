"""Reads and writes a graph in JSON."""

from __future__ import annotations

import re
from collections.abc import Mapping, Sequence
from dataclasses import fields
from functools import cache
from itertools import chain, islice, repeat
from typing import Annotated, Any, NotRequired, get_args, get_origin, get_type_hints

from pydantic import (
    Field,
    PlainValidator,
    StrictBool,
    StrictStr,
    TypeAdapter,
    ValidationError,
    with_config,
)
from typing_extensions import TypedDict

from memplan.core.checked import checked, checked_rows
from memplan.core.fields import SCHEMA, Accesses, Alignment, Count, Id, Schema, Size, Whole
from memplan.core.limits import MAX_SIZE
from memplan.core.options import Options
from memplan.core.problem import ARENA
from memplan.core.rules import RULE_KEYS, Boundary
from memplan.graph import Graph, check_dim_names, check_structure, open_dimensions
from memplan.graph.alias_kinds import ALIAS_KINDS
from memplan.graph.columns import defaults, instances
from memplan.graph.editing.attributes import plain_attributes
from memplan.graph.editing.bulk import checked_graph
from memplan.graph.editing.graph import graph_rules
from memplan.graph.editing.store import check_count
from memplan.graph.items import ALIAS_LISTS, Alias, Step, Tensor
from memplan.io.json_writer import bank_rows
from memplan.io.problem_json import CLOSED, BankRow, read_banks
from memplan.io.text import check_schema, outline

_TENSOR_CODES = {
    "id": "TensorId",
    "bytes": "BufferSize",
    "shape": "BufferSize",
    "strides": "BufferSize",
    "alignment": "Alignment",
    "banks": "AllowedBanks",
    "fixed_bank": "AllowedBanks",
    "fixed_offset": "FixedOffset",
    "accesses": "Accesses",
    **dict.fromkeys(RULE_KEYS, "Rule"),
}
_STEP_CODES = {"id": "StepId", "offset": "Alias", "lead": "Alias"}
_LIKE_A_NUMBER = re.compile(r"\s*[-+]?[\d.,\s]*(e[-+]?\d+)?\s*", re.IGNORECASE)
_WHOLE = Whole(0)


def _dimension(value: object) -> int | str:
    if type(value) is int and 0 <= value <= MAX_SIZE:
        return value
    if isinstance(value, str) and not (_LIKE_A_NUMBER.fullmatch(value) and value[:1] not in "eE"):
        return value
    if value is None or value == -1:
        raise ValueError("is no dimension; give an unknown one a name, and bind it with --dim")
    return _WHOLE.convert(value)


def _value(value: object) -> float:
    if isinstance(value, float) and 0 <= value <= MAX_SIZE:
        return value
    return Whole(0, MAX_SIZE).convert(value)


_Dimension = Annotated[int | str, PlainValidator(_dimension, json_schema_input_type=int | str)]
_Value = Annotated[float, PlainValidator(_value, json_schema_input_type=float | str)]
_FAIL_FAST = Field(fail_fast=True)
_Ids = Annotated[tuple[StrictStr, ...], _FAIL_FAST]


@with_config(CLOSED)
class TensorRow(TypedDict):
    """Its size is `bytes`, or else follows from `shape`, `dtype` and `strides`."""

    id: Id
    bytes: NotRequired[Size | None]
    shape: NotRequired[Annotated[tuple[_Dimension, ...], _FAIL_FAST] | None]
    dtype: NotRequired[StrictStr | None]
    strides: NotRequired[Annotated[tuple[Count, ...], _FAIL_FAST] | None]
    source: NotRequired[StrictBool | None]
    retain: NotRequired[StrictBool | None]
    constant: NotRequired[StrictBool | None]
    alignment: NotRequired[Alignment | None]
    banks: NotRequired[_Ids | None]
    fixed_bank: NotRequired[Id | None]
    fixed_offset: NotRequired[Size | None]
    accesses: NotRequired[Accesses | None]
    same_bank: NotRequired[_Ids | None]
    other_bank: NotRequired[_Ids | None]
    same_offset: NotRequired[_Ids | None]
    apart: NotRequired[_Ids | None]
    boundary: NotRequired[Boundary | None]


@with_config(CLOSED)
class InPlaceRow(TypedDict):
    """An output that may start where an input starts."""

    output: Id
    input: Id


@with_config(CLOSED)
class WindowRow(InPlaceRow):
    """A view of an input, or a part of an output, from `offset` on."""

    offset: NotRequired[Size | None]


@with_config(CLOSED)
class OverlapRow(InPlaceRow):
    """An output that may start `lead` bytes or more below the start of an input."""

    lead: Size


@with_config(CLOSED)
class StepRow(TypedDict):
    """One operation. Its inputs, outputs and scratch are all live together."""

    id: Id
    op: NotRequired[StrictStr | None]
    inputs: NotRequired[_Ids | None]
    outputs: NotRequired[_Ids | None]
    scratch: NotRequired[_Ids | None]
    attributes: NotRequired[dict[StrictStr, Any] | None]
    value: NotRequired[_Value | None]
    after: NotRequired[_Ids | None]
    updates: NotRequired[_Ids | None]
    views: NotRequired[Annotated[list[WindowRow], _FAIL_FAST] | None]
    in_place: NotRequired[Annotated[list[InPlaceRow], _FAIL_FAST] | None]
    parts: NotRequired[Annotated[list[WindowRow], _FAIL_FAST] | None]
    overlaps: NotRequired[Annotated[list[OverlapRow], _FAIL_FAST] | None]


@with_config(CLOSED)
class GraphDocument(TypedDict):
    """Tensors, and the steps that read and write them, in the order in which they run."""

    schema: NotRequired[Schema | None]
    banks: NotRequired[list[BankRow] | None]
    tensors: list[TensorRow]
    steps: list[StepRow]


def read_graph(document: Mapping[str, Any], place: str, options: Options) -> Graph:
    check_schema(document, place)
    graph = _read_graph(document, place)
    if options.dim:
        check_dim_names(options, open_dimensions(graph), place)
    return graph


def _read_graph(document: Mapping[str, Any], place: str) -> Graph:
    """The order of the steps is not checked here, as `reorder` may yet replace it."""
    checked(GraphDocument, outline(document, "banks", "tensors", "steps"), place)
    for key in ("tensors", "steps"):
        check_count(len(document[key]), key, place=place)
    banks = read_banks(document.get("banks"), place)
    tensors = _columns(TensorRow, document["tensors"], place, "tensors", _TENSOR_CODES)
    steps = _columns(StepRow, document["steps"], place, "steps", _STEP_CODES)
    for key in steps.keys() & set(ALIAS_LISTS):
        rows = chain.from_iterable(filter(None, steps[key]))
        aliases = iter(instances(Alias, map(_without_nulls, rows)))
        steps[key] = [tuple(islice(aliases, len(each))) if each else () for each in steps[key]]
    return checked_graph(_with_defaults(Tensor, tensors), _with_defaults(Step, steps), banks, place)


def _columns(
    kind: Any, rows: Sequence[Any], place: str, key: str, codes: Mapping[str, str]
) -> dict[str, list[Any]]:
    """The checked values under each key that some row has. None stands for a missing one."""
    try:
        return {
            name: _column_type(kind, name).validate_python(list(map(dict.get, rows, repeat(name))))
            for name in sorted({"id"}.union(*map(dict.keys, rows)))
        }
    except (KeyError, TypeError, ValidationError):
        # Row by row is slower, but names the first fault, and turns any mapping into a dict.
        plain = list(chain.from_iterable(checked_rows(kind, rows, place, key, codes)))
        names = {"id"}.union(*plain)
        return {name: [row.get(name) for row in plain] for name in names}


@cache
def _column_type(kind: Any, key: str) -> TypeAdapter[list[Any]]:
    hint = _hints(kind)[key]
    value = get_args(hint)[0] if get_origin(hint) is NotRequired else hint
    column: Any = Annotated[list[value], _FAIL_FAST]  # type: ignore[valid-type]
    return TypeAdapter(column)


@cache
def _hints(kind: Any) -> dict[str, Any]:
    return get_type_hints(kind, include_extras=True)


def _with_defaults(kind: type[Any], columns: dict[str, list[Any]]) -> dict[str, list[Any]]:
    for key, values in columns.items():
        if None in values and next(default := defaults(kind, key)) is not None:
            columns[key] = [next(default) if each is None else each for each in values]
    return columns


def _without_nulls(row: dict[str, Any]) -> dict[str, Any]:
    if None in row.values():
        return {key: value for key, value in row.items() if value is not None}
    return row


_TENSOR_DEFAULTS = {each.name: each.default for each in fields(Tensor)}
_STEP_DEFAULTS = {key: getattr(Step(""), key) for key in StepRow.__annotations__}


def graph_document(graph: Graph) -> dict[str, Any]:
    """The graph as JSON values, less what is the default. One that would not load is refused."""
    check_structure(graph)
    graph_rules(graph)  # raises if one names no tensor
    document: dict[str, Any] = {"schema": SCHEMA}
    if graph.banks[0] is not ARENA or len(graph.banks) > 1:
        document["banks"] = bank_rows(graph.banks)
    document["tensors"] = [_row(tensor, _TENSOR_DEFAULTS) for tensor in graph.tensors.values()]
    document["steps"] = [_step_row(step) for step in graph.steps.values()]
    return document


def _row(item: Tensor | Step | Alias, usual: Mapping[str, Any]) -> dict[str, Any]:
    return {
        key: list(value) if type(value) is tuple else value
        for key, default in usual.items()
        if (value := getattr(item, key)) != default
    }


def _step_row(step: Step) -> dict[str, Any]:
    row = _row(step, _STEP_DEFAULTS)
    row.setdefault("inputs", [])
    row.setdefault("outputs", [])
    if "attributes" in row:
        row["attributes"] = plain_attributes(step)
    for kind in ALIAS_KINDS:
        if kind.key in row:
            lead = None if kind.distance == "lead" else 0  # a file must state even a lead of 0
            usual = {"output": None, "input": None, "offset": 0, "lead": lead}
            row[kind.key] = [_row(alias, usual) for alias in row[kind.key]]
    return row
