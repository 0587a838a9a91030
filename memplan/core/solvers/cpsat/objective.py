"""The model's objective: one bank's peak, the weighted sum of the peaks, or the cost of traffic."""

from __future__ import annotations

import math
from collections.abc import Sequence
from dataclasses import dataclass

from ortools.sat.python import cp_model

from memplan.core.solvers.cpsat.subproblem import LARGEST_TRUSTED
from memplan.core.solvers.cpsat.variables import Variables


@dataclass(frozen=True)
class LinearCost:
    """A value to minimise, which is `floor` + `unit` x `expression`."""

    expression: cp_model.LinearExprT
    unit: int
    floor: int = 0
    exact: bool = True  # else its terms are rounded down, and it proves nothing

    def value(self, units: int) -> int:
        return self.floor + self.unit * units

    def keep_between(self, model: cp_model.CpModel, least: int, most: int | None) -> None:
        if self.exact and least > self.floor:
            model.add(self.expression >= -((self.floor - least) // self.unit))
        if most is not None:
            model.add(self.expression <= (most - self.floor) // self.unit)


def weighted_peaks(variables: Variables, weights: Sequence[int]) -> LinearCost:
    """The sum of each bank's weight x its peak. `spill` weighs one bank at a time."""
    return LinearCost(cp_model.LinearExpr.weighted_sum(variables.peak, weights), variables.scale)


def traffic_cost(variables: Variables) -> LinearCost:
    """The sum of each buffer's bytes x accesses x its bank's cost, in small enough units."""
    costs, moved = variables.problem.costs, variables.problem.bytes_moved.tolist()
    extra = [cost - min(costs) for cost in costs]
    exact_unit = max(1, math.gcd(*moved) * math.gcd(*extra))
    unit = exact_unit * (1 + sum(moved) * sum(extra) // exact_unit // LARGEST_TRUSTED)
    literals = [literal for banks in variables.in_bank for literal in banks.values()]
    prices = [
        own * extra[bank] // unit
        for own, banks in zip(moved, variables.in_bank, strict=True)
        for bank in banks
    ]
    expression = cp_model.LinearExpr.weighted_sum(literals, prices)
    return LinearCost(expression, unit, sum(moved) * min(costs), exact=unit == exact_unit)
