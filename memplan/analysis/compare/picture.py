"""A comparison as SVG: bars for one input, a grid of gaps for many, and the plans themselves."""

from __future__ import annotations

from bisect import bisect_left
from collections.abc import Iterator

from memplan.analysis.compare.result import OWN_METHOD, Comparison, ComparisonRow
from memplan.analysis.compare.text import measure_of, short_names, status_text
from memplan.report.axes import Scale, byte_ticks, decimal_ticks
from memplan.report.labels import text_width
from memplan.report.picture import side_by_side_svg
from memplan.report.scene import Scene
from memplan.report.templating import render

_WIDTH, _MARGIN, _FONT = 960, 24, 12
_LONGEST_NAME = 280
_ROW = 28
_BAR_NOTE = 270
_CUT_AT = 3  # times the least peak: one huge bar would hide the differences among the rest
_CELL = 68
# A gap up to each of these percentages gets the fill in the same place; larger ones get the last.
_GAP_LIMITS = (0, 1, 5, 25, 100)
_GAP_FILLS = ("buffer1", "panel", "warm", "peak0", "peak1", "peak2")


def comparison_chart(comparison: Comparison) -> str:
    inputs = list(dict.fromkeys(row.input for row in comparison.rows))
    return _bars(comparison.rows) if len(inputs) == 1 else _grid(comparison, inputs)


def plans_side_by_side(comparison: Comparison) -> Iterator[tuple[str, str]]:
    """Yield each input whose rows keep layouts, with a picture of those."""
    inputs = comparison.by_input()
    for name, short in short_names(list(inputs)).items():
        scenes = {row.method: Scene.of(row._layout) for row in inputs[name] if row._layout}
        if scenes:
            own = inputs[name][0]
            summary = f"lower bound {own.lower_bound:,} bytes"
            yield name, side_by_side_svg(scenes, short, summary, own.verdict)


def _name_room(names: list[str]) -> int:
    return min(_LONGEST_NAME, max((text_width(name, _FONT) for name in names), default=0))


def _bars(rows: tuple[ComparisonRow, ...]) -> str:
    peaks = [row.score for row in rows if row.score is not None]
    bound, measure = rows[0].score_bound, measure_of(rows)
    longest = min(max(peaks, default=0), _CUT_AT * min(peaks, default=0))
    top = max(longest, bound, 1)
    room = _name_room([row.method for row in rows])
    return render(
        "bars.svg",
        width=_WIDTH,
        height=130 + _ROW * len(rows),
        rows=sorted(rows, key=lambda row: (row.score is None, row.objective)),
        bound=bound,
        measure=measure,
        by_bank=len(rows[0].objective_bound) > 1,
        x=Scale(0, top, _MARGIN + room + 10, _WIDTH - _BAR_NOTE),
        ticks=[(at, f"{at:,}") for at in decimal_ticks(0, top, 5)]
        if measure != "peak"
        else byte_ticks(top, 7),
        pitch=_ROW,
        room=room,
        name=short_names([rows[0].input])[rows[0].input],
        own=OWN_METHOD,
    )


def _grid(comparison: Comparison, inputs: list[str]) -> str:
    methods = [each.method for each in comparison.summary]
    names = short_names(inputs)
    room = max(_name_room(list(names.values())), 60)
    slant = round(_name_room(methods) * 0.72)
    left = _MARGIN + room + 10
    top = 92 + slant
    return render(
        "grid.svg",
        width=max(left + _CELL * len(methods) + max(slant - 20, _MARGIN), 720),
        height=top + _ROW * (len(inputs) + 1) + 48,
        inputs=names,
        summary=comparison.summary,
        cells={(row.input, row.method): row for row in comparison.rows},
        fill=lambda gap: _GAP_FILLS[bisect_left(_GAP_LIMITS, gap)],
        limits=_GAP_LIMITS,
        status=status_text,
        measure=measure_of(comparison.rows),
        too_large=any(row.overflow for row in comparison.rows),
        left=left,
        top=top,
        pitch=_ROW,
        cell=_CELL,
        room=_LONGEST_NAME,
    )
