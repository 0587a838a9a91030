"""What the files in operators/ work with: one operator of a model, on its way to being layers."""

from __future__ import annotations

import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from typing import Any

import numpy as np
from numpy.typing import NDArray

from memplan.tflite.compile.fixed_point import nearest
from memplan.tflite.compile.layers import Kernel, Layer, Value
from memplan.tflite.file.records import ABSENT, ModelFile, OperatorRecord, TensorRecord
from memplan.tflite.rows import zero_point
from memplan.tflite.targets.instructions import Core
from memplan.tflite.targets.target import Target

_TYPES = ("int8", "uint8", "int16", "int32", "int64", "float32")
# The instructions before a kernel's first loop, when called from here and from the interpreter.
_VENDOR_CALL, _STOCK_CALL = 150, 600
_ACTIVATIONS = {0: (None, None), 1: (0, None), 2: (-1, 1), 3: (0, 6)}  # none and the three ReLUs


class NotCompilableError(Exception):
    """An operator has a type, a shape or an option that no kernel here takes."""


def require(condition: object, otherwise: str) -> None:
    """Refuse the operator, with words that follow its name, unless the condition holds."""
    if not condition:
        raise NotCompilableError(otherwise)


@dataclass
class Lowered:
    """What the operators so far have made."""

    model: ModelFile
    target: Target
    layers: list[Layer] = field(default_factory=list)
    values: dict[int, Value] = field(default_factory=dict)  # by the tensors' numbers
    # For the output of a PAD that adds real zeros: its input, and the padding of each axis.
    padded: dict[int, tuple[Value, list[list[int]]]] = field(default_factory=dict)
    handles: dict[int, tuple[str, str]] = field(default_factory=dict)  # the variables' names
    variables: dict[tuple[str, str], Value] = field(default_factory=dict)

    def value(self, index: int) -> Value:
        """Return a tensor that is constant, is state, or has been made."""
        tensor = self.model.tensors[index]
        if index not in self.values:
            require(tensor.variable or tensor.stored_bytes, "of a tensor that nothing makes")
            data = resting(tensor) if tensor.variable else array(tensor).tobytes()
            self.values[index] = Value(tensor.id, len(data), data, tensor.variable)
        return self.values[index]


@dataclass
class Operation:
    """Asking for a part that the operator lacks raises `LookupError`."""

    record: OperatorRecord
    number: int  # among the model's operators
    lowered: Lowered
    _layers: int = 0

    @property
    def name(self) -> str:
        return self.record.name

    @property
    def cmsis(self) -> Core | None:
        """The instructions that the chip's CMSIS-NN is built with, if it has that library."""
        target = self.lowered.target
        return target.core if target.name.startswith("cortex-") else None

    def dot_instructions(self, length: float) -> float:
        """Estimate a call of `dot`, which has forms of its own for Arm's DSP and Helium."""
        return 12 + length * (0.35 if self.cmsis is Core.HELIUM else 2.6 if self.cmsis else 3.9)

    def like_stock(self, rows: int) -> Callable[[int], float]:
        """Estimate calls of the kernel that the interpreter calls once, for all these rows."""
        whole = self.lowered.target.instructions(self.record, self.lowered.model.tensors)
        return lambda count: _VENDOR_CALL + max(whole - _STOCK_CALL, whole / 2) * count / rows

    def option(self, key: str, default: Any = 0) -> Any:
        return self.record.options.get(key, default)

    def has_input(self, port: int) -> bool:
        return port < len(self.record.inputs) and self.record.inputs[port] != ABSENT

    def input(self, port: int = 0, *types: str) -> TensorRecord:
        """Return an input's description. It must have one of the types, if any are given."""
        if not self.has_input(port):
            raise IndexError(port)
        return self._typed(self.record.inputs[port], types)

    def output(self, port: int = 0, *types: str) -> TensorRecord:
        return self._typed(self.record.outputs[port], types)

    def _typed(self, index: int, types: Sequence[str]) -> TensorRecord:
        tensor = self.lowered.model.tensors[index]
        require(tensor.dtype in (types or _TYPES), f"on {tensor.dtype}")
        require(min(tensor.shape, default=1) > 0, "on a tensor that is empty or has no fixed size")
        limits = np.iinfo("int32" if tensor.dtype in ("float32", "int64") else tensor.dtype)
        require(limits.min <= zero_point(tensor) <= limits.max, "with a zero point out of range")
        return tensor

    def constant(self, port: int, *types: str) -> NDArray[Any]:
        tensor = self.input(port, *types)
        require(tensor.stored_bytes and not tensor.variable, f"whose input {port} is not constant")
        return array(tensor)

    def bias(self, port: int, count: int) -> NDArray[np.int32]:
        if not self.has_input(port):
            return np.zeros(count, np.int32)
        return self.constant(port, "int32").reshape(count)

    def value(self, port: int = 0) -> Value:
        is_narrow = element_size(self.input(port)) == 1
        value = self.lowered.value(self.record.inputs[port])
        # Constants are arrays of bytes, with no alignment.
        require(is_narrow or not value.is_constant, f"on a constant {self.input(port).dtype}")
        return value

    def limits(self) -> dict[str, int]:
        """Return the least and the greatest int8 output that the fused activation lets through."""
        output, kind = self.output(0, "int8"), self.option("fused_activation_function")
        require(kind in _ACTIVATIONS, "with a fused activation that is not a ReLU")
        low, high = (
            end if real is None else zero_point(output) + nearest(np.float32(real) / scale(output))
            for real, end in zip(_ACTIVATIONS[kind], (-128, 127), strict=True)
        )
        return {"min": max(low, -128), "max": min(high, 127)}

    def add(
        self,
        inputs: Sequence[Value],
        *kernels: Kernel,
        to: int | Value = 0,
        states: Sequence[Value] = (),
    ) -> Value:
        """Add a layer that makes the output at a port, or writes a value that the model lacks."""
        tensor = None if isinstance(to, Value) else self.record.outputs[to]
        output = to if isinstance(to, Value) else Value(self.output(to).id, size(self.output(to)))
        for kernel in kernels:
            reads = zip(inputs, kernel.reads, strict=True)
            inside = all(0 <= spans.starts[0] <= spans.stops[-1] <= x.size for x, spans in reads)
            require(inside and kernel.writes.stops[-1] == output.size, "whose shapes disagree")
        label = f"op{self.number}" + (f"_{self._layers}" if self._layers else "")
        self._layers += 1
        layer = Layer(self.name, label, list(inputs), output, kernels, states, tensor)
        self.lowered.layers.append(layer)
        if isinstance(to, int):
            self.alias(output, to)
        return output

    def alias(self, value: Value, port: int = 0) -> None:
        """Let an output be the bytes of this value."""
        index, tensor = self.record.outputs[port], self.output(port)
        require(value.size == size(tensor), "whose shapes disagree")
        fresh = index not in self.lowered.values and not tensor.variable
        require(fresh, "that writes a tensor a second time")
        self.lowered.values[index] = value


Lowering = Callable[[Operation], None]
LOWERINGS: dict[str, Lowering] = {}


def lowers(*names: str) -> Callable[[Lowering], Lowering]:
    """Register the function that turns operators with these names into layers."""

    def register(function: Lowering) -> Lowering:
        LOWERINGS.update(dict.fromkeys(names, function))
        return function

    return register


def element_size(tensor: TensorRecord) -> int:
    require(tensor.dtype in _TYPES, f"on {tensor.dtype}")
    return np.dtype(tensor.dtype).itemsize


def size(tensor: TensorRecord) -> int:
    return math.prod(tensor.shape) * element_size(tensor)


def array(tensor: TensorRecord) -> NDArray[Any]:
    require(not tensor.sparse, "with sparse weights")
    require(len(tensor.data) == size(tensor), "with weights that are compressed or cut off")
    return np.frombuffer(tensor.data, tensor.dtype).reshape(tensor.shape)


def resting(tensor: TensorRecord) -> bytes:
    """Return the bytes that a variable has before anything is stored in it."""
    return bytes([zero_point(tensor) % 256 if tensor.dtype == "int8" else 0]) * size(tensor)


def scales(tensor: TensorRecord) -> NDArray[np.float32]:
    found = np.frombuffer(tensor.quantization[0], np.float32)
    require(tensor.channels and np.isfinite(found).all(), "on a tensor that is not quantised")
    return found


def scale(tensor: TensorRecord) -> np.float32:
    """Return the scale in single precision, in which some of the runtime's factors are rounded."""
    require(len(scales(tensor)) == 1, "on a tensor with a scale for each channel")
    require(scales(tensor)[0] > 0, "on a tensor whose scale is not positive")
    return np.float32(scales(tensor)[0])
