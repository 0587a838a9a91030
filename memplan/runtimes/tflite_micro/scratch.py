"""The scratch that kernels request from the arena, which the model file does not record."""

from __future__ import annotations

from collections.abc import Mapping, Sequence

from memplan.core.checked import suggestion
from memplan.core.units import quote
from memplan.errors import MemplanError
from memplan.runtimes.tflite_micro.model_file import ModelFile
from memplan.runtimes.tflite_micro.sizes import arena_bytes
from memplan.runtimes.tflite_micro.target import Target
from memplan.runtimes.tflite_micro.targets.reference import REFERENCE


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
