"""Merges the answers that one job's seeds give into one answer."""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import replace
from typing import Any

from memplan.batch.task import STOPPED, Answer
from memplan.core.bound import Bound
from memplan.core.errors import InternalError, MemplanError
from memplan.core.result import Result
from memplan.proofs.certificate import NO_PROOF

_RUN_FAULTS = ("Crash", "Timeout", "Memory", "System", "Internal", "InvalidPlan", "InvalidProof")


class SeedAnswers:
    """Keeps only the best plan and the best bounds so far, however many seeds run."""

    def __init__(self, seeds: int, *, fit: bool) -> None:
        self._waiting = seeds
        self._fit = fit
        self._best: tuple[int, Result] | None = None
        self._model: bytes | None = None
        self._bound = Bound((), 0)
        self._proof: Mapping[str, Any] | None = None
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
        if self._best is None or _rank(seed, result) < _rank(*self._best):
            self._best, self._model = (seed, result), answer.model
        self._bound = self._bound.join(result.bound)
        self._proof = self._proof or result.proof

    @property
    def decided(self) -> bool:
        """Whether no further seed could improve the answer."""
        if self._best is None:  # a bad input is bad for every seed
            return self._error is not None and self._error[1].code not in _RUN_FAULTS
        try:
            best = self._best[1].under(self._bound)
        except InternalError:
            return True
        return best.status in ("optimal", "infeasible") or (self._fit and best.peak is not None)

    @property
    def over(self) -> bool:
        return self.decided or not self._waiting

    @property
    def complete(self) -> bool:
        """Whether the answer is as good as it would be had nothing been told to stop."""
        return self.decided or not (self._waiting or self._stopped)

    def answer(self) -> Answer:
        if self._best is None:
            return STOPPED if self._error is None else Answer(error=self._error[1])
        warnings = tuple(w for w in self._warnings if not (self._proof and w.startswith(NO_PROOF)))
        if self._error is not None and not self.decided:
            warnings += (f"a seed failed: {self._error[1]}",)
        try:
            best = replace(self._best[1].under(self._bound), proof=self._proof)
            return Answer(best, warnings=warnings, model=self._model)
        except InternalError:
            return Answer.failed("Internal", "one seed's proof contradicts another's verified plan")


def _rank(seed: int, result: Result) -> tuple[bool, int, tuple[int, ...], int]:
    figures = result.details.get("tflite_micro", {})
    arena = figures["arena_after"] if "extra_work" in figures else 0  # what `shrink` makes least
    return result.peak is None, arena, result.objective.value, seed
