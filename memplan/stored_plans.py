"""Reads a plan in any form that a caller may pass, together with the input that it is for."""

from __future__ import annotations

import os
from collections.abc import Mapping, Sequence
from dataclasses import replace
from typing import Any

import numpy as np

from memplan.core.collector import collector_paused
from memplan.core.errors import MemplanError
from memplan.core.options import as_flags
from memplan.core.plan import Plan
from memplan.core.problem import with_banks
from memplan.core.result import Result
from memplan.core.units import quote
from memplan.formats import identify
from memplan.graph.planning.prepared import Prepared
from memplan.io.option_files import read_options
from memplan.io.plan_files import (
    UNNAMED,
    ObjectiveRow,
    PlanFile,
    not_a_plan,
    read_offsets,
    read_plan_csv,
    read_plan_document,
)
from memplan.io.text import FilePath, parse_object, place_of
from memplan.loading import Source, read_under

PlanSource = Plan | Result | PlanFile | FilePath | Mapping[str, Any]


def prepare_with_plan(
    source: Source, plan: PlanSource, keywords: Mapping[str, Any], format: str | None = None
) -> tuple[Prepared, Plan]:
    """Read an input and a plan. The options that the plan recorded apply, unless given again."""
    check_one_stdin(source, plan)
    given = read_options(**keywords)
    placements = as_plan(plan)
    loaded, options = read_under(source, given.over(placements.options), format)
    banks = [bank.id for bank in with_banks(loaded.banks, options.bank)]
    placements = with_bank_named(placements, banks)
    return Prepared(loaded, options).in_order_of(placements), placements


def own_options(plan: Plan, keywords: Mapping[str, Any]) -> dict[str, Any]:
    """The options that only the plan asks for. They may lift a pin or a capacity of its input."""
    typed = read_options(**keywords).given()
    return {name: value for name, value in plan.options.items() if name not in typed}


def own_options_note(plan: Plan, keywords: Mapping[str, Any]) -> tuple[str, ...]:
    """A sentence that names those options, if there are any."""
    own = own_options(plan, keywords)
    return (f"The plan is valid under its own options {as_flags(own)}.",) if own else ()


def check_one_stdin(source: Source, plan: object) -> None:
    if isinstance(source, str) and isinstance(plan, str) and source == plan == "-":
        raise MemplanError("Read", "standard input can give the input or the plan, but not both")


def as_plan(plan: PlanSource) -> Plan:
    return with_claims(plan).plan


def with_claims(plan: PlanSource) -> PlanFile:
    """Read a plan together with the figures that it states."""
    if isinstance(plan, Result):
        stated = ObjectiveRow(kind=plan.objective.kind, value=list(plan.objective.value))
        return PlanFile(
            plan.plan,
            plan.status,
            plan.peak,
            plan.lower_bound,
            plan.banks,
            stated,
            dict(plan.details),
        )
    if isinstance(plan, PlanFile):
        return plan
    return PlanFile(plan) if isinstance(plan, Plan) else read_plan(plan)


def read_plan(source: FilePath | Mapping[str, Any]) -> PlanFile:
    """Read a file, a result as a dict, or a mapping from id to offset or to (bank, offset)."""
    read = read_plan_or_schedule(source)
    if isinstance(read, PlanFile):
        return read
    place = "plan" if isinstance(source, Mapping) else place_of(source)
    raise MemplanError(
        "Schema",
        f"{place}: this is a schedule, where a plan is needed; `memplan verify` checks a schedule, "
        "and `memplan schedule -o` writes its header, picture and report",
    )


@collector_paused()
def read_plan_or_schedule(source: FilePath | Mapping[str, Any]) -> PlanFile | Mapping[str, Any]:
    """Read a plan. A schedule comes back as its JSON, which nothing has checked yet."""
    if isinstance(source, Mapping):
        if isinstance(source.get("actions"), list):
            return source
        if isinstance(source.get("placements"), list):
            return read_plan_document(source, "plan")
        return read_offsets(source)
    if not isinstance(source, str | os.PathLike):
        raise MemplanError(
            "Format", f"a plan is a Plan, a Result, a path or a dict, not {quote(source)}"
        )
    place = place_of(source)
    kind, data = identify(source)
    if kind.binary:
        raise not_a_plan("Format", place, "a model")
    if kind.name == "c":
        raise MemplanError("Format", f"{place}: this is C source; give the plan as .json or .csv")
    if kind.name == "csv":
        return read_plan_csv(data, place)
    document = parse_object(data, place)
    return document if "actions" in document else read_plan_document(document, place)


def with_bank_named(plan: Plan, banks: Sequence[str]) -> Plan:
    """Put the placements that name no bank into the only one of `banks`."""
    if UNNAMED not in plan.bank_ids:
        return plan
    if len(banks) > 1:
        row = int((plan.bank == plan.bank_ids.index(UNNAMED)).argmax())
        raise MemplanError(
            "BankId", f"the plan gives no bank for {quote(plan.ids[row])}, and there are several"
        )
    names = [name or banks[0] for name in plan.bank_ids]
    distinct = tuple(dict.fromkeys(names))
    renumbered = np.array([distinct.index(name) for name in names], dtype=np.int64)
    return replace(plan, bank_ids=distinct, bank=renumbered[plan.bank])
