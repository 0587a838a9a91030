"""What the table of file formats names as writers, and as checks to make before a solve."""

from __future__ import annotations

from collections.abc import Iterable
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path

from memplan.core.plan import Plan
from memplan.core.result import Result
from memplan.graph.layout import Layout
from memplan.graph.planning.baseline import greedy_beside
from memplan.graph.planning.prepared import Prepared
from memplan.io.contents import check_plan_output, plan_content
from memplan.io.text import FilePath


@dataclass(frozen=True, eq=False)
class Planned:
    """A plan with its input, from which any number of files can be written."""

    prepared: Prepared
    plan: Plan
    result: Result | None = None  # if the plan has just been solved for
    name: str | None = None  # heads a picture or a report
    prefix: str | None = None  # starts every name in C

    @cached_property
    def layout(self) -> Layout:
        return self.prepared.layout(self.plan)


def plan_file(planned: Planned, path: FilePath) -> Iterable[bytes]:
    assert planned.result is not None
    return plan_content(planned.result, path, planned.prepared.source)


def check_plan_file(prepared: Prepared, path: FilePath) -> None:
    check_plan_output(path, prepared.source)


def header(planned: Planned, path: FilePath) -> bytes:
    from memplan.report.header import c_header

    options = planned.prepared.options.shaping()
    return c_header(planned.layout, planned.prefix or "memplan", options).encode()


def picture(planned: Planned, path: FilePath) -> bytes:
    from memplan.report.picture import plan_svg

    return plan_svg(planned.layout, planned.name).encode()


def page(planned: Planned, path: FilePath) -> bytes:
    from memplan.analysis.explain.causes import explain_for_report
    from memplan.report.page import plan_page

    prepared, layout = planned.prepared, planned.layout
    explanation = explain_for_report(prepared, layout, planned.result)
    return plan_page(layout, explanation, greedy_beside(prepared, layout), planned.name).encode()


def tflite(planned: Planned, path: FilePath) -> bytes:
    from memplan.tflite.model import write_tflite

    return write_tflite(planned.layout)


def model_array(planned: Planned, path: FilePath) -> bytes:
    from memplan.tflite.firmware.model_source import array_name, model_source

    figures = planned.layout.details["tflite_micro"]
    return model_source(
        tflite(planned, path),
        array_name(planned.prefix, Path(path).stem),
        figures["arena_after"],
        figures["target"],
        figures.get("warnings", ()),
    ).encode()


def check_tflite(prepared: Prepared, path: FilePath) -> None:
    from memplan.tflite.model import check_tflite_output

    check_tflite_output(prepared.source, prepared.options)
