"""Ways of calling the planner that the studies share."""

from __future__ import annotations

from collections.abc import Iterator
from contextlib import contextmanager

from memplan import planner
from memplan.core.budget import Budget
from memplan.core.options import Options
from memplan.graph import Graph, topological_order
from memplan.study.edits import Source


def in_given_order(source: Source, options: Options) -> planner.Prepared:
    """The problem that an allocator faces: even with `reorder`, no order is searched for."""
    if isinstance(source, Graph) and options.reorder:
        return planner.prepare(source, options, topological_order(planner.shaped(source, options)))
    return planner.prepare(source, options)


@contextmanager
def stoppable(budget: Budget) -> Iterator[None]:
    """Ctrl-C between two solves ends the budget too, so that the findings so far are kept."""
    try:
        yield
    except KeyboardInterrupt:
        budget.interrupt()
