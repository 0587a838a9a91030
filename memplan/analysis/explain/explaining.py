"""Explain what sets a peak, or why nothing fits."""

from __future__ import annotations

from typing import Any

from memplan.analysis.explain import causes as explanation
from memplan.analysis.explain.result import Explanation
from memplan.graph.planning.prepared import Prepared
from memplan.loading import Source, read_source
from memplan.stored_plans import PlanSource, prepare_with_plan


def explain(
    source: Source, plan: PlanSource | None = None, *, format: str | None = None, **options: Any
) -> Explanation:
    """Say what sets each bank's peak and what would lower it, or why nothing fits.

    With no `plan`, the input is solved first. One that is stale or invalid raises `MemplanError`.
    Options are those of `solve`; `time_limit` and `work_limit` cover all the solves together.
    """
    if plan is None:
        return explanation.explain(Prepared(*read_source(source, options, format)), None)
    return explanation.explain(*prepare_with_plan(source, plan, options, format))
