"""The kernel's engines as lanes of the race: what each tries next, given what is known."""

from __future__ import annotations

import random
from collections.abc import Callable

from memplan.core.solvers import native as kernel
from memplan.core.solvers.goals import Goal, within
from memplan.core.solvers.native import Assignment, Capacities, Effort, Fitting, Instance
from memplan.core.solvers.native.local_search import Ejection
from memplan.core.solvers.race import Finding, Lane, Task
from memplan.core.solvers.total import Total


def luby(index: int) -> int:
    """Give a term of Luby's sequence of restart lengths: 1, 1, 2, 1, 1, 2, 4, ..."""
    while index != 2 ** index.bit_length() - 1:
        index -= 2 ** (index.bit_length() - 1) - 1
    return (index + 1) // 2


class KernelLane(Lane):
    def __init__(self, instance: Instance, seed: str, share: float = 1.0) -> None:
        self.share = share
        self._instance = instance
        # Only `random()` is promised to give the same numbers in every version of Python.
        self._rng = random.Random(seed)

    def _seed(self) -> int:
        return int(self._rng.random() * 2**53)

    @staticmethod
    def _start(goal: Goal) -> Assignment:
        assert goal.closest is not None
        return goal.closest


class _SearchLane(KernelLane):
    engine = "search"
    _capacities: Capacities | None = None
    _fitting: Fitting | None = None

    def _resume(self, goal: Goal, work: float, *, glue: float = 0, guided: bool = False) -> Task:
        capacities, start, seed = self._capacities, self._start(goal), self._seed()
        assert capacities is not None

        def run(effort: Effort) -> Finding:
            fitting = self._fitting = self._fitting or Fitting(
                self._instance, capacities, start, seed=seed, glue=glue, guided=guided
            )
            fits = fitting.run(effort)
            if fits is not None or fitting.exhausted:
                self._capacities = None
            return Finding(refuted=capacities) if fits is False else Finding(fitting.plan())

        return Task(work, run)


class ExactSearch(_SearchLane):
    """Searches within one set of capacities until it finds a plan or proves that none exists."""

    def __init__(
        self, instance: Instance, seed: str, question: Callable[[], Capacities], share: float = 1.0
    ) -> None:
        super().__init__(instance, seed, share)
        self._question = question

    def next_task(self, goal: Goal, work: float) -> Task:
        if self._capacities != (capacities := self._question()):
            self._capacities, self._fitting = capacities, None
        return self._resume(goal, work, guided=capacities != goal.ideal())


class Dives(_SearchLane):
    """Runs short searches, aimed at the bound or between it and the best plan."""

    _dives = 0
    _until = 0.0

    def __init__(self, instance: Instance, seed: str, share: float, *, at_bound: bool) -> None:
        super().__init__(instance, seed, share)
        self._at_bound = at_bound

    def next_task(self, goal: Goal, work: float) -> Task:
        rng = self._rng
        if not (self._capacities and goal.is_open(self._capacities) and self.clock < self._until):
            self._dives += 1
            length = luby(self._dives) * (1 + self._instance.largest_component / 40)
            self._until = self.clock + length / self.share
            fraction = 1 if self._at_bound else 0.7 * rng.random() ** 2
            self._capacities, self._fitting = goal.between(fraction, rng), None
        work = min(work, max(1, (self._until - self.clock) * self.share))
        glue = 1.0 if rng.random() < 0.5 else rng.random() if self._at_bound else 0.0
        return self._resume(goal, work, glue=glue, guided=not self._at_bound)


class Skylines(KernelLane):
    """Runs series of skyline passes. Each series weighs the buffers' sizes differently."""

    engine = "skyline"
    _POWERS = (0.3, 0.0, 0.1, 0.6, 0.0, 0.2, 0.03, 1.0)

    def __init__(self, instance: Instance, seed: str, share: float, first_series: int) -> None:
        super().__init__(instance, seed, share)
        self._full_share = share
        self._series = first_series
        self._skyline: kernel.Skyline | None = None
        self._rate = 12.0
        self._passes_in_vain = 0
        self._pass_work = len(instance.problem) / 1000
        self._series_best: tuple[int, ...] | None = None

    def next_task(self, goal: Goal, work: float) -> Task:
        fading = max(self._full_share / 10, self.share * 0.9)
        self.share = self._full_share if goal.found_by == self.engine else fading
        capacities = goal.between(1, self._rng)

        def run(effort: Effort) -> Finding:
            best = self._pass(capacities, effort)
            while (
                not within(best.peaks, capacities)
                and effort.used + self._pass_work < effort.limit
                and effort.stop.seconds_left
            ):
                best = min(best, self._pass(capacities, effort), key=goal.rank)
            return Finding(best)

        return Task(max(work, self._pass_work), run)

    def _pass(self, capacities: Capacities, effort: Effort) -> Assignment:
        skyline = self._skyline = self._skyline or kernel.Skyline(
            self._instance, effort, self._seed()
        )
        before = effort.used
        plan = skyline.run(capacities, self._POWERS[self._series % len(self._POWERS)], effort)
        effort.spend(0.02)
        self._pass_work = effort.used - before
        skyline.reweigh(self._rate)
        self._passes_in_vain += 1
        if self._series_best is None or plan.peaks[::-1] < self._series_best:
            self._series_best, self._passes_in_vain = plan.peaks[::-1], 0
        elif self._passes_in_vain > 8 + 2 * self._series:
            self._series, self._series_best = self._series + 1, None
            self._rate = 2 + 25 * self._rng.random() ** 2
            skyline.forget()
        return plan


class Repairs(KernelLane):
    """Repairs its own plan, and takes over the best plan whenever that is better."""

    engine = "repair"
    _plan: Assignment | None = None
    _repair: kernel.Repair | None = None

    def next_task(self, goal: Goal, work: float) -> Task:
        plan = self._start(goal)
        if self._plan is not None and goal.rank(self._plan) <= goal.rank(plan):
            plan = self._plan
        fraction = 0.5 * self._rng.random() if isinstance(goal, Total) else 1
        capacities, seed = goal.between(fraction, self._rng), self._seed()

        def run(effort: Effort) -> Finding:
            self._repair = self._repair or kernel.Repair(self._instance, seed)
            self._plan = self._repair.run(capacities, plan, effort)
            return Finding(self._plan)

        return Task(work, run)


class FreshRepairs(KernelLane):
    """Repairs plans of its own, since the best one may be a dead end.

    Each starts as a sweep, which alone settles many a long and narrow problem.
    """

    engine = "sweep"
    _plan: Assignment | None = None
    _repair: kernel.Repair | None = None
    _starts = 0
    _stale_since = 0.0

    def next_task(self, goal: Goal, work: float) -> Task | None:
        if self._starts and self._plan is None:
            return None  # too many buffers are live at once for a sweep
        size, seed, plan = len(self._instance.problem), self._seed(), self._plan
        capacities = goal.between(1, self._rng)
        patience = (20 + size / 10) * luby(max(1, self._starts)) / self.share
        if plan is None or self.clock > self._stale_since + patience:
            self._starts, self._stale_since = self._starts + 1, self.clock
            self.engine = "sweep"
            return Task(
                max(work, size / 2000), lambda effort: self._sweep(capacities, seed, effort)
            )

        def run(effort: Effort) -> Finding:
            self._repair = self._repair or kernel.Repair(self._instance, seed)
            self._plan = self._repair.run(capacities, plan, effort)
            if goal.rank(self._plan) < goal.rank(plan):
                self._stale_since = self.clock
            return Finding(self._plan)

        self.engine = "repair"
        return Task(work, run)

    def _sweep(self, capacities: Capacities, seed: int, effort: Effort) -> Finding:
        with effort.lend(1 + len(self._instance.problem) / 1500) as own:
            self._plan, self._repair = self._instance.sweep(capacities, seed, own), None
        return Finding(self._plan)


class Ejections(KernelLane):
    """Takes out what passes lower capacities, and pushes it back in. Failures lower its aim."""

    engine = "ejection"
    _ejection: Ejection | None = None
    _capacities: Capacities = ()
    _fraction = 0.3
    _failures = 0
    _until = 0.0

    def next_task(self, goal: Goal, work: float) -> Task:
        if self.clock >= self._until or not goal.would_improve(self._capacities):
            failed = self.clock >= self._until > 0
            self._failures += failed
            self._fraction = min(0.7, max(0.05, self._fraction * (0.7 if failed else 1.2)))
            length = luby(self._failures + 1) * (5 + len(self._instance.problem) / 10)
            self._until, self._ejection = self.clock + length / self.share, None
            self._capacities = goal.between(self._fraction * self._rng.random() * 1.4, self._rng)
        capacities, start, seed = self._capacities, self._start(goal), self._seed()

        def run(effort: Effort) -> Finding:
            self._ejection = self._ejection or Ejection(
                self._instance, capacities, start, effort, seed=seed
            )
            if (plan := self._ejection.run(effort)) is not None:
                self._until = 0
            return Finding(plan)

        return Task(work, run)


class WindowProofs(KernelLane):
    """Raises the bound from the few buffers around the peak, however many others there are."""

    engine = "search"
    _tries = 0

    def next_task(self, goal: Goal, work: float) -> Task:
        self._tries += 1
        rng, plan, seed = self._rng, self._start(goal), self._seed()
        capacities = goal.between(rng.random(), rng) if self._tries % 2 else goal.barely_better()
        buffers = int(16 * luby(self._tries) * (1 + rng.random()))

        def run(effort: Effort) -> Finding:
            refuted = self._instance.refute_near_overflow(
                capacities, plan, effort, buffers=buffers, seed=seed
            )
            return Finding(refuted=capacities if refuted else None)

        return Task(work, run)
