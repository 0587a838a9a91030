"""Writing a model whose main subgraph has been rewritten.

As in `patch`, the old bytes stay behind a new root table. New tables point into them for weights,
quantization and options, so a copy of an operator takes about a hundred bytes.
"""

from __future__ import annotations

import struct
from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np
import tflite

from memplan.tflite.file.patch import behind_new_root, vector_of
from memplan.tflite.file.records import ABSENT, PLAN_METADATA, OperatorRecord
from memplan.tflite.file.tables import field
from memplan.tflite.shrink.rewrites.draft import NEW, ModelDraft
from memplan.tflite.shrink.rewrites.simplify import used_tensors

# Each field of a table that is copied: `o` for an offset, or else its type as `struct` spells it.
_SUBGRAPH = "oooooi"
_OPERATOR = "IooBoobooQQBoi"
_SIGNATURE = "ooooI"
_TENSOR_MAP = "oI"
_CONVOLUTION_OPTIONS = {"CONV_2D": "biibiib", "DEPTHWISE_CONV_2D": "biiibii"}
_SCALARS = {"b": "Int8", "B": "Uint8", "i": "Int32", "I": "Uint32", "Q": "Uint64"}
# The first version of each new operator that takes a type.
_VERSIONS = {("GATHER", "int8"): 2, ("STRIDED_SLICE", "int16"): 7}
_VERSIONS |= {("SLICE", "int8"): 2, ("SLICE", "int16"): 4}
_VERSIONS |= {("CONCATENATION", "int8"): 2, ("CONCATENATION", "int16"): 3}
_NEW_OPTIONS = {
    "CONCATENATION": tflite.BuiltinOptions.ConcatenationOptions,
    "GATHER": tflite.BuiltinOptions.GatherOptions,
    "STRIDED_SLICE": tflite.BuiltinOptions.StridedSliceOptions,
}


def write_draft(draft: ModelDraft) -> bytes:
    """Return the rewritten model, with no plan and without the tensors that nothing uses."""
    model, tensors = draft.model, written_tensors(draft)
    constants = (draft.tensors[index].data for index in tensors if index >= len(model.tensors))
    first = tflite.Model.GetRootAs(model.data).BuffersLength()
    buffers = dict(enumerate(dict.fromkeys(bytes(data) for data in constants if data), first))
    return behind_new_root(
        model,
        bytearray(model.data),
        buffers=buffers,
        new_tables=lambda builder: _DraftWriter(draft, builder, buffers).root_fields(),
    )


class _DraftWriter:
    """A builder counts back from its own end, so it knows position p of the old bytes as -p."""

    def __init__(self, draft: ModelDraft, builder: Any, buffers: Mapping[int, bytes]) -> None:
        self._draft, self._model, self._builder = draft, draft.model, builder
        self._root = root = tflite.Model.GetRootAs(draft.model.data)
        self._main = root.Subgraphs(0)
        self._buffers = {data: number for number, data in buffers.items()}
        self._codes = _old(root.OperatorCodes, range(root.OperatorCodesLength()))
        self._tensors = written_tensors(draft)
        self._numbers = {tensor: at for at, tensor in enumerate(self._tensors)} | {ABSENT: ABSENT}
        self._shared: dict[object, int] = {}  # equal parts are written once

    def root_fields(self) -> dict[int, int]:
        """Write the operators' codes, the subgraphs, the metadata and the signatures."""
        root, main, builder = self._root, self._model.subgraphs[0], self._builder
        changes = {
            0: vector_of(builder, [self._tensor(index) for index in self._tensors]),
            1: self._references(main.inputs),
            2: self._references(main.outputs),
            3: vector_of(builder, [self._operator(each) for each in self._draft.operators]),
        }
        subgraphs = [
            self._table(_SUBGRAPH, changes, self._main),
            *_old(root.Subgraphs, range(1, root.SubgraphsLength())),
        ]
        others = [at for at, name in enumerate(self._model.metadata) if name != PLAN_METADATA]
        count = range(root.SignatureDefsLength())
        signatures = [self._signature(root.SignatureDefs(at)) for at in count]
        lists = {1: self._codes, 2: subgraphs, 6: _old(root.Metadata, others), 7: signatures}
        return {number: vector_of(builder, tables) for number, tables in lists.items()}

    def _tensor(self, index: int) -> int:
        if index < len(self._model.tensors):
            return _old(self._main.Tensors, [index])[0]
        record = self._draft.tensors[index]
        fields = {
            0: self._integers(record.shape),
            1: getattr(tflite.TensorType, record.dtype.upper()),
        }
        if record.stored_bytes:
            fields[2] = self._buffers[bytes(record.data)]
        if (origin := self._draft.origins.get(index)) is not None:
            if not record.stored_bytes:
                fields[3] = self._builder.CreateSharedString(self._band_name(origin))
            if table := self._main.Tensors(origin).Quantization():
                fields[4] = -table._tab.Pos
        # Tensors that differ only in their number are one table.
        if (key := ("tensor", *fields.items())) not in self._shared:
            self._shared[key] = self._table("obIoo", fields)
        return self._shared[key]

    def _band_name(self, origin: int) -> str:
        """The bands of a tensor are named after it or, if it has no name, after its operator."""
        name = self._model.tensors[origin].id
        if name.startswith("#"):
            operators = self._model.subgraphs[0].operators
            name = next((each.id for each in operators if origin in each.outputs), "input")
        # A converter joins the names of all the layers that it fused, and each byte is flash.
        return f"{name.partition(';')[0]} band"

    def _operator(self, operator: OperatorRecord) -> int:
        ports = (*operator.inputs, *operator.outputs, *operator.intermediates)
        old = tflite.Operator()
        if operator.position != NEW:
            old.Init(self._model.data, operator.position)
            if _same_ports(operator, old) and all(self._numbers[at] == at for at in ports):
                return -operator.position
        fields = {1: self._references(operator.inputs), 2: self._references(operator.outputs)}
        if operator.position == NEW:
            fields[0] = self._code(operator.name, self._draft.tensors[operator.outputs[0]].dtype)
            if operator.name in _NEW_OPTIONS:
                fields[3] = _NEW_OPTIONS[operator.name]
                fields[4] = self._options("i", operator.options.get("axis", 0))
            return self._table(_OPERATOR, fields)
        if operator.intermediates:
            fields[8] = self._references(operator.intermediates)
        kinds = None if operator.custom else _CONVOLUTION_OPTIONS.get(operator.name)
        if kinds and "padding" in operator.options:
            fields[4] = self._options(kinds, operator.options["padding"], old.BuiltinOptions())
        return self._table(_OPERATOR, fields, old)

    def _options(self, kinds: str, first_field: int, old: Any = None) -> int:
        key = ("options", kinds, first_field, old and old.Pos)
        if key not in self._shared:
            self._shared[key] = self._table(kinds, {0: first_field}, old)
        return self._shared[key]

    def _code(self, name: str, dtype: str) -> int:
        if (key := (name, version := _VERSIONS.get((name, dtype), 1))) not in self._shared:
            code = getattr(tflite.BuiltinOperator, name)
            self._codes.append(self._table("boii", {0: code, 2: version, 3: code}))
            self._shared[key] = len(self._codes) - 1
        return self._shared[key]

    def _signature(self, old: Any) -> int:
        """A signature names its inputs and outputs by their numbers, which have changed."""
        if old.SubgraphIndex():
            return -int(old._tab.Pos)

        def renumbered(ports: Any, count: int) -> int:
            maps = [ports(at) for at in range(count)]
            numbers = [self._numbers.get(each.TensorIndex(), 0) for each in maps]
            pairs = zip(numbers, maps, strict=True)
            tables = [self._table(_TENSOR_MAP, {1: new}, each) for new, each in pairs]
            return vector_of(self._builder, tables)

        inputs = renumbered(old.Inputs, old.InputsLength())
        return self._table(
            _SIGNATURE, {0: inputs, 1: renumbered(old.Outputs, old.OutputsLength())}, old
        )

    def _table(self, kinds: str, fields: Mapping[int, int], old: Any = None) -> int:
        """Write a table with these fields, and with those of an `old` one that they leave."""
        builder, table = self._builder, getattr(old, "_tab", old)
        builder.StartObject(len(kinds))
        for number, kind in enumerate(kinds):
            value = fields.get(number)
            if value is None and table is not None and (offset := table.Offset(field(number))):
                position = table.Pos + offset
                (value,) = struct.unpack_from(f"<{kind.replace('o', 'I')}", table.Bytes, position)
                value = -(position + value) if kind == "o" else value
            if value is not None:
                scalar = _SCALARS.get(kind, "UOffsetTRelative")
                getattr(builder, f"Prepend{scalar}Slot")(number, value, None)
        return int(builder.EndObject())

    def _references(self, tensors: Sequence[int]) -> int:
        return self._integers(tuple(self._numbers[tensor] for tensor in tensors))

    def _integers(self, values: tuple[int, ...]) -> int:
        if values not in self._shared:
            self._shared[values] = self._builder.CreateNumpyVector(np.array(values, np.int32))
        return self._shared[values]


def _same_ports(operator: OperatorRecord, old: Any) -> bool:
    """A rewrite that changes an operator's options also changes its inputs."""
    inputs = tuple(old.Inputs(at) for at in range(old.InputsLength()))
    outputs = tuple(old.Outputs(at) for at in range(old.OutputsLength()))
    return (inputs, outputs) == (operator.inputs, operator.outputs)


def written_tensors(draft: ModelDraft) -> list[int]:
    """List the tensors without gaps. Most keep their place, so their operators keep their table."""
    used = used_tensors(draft.model, draft.operators)
    moved = iter(sorted(tensor for tensor in used if tensor >= len(used)))
    return [at if at in used else next(moved) for at in range(len(used))]


def _old(table_at: Any, numbers: Sequence[int]) -> list[int]:
    return [-table_at(number)._tab.Pos for number in numbers]
