"""The kernel's engines that take a plan apart, and put it together again."""

from __future__ import annotations

import _memplan_kernel as native

from memplan.core.solvers.native import Assignment, Capacities, Effort, Instance
from memplan.core.solvers.native.traffic import BankPrices


class Ejection:
    """Pushes buffers into a bank, and finds other places for those that they eject.

    It looks for any plan within the capacities or, given `prices`, for cheaper traffic.
    """

    def __init__(
        self,
        instance: Instance,
        capacities: Capacities,
        start: Assignment,
        effort: Effort,
        *,
        seed: int,
        prices: BankPrices | None = None,
    ) -> None:
        self._problem = instance.problem
        plan, priced = (start.bank, start.offset), prices and prices._native
        self._native = native.Ejection(
            instance._native, capacities, *plan, seed, priced, effort._native
        )

    def run(self, effort: Effort, temperature: float = 0.05) -> Assignment | None:
        """Search on. A `temperature` of 1 is what an average buffer has at stake."""
        plan = self._native.run(temperature, effort._native)
        return None if plan is None else Assignment.of(self._problem, *plan)


class Stitching:
    """Solves a long problem one window of time after another, and joins the stretches."""

    def __init__(
        self, instance: Instance, capacity: int, start: Assignment, effort: Effort, *, seed: int
    ) -> None:
        self._problem = instance.problem
        self._native = native.Stitching(
            instance._native, (capacity,), start.bank, start.offset, seed, effort._native
        )

    def run(self, effort: Effort) -> bool:
        """Search on, and return whether all the stretches are joined."""
        return bool(self._native.run(effort._native))

    def plan(self, effort: Effort) -> Assignment:
        """Return a valid plan, which is high wherever two stretches are not joined yet."""
        return Assignment.of(self._problem, *self._native.plan(effort._native))
