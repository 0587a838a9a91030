"""CP-SAT in the portfolio: on the whole problem, and as a large neighbourhood search."""

from __future__ import annotations

from typing import TYPE_CHECKING

import numpy as np

from memplan.core.problem import NONE, Problem
from memplan.core.solvers.cpsat.subproblem import LARGEST_TRUSTED, Subproblem, whole_subproblem
from memplan.core.solvers.native import Assignment, Effort, Instance
from memplan.core.solvers.portfolio import SeededSubsolver, Task, TaskResult
from memplan.core.solvers.state import SearchState, within

if TYPE_CHECKING:
    from memplan.core.solvers.cpsat.solver import SubproblemSolver

_FIRST_WORK = 200.0  # enough to prove most problems of a dozen buffers
_NEIGHBOURHOOD_WORK = 100.0  # twice what one takes on the hard problems
_FEWEST_FREED, _MOST_FREED = 6, 150  # buffers; on the hard problems it settles between 40 and 90


class _CpSat(SeededSubsolver):
    engine = "cpsat"
    _solver: SubproblemSolver | None = None

    def cancel(self) -> None:
        if (solver := self._solver) is not None:
            solver.stop()

    def _start_solver(self, problem: Problem, subproblem: Subproblem) -> SubproblemSolver:
        from memplan.core.solvers.cpsat.solver import SubproblemSolver

        self._solver = SubproblemSolver(problem, self._instance.grain, subproblem, self._seed())
        return self._solver


class WholeProblem(_CpSat):
    """Asks CP-SAT for a better plan, with the best one as its bound or, if `hinted`, its hint.

    CP-SAT cannot go on from where it stopped, so a task that proves nothing makes the next longer.
    """

    _work = _FIRST_WORK
    _solved: Subproblem | None = None

    def __init__(
        self, instance: Instance, seed: str, share: float, *, hinted: bool = False
    ) -> None:
        super().__init__(instance, seed, share)
        self._hinted = hinted

    def next_task(self, state: SearchState, work: float) -> Task | None:
        instance, subproblem = self._instance, whole_subproblem(state, hinted=self._hinted)
        if subproblem == self._solved:
            return None

        def run(effort: Effort) -> TaskResult:
            solver = self._start_solver(instance.problem, subproblem)
            result = solver.solve(effort)
            if solver.finished:
                self._solved = subproblem
            else:
                self._work *= 3
            trusted = instance.horizon // instance.grain <= LARGEST_TRUSTED
            return result if trusted else TaskResult(result.plan)

        return Task(self._work, run)


class Neighbourhoods(_CpSat):
    """Has CP-SAT place afresh the buffers near one that is too high, or in a dear bank.

    It works on its own plan, and takes over the best plan whenever that is better.
    """

    _plan: Assignment | None = None
    _freed = 30.0  # grows while CP-SAT finishes, and shrinks while it does not

    def next_task(self, state: SearchState, work: float) -> Task | None:
        instance, problem, plan = self._instance, self._instance.problem, self._start(state)
        if self._plan is not None and state.rank(self._plan) <= state.rank(plan):
            plan = self._plan
        if state.best is not None and not state.objective.by_peaks:
            wanted, limits, at_fault = None, state.capacities, plan.bank != problem.first_bank
        else:
            wanted = state.between(0.5, self._rng)
            limits, tops = tuple(map(max, plan.peaks, wanted)), plan.offset + problem.size
            at_fault = (tops > np.take(wanted, plan.bank)) & (
                tops == np.take(plan.peaks, plan.bank)
            )
        faults = np.flatnonzero(at_fault & (problem.fixed_offset == NONE))
        if not len(faults):
            return Task(_NEIGHBOURHOOD_WORK, lambda _: TaskResult())
        fault = int(faults[int(self._rng.random() * len(faults))])

        def run(effort: Effort) -> TaskResult:
            from memplan.core.solvers.cpsat.neighbourhood import Neighbourhood

            around = Neighbourhood(
                instance, plan, fault, limits, wanted, int(self._freed), self._rng, effort
            )
            solver = self._start_solver(around.problem, around.subproblem)
            part = solver.solve(effort).plan
            freed = self._freed * (1.05 if solver.finished else 0.95)
            self._freed = min(_MOST_FREED, max(_FEWEST_FREED, freed))
            found = part and around.whole_plan(part, solver.peaks, effort)
            if found is not None and within(found.peaks, limits):
                self._plan = found
            return TaskResult(found)

        return Task(_NEIGHBOURHOOD_WORK, run)
