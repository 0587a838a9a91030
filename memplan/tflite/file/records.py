"""A model file as records: its tensors, operators and subgraphs.

Tensors are numbered through all subgraphs in turn, as the offline plan lists them.
"""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Any

import numpy as np
from numpy.typing import NDArray

PLAN_METADATA = b"OfflineMemoryAllocation"
ABSENT = -1  # an optional input that is left out
ARENA_ALIGNMENT = 16
MAX_ARENA = 2**31 - 1  # the runtime keeps sizes and offsets in an int32
_SHORT_CONSTANT = 1024  # bytes: enough for two int64 values for each dimension


@dataclass(frozen=True, slots=True)
class TensorRecord:
    id: str
    shape: tuple[int, ...]
    dtype: str
    quantization: tuple[bytes, bytes]  # the scales as float32, and the zero points as int64
    buffer: int
    stored_bytes: int  # 0 unless the file gives the tensor's value
    variable: bool
    data: bytes | NDArray[np.uint8] = field(default=b"", compare=False, repr=False)
    quantized_dimension: int = 0
    sparse: bool = False
    stored_shape: tuple[int, ...] | None = None  # the file's, where a kernel sets another `shape`

    @property
    def channels(self) -> int:
        """The number of scales, or 0 if the runtime takes the tensor as not quantized."""
        scales, zero_points = self.quantization
        return len(scales) // 4 if zero_points else 0

    def integers(self) -> list[int] | None:
        """The values of a short int32 or int64 constant, such as a shape, or else `None`."""
        width = {"int32": 4, "int64": 8}.get(self.dtype)
        if width is None or not 0 < len(self.data) <= _SHORT_CONSTANT or len(self.data) % width:
            return None
        values: list[int] = np.frombuffer(self.data, f"<i{width}").tolist()
        return values


class _Cache(dict[object, Any]):
    """A copy or a pickle of it starts empty, since its keys are functions."""

    def __reduce__(self) -> tuple[type[_Cache], tuple[()]]:
        return _Cache, ()


@dataclass(frozen=True, slots=True)
class OperatorRecord:
    id: str
    name: str
    custom: bool
    inputs: tuple[int, ...]
    outputs: tuple[int, ...]
    options: Mapping[str, Any]
    custom_options: bytes
    calls: Mapping[str, int]  # subgraphs by their role, in the order that the runtime visits them
    position: int  # of its table in the file
    intermediates: tuple[int, ...] = ()
    # What each kernel was found to need. Builds share most kernels, and each is asked many times.
    known: _Cache = field(default_factory=_Cache, init=False, compare=False, repr=False)


@dataclass(frozen=True, slots=True)
class SubgraphRecord:
    tensors: range
    inputs: tuple[int, ...]
    outputs: tuple[int, ...]
    operators: tuple[OperatorRecord, ...]
    operators_position: int  # of the first entry in the file's list of operators


@dataclass(frozen=True, slots=True)
class ModelFile:
    data: bytes
    place: str
    tensors: tuple[TensorRecord, ...]
    subgraphs: tuple[SubgraphRecord, ...]
    metadata: tuple[bytes, ...]  # the entries' names
    absolute_offsets: frozenset[int]  # where the file holds a uint64 counted from its start
    plan: tuple[int, ...] | None = None  # the offline plan: an offset for each tensor, or -1
    # The buffers whose bytes lie after the flatbuffer, where the runtime does not look.
    appended_buffers: Mapping[int, range] = field(default_factory=dict)
    # The operators whose code is only in the field that converters wrote before TensorFlow 2.4.
    old_codes: frozenset[str] = frozenset()

    @property
    def usable_plan(self) -> tuple[int, ...] | None:
        """The offline plan, unless the runtime would refuse it for its length."""
        return self.plan if len(self.plan or ()) == len(self.tensors) else None

    @property
    def operators(self) -> list[OperatorRecord]:
        return [operator for subgraph in self.subgraphs for operator in subgraph.operators]
