"""Finding repeats, and teaching memplan the shapes of an operator."""

from __future__ import annotations

from typing import Any

from memplan.core.errors import MemplanError
from memplan.graph import Graph
from memplan.graph.planning.prepared import Prepared
from memplan.graph.repeats.finding import DEFAULT_MIN_LENGTH, Repeat, find_repeats
from memplan.graph.shapes import ShapeRule, set_rule
from memplan.loading import Source, read_source


def repeats(
    source: Source,
    *,
    min_length: int = DEFAULT_MIN_LENGTH,
    format: str | None = None,
    **options: Any,
) -> list[Repeat]:
    """Runs of steps that are equal in operator, attributes, sizes and inner wiring.

    No two runs share a step, and the most valuable repeat is first. `options` are those of
    `solve` that give a model its sizes, such as `dim`.
    """
    if type(min_length) is not int or min_length < 1:
        raise MemplanError("Option", f"--min-length: {min_length!r} must be a whole number from 1")
    loaded, settings = read_source(source, options, format)
    if settings.reorder:
        raise MemplanError("Option", "repeats are sought in the order given, so not with reorder")
    graph = Prepared(loaded, settings).shaped if isinstance(loaded, Graph) else None
    if not isinstance(graph, Graph):
        raise MemplanError("Format", "repeats needs a graph or a model; this input has no steps")
    return find_repeats(graph, min_length=min_length)


def register_shape_rule(op: str, rule: ShapeRule) -> None:
    """Infer the outputs of `op` with `rule` from now on, in place of any rule that it had.

    `rule(inputs, attributes)` gets the input tensors and the step's attributes. It returns
    `(shape, dtype)` for each output, or raises `ValueError` if the inputs do not fit.
    """
    if not isinstance(op, str) or not op or not callable(rule):
        raise MemplanError(
            "ShapeRule", "register_shape_rule takes an operator's name and a function"
        )
    set_rule(op, rule)
