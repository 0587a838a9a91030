"""Reads the two things that `diff` compares: plans, or TFLite models as they are."""

from __future__ import annotations

import os
from collections import Counter
from dataclasses import replace
from pathlib import Path

from memplan.analysis.diff.result import Side
from memplan.core.errors import MemplanError
from memplan.core.limits import MAX_TOTAL_SIZE
from memplan.core.options import Options
from memplan.core.problem import ARENA, NONE
from memplan.core.units import quote
from memplan.core.verifier.claims import check_claims
from memplan.formats import identify, read_input
from memplan.graph import Graph
from memplan.io.plan_files import UNNAMED
from memplan.io.text import FilePath, place_of
from memplan.stored_plans import PlanSource, with_bank_named, with_claims


def read_sides(before: PlanSource, after: PlanSource, options: Options) -> tuple[Side, Side]:
    """With no target in the options, a model is measured on that of the plan beside it."""
    sources = {"before": before, "after": after}
    models = {role: path for role, each in sources.items() if (path := _model_path(each))}
    sides = {role: _plan(each, role) for role, each in sources.items() if role not in models}
    recorded = next((side.plan.options.get("target") for side in sides.values()), None)
    measuring = replace(options, target=options.target or recorded)
    measured = {role: _model(path, measuring) for role, path in models.items()}
    # The name of a part stands for its chip, which a model's verdict gives.
    names = {options.target, *(side.verdict and side.verdict.target for side in measured.values())}
    for role, side in sides.items():
        made_for = {side.plan.options.get("target"), side.verdict and side.verdict.target}
        if options.target is not None and not (names & made_for) - {None}:
            raise MemplanError(
                "Option",
                f"the plan {role} was not made for the target {quote(options.target)}; give the"
                f" model itself, or plan it again with `--target {options.target}`",
            )
    sides |= measured
    # A plan that names no bank, as a CSV file need not, means the only bank of the other.
    named = dict.fromkeys(bank for side in sides.values() for bank in side.plan.bank_ids if bank)
    old, new = (
        replace(sides[role], plan=with_bank_named(sides[role].plan, list(named) or [ARENA.id]))
        for role in sources
    )
    return old, new


def _model_path(source: PlanSource) -> FilePath | None:
    # A pipe can be read only once, so it must hold a plan.
    if isinstance(source, str | os.PathLike) and Path(source).is_file():
        return source if identify(source)[0].has_runtime else None
    return None


def _model(path: FilePath, options: Options) -> Side:
    """Place the tensors as the runtime would, with any plan that the model holds."""
    loaded = read_input(path, options)
    assert isinstance(loaded, Graph) and loaded.runtime is not None
    model = loaded.runtime.as_given()
    return Side(replace(model.plan, options=options.shaping()), False, None, model.verdict, model)


def _plan(source: PlanSource, role: str) -> Side:
    """Read a plan. There is no input to verify it against, so check that its peaks are sound."""
    place = place_of(source) if isinstance(source, str | os.PathLike) else role
    held = with_claims(source)
    plan = held.plan
    if held.status in ("infeasible", "unknown"):
        raise MemplanError("NoPlan", f"{place}: holds no plan, as its status is {held.status}")
    if len(plan.rows) < len(plan):
        doubled = Counter(plan.ids).most_common(1)[0][0]
        raise MemplanError("BufferId", f"{place}: {quote(doubled)} is placed twice")
    for code, faulty, fault in (
        ("BufferSize", plan.size == NONE, "does not give its bytes, which diff needs"),
        ("Schema", plan.offset < 0, "has a negative offset"),
        ("Schema", plan.offset > MAX_TOTAL_SIZE * 2, "has an offset above 2^62"),
    ):
        if faulty.any():
            raise MemplanError(code, f"{place}: {quote(plan.ids[int(faulty.argmax())])} {fault}")
    named = with_bank_named(plan, [each.id for each in held.banks] or [UNNAMED])
    for finding in check_claims(held, named).findings:
        raise MemplanError(
            "InvalidPlan" if len(plan) else "NoPlan",
            f"{place}: {finding.message}. The file was edited or cut short; make it again with "
            "`memplan solve`",
        )
    return Side(plan, held.status != "optimal", held.lower_bound, held.verdict)
