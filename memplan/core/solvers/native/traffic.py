"""The kernel's bound on the cost of traffic, and its exact search over choices of banks."""

from __future__ import annotations

import _memplan_kernel as native
import numpy as np

from memplan.core.problem import Ints
from memplan.core.solvers.native import Capacities, Effort, Instance

ALL_BANK_RULES: int = native.ALL_BANK_RULES
"""A bit for each pruning rule of the search over banks. Tests switch them off."""


class BankPrices:
    """Prices on the room of each bank at each time. The banks must be listed cheapest first.

    The kernel counts in 64 bits, so it gets each buffer's traffic scaled and rounded down. Its
    bounds are then bounds on the true cost too.
    """

    def __init__(self, instance: Instance, capacities: Capacities) -> None:
        costs, moved = instance.problem.costs, instance.problem.bytes_moved.astype(object)
        total = int(moved.sum())
        self._floor = total * costs[0]
        shift = native.MOST_COST.bit_length() - 1
        shift -= (total * max(1, costs[-1] - costs[0])).bit_length()
        self._up, self._down = 2 ** max(shift, 0), 2 ** max(-shift, 0)
        weights = (moved * self._up // self._down).astype(np.int64)
        extra_costs = [cost - costs[0] for cost in costs]
        self._native = native.BankPrices(instance._native, capacities, weights, extra_costs)

    def improve(self, known: int, effort: Effort) -> None:
        """Search for prices that give a higher bound. `known` is the cost of some plan."""
        self._native.improve(self._scaled(known), effort._native)

    @property
    def bound(self) -> int:
        return self._unscaled(self._native.bound())

    def _scaled(self, cost: int) -> int:
        return int((cost - self._floor) * self._up // self._down)

    def _unscaled(self, bound: int) -> int:
        return int(self._floor - (-bound * self._down // self._up))


class BankSearch:
    """Lists the choices of banks under which no bank is overfull, cheapest first."""

    def __init__(self, prices: BankPrices, rules: int = ALL_BANK_RULES) -> None:
        self._prices = prices
        self._native = native.BankSearch(prices._native, rules)

    def next(self, below: int, effort: Effort) -> Ints | None:
        """Find the next choice that may cost less than `below`, if the effort allows."""
        found = self._native.next(self._prices._scaled(below - 1), effort._native)
        return self._native.banks() if found else None

    @property
    def bound(self) -> int:
        """No choice costs less, but for those that were listed before the last."""
        return self._prices._unscaled(self._native.bound())
