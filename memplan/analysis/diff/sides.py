"""Reads the two things that `diff` compares: plans, or TFLite models as they are."""

from __future__ import annotations

import os
from collections import Counter
from dataclasses import replace
from pathlib import Path

import numpy as np

from memplan.analysis.diff.result import Side
from memplan.core.arena_figures import arena_figures
from memplan.core.errors import MemplanError
from memplan.core.limits import MAX_TOTAL_SIZE
from memplan.core.plan import Plan
from memplan.core.problem import ARENA, NONE
from memplan.core.units import quote
from memplan.core.verifier.claims import check_claims
from memplan.formats import identify, read_input
from memplan.graph import Graph
from memplan.io.option_files import read_options
from memplan.io.plan_files import UNNAMED
from memplan.io.text import FilePath, place_of
from memplan.stored_plans import PlanSource, with_bank_named, with_claims


def read_sides(before: PlanSource, after: PlanSource, target: str | None) -> tuple[Side, Side]:
    """With no `target`, a model is measured on that of the plan beside it."""
    sources = {"before": before, "after": after}
    models = {role: path for role, each in sources.items() if (path := _model_path(each))}
    target = read_options(target=target).target
    sides = {
        role: _plan(each, role, target) for role, each in sources.items() if role not in models
    }
    recorded = next((side.plan.options.get("target") for side in sides.values()), None)
    sides |= {role: _model(path, target or recorded) for role, path in models.items()}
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
        return source if identify(source)[0].name in ("tflite", "c") else None
    return None


def _model(path: FilePath, target: str | None) -> Side:
    """Place the tensors as the runtime would, with any plan that the model holds."""
    from memplan.tflite.arena.measuring import arena
    from memplan.tflite.model import TfliteModel

    options = read_options(target=target)
    loaded = read_input(path, options)
    assert isinstance(loaded, Graph) and isinstance(loaded.model, TfliteModel)
    measured, held = arena(loaded, target=target), loaded.model.runtime(options).held
    plan = Plan.of_offsets(ARENA.id, held.run.offsets, held.run.order)
    size = np.array([held.flat.graph.tensors[each].bytes for each in plan.ids], dtype=np.int64)
    details = {"tflite_micro": {"target": measured.target, "arena_after": measured.arena}}
    return Side(replace(plan, size=size, options=options.shaping()), False, None, details)


def _plan(source: PlanSource, role: str, target: str | None) -> Side:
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
    figures = arena_figures(held.details)
    if target is not None and target != (figures and figures.target):
        raise MemplanError(
            "Option",
            f"{place}: was not made for the target {quote(target)}; give the model itself, or make "
            f"the plan again with `memplan solve MODEL --target {target}`",
        )
    return Side(plan, held.status != "optimal", held.lower_bound, held.details)
