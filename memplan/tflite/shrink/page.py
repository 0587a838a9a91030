"""The picture and the page of a shrunk model: before and after, and arena against extra work."""

from __future__ import annotations

import math

from memplan.report.axes import Scale, byte_ticks, decimal_ticks
from memplan.report.blocks import Table, percent
from memplan.report.page import listed_rows, scene_data
from memplan.report.picture import side_by_side_svg
from memplan.report.scene import Scene
from memplan.report.templating import render
from memplan.tflite.shrink.result import ShrinkResult

_WIDTH, _HEIGHT = 420, 300  # narrow enough to stay legible on a phone


def shrink_picture(result: ShrinkResult, name: str | None = None) -> str:
    before, after = _scenes(result)
    summary = f"{_saving(result)} on {result.target}, for {result.extra_work:.1f}% more work"
    return side_by_side_svg({"before": before, "after": after}, name, summary)


def shrink_page(result: ShrinkResult, name: str | None = None) -> str:
    before, after = _scenes(result)
    rows = listed_rows(after.layout)
    figures = [
        ("whole arena, bytes", result.arena_before, result.arena_after),
        ("head: tensors and scratch, bytes", result.head_before, result.head_after),
        ("file, bytes", result.file_bytes_before, len(result.model)),
        ("operators", result.operators_before, result.operators_after),
    ]
    points = [
        (f"{each.extra_work:.2f}%", each.arena, "planned" if each.planned else "estimated")
        for each in result.trade_offs
    ]
    return render(
        "shrink_page.html",
        name=name,
        result=result,
        saving=_saving(result),
        scene=after,
        before=before,
        notes=result.notes,
        warnings=(),
        figures=Table(("figure", "before", "after"), figures),
        points=Table(("extra work", "arena", "how known"), points),
        trade_off=_trade_off_svg(result),
        shown=len(rows),
        data={
            "plan": scene_data(after, rows),
            "before": scene_data(before, listed_rows(before.layout)),
        },
    )


def _scenes(result: ShrinkResult) -> tuple[Scene, Scene]:
    assert result._layouts is not None
    before, after = result._layouts
    return Scene.of(before, arena=result.arena_before), Scene.of(after, arena=result.arena_after)


def _saving(result: ShrinkResult) -> str:
    saved = result.arena_before - result.arena_after
    return f"{percent(saved, result.arena_before)} less arena" if saved else "the same arena"


def _trade_off_svg(result: ShrinkResult) -> str:
    work = [result.extra_work, *(each.extra_work for each in result.trade_offs)]
    least, most = math.floor(min(0, *work)), math.ceil(max(1, *work) * 1.05)
    top = 1.12 * max(result.arena_before, 1, *(each.arena for each in result.trade_offs))
    staircase, lowest = [], result.arena_before
    for each in sorted(result.trade_offs):
        if each.arena < lowest:
            staircase.append(each)
            lowest = each.arena
    return render(
        "trade_off.svg",
        width=_WIDTH,
        height=_HEIGHT,
        result=result,
        staircase=staircase,
        x=Scale(least, most, 70, _WIDTH - 16),
        y=Scale(0, top, _HEIGHT - 44, 34),
        percents=decimal_ticks(least, most, 6),
        ticks=byte_ticks(top, 6),
    )
