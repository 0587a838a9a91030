"""Shape rules for operators that only move elements."""

from __future__ import annotations

import math
from collections import Counter
from collections.abc import Mapping, Sequence
from typing import Any

from memplan.core.limits import MAX_ITEMS
from memplan.graph.items import Tensor
from memplan.graph.shapes.arguments import Attributes, Output, axis_in, number, same, shapes_of
from memplan.graph.shapes.arithmetic import widest_dtype
from memplan.graph.sizes import Shape


def _factors(shape: Sequence[int | str]) -> tuple[int, Counter[str]]:
    """The count of elements, as a number times some names."""
    count = math.prod(size for size in shape if isinstance(size, int))
    return count, Counter(size for size in shape if isinstance(size, str))


def reshape(inputs: Sequence[Tensor], attributes: Mapping[str, Any]) -> list[Output]:
    """In `shape`, -1 takes what is left, and 0 copies a dimension unless `allowzero` is set."""
    (shape,) = shapes_of(inputs, 1, 1)
    given = Attributes(attributes)
    wanted, literal_zero = given.get("shape"), given.flag("allowzero")
    given.refuse_others()
    if not isinstance(wanted, list | tuple) or not all(
        isinstance(size, str) or (type(size) is int and size >= -1) for size in wanted
    ):
        raise ValueError("it needs the attribute 'shape', a list of dimensions with at most one -1")
    target = [
        shape[axis] if size == 0 and not literal_zero and axis < len(shape) else size
        for axis, size in enumerate(wanted)
    ]
    if target.count(-1) == 1:
        target[target.index(-1)] = _left_over(shape, [size for size in target if size != -1])
    if -1 in target or _factors(target) != _factors(shape):
        raise ValueError(f"its elements do not fill the shape {list(wanted)}")
    return [(target, inputs[0].dtype)]


def _left_over(shape: Shape, others: Sequence[int | str]) -> int | str:
    (count, names), (taken, taken_names) = _factors(shape), _factors(others)
    left = count // taken if taken else -1
    names_left = list((names - taken_names).elements())
    if left == 1 and len(names_left) == 1:
        return names_left[0]
    return math.prod(map(number, names_left), start=left)


def transpose(inputs: Sequence[Tensor], attributes: Mapping[str, Any]) -> list[Output]:
    (shape,) = shapes_of(inputs, 1, 1)
    given = Attributes(attributes)
    order = given.integers("perm", "axes")
    given.refuse_others()
    if order is None:
        return [(shape[::-1], inputs[0].dtype)]
    axes = [axis_in(axis, len(shape)) for axis in order]
    if sorted(axes) != list(range(len(shape))):
        raise ValueError(f"{order} does not list each of {len(shape)} axes once")
    return [([shape[axis] for axis in axes], inputs[0].dtype)]


def concat(inputs: Sequence[Tensor], attributes: Mapping[str, Any]) -> list[Output]:
    first, *others = shapes = shapes_of(inputs, 1)
    given = Attributes(attributes)
    axis = axis_in(given.integer("axis", "dim", default=0), len(first))
    given.refuse_others()
    for other in others:
        same(len(first), len(other), "the ranks")
        for index, sizes in enumerate(zip(first, other, strict=True)):
            if index != axis:
                same(*sizes, f"the dimensions of axis {index}")
    joined = sum(number(shape[axis]) for shape in shapes) if others else first[axis]
    return [((*first[:axis], joined, *first[axis + 1 :]), widest_dtype(inputs))]


def split(inputs: Sequence[Tensor], attributes: Mapping[str, Any]) -> list[Output]:
    """Split the input along an axis into the given `sizes`, or into `count` equal parts."""
    (shape,) = shapes_of(inputs, 1, 1)
    given = Attributes(attributes)
    axis = axis_in(given.integer("axis", "dim", default=0), len(shape))
    whole, sizes = number(shape[axis]), given.integers("sizes", "split")
    if sizes is None:
        count = given.integer("count", "num_outputs", default=0)
        if not 0 < count <= MAX_ITEMS:
            raise ValueError("it needs the attribute 'sizes', or 'count' for equal parts")
        if whole % count:
            raise ValueError(f"{whole} does not split into {count} equal parts")
        sizes = [whole // count] * count
    given.refuse_others()
    if sum(sizes) != whole or min(sizes, default=0) < 0:
        raise ValueError(f"{whole} does not split into {sizes}")
    return [((*shape[:axis], size, *shape[axis + 1 :]), inputs[0].dtype) for size in sizes]
