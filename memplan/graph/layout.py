"""A verified plan together with what it places: the input of explanations and reports."""

from __future__ import annotations

from dataclasses import dataclass

from memplan.core.plan import Plan
from memplan.core.problem import Ints, Problem
from memplan.core.verdict import Verdict
from memplan.graph.items import GraphData


@dataclass(frozen=True, eq=False)
class Layout:
    """`problem` and `plan` have the same rows, one a buffer or tensor, and the same banks.

    Tensors that share bytes in this plan (views, parts, in-place outputs) overlap in `problem`.
    `storages` has one buffer for each such group, so its live bytes count shared ones once.
    """

    problem: Problem
    plan: Plan  # with sizes, lifetimes and, for a graph, the order
    graph: GraphData | None  # shaped, with its steps in the plan's order
    storages: Problem
    storage: Ints  # for each row, its row in `storages`
    notes: tuple[str, ...] = ()  # this and `verdict` are what a model's runtime makes of the plan
    verdict: Verdict | None = None
