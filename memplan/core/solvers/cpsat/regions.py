"""CP-SAT as a neighbourhood search: it places a few buffers afresh, around all the others."""

from __future__ import annotations

from dataclasses import replace

import numpy as np

from memplan.core.problem import Ints
from memplan.core.solvers.cpsat.question import Question
from memplan.core.solvers.native import Assignment, Capacities, Effort
from memplan.core.solvers.portfolio import SeededSubsolver, Task, TaskResult
from memplan.core.solvers.state import SearchState

_WORK = 60.0
_MOST_AROUND = 1000  # buffers that stay, beside those that move


class CpSatRegions(SeededSubsolver):
    """Frees the buffers near one that is too high or in a dear bank, whatever banks they are in.

    It works on its own plan, and takes over the best plan whenever that is better.
    """

    engine = "cpsat"
    _plan: Assignment | None = None
    _freed = 15.0  # grows while CP-SAT finishes, and shrinks while it does not

    def next_task(self, state: SearchState, work: float) -> Task | None:
        problem, plan = self._instance.problem, self._start(state)
        if self._plan is not None and state.rank(self._plan) <= state.rank(plan):
            plan = self._plan
        if state.best is not None and not state.objective.by_peaks:
            faults = np.flatnonzero(plan.bank != problem.first_bank)
            high, by_peaks = state.capacities, False
        else:
            wanted = state.barely_better()
            faults = np.flatnonzero(plan.offset + problem.size > np.take(wanted, plan.bank))
            high, by_peaks = tuple(map(max, plan.peaks, wanted)), True
        if not len(faults):
            return None
        focus = int(faults[int(self._rng.random() * len(faults))])
        free = self._near(focus)
        around = (problem.lower < problem.upper[free].max()) & (
            problem.upper > problem.lower[free].min()
        )
        around[free] = True
        if around.sum() > _MOST_AROUND:
            return None
        bank = int(plan.bank[focus]) if by_peaks else None
        most = state.value(plan)[0]
        return Task(
            _WORK, lambda e: self._ask(plan, free, np.flatnonzero(around), high, bank, most, e)
        )

    def _near(self, focus: int) -> Ints:
        """Choose buffers by their distance in time. Much noise spreads them, to trade banks."""
        problem, rng = self._instance.problem, self._rng
        noise = np.random.PCG64(self._seed()).random_raw(len(problem)) / 2.0**64
        lower, upper = problem.lower[focus], problem.upper[focus]
        apart = np.maximum(problem.lower - upper, lower - problem.upper).clip(0)
        distance = apart + noise * float(upper - lower) * (0.2 + 4 * rng.random())
        distance[problem.fixed_offset >= 0] = np.inf
        distance[focus] = -1
        return np.argsort(distance, kind="stable")[: int(self._freed)]

    def _ask(
        self,
        plan: Assignment,
        free: Ints,
        rows: Ints,
        high: Capacities,
        bank: int | None,
        most: int,
        effort: Effort,
    ) -> TaskResult:
        from memplan.core.solvers.cpsat.answer import Answerer

        whole = self._instance.problem
        part, moves = whole.select(rows), np.isin(rows, free)
        part = replace(
            part,
            fixed_bank=np.where(moves, part.fixed_bank, plan.bank[rows]),
            fixed_offset=np.where(moves, part.fixed_offset, plan.offset[rows]),
        )
        hint = Assignment.of(part, plan.bank[rows], plan.offset[rows])
        question = Question(
            (0,) * len(high),
            high,
            0,
            bank,
            most_total=most,
            hint=hint,
            traffic=bank is None,
            region=True,
        )
        effort.spend(len(rows) / 5 + len(whole) / 5000)
        answerer = Answerer(part, 1, self._seed())
        found = answerer.answer(question, effort).plan
        self._freed = min(80.0, max(4.0, self._freed * (1.1 if answerer.finished else 0.8)))
        if found is None:
            return TaskResult()
        banks, offsets = plan.bank.copy(), plan.offset.copy()
        banks[rows], offsets[rows] = found.bank, found.offset
        self._plan = Assignment.of(whole, banks, offsets)
        return TaskResult(self._plan)
