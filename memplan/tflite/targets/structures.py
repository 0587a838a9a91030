"""The bytes of the runtime's own structures, which depend on the target's compiler."""

from __future__ import annotations

from functools import cache
from typing import NamedTuple

from memplan.tflite.targets.kernels.rule import by_name
from memplan.tflite.targets.target import Build, Target


class Structures(NamedTuple):
    allocator: int  # the allocator, its arena and its planner, made once for an arena
    subgraph: int
    tensor: int  # the short record that every tensor has
    full_tensor: int  # the long record of a model's input or output, or one that Prepare borrows
    quantization: int  # belongs to a long record, and is followed by its zero points
    operator: int
    scratch_request: int
    lifetime: int  # planning borrows one for each tensor and request
    placement: int = 40  # and one of these for each buffer of the head


@cache
def structures(target: Target) -> Structures:
    """For a chip, each size is the greatest of its builds'."""
    return Structures(*map(max, zip(*map(_of_build, target.builds), strict=True)))


def _of_build(build: Build) -> Structures:
    pointer, static = build.pointer, build.static_memory
    return Structures(
        allocator=448 if build.python else 116,
        subgraph=(3 if build.python else 2) * pointer,
        tensor=3 * pointer,
        full_tensor=64 if not static else 40 if pointer == build.enum else 8 * pointer,
        quantization=3 * pointer,
        operator=(8 if static else 11) * pointer,
        scratch_request=8 + pointer,
        lifetime=16 + 2 * pointer,
    )


# The runtime copies a built-in operator's options into the arena. Their bytes, with enumerations
# of one byte and of four:
_OPTIONS = {
    (1, 1): "MEAN REDUCE_ALL REDUCE_MAX REDUCE_MIN SUM",
    (1, 4): "ARG_MAX ARG_MIN DIV L2_NORMALIZATION MIRROR_PAD MUL SHAPE",
    (2, 2): "CUMSUM RESIZE_BILINEAR RESIZE_NEAREST_NEIGHBOR",
    (2, 8): "ADD CAST SUB",
    (3, 3): "BATCH_MATMUL",
    (4, 4): "CALL_ONCE DEPTH_TO_SPACE LEAKY_RELU SOFTMAX SPACE_TO_DEPTH SPLIT SPLIT_V",
    (5, 16): "FULLY_CONNECTED",
    (8, 8): "CONCATENATION GATHER IF PACK UNPACK WHILE",
    (8, 12): "SVDF",
    (16, 16): "UNIDIRECTIONAL_SEQUENCE_LSTM",
    (16, 20): "TRANSPOSE_CONV",
    (24, 24): "STRIDED_SLICE",
    (28, 28): "CONV_2D DEPTHWISE_CONV_2D",
    (36, 36): "RESHAPE SQUEEZE",
    (40, 40): "AVERAGE_POOL_2D L2_POOL_2D MAX_POOL_2D",
}
_OPTIONS_BY_NAME = by_name(_OPTIONS)


def options_structure(name: str, build: Build) -> tuple[int, int]:
    """The bytes and the alignment of the copy of a built-in operator's options."""
    if name == "VAR_HANDLE":
        return 2 * build.pointer, build.pointer
    if name == "FULLY_CONNECTED" and build.python:
        return 32, 8
    size = build.option_sizes.get(name) or _OPTIONS_BY_NAME.get(name, (0, 0))[build.enum > 1]
    return size, 4 if size and size % 4 == 0 else 1
