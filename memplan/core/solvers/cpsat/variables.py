"""The model's variables: an offset and a bank for each buffer, and a peak for each bank."""

from __future__ import annotations

from collections.abc import Sequence

import numpy as np
from ortools.sat.python import cp_model

from memplan.core.problem import NONE, Problem
from memplan.core.solvers.native import Assignment


class Variables:
    """The variables of plans whose peaks lie between `low` and `high`.

    Offsets and peaks count in multiples of `scale`, which must divide every size and pin.

    Attributes:
        peak: By bank. No buffer in the bank ends above it.
        offset: By buffer, within its bank.
        in_bank: By buffer, a literal for each bank that may hold it.
    """

    def __init__(
        self,
        model: cp_model.CpModel,
        problem: Problem,
        low: Sequence[int],
        high: Sequence[int],
        scale: int = 1,
    ) -> None:
        self.model, self.problem, self.scale = model, problem, scale
        self.peak = [
            model.new_int_var(-(-least // scale), most // scale, f"peak[{bank.id}]")
            for bank, least, most in zip(problem.banks, low, high, strict=True)
        ]
        self.offset: list[cp_model.IntVar] = []
        self.in_bank: list[dict[int, cp_model.IntVar]] = []
        always = model.new_constant(1)
        columns = problem.size.tolist(), problem.fixed_offset.tolist(), problem.usable.tolist()
        for name, size, pin, usable in zip(problem.ids, *columns, strict=True):
            end = max(pin, 0) + size
            banks = [bank for bank, most in enumerate(high) if usable >> bank & 1 and end <= most]
            last = max((high[bank] - size for bank in banks), default=0) if pin == NONE else pin
            self.offset.append(
                model.new_int_var(max(pin, 0) // scale, last // scale, f"offset[{name}]")
            )
            self.in_bank.append(
                {
                    bank: model.new_bool_var(f"in_bank[{name},{problem.banks[bank].id}]")
                    if len(banks) > 1
                    else always
                    for bank in banks
                }
            )

    def when_in(self, row: int, bank: int) -> list[cp_model.IntVar]:
        """Give the literals that enforce a constraint only if the buffer takes this bank."""
        return [self.in_bank[row][bank]] if len(self.in_bank[row]) > 1 else []

    def read(self, solution: cp_model.CpSolver) -> Assignment:
        """Turn the solver's solution into a plan."""
        bank = [
            next(bank for bank, chosen in banks.items() if solution.value(chosen))
            for banks in self.in_bank
        ]
        offset = [solution.value(each) * self.scale for each in self.offset]
        return Assignment.of(self.problem, *np.array([bank, offset], dtype=np.int64))
