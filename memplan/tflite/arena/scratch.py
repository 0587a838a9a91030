"""The scratch that kernels request from the arena, which the model file does not record."""

from __future__ import annotations

from collections.abc import Mapping, Sequence

from memplan.core.checked import suggestion
from memplan.core.errors import MemplanError
from memplan.core.units import quote
from memplan.tflite.arena.sizes import arena_bytes
from memplan.tflite.file.records import ModelFile
from memplan.tflite.targets.reference import REFERENCE
from memplan.tflite.targets.target import Target


def scratch_requests(
    model: ModelFile, given: Mapping[str, Sequence[int]], target: Target = REFERENCE
) -> dict[str, tuple[int, ...]]:
    """Each operator's rounded requests: those `given`, or else those of the target's kernel."""
    requests = {}
    for operator in model.operators:
        if (sizes := given.get(operator.id)) is None:
            needs = target.needs(operator, model.tensors, model.place)
            sizes = needs.scratch if needs else ()
        requests[operator.id] = tuple(
            arena_bytes(size, f"{model.place}: operator {quote(operator.id)}: its scratch")
            for size in sizes
            if size
        )
    for name in given:
        if name not in requests:
            raise MemplanError(
                "StepId",
                f"{model.place}: --scratch names the unknown operator {quote(name)}"
                f"{suggestion(name, requests)}",
            )
    return requests
