"""A model's main subgraph while it is being rewritten."""

from __future__ import annotations

from collections.abc import Collection, Sequence
from dataclasses import replace
from typing import NamedTuple

import numpy as np

from memplan.tflite.file.records import ModelFile, OperatorRecord, TensorRecord
from memplan.tflite.rows import Rows, row_axis, zero_point
from memplan.tflite.windows import VALID

Shape = tuple[int, ...]

NEW = 0  # the `position` of an operator that has no table in the file


class Zeros(NamedTuple):
    """The rows of zeros around a band."""

    above: int
    below: int


def resized(shape: Shape, axis: int, size: int) -> Shape:
    return (*shape[:axis], size, *shape[axis + 1 :])


class ModelDraft:
    """A new list of operators, over the model's tensors and new ones that are numbered after them.

    A copy of an operator keeps the `position` of the original, which is how the writer finds its
    code and its options.
    """

    def __init__(self, model: ModelFile) -> None:
        self.model = model
        self.tensors = list(model.tensors)
        self.operators: list[OperatorRecord] = []
        # For a new tensor, the model's tensor that it is a band of, or has the type of.
        self.origins: dict[int, int] = {}
        # For the output of a new operator, the only inputs whose bytes it is to share.
        self.sharing: dict[int, Collection[int]] = {}
        self._constants: dict[tuple[object, ...], int] = {}

    def add(self, operator: OperatorRecord, sharing: Collection[int] = ()) -> int:
        """Append an operator, and return its output."""
        self.sharing[operator.outputs[0]] = sharing
        self.operators.append(operator)
        return operator.outputs[0]

    def like(self, tensor: int, shape: Shape, data: bytes = b"") -> int:
        """Add a tensor with the type and the quantization of another."""
        self.origins[len(self.tensors)] = self.origins.get(tensor, tensor)
        record = self.tensors[tensor]
        self.tensors.append(
            TensorRecord("", shape, record.dtype, record.quantization, 0, len(data), False, data)
        )
        return len(self.tensors) - 1

    def integers(self, values: Sequence[int] | Sequence[Sequence[int]]) -> int:
        """Return an int32 constant. Equal ones are one tensor, since each takes arena."""
        array = np.array(values, "<i4")
        data = array.tobytes()
        if (key := (array.shape, data)) not in self._constants:
            self._constants[key] = len(self.tensors)
            self.tensors.append(
                TensorRecord("", array.shape, "int32", (b"", b""), 0, len(data), False, data)
            )
        return self._constants[key]

    def cut(
        self, tensor: int, axis: int, rows: range, *, view: bool = False, lean: bool = False
    ) -> int:
        """Add an operator that takes some neighbouring rows of a tensor, and return its output.

        GATHER copies a row at a time, but takes only two types. STRIDED_SLICE copies a pixel at a
        time. SLICE is slowest by far, and is chosen by `lean`, as it takes the least tail.
        """
        record, size = self.tensors[tensor], len(rows)
        rank = len(record.shape)
        begin, options = resized((0,) * rank, axis, rows.start), {}
        constants: list[Sequence[int]]
        if lean:
            name, constants = "SLICE", [begin, resized((-1,) * rank, axis, size)]
        elif record.dtype in ("int8", "float32"):
            name, constants, options = "GATHER", [rows], {"axis": axis}
        else:
            end = resized(record.shape, axis, rows.stop)
            name, constants = "STRIDED_SLICE", [begin, end, (1,) * rank]
        output = self.like(tensor, resized(record.shape, axis, size))
        return self.add(
            _new(name, (tensor, *map(self.integers, constants)), output, options), [tensor] * view
        )

    def concatenate(
        self, inputs: Sequence[int], axis: int, parts: Collection[int], output: int | None = None
    ) -> int:
        """Add a CONCATENATION. The `parts` are the inputs to be built inside its output."""
        if output is None:
            size = sum(self.tensors[tensor].shape[axis] for tensor in inputs)
            output = self.like(inputs[0], resized(self.tensors[inputs[0]].shape, axis, size))
        return self.add(_new("CONCATENATION", inputs, output, {"axis": axis}), parts)

    def pad(self, tensor: int, axis: int, before: int, after: int, *, part: bool = False) -> int:
        """Surround a tensor with zeros along one axis.

        A concatenation with constants does it many times faster than the runtime's PAD kernel.
        """
        if not before and not after:
            return tensor
        sides = [[self._zeros(tensor, axis, size)] if size else [] for size in (before, after)]
        return self.concatenate([*sides[0], tensor, *sides[1]], axis, [tensor] * part)

    def add_copy(
        self,
        operator: OperatorRecord,
        rule: Rows,
        bands: Sequence[int],
        zeros: Zeros,
        output: int,
        sharing: Collection[int] = (),
    ) -> None:
        """Add the operator again, on the same weights, with `bands` at the ports that are cut."""
        inputs, options = list(operator.inputs), operator.options
        for port, band in zip(rule.ports, bands, strict=True):
            inputs[port] = band
        axis, shape = row_axis(self.tensors[operator.outputs[0]]), self.tensors[output].shape
        if rule.side_padding is not None:
            widened = self.pad(inputs[0], 3 - axis, *rule.side_padding)
            inputs[0] = self.pad(widened, axis, *zeros, part=widened != inputs[0])
            options = {**options, "padding": VALID}
        match operator.name:
            case "PAD" | "PADV2":
                values = self.tensors[inputs[1]].integers() or []
                pairs = [values[at : at + 2] for at in range(0, len(values), 2)]
                inputs[1] = self.integers([*pairs[:axis], list(zeros), *pairs[axis + 1 :]])
            case "RESHAPE":
                inputs[1:] = [self.integers(shape)]
            case "RESIZE_BILINEAR" | "RESIZE_NEAREST_NEIGHBOR":
                inputs[1] = self.integers(shape[1:3])
            case "SLICE":
                inputs[2] = self.integers(resized(shape, axis, -1))
            case "TRANSPOSE_CONV":
                inputs[0] = self.integers(shape)
        self.add(
            replace(operator, inputs=tuple(inputs), outputs=(output,), options=options), sharing
        )

    def _zeros(self, tensor: int, axis: int, size: int) -> int:
        record = self.tensors[tensor]
        shape = resized(record.shape, axis, size)
        if (key := (shape, record.dtype, record.quantization)) not in self._constants:
            value = 0 if record.dtype == "float32" else zero_point(record)
            data = np.full(shape, value, np.dtype(record.dtype).newbyteorder("<")).tobytes()
            self._constants[key] = self.like(tensor, shape, data)
        return self._constants[key]


def _new(name: str, inputs: Sequence[int], output: int, options: dict[str, int]) -> OperatorRecord:
    return OperatorRecord(name, name, False, tuple(inputs), (output,), options, b"", {}, NEW)
