"""A quick estimate of the arena that `shrink` would reach, for `explain`."""

from __future__ import annotations

from memplan.core.budget import Budget
from memplan.core.errors import MemplanError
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
