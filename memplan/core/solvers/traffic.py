"""The goal of `--objective traffic`, in which only the choice of banks has a price."""

from __future__ import annotations

import random
from dataclasses import replace

import numpy as np

from memplan.core.objective import Value
from memplan.core.problem import NONE, Ints, Problem
from memplan.core.solvers.bounds import BankBounds
from memplan.core.solvers.goals import Goal
from memplan.core.solvers.native import Assignment, Capacities, Instance


def cheapest_bank_first(problem: Problem) -> tuple[Problem, Ints]:
    """Sort the banks by cost, as the engines fill them in order. Return their old indices too."""
    old = np.argsort(problem.costs, kind="stable")
    allowed = np.zeros(len(problem), dtype=np.uint64)
    for place, bank in enumerate(old.tolist()):
        allowed |= (problem.usable >> np.uint64(bank) & np.uint64(1)) << np.uint64(place)
    new = np.append(np.argsort(old), NONE)
    return replace(
        problem,
        banks=tuple(replace(problem.banks[bank], cost=problem.costs[bank]) for bank in old),
        allowed=allowed,
        fixed_bank=new[problem.fixed_bank],
        hint_bank=new[problem.hint_bank.clip(max=len(old))],
    ), old


def most_accessed_first(problem: Problem) -> Ints:
    """Order the buffers by their traffic for each byte and step that they take, highest first."""
    area = problem.size.astype(np.float64) * (problem.upper - problem.lower)
    density = problem.bytes_moved.astype(np.float64) / np.maximum(area, 1)
    return np.lexsort((-area, -density, np.bitwise_count(problem.usable) > 1))


class Traffic(Goal):
    """Lowers the cost of the traffic. The banks must be listed cheapest first.

    Any peaks within the capacities will do, so the capacities are all that it asks engines for.
    """

    kind = "traffic"

    def __init__(self, instance: Instance, bounds: BankBounds, *, fit: bool) -> None:
        super().__init__(instance, bounds, fit=fit)
        self._least = self.objective.of_banks(instance.problem.first_bank)[0]
        self._update("bound")

    def value(self, plan: Assignment) -> Value:
        return self.objective.of_banks(plan.bank)

    @property
    def lower_bound(self) -> int:
        return self.bounds.total

    def _find_bound(self) -> Value:
        return (self._least,)

    def ideal(self) -> Capacities:
        return self.capacities

    def barely_better(self) -> Capacities:
        return self.capacities

    def between(self, fraction: float, rng: random.Random) -> Capacities:
        return self.capacities
