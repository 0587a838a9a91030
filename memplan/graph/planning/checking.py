"""Checking anyone's plan against an input and its options."""

from __future__ import annotations

from dataclasses import replace

import numpy as np

from memplan.core.options import Options
from memplan.core.plan import Plan
from memplan.core.problem import Problem
from memplan.core.result import Report
from memplan.core.verifier import check_plan
from memplan.core.verifier.findings import Findings
from memplan.graph.flow import Flow
from memplan.graph.lifetimes import Lifetimes
from memplan.graph.repeats.sharing import find_sharing
from memplan.graph.verifier.play import check_order, play


def check_graph_plan(flow: Flow, plan: Plan, options: Options) -> Report:
    """Check a graph's plan. The verifier gets no lifetime or alias that the planner worked out."""
    graph = flow.graph
    listed = tuple(graph.steps)
    order = listed if plan.order is None else plan.order
    findings = check_plan(flow.timeless, plan).findings
    legal = order == listed and not options.reorder  # or shaping would have refused the graph
    if not legal and (misordered := check_order(graph, order).findings):
        return Report(findings + misordered)
    findings += play(graph, plan, order).findings
    if options.share_repeats and not findings:
        findings = _check_sharing(lifetimes_in(flow, plan), plan).findings
    return Report(findings)


def lifetimes_in(flow: Flow, plan: Plan) -> Lifetimes:
    number = {step_id: index for index, step_id in enumerate(flow.step_ids)}
    return Lifetimes(flow, [number[step_id] for step_id in plan.order or flow.graph.steps])


def _check_sharing(lifetimes: Lifetimes, plan: Plan) -> Report:
    ids = lifetimes.flow.ids
    plan = completed(lifetimes.tensors, plan)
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


def completed(problem: Problem, plan: Plan) -> Plan:
    """Put a valid plan into the problem's rows, with their sizes and lifetimes."""
    number = {bank.id: index for index, bank in enumerate(problem.banks)}
    bank = np.array([number.get(bank_id, 0) for bank_id in plan.bank_ids], dtype=np.int64)
    rows = np.arange(len(plan))
    if plan.ids is not problem.ids:
        rows = np.array([plan.rows[buffer_id] for buffer_id in problem.ids], dtype=np.int64)
    return replace(Plan.of(problem, bank[plan.bank[rows]], plan.offset[rows]), options=plan.options)
