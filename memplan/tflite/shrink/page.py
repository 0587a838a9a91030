"""The picture and the page of a shrunk model: before and after, and arena against slowdown."""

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
    summary = f"{_saving(result)} on {result.target}, for {result.slowdown:+.1f}% instructions"
    return side_by_side_svg(_scenes(result), name, summary, result.verdict)


def shrink_page(result: ShrinkResult, name: str | None = None) -> str:
    scenes = _scenes(result)
    rows = {label: listed_rows(scene.layout) for label, scene in scenes.items()}
    data = {label: scene_data(scene, rows[label]) for label, scene in scenes.items()}
    figures = [
        ("whole arena, bytes", result.arena_before or "none", result.arena_after),
        ("head: tensors and scratch, bytes", result.head_before or "none", result.head_after),
        ("file, bytes", result.file_bytes_before, len(result.model or b"")),
        ("operators", result.operators_before, result.operators_after),
    ]
    points = [
        (f"{slowdown:.2f}%", f"{work:.2f}%", arena, "planned" if planned else "estimated")
        for work, arena, planned, slowdown in result.trade_offs
    ]
    return render(
        "shrink_page.html",
        name=name,
        result=result,
        saving=_saving(result),
        scene=scenes["after"],
        before=scenes.get("before"),
        notes=result.notes,
        verdict=result.verdict,
        figures=Table(("figure", "before", "after"), figures),
        points=Table(("slowdown", "extra work", "arena", "how known"), points),
        trade_off=_trade_off_svg(result),
        shown=len(rows["after"]),
        data={"plan": data.pop("after"), **data},
    )


def _scenes(result: ShrinkResult) -> dict[str, Scene]:
    """With several banks, or pins that it cannot keep, the given model has no layout to show."""
    one_bank = not result.verdict.banks
    layouts = {"before": result._before if one_bank else None, "after": result._after}
    arenas = {"before": result.arena_before, "after": result.arena_after if one_bank else None}
    return {key: Scene.of(each, arena=arenas[key]) for key, each in layouts.items() if each}


def _saving(result: ShrinkResult) -> str:
    before, after = result.arena_before, result.arena_after
    if before is None or after is None:
        return "a model that runs"
    if before == after:
        return "the same arena"
    return f"{percent(abs(before - after), before)} {'less' if after < before else 'more'} arena"


def _trade_off_svg(result: ShrinkResult) -> str:
    slowdowns = [result.slowdown, *(each.slowdown for each in result.trade_offs)]
    least, most = math.floor(min(0, *slowdowns)), math.ceil(max(1, *slowdowns) * 1.05)
    given = None if result.verdict.banks else result.arena_before
    top = 1.12 * max(given or 1, *(each.arena for each in result.trade_offs), 1)
    staircase, lowest = [], math.inf
    for each in result.trade_offs:
        if each.arena < lowest:
            staircase.append(each)
            lowest = each.arena
    verdict = result.verdict
    return render(
        "trade_off.svg",
        width=_WIDTH,
        height=_HEIGHT,
        result=result,
        given=given,
        chosen=[verdict.arena, *verdict.banks.values()][-1],
        staircase=staircase,
        x=Scale(least, most, 70, _WIDTH - 16),
        y=Scale(0, top, _HEIGHT - 44, 34),
        percents=decimal_ticks(least, most, 6),
        ticks=byte_ticks(top, 6),
    )
