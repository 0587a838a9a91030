"""From what a caller passes to a checked input, plan and options."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from dataclasses import replace
from typing import Any

import numpy as np

from memplan.core.errors import MemplanError
from memplan.core.options import Options
from memplan.core.plan import Plan
from memplan.core.problem import Problem, with_banks
from memplan.core.result import Result
from memplan.core.units import quote
from memplan.graph import Graph, check_dim_names, open_dimensions
from memplan.graph.planning.prepared import Prepared
from memplan.io.csv_problem import in_given_banks
from memplan.io.option_files import over_recorded, read_options
from memplan.io.plan_files import UNNAMED, ObjectiveRow, PlanFile, read_plan
from memplan.io.text import FilePath
from memplan.reading import Proto, read_input

Source = Problem | Graph | FilePath | Mapping[str, Any] | Proto
PlanSource = Plan | Result | PlanFile | FilePath | Mapping[str, Any]


def read_source(
    source: Source, keywords: Mapping[str, Any], format: str | None = None
) -> tuple[Problem | Graph, Options]:
    """Read the input and check the options, which are not applied to it yet."""
    options = read_options(**keywords)
    if options.dim and isinstance(source, Graph) and source.model is None:
        check_dim_names(options, open_dimensions(source), "")
    return _loaded(source, options, format), _as_loaded(source, options)


def prepare_with_plan(
    source: Source, plan: PlanSource, keywords: Mapping[str, Any], format: str | None = None
) -> tuple[Prepared, Plan]:
    """Read an input and a plan. The options that the plan recorded apply, unless given again."""
    check_one_stdin(source, plan)
    given = read_options(**keywords)
    placements = as_plan(plan)
    options = _as_loaded(source, over_recorded(given, placements.options))
    loaded = _loaded(source, options, format)
    banks = [bank.id for bank in with_banks(loaded.banks, options.bank)]
    placements = with_bank_named(placements, banks)
    return Prepared(loaded, options).in_order_of(placements), placements


def option_files(keywords: Mapping[str, Any]) -> list[object]:
    """The values of the options that may name a file, which no output may replace."""
    return [keywords.get("constraints"), keywords.get("scratch")]


def check_one_stdin(source: Source, plan: PlanSource) -> None:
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


def _as_loaded(source: Source, options: Options) -> Options:
    """Add the target and the sizes that a model was loaded with, so that a plan records them."""
    if not isinstance(source, Graph) or source.runtime is None:
        return options
    earlier = source.runtime.options
    # An edited graph has its sizes worked in already.
    return options.sized_over(Options(target=earlier.target) if source.model is None else earlier)


def _loaded(source: Source, options: Options, format: str | None) -> Problem | Graph:
    if isinstance(source, Problem):
        return in_given_banks(source, options, lambda row: f"buffer {row}")
    if isinstance(source, Graph):
        return source
    return read_input(source, options, format)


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
