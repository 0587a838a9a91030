"""How each method did over all the inputs of a comparison."""

from __future__ import annotations

from collections.abc import Sequence
from statistics import fmean

from memplan.analysis.compare.result import OWN_METHOD, ComparisonRow, MethodSummary


def summarise(rows: Sequence[ComparisonRow]) -> tuple[MethodSummary, ...]:
    """Summarise each method. memplan comes first, then the rest by inputs planned and by gap."""
    best = {row.input: row.objective for row in rows if row.method == OWN_METHOD}
    methods: dict[str, list[ComparisonRow]] = {}
    for row in rows:
        methods.setdefault(row.method, []).append(row)
    summaries = []
    for method, own in methods.items():
        planned = [row for row in own if row.valid]
        gaps = [row.gap for row in planned if row.gap is not None]
        times = [row.seconds for row in own if row.seconds is not None]
        summaries.append(
            MethodSummary(
                method=method,
                inputs=len(own),
                planned=len(planned),
                best=sum(row.objective == best[row.input] for row in planned),
                mean_gap=fmean(gaps) if gaps else None,
                worst_gap=max(gaps, default=None),
                seconds=sum(times) if times else None,
                over_capacity=sum(bool(row.overflow) for row in own),
            )
        )
    summaries.sort(key=lambda each: (each.method != OWN_METHOD, -each.planned, each.mean_gap or 0))
    return tuple(summaries)
