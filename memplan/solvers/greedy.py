"""The warm start: buffers in a fixed order, each into the lowest hole."""

from __future__ import annotations

import numpy as np

from memplan.core.problem import Ints, Problem
from memplan.kernel import Assignment, Effort, Instance, Skyline
from memplan.solvers.goals import Goal, within
from memplan.solvers.race import Finding, Lane, Task

_MOST_UNSTOPPABLE = 2000  # buffers; so few get their plan whatever the clock says
_SIZE_POWER = 0.3


def first_fit(problem: Problem, order: Ints, *, best_fit: bool = False) -> tuple[Ints, Ints] | None:
    """Banks and offsets for the buffers taken in `order`, pins first; None if one has no room."""
    order = np.asarray(order, dtype=np.int64)
    plan = Instance(problem).first_fit(order, Effort(), best_fit=best_fit)
    return None if plan is None else (plan.bank, plan.offset)


def largest_first(problem: Problem) -> Ints:
    """Buffers with fewer banks to choose from go earlier, so that others leave them room."""
    keys = (problem.lower - problem.upper, -problem.size, np.bitwise_count(problem.usable))
    return np.lexsort(keys)


class Greedy(Lane):
    """Always gives a plan, which may overflow the capacities.

    First fit can take quadratic time. Where it would, or finds no room, one skyline pass stands in.
    """

    def __init__(self, instance: Instance, *, hinted: bool = False) -> None:
        self.engine = "hint" if hinted else "greedy"
        self.peaks: tuple[int, ...] | None = None  # of its plan, if that fits
        self._instance = instance
        self._hinted = hinted

    def next_task(self, goal: Goal, work: float) -> Task:
        return Task(len(self._instance.problem) / 200, self._run)

    def _run(self, effort: Effort) -> Finding:
        instance = self._instance
        stop = effort.stop if len(instance.problem) > _MOST_UNSTOPPABLE else None
        plan = self._first_fit(Effort(self._patience(), stop), effort)
        if plan is None and not self._hinted:
            unlimited = Effort(stop=stop)
            plan = Skyline(instance, unlimited).run(instance.capacities, _SIZE_POWER, unlimited)
            effort.spend(unlimited.used)
        if plan is not None and within(plan.peaks, instance.capacities):
            self.peaks = plan.peaks
        return Finding(plan)

    def _patience(self) -> float:
        return 200 + len(self._instance.problem) / 500 * self._hinted

    def _first_fit(self, own: Effort, whole: Effort) -> Assignment | None:
        order = largest_first(self._instance.problem)
        plan = self._instance.first_fit(order, own, hinted=self._hinted)
        whole.spend(own.used)
        return plan
