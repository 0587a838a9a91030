"""Checking anyone's plan against an input and its options."""

from __future__ import annotations

from dataclasses import replace

import numpy as np

from memplan.core.layout import Layout
from memplan.core.options import Options
from memplan.core.plan import Plan
from memplan.core.problem import Problem
from memplan.core.result import Report
from memplan.errors import MemplanError
from memplan.graph import Graph
from memplan.graph.alias_rules import links_taken
from memplan.graph.aliases import Aliases
from memplan.graph.flow import Flow
from memplan.graph.lifetimes import Lifetimes
from memplan.graph.sharing import find_sharing
from memplan.graph.storages import storages_of
from memplan.planner.preparing import flow_of, shaped
from memplan.verifier import check_plan
from memplan.verifier.findings import Findings
from memplan.verifier.play import check_order, play


def verify(source: Problem | Graph, plan: Plan, options: Options) -> Report:
    if isinstance(source, Problem):
        return check_plan(shaped(source, options), plan)
    options = _allowing_its_order(options, plan)
    return check_graph_plan(flow_of(shaped(source, options), options), plan, options)


def check_graph_plan(flow: Flow, plan: Plan, options: Options) -> Report:
    """Of `flow`, only each tensor's own size and constraints are used, but for shared repeats."""
    graph = flow.graph
    listed = tuple(graph.steps)
    order = listed if plan.order is None else plan.order
    findings = check_plan(flow.timeless, plan).findings
    legal = order == listed and not options.reorder  # or shaping would have refused the graph
    if not legal and (misordered := check_order(graph, order).findings):
        return Report(findings + misordered)
    findings += play(graph, plan, order).findings
    if options.share_repeats and not findings:
        findings = _check_sharing(_lifetimes(flow, plan), plan).findings
    return Report(findings)


def layout(source: Problem | Graph, plan: Plan, options: Options) -> Layout:
    """Raises `MemplanError` unless the plan is valid."""
    if isinstance(source, Problem):
        problem = shaped(source, options)
        _insist(check_plan(problem, plan))
        return Layout(problem, _completed(problem, plan), None, problem, np.arange(len(problem)))
    options = _allowing_its_order(options, plan)
    flow = flow_of(shaped(source, options), options)
    _insist(check_graph_plan(flow, plan, options))
    lifetimes = _lifetimes(flow, plan)
    plan = replace(_completed(lifetimes.tensors, plan), order=lifetimes.step_ids)
    aliases = Aliases(lifetimes)
    aliases.take(links_taken(flow, plan))
    storages = storages_of(aliases)
    graph = flow.graph.copy(order=lifetimes.step_ids)
    return Layout(lifetimes.tensors, plan, graph, storages.problem, storages.storage)


def _allowing_its_order(options: Options, plan: Plan) -> Options:
    """A plan that has an order does not need the steps to be listed in one."""
    return options if plan.order is None else options.model_copy(update={"reorder": True})


def _lifetimes(flow: Flow, plan: Plan) -> Lifetimes:
    number = {step_id: index for index, step_id in enumerate(flow.step_ids)}
    return Lifetimes(flow, [number[step_id] for step_id in plan.order or flow.graph.steps])


def _check_sharing(lifetimes: Lifetimes, plan: Plan) -> Report:
    ids = lifetimes.flow.ids
    plan = _completed(lifetimes.tensors, plan)
    model = np.arange(len(ids))
    for tensors in find_sharing(lifetimes).sets:
        model[tensors] = tensors[0]
    findings = Findings()
    findings.add_each(
        "Unshared",
        ids,
        (plan.bank != plan.bank[model]) | (plan.offset != plan.offset[model]),
        lambda row: f"is not in the same place as {ids[model[row]]!r}, which it repeats",
    )
    return findings.report()


def _completed(problem: Problem, plan: Plan) -> Plan:
    """A valid plan in the problem's rows, with its sizes and lifetimes."""
    number = {bank.id: index for index, bank in enumerate(problem.banks)}
    bank = np.array([number.get(bank_id, 0) for bank_id in plan.bank_ids], dtype=np.int64)
    rows = np.arange(len(plan))
    if plan.ids is not problem.ids:
        rows = np.array([plan.rows[buffer_id] for buffer_id in problem.ids], dtype=np.int64)
    return replace(Plan.of(problem, bank[plan.bank[rows]], plan.offset[rows]), options=plan.options)


def _insist(report: Report) -> None:
    if report.findings:
        first, more = report.findings[0], " `memplan verify` lists the other faults."
        raise MemplanError(
            "InvalidPlan",
            f"the plan is not valid for this input: {first.message}."
            + (more if len(report.findings) > 1 else ""),
        )
