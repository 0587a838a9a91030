"""Chooses the engines for one problem, and runs them until plan and bound meet."""

from __future__ import annotations

import itertools

import numpy as np

from memplan.analysis.bounds import BankBounds
from memplan.core.bound import Bound
from memplan.core.budget import Budget
from memplan.core.objective import Objective
from memplan.core.options import Options
from memplan.core.plan import Plan
from memplan.core.problem import Problem
from memplan.core.result import ProgressCallback
from memplan.kernel import MOST_SEARCHED, Instance
from memplan.solvers import reasons
from memplan.solvers.cpsat.lane import CpSat
from memplan.solvers.goals import Goal, Spill
from memplan.solvers.greedy import Greedy, Hinted
from memplan.solvers.lanes import Dives, ExactSearch, FreshRepairs, Repairs, Skylines, WindowProofs
from memplan.solvers.outcome import Outcome
from memplan.solvers.race import USUAL_LANES, Lane, Race
from memplan.solvers.total import Total
from memplan.solvers.traffic import Traffic, cheapest_bank_first

_LARGE = 500  # buffers in one component
_FEWEST_FOR_WINDOWS = 30
_AFTER_ALL_OTHERS = 1e12
_MOST_FOR_CPSAT = 500  # rectangles; on more it finds nothing in seconds
_SECONDS_FOR_CPSAT = 2.0  # with fewer, loading it would eat the budget


def solve_problem(
    problem: Problem, options: Options, budget: Budget, on_progress: ProgressCallback | None = None
) -> Outcome:
    given, old_bank = problem, np.arange(len(problem.banks))
    if options.objective == "traffic":
        problem, old_bank = cheapest_bank_first(problem)
    instance = Instance(problem)
    several = options.objective == "total" and len(problem.banks) > 1
    kind = Traffic if options.objective == "traffic" else Total if several else Spill
    goal = kind(instance, BankBounds(instance), fit=options.fit)
    if (problem.fixed_offset >= 0).any() and (pair := instance.colliding_pins()):
        return Outcome(None, _bound(goal, options, reasons.pins_collide(problem, pair)))

    greedy = Greedy(instance, by_peaks=goal.objective.by_peaks)
    first: list[Lane] = [greedy]
    if (problem.hint_offset >= 0).any():
        first.append(Hinted(instance))
    race = Race(goal, budget, options.workers, on_progress)
    race.run(first, lambda: _lanes(instance, goal, options), 0.5 + len(problem) / 4000)

    if goal.infeasible:
        return Outcome(None, _bound(goal, options, reasons.too_small(goal)))
    plan = None if goal.best is None else Plan.of(given, old_bank[goal.best.bank], goal.best.offset)
    return Outcome(plan, _bound(goal, options), goal.found_by, greedy.peaks)


def _bound(goal: Goal, options: Options, infeasible: str | None = None) -> Bound:
    value = goal.bound
    if isinstance(goal, Spill):  # its bound is a peak for each bank, from the last
        value = Objective(options.objective, goal.objective.problem).of_peaks(value[::-1])
    return Bound(value, goal.lower_bound, goal.proved_by, infeasible)


def _lanes(instance: Instance, goal: Goal, options: Options) -> list[Lane]:
    if options.solver == "greedy" or (options.objective == "traffic" and goal.best is not None):
        return []
    if options.solver == "cpsat":
        # It wakes only once CP-SAT has given up, on numbers too large for its proofs.
        prover = ExactSearch(instance, str(options.seed), goal.barely_better)
        prover.clock = _AFTER_ALL_OTHERS
        return [
            CpSat(instance, options.seed),
            CpSat(instance, options.seed + 1, hinted=True, wakes_at=200),
            prover,
        ]
    lanes = _kernel_lanes(instance, goal, options)
    rectangles = len(instance.problem.rectangles)
    seconds = options.seconds
    if (
        options.solver == "auto"
        and rectangles <= _MOST_FOR_CPSAT
        and (seconds is None or seconds >= _SECONDS_FOR_CPSAT)
    ):
        share = 4.0 if rectangles <= 60 else 0.25
        lanes.append(CpSat(instance, options.seed, share=share, wakes_at=20 + rectangles**2 / 20))
    return lanes


def _kernel_lanes(instance: Instance, goal: Goal, options: Options) -> list[Lane]:
    """Make the kernel's lanes, with shares of the work that were tuned in `benchmarks/`."""
    seeds = (f"{options.seed}/{lane}" for lane in itertools.count())
    size = instance.largest_component
    # A bound on a total does not say how it is split among the banks, so aim there less.
    at_bound, from_above = (0.2, 1.0) if isinstance(goal, Total) and not options.fit else (1.0, 0.5)
    lanes: list[Lane] = []
    if size <= MOST_SEARCHED:
        lanes.append(ExactSearch(instance, next(seeds), goal.ideal, 0.6 * at_bound))
        lanes.append(Dives(instance, next(seeds), at_bound, at_bound=True))
        if not options.fit:
            lanes.append(ExactSearch(instance, next(seeds), goal.barely_better, 0.3))
            lanes.append(Dives(instance, next(seeds), from_above, at_bound=False))
    for _ in range(1 + max(0, (options.workers or 0) - USUAL_LANES)):
        lanes.append(Repairs(instance, next(seeds), 1.5))
    if size > _FEWEST_FOR_WINDOWS:
        lanes.append(WindowProofs(instance, next(seeds), 0.1))
    if size <= _LARGE:
        return [
            *lanes,
            FreshRepairs(instance, next(seeds), 0.4),
            Skylines(instance, next(seeds), 0.2, 0),
        ]
    # Most large problems need only a few skyline passes, or one sweep.
    for lane in lanes:
        lane.clock = len(instance.problem) / 250
    skylines = [Skylines(instance, next(seeds), 2, series) for series in (0, 1)]
    return [*skylines, FreshRepairs(instance, next(seeds), 1.0), *lanes]
