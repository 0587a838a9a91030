"""The warm start: buffers in a fixed order, each into the lowest hole."""

from __future__ import annotations

import math
from dataclasses import replace

import numpy as np

from memplan.core.problem import Ints, Problem
from memplan.core.solvers.goals import Goal, with_capacity
from memplan.core.solvers.native import ADDRESS_LIMIT, Capacities, Effort, Instance, Skyline, Stop
from memplan.core.solvers.race import Finding, Lane, Task
from memplan.core.solvers.traffic import most_accessed_first

_MOST_UNSTOPPABLE = 2000  # buffers; so few get their plan whatever the clock says
_PATIENCE = 200  # work
_BUFFERS_PER_WORK = 200
_SIZE_POWER = 0.3


def first_fit(
    problem: Problem, order: Ints, *, best_fit: bool = False, stop: Stop | None = None
) -> tuple[Ints, Ints] | None:
    """Place the pins, then the other buffers in `order`. Return None if one finds no room.

    None also comes back if `stop` comes first.
    """
    order = np.asarray(order, dtype=np.int64)
    instance = Instance(problem)
    plan = instance.first_fit(instance.capacities, order, Effort(stop=stop), best_fit=best_fit)
    return None if plan is None else (plan.bank, plan.offset)


def largest_first(problem: Problem) -> Ints:
    """Order the buffers by size, but put those with fewer banks to choose from first."""
    keys = (problem.lower - problem.upper, -problem.size, np.bitwise_count(problem.usable))
    return np.lexsort(keys)


def _with_better_banks_filled(
    instance: Instance, capacities: Capacities, order: Ints, effort: Effort
) -> Instance:
    """Pin the buffers that first fit puts in any bank but the last, which takes it longest."""
    problem = instance.problem
    plan = instance.first_fit(capacities, order, effort, skip_last_bank=True)
    if plan is None:
        return instance
    pins = np.where(plan.bank < len(capacities) - 1, plan.offset, problem.fixed_offset)
    return Instance(replace(problem, fixed_bank=plan.bank, fixed_offset=pins))


class Greedy(Lane):
    """Always gives a plan, which may overflow the capacities.

    First fit can take quadratic time. Where it would, one skyline pass stands in for it.
    With no time left, that pass only stacks buffers, so a brief sweep gets its chance first.
    """

    engine = "greedy"

    def __init__(self, instance: Instance, *, by_peaks: bool = True) -> None:
        self.peaks: tuple[int, ...] | None = None  # None if a buffer found no room
        self._instance = instance
        self._by_peaks = by_peaks

    def next_task(self, goal: Goal, work: float) -> Task:
        last = len(goal.banks) - 1
        least = min(goal.least_peak(last, goal.capacities), ADDRESS_LIMIT)
        ideal = with_capacity(goal.capacities, last, least)
        size = len(self._instance.problem)
        return Task(size / _BUFFERS_PER_WORK, lambda effort: self._run(ideal, effort))

    def _run(self, ideal: Capacities, effort: Effort) -> Finding:
        instance = self._instance
        stoppable = len(instance.problem) > _MOST_UNSTOPPABLE
        capacities = (*instance.capacities[:-1], ADDRESS_LIMIT)
        order = (largest_first if self._by_peaks else most_accessed_first)(instance.problem)
        with effort.lend(_PATIENCE, stoppable=stoppable) as own:
            plan = instance.first_fit(capacities, order, own)
        if plan is None and not self._by_peaks:
            with effort.lend(_PATIENCE + 4 * effort.limit) as more:
                instance = _with_better_banks_filled(instance, capacities, order, more)
        if plan is None and not own.stop.seconds_left:
            with effort.lend(len(instance.problem) / 4000, stoppable=False) as brief:
                plan = instance.sweep(ideal, 0, brief)
        if plan is None:
            if own.used < _PATIENCE and own.stop.seconds_left:
                self.engine = "skyline"
            with effort.lend(math.inf, stoppable=stoppable) as own:
                plan = Skyline(instance, own).run(instance.capacities, _SIZE_POWER, own)
        if self.engine == "greedy":
            self.peaks = plan.peaks
        return Finding(plan)


class Hinted(Greedy):
    """Takes the input's hints where they are legal and free, and first fit for the rest."""

    engine = "hint"

    def _run(self, ideal: Capacities, effort: Effort) -> Finding:
        instance, problem = self._instance, self._instance.problem
        stoppable = len(problem) > _MOST_UNSTOPPABLE
        with effort.lend(_PATIENCE + effort.limit, stoppable=stoppable) as own:
            plan = instance.first_fit(instance.capacities, largest_first(problem), own, hinted=True)
        return Finding(plan)
