"""Merges the answers that one job's seeds give into one answer."""

from __future__ import annotations

from dataclasses import replace

from memplan.batch.task import STOPPED, Answer
from memplan.core.result import Result
from memplan.errors import MemplanError

_NOT_THE_INPUTS_FAULT = ("Crash", "Timeout", "Memory", "System", "Internal", "InvalidPlan")


class SeedAnswers:
    """Keeps only the best plan and the best bounds so far, however many seeds run."""

    def __init__(self, seeds: int, *, fit: bool) -> None:
        self._waiting = seeds
        self._fit = fit
        self._best: tuple[int, Result] | None = None
        self._bound: tuple[int, ...] = ()
        self._lower_bound = 0
        self._proved_by: str | None = None
        self._infeasible: Result | None = None
        self._error: tuple[int, MemplanError] | None = None
        self._warnings: dict[str, None] = {}
        self._stopped = False

    def add(self, seed: int, answer: Answer) -> None:
        self._waiting -= 1
        self._stopped |= answer.stopped
        self._warnings |= dict.fromkeys(answer.warnings)
        result = answer.result
        if result is None:
            if answer.error is not None and (self._error is None or seed < self._error[0]):
                self._error = seed, answer.error
            return
        if result.status == "infeasible":
            self._infeasible = result
            return
        if self._best is None or _rank(seed, result) < _rank(*self._best):
            self._best = seed, result
        if result.objective.bound > self._bound:
            self._bound, self._proved_by = result.objective.bound, result.proved_by
        self._lower_bound = max(self._lower_bound, result.lower_bound)

    @property
    def decided(self) -> bool:
        """Whether no further seed could improve the answer."""
        if (
            self._best is None
            and self._error is not None
            and self._error[1].code not in _NOT_THE_INPUTS_FAULT
        ):
            return True  # the input is bad
        plan = self._planned()
        return self._infeasible is not None or (
            plan is not None and (self._fit or plan.objective.value <= self._bound)
        )

    @property
    def over(self) -> bool:
        return self.decided or not self._waiting

    @property
    def complete(self) -> bool:
        """Whether the answer is as good as it would be had nothing been told to stop."""
        return self.decided or not (self._waiting or self._stopped)

    def answer(self) -> Answer:
        plan, warnings = self._planned(), tuple(self._warnings)
        if plan is not None and (
            self._infeasible is not None
            or plan.objective.value < self._bound
            or (plan.peak or 0) < self._lower_bound
        ):
            return Answer.failed("Internal", "one seed's proof contradicts another's verified plan")
        if self._infeasible is not None:
            return Answer(self._infeasible, warnings=warnings)
        if self._best is None:
            return STOPPED if self._error is None else Answer(error=self._error[1])
        if self._error is not None and not self.decided:
            warnings += (f"a seed failed: {self._error[1]}",)
        best = self._best[1]
        objective = replace(best.objective, bound=self._bound)
        best = replace(best, lower_bound=self._lower_bound, objective=objective)
        if best.status == "feasible" and objective.value == objective.bound:
            best = replace(best, status="optimal", proved_by=self._proved_by or "bound")
        return Answer(best, warnings=warnings)

    def _planned(self) -> Result | None:
        return None if self._best is None or self._best[1].peak is None else self._best[1]


def _rank(seed: int, result: Result) -> tuple[bool, tuple[int, ...], int]:
    return result.peak is None, result.objective.value, seed
