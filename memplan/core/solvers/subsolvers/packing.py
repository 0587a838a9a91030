"""The compiled engines as subsolvers: what each tries next, given what is known.

Their numbers were tuned on the hard problems, the large traces and `benchmarks.generators.tight`.
"""

from __future__ import annotations

from collections.abc import Callable

from memplan.core.solvers import native as kernel
from memplan.core.solvers.native import (
    SIZE_POWER,
    Assignment,
    Capacities,
    Effort,
    Ejection,
    Fitting,
    Instance,
)
from memplan.core.solvers.portfolio import SeededSubsolver, Task, TaskResult
from memplan.core.solvers.state import SearchState, TotalState, within


def luby(index: int) -> int:
    """Give a term of Luby's sequence of restart lengths: 1, 1, 2, 1, 1, 2, 4, ..."""
    while index != 2 ** index.bit_length() - 1:
        index -= 2 ** (index.bit_length() - 1) - 1
    return (index + 1) // 2


class _Search(SeededSubsolver):
    engine = "search"
    _capacities: Capacities | None = None
    _fitting: Fitting | None = None

    def _resume(
        self, state: SearchState, work: float, *, glue: float = 0, guided: bool = False
    ) -> Task:
        capacities, start, seed = self._capacities, self._start(state), self._seed()
        assert capacities is not None

        def run(effort: Effort) -> TaskResult:
            fitting = self._fitting = self._fitting or Fitting(
                self._instance, capacities, start, seed=seed, glue=glue, guided=guided
            )
            fits = fitting.run(effort)
            if fits is not None or fitting.exhausted:
                self._capacities = None
            return TaskResult(refuted=capacities) if fits is False else TaskResult(fitting.plan())

        return Task(work, run)


class ExactSearch(_Search):
    """Searches within one set of capacities until it finds a plan or proves that none exists."""

    def __init__(
        self, instance: Instance, seed: str, aim: Callable[[], Capacities], share: float = 1.0
    ) -> None:
        super().__init__(instance, seed, share)
        self._aim = aim

    def next_task(self, state: SearchState, work: float) -> Task:
        if self._capacities != (capacities := self._aim()):
            self._capacities, self._fitting = capacities, None
        return self._resume(state, work, guided=capacities != state.ideal())


class Dives(_Search):
    """Runs short searches, aimed at the bound or between it and the best plan."""

    _dives = 0
    _until = 0.0

    def __init__(self, instance: Instance, seed: str, share: float, *, at_bound: bool) -> None:
        super().__init__(instance, seed, share)
        self._at_bound = at_bound

    def next_task(self, state: SearchState, work: float) -> Task:
        rng = self._rng
        if not (self._capacities and state.is_open(self._capacities) and self.clock < self._until):
            self._dives += 1
            length = luby(self._dives) * (1 + self._instance.largest_component / 40)
            self._until = self.clock + length / self.share
            fraction = 1 if self._at_bound else 0.7 * rng.random() ** 2
            self._capacities, self._fitting = state.between(fraction, rng), None
        work = min(work, max(1, (self._until - self.clock) * self.share))
        glue = 1.0 if rng.random() < 0.5 else rng.random() if self._at_bound else 0.0
        return self._resume(state, work, glue=glue, guided=not self._at_bound)


class Skylines(SeededSubsolver):
    """Runs series of skyline passes. Each series weighs the buffers' sizes differently."""

    engine = "skyline"
    _POWERS = (SIZE_POWER, 0.0, 0.1, 0.6, 0.0, 0.2, 0.03, 1.0)

    def __init__(self, instance: Instance, seed: str, share: float, first_series: int) -> None:
        super().__init__(instance, seed, share)
        self._full_share = share
        self._series = first_series
        self._skyline: kernel.Skyline | None = None
        self._rate = 12.0
        self._passes_in_vain = 0
        self._pass_work = len(instance.problem) / 1000
        self._series_best: tuple[int, ...] | None = None

    def next_task(self, state: SearchState, work: float) -> Task:
        fading = max(self._full_share / 10, self.share * 0.9)
        self.share = self._full_share if state.found_by == self.engine else fading
        capacities = state.between(1, self._rng)
        self._instance = self._instance.with_tied_banks(self._start(state).bank)

        def run(effort: Effort) -> TaskResult:
            best = self._pass(capacities, effort)
            while (
                not within(best.peaks, capacities)
                and effort.used + self._pass_work < effort.limit
                and effort.stop.seconds_left
            ):
                best = min(best, self._pass(capacities, effort), key=state.rank)
            return TaskResult(best)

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


class Repairs(SeededSubsolver):
    """Repairs its own plan, and takes over the best plan whenever that is better."""

    engine = "repair"
    _plan: Assignment | None = None
    _repair: kernel.Repair | None = None

    def next_task(self, state: SearchState, work: float) -> Task:
        plan = self._start(state)
        if self._plan is not None and state.rank(self._plan) <= state.rank(plan):
            plan = self._plan
        fraction = 0.5 * self._rng.random() if isinstance(state, TotalState) else 1
        capacities, seed = state.between(fraction, self._rng), self._seed()

        def run(effort: Effort) -> TaskResult:
            self._repair = self._repair or kernel.Repair(self._instance, seed)
            self._plan = self._repair.run(capacities, plan, effort)
            return TaskResult(self._plan)

        return Task(work, run)


class FreshRepairs(SeededSubsolver):
    """Repairs plans of its own, since the best one may be a dead end.

    Each starts as a sweep, which alone settles many a long and narrow problem.
    """

    engine = "sweep"
    _plan: Assignment | None = None
    _repair: kernel.Repair | None = None
    _starts = 0
    _stale_since = 0.0

    def next_task(self, state: SearchState, work: float) -> Task | None:
        if self._starts and self._plan is None:
            return None  # too many buffers are live at once for a sweep
        size, seed, plan = len(self._instance.problem), self._seed(), self._plan
        capacities = state.between(1, self._rng)
        patience = (20 + size / 10) * luby(max(1, self._starts)) / self.share
        if plan is None or self.clock > self._stale_since + patience:
            self._starts, self._stale_since = self._starts + 1, self.clock
            self.engine = "sweep"
            return Task(
                max(work, size / 2000), lambda effort: self._sweep(capacities, seed, effort)
            )

        def run(effort: Effort) -> TaskResult:
            self._repair = self._repair or kernel.Repair(self._instance, seed)
            self._plan = self._repair.run(capacities, plan, effort)
            if state.rank(self._plan) < state.rank(plan):
                self._stale_since = self.clock
            return TaskResult(self._plan)

        self.engine = "repair"
        return Task(work, run)

    def _sweep(self, capacities: Capacities, seed: int, effort: Effort) -> TaskResult:
        with effort.lend(1 + len(self._instance.problem) / 1500) as own:
            self._plan, self._repair = self._instance.sweep(capacities, seed, own), None
        return TaskResult(self._plan)


class Ejections(SeededSubsolver):
    """Takes out what passes lower capacities, and pushes it back in. Failures lower its aim."""

    engine = "ejection"
    _ejection: Ejection | None = None
    _capacities: Capacities = ()
    _fraction = 0.3
    _failures = 0
    _until = 0.0

    def next_task(self, state: SearchState, work: float) -> Task:
        if self.clock >= self._until or not state.would_improve(self._capacities):
            failed = self.clock >= self._until > 0
            self._failures += failed
            self._fraction = min(0.7, max(0.05, self._fraction * (0.7 if failed else 1.2)))
            length = luby(self._failures + 1) * (5 + len(self._instance.problem) / 10)
            self._until, self._ejection = self.clock + length / self.share, None
            self._capacities = state.between(self._fraction * self._rng.random() * 1.4, self._rng)
        capacities, start, seed = self._capacities, self._start(state), self._seed()

        def run(effort: Effort) -> TaskResult:
            self._ejection = self._ejection or Ejection(
                self._instance, capacities, start, effort, seed=seed
            )
            if (plan := self._ejection.run(effort)) is not None:
                self._until = 0
            return TaskResult(plan)

        return Task(work, run)


class WindowProofs(SeededSubsolver):
    """Raises the bound from the few buffers around the peak, however many others there are."""

    engine = "search"
    _tries = 0

    def next_task(self, state: SearchState, work: float) -> Task:
        self._tries += 1
        rng, plan, seed = self._rng, self._start(state), self._seed()
        capacities = state.between(rng.random(), rng) if self._tries % 2 else state.barely_better()
        buffers = int(16 * luby(self._tries) * (1 + rng.random()))

        def run(effort: Effort) -> TaskResult:
            refuted = self._instance.refute_near_overflow(
                capacities, plan, effort, buffers=buffers, seed=seed
            )
            return TaskResult(refuted=capacities if refuted else None)

        return Task(work, run)
