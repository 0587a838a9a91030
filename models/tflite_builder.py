"""A small writer of .tflite files, for the example model and the tests."""

from __future__ import annotations

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any

import flatbuffers
import numpy as np
import tflite
from numpy.typing import NDArray

Options = tuple[str, Mapping[str, Any]]  # a table of the schema, and its fields


@dataclass
class Tensor:
    name: str
    shape: Sequence[int]
    dtype: str | int = "float32"
    data: NDArray[Any] | None = None
    quantization: tuple[Any, Any] | None = None  # a scale and a zero point, or a list of each
    variable: bool = False
    quantized_dimension: int = 0


@dataclass
class Operator:
    name: str | int  # a name that is not built in makes a custom operator
    inputs: Sequence[int]
    outputs: Sequence[int]
    options: Options | None = None
    custom_options: bytes | None = None


@dataclass
class Subgraph:
    tensors: list[Tensor] = field(default_factory=list)
    operators: list[Operator] = field(default_factory=list)
    inputs: list[int] = field(default_factory=list)
    outputs: list[int] = field(default_factory=list)

    def tensor(
        self, name: str, shape: Sequence[int], dtype: str | int = "float32", **rest: Any
    ) -> int:
        self.tensors.append(Tensor(name, shape, dtype, **rest))
        return len(self.tensors) - 1

    def input(self, name: str, shape: Sequence[int], dtype: str = "float32", **rest: Any) -> int:
        self.inputs.append(self.tensor(name, shape, dtype, **rest))
        return self.inputs[-1]

    def constant(self, name: str, data: NDArray[Any], **rest: Any) -> int:
        return self.tensor(name, data.shape, data.dtype.name, data=data, **rest)

    def apply(
        self,
        operator: str,
        inputs: Sequence[int],
        name: str = "",
        options: Options | None = None,
        **changes: Any,
    ) -> int:
        """Add an operator whose output is like its first input, but for the `changes`."""
        first = self.tensors[inputs[0]]
        like = {"shape": first.shape, "dtype": first.dtype, "quantization": first.quantization}
        output = self.tensor(name, **(like | changes))
        self.operators.append(Operator(operator, inputs, [output], options))
        return output


def build(*subgraphs: Subgraph, metadata: Mapping[str, bytes] | None = None) -> bytes:
    writer = _Writer()
    graphs = [writer.subgraph(subgraph) for subgraph in subgraphs]
    entries = [
        writer.table("Metadata", Name=name, Buffer=writer.buffer(data))
        for name, data in (metadata or {}).items()
    ]
    root = writer.table(
        "Model",
        Version=3,
        OperatorCodes=[writer.operator_code(name) for name in writer.codes],
        Subgraphs=graphs,
        Buffers=writer.buffers,
        Metadata=entries,
    )
    writer.builder.Finish(root, b"TFL3")
    return bytes(writer.builder.Output())


def _ints(values: Sequence[int]) -> NDArray[np.int32]:
    return np.array(values, dtype=np.int32)


class _Writer:
    def __init__(self) -> None:
        self.builder = flatbuffers.Builder()
        self.buffers = [self.table("Buffer")]
        self.codes: dict[str | int, int] = {}

    def table(self, kind: str, **fields: Any) -> int:
        """A field is a scalar, a string, an array, a list of tables, or `None` if absent."""
        values = {key: self._stored(value) for key, value in fields.items() if value is not None}
        getattr(tflite, f"{kind}Start")(self.builder)
        for key, value in values.items():
            add: Callable[[Any, Any], None] = getattr(tflite, f"{kind}Add{key}")
            add(self.builder, value)
        return int(self.builder.EndObject())

    def _stored(self, value: Any) -> Any:
        if isinstance(value, str):
            return self.builder.CreateString(value)
        if isinstance(value, np.ndarray):
            return self.builder.CreateNumpyVector(value)
        if isinstance(value, bytes):
            self.builder.Prep(16, len(value))
            return self.builder.CreateByteVector(value)
        if isinstance(value, list):
            self.builder.StartVector(4, len(value), 4)
            for table in reversed(value):
                self.builder.PrependUOffsetTRelative(table)
            return self.builder.EndVector()
        return value

    def buffer(self, data: bytes) -> int:
        self.buffers.append(self.table("Buffer", Data=data))
        return len(self.buffers) - 1

    def operator_code(self, name: str | int) -> int:
        custom = tflite.BuiltinOperator.CUSTOM
        code = name if isinstance(name, int) else getattr(tflite.BuiltinOperator, name, custom)
        return self.table(
            "OperatorCode",
            DeprecatedBuiltinCode=min(code, 127),
            BuiltinCode=code,
            CustomCode=name if code == custom else None,
        )

    def subgraph(self, subgraph: Subgraph) -> int:
        return self.table(
            "SubGraph",
            Tensors=[self._tensor(tensor) for tensor in subgraph.tensors],
            Inputs=_ints(subgraph.inputs),
            Outputs=_ints(subgraph.outputs),
            Operators=[self._operator(operator) for operator in subgraph.operators],
        )

    def _tensor(self, tensor: Tensor) -> int:
        dtype = tensor.dtype
        quantization = tensor.quantization and self.table(
            "QuantizationParameters",
            Scale=np.ravel(tensor.quantization[0]).astype(np.float32),
            ZeroPoint=np.ravel(tensor.quantization[1]).astype(np.int64),
            QuantizedDimension=tensor.quantized_dimension,
        )
        return self.table(
            "Tensor",
            Name=tensor.name or None,
            Shape=_ints(tensor.shape),
            Type=dtype if isinstance(dtype, int) else getattr(tflite.TensorType, dtype.upper()),
            Buffer=0 if tensor.data is None else self.buffer(tensor.data.tobytes()),
            Quantization=quantization,
            IsVariable=tensor.variable,
        )

    def _operator(self, operator: Operator) -> int:
        kind, fields = operator.options or ("NONE", {})
        return self.table(
            "Operator",
            OpcodeIndex=self.codes.setdefault(operator.name, len(self.codes)),
            Inputs=_ints(operator.inputs),
            Outputs=_ints(operator.outputs),
            BuiltinOptionsType=getattr(tflite.BuiltinOptions, kind),
            BuiltinOptions=operator.options and self.table(kind, **fields),
            CustomOptions=operator.custom_options,
        )
