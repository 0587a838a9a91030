"""Shape rules for elementwise operators, matrix products and reductions."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from itertools import zip_longest
from typing import Any

from memplan.graph.items import Tensor
from memplan.graph.shapes.arguments import Attributes, Output, axis_in, same, shapes_of
from memplan.graph.sizes import Shape, dtype_bits, known_dtype


def broadcast(shapes: Sequence[Shape]) -> Shape:
    """Broadcast shapes as NumPy does. A name beside a number above 1 gives that number."""
    result: list[int | str] = []
    for dimensions in zip_longest(*map(reversed, shapes), fillvalue=1):
        sizes = [each for each in dict.fromkeys(dimensions) if each != 1]
        sizes = [each for each in sizes if isinstance(each, int)] or sizes
        if len(sizes) > 1:
            raise ValueError(f"the dimensions {sizes[0]!r} and {sizes[1]!r} do not broadcast")
        result.append(sizes[0] if sizes else 1)
    return tuple(reversed(result))


def widest_dtype(inputs: Sequence[Tensor]) -> str | None:
    dtypes = [tensor.dtype for tensor in inputs if tensor.dtype and known_dtype(tensor.dtype)]
    return max(dtypes, key=dtype_bits, default=None)


def like_first(inputs: Sequence[Tensor], attributes: Mapping[str, Any]) -> list[Output]:
    return [(shapes_of(inputs, 1)[0], inputs[0].dtype)]


def cast(inputs: Sequence[Tensor], attributes: Mapping[str, Any]) -> list[Output]:
    return [(shapes_of(inputs, 1)[0], None)]


def elementwise(inputs: Sequence[Tensor], attributes: Mapping[str, Any]) -> list[Output]:
    return [(broadcast(shapes_of(inputs, 1)), widest_dtype(inputs))]


def comparison(inputs: Sequence[Tensor], attributes: Mapping[str, Any]) -> list[Output]:
    return [(broadcast(shapes_of(inputs, 2, 2)), "bool")]


def select(inputs: Sequence[Tensor], attributes: Mapping[str, Any]) -> list[Output]:
    return [(broadcast(shapes_of(inputs, 3, 3)), widest_dtype(inputs[1:]))]


def matmul(inputs: Sequence[Tensor], attributes: Mapping[str, Any]) -> list[Output]:
    """The shape of a matrix product, as in NumPy. A third input is a bias."""
    left, right, *bias = shapes_of(inputs, 2, 3)
    given = Attributes(attributes)
    if not left or not right:
        raise ValueError("it cannot multiply a scalar")
    if given.flag("transpose_a", "trans_a"):
        left = (*left[:-2], *reversed(left[-2:]))
    if given.flag("transpose_b", "trans_b"):
        right = (*right[:-2], *reversed(right[-2:]))
    given.refuse_others()
    inner, *columns = right[-2:]
    same(left[-1], inner, "the inner dimensions")
    shape = (*broadcast([left[:-2], right[:-2]]), *left[-2:-1], *columns)
    return [(broadcast([shape, *bias]), inputs[0].dtype)]


def reduce(inputs: Sequence[Tensor], attributes: Mapping[str, Any]) -> list[Output]:
    (shape,) = shapes_of(inputs, 1, 1)
    given = Attributes(attributes)
    axes, keep = given.integers("axes", "axis"), given.flag("keepdims")
    given.refuse_others()
    rank = len(shape)
    reduced = range(rank) if axes is None else {axis_in(axis, rank) for axis in axes}
    kept = [
        1 if axis in reduced else size
        for axis, size in enumerate(shape)
        if keep or axis not in reduced
    ]
    return [(kept, inputs[0].dtype)]
