"""What sets the peak and what would help, or why nothing fits, all within one budget."""

from __future__ import annotations

from dataclasses import replace
from typing import Unpack

from memplan.analysis.explain import remedies
from memplan.analysis.explain.capacities import CapacitySearch
from memplan.analysis.explain.conflict import conflict_in
from memplan.analysis.explain.result import Explanation, Remedy
from memplan.core.budget import Budget, stoppable
from memplan.core.errors import InternalError
from memplan.core.options import SolveOptions
from memplan.core.result import Result
from memplan.core.verdict import Verdict
from memplan.formats import shrunk_arena
from memplan.graph import Graph
from memplan.graph.layout import Layout
from memplan.graph.planning.prepared import Prepared
from memplan.graph.planning.solving import solve_prepared
from memplan.loading import Source, read_source
from memplan.proofs.proving import short_proof
from memplan.report.peak import BankPeak, bank_peaks
from memplan.stored_plans import PlanSource, own_options_note, prepare_with_plan

# Shares of what is left of the budget, set by hand: every later answer rests on the first solve.
_TO_SOLVE = 0.6
_TO_IMPROVE = 0.35
_FOR_CAPACITIES = 0.4
_FOR_AN_ASIDE = 0.25  # the proof in words, or the advice to shrink

_WORTH_SAYING = 0.98  # of the arena; a smaller saving is within the error of the estimate
_SAME_BITS = "It rewrites the model, and its outputs stay the same bit for bit."


def explain(
    source: Source,
    plan: PlanSource | None = None,
    *,
    format: str | None = None,
    **options: Unpack[SolveOptions],
) -> Explanation:
    """Say what sets each bank's peak and what would lower it, or why nothing fits.

    Args:
        source: A `Problem`, a `Graph`, or anything that `load` takes.
        plan: Anything that `verify` takes. With none, the input is solved first.
        format: What the input is, if its name and keys do not say.
        **options: Those of `solve`. The limits cover all the solves together.

    Returns:
        The fields that `memplan explain --json` prints. Ctrl-C returns what is known so far.

    Raises:
        MemplanError: If the input is bad, or the plan is stale or invalid.
    """
    if plan is not None:
        prepared, given = prepare_with_plan(source, plan, options, format)
        layout = prepared.layout(given)
        layout = replace(layout, notes=own_options_note(given, options) + layout.notes)
        return explain_plan(prepared, layout, None, Budget.of(prepared.options))
    prepared = Prepared(*read_source(source, options, format))
    budget = Budget.of(prepared.options)
    result = solve_prepared(prepared, budget=budget.share(_TO_SOLVE))
    if result.peak is None:
        return explain_failure(prepared, result, budget)[0]
    return explain_plan(prepared, prepared.layout(result.plan), result, budget)


def explain_plan(
    prepared: Prepared, layout: Layout, best: Result | None, budget: Budget, *, advise: bool = True
) -> Explanation:
    """Explain a verified plan. `best` is the solve that gave it, if one did."""
    base, objective, peaks = layout, prepared.objective, _bank_peaks(prepared, layout)
    plan_notes = layout.notes if best is None else best.notes
    if best is None:
        prepared = prepared.under(fit=False) if prepared.options.fit else prepared
        best = solve_prepared(prepared, budget=budget.share(_TO_IMPROVE), start=layout.plan)
    source, options = prepared.source, prepared.options

    found: list[Remedy] = []
    shrunk, notes = _advice(prepared, layout.verdict if advise else None, budget)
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
        notes.append("To measure more, run `memplan explain` with a larger limit.")
    return Explanation(
        status=best.bound.status(value),
        peak=sum(bank.peak for bank in peaks),
        lower_bound=best.lower_bound,
        banks=peaks,
        remedies=(*found, *sorted(measured, key=lambda remedy: -remedy.benefit)),
        notes=tuple(notes),
        interrupted=budget.interrupted,
        plan_notes=plan_notes,
        proof=proof,
        shrunk_arena=shrunk,
        objective=replace(best.objective, value=value),
        details={} if layout.verdict is None else layout.verdict.to_details(),
        verdict=layout.verdict,
    )


def explain_failure(
    prepared: Prepared, result: Result, budget: Budget
) -> tuple[Explanation, CapacitySearch]:
    """Explain a result that has no plan. Return the search for capacities that would do, too."""
    options = prepared.options
    proved = result.status == "infeasible"
    proof = _proof(prepared, result, budget)
    capacities = CapacitySearch(prepared.shaped, options)
    with stoppable(budget):
        capacities.search(budget.share(_FOR_CAPACITIES if proved else 1))
    if capacities.plan is not None:
        if proved:
            raise InternalError("a verified plan fits a problem that was proved infeasible")
        return explain_plan(prepared, prepared.layout(capacities.plan), None, budget), capacities

    shrunk, notes = _advice(prepared, result.verdict, budget)
    if proved and capacities.hopeless:
        notes.append("No capacity would be enough.")
    elif not capacities.needs:
        notes.append("The budget ended before a capacity that would do was found.")
    conflict = conflict_in(prepared, budget, result.verdict) if proved else None
    if conflict is not None and not any(each.kind == "buffer" for each in conflict.members):
        notes.append("The conflict holds for these tensors and pins, however they share bytes.")
    elif conflict is not None and options.reorder:
        notes.append("The conflict is that of the order given; every other order has one too.")
    explanation = Explanation(
        status=result.status,
        peak=None,
        lower_bound=result.lower_bound,
        reason=result.reason,
        conflict=conflict,
        capacities=tuple(capacities.needs),
        notes=tuple(notes),
        interrupted=budget.interrupted,
        plan_notes=result.notes,
        proof=proof,
        shrunk_arena=shrunk,
        details=result.details,
        verdict=result.verdict,
    )
    return explanation, capacities


def _advice(
    prepared: Prepared, verdict: Verdict | None, budget: Budget
) -> tuple[int | None, list[str]]:
    """Return the arena that shrinking a model would reach and a note on it, if that would help."""
    graph, shrunk = prepared.shaped, None
    if verdict is None or verdict.faults or verdict.unknowns or not isinstance(graph, Graph):
        return None, []
    with stoppable(budget):
        if not budget.spent:
            shrunk = shrunk_arena(graph, budget.share(_FOR_AN_ASIDE))
    now = verdict.arena or verdict.at_least or 0
    if shrunk is None or shrunk > now * _WORTH_SAYING:
        return None, []
    if verdict.target is None:  # the estimate is of no chip in particular, so it is no size
        return None, [f"`memplan shrink --target CHIP` would lower the whole arena. {_SAME_BITS}"]
    command = f"`memplan shrink --target {verdict.target}`"
    fall = f"from {now:,} bytes to about {shrunk:,}"
    return shrunk, [f"{command} would lower the whole arena {fall}. {_SAME_BITS}"]


def _proof(prepared: Prepared, result: Result, budget: Budget) -> str | None:
    with stoppable(budget):
        if result.proved_by is not None and remedies.pay_for_setup(prepared, budget):
            return short_proof(prepared, result, budget.share(_FOR_AN_ASIDE))
    return None


def _bank_peaks(prepared: Prepared, layout: Layout) -> tuple[BankPeak, ...]:
    peaks, objective = bank_peaks(layout), prepared.objective
    if objective.by_peaks:
        return peaks
    shares = zip(peaks, objective.shares(layout.plan), strict=True)
    return tuple(replace(bank, traffic=share) for bank, share in shares)
