"""The greedy plan that CP-SAT starts from, and how it is handed over.

`greedy.Greedy` runs first under every solver. Under `--solver cpsat`, a few greedy passes follow
that fill memory from the bottom. CP-SAT then gets the best plan as a bound on its objective, or as
a hint. A hint can hold its search back, so the whole problem is tried both ways.
"""

from __future__ import annotations

from typing import TYPE_CHECKING

from memplan.core.solvers.native import SIZE_POWER, Assignment, Effort, Skyline
from memplan.core.solvers.portfolio import SeededSubsolver, Task, TaskResult
from memplan.core.solvers.state import SearchState

if TYPE_CHECKING:
    from memplan.core.solvers.cpsat.variables import Variables

_PASSES = 8  # on the hard problems, one pass ends 21% above the optimum, 8 end 16%, and 32 end 14%
_RATE = 12.0  # of reweighing, as the portfolio's skylines begin


class GreedyPasses(SeededSubsolver):
    """Each pass puts first the buffers that were live where the one before overflowed."""

    engine = "skyline"
    _passes = 0
    _skyline: Skyline | None = None

    def next_task(self, state: SearchState, work: float) -> Task | None:
        self._passes += 1
        if self._passes > _PASSES:
            return None
        capacities, banks = state.between(1, self._rng), self._start(state).bank

        def run(effort: Effort) -> TaskResult:
            skyline = self._skyline = self._skyline or Skyline(
                self._instance.with_tied_banks(banks), effort, self._seed()
            )
            plan = skyline.run(capacities, SIZE_POWER, effort)
            skyline.reweigh(_RATE)
            return TaskResult(plan)

        return Task(len(banks) / 1000, run)


def add_hint(variables: Variables, plan: Assignment) -> None:
    """Have CP-SAT try this plan first."""
    model, scale = variables.model, variables.scale
    places = zip(plan.bank.tolist(), plan.offset.tolist(), strict=True)
    for row, (taken, offset) in enumerate(places):
        model.add_hint(variables.offset[row], offset // scale)
        for bank in variables.in_bank[row]:
            for literal in variables.when_in(row, bank):
                model.add_hint(literal, bank == taken)
    for variable, peak in zip(variables.peak, plan.peaks, strict=True):
        model.add_hint(variable, max(peak // scale, variable.domain.min()))
