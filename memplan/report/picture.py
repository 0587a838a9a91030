"""Plans as SVG pictures of time against offset, with a panel for each bank."""

from __future__ import annotations

import textwrap
from collections.abc import Mapping
from dataclasses import dataclass

import numpy as np

from memplan.core.problem import Ints
from memplan.core.units import counted
from memplan.core.verdict import Verdict
from memplan.graph.layout import Layout
from memplan.report.axes import Scale, byte_ticks, decimal_ticks
from memplan.report.escape import one_line
from memplan.report.labels import text_width
from memplan.report.palette import SHADES
from memplan.report.scene import Floats, Panel, Scene
from memplan.report.templating import render

_WIDTH, _MARGIN, _AXIS = 960, 24, 84
_HEADER, _ABOVE_PANEL, _BELOW_PANEL = 68, 46, 42
_LABEL_SIZE = 11
_LINE_HEIGHT, _LINE_LENGTH = 16, 135  # of the verdict, in pixels and in characters
_ARROW = 4  # half its width, in pixels
_MAX_NAMED = 2000  # boxes with an element and a tooltip each; smaller ones are merged
_GRID = 2  # merged boxes and the curve are drawn to this fraction of a pixel


@dataclass(frozen=True)
class _View:
    scene: Scene
    panel: Panel
    title: str
    caption: str
    top: float  # the vertical axis ends at this offset


@dataclass(frozen=True)
class _DrawnBox:
    row: int
    fill: str
    x: float
    y: float
    width: float
    height: float


@dataclass(frozen=True)
class _Label:
    text: str
    fill: str  # the colour of its box, which hides the curve behind the text
    upright: bool
    x: float  # this and `y` are its centre
    y: float
    width: float
    height: float

    def crosses(self, other: _Label) -> bool:
        return (
            2 * abs(self.x - other.x) < self.width + other.width
            and 2 * abs(self.y - other.y) < self.height + other.height
        )


def plan_svg(layout: Layout, name: str | None = None) -> str:
    scene = Scene.of(layout)
    summary = f"{counted(len(layout.plan), 'buffer')} in {scene.peak:,} bytes"
    return scene_svg(scene, name, summary)


def scene_svg(scene: Scene, name: str | None, summary: str) -> str:
    rows = [[_View(scene, panel, panel.title, panel.caption, panel.top)] for panel in scene.panels]
    return _svg(rows, name, summary, scene.layout.verdict)


def side_by_side_svg(
    scenes: Mapping[str, Scene], name: str | None, summary: str, verdict: Verdict | None = None
) -> str:
    """Draw plans with the same banks two to a row. Each bank has one scale in all of them."""
    rows = []
    for panels in zip(*(scene.panels for scene in scenes.values()), strict=True):
        top = max(panel.top for panel in panels)
        bank = f": {panels[0].title}" * (len(next(iter(scenes.values())).panels) > 1)
        views = [
            _View(scene, panel, label + bank, panel.short_caption, top)
            for (label, scene), panel in zip(scenes.items(), panels, strict=True)
        ]
        rows += [views[start : start + 2] for start in range(0, len(views), 2)]
    return _svg(rows, name, summary, verdict)


def _svg(rows: list[list[_View]], name: str | None, summary: str, verdict: Verdict | None) -> str:
    lines = textwrap.wrap(one_line(" ".join(verdict.sentences if verdict else ())), _LINE_LENGTH)
    verdict_height = _LINE_HEIGHT * len(lines) + 8 * bool(lines)
    pitch = (_WIDTH - _MARGIN) // len(rows[0])
    drawn, bottom = [], _HEADER + verdict_height
    for row in rows:
        top = bottom + _ABOVE_PANEL
        used = any(view.panel.bank.peak for view in row)
        height = {1: 380, 2: 250}.get(len(rows), 190) if used else 60
        for column, view in enumerate(row):
            timeline = view.scene.timeline
            x = Scale(timeline.start, timeline.end, pitch * column + _AXIS, pitch * (column + 1))
            y = Scale(0, view.top, top + height, top)
            room = 90 // len(rows[0]) // (len(f"{timeline.step(timeline.end):,}") + 2)
            drawn.append(
                {
                    "view": view,
                    "x": x,
                    "y": y,
                    "slots": decimal_ticks(timeline.start, timeline.end - 1, min(16, max(room, 1))),
                    "ticks": byte_ticks(view.top, max(2, height // 36)),
                    "curve": _curve(view.panel, x, y),
                    "arrows": _arrows(view.panel, x, y),
                    "in_last_row": row is rows[-1],
                    **_boxes(view.scene, view.panel, x, y),
                }
            )
        bottom = top + height + _BELOW_PANEL
    return render(
        "plan.svg",
        name=name,
        summary=summary,
        verdict_lines=lines,
        verdict_height=verdict_height,
        failed=verdict is not None and verdict.exit_code != 0,
        panels=drawn,
        width=_WIDTH,
        height=bottom + 4,
    )


def _boxes(scene: Scene, panel: Panel, x: Scale, y: Scale) -> dict[str, object]:
    boxes = panel.boxes
    left, right = x(boxes.lower.astype(float)), x(boxes.upper.astype(float))
    top, bottom = y((boxes.offset + boxes.size).astype(float)), y(boxes.offset.astype(float))
    width, height = right - left, bottom - top
    named = np.zeros(len(boxes), dtype=bool)
    named[np.argsort(-width * height, kind="stable")[:_MAX_NAMED]] = True
    if len(boxes) > _MAX_NAMED:
        named &= np.minimum(width, height) >= 1  # thinner ones would fade, drawn one by one
    shade = panel.shade

    rectangles = np.column_stack([left, top, np.maximum(width, 0.5), np.maximum(height, 0.5)])
    drawn = [
        _DrawnBox(int(boxes.buffer[index]), SHADES[shade[index]], *rectangles[index].tolist())
        for index in np.flatnonzero(named)
    ]
    edges = np.column_stack([left, top, right, bottom])
    return {
        "boxes": drawn,
        "labels": _labels(drawn, scene),
        "merged": {fill: _merged(edges[~named & (shade == i)]) for i, fill in enumerate(SHADES)},
    }


def _labels(boxes: list[_DrawnBox], scene: Scene) -> list[_Label]:
    """Label the boxes, upright where more text fits that way. Skip a label that would overlap."""
    labels: list[_Label] = []
    for box in boxes:
        if min(box.width, box.height) < _LABEL_SIZE + 2:
            continue
        level, upright = (
            scene.buffer_names.fitted(scene.layout.plan.ids[box.row], room - 4, _LABEL_SIZE)
            for room in (box.width, box.height)
        )
        turned = len(upright) > len(level)
        text = upright if turned else level
        length = text_width(text, _LABEL_SIZE)
        extent = (_LABEL_SIZE, length) if turned else (length, _LABEL_SIZE)
        centre = (box.x + box.width / 2, box.y + box.height / 2)
        label = _Label(text, box.fill, turned, *centre, *extent)
        if text and not any(map(label.crosses, labels)):
            labels.append(label)
    return labels


def _merged(edges: Floats) -> str:
    """Join small boxes into one SVG path, drawing those on the same pixels only once."""
    cells = np.rint(edges * _GRID)
    cells[:, 2:] = np.maximum(cells[:, 2:] - cells[:, :2], 1)
    return "".join(
        f"M{left:g} {top:g}h{width:g}v{height:g}h-{width:g}z"
        for left, top, width, height in (np.unique(cells, axis=0) / _GRID).tolist()
    )


def _arrows(panel: Panel, x: Scale, y: Scale) -> str:
    """Draw a load as a triangle that points down, and a store as one that points up."""
    paths = []
    for slot, offset, size, is_load in panel.arrows or ():
        if (half := min(_ARROW, (y(offset) - y(offset + size)) / 2)) >= 1:
            way = 1 if is_load else -1
            left, base = x(slot) - 2 * half * (not is_load), y(offset + size / 2) - way * half
            paths.append(f"M{left:.0f} {base:.0f}h{2 * half:.1f}l-{half:.1f} {2 * way * half:.1f}z")
    return "".join(dict.fromkeys(paths))


def _curve(panel: Panel, x: Scale, y: Scale) -> str:
    """Draw the live bytes as a staircase. A column of pixels shows the highest of its steps."""
    if not len(panel.live_slots):
        return ""
    columns = np.rint(x(panel.live_slots.astype(float)) * _GRID) / _GRID
    columns, starts = np.unique(columns, return_index=True)
    highest: Ints = np.maximum.reduceat(panel.live_bytes, starts)
    last = panel.live_bytes[np.append(starts[1:], len(panel.live_bytes)) - 1]
    path = [f"M{columns[0]:g} {y.start:g}"]
    for column, high, low in zip(columns.tolist(), highest.tolist(), last.tolist(), strict=True):
        path.append(f"H{column:g}V{y(high):.1f}" + (f"V{y(low):.1f}" if low != high else ""))
    return "".join(path)
