"""Finding a plan that still holds once the runtime has placed its own buffers around it."""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import replace

from memplan.core.budget import Budget
from memplan.core.errors import MemplanError
from memplan.core.plan import Plan
from memplan.core.solvers.outcome import Outcome
from memplan.graph.planning.prepared import Prepared, flow_of
from memplan.graph.planning.search import search_graph
from memplan.graph.planning.space import SearchSpace
from memplan.graph.runtime import Restriction


def deployable(prepared: Prepared, first: Outcome, budget: Budget) -> Outcome:
    """The best plan that the runtime can deploy, under the bound of the `first` search."""
    runtime, flow, value = prepared.runtime, prepared.flow, prepared.objective.value
    assert runtime is not None and flow is not None
    if first.bound.infeasible:
        return first
    best, fault = None, None
    for candidate in _candidates(prepared, first, budget):
        assert candidate.plan is not None
        deployment = runtime.deploy(flow.graph, candidate.plan)
        fault = fault or deployment.fault
        if deployment.fault is None and (best is None or value(deployment.plan) < best[0]):
            best = value(deployment.plan), deployment.plan, candidate.found_by
            if best[0] == first.bound.value or prepared.options.fit:
                break
    if best is not None:
        return replace(first, plan=best[1], found_by=best[2])
    if fault is not None and any(bank.capacity is not None for bank in flow.graph.banks):
        return Outcome(None, first.bound, shortfall=f"in the best plan found, {fault}")
    return first  # It may suit another runtime, and its notes will say why not this one.


def _candidates(prepared: Prepared, first: Outcome, budget: Budget) -> Iterator[Outcome]:
    runtime, flow = prepared.runtime, prepared.flow
    assert runtime is not None and flow is not None
    if first.plan is not None:
        yield first
    for plan in runtime.own_plans(flow.graph):
        if prepared.allows(plan):
            yield replace(first, plan=prepared.layout(plan).plan, found_by="runtime")
    if first.plan is not None:
        for restriction in runtime.restrictions(flow.graph, first.plan):
            if (outcome := _restricted(prepared, restriction, budget.share(0.5))) is not None:
                yield outcome


def _restricted(prepared: Prepared, restriction: Restriction, budget: Budget) -> Outcome | None:
    """Search again on the restriction's terms. What that proves does not hold for the input."""
    flow, options = prepared.flow, prepared.options
    assert flow is not None
    graph = flow.graph.copy(tensors={**flow.graph.tensors, **restriction.tensors}.values())
    try:
        outcome = search_graph(SearchSpace(flow_of(graph, options), options), budget, None)
    except MemplanError:  # The runtime's pins contradict the user's.
        return None
    if outcome.plan is None:
        return None
    plan = _unpacked(outcome.plan, restriction)
    plan = replace(plan, size=flow.timeless.size)
    return replace(outcome, plan=plan) if prepared.allows(plan) else None


def _unpacked(plan: Plan, restriction: Restriction) -> Plan:
    offset = plan.offset.copy()
    for name, (whole, start) in restriction.inside.items():
        offset[plan.rows[name]] = plan[whole].offset + start
    return replace(plan, offset=offset)
