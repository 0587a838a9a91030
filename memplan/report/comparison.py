"""A comparison as an SVG: bars for one input, and a grid of distances from the bound for many."""

from __future__ import annotations

from bisect import bisect_left
from os.path import commonprefix

from memplan.core.comparison import OWN_METHOD, Comparison, ComparisonRow
from memplan.report.axes import Scale, byte_ticks, text_width
from memplan.report.templating import render

_WIDTH, _MARGIN, _FONT = 960, 24, 12
_LONGEST_NAME = 280
_ROW = 28
_BAR_NOTE = 210
_CUT_AT = 3  # times the least peak: one huge bar would hide the differences among the rest
_CELL = 68
# A gap up to each of these percentages gets the fill in the same place; larger ones get the last.
_GAP_LIMITS = (0, 1, 5, 25, 100)
_GAP_FILLS = ("buffer1", "panel", "warm", "peak0", "peak1", "peak2")


def comparison_chart(comparison: Comparison) -> str:
    inputs = list(dict.fromkeys(row.input for row in comparison.rows))
    return _bars(comparison.rows) if len(inputs) == 1 else _grid(comparison, inputs)


def _short_names(inputs: list[str]) -> dict[str, str]:
    """Map each input to its path without the folder that all the inputs share."""
    shared = commonprefix(inputs).rfind("/") + 1  # noqa: RUF071 (names need not be paths)
    return {name: name[shared:] for name in inputs}


def _name_room(names: list[str]) -> int:
    return min(_LONGEST_NAME, max((text_width(name, _FONT) for name in names), default=0))


def _bars(rows: tuple[ComparisonRow, ...]) -> str:
    peaks = [row.peak for row in rows if row.peak is not None]
    longest = min(max(peaks, default=0), _CUT_AT * min(peaks, default=0))
    top = max(longest, rows[0].lower_bound, 1)
    room = _name_room([row.method for row in rows])
    return render(
        "bars.svg",
        width=_WIDTH,
        height=130 + _ROW * len(rows),
        rows=sorted(rows, key=lambda row: (row.peak is None, row.peak)),
        x=Scale(0, top, _MARGIN + room + 10, _WIDTH - _BAR_NOTE),
        ticks=byte_ticks(top, 7),
        pitch=_ROW,
        room=room,
        name=_short_names([rows[0].input])[rows[0].input],
        own=OWN_METHOD,
    )


def _grid(comparison: Comparison, inputs: list[str]) -> str:
    methods = [each.method for each in comparison.summary]
    names = _short_names(inputs)
    room = max(_name_room(list(names.values())), 60)
    slant = round(_name_room(methods) * 0.72)
    left = _MARGIN + room + 10
    top = 92 + slant
    return render(
        "grid.svg",
        width=max(left + _CELL * len(methods) + max(slant - 20, _MARGIN), 720),
        height=top + _ROW * (len(inputs) + 1) + 32,
        inputs=names,
        summary=comparison.summary,
        cells={(row.input, row.method): row for row in comparison.rows},
        fill=lambda gap: _GAP_FILLS[bisect_left(_GAP_LIMITS, gap)],
        limits=_GAP_LIMITS,
        left=left,
        top=top,
        pitch=_ROW,
        cell=_CELL,
        room=_LONGEST_NAME,
    )
