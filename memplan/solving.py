"""Load an input, solve it, check a plan, and save any of them."""

from __future__ import annotations

import os
from collections.abc import Mapping, Sequence
from typing import Any

from memplan.core.errors import MemplanError
from memplan.core.plan import Plan
from memplan.core.problem import NONE, Problem
from memplan.core.result import Finding, ProgressCallback, Report, Result
from memplan.core.units import quote
from memplan.core.verifier.claims import check_claims
from memplan.exporting import with_picture
from memplan.graph import Graph, bind_graph
from memplan.graph.planning.prepared import Prepared
from memplan.graph.planning.solving import solve_prepared
from memplan.io.contents import input_content, plan_content
from memplan.io.output import check_outputs, write_all, write_whole
from memplan.io.plan_files import PlanFile
from memplan.io.text import FilePath
from memplan.loading import (
    PlanSource,
    Source,
    check_one_stdin,
    option_files,
    prepare_with_plan,
    read_source,
    with_claims,
)


def load(
    source: Source,
    *,
    format: str | None = None,
    dim: Mapping[str, int] | None = None,
    size: Mapping[str, int | str] | None = None,
    scratch: Mapping[str, Sequence[int | str]] | FilePath | None = None,
    target: str | None = None,
) -> Problem | Graph:
    """Read a file, or a dict in one of the JSON formats. A model becomes a graph.

    `dim`, `size`, `scratch` and `target` supply what a model does not say. They can wait until
    `solve`, unless you edit the graph first.
    """
    loaded, options = read_source(
        source, {"dim": dim, "size": size, "scratch": scratch, "target": target}, format
    )
    if not options.shaping():
        return loaded
    if isinstance(loaded, Problem):
        raise MemplanError(
            "Option", "dim, size, scratch and target apply to graphs and models only"
        )
    if loaded.model is None:
        return bind_graph(loaded, options)
    return loaded.model.graph(options) if loaded is source else loaded


def solve(
    source: Source,
    *,
    format: str | None = None,
    on_progress: ProgressCallback | None = None,
    largest: str | None = None,
    proof: FilePath | bool | None = None,
    **options: Any,
) -> Result:
    """Find a verified plan with the least peak for a problem, a graph, a file or a dict.

    Options are named as the flags of `memplan solve` are, such as `time_limit=5`,
    `capacity="256KiB"` or `bank={"sram": 4096}`. An infeasible problem is a result too.
    With `largest`, the plan is for the greatest value of that dimension that fits the capacities.
    With `proof=True`, `result.proof` is a certificate if one is found; a path also saves it.
    """
    prepared = Prepared(*read_source(source, options, format))
    path = None if isinstance(proof, bool) else proof
    if path is not None:
        if not isinstance(path, str | os.PathLike):
            raise MemplanError("Option", f"proof is True or a path, not {quote(path)}")
        check_outputs([path], [source, *option_files(options)])
    prepared, result = solved(prepared, largest, on_progress)
    if proof:
        from memplan.proofs.files import proof_file, with_proof

        result = with_proof(prepared, result)
        write_all(proof_file(result, path))
    return with_picture(result, prepared.source, prepared.options)


def solved(
    prepared: Prepared, largest: str | None, on_progress: ProgressCallback | None
) -> tuple[Prepared, Result]:
    """Return the result, and the input that it is for: with `largest`, that has its value."""
    if largest is None:
        return prepared, solve_prepared(prepared, on_progress)
    from memplan.graph.planning.largest import solve_largest

    return solve_largest(prepared, largest, on_progress)


def verify(
    source: Source,
    plan: PlanSource | None = None,
    *,
    format: str | None = None,
    proof: FilePath | Mapping[str, Any] | None = None,
    **options: Any,
) -> Report:
    """Check a `Plan`, a `Result`, a plan file, `{id: offset}` or `{id: (bank, offset)}`.

    The options that the plan recorded apply, unless they are given again here. A plan that
    states a false peak is invalid. With no `plan`, the one inside a TFLite model is checked.
    A certificate as `proof` must show that the plan is optimal or, with no plan, that none exists.
    """
    if proof is not None:
        from memplan.proofs.files import verify_proof

        if plan is None:
            return verify_proof(Prepared(*read_source(source, options, format)), None, proof)
    if plan is None:
        from memplan.tflite.arena.measuring import verify_held_plan

        return verify_held_plan(source, options, format)
    check_one_stdin(source, plan)
    stated = with_claims(plan)
    prepared, given = prepare_with_plan(source, stated, options, format)
    report = prepared.verify(given)
    report = _check_figures(prepared, given, stated) if report.valid else report
    return verify_proof(prepared, given, proof) if report.valid and proof is not None else report


def _check_figures(prepared: Prepared, plan: Plan, stated: PlanFile) -> Report:
    """Hold the figures that a valid plan states against its placements."""
    whole = prepared.completed(plan)
    # A plan for other kernels states the peak that it has with their scratch.
    sized = whole if (plan.size == NONE).any() else plan
    report, value = check_claims(stated, sized), stated.objective.get("value")
    typed = prepared.options.shaping()
    same_costs = all(
        typed.get(key) == plan.options.get(key) for key in ("bank_cost", "constraints")
    )
    same_terms = (
        stated.objective.get("kind") == prepared.options.objective
        and same_costs
        and (
            whole.bank_ids,
            whole.peaks(),
        )
        == (plan.bank_ids, sized.peaks())
    )
    if report and value and same_terms and (real := list(prepared.objective.value(whole))) != value:
        message = f"the plan states an objective of {value}, but its placements give {real}"
        return Report((Finding("Peak", None, None, message),))
    return report


def save(item: Result | Problem | Graph, path: FilePath, *, source: Source | None = None) -> None:
    """Write a result, a problem or a graph as `.json` or `.csv`, whole or not at all.

    With the result's `source`, a CSV plan repeats all of the input's columns.
    A file that cannot hold all that matters is refused.
    """
    if isinstance(item, Result):
        loaded = None if source is None else read_source(source, item.options)[0]
        write_whole(path, plan_content(item, path, loaded))
    elif isinstance(item, Problem | Graph):
        write_whole(path, input_content(item, path))
    else:
        raise MemplanError(
            "Format", f"save takes a Result, a Problem or a Graph, not {quote(item)}"
        )
