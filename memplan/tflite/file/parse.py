"""A .tflite file's bytes as records, with every index checked."""

from __future__ import annotations

import struct
from collections import Counter
from dataclasses import replace

import tflite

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
from memplan.tflite.file.tables import FlatBuffer, FlatTable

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

# The fields of the schema's tables, in order.
_MODEL = "version codes subgraphs description buffers metadata_buffer metadata signatures"
_CODE = "old_number custom_name version number"
_SUBGRAPH = "tensors inputs outputs operators name"
_TENSOR = "shape type buffer name quantization variable sparsity signature rank variants external"
_QUANTIZATION = "min max scale zero_point details_type details dimension"
_OPERATOR = """
    code inputs outputs options_type options custom_options format mutating intermediates
    offset size
"""


def is_model(data: bytes) -> bool:
    """Whether the bytes start as a model does. The runtime does not ask for the identifier."""
    if data[4:8] == b"TFL3":
        return True
    try:
        root = FlatBuffer(data, "").root(_MODEL)
        return root.scalar("version") == _SCHEMA_VERSION and root.span("subgraphs", 4)[1] > 0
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
        self._root = FlatBuffer(data, place).root(_MODEL)
        self._tensors: list[TensorRecord] = []
        self._buffers = Buffers(data, self._root.tables("buffers", "data offset size"))
        self._old_codes: set[str] = set()
        self._codes = list(map(self._operator_code, self._root.tables("codes", _CODE)))
        self._subgraphs = self._root.tables("subgraphs", _SUBGRAPH)

    def model(self) -> ModelFile:
        metadata, plans = [], []
        for entry in self._root.tables("metadata", "name buffer"):
            where, buffer = f"metadata {quote(entry.text('name'))}", entry.scalar("buffer")
            self._check_index(buffer, len(self._buffers.contents), where, "buffer")
            metadata.append(entry.raw("name"))
            if metadata[-1] == PLAN_METADATA:
                plans.append(self._buffers.plan_offsets(buffer))
        if b"vela_version" in metadata or ("ethos-u", True) in self._codes:
            raise MemplanError(
                "Unsupported",
                f"{self._place}: the model was compiled by Vela for Ethos-U, which has already"
                " fixed its addresses and overlaps its tensors on purpose; deploy it as it is",
            )
        subgraphs = tuple(self._subgraph(each, at) for at, each in enumerate(self._subgraphs))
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
        root = self._root
        root.scalar("version")
        root.span("description", 1)
        root.span("metadata_buffer", 4)
        for signature in root.tables("signatures", "inputs outputs key"):
            signature.span("key", 1)
            for port in (*signature.tables("inputs", "name"), *signature.tables("outputs", "name")):
                port.span("name", 1)

    def _check_index(self, index: int, count: int, where: str, kind: str) -> None:
        if not 0 <= index < count:
            raise MemplanError(
                "Model",
                f"{self._place}: {where} refers to {kind} {index}, which is out of range:"
                f" there are {count}",
            )

    def _operator_code(self, code: FlatTable) -> tuple[str, bool]:
        newer = code.scalar("number", "<i")
        number = max(code.scalar("old_number", "<b"), newer)
        if number == tflite.BuiltinOperator.CUSTOM:
            return code.text("custom_name") or "CUSTOM", True
        name = _OPERATORS.get(number, f"BUILTIN_{number}")
        if newer != number:
            self._old_codes.add(name)
        return name, False

    def _subgraph(self, subgraph: FlatTable, number: int) -> SubgraphRecord:
        subgraph.span("name", 1)
        start = len(self._tensors)
        if start + subgraph.span("tensors", width=0)[1] > MAX_ITEMS:
            raise MemplanError(
                "GraphLimit", f"{self._place}: the model declares more than {MAX_ITEMS:,} tensors"
            )
        for index, tensor in enumerate(subgraph.tables("tensors", _TENSOR)):
            self._tensors.append(self._tensor(tensor, number, index))
        tensors = range(start, len(self._tensors))
        operators = tuple(
            self._operator(operator, tensors, number, index)
            for index, operator in enumerate(subgraph.tables("operators", _OPERATOR))
        )
        inputs, outputs = subgraph.integers("inputs"), subgraph.integers("outputs")
        return SubgraphRecord(
            tensors,
            self._references(inputs, tensors, f"an input of subgraph {number}"),
            self._references(outputs, tensors, f"an output of subgraph {number}"),
            operators,
            subgraph.span("operators", 4)[0] if operators else 0,
        )

    def _references(
        self, indices: tuple[int, ...], tensors: range, where: str, optional: bool = False
    ) -> tuple[int, ...]:
        for index in indices:
            if not (optional and index == ABSENT):
                self._check_index(index, len(tensors), where, "tensor")
        return tuple(ABSENT if index == ABSENT else tensors[index] for index in indices)

    def _tensor(self, tensor: FlatTable, subgraph: int, index: int) -> TensorRecord:
        name, shape = tensor.text("name"), tensor.integers("shape")
        where = f"tensor {quote(name or _numbered(name, subgraph, index))}"
        buffer, dtype = tensor.scalar("buffer"), tensor.scalar("type", "<b")
        self._check_index(buffer, len(self._buffers.contents), where, "buffer")
        if dtype not in _TYPES:
            raise MemplanError("Model", f"{self._place}: {where} has the unknown type {dtype}")
        if len(shape) > _MAX_RANK:
            raise MemplanError(
                "GraphLimit",
                f"{self._place}: {where} has {len(shape):,} dimensions; the limit is {_MAX_RANK}",
            )
        if tensor.scalar("external"):
            raise MemplanError(
                "Unsupported",
                f"{self._place}: {where} has its value in another file, which TFLite Micro"
                " cannot read",
            )
        tensor.span("signature", 4)
        scales, dimension = (b"", b""), 0
        if (table := tensor.table("quantization", _QUANTIZATION)) is not None:
            table.span("min", 4)
            table.span("max", 4)
            scales = table.raw("scale", 4), table.raw("zero_point", 8)
            dimension = table.scalar("dimension", "<i")
        return TensorRecord(
            name,
            shape,
            _TYPES[dtype].lower(),
            scales,
            buffer,
            len(self._buffers.contents[buffer]),
            bool(tensor.scalar("variable", "<B")),
            self._buffers.contents[buffer],
            dimension,
            bool(tensor.at("sparsity")),
        )

    def _operator(
        self, operator: FlatTable, tensors: range, subgraph: int, index: int
    ) -> OperatorRecord:
        code = operator.scalar("code")
        where = f"operator {index} of subgraph {subgraph}"
        self._check_index(code, len(self._codes), where, "operator code")
        name, custom = self._codes[code]
        operator_id = _numbered(name, subgraph, index)
        where = f"operator {quote(operator_id)}"
        table = operator.table("options", "")
        binding = getattr(tflite, _OPTIONS.get(operator.scalar("options_type", "<B"), ""), None)
        options = {} if table is None or binding is None else table.fields(binding)
        calls = {}
        for role in () if custom else _CALLS.get(name, ()):
            if (callee := options.get(f"{role}_subgraph_index")) is None:
                raise MemplanError("Model", f"{self._place}: {where} names no subgraph to call")
            self._check_index(callee, len(self._subgraphs), where, "subgraph")
            calls[role] = callee
        self._buffers.appended_span(operator)
        return OperatorRecord(
            operator_id,
            name,
            custom,
            self._references(operator.integers("inputs"), tensors, where, optional=True),
            self._references(operator.integers("outputs"), tensors, where),
            options,
            operator.raw("custom_options"),
            calls,
            operator.position,
            self._references(operator.integers("intermediates"), tensors, where),
        )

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
