"""Operators that only move bytes. All are copies with strides, which also say what a row reads."""

from __future__ import annotations

import math
from collections.abc import Sequence
from typing import Any

import numpy as np

from memplan.tflite.compile.layers import Kernel, Spans, Value
from memplan.tflite.compile.operation import Operation, element_size, lowers, require
from memplan.tflite.file.records import TensorRecord
from memplan.tflite.rows import first_long_axis, zero_point

_LOOPS = 4  # in `copy`, within a row and around a run of bytes


def strides_of(shape: Sequence[int], element: int = 1) -> list[int]:
    return [element * math.prod(shape[axis + 1 :]) for axis in range(len(shape))]


def merged_loops(counts: Sequence[int], *strides: Sequence[int]) -> list[list[int]]:
    """Return the fewest loops that go over the same places: each a count, then its strides."""
    loops: list[list[int]] = []
    for count, *steps in zip(counts, *strides, strict=True):
        if loops and loops[-1][1:] == [count * step for step in steps]:
            loops[-1] = [loops[-1][0] * count, *steps]
        elif count > 1:
            loops.append([count, *steps])
    return loops


def _copy(
    counts: Sequence[int], source: Sequence[int], target: Sequence[int], element: int
) -> tuple[dict[str, Any], float]:
    """Return the parameters of a copy whose first axis is the rows, and a row's instructions."""
    loops = merged_loops([*counts[1:], element], [*source[1:], 1], [*target[1:], 1])
    run = loops.pop()[0] if loops and loops[-1][1:] == [1, 1] else 1
    require(len(loops) <= _LOOPS, "over so many axes")
    loops = [[counts[0], source[0], target[0]], *[[1, 0, 0]] * (_LOOPS - len(loops)), *loops]
    columns = dict(zip(("counts", "from", "to"), map(list, zip(*loops, strict=True)), strict=True))
    runs = math.prod(loop[0] for loop in loops[1:])
    each = 7 if run == 1 else 35 + 0.8 * run
    if runs == 1 and source[0] == target[0] == run:
        return columns | {"run": run}, 0.8 * run
    return columns | {"run": run}, 20 + runs * (each + 15 / loops[-1][0])


def _gather(shape: Sequence[int], strides: Sequence[int], start: int, element: int) -> Kernel:
    """Return the kernel that reads an array of this shape, with these strides in bytes."""
    axis = first_long_axis(shape)
    shape, strides = list(shape[axis:]) or [1], list(strides[axis:]) or [element]
    target = strides_of(shape, element)
    parameters, each = _copy(shape, strides, target, element)
    reach = element + sum((n - 1) * step for n, step in zip(shape[1:], strides[1:], strict=True))
    reads = Spans.sliding(shape[0], strides[0], reach, start)
    writes = Spans.sliding(shape[0], target[0])
    return Kernel("copy", "copy", parameters, [reads], writes, lambda rows: 70 + rows * each)


def plain_copy(tensor: TensorRecord) -> Kernel:
    element = element_size(tensor)
    return _gather(tensor.shape, strides_of(tensor.shape, element), 0, element)


def _add_view(
    operation: Operation,
    shape: Sequence[int],
    strides: Sequence[int],
    start: int = 0,
    source: int = 0,
    to: int = 0,
) -> None:
    """Make an output from a view of an input. The strides and the start count elements."""
    element, value = element_size(operation.input(source)), operation.value(source)
    operation.output(to, operation.input(source).dtype)
    if merged_loops(shape, strides) in ([], [[value.size // element, 1]]) and value.size == (
        math.prod(shape) * element
    ):
        operation.alias(value, to)
    else:
        kernel = _gather(shape, [step * element for step in strides], start * element, element)
        operation.add([value], kernel, to=to)


def _add_slice(operation: Operation, ranges: Sequence[range], source: int = 0, to: int = 0) -> None:
    require(all(each.step > 0 for each in ranges), "with a negative stride")
    require(all(ranges), "whose output is empty")
    axes = list(zip(ranges, strides_of(operation.input(source).shape), strict=True))
    start = sum(each.start * stride for each, stride in axes)
    strides = [each.step * stride for each, stride in axes]
    _add_view(operation, [len(each) for each in ranges], strides, start, source, to)


@lowers("RESHAPE", "SQUEEZE", "EXPAND_DIMS")
def _reshape(operation: Operation) -> None:
    operation.alias(operation.value())


@lowers("TRANSPOSE")
def _transpose(operation: Operation) -> None:
    _add_transposed(operation, operation.input().shape, operation.constant(1, "int32").tolist())


@lowers("SPACE_TO_DEPTH", "DEPTH_TO_SPACE")
def _blocks(operation: Operation) -> None:
    (batches, height, width, depth), block = operation.input().shape, operation.option("block_size")
    shape = (batches, height // block, block, width // block, block, depth)
    if operation.name == "DEPTH_TO_SPACE":
        shape = (batches, height, width, block, block, depth // block**2)
    _add_transposed(operation, shape, (0, 1, 3, 2, 4, 5))


def _add_transposed(operation: Operation, shape: Sequence[int], order: Sequence[int]) -> None:
    strides = strides_of(shape)
    _add_view(operation, [shape[axis] for axis in order], [strides[axis] for axis in order])


@lowers("SLICE")
def _slice(operation: Operation) -> None:
    starts, lengths = (operation.constant(port, "int32", "int64").tolist() for port in (1, 2))
    axes = zip(operation.input().shape, starts, lengths, strict=True)
    _add_slice(operation, [range(n)[at : None if size < 0 else at + size] for n, at, size in axes])


@lowers("STRIDED_SLICE")
def _strided_slice(operation: Operation) -> None:
    unusual = ("ellipsis_mask", "new_axis_mask", "offset")
    require(not any(map(operation.option, unusual)), "with an ellipsis, a new axis or an offset")
    ranges = [range(length) for length in operation.input().shape]
    columns = (operation.constant(port, "int32").tolist() for port in (1, 2, 3))
    for axis, (start, stop, step) in enumerate(zip(*columns, strict=True)):
        start = None if operation.option("begin_mask") >> axis & 1 else start
        stop = None if operation.option("end_mask") >> axis & 1 else stop
        if operation.option("shrink_axis_mask") >> axis & 1:
            ranges[axis] = ranges[axis][start::step][:1]
        else:
            ranges[axis] = ranges[axis][start:stop:step]
    _add_slice(operation, ranges)


@lowers("SPLIT", "SPLIT_V", "UNPACK")
def _split(operation: Operation) -> None:
    source = int(operation.name == "SPLIT")
    shape, start = operation.input(source).shape, 0
    if unpacks := operation.name == "UNPACK":
        axis = operation.option("axis")
    else:
        axis = operation.constant(0 if source else 2, "int32").item()
    for port in range(len(operation.record.outputs)):
        ranges = [range(length) for length in shape]
        length = 1 if unpacks else operation.output(port).shape[axis]
        ranges[axis] = ranges[axis][start : (start := start + length)]
        _add_slice(operation, ranges, source, port)


@lowers("CONCATENATION", "PACK")
def _concatenation(operation: Operation) -> None:
    output, ports = operation.output(), range(len(operation.record.inputs))
    require(not operation.option("fused_activation_function"), "with a fused activation")
    axis = range(len(output.shape))[operation.option("axis")]
    shapes = [operation.input(port, output.dtype).shape for port in ports]
    if operation.name == "PACK":
        shapes = [(*shape[:axis], 1, *shape[axis:]) for shape in shapes]
    join(operation, [operation.value(port) for port in ports], shapes, axis, element_size(output))


def join(
    operation: Operation,
    values: Sequence[Value],
    shapes: Sequence[Sequence[int]],
    axis: int,
    element: int,
) -> None:
    """Make the output from these values, one after another along an axis."""
    others = {(*shape[:axis], *shape[axis + 1 :]) for shape in shapes}
    require(len(others) == 1, "whose shapes disagree")
    whole, corners = list(shapes[0]), []
    whole[axis] = 0
    for shape in shapes:
        corners.append([whole[axis] if each == axis else 0 for each in range(len(whole))])
        whole[axis] += shape[axis]
    if len(values) == 1:
        operation.alias(values[0])
    else:
        operation.add(values, _paste(whole, shapes, corners, element))


@lowers("PAD", "PADV2")
def _pad(operation: Operation) -> None:
    source, output = operation.input(0, "int8"), operation.output(0, "int8")
    paddings = operation.constant(1, "int32").tolist()
    whole = tuple(n + sum(added) for n, added in zip(source.shape, paddings, strict=True))
    require(np.min(paddings) >= 0 and whole == output.shape, "whose shapes disagree")
    fill = operation.constant(2, "int8").item() if operation.has_input(2) else zero_point(output)
    corner = [before for before, _ in paddings]
    operation.add([operation.value()], _paste(whole, [source.shape], [corner], 1, fill))
    if fill == zero_point(output):
        operation.lowered.padded[operation.record.outputs[0]] = (operation.value(), paddings)


def _paste(
    whole: Sequence[int],
    shapes: Sequence[Sequence[int]],
    corners: Sequence[Sequence[int]],
    element: int,
    fill: int | None = None,
) -> Kernel:
    """Return the kernel that copies each input into a box of the output, from its corner on."""
    axis = first_long_axis(whole)
    rows, target = whole[axis], strides_of(whole[axis:], element)
    calls, reads, each_row = [], [], 0.0 if fill is None else 0.5 * target[0]
    for shape, corner in zip(shapes, corners, strict=True):
        source = strides_of(shape[axis:], element)
        parameters, each = _copy(shape[axis:], source, target, element)
        start = sum(at * step for at, step in zip(corner[axis + 1 :], target[1:], strict=True))
        parameters |= {"first_row": corner[axis], "start": start}
        calls.append(parameters if fill is None else parameters | {"fills": 1, "fill": fill})
        taken = np.clip(np.arange(rows + 1) - corner[axis], 0, shape[axis]) * source[0]
        reads.append(Spans(taken[:-1], taken[1:]))
        each_row += each * shape[axis] / rows
    writes = Spans.sliding(rows, target[0])
    return Kernel("copy", "copy", calls, reads, writes, lambda n: 70 * len(calls) + n * each_row)
