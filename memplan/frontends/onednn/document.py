"""Reads the operators and logical tensors of a oneDNN Graph file, and ignores other keys."""

from __future__ import annotations

from collections import Counter
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Annotated, Any, Literal, NotRequired

from pydantic import Field, StrictStr
from typing_extensions import TypedDict

from memplan.core.checked import checked, checked_rows
from memplan.core.errors import MemplanError
from memplan.core.fields import Id, Whole
from memplan.graph.editing.store import check_count, free_id
from memplan.graph.items import Step
from memplan.graph.sizes import dtype_bits, known_dtype
from memplan.io.text import outline

_UNKNOWN = -(2**63)
_OLD_UNKNOWN = -1
_CODES = {"id": "TensorId", "shape": "BufferSize", "stride": "BufferSize"}

Dimensions = tuple[int | None, ...]
_Numbers = Annotated[list[Annotated[int, Whole(_UNKNOWN)]], Field(fail_fast=True)]


class _LogicalTensorRow(TypedDict):
    id: Annotated[int, Whole(0, 2**64 - 1)]
    dtype: StrictStr
    shape: _Numbers
    stride: NotRequired[_Numbers | None]
    layout_type: NotRequired[Literal["strided", "undef", "any", "opaque"] | None]
    property_type: NotRequired[StrictStr | None]


class _AttributeRow(TypedDict):
    value: Any


class _OperatorRow(TypedDict):
    kind: Id
    name: NotRequired[StrictStr | None]
    attrs: NotRequired[dict[str, _AttributeRow] | None]
    inputs: NotRequired[Annotated[list[_LogicalTensorRow], Field(fail_fast=True)] | None]
    outputs: NotRequired[Annotated[list[_LogicalTensorRow], Field(fail_fast=True)] | None]


class _Document(TypedDict):
    graph: list[Any]


@dataclass
class LogicalTensor:
    """Gathers what the uses of one tensor state. A field that none of them states is `None`."""

    dtype: str | None = None
    shape: Dimensions | None = None
    stride: Dimensions | None = None
    layout_type: str | None = None
    property_type: str | None = None
    free_layout: bool = False  # some use says `any`

    @property
    def may_be_padded(self) -> bool:
        """Whether oneDNN chooses its layout, so that its shape does not give its size."""
        return self.layout_type == "opaque" or (self.free_layout and self.layout_type is None)

    def learn(self, key: str, value: Any) -> bool:
        """Merge a stated value into the field `key`. Return False if they contradict each other."""
        known = getattr(self, key)
        if isinstance(known, tuple) and value is not None and len(known) == len(value):
            pairs = list(zip(known, value, strict=True))
            known = tuple(new if old is None else old for old, new in pairs)
            value = tuple(old if new is None else new for old, new in pairs)
        if known is not None and value is not None and known != value:
            return False
        setattr(self, key, known if value is None else value)
        return True


def read_document(
    document: Mapping[str, Any], place: str
) -> tuple[dict[str, LogicalTensor], list[Step]]:
    checked(_Document, outline(document, "graph"), place)
    check_count(len(document["graph"]), "steps", place=place)
    chunks = checked_rows(_OperatorRow, document["graph"], place, "graph", _CODES)
    operators = [operator for chunk in chunks for operator in chunk]
    tensors: dict[str, LogicalTensor] = {}
    steps = []
    for index, (operator, step_id) in enumerate(zip(operators, _ids(operators), strict=True)):
        ports = {"inputs": operator.get("inputs") or [], "outputs": operator.get("outputs") or []}
        for side, rows in ports.items():
            for port, row in enumerate(rows):
                where = f"{place}: graph[{index}].{side}[{port}]: tensor '{row['id']}'"
                _learn_use(tensors.setdefault(str(row["id"]), LogicalTensor()), row, where)
        inputs, outputs = (tuple(str(row["id"]) for row in rows) for rows in ports.values())
        attributes = {key: row["value"] for key, row in (operator.get("attrs") or {}).items()}
        steps.append(Step(step_id, inputs, outputs, op=operator["kind"], attributes=attributes))
    return tensors, steps


def _ids(operators: Sequence[_OperatorRow]) -> list[str]:
    uses = Counter(operator.get("name") or "" for operator in operators)
    return [
        name
        if (name := operator.get("name")) and uses[name] == 1
        else free_id(f"{operator['kind']}#0.{index}", uses)
        for index, operator in enumerate(operators)
    ]


def _learn_use(tensor: LogicalTensor, row: _LogicalTensorRow, where: str) -> None:
    if row["dtype"] != "undef":
        dtype_bits(row["dtype"], where)
    layout, role = row.get("layout_type"), row.get("property_type")
    tensor.free_layout |= layout == "any"
    stated = {
        "dtype": known_dtype(row["dtype"]),
        "shape": _dimensions(row["shape"], "shape", where),
        "stride": _dimensions(row.get("stride") or None, "stride", where),
        "layout_type": None if layout in ("undef", "any") else layout,
        "property_type": None if role == "undef" else role,
    }
    for key, value in stated.items():
        if not tensor.learn(key, value):
            now, before = (show(each) for each in (value, getattr(tensor, key)))
            fault = f"has the {key} {now} here, but {before} in an earlier use"
            raise MemplanError("TensorId", f"{where} {fault}")


def _dimensions(numbers: list[int] | None, key: str, where: str) -> Dimensions | None:
    if numbers is None or numbers in ([_UNKNOWN], [_OLD_UNKNOWN]):
        return None
    if any(_UNKNOWN < number < _OLD_UNKNOWN for number in numbers):
        raise MemplanError("BufferSize", f"{where} has a negative number in its {key} {numbers}")
    return tuple(None if number < 0 else number for number in numbers)


def show(value: object) -> str:
    if isinstance(value, tuple):
        return f"[{', '.join('?' if each is None else str(each) for each in value)}]"
    return repr(value)
