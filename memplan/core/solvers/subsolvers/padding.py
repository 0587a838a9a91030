"""The subsolvers for one bank with mixed alignments, where padding decides the peak.

Their numbers were tuned on the `aligned` families of `benchmarks.constraints`.
"""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import replace

import numpy as np

from memplan.core.solvers.bounds import live_bytes
from memplan.core.solvers.greedy import largest_first
from memplan.core.solvers.native import (
    ADDRESS_LIMIT,
    SIZE_POWER,
    Capacities,
    Effort,
    Fitting,
    Instance,
    Repair,
    Skyline,
)
from memplan.core.solvers.portfolio import SeededSubsolver, Task, TaskResult
from memplan.core.solvers.state import SearchState
from memplan.core.solvers.subsolvers.packing import luby


class Padding(SeededSubsolver):
    """Raises the bound by the padding in the fullest steps. It must run alone."""

    engine = "bound"

    def next_task(self, state: SearchState, work: float) -> Task:
        def run(effort: Effort) -> TaskResult:
            least = self._instance.padded_bound(effort)
            return TaskResult(refuted=(least - 1,) if least > 0 else None)

        return Task(work, run)


class PeakFirst(SeededSubsolver):
    """Solves the buffers around the fullest step alone, pins them, and repairs the others.

    Repair cannot find the few orders of a tall stack that waste little, and the exact search is
    too slow on the whole problem.
    """

    engine = "search"
    _steps: Iterator[TaskResult] | None = None
    _effort: Effort  # of the task that is running
    _tries = 0
    _fraction = 0.6  # of the gap, that a try aims to close
    _width = 1.3  # the buffers that are solved first, over those in the fullest step

    def next_task(self, state: SearchState, work: float) -> Task:
        if self._steps is None:
            self._tries += 1
            fraction = min(1.0, self._fraction * (0.6 + 0.8 * self._rng.random()))
            self._steps = self._try(
                state.between(fraction, self._rng), self._rng.random(), self._seed()
            )
        steps = self._steps

        def run(effort: Effort) -> TaskResult:
            self._effort = effort
            try:
                return next(steps)
            except StopIteration:
                self._steps = None
                return TaskResult()

        return Task(work, run)

    def _try(self, capacities: Capacities, width: float, seed: int) -> Iterator[TaskResult]:
        """Make one try, and pause whenever the running task's effort is spent."""
        problem = self._instance.problem
        times, live = live_bytes(problem.rectangles)
        fullest = times[live.argmax()]
        distance = np.maximum(problem.lower - fullest, fullest + 1 - problem.upper).clip(0)
        size = int((distance == 0).sum() * self._width * (1 + width))
        rows = np.sort(np.argsort(distance, kind="stable")[:size])
        core = Instance(problem.select(rows))
        core.padded_bound(self._effort)
        self._effort.spend(0.5 + len(problem) / 1000)
        start = Skyline(core, self._effort).run(capacities, SIZE_POWER, self._effort)
        fitting, patience = Fitting(core, capacities, start, seed=seed), 40.0 * luby(self._tries)
        while (fits := fitting.run(self._effort)) is None and patience > 0:
            patience -= max(self._effort.used, 0.1)
            yield TaskResult()
        self._fraction = min(0.8, max(0.1, self._fraction * (1.2 if fits else 0.8)))
        if not fits:
            yield TaskResult(refuted=capacities if fits is False else None)
            return

        hints, pins = np.full(len(problem), -1), problem.fixed_offset.copy()
        hints[rows] = fitting.plan().offset
        pins[distance == 0] = hints[distance == 0]
        rest = Instance(replace(problem, fixed_offset=pins, hint_offset=hints))
        with self._effort.lend(200) as own:
            plan = rest.first_fit((ADDRESS_LIMIT,), largest_first(problem), own, hinted=True)
        repair, patience = Repair(rest, seed), 0.3 * len(problem)
        while plan is not None and patience > 0:
            yield TaskResult(plan)
            if plan.peaks <= capacities:
                return
            plan = repair.run(capacities, plan, self._effort)
            patience -= max(self._effort.used, 0.1)
        self._width = min(2.5, self._width * 1.2)
        yield TaskResult(plan)
