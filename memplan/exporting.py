"""Writes a plan as data, a C header, a picture, a report or a model, and an input as data."""

from __future__ import annotations

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import TYPE_CHECKING, Any, Unpack

from memplan.core.errors import MemplanError
from memplan.core.options import Options, SolveOptions
from memplan.core.plan import Plan
from memplan.core.problem import Problem
from memplan.core.result import Result
from memplan.core.units import quote
from memplan.formats import MODEL_SUFFIXES, check_model_output, model_content
from memplan.io.contents import TEXT_SUFFIXES, check_plan_output, input_content, plan_content
from memplan.io.output import Content, check_outputs, suffix_of, write_all, write_whole
from memplan.io.text import FilePath
from memplan.loading import Loaded, Source, name_of, option_files, read_source

if TYPE_CHECKING:
    from memplan.graph import Graph
    from memplan.graph.layout import Layout
    from memplan.stored_plans import PlanSource


def save(item: Result | Problem | Graph, path: FilePath, *, source: Source | None = None) -> None:
    """Write a result, a problem or a graph as `.json` or `.csv`, whole or not at all.

    Args:
        item: What to write.
        path: The file. Its extension chooses the format.
        source: The result's input. With it, a CSV plan repeats all of the input's columns.

    Raises:
        MemplanError: If the file cannot be written, or cannot hold all that matters.
    """
    from memplan.graph import Graph

    if isinstance(item, Result):
        loaded = None if source is None else read_source(source, item.options)[0]
        write_whole(path, plan_content(item, path, loaded))
    elif isinstance(item, Problem | Graph):
        write_whole(path, input_content(item, path))
    else:
        raise MemplanError(
            "Format", f"save takes a Result, a Problem or a Graph, not {quote(item)}"
        )


def export(
    source: Source,
    plan: PlanSource,
    path: FilePath,
    *,
    prefix: str | None = None,
    title: str | None = None,
    format: str | None = None,
    **options: Unpack[SolveOptions],
) -> None:
    """Verify a plan against its input, and write it as a header, a picture, a report or a model.

    Args:
        source: A `Problem`, a `Graph`, or anything that `load` takes.
        plan: Anything that `verify` takes.
        path: A `.h`, `.svg`, `.html`, `.tflite` or `.cc` file.
        prefix: Starts every name in C.
        title: Heads a picture or a report, in place of the input's file name.
        format: What the input is, if its name and keys do not say.
        **options: Those that the plan recorded apply, unless they are given again here.

    Raises:
        MemplanError: If the plan is stale or invalid. Nothing is written then.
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
) -> Layout:
    """Export to several files, and return the plan together with what it places."""
    from memplan.stored_plans import own_options_note, prepare_with_plan

    if isinstance(plan, Result) and plan.peak is None:
        raise MemplanError("InvalidPlan", f"no plan to export: the result is {plan.status}")
    prepared, given = prepare_with_plan(source, plan, keywords, format)
    for path in paths:
        suffix_of(path, [suffix for suffix in _WRITERS if suffix not in TEXT_SUFFIXES])
    loaded = Loaded.of(prepared)
    check_plan_outputs(loaded, paths, prefix, source, [plan, *option_files(keywords)])
    planned = Planned(loaded, given, None, title or name_of(source), prefix, paths)
    write_outputs(planned)
    return replace(planned.layout, notes=own_options_note(given, keywords) + planned.layout.notes)


@dataclass(frozen=True, eq=False)
class Planned:
    """A plan with its input, from which any number of files can be written."""

    loaded: Loaded
    plan: Plan
    result: Result | None = None  # if the plan has just been solved for
    name: str | None = None  # heads a picture or a report
    prefix: str | None = None  # starts every name in C
    paths: Sequence[FilePath] = ()  # all that are written, so that a header finds its C array

    @cached_property
    def layout(self) -> Layout:
        return self.loaded.prepared.layout(self.plan)


def check_plan_outputs(
    loaded: Loaded,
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
        suffix = suffix_of(path, _WRITERS)
        if suffix in TEXT_SUFFIXES:
            check_plan_output(path, loaded.source)
        elif suffix in MODEL_SUFFIXES:
            check_model_output(loaded.source, loaded.options)
        check_outputs([path], [] if suffix in _INPUT_WITH_OFFSETS else [source])
    check_outputs(paths, other_inputs)


def write_outputs(planned: Planned, others: Mapping[FilePath, Content] = {}) -> None:
    """Write files that `check_plan_outputs` has passed, and any `others`: all of them, or none."""
    files = {path: _WRITERS[suffix_of(path, _WRITERS)](planned, path) for path in planned.paths}
    write_all({**files, **others})


def notebook_picture(source: Problem | Graph, options: Options, plan: Plan) -> str | None:
    """The SVG by which a result shows itself in a notebook."""
    try:
        return _picture(Planned(Loaded(source, options), plan), "").decode()
    except MemplanError:  # the graph has been edited since it was solved
        return None


def _plan_file(planned: Planned, path: FilePath) -> Content:
    assert planned.result is not None
    return plan_content(planned.result, path, planned.loaded.source)


def _header(planned: Planned, path: FilePath) -> bytes:
    from memplan.report.header import c_header

    if planned.layout.verdict is not None:
        return _model(planned, path)
    options = planned.loaded.options.shaping()
    return c_header(planned.layout, planned.prefix or "memplan", options).encode()


def _picture(planned: Planned, path: FilePath) -> bytes:
    from memplan.report.picture import plan_svg

    return plan_svg(planned.layout, planned.name).encode()


def _page(planned: Planned, path: FilePath) -> bytes:
    from memplan.analysis.explain.page import plan_page

    return plan_page(planned.loaded.prepared, planned.layout, planned.result, planned.name).encode()


def _model(planned: Planned, path: FilePath) -> bytes:
    return model_content(
        planned.layout, path, planned.prefix, planned.paths, planned.loaded.options
    )


_WRITERS: dict[str, Callable[[Planned, FilePath], Content]] = {
    **dict.fromkeys(TEXT_SUFFIXES, _plan_file),
    ".h": _header,
    ".html": _page,
    ".svg": _picture,
    **dict.fromkeys(MODEL_SUFFIXES, _model),
}
_INPUT_WITH_OFFSETS = (".csv", MODEL_SUFFIXES[0])  # such an output may replace its input
