"""A verified plan as a C header, a picture, a report or a TFLite model."""

from __future__ import annotations

import os
from collections.abc import Mapping, Sequence
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import Any

from memplan.core.errors import MemplanError
from memplan.core.options import Options
from memplan.core.plan import Plan
from memplan.core.problem import Problem
from memplan.core.result import Result
from memplan.formats import OUTPUT_SUFFIXES, FileFormat, imported
from memplan.graph import Graph
from memplan.graph.planning.prepared import Prepared
from memplan.io.contents import TEXT_SUFFIXES
from memplan.io.output import Content, check_outputs, suffix_of, write_all
from memplan.io.text import FilePath
from memplan.loading import PlanSource, Source, option_files, prepare_with_plan
from memplan.writers import Planned, picture

_EXPORT_SUFFIXES = [suffix for suffix in OUTPUT_SUFFIXES if suffix not in TEXT_SUFFIXES]


def export(
    source: Source,
    plan: PlanSource,
    path: FilePath,
    *,
    prefix: str | None = None,
    title: str | None = None,
    format: str | None = None,
    **options: Any,
) -> None:
    """Verify a plan against its input, and write it as `.h`, `.html`, `.svg`, `.tflite` or `.cc`.

    `prefix` starts every name in a C header. `title` heads a picture or a report, in place of the
    input's file name. A stale or invalid plan raises `MemplanError`, and nothing is written.
    """
    export_all(source, plan, [path], options, prefix=prefix, title=title, format=format)


def export_all(
    source: Source,
    plan: PlanSource,
    paths: Sequence[FilePath],
    keywords: Mapping[str, Any],
    *,
    prefix: str | None,
    title: str | None,
    format: str | None,
) -> tuple[str, ...]:
    """Export to several files, and return the sentences to show beside their names."""
    if isinstance(plan, Result) and plan.peak is None:
        raise MemplanError("InvalidPlan", f"no plan to export: the result is {plan.status}")
    prepared, given = prepare_with_plan(source, plan, keywords, format)
    for path in paths:
        suffix_of(path, _EXPORT_SUFFIXES)
    check_plan_outputs(prepared, paths, prefix, source, [plan, *option_files(keywords)])
    planned = Planned(prepared, given, None, title or name_of(source), prefix)
    write_outputs(planned, paths)
    return planned.layout.notes


def name_of(source: Source) -> str | None:
    """A file's name without its folder, so that an output is the same on every machine."""
    return Path(source).name if isinstance(source, str | os.PathLike) and source != "-" else None


def check_plan_outputs(
    prepared: Prepared,
    paths: Sequence[FilePath],
    prefix: str | None,
    source: Source,
    other_inputs: Sequence[object],
) -> None:
    """Refuse, before any long work, what could not be written or would replace an input."""
    if prefix is not None:
        from memplan.report.header import check_prefix

        check_prefix(prefix)
    for path in paths:
        kind = _format_of(path)
        if kind.check is not None:
            imported(kind.check)(prepared, path)
        check_outputs([path], [] if kind.holds_input else [source])
    check_outputs(paths, other_inputs)


def write_outputs(
    planned: Planned, paths: Sequence[FilePath], others: Mapping[FilePath, Content] = {}
) -> None:
    """Write files that `check_plan_outputs` has passed, and any `others`: all of them, or none."""
    files = {path: imported(_format_of(path).writer)(planned, path) for path in paths}
    write_all({**files, **others})


def _format_of(path: FilePath) -> FileFormat:
    return OUTPUT_SUFFIXES[suffix_of(path, OUTPUT_SUFFIXES)]


def with_picture(result: Result, source: Problem | Graph, options: Options) -> Result:
    """Let the result draw itself in a notebook. Nothing is drawn until then."""
    if result.peak is None:
        return result
    return replace(result, _picture=partial(_draw, source, result.plan, options))


def _draw(source: Problem | Graph, plan: Plan, options: Options) -> str | None:
    try:
        return picture(Planned(Prepared(source, options), plan), "").decode()
    except MemplanError:  # the graph has been edited since it was solved
        return None
