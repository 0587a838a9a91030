"""Runs the engines on one problem, until its plan and its bound meet or the budget ends."""

from __future__ import annotations

from dataclasses import replace

import numpy as np

from memplan.core.bound import Bound
from memplan.core.budget import Budget
from memplan.core.objective import Objective
from memplan.core.options import Options
from memplan.core.plan import Plan
from memplan.core.problem import ALL_BANKS, NONE, Ints, Problem
from memplan.core.result import ProgressCallback
from memplan.core.solvers import reasons
from memplan.core.solvers.bounds import BankBounds
from memplan.core.solvers.goals import Goal, Spill
from memplan.core.solvers.greedy import Greedy, Hinted
from memplan.core.solvers.lineup import peak_lanes, traffic_lanes
from memplan.core.solvers.native import Assignment, Instance
from memplan.core.solvers.native.traffic import BankPrices
from memplan.core.solvers.outcome import Outcome
from memplan.core.solvers.padding_lanes import Padding
from memplan.core.solvers.race import Lane, Race
from memplan.core.solvers.total import Total
from memplan.core.solvers.traffic import Traffic, cheapest_bank_first
from memplan.core.solvers.traffic_lanes import Pricing

_SHARE_FOR_CHEAPEST = 0.75
_SHARE_FOR_TRAFFIC = 0.96  # the rest of the budget lowers the peaks
_WORK_FOR_PEAKS = 100  # in each bank, and more for many buffers


def solve_problem(
    problem: Problem, options: Options, budget: Budget, on_progress: ProgressCallback | None = None
) -> Outcome:
    given, old_bank = problem, np.arange(len(problem.banks))
    kind: type[Spill | Total | Traffic] = Spill
    if options.objective == "traffic":
        kind, (problem, old_bank) = Traffic, cheapest_bank_first(problem)
    elif options.objective == "total" and len(problem.banks) > 1:
        kind = Total
    instance = Instance(problem)
    # The engines that lower traffic start from a plan, so at first any plan will do.
    goal = kind(instance, BankBounds(instance), fit=options.fit or kind is Traffic)
    if (problem.fixed_offset >= 0).any() and (pair := instance.colliding_pins()):
        return Outcome(None, _bound(goal, options, reasons.pins_collide(problem, pair)))

    greedy = Greedy(instance, by_peaks=goal.objective.by_peaks)
    first: list[Lane] = [greedy]
    if (problem.hint_offset >= 0).any():
        first.append(Hinted(instance))
    if options.solver in ("auto", "search") and instance.has_mixed_alignments:
        first.append(Padding(instance, ""))
    race = Race(goal, budget, options.workers, on_progress)
    race.run(first, lambda: peak_lanes(instance, goal, options))

    if goal.infeasible:
        return Outcome(None, _bound(goal, options, reasons.too_small(goal)))
    if (best := goal.best) is None:
        return Outcome(None, _bound(goal, options), None, greedy.peaks, reasons.shortfall(goal))
    if kind is Traffic and not options.fit:
        best = _lower_traffic(instance, goal, options, budget, on_progress)
    plan = Plan.of(given, old_bank[best.bank], best.offset)
    greedy_peaks = greedy.peaks and tuple(greedy.peaks[bank] for bank in np.argsort(old_bank))
    return Outcome(plan, _bound(goal, options), goal.found_by, greedy_peaks)


def _lower_traffic(
    instance: Instance,
    goal: Goal,
    options: Options,
    budget: Budget,
    on_progress: ProgressCallback | None,
) -> Assignment:
    goal.fit, problem = False, instance.problem
    if not goal.settled and options.solver != "greedy":
        _try_cheapest_banks(problem, goal, options, budget.share(_SHARE_FOR_CHEAPEST))
    prices = BankPrices(instance, goal.capacities)
    race = Race(goal, budget.share(_SHARE_FOR_TRAFFIC), options.workers, on_progress)
    first = [Hinted(instance)] if (problem.hint_offset >= 0).any() else []
    race.run([*first, Pricing(prices)], lambda: traffic_lanes(instance, prices, options))
    assert goal.best is not None
    bank, offset = goal.best.bank, goal.best.offset.copy()
    for index in range(len(problem.banks) if options.solver != "greedy" else 0):
        rows = np.flatnonzero(bank == index)
        if len(rows) and not budget.spent:
            part = budget.share(1 / (len(problem.banks) - index))
            part = part.limited(_WORK_FOR_PEAKS + len(rows) / 20)
            offset[rows] = _lowered(problem.select(rows), index, offset[rows], options, part)
    return Assignment.of(problem, bank, offset)


def _try_cheapest_banks(problem: Problem, goal: Goal, options: Options, budget: Budget) -> None:
    """Look for a plan with every buffer in its cheapest bank, which no plan could beat.

    The engines that lower a peak pack more tightly than those that trade banks.
    """
    costs = problem.costs
    as_cheap = [sum(1 << b for b, other in enumerate(costs) if other == cost) for cost in costs]
    allowed = problem.usable & np.array(as_cheap, dtype=np.uint64)[problem.first_bank]
    fitting = replace(options, objective="spill", fit=True)
    outcome = solve_problem(replace(problem, allowed=allowed), fitting, budget)
    if (plan := outcome.plan) is not None and outcome.found_by is not None:
        goal.offer(Assignment.of(problem, plan.bank, plan.offset), outcome.found_by)


def _lowered(problem: Problem, bank: int, offset: Ints, options: Options, budget: Budget) -> Ints:
    """Find offsets for buffers that all lie in one bank, with a peak no higher than they have."""
    unset = np.full(len(problem), NONE)
    alone = replace(
        problem,
        banks=problem.banks[bank : bank + 1],
        allowed=np.full(len(problem), ALL_BANKS),
        fixed_bank=unset,
        hint_bank=unset,
        hint_offset=offset,
    )
    options = replace(options, objective="spill", solver="search")
    plan = solve_problem(alone, options, budget).plan
    return (
        offset if plan is None or plan.peaks()[0] >= (offset + problem.size).max() else plan.offset
    )


def _bound(goal: Goal, options: Options, infeasible: str | None = None) -> Bound:
    value = goal.bound
    if isinstance(goal, Spill):  # its bound is a peak for each bank, from the last
        value = Objective(options.objective, goal.objective.problem).of_peaks(value[::-1])
    return Bound(value, goal.lower_bound, goal.proved_by, infeasible)
