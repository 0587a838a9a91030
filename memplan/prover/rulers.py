"""Finds, by a linear program, the weights under which one step's buffers overflow the most.

The checker redoes the sum exactly, so an error of rounding can only cost a proof.
"""

from __future__ import annotations

from collections.abc import Sequence
from itertools import pairwise
from math import gcd, lcm

from memplan.checker.case import Case
from memplan.checker.inputs import Window
from memplan.checker.ruler import Ruler
from memplan.prover.draft import Draft
from memplan.prover.linear import new_program, solved

_LONGEST_PERIOD = 256
_SCALE = 5040  # the best weights are mostly simple fractions, which this makes whole
_WORK_PER_ROW = 0.04


def best_ruler(draft: Draft, case: Case, windows: Sequence[Window]) -> Ruler:
    """The windows are apart, and in one bank."""
    spans = [case.span(window) for window in windows]
    period = 1
    for _, _, modulus in spans:
        wider = lcm(
            period, modulus if modulus <= _LONGEST_PERIOD else gcd(modulus, _LONGEST_PERIOD)
        )
        period = wider if wider <= _LONGEST_PERIOD else period
    # An address is marked with its own value plus a shift, and the first shift is 0.
    program = new_program()
    shifts = [program.NumVar(-at, period - at if at else 0, "") for at in range(period)]

    def at_most(limit: int, *terms: tuple[object, int]) -> None:
        row = program.Constraint(-program.infinity(), limit)
        for variable, factor in terms:
            row.SetCoefficient(variable, row.GetCoefficient(variable) + factor)

    for shift, following in pairwise([*shifts, shifts[0]]):
        at_most(1, (shift, 1), (following, -1))  # so that no weight is negative
    gain = program.Objective()
    for (bottom, _, modulus), (_, start, end) in zip(spans, windows, strict=True):
        padding, stride = program.NumVar(-period, period, ""), gcd(modulus, period)
        gain.SetCoefficient(padding, 1)
        for at in range(bottom % stride, period, stride):
            at_most(0, (padding, 1), (shifts[at], 1), (shifts[(at + end - start) % period], -1))
    for address, factor in ((min(s[0] for s in spans), 1), (max(s[1] for s in spans), -1)):
        shift = shifts[address % period]
        gain.SetCoefficient(shift, gain.GetCoefficient(shift) + factor)
    gain.SetMaximization()
    draft.spend(program.NumConstraints() * _WORK_PER_ROW)
    if not solved(program, draft.budget):
        return Ruler((1,))
    marks = [round((at + each.solution_value()) * _SCALE) for at, each in enumerate(shifts)]
    weights = [max(0, high - low) for low, high in pairwise([*marks, period * _SCALE])]
    return Ruler(tuple(weight // gcd(*weights) for weight in weights))
