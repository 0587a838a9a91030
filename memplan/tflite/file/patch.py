"""Putting an offline plan and an order of operators into a model's bytes.

Packing a model anew would lose the alignment of weights, appended archives and unknown fields.
So the old bytes stay, behind a new root table that points into them.
"""

from __future__ import annotations

import struct
from collections.abc import Callable, Mapping, Sequence
from typing import Any

import flatbuffers
import tflite
from flatbuffers.number_types import VOffsetTFlags

from memplan.core.errors import MemplanError
from memplan.tflite.file.records import ARENA_ALIGNMENT, PLAN_METADATA, ModelFile
from memplan.tflite.file.tables import field

_PLAN_VERSION = 1
KEPT_ALIGNMENT = 64  # the old bytes move by a multiple of this
_ROOT_FIELDS = 10
_VERSION, _BUFFERS, _METADATA = 0, 4, 6  # every other field of the root is an offset to copy

NewTables = Callable[[flatbuffers.Builder], Mapping[int, int]]


def with_plan(model: ModelFile, offsets: Sequence[int], order: Sequence[str]) -> bytes:
    """The model with one offset a tensor, and its operators in the order of these step ids."""
    data = bytearray(model.data)
    _order_operators(data, model, order)
    header = (_PLAN_VERSION, len(model.subgraphs), len(offsets))
    plan = struct.pack(f"<{len(header) + len(offsets)}i", *header, *offsets)
    root = tflite.Model.GetRootAs(model.data)
    if (start := _old_plan(model, root, len(plan))) is not None:
        data[start : start + len(plan)] = plan
        return bytes(data)
    return behind_new_root(model, data, plan=plan)


def behind_new_root(
    model: ModelFile,
    data: bytearray,
    *,
    plan: bytes | None = None,
    buffers: Mapping[int, bytes] | None = None,
    new_tables: NewTables | None = None,
) -> bytes:
    """Put a root in front of the model's `data` that has this plan, and these buffers.

    They replace the old ones of their numbers, or follow the last. `new_tables` builds any other
    fields of the root anew, and returns them by their numbers.
    """
    prefix = _new_root(model, plan, buffers or {}, new_tables)
    for position in model.absolute_offsets:
        (offset,) = struct.unpack_from("<Q", model.data, position)
        struct.pack_into("<Q", data, position, offset + len(prefix))
    return prefix + data


def _order_operators(data: bytearray, model: ModelFile, order: Sequence[str]) -> None:
    rank = {step_id: number for number, step_id in enumerate(order)}
    for subgraph in model.subgraphs:
        operators = sorted(subgraph.operators, key=lambda operator: rank.get(operator.id, 0))
        for number, operator in enumerate(operators):
            entry = subgraph.operators_position + 4 * number
            if operator.position < entry:
                raise _damaged(model)
            struct.pack_into("<I", data, entry, operator.position - entry)


def _old_plan(model: ModelFile, root: Any, size: int) -> int | None:
    """Where the model's plan starts, if the new one can simply overwrite it."""
    buffers = [root.Metadata(number).Buffer() for number in range(len(model.metadata))]
    if model.metadata.count(PLAN_METADATA) != 1:
        return None
    index = buffers[model.metadata.index(PLAN_METADATA)]
    shared = buffers.count(index) > 1 or any(tensor.buffer == index for tensor in model.tensors)
    table = root.Buffers(index)._tab
    if shared or root.Buffers(index).DataLength() != size:
        return None
    start: int = table.Vector(table.Offset(field(0)))
    return None if start % 4 else start


def _new_root(
    model: ModelFile,
    plan: bytes | None,
    replaced: Mapping[int, bytes],
    new_tables: NewTables | None,
) -> bytes:
    # A builder counts back from its own end, so it knows position p of the old bytes as -p.
    old = tflite.Model.GetRootAs(model.data)
    builder = flatbuffers.Builder(4 * old.BuffersLength() + 1024)
    builder.Prep(KEPT_ALIGNMENT, 0)
    fields = root_offsets(model, old)
    if new_tables is not None:
        fields |= new_tables(builder)
    buffers = [
        _buffer(builder, replaced[index]) if index in replaced else -old.Buffers(index)._tab.Pos
        for index in sorted({*range(old.BuffersLength()), *replaced})
    ]
    if plan is not None:
        buffers.append(_buffer(builder, plan))
        name = builder.CreateString(PLAN_METADATA)
        tflite.MetadataStart(builder)
        tflite.MetadataAddName(builder, name)
        tflite.MetadataAddBuffer(builder, len(buffers) - 1)
        entry = tflite.MetadataEnd(builder)
        others = [at for at, name in enumerate(model.metadata) if name != PLAN_METADATA]
        fields[_METADATA] = vector_of(
            builder, [*(-old.Metadata(at)._tab.Pos for at in others), entry]
        )
    fields[_BUFFERS] = vector_of(builder, buffers)
    builder.StartObject(_ROOT_FIELDS)
    builder.PrependUint32Slot(_VERSION, old.Version(), 0)
    for number, target in fields.items():
        builder.PrependUOffsetTRelativeSlot(number, target, 0)
    builder.Finish(builder.EndObject(), b"TFL3")
    return bytes(builder.Output())


def root_offsets(model: ModelFile, old: Any) -> dict[int, int]:
    """Where the fields of the root table point, as a builder counts."""
    return table_offsets(model, old, _ROOT_FIELDS, scalar=_VERSION)


def table_offsets(model: ModelFile, old: Any, known: int, *, scalar: int) -> dict[int, int]:
    """Where the fields of a table point, as a builder counts. All are offsets, but for `scalar`."""
    table = old._tab
    try:
        vtable = table.Pos - struct.unpack_from("<i", model.data, table.Pos)[0]
        count = (table.Get(VOffsetTFlags, vtable) - field(0)) // 2
        present = [number for number in range(count) if table.Offset(field(number))]
        present = [number for number in present if number != scalar]
        if present and present[-1] >= known:
            raise MemplanError(
                "Unsupported",
                f"{model.place}: the model has a field (number {present[-1]}) that is"
                " newer than memplan, and would be lost",
            )
        targets = {n: table.Indirect(table.Pos + table.Offset(field(n))) for n in present}
    except struct.error:
        raise _damaged(model) from None
    if max(targets.values(), default=0) >= len(model.data):
        raise _damaged(model)
    return {number: -target for number, target in targets.items()}


def _buffer(builder: Any, content: bytes) -> int:
    builder.Prep(ARENA_ALIGNMENT, len(content))
    vector = builder.CreateByteVector(content)
    tflite.BufferStart(builder)
    tflite.BufferAddData(builder, vector)
    return int(tflite.BufferEnd(builder))


def vector_of(builder: Any, tables: Sequence[int]) -> int:
    """Write a list of tables, which may be old or new."""
    builder.StartVector(4, len(tables), 4)
    for table in reversed(tables):
        builder.PrependUOffsetTRelative(table)
    return int(builder.EndVector())


def _damaged(model: ModelFile) -> MemplanError:
    return MemplanError("Model", f"{model.place}: the model is damaged: a table is out of place")
