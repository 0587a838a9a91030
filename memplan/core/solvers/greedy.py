"""The warm start: buffers in a fixed order, each into the lowest hole."""

from __future__ import annotations

import math
from dataclasses import replace

import numpy as np

from memplan.core.problem import NONE, Ints, Problem
from memplan.core.solvers.native import (
    ADDRESS_LIMIT,
    SIZE_POWER,
    Capacities,
    Effort,
    Instance,
    LoweredProblem,
    Skyline,
)
from memplan.core.solvers.portfolio import Subsolver, Task, TaskResult
from memplan.core.solvers.state import SearchState, with_capacity, within

_MOST_UNSTOPPABLE = 2000  # buffers; set by hand: so few get their plan whatever the clock says
_PATIENCE = 200  # work; first fit places the largest public trace within it
_MOST_FOR_TWO_ORDERS = 500  # buffers in one bank; among more, the skyline passes do better
_FEW_SIZES = 16  # ties then decide the order; a transformer's training step has 8
BUFFERS_PER_WORK = 200  # as first fit places on the public traces


def first_fit(
    problem: Problem, order: Ints, *, best_fit: bool = False, effort: Effort | None = None
) -> tuple[Ints, Ints] | None:
    """Place the pins, then the other buffers in `order`. Return None if one finds no room.

    None also comes back if the effort ends.
    """
    order = np.asarray(order, dtype=np.int64)
    instance = Instance(problem)
    plan = instance.first_fit(instance.capacities, order, effort or Effort(), best_fit=best_fit)
    return None if plan is None else (plan.bank, plan.offset)


def by_size(problem: Problem) -> Ints:
    """Order the buffers as TFLite Micro's planner does: largest first, then the later one."""
    return np.argsort(problem.size, kind="stable")[::-1].copy()


def largest_first(problem: Problem) -> Ints:
    """Order the buffers by size, but put those with fewer banks to choose from first."""
    keys = (problem.lower - problem.upper, -problem.size, np.bitwise_count(problem.usable))
    return np.lexsort(keys)


def cheapest_bank_first(problem: Problem) -> tuple[Problem, Ints]:
    """Sort the banks by cost, as the engines fill them in order. Return their old indices too."""
    old = np.argsort(problem.costs, kind="stable")
    allowed = np.zeros(len(problem), dtype=np.uint64)
    for place, bank in enumerate(old.tolist()):
        allowed |= (problem.usable >> np.uint64(bank) & np.uint64(1)) << np.uint64(place)
    new = np.append(np.argsort(old), NONE)
    return replace(
        problem,
        banks=tuple(replace(problem.banks[bank], cost=problem.costs[bank]) for bank in old),
        allowed=allowed,
        fixed_bank=new[problem.fixed_bank],
        hint_bank=new[problem.hint_bank.clip(max=len(old))],
    ), old


def most_accessed_first(problem: Problem) -> Ints:
    """Order the buffers by their traffic for each byte and step that they take, highest first."""
    area = problem.size.astype(np.float64) * (problem.upper - problem.lower)
    density = problem.bytes_moved.astype(np.float64) / np.maximum(area, 1)
    return np.lexsort((-area, -density, np.bitwise_count(problem.usable) > 1))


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


def _is_worth_two_orders(problem: Problem, ranked: Ints) -> bool:
    """Whether `largest_first` often beats the order by size, at less cost than a search."""
    if len(problem) <= _MOST_FOR_TWO_ORDERS or len(problem.banks) > 1:
        return True
    return int(np.count_nonzero(np.diff(problem.size[ranked]))) < _FEW_SIZES


class Greedy(Subsolver):
    """Always gives a plan, which may overflow the capacities.

    First fit can take quadratic time. Where it would, one skyline pass stands in for it.
    With no time left, that pass only stacks buffers, so a brief sweep gets its chance first.
    """

    engine = "greedy"

    def __init__(self, instance: Instance, banks: Ints | None = None) -> None:
        """Where rules tie the buffers' banks, `banks` must be a choice that keeps them."""
        self._banks = banks
        self.peaks: tuple[int, ...] | None = None  # of plain greedy by size, if that gave a plan
        self._instance = instance

    def next_task(self, state: SearchState, work: float) -> Task:
        last = len(state.banks) - 1
        least = min(state.least_peak(last, state.capacities), ADDRESS_LIMIT)
        ideal = with_capacity(state.capacities, last, least)
        size = len(self._instance.problem)
        return Task(size / BUFFERS_PER_WORK, lambda effort: self._run(state, ideal, effort))

    def _run(self, state: SearchState, ideal: Capacities, effort: Effort) -> TaskResult:
        instance, problem = self._instance, self._instance.problem
        stoppable, by_peaks = len(problem) > _MOST_UNSTOPPABLE, state.objective.by_peaks
        capacities = (*instance.capacities[:-1], ADDRESS_LIMIT)
        order = (by_size if by_peaks else most_accessed_first)(problem)
        with effort.lend(_PATIENCE, stoppable=stoppable) as own:
            plan = instance.first_fit(capacities, order, own)
        if plan is not None and by_peaks and not isinstance(problem, LoweredProblem):
            self.peaks = plan.peaks
        may_gain = by_peaks and own.used < _PATIENCE and not (plan and within(plan.peaks, ideal))
        if may_gain and _is_worth_two_orders(problem, order):
            with effort.lend(_PATIENCE, stoppable=stoppable) as own:
                second = instance.first_fit(capacities, largest_first(problem), own)
            plan = min(filter(None, (second, plan)), key=state.rank, default=None)
        if plan is None and self._banks is not None:
            instance = instance.with_tied_banks(self._banks)
        if plan is None and not by_peaks:
            with effort.lend(_PATIENCE + 4 * effort.limit) as more:
                instance = _with_better_banks_filled(instance, capacities, order, more)
        if plan is None and not own.stop.seconds_left:
            with effort.lend(len(problem) / 4000, stoppable=False) as brief:
                plan = instance.sweep(ideal, 0, brief)
        if plan is None:
            if own.used < _PATIENCE and own.stop.seconds_left:
                self.engine = "skyline"
            with effort.lend(math.inf, stoppable=stoppable) as own:
                plan = Skyline(instance, own).run(instance.capacities, SIZE_POWER, own)
        return TaskResult(plan)


class Hinted(Greedy):
    """Takes the input's hints where they are legal and free, and first fit for the rest."""

    engine = "hint"

    def _run(self, state: SearchState, ideal: Capacities, effort: Effort) -> TaskResult:
        instance, problem = self._instance, self._instance.problem
        stoppable = len(problem) > _MOST_UNSTOPPABLE
        with effort.lend(_PATIENCE + effort.limit, stoppable=stoppable) as own:
            plan = instance.first_fit(instance.capacities, largest_first(problem), own, hinted=True)
        return TaskResult(plan)
