"""The shapes of standard operators, where runtimes compute other ones than `onnx` infers.

ONNX Runtime is the measure. Each correction takes a node's attributes, its inputs and the outputs
that `onnx` has inferred, and returns the right outputs.
"""

from __future__ import annotations

import math
from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import replace
from itertools import zip_longest
from typing import Any

import numpy as np

from memplan.core.limits import MAX_ITEMS
from memplan.frontends.onnx.values import UNNAMED, Dimension, Inputs, ValueInfo

Attributes = Mapping[str, Any]
Shape = tuple[Dimension, ...]

_TO_THE_END = (2**31 - 1, 2**63 - 1)  # as the end of a slice, in whichever direction it runs


def corrected(
    op: str, attributes: Attributes, inputs: Inputs, outputs: list[ValueInfo]
) -> list[ValueInfo]:
    """Return a node's outputs as a runtime makes them, given those that `onnx` has inferred."""
    if op in _OUTPUTS:
        return _OUTPUTS[op](attributes, inputs, outputs)
    if op in _SHAPES and all(each.shape is not None for each in inputs if each):
        shape = _SHAPES[op](attributes, inputs)
        if shape is not None:
            if any(isinstance(each, int) and each < 0 for each in shape):
                raise ValueError("an output would have a negative dimension")
            return [replace(each, shape=tuple(shape)) for each in outputs]
    return outputs


def _shape(inputs: Inputs, port: int) -> Shape:
    value = inputs[port] if port < len(inputs) else None
    return (value and value.shape) or ()


def _data(inputs: Inputs, port: int, default: Any = None) -> Any:
    """Return an input's numbers as a list, `default` if it is left out, or None if unknown."""
    value = inputs[port] if port < len(inputs) else None
    if value is None:
        return default
    return None if value.data is None else value.data.ravel().tolist()


def _broadcast(sizes: Iterable[Dimension]) -> Dimension:
    """Return the size that these take together. A known one above 1 settles the open ones."""
    others = set(sizes) - {1}
    if known := [each for each in others if isinstance(each, int)]:
        return max(known)
    return UNNAMED if len(others) > 1 else next(iter(others), 1)


def _broadcast_shapes(shapes: Iterable[Shape]) -> list[Dimension]:
    columns = zip_longest(*(shape[::-1] for shape in shapes), fillvalue=1)
    return [_broadcast(column) for column in columns][::-1]


def _prelu(_: Attributes, inputs: Inputs) -> Sequence[Dimension] | None:
    """The slope may be larger than the input. In old models, it is one number for each channel."""
    x, slope = _shape(inputs, 0), _shape(inputs, 1)
    pairs = zip(x[::-1], slope[::-1], strict=False)
    clash = any(isinstance(a, int) and isinstance(b, int) and 1 != a != b != 1 for a, b in pairs)
    return None if clash else _broadcast_shapes([x, slope])


def _einsum(attributes: Attributes, inputs: Inputs) -> Sequence[Dimension]:
    """A letter of size 1 in one operand is broadcast to its size in another."""
    left, arrow, right = attributes["equation"].replace(" ", "").replace("...", ".").partition("->")
    sizes: dict[str, list[Dimension]] = {}
    batches = []
    for port, term in enumerate(left.split(",")):
        before, _, after = term.partition(".")
        shape = _shape(inputs, port)
        end = len(shape) - len(after)
        batches.append(shape[len(before) : end])
        for letter, size in zip(before + after, shape[: len(before)] + shape[end:], strict=True):
            sizes.setdefault(letter, []).append(size)
    if not arrow:
        right = "." + "".join(sorted(each for each in sizes if left.count(each) == 1))
    dimensions = {letter: [_broadcast(each)] for letter, each in sizes.items()}
    dimensions["."] = _broadcast_shapes(batches)
    return [each for letter in right for each in dimensions[letter]]


def _resize(attributes: Attributes, inputs: Inputs) -> Sequence[Dimension] | None:
    """A side is multiplied by its scale in 32 bits, so 40 x 1.3 is 52 and not just below it."""
    scales = attributes.get("scales") or _data(inputs, 1 if len(inputs) == 2 else 2)
    shape = list(_shape(inputs, 0))
    axes = attributes.get("axes", range(len(shape)))
    if scales:
        for axis, scale in zip(axes, scales, strict=True):
            if isinstance(side := shape[axis], int):
                shape[axis] = int(np.float32(scale) * np.float32(side))
            elif scale != 1:
                shape[axis] = UNNAMED
        return shape
    policy, sizes = attributes.get("keep_aspect_ratio_policy", "stretch"), _data(inputs, 3)
    sides = {axis: side for axis in axes if isinstance(side := shape[axis], int) and side}
    if policy == "stretch" or not sizes or len(sides) < len(axes):
        return None
    pairs = zip(sides.items(), sizes, strict=True)
    ratios = {axis: float(np.float32(size) / np.float32(side)) for (axis, side), size in pairs}
    choose = min if policy == "not_larger" else max
    for axis, side in sides.items():
        # ONNX Runtime leaves a negative axis out of the policy, and at its old size.
        runtime = choose(ratios[each] for each in sides if each >= 0) if axis >= 0 else 1
        scale = max(choose(ratios.values()), runtime)
        shape[axis] = int(float(np.float32(scale) * np.float32(side)) + 0.5)
    return shape


def _windows(
    attributes: Attributes, sides: Shape, kernel: Shape
) -> Iterable[tuple[Dimension, int, int, int, int]]:
    """Yield, for each side: itself, the kernel's reach, the stride, and the pads at both ends."""
    rank = len(sides)
    pads = attributes.get("pads", [0] * 2 * rank)
    dilations, strides = (attributes.get(name, [1] * rank) for name in ("dilations", "strides"))
    for axis, (side, size) in enumerate(zip(sides, kernel, strict=True)):
        reach = (size - 1) * dilations[axis] + 1 if isinstance(size, int) else 0
        yield side if reach else UNNAMED, reach, strides[axis], pads[axis], pads[rank + axis]


def _pool(attributes: Attributes, inputs: Inputs) -> Sequence[Dimension] | None:
    """With `ceil_mode`, a last window that would start in the padding is dropped."""
    if not attributes.get("ceil_mode"):
        return None
    x = _shape(inputs, 0)
    shape = list(x[:2])
    for side, reach, stride, before, after in _windows(
        attributes, x[2:], attributes["kernel_shape"]
    ):
        if not isinstance(side, int):
            shape.append(UNNAMED)
        elif attributes.get("auto_pad", "").startswith("SAME"):
            shape.append(-(-side // stride))
        else:
            count = -(-(side + before + after - reach) // stride) + 1
            shape.append(count - ((count - 1) * stride >= side + before))
    return shape


def _conv_transpose(attributes: Attributes, inputs: Inputs) -> Sequence[Dimension]:
    """SAME pads the output down to side x stride, its `output_padding` included."""
    x, weights = _shape(inputs, 0), _shape(inputs, 1)
    channels = weights[1] * attributes.get("group", 1) if isinstance(weights[1], int) else UNNAMED
    shape = [x[0], channels]
    if wanted := attributes.get("output_shape"):
        return shape + list(wanted[2 - len(x) :])
    windows = _windows(attributes, x[2:], attributes.get("kernel_shape", weights[2:]))
    extras = attributes.get("output_padding", [0] * (len(x) - 2))
    for (side, reach, stride, before, after), extra in zip(windows, extras, strict=True):
        if isinstance(side, int):
            whole = (side - 1) * stride + reach + extra
            same = attributes.get("auto_pad", "").startswith("SAME")
            shape.append(min(whole, side * stride) if same else whole - before - after)
        else:
            shape.append(UNNAMED)
    return shape


def _unpool(_: Attributes, inputs: Inputs) -> Sequence[Dimension] | None:
    return _data(inputs, 2) or None


def _range(_: Attributes, inputs: Inputs) -> Sequence[Dimension] | None:
    """The count is worked out in 64 bits, whatever the type."""
    given = [_data(inputs, port) for port in range(3)]
    if None in given:
        return None
    (start,), (limit,), (step,) = given
    exact = isinstance(step, int)
    return [max(0, -((start - limit) // step) if exact else math.ceil((limit - start) / step))]


def _slice(attributes: Attributes, inputs: Inputs) -> Sequence[Dimension] | None:
    starts, ends = (
        attributes.get(name) or _data(inputs, p) for p, name in ((1, "starts"), (2, "ends"))
    )
    count = len(starts or ())
    axes, steps = (
        attributes.get("axes") or _data(inputs, 3, range(count)),
        _data(inputs, 4, [1] * count),
    )
    if None in (starts, ends, axes, steps):
        return None
    shape = list(_shape(inputs, 0))
    for axis, start, end, step in zip(axes, starts, ends, steps, strict=True):
        if isinstance(side := shape[axis], int):
            start = max(start, -side)  # also backwards, where Python would take nothing
            shape[axis] = len(range(side)[start : None if end in _TO_THE_END else end : step])
        elif (start, step) != (0, 1) or end not in _TO_THE_END:
            shape[axis] = UNNAMED
    return shape


def _attention(attributes: Attributes, inputs: Inputs, outputs: list[ValueInfo]) -> list[ValueInfo]:
    """With no past, the present keys and values are the new ones, split by head."""
    for port, value in enumerate(inputs[1:3], 1):
        if port < len(outputs) and not any(inputs[4:6]) and value and (shape := value.numbers):
            if len(shape) == 3:
                heads = attributes["kv_num_heads"]
                shape = (shape[0], heads, shape[1], shape[2] // heads)
            outputs[port] = ValueInfo(value.element, shape)
    return outputs


def _batch_norm(_: Attributes, inputs: Inputs, outputs: list[ValueInfo]) -> list[ValueInfo]:
    """Each statistic is like the running mean. Old versions infer none of them."""
    mean = inputs[3] or ValueInfo()
    return [outputs[0], *(ValueInfo(mean.element, mean.shape) for _ in outputs[1:])]


def _split_to_sequence(
    attributes: Attributes, inputs: Inputs, outputs: list[ValueInfo]
) -> list[ValueInfo]:
    whole, sizes = inputs[0], _data(inputs, 1, [1])
    if whole is None or whole.numbers is None or sizes is None:
        return outputs
    axis = range(len(whole.numbers))[attributes.get("axis", 0)]
    before, side, after = whole.numbers[:axis], whole.numbers[axis], whole.numbers[axis + 1 :]
    kept = attributes.get("keepdims", 1) or _shape(inputs, 1)
    if not _shape(inputs, 1):  # one length for all, of which the last may be shorter
        if side // sizes[0] > MAX_ITEMS:
            return outputs
        sizes = [min(sizes[0], side - start) for start in range(0, side, sizes[0])]
    parts = {
        size: ValueInfo(
            whole.element, (*before, size, *after) if kept or size != 1 else before + after
        )
        for size in set(sizes)
    }
    return [replace(outputs[0], items=tuple(parts[size] for size in sizes))]


def _sequence_construct(_: Attributes, inputs: Inputs, outputs: list[ValueInfo]) -> list[ValueInfo]:
    items = tuple(ValueInfo(each.element, each.shape) for each in inputs if each and each.exact)
    return [replace(outputs[0], items=items)] if len(items) == len(inputs) else outputs


def _sequence_at(_: Attributes, inputs: Inputs, outputs: list[ValueInfo]) -> list[ValueInfo]:
    items, position = inputs[0] and inputs[0].items, _data(inputs, 1)
    if not items:
        return outputs
    if position is None and len({each.shape for each in items}) > 1:
        return [replace(outputs[0], most=max(each.bytes or 0 for each in items))]
    return [items[position[0] if position else 0]]


def _concat_sequence(
    attributes: Attributes, inputs: Inputs, outputs: list[ValueInfo]
) -> list[ValueInfo]:
    if not (items := inputs[0] and inputs[0].items):
        return outputs
    shape, axis = list(items[0].numbers or ()), attributes["axis"]
    if attributes.get("new_axis"):
        shape.insert(range(len(shape) + 1)[axis], len(items))
    else:
        shape[axis] = sum((each.numbers or ())[axis] for each in items)
    return [ValueInfo(items[0].element, tuple(shape))]


# Each gives the shape of all the node's outputs, or None where `onnx` is right.
_SHAPES: dict[str, Callable[[Attributes, Inputs], Sequence[Dimension] | None]] = {
    **dict.fromkeys(("AveragePool", "LpPool", "MaxPool"), _pool),
    **dict.fromkeys(("Resize", "Upsample"), _resize),
    "ConvTranspose": _conv_transpose,
    "Einsum": _einsum,
    "MaxUnpool": _unpool,
    "PRelu": _prelu,
    "Range": _range,
    "Slice": _slice,
}
_OUTPUTS: dict[str, Callable[[Attributes, Inputs, list[ValueInfo]], list[ValueInfo]]] = {
    "Attention": _attention,
    "BatchNormalization": _batch_norm,
    "ConcatFromSequence": _concat_sequence,
    "SequenceAt": _sequence_at,
    "SequenceConstruct": _sequence_construct,
    "SplitToSequence": _split_to_sequence,
}
