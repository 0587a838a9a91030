"""The subsolvers that lower the cost of the traffic, or raise its bound, once some plan is known.

Their numbers were tuned on the family `traffic` of `benchmarks.constraints`.
"""

from __future__ import annotations

from dataclasses import replace

from memplan.core.problem import Ints
from memplan.core.solvers.native import (
    SIZE_POWER,
    BankPrices,
    BankSearch,
    Capacities,
    Effort,
    Ejection,
    Fitting,
    Instance,
    Skyline,
)
from memplan.core.solvers.portfolio import SeededSubsolver, Subsolver, Task, TaskResult
from memplan.core.solvers.state import SearchState, within

_HOTTEST, _COLDEST = 0.25, 0.03
_STAGES = 32  # of one cooling


class Pricing(Subsolver):
    """Raises the bound by prices on the banks' room. It runs alone, as it changes the prices."""

    engine = "bound"

    def __init__(self, prices: BankPrices) -> None:
        self._prices = prices

    def next_task(self, state: SearchState, work: float) -> Task:
        assert state.best is not None
        known = state.value(state.best)[0]

        def run(effort: Effort) -> TaskResult:
            self._prices.improve(known, effort)
            return TaskResult(least=self._prices.bound)

        return Task(15 + len(state.best.bank) / 200, run)


class Annealing(SeededSubsolver):
    """Cools its own plan again and again, each time more slowly, since the budget is not known."""

    engine = "ejection"
    _ejection: Ejection | None = None
    _stage = 0
    _stage_began = 0.0

    def __init__(self, instance: Instance, seed: str, prices: BankPrices, pace: float) -> None:
        super().__init__(instance, seed)
        self._prices = prices
        self._stage_work = pace * (10 + len(instance.problem) / 10) / _STAGES

    def next_task(self, state: SearchState, work: float) -> Task:
        while self.clock >= self._stage_began + self._stage_work:
            self._stage, self._stage_began = self._stage + 1, self._stage_began + self._stage_work
            if self._stage == _STAGES:
                self._stage, self._stage_work, self._ejection = 0, 2 * self._stage_work, None
        # From hot to cold on a curve near the geometric one, in sums that every machine agrees on.
        left = 1 - self._stage / (_STAGES - 1)
        temperature = _COLDEST + (_HOTTEST - _COLDEST) * left * left * left
        capacities, start, seed = state.capacities, self._start(state), self._seed()

        def run(effort: Effort) -> TaskResult:
            self._ejection = self._ejection or Ejection(
                self._instance, capacities, start, effort, seed=seed, prices=self._prices
            )
            return TaskResult(self._ejection.run(effort, temperature))

        return Task(max(min(work, self._stage_work), 1 + len(start.bank) / 300), run)


class BankChoices(SeededSubsolver):
    """Takes the choices of banks from the cheapest up, and packs each or proves that it cannot."""

    engine = "search"
    _packing: _Packing | None = None

    def __init__(self, instance: Instance, seed: str, share: float, search: BankSearch) -> None:
        super().__init__(instance, seed, share)
        self._search = search

    def next_task(self, state: SearchState, work: float) -> Task | None:
        if self._packing is not None and self._packing.hopeless:
            return None
        best, capacities, seed = state.value(self._start(state))[0], state.capacities, self._seed()

        def run(effort: Effort) -> TaskResult:
            plan = None
            if self._packing is None and (banks := self._search.next(best, effort)) is not None:
                self._packing = _Packing(self._instance, banks, capacities, seed, effort)
            if self._packing is not None and self._packing.run(effort):
                plan, self._packing = self._packing.plan, None
            return TaskResult(plan, least=self._search.bound)

        return Task(work, run)


class _Packing:
    """Looks for offsets under one choice of banks, by the exact search and ejection in turn."""

    def __init__(
        self, whole: Instance, banks: Ints, capacities: Capacities, seed: int, effort: Effort
    ) -> None:
        instance = Instance(replace(whole.problem, fixed_bank=banks))
        effort.spend(0.1 + len(banks) / 1000)
        start = Skyline(instance, effort, seed).run(capacities, SIZE_POWER, effort)
        self.plan = start if within(start.peaks, capacities) else None
        self._fitting = Fitting(instance, capacities, start, seed=seed)
        self._ejection = None
        if self.plan is None and instance.suits_ejection:
            self._ejection = Ejection(instance, capacities, start, effort, seed=seed)

    @property
    def hopeless(self) -> bool:
        return self._fitting.exhausted and self._ejection is None

    def run(self, effort: Effort) -> bool:
        """Search on, and return whether that is settled. If it fits, `plan` is set."""
        with effort.lend(effort.limit / 2) as half:
            fits = self._fitting.run(half)
        if fits:
            self.plan = self._fitting.plan()
        elif fits is None and self._ejection is not None:
            with effort.lend(effort.limit / 2) as half:
                self.plan = self._ejection.run(half)
        return fits is False or self.plan is not None
