"""Tells whether `memplan shrink` would lower a TFLite model's arena."""

from __future__ import annotations

from contextlib import suppress
from dataclasses import replace

from memplan.analysis.explain.result import Explanation
from memplan.core.arena_figures import arena_figures
from memplan.core.errors import MemplanError
from memplan.graph.planning.prepared import Prepared

_WORTH_SAYING = 0.98  # of the arena; a smaller saving is within the error of the estimate


def with_shrink_advice(prepared: Prepared, explanation: Explanation) -> Explanation:
    """Add an estimate of the shrunk arena, if the input is a model that would gain."""
    arena = arena_figures(explanation.details)
    if arena is None or not (now := arena.after or arena.needed):
        return explanation
    from memplan.tflite.arena.runtime import TfliteMicro
    from memplan.tflite.shrink.driver import estimate

    runtime, shrunk = prepared.runtime, None
    assert isinstance(runtime, TfliteMicro)
    with suppress(MemplanError):  # a model that `shrink` refuses can still be explained
        shrunk = estimate(runtime.flat.file.data, runtime.flat.file.place, runtime.options)
    if shrunk is None or shrunk > now * _WORTH_SAYING:
        return explanation
    advice = (
        f"`memplan shrink --target {arena.target}` would lower the whole arena from {now:,} bytes "
        f"to about {shrunk:,}. It rewrites the model, and its outputs stay the same bit for bit."
    )
    return replace(explanation, shrunk_arena=shrunk, notes=(advice, *explanation.notes))
