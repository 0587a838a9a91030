"""Runs subsolvers side by side, with a result that depends on neither the clock nor the threads.

Each subsolver has one task in flight, and a clock that counts its work. Results are taken in the
order of those clocks, and a subsolver's next task sees exactly the results taken before it. So
threads change only how soon the same things happen.
"""

from __future__ import annotations

import heapq
import logging
import math
import random
from abc import ABC, abstractmethod
from collections.abc import Callable, Sequence
from concurrent.futures import Future, ThreadPoolExecutor, wait
from dataclasses import dataclass, field

from memplan.core.budget import Budget
from memplan.core.result import Progress, ProgressCallback
from memplan.core.solvers.native import Assignment, Capacities, Effort, Instance, Stop
from memplan.core.solvers.state import SearchState

logger = logging.getLogger(__name__)

USUAL_WORKERS = 8  # the subsolvers of a usual solve; up to this many, workers do not change a plan
_WORK_BEFORE_ALL_CORES = 500  # counting them takes a slow import, so two threads start
_WORK_PER_TASK = 0.05  # what Python spends on one
_WORK_BEFORE_THREADS = 1.5  # about what starting them costs
_LONGEST_WITHOUT_THREADS = 20  # Ctrl-C cannot reach a thread that is in the kernel
_POLL_SECONDS = 0.02  # too short a wait for a person to notice


@dataclass(frozen=True)
class TaskResult:
    """What one task has found, and what it has proved."""

    plan: Assignment | None = None
    refuted: Capacities | None = None
    least: int | None = None  # no plan but the best so far has a lower value


@dataclass(frozen=True)
class Task:
    work: float
    run: Callable[[Effort], TaskResult]  # may call `state.rank`, but must read nothing else of it


class Subsolver(ABC):
    """A series of tasks of one engine."""

    engine: str
    share = 1.0  # of the work, beside other subsolvers
    clock = 0.0

    @abstractmethod
    def next_task(self, state: SearchState, work: float) -> Task | None:
        """Make the next task, of about this much work, or return None to end the subsolver."""

    def cancel(self) -> None:  # noqa: B027
        """Hurry a task that cannot watch the stop itself. Called until the task ends."""


class SeededSubsolver(Subsolver):
    """A subsolver with random numbers of its own."""

    def __init__(self, instance: Instance, seed: str, share: float = 1.0) -> None:
        self.share = share
        self._instance = instance
        # Only `random()` is promised to give the same numbers in every version of Python.
        self._rng = random.Random(seed)

    def _seed(self) -> int:
        return int(self._rng.random() * 2**53)

    @staticmethod
    def _start(state: SearchState) -> Assignment:
        assert state.closest is not None
        return state.closest


@dataclass(order=True)
class _Turn:
    due: float
    position: int
    subsolver: Subsolver = field(compare=False)
    task: Task | None = field(default=None, compare=False)  # None while the subsolver sleeps
    future: Future[tuple[TaskResult, float, bool]] | None = field(default=None, compare=False)


class Portfolio:
    """Gives subsolvers their turns, and merges their results into one state."""

    def __init__(
        self,
        state: SearchState,
        budget: Budget,
        workers: int | None,
        on_progress: ProgressCallback | None,
    ) -> None:
        self._state = state
        self._budget = budget
        self._workers = workers
        self._on_progress = on_progress or (lambda _: None)
        self._progress: Progress | None = None
        self._stop = Stop(budget.seconds_left)
        self._pools: dict[int, ThreadPoolExecutor] = {}  # by their number of threads
        self._turns: list[_Turn] = []  # a heap
        self._work = 0.0

    def run(self, first: Sequence[Subsolver], rest: Callable[[], Sequence[Subsolver]]) -> None:
        """Run each of `first` once whatever the budget, then the others until it ends."""
        try:
            try:
                for subsolver in first:
                    if self._state.settled:
                        break
                    self._turns = [_Turn(0, 0, subsolver, subsolver.next_task(self._state, 0))]
                    self._take_next()
                if not self._over():
                    self._alternate(rest())
            except KeyboardInterrupt:
                self._budget.interrupt()
        finally:
            self._stop.request()
            self._drain()

    def _over(self) -> bool:
        return self._state.settled or self._budget.spent

    def _alternate(self, subsolvers: Sequence[Subsolver]) -> None:
        least = 0.5 + len(self._state.objective.problem) / 4000  # the work of the shortest task
        self._turns = sorted(
            _Turn(subsolver.clock, index, subsolver) for index, subsolver in enumerate(subsolvers)
        )
        while self._turns and not self._over():
            turn = self._take_next()
            if self._over():
                return
            work = max(least, min(self._work / 24, 25 * math.sqrt(least)))
            task = turn.subsolver.next_task(self._state, work)
            if task is not None:
                task = Task(min(task.work, self._budget.work_left), task.run)
                due = turn.subsolver.clock + task.work / turn.subsolver.share
                heapq.heappush(self._turns, _Turn(due, turn.position, turn.subsolver, task))

    def _take_next(self) -> _Turn:
        turn = self._turns[0]
        if turn.task is not None:
            if self._work > _WORK_BEFORE_THREADS or turn.task.work > _LONGEST_WITHOUT_THREADS:
                self._submit()
            result, work, late = self._await(turn) if turn.future else self._perform(turn.task)
            self._work += work
            self._budget.charge(work)
            turn.subsolver.clock += work / turn.subsolver.share
            self._merge(result, turn.subsolver.engine, late)
        return heapq.heappop(self._turns)

    def _submit(self) -> None:
        if self._workers is None and self._work > _WORK_BEFORE_ALL_CORES:
            from memplan.core.processes import cores

            self._workers = min(cores(), USUAL_WORKERS)
        threads = self._workers or 2
        pool = self._pools.setdefault(threads, ThreadPoolExecutor(threads, "memplan"))
        for turn in sorted(self._turns):
            if turn.task is not None and turn.future is None:
                turn.future = pool.submit(self._perform, turn.task)

    def _perform(self, task: Task) -> tuple[TaskResult, float, bool]:
        late = not self._stop.seconds_left
        if late and self._state.closest is not None:
            return TaskResult(), 0, late
        effort = Effort(task.work, self._stop)
        return task.run(effort), effort.used + _WORK_PER_TASK, not self._stop.seconds_left

    def _await(self, turn: _Turn) -> tuple[TaskResult, float, bool]:
        assert turn.future is not None
        while not wait([turn.future], _POLL_SECONDS).done:
            if not self._stop.seconds_left:
                turn.subsolver.cancel()
        return turn.future.result()

    def _merge(self, result: TaskResult, engine: str, late: bool) -> None:
        """Take in a result. A proof after the stop is dropped, as it depends on timing."""
        state = self._state
        if result.plan is not None:
            state.offer(result.plan, engine)
        if result.refuted is not None and not late:
            state.refute(result.refuted, engine)
        if result.least is not None and not late:
            state.raise_bound(result.least, engine)
        peak = None if state.best is None else sum(state.best.peaks)
        now = Progress(peak, state.lower_bound, state.found_by)
        if now != self._progress:
            self._progress = now
            logger.debug("peak %s by %s, bound %d", now.peak, now.engine, now.lower_bound)
            self._on_progress(now)

    def _drain(self) -> None:
        """End every thread. If the clock or Ctrl-C ended the search, plans in flight count."""
        wanted = not self._state.settled and (
            self._budget.interrupted or self._budget.work_left > 0
        )
        try:
            for turn in self._turns:
                turn.subsolver.cancel()
            for turn in sorted(self._turns):
                if turn.future is not None:
                    result, _, _ = self._await(turn)
                    if wanted and not self._state.settled and not self._would_prove(result):
                        self._merge(result, turn.subsolver.engine, late=True)
        finally:
            for pool in self._pools.values():
                pool.shutdown()

    def _would_prove(self, result: TaskResult) -> bool:
        """Whether this plan is optimal. Taken out of turn, it could differ from run to run."""
        state, plan = self._state, result.plan
        return state.best is not None and plan is not None and state.value(plan) == state.bound
