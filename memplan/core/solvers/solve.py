"""Runs the engines on one problem, until its plan and its bound meet or the budget ends."""

from __future__ import annotations

from dataclasses import dataclass, replace

import numpy as np

from memplan.core.bound import Bound
from memplan.core.budget import Budget
from memplan.core.objective import Objective
from memplan.core.options import Options
from memplan.core.plan import Plan
from memplan.core.problem import ALL_BANKS, NONE, Ints, Problem
from memplan.core.result import ProgressCallback
from memplan.core.solvers.bounds import BankBounds
from memplan.core.solvers.greedy import Greedy, Hinted, cheapest_bank_first
from memplan.core.solvers.native import Assignment, BankPrices, Instance
from memplan.core.solvers.portfolio import Portfolio, Subsolver
from memplan.core.solvers.state import SearchState, SpillState, TotalState, TrafficState
from memplan.core.solvers.subsolvers import for_peaks, for_traffic
from memplan.core.solvers.subsolvers.padding import Padding
from memplan.core.solvers.subsolvers.traffic import Pricing
from memplan.core.units import quote

_SHARE_FOR_CHEAPEST = 0.75  # set by hand: most of it, as a plan found there is optimal
_SHARE_FOR_TRAFFIC = 0.96  # the rest of the budget lowers the peaks
_WORK_FOR_PEAKS = 100  # in each bank, and more for many buffers; enough for most hard problems


@dataclass(frozen=True, eq=False)
class Outcome:
    """The best plan found, which is not verified yet, and what is proved about all plans."""

    plan: Plan | None
    bound: Bound
    found_by: str | None = None
    greedy_peaks: tuple[int, ...] | None = None
    shortfall: str | None = None  # with neither a plan nor a proof, how near the search came


def solve_problem(
    problem: Problem, options: Options, budget: Budget, on_progress: ProgressCallback | None = None
) -> Outcome:
    """Find the best plan that the budget allows, and a bound. The plan is not verified yet."""
    given, old_bank = problem, np.arange(len(problem.banks))
    if options.objective == "traffic":
        problem, old_bank = cheapest_bank_first(problem)
    solve = _solve_under_rules if problem.rules else _solve
    outcome = solve(problem, options, budget, on_progress)
    if (plan := outcome.plan) is None or problem is given:
        return outcome
    return replace(outcome, plan=Plan.of(given, old_bank[plan.bank], plan.offset))


def _solve_under_rules(
    problem: Problem, options: Options, budget: Budget, on_progress: ProgressCallback | None
) -> Outcome:
    from memplan.core.solvers.colouring import colour_banks
    from memplan.core.solvers.lowering import Contradiction, lower_rules

    try:
        lowering = lower_rules(problem)
        banks = colour_banks(lowering.problem, budget)
    except Contradiction as reason:
        return Outcome(None, _bound(_new_state(Instance(problem), options), options, str(reason)))
    if banks is None:
        shortfall = "no choice of banks that keeps the rules was found within the budget"
        bound = _bound(_new_state(Instance(problem), options), options)
        return Outcome(None, bound, shortfall=shortfall)
    outcome = _solve(lowering.problem, options, budget, on_progress, banks)
    if (plan := outcome.plan) is None:
        return outcome
    return replace(outcome, plan=Plan.of(problem, *lowering.raised(plan.bank, plan.offset)))


def _new_state(instance: Instance, options: Options) -> SearchState:
    bounds = BankBounds(instance)
    if options.objective == "traffic":
        # The engines that lower traffic start from a plan, so at first any plan will do.
        return TrafficState(instance, bounds, fit=True)
    if options.objective == "total" and len(instance.problem.banks) > 1:
        return TotalState(instance, bounds, fit=options.fit)
    return SpillState(instance, bounds, fit=options.fit)


def _solve(
    problem: Problem,
    options: Options,
    budget: Budget,
    on_progress: ProgressCallback | None,
    banks: Ints | None = None,
) -> Outcome:
    instance = Instance(problem)
    state = _new_state(instance, options)
    if (problem.fixed_offset >= 0).any() and (pair := instance.colliding_pins()):
        return Outcome(None, _bound(state, options, _pins_collide(problem, pair)))

    greedy = Greedy(instance, banks)
    first: list[Subsolver] = [greedy]
    if (problem.hint_offset >= 0).any():
        first.append(Hinted(instance))
    if options.solver in ("auto", "search") and instance.has_mixed_alignments:
        first.append(Padding(instance, ""))
    portfolio = Portfolio(state, budget, options.workers, on_progress)
    portfolio.run(first, lambda: for_peaks(instance, state, options))

    if state.infeasible:
        return Outcome(None, _bound(state, options, _too_small(state)))
    if (best := state.best) is None:
        return Outcome(None, _bound(state, options), None, greedy.peaks, _shortfall(state))
    if options.objective == "traffic" and not options.fit:
        best = _lower_traffic(instance, state, options, budget, on_progress)
    plan = Plan.of(problem, best.bank, best.offset)
    return Outcome(plan, _bound(state, options), state.found_by, greedy.peaks)


def _lower_traffic(
    instance: Instance,
    state: SearchState,
    options: Options,
    budget: Budget,
    on_progress: ProgressCallback | None,
) -> Assignment:
    state.fit, problem = False, instance.problem
    if not state.settled and options.solver != "greedy":
        _try_cheapest_banks(problem, state, options, budget.share(_SHARE_FOR_CHEAPEST))
    prices = BankPrices(instance, state.capacities)
    portfolio = Portfolio(state, budget.share(_SHARE_FOR_TRAFFIC), options.workers, on_progress)
    first = [Hinted(instance)] if (problem.hint_offset >= 0).any() else []
    portfolio.run([*first, Pricing(prices)], lambda: for_traffic(instance, prices, options))
    assert state.best is not None
    bank, offset = state.best.bank, state.best.offset.copy()
    for index in range(len(problem.banks) if options.solver != "greedy" else 0):
        rows = np.flatnonzero(bank == index)
        if len(rows) and not budget.spent:
            part = budget.share(1 / (len(problem.banks) - index))
            part = part.limited(_WORK_FOR_PEAKS + len(rows) / 20)
            offset[rows] = _lowered(problem.select(rows), index, offset[rows], options, part)
    return Assignment.of(problem, bank, offset)


def _try_cheapest_banks(
    problem: Problem, state: SearchState, options: Options, budget: Budget
) -> None:
    """Look for a plan with every buffer in the cheapest bank that can hold it, which is optimal.

    The engines that lower a peak pack more tightly than those that trade banks.
    """
    costs, allowed = problem.costs, problem.usable.copy()
    for bank, capacity in enumerate(state.capacities):
        allowed[problem.size > capacity] &= ~np.uint64(1 << bank)
    as_cheap = [sum(1 << b for b, other in enumerate(costs) if other == cost) for cost in costs]
    cheapest = replace(problem, allowed=allowed).first_bank
    allowed = allowed & np.array(as_cheap, dtype=np.uint64)[cheapest]
    fitting = replace(options, objective="spill", fit=True)
    outcome = solve_problem(replace(problem, allowed=allowed), fitting, budget)
    if (plan := outcome.plan) is not None and outcome.found_by is not None:
        state.offer(Assignment.of(problem, plan.bank, plan.offset), outcome.found_by)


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
    if plan is None or plan.peaks()[0] >= (offset + problem.size).max():
        return offset
    return plan.offset


def _bound(state: SearchState, options: Options, infeasible: str | None = None) -> Bound:
    value = state.bound
    if isinstance(state, SpillState):  # its bound is a peak for each bank, from the last
        value = Objective(options.objective, state.objective.problem).of_peaks(value[::-1])
    return Bound(value, state.lower_bound, state.proved_by, infeasible)


def _pins_collide(problem: Problem, pair: tuple[int, int]) -> str:
    bank = problem.banks[int(problem.usable[pair[0]]).bit_length() - 1]
    first, second = (
        f"{quote(problem.ids[row])} ({problem.size[row]:,} bytes at {problem.fixed_offset[row]:,})"
        for row in sorted(pair)
    )
    return f"the pins of {first} and {second} collide in bank {quote(bank.id)}"


def _too_small(state: SearchState) -> str:
    """Say which banks are too small, once it is proved that no plan fits."""
    bounds, banks = state.bounds, state.banks
    if len(banks) == 1:
        return _needs(state, [0], state.lower_bound)
    if (mask := bounds.overfull(state.capacities)) is not None:
        return _needs(state, bounds.members(mask), bounds.needs[mask])
    why = "and keeps the rules" if state.objective.problem.rules else "since a buffer cannot be cut"
    return (
        f"the banks together could hold the {bounds.total:,} bytes that are needed at least, but "
        f"no choice of banks and offsets fits, {why}"
    )


def _shortfall(state: SearchState) -> str | None:
    """Say how near the engines came, when they have neither a plan nor a proof that none fits."""
    if state.best is not None or state.closest is None:
        return None
    overflows = [
        f"{peak:,} bytes in bank {quote(bank.id)}, which has {room:,}: {peak - room:,} too few"
        for bank, peak, room in zip(state.banks, state.closest.peaks, state.capacities, strict=True)
        if peak > room
    ]
    needs = "; and ".join(overflows)
    return f"no plan was found within the budget; the nearest one needs {needs}"


def _needs(state: SearchState, members: list[int], need: int) -> str:
    names = ", ".join(quote(state.banks[bank].id) for bank in members)
    room = sum(state.capacities[bank] for bank in members)
    who = f"bank {names} needs" if len(members) == 1 else f"banks {names} together need"
    has = "has" if len(members) == 1 else "have"
    return f"{who} at least {need:,} bytes, but {has} {room:,}: {need - room:,} too few"
