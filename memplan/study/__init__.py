"""Questions that take several solves to answer: why this peak, and how do heuristics do."""

from __future__ import annotations

from memplan.study.compare import compare_input
from memplan.study.explanation import explain, explain_for_report
from memplan.study.summary import summarise

__all__ = ["compare_input", "explain", "explain_for_report", "summarise"]
