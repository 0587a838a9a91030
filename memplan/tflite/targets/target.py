"""A target is one build of the runtime: its pointer width and its kernels."""

from __future__ import annotations

import struct
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field

from memplan.core.errors import MemplanError
from memplan.core.units import quote
from memplan.tflite.file.records import OperatorRecord, TensorRecord
from memplan.tflite.targets.kernels.custom import CUSTOM_RULES
from memplan.tflite.targets.kernels.reference import REFERENCE_RULES
from memplan.tflite.targets.kernels.rule import Needs, Node, Rule

# How `flexbuffers` meets damaged options, and a rule an operator with too few parts.
MALFORMED = (LookupError, ArithmeticError, TypeError, ValueError, AssertionError, struct.error)


@dataclass(frozen=True, eq=False)
class Target:
    name: str
    description: str
    rules: Mapping[str, Rule] = field(default_factory=dict)  # these replace reference kernels
    pointer: int = 4  # bytes
    enum: int = 1  # the bytes of a small enumeration: 1 on bare-metal Arm, and 4 elsewhere
    # The Python interpreter has larger structures, since it records its allocations and can expand
    # compressed weights. It also keeps the table of resource variables in the arena.
    python: bool = False

    def needs(
        self, operator: OperatorRecord, tensors: Sequence[TensorRecord], place: str = "the model"
    ) -> Needs | None:
        """What the operator's kernel takes from the arena, or `None` if there is no rule for it."""
        rule = self.rules.get(operator.name) or REFERENCE_RULES.get(operator.name)
        if rule is None or operator.custom != (operator.name in CUSTOM_RULES):
            return None
        try:
            return rule(Node(operator, tensors, self.pointer))
        except MALFORMED:
            raise MemplanError(
                "Model",
                f"{place}: operator {quote(operator.id)} lacks an input, a dimension or an option"
                " that it needs",
            ) from None
