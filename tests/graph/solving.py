"""Solving a problem or a graph under `Options` that are checked already."""

from memplan.graph.planning.prepared import Prepared
from memplan.graph.planning.solving import solve_prepared


def solve(source, options, *more, **keywords):
    return solve_prepared(Prepared(source, options), *more, **keywords)
