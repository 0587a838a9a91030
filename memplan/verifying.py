"""`memplan.verify`, which checks anyone's plan against its input."""

from __future__ import annotations

import os
from collections.abc import Mapping
from dataclasses import replace
from typing import Any, Unpack

from memplan.core.errors import MemplanError
from memplan.core.options import ShapingOptions
from memplan.core.plan import Plan
from memplan.core.problem import NONE
from memplan.core.result import Finding, Report, Result
from memplan.core.verifier.claims import check_claims
from memplan.graph.planning.prepared import Prepared
from memplan.io.plan_files import PlanFile
from memplan.io.text import FilePath, place_of
from memplan.loading import Source, read_source
from memplan.scheduling.result import ScheduleResult
from memplan.stored_plans import (
    PlanSource,
    check_one_stdin,
    own_options,
    prepare_with_plan,
    read_plan_or_schedule,
    with_claims,
)


def verify(
    source: Source,
    plan: PlanSource | ScheduleResult | None = None,
    *,
    format: str | None = None,
    proof: FilePath | Mapping[str, Any] | None = None,
    **options: Unpack[ShapingOptions],
) -> Report:
    """Check a plan or a schedule against its input. One that states a false figure is invalid.

    Args:
        source: A `Problem`, a `Graph`, or anything that `load` takes.
        plan: A `Plan`, a `Result`, a plan file, `{id: offset}` or `{id: (bank, offset)}`.
            A `ScheduleResult` or its file is checked as a schedule.
            Without it, the plan inside a TFLite model is checked.
        format: What the input is, if its name and keys do not say.
        proof: A certificate, which must show that the plan is optimal or, with no plan, that none
            exists.
        **options: Those that the plan recorded apply, unless they are given again here.

    Returns:
        The findings. The report is true when the plan is valid, and its `recorded` holds the
        options that only the plan asked for.

    Raises:
        MemplanError: If the input, the plan or an option cannot be read.
    """
    if plan is None and proof is None:
        prepared = Prepared(*read_source(source, options, format))
        if prepared.flow is None or (graph := prepared.flow.graph).runtime is None:
            raise MemplanError("Usage", "give a plan to verify; only a TFLite model holds its own")
        return _unless_it_fails(graph.runtime.check_held(graph))
    if plan is None:
        prepared, given, report = Prepared(*read_source(source, options, format)), None, Report()
    else:
        check_one_stdin(source, plan)
        stated = _read(plan)
        if not isinstance(stated, PlanFile):
            from memplan.scheduling.verifying import verify_schedule

            if proof is not None:
                raise MemplanError("Option", "a certificate is for a plan, and this is a schedule")
            place = place_of(plan) if isinstance(plan, str | os.PathLike) else "schedule"
            return verify_schedule(source, stated, place, options, format)
        prepared, given = prepare_with_plan(source, stated, options, format)
        report = prepared.verify(given) and _check_figures(prepared, given, stated)
    if report and proof is not None:
        from memplan.proofs.proving import verify_proof

        report = verify_proof(prepared, given, proof)
    if given is None:
        return report
    verdict = prepared.layout(given).verdict if report and prepared.runtime else None
    report = replace(report, recorded=own_options(given, options), verdict=verdict)
    return _unless_it_fails(report) if verdict and verdict.is_asked_for else report


def _unless_it_fails(report: Report) -> Report:
    """No plan is valid for a model that is known not to run, or not to fit."""
    if report.findings or report.verdict is None or report.verdict.exit_code != 1:
        return report
    reasons = report.verdict.faults or report.verdict.sentences
    return replace(report, findings=tuple(Finding("Runtime", None, None, it) for it in reasons))


def _read(plan: PlanSource | ScheduleResult) -> PlanFile | Mapping[str, Any]:
    if isinstance(plan, ScheduleResult):
        return plan.document()
    if isinstance(plan, Plan | Result | PlanFile):
        return with_claims(plan)
    return read_plan_or_schedule(plan)


def _check_figures(prepared: Prepared, plan: Plan, stated: PlanFile) -> Report:
    """Hold the figures that a valid plan states against its placements."""
    whole = prepared.completed(plan)
    # A plan for other kernels states the peak that it has with their scratch.
    sized = whole if (plan.size == NONE).any() else plan
    report, value = check_claims(stated, sized), stated.objective.get("value")
    typed = prepared.options.shaping()
    same_terms = (
        stated.objective.get("kind") == prepared.options.objective
        and all(typed.get(key) == plan.options.get(key) for key in ("bank_cost", "constraints"))
        and whole.bank_ids == plan.bank_ids
        and whole.peaks() == sized.peaks()
    )
    if report and value and same_terms and (real := list(prepared.objective.value(whole))) != value:
        message = f"the plan states an objective of {value}, but its placements give {real}"
        return Report((Finding("Peak", None, None, message),))
    return report
