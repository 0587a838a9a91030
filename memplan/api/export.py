"""A verified plan as a C header, a picture, a report or a TFLite model."""

from __future__ import annotations

import os
from collections.abc import Mapping, Sequence
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import Any

from memplan import planner
from memplan.api.inputs import PlanSource, Source, read_with_plan
from memplan.core.layout import Layout
from memplan.core.options import Options
from memplan.core.plan import Plan
from memplan.core.problem import Problem
from memplan.core.result import Result
from memplan.errors import MemplanError
from memplan.formats.output import check_writable, suffix_of, write_whole
from memplan.formats.text import FilePath
from memplan.graph import Graph

EXPORT_SUFFIXES = (".h", ".html", ".svg", ".tflite")
_PREFIX = "memplan"
_REPORT_WORK = 2000  # for the explanation; counted, not timed, so that a report repeats exactly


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
    """Verify a plan against its input, and write it as `.h`, `.html`, `.svg` or `.tflite`.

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
    """As `export`, to several files. Gives the sentences to show beside their names."""
    if isinstance(plan, Result) and plan.peak is None:
        raise MemplanError("InvalidPlan", f"no plan to export: the result is {plan.status}")
    loaded, given, options = read_with_plan(source, plan, keywords, format)
    for path in paths:
        check_export(loaded, path, options, prefix=prefix)
    for path in paths:
        write_export(loaded, given, path, options, prefix=prefix, name=title or name_of(source))
    if isinstance(loaded, Graph) and ".tflite" in map(_suffix, paths):
        from memplan.formats.tflite import head_notes

        return head_notes(loaded, given, options)
    return ()


def _suffix(path: FilePath) -> str:
    return suffix_of(path, EXPORT_SUFFIXES)


def name_of(source: Source) -> str | None:
    """A file's name without its folder, so that an output is the same on every machine."""
    return Path(source).name if isinstance(source, str | os.PathLike) and source != "-" else None


def check_export(
    source: Problem | Graph, path: FilePath, options: Options, *, prefix: str | None = None
) -> None:
    """Refuse, before any long work, what could not be written."""
    suffix = _suffix(path)
    if prefix is not None:
        from memplan.report.header import check_prefix

        check_prefix(prefix)
    if suffix == ".tflite":
        from memplan.formats.tflite import check_tflite_output

        check_tflite_output(source, options)
    check_writable(path)


def write_export(
    source: Problem | Graph,
    plan: Plan | Result,
    path: FilePath,
    options: Options,
    *,
    prefix: str | None = None,
    name: str | None = None,
) -> None:
    """Write what `check_export` has passed. A `Result` must come from this input and options."""
    result = plan if isinstance(plan, Result) else None
    layout = planner.layout(source, plan.plan if isinstance(plan, Result) else plan, options)
    match _suffix(path):
        case ".h":
            from memplan.report.header import c_header

            content = c_header(layout, prefix or _PREFIX, options.shaping()).encode()
        case ".svg":
            content = _picture(layout, name).encode()
        case ".html":
            content = _page(source, layout, options, name, result).encode()
        case _:
            from memplan.formats.tflite import write_tflite

            assert isinstance(source, Graph)
            content = write_tflite(source, layout.plan, options)
    write_whole(path, content)


def with_picture(result: Result, source: Problem | Graph, options: Options) -> Result:
    """The result, able to draw itself in a notebook. Nothing is drawn until then."""
    if result.peak is None:
        return result
    return replace(result, _picture=partial(_draw, source, result.plan, options))


def _draw(source: Problem | Graph, plan: Plan, options: Options) -> str | None:
    try:
        return _picture(planner.layout(source, plan, options), None)
    except MemplanError:  # the graph has been edited since it was solved
        return None


def _picture(layout: Layout, name: str | None) -> str:
    from memplan.report.picture import plan_svg

    return plan_svg(layout, name)


def _page(
    source: Problem | Graph,
    layout: Layout,
    options: Options,
    name: str | None,
    result: Result | None,
) -> str:
    from memplan import study
    from memplan.report.page import plan_page

    # A solve's own budget is spent by now; one that was given to `export` is for the explanation.
    if result is not None or (options.time_limit is None and options.work_limit is None):
        work = 0 if result is not None and result.stats.interrupted else _REPORT_WORK
        options = options.model_copy(update={"time_limit": None, "work_limit": work, "workers": 1})
    explanation = study.explain(source, layout.plan, options)
    if explanation.interrupted:
        raise KeyboardInterrupt
    if result is not None:
        status = "optimal" if result.status == "optimal" else explanation.status
        bound = max(result.lower_bound, explanation.lower_bound)
        explanation = replace(explanation, status=status, lower_bound=bound)
    return plan_page(layout, explanation, planner.greedy_beside(source, layout, options), name)
