"""The copy of an operator that computes one band."""

from __future__ import annotations

from collections.abc import Collection, Sequence
from dataclasses import replace
from typing import NamedTuple

from memplan.tflite.file.records import OperatorRecord
from memplan.tflite.rows import Rows, row_axis
from memplan.tflite.shrink.rewrites.draft import Draft, resized
from memplan.tflite.windows import VALID


class Zeros(NamedTuple):
    """The rows of zeros around a band."""

    above: int
    below: int


def add_copy(
    draft: Draft,
    operator: OperatorRecord,
    rule: Rows,
    bands: Sequence[int],
    zeros: Zeros,
    output: int,
    sharing: Collection[int] = (),
) -> None:
    """Add the operator again, on the same weights, with `bands` at the ports that are cut."""
    inputs, options = list(operator.inputs), operator.options
    for port, band in zip(rule.ports, bands, strict=True):
        inputs[port] = band
    axis, shape = row_axis(draft.tensors[operator.outputs[0]]), draft.tensors[output].shape
    if rule.side_padding is not None:
        widened = draft.pad(inputs[0], 3 - axis, *rule.side_padding)
        inputs[0] = draft.pad(widened, axis, *zeros, part=widened != inputs[0])
        options = {**options, "padding": VALID}
    match operator.name:
        case "PAD" | "PADV2":
            values = draft.tensors[inputs[1]].integers() or []
            pairs = [values[at : at + 2] for at in range(0, len(values), 2)]
            inputs[1] = draft.integers([*pairs[:axis], list(zeros), *pairs[axis + 1 :]])
        case "RESHAPE":
            inputs[1:] = [draft.integers(shape)]
        case "RESIZE_BILINEAR" | "RESIZE_NEAREST_NEIGHBOR":
            inputs[1] = draft.integers(shape[1:3])
        case "SLICE":
            inputs[2] = draft.integers(resized(shape, axis, -1))
        case "TRANSPOSE_CONV":
            inputs[0] = draft.integers(shape)
    draft.add(replace(operator, inputs=tuple(inputs), outputs=(output,), options=options), sharing)
