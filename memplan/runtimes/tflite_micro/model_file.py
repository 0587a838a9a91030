"""What planning needs from a model file.

Tensors are numbered through all subgraphs in turn, as the offline plan lists them.
"""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

PLAN_METADATA = b"OfflineMemoryAllocation"
ABSENT = -1  # an optional input that is left out
ARENA_ALIGNMENT = 16
MAX_ARENA = 2**31 - 1  # the runtime keeps sizes and offsets in an int32


@dataclass(frozen=True, slots=True)
class TensorRecord:
    id: str
    shape: tuple[int, ...]
    dtype: str
    quantization: tuple[bytes, bytes]  # scales and zero points, only ever compared
    buffer: int
    stored_bytes: int  # 0 unless the file gives the tensor's value
    variable: bool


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

    @property
    def operators(self) -> list[OperatorRecord]:
        return [operator for subgraph in self.subgraphs for operator in subgraph.operators]
