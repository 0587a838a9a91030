"""The problem that a plain allocator faces, and the greedy plan that savings are measured from."""

from __future__ import annotations

from dataclasses import replace

import numpy as np

from memplan.core.budget import Budget
from memplan.core.limits import MAX_SIZE
from memplan.core.plan import Plan
from memplan.core.problem import Problem
from memplan.core.solvers.greedy import BUFFERS_PER_WORK, by_size, first_fit
from memplan.core.solvers.native import Effort
from memplan.graph.aliases.storages import Storages
from memplan.graph.layout import Layout
from memplan.graph.planning.prepared import Prepared
from memplan.graph.planning.space import SearchSpace

# Set by hand.
_MOST_WORK = 600  # first fit can take quadratic time; this covers every public trace
_MOST_TENSORS = 5000  # past this, grouping the tensors once more would slow a solve down


def as_buffers(prepared: Prepared, *, best_order: bool = False) -> Storages:
    """A graph takes every alias that is safe, in the order given or in the best one found."""
    if prepared.flow is None:
        problem = prepared.objective.problem
        rows = np.arange(len(problem), dtype=np.int64)
        return Storages(problem, problem, rows, rows * 0, None, exact=True)
    space = SearchSpace(prepared.flow, prepared.options)
    order = space.given.order
    if best_order:
        order = space.reorder(Budget.of(prepared.options)).schedule.order
    return space.storages(order, space.links)


def with_last_bank_open(problem: Problem) -> Problem:
    """Lift the last bank's capacity, so that a heuristic which does not fit shows by how much."""
    *first, last = problem.banks
    return replace(problem, banks=(*first, replace(last, capacity=None)))


def work_for_one_pass(problem: Problem, offered: float) -> float:
    """A heuristic may place every buffer once even on a spent budget, as a solve's first does."""
    return max(offered, 1 + len(problem) / BUFFERS_PER_WORK)


def without_capacities(prepared: Prepared) -> Prepared:
    """The same input with room for any plan, so that only other faults make one invalid."""
    bounded = [bank.id for bank in prepared.objective.problem.banks if bank.capacity is not None]
    if not bounded:
        return prepared
    if prepared.options.capacity is not None:  # a model may be planned otherwise under `bank`
        return prepared.under(capacity=MAX_SIZE)
    return prepared.under(bank=dict.fromkeys(bounded, MAX_SIZE))


def oversized_layout(prepared: Prepared, roomy: Prepared, plan: Plan) -> Layout:
    """Verify a plan for `roomy`, and show it in the banks of `prepared`, which it may overflow."""
    layout = roomy.layout(plan)
    return replace(layout, problem=replace(layout.problem, banks=prepared.objective.problem.banks))


def greedy_by_size(prepared: Prepared, budget: Budget) -> Layout | str:
    """Return the verified plan of `compare`'s greedy-by-size, or why there is none."""
    buffers = as_buffers(prepared)
    plan, roomy = _first_fit(buffers, budget), without_capacities(prepared)
    if isinstance(plan, str):
        return plan
    if buffers.problem.rules and not roomy.verify(plan):
        return "it breaks a rule between buffers"
    return oversized_layout(prepared, roomy, plan)


def greedy_peaks(space: SearchSpace, budget: Budget) -> tuple[int, ...] | None:
    """Return that plan's peaks, for a search that may have tried only other orders and aliases."""
    if len(space.flow.ids) > _MOST_TENSORS or space.options.objective == "traffic":
        return None
    buffers = space.storages(space.given.order, space.links)
    plan = None if buffers.problem.rules else _first_fit(buffers, budget)
    return tuple(plan.peaks()) if isinstance(plan, Plan) else None


def _first_fit(buffers: Storages, budget: Budget) -> Plan | str:
    problem = with_last_bank_open(buffers.problem)
    effort = Effort(work_for_one_pass(problem, min(budget.work_left, _MOST_WORK)))
    placed = first_fit(problem, by_size(problem), effort=effort)
    budget.charge(effort.used)
    if placed is None:
        return "a buffer finds no room" if effort.used < effort.limit else "it takes too long here"
    return buffers.plan(*placed)
