"""What sets the peak and what would help, or why nothing fits, all within one budget."""

from __future__ import annotations

from dataclasses import replace

from memplan.analysis.explain import remedies
from memplan.analysis.explain.capacities import Capacities
from memplan.analysis.explain.conflict import find_conflict, fits
from memplan.analysis.explain.result import Explanation, Remedy
from memplan.analysis.solves import pay_for_setup
from memplan.core.budget import Budget, stoppable
from memplan.core.errors import InternalError
from memplan.core.plan import Plan
from memplan.core.result import Result
from memplan.graph.layout import Layout
from memplan.graph.planning.baseline import as_buffers
from memplan.graph.planning.prepared import Prepared
from memplan.graph.planning.solving import solve_prepared
from memplan.proofs.proving import short_proof
from memplan.report.peak import BankPeak, bank_peaks
from memplan.tflite.shrink.advice import with_shrink_advice

# The shares of what is left of the budget.
_TO_SOLVE = 0.6
_TO_IMPROVE = 0.35
_FOR_CAPACITIES = 0.4

_REPORT_WORK = 2000
_REPORT_SHARE = 0.5  # of the time limit of the solve that the report is for


def explain(prepared: Prepared, plan: Plan | None, budget: Budget | None = None) -> Explanation:
    """Explain `plan`, which must be valid, or with none, the outcome of a solve."""
    budget = budget or Budget.of(prepared.options)
    if plan is not None:
        explanation = _explain_plan(prepared, prepared.layout(plan), None, budget)
    else:
        result = solve_prepared(prepared, budget=budget.share(_TO_SOLVE))
        if result.peak is None:
            explanation = _explain_failure(prepared, result, budget)
        else:
            explanation = _explain_plan(prepared, prepared.layout(result.plan), result, budget)
    return _finished(prepared, explanation, budget)


def explain_for_report(prepared: Prepared, layout: Layout, result: Result | None) -> Explanation:
    """Explain a plan for the HTML report. `result` is the solve that has just found it, if any.

    The clock counts only if the user set a time limit, so that other reports repeat exactly.
    """
    seconds, work = prepared.options.time_limit, prepared.options.work_limit
    if result is not None:
        # The limits were for the solve, so the explanation must stay small beside them.
        seconds = None if seconds is None else seconds * _REPORT_SHARE
        work = 0 if result.stats.interrupted else _REPORT_WORK
    budget = Budget(seconds, _REPORT_WORK if seconds is None and work is None else work)
    explanation = _finished(prepared, _explain_plan(prepared, layout, result, budget), budget)
    if explanation.interrupted:
        raise KeyboardInterrupt
    return explanation


def _finished(prepared: Prepared, explanation: Explanation, budget: Budget) -> Explanation:
    with stoppable(budget):
        if not budget.interrupted:
            explanation = with_shrink_advice(prepared, explanation)
    return replace(explanation, interrupted=budget.interrupted)


def _explain_plan(
    prepared: Prepared, layout: Layout, best: Result | None, budget: Budget
) -> Explanation:
    """Explain a verified plan. `best` is the solve that gave it, if one did."""
    base, objective, peaks = layout, prepared.objective, _bank_peaks(prepared, layout)
    plan_notes = layout.notes if best is None else best.notes
    if best is None:
        prepared = prepared.under(fit=False) if prepared.options.fit else prepared
        best = solve_prepared(prepared, budget=budget.share(_TO_IMPROVE), start=layout.plan)
    source, options = prepared.source, prepared.options

    found: list[Remedy] = []
    notes: list[str] = []
    value = objective.value(layout.plan)
    if best.peak is not None and best.objective.value < value:
        again = remedies.Change(
            "solve", None, "solve again, with no change", 0, lambda: source, options
        )
        found.append(remedies.remedy(again, objective, layout.plan, best))
        base = prepared.layout(best.plan)
        notes.append("The other gains come on top of the one from solving again.")
    if best.status != "optimal":
        notes.append("No plan is proved optimal yet, so a gain may be due to further search.")

    proof = _proof(prepared, best, budget) if base is layout else None
    changes = remedies.propose(prepared, base, peaks if base is layout else bank_peaks(base))
    measured, unanswered = remedies.measure(changes, prepared, base.plan, budget)
    if unanswered:
        notes.append(f"The budget left {unanswered} of {len(changes)} changes unmeasured.")
        notes.append("To measure more, run memplan explain with a larger --time-limit.")
    return Explanation(
        status=best.bound.status(value),
        peak=sum(bank.peak for bank in peaks),
        lower_bound=best.lower_bound,
        banks=peaks,
        remedies=(*found, *sorted(measured, key=lambda remedy: -remedy.benefit)),
        notes=tuple(notes),
        plan_notes=plan_notes,
        objective=replace(best.objective, value=value),
        details=layout.details,
        proof=proof,
    )


def _proof(prepared: Prepared, result: Result, budget: Budget) -> str | None:
    with stoppable(budget):
        if result.proved_by is not None and pay_for_setup(prepared, budget):
            return short_proof(prepared, result)
    return None


def _bank_peaks(prepared: Prepared, layout: Layout) -> tuple[BankPeak, ...]:
    peaks, objective = bank_peaks(layout), prepared.objective
    if objective.by_peaks:
        return peaks
    shares = zip(peaks, objective.shares(layout.plan), strict=True)
    return tuple(replace(bank, traffic=share) for bank, share in shares)


def _explain_failure(prepared: Prepared, result: Result, budget: Budget) -> Explanation:
    options = prepared.options
    proved = result.status == "infeasible"
    proof = _proof(prepared, result, budget)
    capacities = Capacities(prepared.shaped, options)
    with stoppable(budget):
        capacities.search(budget.share(_FOR_CAPACITIES if proved else 1))
    if capacities.plan is not None:
        if proved:
            raise InternalError("a verified plan fits a problem that was proved infeasible")
        return _explain_plan(prepared, prepared.layout(capacities.plan), None, budget)

    notes = []
    if proved and capacities.hopeless:
        notes.append("No capacity would be enough.")
    elif not capacities.needs:
        notes.append("The budget ended before a capacity that would do was found.")
    conflict = None
    if proved:
        buffers = as_buffers(prepared)
        # A graph can fail for a reason that its lifetimes do not show, such as shared repeats.
        if prepared.flow is None or fits(buffers.problem, options, budget.share(0.5)) is False:
            conflict = find_conflict(
                buffers.problem, options, budget, buffers.step_at, result.details
            )
        if conflict is not None and options.reorder:
            notes.append("The conflict is that of the order given; every other order has one too.")
    return Explanation(
        status=result.status,
        peak=None,
        lower_bound=result.lower_bound,
        reason=result.reason,
        conflict=conflict,
        capacities=tuple(capacities.needs),
        notes=tuple(notes),
        plan_notes=result.notes,
        details=result.details,
        proof=proof,
    )
