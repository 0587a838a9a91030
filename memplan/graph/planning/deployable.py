"""Finding a plan that still holds once the runtime has placed its own buffers around it."""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import replace
from itertools import chain

from memplan.core.budget import Budget
from memplan.core.errors import MemplanError
from memplan.core.plan import Plan
from memplan.core.solvers import Outcome
from memplan.graph.planning.prepared import Prepared, flow_of
from memplan.graph.planning.search import search_graph
from memplan.graph.planning.space import SearchSpace
from memplan.graph.runtime import Restriction


def deployable(prepared: Prepared, first: Outcome, budget: Budget) -> Outcome:
    """The best plan that the runtime can deploy, under the bound of the `first` search."""
    flow, value = prepared.flow, prepared.objective.value
    assert flow is not None and flow.graph.runtime is not None
    runtime = flow.graph.runtime
    if first.bound.infeasible:
        return first
    best, fault = None, None
    for candidate in _candidates(prepared, first, budget):
        assert candidate.plan is not None
        deployment = runtime.deploy(flow.graph, candidate.plan)
        if deployment.plan is not candidate.plan and not prepared.verify(deployment.plan):
            deployment = replace(deployment, fault="the runtime's scratch would break a rule")
        fault = fault or deployment.fault
        rank = deployment.last_resort, value(deployment.plan), deployment.has_price
        if deployment.fault is None and (best is None or rank < best[0]):
            best = rank, deployment.plan, candidate.found_by
            if not deployment.has_price and (rank[1] == first.bound.value or prepared.options.fit):
                break
    if best is not None:
        return replace(first, plan=best[1], found_by=best[2])
    if fault is None or all(bank.capacity is None for bank in flow.graph.banks):
        return first  # It may suit another runtime, and its verdict will say why not this one.
    if reason := runtime.describe_shortage(flow.graph, first.bound.bytes).reason:
        return Outcome(None, replace(first.bound, infeasible=reason))
    if first.plan is not None and value(first.plan) == first.bound.value:
        verdict = runtime.describe(flow.graph, first.plan).verdict
        if verdict is not None and verdict.status == "too_large":
            return first  # More search would not help, and the verdict says by how much it fails.
    return Outcome(None, first.bound, shortfall=f"in the best plan found, {fault}")


def _candidates(prepared: Prepared, first: Outcome, budget: Budget) -> Iterator[Outcome]:
    flow = prepared.flow
    assert flow is not None and flow.graph.runtime is not None
    runtime = flow.graph.runtime
    if first.plan is not None:
        yield first
    for plan in runtime.own_plans(flow.graph):
        if prepared.allows(plan):
            yield replace(first, plan=prepared.layout(plan).plan, found_by="runtime")
    if first.plan is None:
        return
    # The first plan that leaves room for the runtime on one build may not do so on all.
    again = [Restriction()] * prepared.options.fit
    for restriction in chain(again, runtime.restrictions(flow.graph, first.plan)):
        if (outcome := _restricted(prepared, restriction, budget.share(0.5))) is not None:
            yield outcome


def _restricted(prepared: Prepared, restriction: Restriction, budget: Budget) -> Outcome | None:
    """Search again on the restriction's terms. What that proves does not hold for the input."""
    flow, options = prepared.flow, replace(prepared.options, fit=False)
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
