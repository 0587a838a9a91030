"""A model's main subgraph while it is being rewritten."""

from __future__ import annotations

from collections.abc import Collection, Sequence
from dataclasses import replace

import numpy as np

from memplan.tflite.file.records import ModelFile, OperatorRecord, TensorRecord
from memplan.tflite.rows import zero_point

Shape = tuple[int, ...]

NEW = 0  # the `position` of an operator that has no table in the file


def resized(shape: Shape, axis: int, size: int) -> Shape:
    return (*shape[:axis], size, *shape[axis + 1 :])


class Draft:
    """A new list of operators, over the model's tensors and new ones that are numbered after them.

    A copy of an operator keeps the `position` of the original, which is how the writer finds its
    code and its options.
    """

    def __init__(self, model: ModelFile) -> None:
        self.model = model
        self.tensors = list(model.tensors)
        self.operators: list[OperatorRecord] = []
        # For a new tensor, the model's tensor whose quantization table it shares.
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

    def slice(self, tensor: int, axis: int, start: int, size: int, *, view: bool) -> int:
        """Add a SLICE along one axis, and return its output."""
        shape = self.tensors[tensor].shape
        begin = self.integers(resized((0,) * len(shape), axis, start))
        extent = self.integers(resized((-1,) * len(shape), axis, size))
        output = self.like(tensor, resized(shape, axis, size))
        return self.add(_new("SLICE", (tensor, begin, extent), output), [tensor] * view)

    def concatenate(
        self, inputs: Sequence[int], axis: int, parts: Collection[int], output: int | None = None
    ) -> int:
        """Add a CONCATENATION. The `parts` are the inputs to be built inside its output."""
        if output is None:
            size = sum(self.tensors[tensor].shape[axis] for tensor in inputs)
            output = self.like(inputs[0], resized(self.tensors[inputs[0]].shape, axis, size))
        return self.add(
            replace(_new("CONCATENATION", inputs, output), options={"axis": axis}), parts
        )

    def pad(self, tensor: int, axis: int, before: int, after: int, *, part: bool = False) -> int:
        """Surround a tensor with zeros along one axis.

        A concatenation with constants does it many times faster than the runtime's PAD kernel.
        """
        if not before and not after:
            return tensor
        sides = [[self._zeros(tensor, axis, size)] if size else [] for size in (before, after)]
        return self.concatenate([*sides[0], tensor, *sides[1]], axis, [tensor] * part)

    def _zeros(self, tensor: int, axis: int, size: int) -> int:
        record = self.tensors[tensor]
        shape = resized(record.shape, axis, size)
        if (key := (shape, record.dtype, record.quantization)) not in self._constants:
            value = 0 if record.dtype == "float32" else zero_point(record)
            data = np.full(shape, value, np.dtype(record.dtype).newbyteorder("<")).tobytes()
            self._constants[key] = self.like(tensor, shape, data)
        return self._constants[key]


def _new(name: str, inputs: Sequence[int], output: int) -> OperatorRecord:
    return OperatorRecord(name, name, False, tuple(inputs), (output,), {}, b"", {}, NEW)
