"""A .tflite file's bytes as records, with every index checked."""

from __future__ import annotations

import struct
from collections import Counter
from dataclasses import replace
from typing import Any

import tflite
from flatbuffers.number_types import Int32Flags, Uint32Flags

from memplan.core.errors import MemplanError
from memplan.core.limits import MAX_ID_LENGTH, MAX_ITEMS
from memplan.core.units import quote
from memplan.io.signatures import kind_of_file
from memplan.tflite.file.buffers import Buffers
from memplan.tflite.file.records import (
    ABSENT,
    PLAN_METADATA,
    ModelFile,
    OperatorRecord,
    SubgraphRecord,
    TensorRecord,
)
from memplan.tflite.file.tables import CheckedBytes, TableReader, field

_MAX_RANK = 64
_SCHEMA_VERSION = 3
# These are how `flatbuffers` and NumPy meet an offset outside the file.
_OUTSIDE_THE_FILE = (struct.error, IndexError, TypeError, ValueError)


def _names(enum: type) -> dict[int, str]:
    return {number: name for name, number in vars(enum).items() if not name.startswith("_")}


_OPERATORS = _names(tflite.BuiltinOperator)
_OPTIONS = _names(tflite.BuiltinOptions)
_TYPES = {19: "INT2", 20: "UINT4", 21: "FLOAT8_E4M3FN", 22: "FLOAT8_E5M2"} | _names(
    tflite.TensorType
)
_CALLS = {"IF": ("then", "else"), "WHILE": ("cond", "body"), "CALL_ONCE": ("init",)}


def is_model(data: bytes) -> bool:
    """Whether the bytes start as a model does. The runtime does not ask for the identifier."""
    if data[4:8] == b"TFL3":
        return True
    try:
        root = tflite.Model.GetRootAs(CheckedBytes(data))
        return bool(root.Version() == _SCHEMA_VERSION and root.SubgraphsLength())
    except _OUTSIDE_THE_FILE:
        return False


def parse_model(data: bytes, place: str) -> ModelFile:
    """Read a model's bytes. `place` names the file in messages."""
    if not is_model(data):
        raise MemplanError("Model", f"{place}: not a TFLite model: {_what_else(data)}")
    try:
        return _Parser(data, place).model()
    except _OUTSIDE_THE_FILE:
        raise MemplanError(
            "Model",
            f"{place}: the model is cut off or damaged: it refers to data outside its"
            f" {len(data):,} bytes",
        ) from None


def _what_else(data: bytes) -> str:
    if len(data) < 8:
        return "the file is cut off" if data else "the file is empty"
    if kind := kind_of_file(data):
        return f"it is {kind}"
    if data.startswith(b"\x08"):
        return "it is probably ONNX or another protocol buffer; ONNX takes the extension .onnx"
    return "it has neither the identifier TFL3 nor a model's root table"


def _numbered(name: str, subgraph: int, index: int) -> str:
    """`NAME#SUBGRAPH.INDEX`, with room left for the suffixes of scratch and of calls."""
    return f"{name[: MAX_ID_LENGTH - 64]}#{subgraph}.{index}"


class _Parser:
    def __init__(self, data: bytes, place: str) -> None:
        self._data = data
        self._place = place
        self._read = TableReader(len(data), place)
        self._root = tflite.Model.GetRootAs(CheckedBytes(data))
        self._tensors: list[TensorRecord] = []
        self._buffers = Buffers(
            data, self._read.tables(self._root.BuffersLength(), self._root.Buffers)
        )
        self._old_codes: set[str] = set()
        self._codes = [
            self._operator_code(code)
            for code in self._read.tables(
                self._root.OperatorCodesLength(), self._root.OperatorCodes
            )
        ]

    def model(self) -> ModelFile:
        root = self._root
        metadata, plans = [], []
        for entry in self._read.tables(root.MetadataLength(), root.Metadata):
            name = self._read.text(entry.Name())
            where = f"metadata {quote(name)}"
            self._check_index(entry.Buffer(), len(self._buffers.contents), where, "buffer")
            metadata.append(entry.Name() or b"")
            if metadata[-1] == PLAN_METADATA:
                plans.append(self._buffers.plan_offsets(entry.Buffer()))
        if b"vela_version" in metadata or ("ethos-u", True) in self._codes:
            raise MemplanError(
                "Unsupported",
                f"{self._place}: the model was compiled by Vela for Ethos-U, which has already"
                " fixed its addresses and overlaps its tensors on purpose; deploy it as it is",
            )
        subgraphs = tuple(
            self._subgraph(subgraph, number)
            for number, subgraph in enumerate(
                self._read.tables(root.SubgraphsLength(), root.Subgraphs)
            )
        )
        if not subgraphs:
            raise MemplanError("Model", f"{self._place}: the model has no subgraph")
        lists = [subgraph.operators_position for subgraph in subgraphs if subgraph.operators]
        if len(set(lists)) < len(lists):
            raise MemplanError("Model", f"{self._place}: two subgraphs share one list of operators")
        self._touch_unplanned_parts()
        # The runtime follows the last plan, but refuses the model if any has the wrong length.
        misfits = (each for each in plans if len(each) != len(self._tensors))
        plan = next(misfits, plans[-1] if plans else None)
        return ModelFile(
            self._data,
            self._place,
            self._uniquely_named(subgraphs),
            subgraphs,
            tuple(metadata),
            frozenset(self._buffers.absolute_offsets),
            plan,
            self._buffers.appended,
            frozenset(self._old_codes),
        )

    def _touch_unplanned_parts(self) -> None:
        """A file that ends inside these is cut off too."""
        root, read = self._root, self._read
        root.Version()
        read.text(root.Description())
        read.array(root.MetadataBufferAsNumpy())
        for signature in read.tables(root.SignatureDefsLength(), root.SignatureDefs):
            read.text(signature.SignatureKey())
            for port in (
                *read.tables(signature.InputsLength(), signature.Inputs),
                *read.tables(signature.OutputsLength(), signature.Outputs),
            ):
                read.text(port.Name())

    def _check_index(self, index: int, count: int, where: str, kind: str) -> None:
        if not 0 <= index < count:
            raise MemplanError(
                "Model",
                f"{self._place}: {where} refers to {kind} {index}, which is out of range:"
                f" there are {count}",
            )

    def _operator_code(self, code: Any) -> tuple[str, bool]:
        # The bindings' own accessor reads a file that sets only the newer field as ADD.
        newer = code._tab.GetSlot(field(3), 0, Int32Flags)
        number = max(code.DeprecatedBuiltinCode(), newer)
        if number == tflite.BuiltinOperator.CUSTOM:
            return self._read.text(code.CustomCode()) or "CUSTOM", True
        name = _OPERATORS.get(number, f"BUILTIN_{number}")
        if newer != number:
            self._old_codes.add(name)
        return name, False

    def _subgraph(self, subgraph: Any, number: int) -> SubgraphRecord:
        read = self._read
        read.text(subgraph.Name())
        start = len(self._tensors)
        if start + subgraph.TensorsLength() > MAX_ITEMS:
            raise MemplanError(
                "GraphLimit", f"{self._place}: the model declares more than {MAX_ITEMS:,} tensors"
            )
        for index, tensor in enumerate(read.tables(subgraph.TensorsLength(), subgraph.Tensors)):
            self._tensors.append(self._tensor(tensor, number, index))
        tensors = range(start, len(self._tensors))
        operators = tuple(
            self._operator(operator, tensors, number, index)
            for index, operator in enumerate(
                read.tables(subgraph.OperatorsLength(), subgraph.Operators)
            )
        )
        return SubgraphRecord(
            tensors,
            self._references(subgraph.InputsAsNumpy(), tensors, f"an input of subgraph {number}"),
            self._references(subgraph.OutputsAsNumpy(), tensors, f"an output of subgraph {number}"),
            operators,
            subgraph._tab.Vector(subgraph._tab.Offset(field(3))) if operators else 0,
        )

    def _references(
        self, vector: Any, tensors: range, where: str, optional: bool = False
    ) -> tuple[int, ...]:
        indices = self._read.numbers(vector)
        for index in indices:
            if not (optional and index == ABSENT):
                self._check_index(index, len(tensors), where, "tensor")
        return tuple(ABSENT if index == ABSENT else tensors[index] for index in indices)

    def _tensor(self, tensor: Any, subgraph: int, index: int) -> TensorRecord:
        read = self._read
        name = read.text(tensor.Name())
        where = f"tensor {quote(name or _numbered(name, subgraph, index))}"
        buffer, dtype, shape = tensor.Buffer(), tensor.Type(), read.array(tensor.ShapeAsNumpy())
        self._check_index(buffer, len(self._buffers.contents), where, "buffer")
        if dtype not in _TYPES:
            raise MemplanError("Model", f"{self._place}: {where} has the unknown type {dtype}")
        if len(shape) > _MAX_RANK:
            raise MemplanError(
                "GraphLimit",
                f"{self._place}: {where} has {len(shape):,} dimensions; the limit is {_MAX_RANK}",
            )
        if tensor._tab.GetSlot(field(10), 0, Uint32Flags):
            raise MemplanError(
                "Unsupported",
                f"{self._place}: {where} has its value in another file, which TFLite Micro"
                " cannot read",
            )
        read.array(tensor.ShapeSignatureAsNumpy())
        quantization = tensor.Quantization()
        return TensorRecord(
            name,
            tuple(shape.tolist()),
            _TYPES[dtype].lower(),
            self._quantization(quantization),
            buffer,
            len(self._buffers.contents[buffer]),
            tensor.IsVariable(),
            self._buffers.contents[buffer],
            quantization.QuantizedDimension() if quantization else 0,
            bool(tensor._tab.Offset(field(6))),
        )

    def _quantization(self, table: Any) -> tuple[bytes, bytes]:
        if table is None:
            return b"", b""
        array = self._read.array
        array(table.MinAsNumpy())
        array(table.MaxAsNumpy())
        return array(table.ScaleAsNumpy()).tobytes(), array(table.ZeroPointAsNumpy()).tobytes()

    def _operator(self, operator: Any, tensors: range, subgraph: int, index: int) -> OperatorRecord:
        code = operator.OpcodeIndex()
        where = f"operator {index} of subgraph {subgraph}"
        self._check_index(code, len(self._codes), where, "operator code")
        name, custom = self._codes[code]
        operator_id = _numbered(name, subgraph, index)
        where = f"operator {quote(operator_id)}"
        options = self._options(operator)
        calls = {}
        for role in () if custom else _CALLS.get(name, ()):
            if (callee := options.get(f"{role}_subgraph_index")) is None:
                raise MemplanError("Model", f"{self._place}: {where} names no subgraph to call")
            self._check_index(callee, self._root.SubgraphsLength(), where, "subgraph")
            calls[role] = callee
        self._buffers.appended_size(
            operator, 9, operator.LargeCustomOptionsOffset(), operator.LargeCustomOptionsSize()
        )
        return OperatorRecord(
            operator_id,
            name,
            custom,
            self._references(operator.InputsAsNumpy(), tensors, where, optional=True),
            self._references(operator.OutputsAsNumpy(), tensors, where),
            options,
            self._read.array(operator.CustomOptionsAsNumpy()).tobytes(),
            calls,
            operator._tab.Pos,
            self._references(operator.IntermediatesAsNumpy(), tensors, where),
        )

    def _options(self, operator: Any) -> dict[str, Any]:
        table = operator.BuiltinOptions()
        table_type = getattr(tflite, _OPTIONS.get(operator.BuiltinOptionsType(), ""), None)
        if table is None or table_type is None:
            return {}
        options = table_type()
        options.Init(table.Bytes, table.Pos)
        return self._read.fields(options)

    def _uniquely_named(self, subgraphs: tuple[SubgraphRecord, ...]) -> tuple[TensorRecord, ...]:
        numbered = [
            _numbered(self._tensors[tensor].id, number, index)
            for number, subgraph in enumerate(subgraphs)
            for index, tensor in enumerate(subgraph.tensors)
        ]
        uses = Counter([*(tensor.id for tensor in self._tensors), *numbered])
        return tuple(
            tensor
            if 0 < len(tensor.id) <= MAX_ID_LENGTH and uses[tensor.id] == 1
            else replace(tensor, id=fallback)
            for tensor, fallback in zip(self._tensors, numbered, strict=True)
        )
