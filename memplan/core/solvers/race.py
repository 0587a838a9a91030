"""Runs engines side by side, with a result that depends on neither the clock nor the threads.

Each lane has one task in flight, and a clock that counts its work. Findings are taken in the
order of those clocks, and a lane's next task sees exactly the findings taken before it. So
threads change only how soon the same things happen.
"""

from __future__ import annotations

import heapq
import logging
import math
from abc import ABC, abstractmethod
from collections.abc import Callable, Sequence
from concurrent.futures import Future, ThreadPoolExecutor, wait
from dataclasses import dataclass, field

from memplan.core.budget import Budget
from memplan.core.result import Progress, ProgressCallback
from memplan.core.solvers.goals import Goal
from memplan.core.solvers.native import Assignment, Capacities, Effort, Stop

logger = logging.getLogger(__name__)

USUAL_LANES = 8  # so up to this many workers, their number does not change the plan
_WORK_BEFORE_ALL_CORES = 500  # counting them takes a slow import, so two threads start
_WORK_PER_TASK = 0.05  # what Python spends on one
_WORK_BEFORE_THREADS = 1.5
_LONGEST_WITHOUT_THREADS = 20  # Ctrl-C cannot reach a thread that is in the kernel
_POLL_SECONDS = 0.02


@dataclass(frozen=True)
class Finding:
    plan: Assignment | None = None
    refuted: Capacities | None = None
    least: int | None = None  # no plan but the best so far has a lower value


@dataclass(frozen=True)
class Task:
    work: float
    run: Callable[[Effort], Finding]  # may rank plans by the goal, but not read what it has found


class Lane(ABC):
    """A series of tasks of one engine."""

    engine: str
    share = 1.0  # of the work, beside other lanes
    clock = 0.0

    @abstractmethod
    def next_task(self, goal: Goal, work: float) -> Task | None:
        """Make the next task, of about this much work, or return None to end the lane."""

    def cancel(self) -> None:  # noqa: B027
        """Hurry a task that cannot watch the stop itself. Called until the task ends."""


@dataclass(order=True)
class _Turn:
    due: float
    position: int
    lane: Lane = field(compare=False)
    task: Task | None = field(default=None, compare=False)  # None while the lane sleeps
    future: Future[tuple[Finding, float, bool]] | None = field(default=None, compare=False)


class Race:
    def __init__(
        self, goal: Goal, budget: Budget, workers: int | None, on_progress: ProgressCallback | None
    ) -> None:
        self._goal = goal
        self._budget = budget
        self._workers = workers
        self._on_progress = on_progress or (lambda _: None)
        self._progress: Progress | None = None
        self._stop = Stop(budget.seconds_left)
        self._pools: dict[int, ThreadPoolExecutor] = {}  # by their number of threads
        self._turns: list[_Turn] = []  # a heap
        self._work = 0.0

    def run(self, first: Sequence[Lane], rest: Callable[[], Sequence[Lane]]) -> None:
        """Run each lane of `first` once whatever the budget, then the others until it ends."""
        try:
            try:
                for lane in first:
                    if self._goal.settled:
                        break
                    self._turns = [_Turn(0, 0, lane, lane.next_task(self._goal, 0))]
                    self._take_next()
                if not self._over():
                    self._alternate(rest())
            except KeyboardInterrupt:
                self._budget.interrupt()
        finally:
            self._stop.request()
            self._drain()

    def _over(self) -> bool:
        return self._goal.settled or self._budget.spent

    def _alternate(self, lanes: Sequence[Lane]) -> None:
        least = 0.5 + len(self._goal.objective.problem) / 4000  # the work of the shortest task
        self._turns = sorted(_Turn(lane.clock, index, lane) for index, lane in enumerate(lanes))
        while self._turns and not self._over():
            turn = self._take_next()
            if self._over():
                return
            work = max(least, min(self._work / 24, 25 * math.sqrt(least)))
            task = turn.lane.next_task(self._goal, work)
            if task is not None:
                task = Task(min(task.work, self._budget.work_left), task.run)
                due = turn.lane.clock + task.work / turn.lane.share
                heapq.heappush(self._turns, _Turn(due, turn.position, turn.lane, task))

    def _take_next(self) -> _Turn:
        turn = self._turns[0]
        if turn.task is not None:
            if self._work > _WORK_BEFORE_THREADS or turn.task.work > _LONGEST_WITHOUT_THREADS:
                self._submit()
            finding, work, late = self._await(turn) if turn.future else self._perform(turn.task)
            self._work += work
            self._budget.charge(work)
            turn.lane.clock += work / turn.lane.share
            self._merge(finding, turn.lane.engine, late)
        return heapq.heappop(self._turns)

    def _submit(self) -> None:
        if self._workers is None and self._work > _WORK_BEFORE_ALL_CORES:
            from memplan.core.processes import cores

            self._workers = min(cores(), USUAL_LANES)
        threads = self._workers or 2
        pool = self._pools.setdefault(threads, ThreadPoolExecutor(threads, "memplan"))
        for turn in sorted(self._turns):
            if turn.task is not None and turn.future is None:
                turn.future = pool.submit(self._perform, turn.task)

    def _perform(self, task: Task) -> tuple[Finding, float, bool]:
        late = not self._stop.seconds_left
        if late and self._goal.closest is not None:
            return Finding(), 0, late
        effort = Effort(task.work, self._stop)
        return task.run(effort), effort.used + _WORK_PER_TASK, not self._stop.seconds_left

    def _await(self, turn: _Turn) -> tuple[Finding, float, bool]:
        assert turn.future is not None
        while not wait([turn.future], _POLL_SECONDS).done:
            if not self._stop.seconds_left:
                turn.lane.cancel()
        return turn.future.result()

    def _merge(self, finding: Finding, engine: str, late: bool) -> None:
        """Tell the goal of a finding. A proof after the stop is dropped: it depends on timing."""
        goal = self._goal
        if finding.plan is not None:
            goal.offer(finding.plan, engine)
        if finding.refuted is not None and not late:
            goal.refute(finding.refuted, engine)
        if finding.least is not None and not late:
            goal.raise_bound(finding.least, engine)
        peak = None if goal.best is None else sum(goal.best.peaks)
        now = Progress(peak, goal.lower_bound, goal.found_by)
        if now != self._progress:
            self._progress = now
            logger.debug("peak %s by %s, bound %d", now.peak, now.engine, now.lower_bound)
            self._on_progress(now)

    def _drain(self) -> None:
        """Ends every thread. If the clock or Ctrl-C ended the race, plans in flight count."""
        wanted = not self._goal.settled and (self._budget.interrupted or self._budget.work_left > 0)
        try:
            for turn in self._turns:
                turn.lane.cancel()
            for turn in sorted(self._turns):
                if turn.future is not None:
                    finding, _, _ = self._await(turn)
                    if wanted and not self._goal.settled and not self._would_prove(finding):
                        self._merge(finding, turn.lane.engine, late=True)
        finally:
            for pool in self._pools.values():
                pool.shutdown()

    def _would_prove(self, finding: Finding) -> bool:
        """Whether this plan is optimal. Taken out of turn, it could differ from run to run."""
        goal, plan = self._goal, finding.plan
        return goal.best is not None and plan is not None and goal.value(plan) == goal.bound
