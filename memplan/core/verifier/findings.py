"""A list of findings that stays short however broken the plan is."""

from __future__ import annotations

from collections import Counter
from collections.abc import Callable, Sequence

import numpy as np

from memplan.core.result import Finding, Report

MAX_FINDINGS = 100
"""How many findings of one code a report lists."""


class Findings:
    def __init__(self) -> None:
        self._listed: list[Finding] = []
        self._counts: Counter[str] = Counter()
        self._left_out: Counter[str] = Counter()

    def room(self, code: str) -> int:
        return MAX_FINDINGS - self._counts[code]

    def add(self, code: str, buffer: str, message: str, other: str | None = None) -> None:
        self._listed.append(Finding(code, buffer, other, message))
        self._counts[code] += 1

    def add_each(
        self, code: str, ids: Sequence[str], faulty: np.ndarray, fault: Callable[[int], str]
    ) -> None:
        """One finding for each faulty row. `fault` continues a sentence that begins with its id."""
        if not faulty.any():
            return
        rows = np.flatnonzero(faulty)
        listed = rows[: self.room(code)].tolist()
        for row in listed:
            self.add(code, ids[row], f"{ids[row]!r} {fault(row)}")
        self.leave_out(code, len(rows) - len(listed))

    def leave_out(self, code: str, count: int) -> None:
        self._left_out[code] += count

    def report(self) -> Report:
        cut = [
            Finding("Truncated", None, None, f"{count:,} more {code} findings are not listed")
            for code, count in self._left_out.items()
            if count
        ]
        return Report((*self._listed, *cut))
