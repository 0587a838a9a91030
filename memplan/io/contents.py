"""Chooses JSON or CSV for a plan, a problem or a graph, and refuses what CSV cannot hold."""

from __future__ import annotations

import warnings
from collections.abc import Iterable
from typing import TYPE_CHECKING

from memplan.core.errors import MemplanError, MemplanWarning
from memplan.core.problem import Problem
from memplan.core.result import Result
from memplan.core.units import quote
from memplan.io.csv_writer import extra_columns, input_columns, plan_csv, problem_csv, refusal
from memplan.io.json_writer import document_chunks, problem_chunks, result_chunks
from memplan.io.output import suffix_of
from memplan.io.text import FilePath, place_of

if TYPE_CHECKING:
    from memplan.graph import Graph

TEXT_SUFFIXES = (".json", ".csv")


def check_plan_output(path: FilePath, source: Problem | Graph) -> None:
    """Refuse before the solve a CSV plan that could not hold the rows of `source`."""
    if _is_csv(path) and isinstance(source, Problem):
        input_columns(source, place_of(path))


def plan_content(
    result: Result, path: FilePath, source: Problem | Graph | None = None
) -> Iterable[bytes]:
    place = place_of(path)
    if result.peak is None:
        raise MemplanError(
            "NoPlan", f"{place}: there is no plan to write, as the result is {result.status}"
        )
    if not _is_csv(path):
        return result_chunks(result)
    given_order = None if source is None or isinstance(source, Problem) else tuple(source.steps)
    if result.options.get("reorder") and result.order not in (None, given_order):
        raise refusal(place, "a new order of the steps")
    return plan_csv(result.plan, source if isinstance(source, Problem) else None, path)


def input_content(source: Problem | Graph, path: FilePath) -> Iterable[bytes]:
    place = place_of(path)
    if not isinstance(source, Problem):
        from memplan.io.graph_json import graph_document

        if _is_csv(path):
            raise refusal(place, "a graph")
        return document_chunks(graph_document(source))
    if _is_csv(path):
        return problem_csv(source, place)
    if extras := ", ".join(quote(name) for name, _ in extra_columns(source)):
        warnings.warn(f"{place}: leaves out the columns {extras}", MemplanWarning, stacklevel=3)
    return problem_chunks(source, place)


def _is_csv(path: FilePath) -> bool:
    return suffix_of(path, TEXT_SUFFIXES) == ".csv"
