"""Which tensors the runtime keeps in the arena's head, and the bytes that it gives each."""

from __future__ import annotations

import shlex
from collections.abc import Callable, Mapping, Sequence
from contextlib import suppress
from dataclasses import replace

from memplan.core.checked import suggestion
from memplan.core.errors import MemplanError
from memplan.core.units import quote
from memplan.graph.sizes import element_count, shape_bytes
from memplan.tflite.file.records import (
    ABSENT,
    ARENA_ALIGNMENT,
    MAX_ARENA,
    ModelFile,
    OperatorRecord,
    TensorRecord,
)

Shape = tuple[int, ...]

_STORED_AS = {"int4": "int8", "resource": "int32"}
_UNSIZED = {"string", "variant"}


def rounded(size: int, multiple: int = ARENA_ALIGNMENT) -> int:
    """The size rounded up, by default to the arena's alignment."""
    return -(-size // multiple) * multiple


def exact_bytes(tensor: TensorRecord, place: str = "") -> int | None:
    """The tensor's bytes before rounding, or `None` if its shape or type has no fixed size."""
    if tensor.dtype in _UNSIZED or min(tensor.shape, default=0) < 0:
        return None
    dtype = _STORED_AS.get(tensor.dtype, tensor.dtype)
    return shape_bytes(tensor.shape, dtype, where=f"{place}: tensor {quote(tensor.id)}")


def head_sizes(model: ModelFile, given: Mapping[str, int]) -> dict[int, int | None]:
    """The rounded size of each tensor in the head; `None` if it is unknown and not `given`."""
    handles = {
        tensor
        for operator in model.operators
        if operator.name == "VAR_HANDLE"
        for tensor in operator.outputs
    }
    sizes: dict[int, int | None] = {}
    for index, tensor in enumerate(model.tensors):
        if tensor.stored_bytes or tensor.variable or index in handles:
            continue
        size = exact_bytes(tensor, model.place)
        if tensor.id in given:
            if given[tensor.id] < (size or 0):
                raise MemplanError(
                    "BufferSize",
                    f"{model.place}: --size gives tensor {quote(tensor.id)} {given[tensor.id]:,}"
                    f" bytes, but its shape needs {size:,}",
                )
            size = given[tensor.id]
        if size is None:
            sizes[index] = None
        elif size:
            sizes[index] = arena_bytes(size, f"{model.place}: tensor {quote(tensor.id)}")
    ids = {tensor.id for tensor in model.tensors}
    for name in given:
        if name not in ids:
            raise MemplanError(
                "TensorId",
                f"{model.place}: --size names the unknown tensor {quote(name)}"
                f"{suggestion(name, ids)}",
            )
    return sizes


def arena_bytes(size: int, where: str) -> int:
    """The rounded size of a buffer, which must be one that the runtime can hold."""
    if not 0 <= rounded(size) <= MAX_ARENA or size < 0:
        raise MemplanError(
            "BufferSize", f"{where} needs {size:,} bytes; TFLite Micro allows from 0 to 2 GiB"
        )
    return rounded(size)


def unknown_size(model: ModelFile, unknown: Sequence[int]) -> MemplanError:
    """The error for tensors that have no fixed size, with the flags that would give them one."""
    first = model.tensors[unknown[0]]
    makers = (operator for operator in model.operators if unknown[0] in operator.outputs)
    origin = next((f"made by {quote(operator.id)}" for operator in makers), "an input")
    cause = f"type {first.dtype}" if first.dtype in _UNSIZED else f"shape {list(first.shape)}"
    flags = " ".join(
        f"--size {shlex.quote(f'{model.tensors[index].id}=BYTES')}" for index in unknown[:10]
    )
    more = f", and likewise for {len(unknown) - 10:,} more" if len(unknown) > 10 else ""
    return MemplanError(
        "UnknownShape",
        f"{model.place}: tensor {quote(first.id)}, {origin}, has no fixed size ({cause});"
        f" convert the model with fixed shapes, or add {flags}{more}",
    )


def with_prepared_shapes(model: ModelFile) -> ModelFile:
    """The model after its kernels' set-up, in which a few overrule the shape of their output."""
    tensors = list(model.tensors)
    for operator in model.operators:
        rule = None if operator.custom else _PREPARED_SHAPES.get(operator.name)
        if rule is None or len(operator.outputs) != 1 or ABSENT in operator.inputs:
            continue
        output = tensors[operator.outputs[0]]
        inputs = [tensors[index].shape for index in operator.inputs]
        # The runtime refuses an operator that is malformed in these ways.
        with suppress(LookupError, ZeroDivisionError):
            if all(min(shape, default=0) >= 0 for shape in inputs):
                stored = output.shape if output.stored_shape is None else output.stored_shape
                shape = rule(operator, inputs, stored)
                tensors[operator.outputs[0]] = replace(output, shape=shape, stored_shape=stored)
    return replace(model, tensors=tuple(tensors))


def _reshape(operator: OperatorRecord, inputs: list[Shape], stored: Shape) -> Shape:
    if len(inputs) == 1 and stored == (0,):
        return ()
    if stored.count(-1) != 1:
        return stored
    rest = element_count(inputs[0]) // element_count(abs(size) for size in stored)
    return tuple(rest if size == -1 else size for size in stored)


def _gather(operator: OperatorRecord, inputs: list[Shape], stored: Shape) -> Shape:
    values, indices = inputs[0], inputs[1]
    axis = operator.options.get("axis", 0) % len(values)
    return values[:axis] + indices[operator.options.get("batch_dims", 0) :] + values[axis + 1 :]


def _move_depth(operator: OperatorRecord, inputs: list[Shape], stored: Shape) -> Shape:
    shape, block = inputs[0], operator.options["block_size"]
    if operator.name == "DEPTH_TO_SPACE":
        return shape[0], shape[1] * block, shape[2] * block, shape[3] // block**2
    return shape[0], shape[1] // block, shape[2] // block, shape[3] * block**2


def _pool(operator: OperatorRecord, inputs: list[Shape], stored: Shape) -> Shape:
    shape, options = inputs[0], operator.options
    cropped = bool(options["padding"])  # SAME is 0
    height = -((cropped * (options["filter_height"] - 1) - shape[1]) // options["stride_h"])
    width = -((cropped * (options["filter_width"] - 1) - shape[2]) // options["stride_w"])
    return shape[0], height, width, shape[3]


_PREPARED_SHAPES: dict[str, Callable[[OperatorRecord, list[Shape], Shape], Shape]] = {
    "RESHAPE": _reshape,
    "GATHER": _gather,
    "GATHER_ND": lambda _, inputs, stored: inputs[1][:-1] + inputs[0][inputs[1][-1] :],
    "EMBEDDING_LOOKUP": lambda _, inputs, stored: (inputs[0][0], *inputs[1][1:]),
    "DEPTH_TO_SPACE": _move_depth,
    "SPACE_TO_DEPTH": _move_depth,
    "L2_POOL_2D": _pool,
}
