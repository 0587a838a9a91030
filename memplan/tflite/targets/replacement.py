"""What the rules of all vendors' kernels share."""

from __future__ import annotations

from memplan.tflite.targets.kernels.reference import REFERENCE_RULES
from memplan.tflite.targets.kernels.rule import Needs, Node

WORD = 4  # the bytes of an int32
INT8 = ("int8",)
QUANTIZED = ("int8", "int16")


def replaced(node: Node, types: tuple[str, ...], state: int = 0) -> Needs:
    """The reference kernel's needs, for a kernel that does its own arithmetic on these types.

    `state` is the size of the kernel's own structure, if that is not the reference kernel's.
    """
    needs = REFERENCE_RULES[node.operator.name](node)
    return needs._replace(
        state=[state] if state else needs.state, reference=node.output.dtype not in types
    )


def unless_empty(size: int) -> list[int]:
    """The requests of a kernel that asks for this scratch only if it needs any."""
    return [size] if size > 0 else []
