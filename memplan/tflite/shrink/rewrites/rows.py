"""A tensor's rows, and how those of an operator's output depend on those of its inputs.

A tensor's rows lie along its first axis that is longer than 1, so a band is one run of bytes. For
an image that is its height, and for a sound it is time.
"""

from __future__ import annotations

from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np

from memplan.core.problem import Ints
from memplan.tflite.file.records import TensorRecord
from memplan.tflite.shrink.rewrites.draft import zero_point

_MOST_ROWS = 1 << 16
_MOST_DIMENSIONS = 4  # the broadcasting kernels and STRIDED_SLICE take no more


@dataclass(frozen=True, eq=False)
class Rows:
    """How to compute any band of an operator's output with a copy of the operator.

    `firsts[y]` describes the upper edge of a band that starts with output row y, and `lasts[y]`
    the lower edge of one that ends with it. Each gives the edge among the input's rows, the edge
    of what the copy makes, and the rows of zeros to add there. A copy may make more rows than
    were asked for; those are spoilt by padding that the whole tensor does not have.
    """

    ports: tuple[int, ...]  # the inputs that are cut; the others are read whole
    firsts: Ints
    lasts: Ints
    height: int  # of the inputs
    pointwise: bool = False  # whether each row of the output needs just the same row of the inputs
    side_padding: tuple[int, int] | None = None  # set if SAME is replaced by zeros and VALID
    least_rows: int = 1  # that a copy's input may have
    across: int | None = None  # the input's axis, if a band of it is not one run of bytes

    @cached_property
    def mirrored(self) -> Rows:
        """The same rule with the rows counted from the bottom."""
        size, sign = np.array([self.height, len(self.firsts), 0]), np.array([-1, -1, 1])
        firsts, lasts = (size + sign * edges[::-1] for edges in (self.lasts, self.firsts))
        return replace(self, firsts=firsts, lasts=lasts)

    @cached_property
    def edges(self) -> tuple[list[list[int]], list[list[int]]]:
        """`firsts` and `lasts` as lists, in which single rows are quicker to look up."""
        return self.firsts.tolist(), self.lasts.tolist()


def row_axis(tensor: TensorRecord) -> int:
    """Return the axis of a tensor's rows, or raise `LookupError` if it cannot be cut and joined."""
    axis = [axis for axis, size in enumerate(tensor.shape) if size != 1][0]  # noqa: RUF015
    joinable = tensor.dtype in ("float32", "int8", "int32") or (
        tensor.dtype == "int16" and not zero_point(tensor)
    )
    plain = not tensor.stored_bytes and not tensor.variable and tensor.channels <= 1
    sized = min(tensor.shape) > 0 and tensor.shape[axis] <= _MOST_ROWS
    if not (joinable and plain and sized) or len(tensor.shape) > _MOST_DIMENSIONS:
        raise LookupError(tensor.id)
    return axis
