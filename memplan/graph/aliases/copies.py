"""A model's views are a freedom: where a plan does not take one, the operator makes a copy."""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import replace

from memplan.core.plan import Plan
from memplan.graph.editing.graph import Graph
from memplan.graph.items import Alias, Step


def with_copies(graph: Graph, plan: Plan, binding: Mapping[str, Step]) -> Graph:
    """Drop the views that the plan does not take, except those that the `binding` steps list."""
    steps = []
    for step in graph.steps.values():
        listed = binding[step.id].views if step.id in binding else ()
        views = tuple(view for view in step.views if view in listed or _is_taken(view, plan))
        steps.append(step if views == step.views else replace(step, views=views))
    unchanged = all(step is graph.steps[step.id] for step in steps)
    return graph if unchanged else graph.copy(steps=steps)


def _is_taken(view: Alias, plan: Plan) -> bool:
    if view.output not in plan.rows or view.input not in plan.rows:
        return True  # it is a view of a constant, or the verifier will miss its placement
    output, source = plan[view.output], plan[view.input]
    return output.bank == source.bank and output.offset == source.offset + view.offset
