"""Advice from a brief search: whether `shrink` would help, and what would where it does not."""

from __future__ import annotations

import math
from contextlib import suppress

from memplan.core.budget import Budget
from memplan.core.errors import MemplanError
from memplan.core.options import Options
from memplan.graph import Graph
from memplan.tflite.arena.runtime import TfliteMicro
from memplan.tflite.shrink.designs import Allowance, ShrinkOptions
from memplan.tflite.shrink.rewrites.network import Network
from memplan.tflite.shrink.rewrites.original import Original
from memplan.tflite.shrink.rewrites.simplify import obstacle, simplify
from memplan.tflite.shrink.search import DesignSearch

_MOST_WORK = 500  # about half a second, in which the public models come within a tenth


def shrunk_arena(graph: Graph, budget: Budget) -> int | None:
    """Estimate the arena for a model's graph with its options applied, or `None` if none helps."""
    assert isinstance(graph.runtime, TfliteMicro)
    original = Original(graph, graph.runtime.options)
    if obstacle(original.file) or len(graph.banks) > 1:
        return None
    try:
        simplified, rewrites = simplify(original)
        network = Network(original, simplified, overlap=False)
        allowance = Allowance.of(original, simplified, ShrinkOptions())
        search = DesignSearch(network, allowance, budget.limited(_MOST_WORK))
        search.descend()
        search.close_in()
    except MemplanError:  # A model that `shrink` refuses can still be explained.
        return None
    return search.arena(search.best) if search.found and (rewrites or search.best.stripes) else None


def way_out(original: Original, options: Options, budget: Budget) -> str:
    """Say what may help a model that does not fit. What is left of the budget tries `compile`."""
    from memplan.tflite.compile.compiling import DEFAULT_SLOWDOWN, choice_for

    advice = "A larger --max-slowdown, --max-extra-work or --time-limit may help."
    if options.alignment or options.constraints or options.size or options.scratch:
        return advice  # `compile` does not take these
    for stream_input in False, True:
        if budget.spent:
            break
        with suppress(MemplanError):
            choice = choice_for(original.file, options, DEFAULT_SLOWDOWN, stream_input, budget)
            if choice.fits:
                own = max(original.target.model_instructions(original.file), 1)
                slowdown = 100 * (choice.placed.timetable.instructions / own - 1)
                flags = " --stream-input" * stream_input
                flags += f" --max-slowdown {math.ceil(slowdown)}" * (slowdown > DEFAULT_SLOWDOWN)
                return (
                    f"`memplan compile{flags}` fits, as plain C with no interpreter,"
                    f" for {slowdown:+.0f}% instructions."
                )
    return (
        advice + " So may `memplan compile`, which there was too little time to try." * budget.spent
    )
