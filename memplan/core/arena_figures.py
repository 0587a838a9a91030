"""The figures of TFLite Micro that a plan's `details` hold."""

from __future__ import annotations

from collections.abc import Mapping
from typing import Any, NamedTuple

from memplan.core.problem import ARENA
from memplan.core.units import quote

HEAD = "head"


class ArenaFigures(NamedTuple):
    """The whole arena of the given model and of the planned one. Older plans state neither."""

    target: str | None
    before: int | None
    after: int | None
    head: int | None  # of the planned model, which keeps its old plan if that is better
    needed: int | None  # the least that would do, if the model does not fit
    warnings: tuple[str, ...]  # why the runtime may be unable to run the model
    with_plan: int | None  # with this very plan, which a written model may pass over


def arena_figures(details: Mapping[str, Any]) -> ArenaFigures | None:
    """Return `None` unless the plan is one for the head of a TFLite Micro arena."""
    figures = details.get("tflite_micro")
    if not isinstance(figures, Mapping):
        return None
    sizes = map(figures.get, ("arena_before", "arena_after", "head_after", "arena_needed"))
    before, after, head, needed = (size if type(size) is int else None for size in sizes)
    own = figures.get("arena_with_plan")
    stated = figures.get("warnings")
    warnings = tuple(map(str, stated)) if isinstance(stated, list) else ()
    return ArenaFigures(
        figures.get("target"),
        before,
        after,
        head,
        needed,
        warnings,
        own if type(own) is int else after,
    )


def bank_title(bank_id: str, details: Mapping[str, Any]) -> str:
    """Name a bank for people. A TFLite model's default bank is only the head of the arena."""
    return HEAD if bank_id == ARENA.id and "tflite_micro" in details else bank_id


def bank_phrase(bank_id: str, details: Mapping[str, Any]) -> str:
    """Name a bank within a sentence."""
    return f"bank {quote(bank_id)}" if bank_title(bank_id, details) == bank_id else f"the {HEAD}"
