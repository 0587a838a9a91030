"""The operators whose kernels stay right when an output shares an input's bytes."""

from __future__ import annotations

from collections.abc import Container, Sequence
from typing import NamedTuple

from memplan.graph.items import Alias
from memplan.graph.sizes import element_count
from memplan.tflite.arena.sizes import exact_bytes, rounded
from memplan.tflite.file.records import ABSENT, OperatorRecord, TensorRecord
from memplan.tflite.targets.kernels.rule import element_bytes
from memplan.tflite.targets.reference import REFERENCE
from memplan.tflite.targets.target import Target

RESHAPES = frozenset({"EXPAND_DIMS", "RESHAPE", "SQUEEZE"})
CONVERSIONS = frozenset({"CAST", "QUANTIZE"})
UNARY = frozenset(
    {"ABS", "CEIL", "COS", "ELU", "EXP", "FLOOR", "HARD_SWISH", "LEAKY_RELU", "LOG"}
    | {"LOGICAL_NOT", "LOGISTIC", "NEG", "RELU", "RELU6", "ROUND", "RSQRT", "SIN", "SQRT"}
    | {"SQUARE", "TANH"}
)
BINARY = frozenset(
    {"ADD", "DIV", "FLOOR_DIV", "FLOOR_MOD", "LOGICAL_AND", "LOGICAL_OR", "MAXIMUM", "MINIMUM"}
    | {"MUL", "PRELU", "SQUARED_DIFFERENCE", "SUB"}
)
_SLICES = frozenset({"GATHER", "SLICE", "STRIDED_SLICE"})
_SHARING = RESHAPES | CONVERSIONS | UNARY | BINARY | _SLICES | {"CONCATENATION"}


class OperatorAliases(NamedTuple):
    views: tuple[Alias, ...] = ()
    in_place: tuple[Alias, ...] = ()
    parts: tuple[Alias, ...] = ()


def operator_aliases(
    operator: OperatorRecord,
    tensors: Sequence[TensorRecord],
    shareable: Container[str],
    target: Target = REFERENCE,
) -> OperatorAliases:
    """How the operator's output may share bytes with its inputs, among the `shareable` tensors."""
    if operator.name not in _SHARING or operator.custom or len(operator.outputs) != 1:
        return OperatorAliases()
    output = tensors[operator.outputs[0]]
    if output.id not in shareable or not operator.inputs or operator.inputs[0] == ABSENT:
        return OperatorAliases()
    needs = target.needs(operator, tensors)
    if needs is None or not needs.shares_bytes:
        return OperatorAliases()
    inputs = [tensors[index] for index in operator.inputs if index != ABSENT]
    if operator.name == "CONCATENATION":
        parts = _parts(output, inputs, operator.options.get("axis", 0))
        return OperatorAliases(parts=tuple(part for part in parts if part.input in shareable))
    if operator.name in _SLICES:
        begins = _slice_begins(operator, inputs)
        offset = _slice_offset(output, inputs[0], begins) if inputs[0].id in shareable else None
        return OperatorAliases(
            views=() if offset is None else (Alias(output.id, inputs[0].id, offset),)
        )
    # An input with fewer elements is broadcast, and so is read again after the first write.
    aliases = tuple(
        dict.fromkeys(
            Alias(output.id, source.id)
            for source in inputs[: 2 if operator.name in BINARY else 1]
            if source.id in shareable
            and element_count(source.shape) == element_count(output.shape)
            and _types_agree(operator.name, source, output)
        )
    )
    return (
        OperatorAliases(views=aliases)
        if operator.name in RESHAPES
        else OperatorAliases(in_place=aliases)
    )


def _types_agree(name: str, source: TensorRecord, output: TensorRecord) -> bool:
    if name not in CONVERSIONS:
        return source.dtype == output.dtype
    # A compiler may move a store ahead of loads of another type, unless it stores single bytes.
    return output.dtype in ("int8", "uint8") or exact_bytes(source) == exact_bytes(output)


def _slice_begins(operator: OperatorRecord, inputs: Sequence[TensorRecord]) -> list[int] | None:
    """The first index on each axis, if the operator takes neighbouring elements in their order."""
    whole, *constants = inputs
    values, options = [each.integers() or [] for each in constants], operator.options
    match operator.name, values:
        case "SLICE", [begins, _]:
            return begins
        case "STRIDED_SLICE", [begins, _, strides] if set(strides) == {1}:
            return None if any(options[key] for key in options.keys() - {"end_mask"}) else begins
        case "GATHER", [[first, *others]] if whole.shape and not options.get("batch_dims"):
            axis = options.get("axis", 0) % len(whole.shape)
            if others == list(range(first + 1, first + 1 + len(others))):
                return [first * (each == axis) for each in range(len(whole.shape))]
    return None


def _slice_offset(
    output: TensorRecord, whole: TensorRecord, begins: Sequence[int] | None
) -> int | None:
    """Where a slice starts in its input, if it is one aligned run of the input's bytes."""
    if begins is None or not len(begins) == len(whole.shape) == len(output.shape):
        return None
    first = last = 0
    for size, begin, count in zip(whole.shape, begins, output.shape, strict=True):
        if not 0 <= begin < begin + count <= size:
            return None
        first, last = first * size + begin, last * size + begin + count - 1
    offset = first * element_bytes(whole)
    is_run = last - first + 1 == element_count(output.shape)
    return offset if is_run and whole.dtype == output.dtype and offset == rounded(offset) else None


def _parts(output: TensorRecord, inputs: Sequence[TensorRecord], axis: int) -> list[Alias]:
    """The inputs that a concatenation copies unchanged, each to one run of bytes."""
    sizes = [exact_bytes(source) or 0 for source in inputs]
    total = exact_bytes(output)
    if element_count(output.shape[:axis]) != 1 or sum(sizes) != total:
        return []
    parts: dict[str, Alias] = {}
    offset = 0
    for source, size in zip(inputs, sizes, strict=True):
        copied = (source.dtype, source.quantization) == (output.dtype, output.quantization)
        padding_is_free = size == rounded(size) or offset + size == total
        if copied and offset == rounded(offset) and padding_is_free:
            parts.setdefault(source.id, Alias(output.id, source.id, offset))
        offset += size
    return list(parts.values())
