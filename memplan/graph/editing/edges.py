"""The tensors and steps that a list of edges between steps stands for."""

from __future__ import annotations

from collections.abc import Iterable, Mapping, Sequence

from memplan.core.errors import MemplanError
from memplan.graph.items import Step, Tensor


def _names(entry: object, lengths: tuple[int, ...], expected: str) -> list[str]:
    match entry:
        case [*names] if len(names) in lengths and all(isinstance(n, str | int) for n in names):
            return [str(name) for name in names]
    raise MemplanError("Schema", f"{entry!r:.200} is not {expected}")


def items_of_edges(
    edges: Iterable[Sequence[str | int]],
    after: Iterable[Sequence[str | int]],
    default_bytes: int,
    sizes: Mapping[str, int],
) -> tuple[list[Tensor], list[Step]]:
    # For each step: its inputs, its outputs and the steps that it follows, as ordered sets.
    links: dict[str, tuple[dict[str, None], dict[str, None], dict[str, None]]] = {}
    for edge in edges:
        producer, consumer, *named = _names(edge, (2, 3), "an edge: (producer, consumer[, tensor])")
        tensor_id = named[0] if named else producer
        links.setdefault(producer, ({}, {}, {}))[1][tensor_id] = None
        links.setdefault(consumer, ({}, {}, {}))[0][tensor_id] = None
    for pair in after:
        earlier, later = _names(pair, (2,), "an ordering constraint: (earlier, later)")
        links.setdefault(earlier, ({}, {}, {}))
        links.setdefault(later, ({}, {}, {}))[2][earlier] = None

    unused = {str(name): size for name, size in sizes.items()}
    tensors: dict[str, Tensor] = {}
    steps = []
    for step_id, (inputs, outputs, follows) in links.items():
        made = tuple(outputs) or (step_id,)
        for tensor_id in made:
            size = unused.pop(tensor_id, default_bytes)
            tensors[tensor_id] = Tensor(tensor_id, size, retain=not outputs)
        steps.append(Step(step_id, tuple(inputs), made, after=tuple(follows)))
    if unused:
        raise MemplanError("TensorId", f"sizes names {next(iter(unused))!r}, which no step makes")
    return list(tensors.values()), steps
