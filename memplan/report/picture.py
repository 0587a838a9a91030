"""A plan as an SVG of time against offset, with a panel for each bank."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from memplan.core.layout import Layout
from memplan.core.problem import Ints
from memplan.report.axes import Scale, byte_ticks, decimal_ticks, fitted, text_width
from memplan.report.palette import SHADES
from memplan.report.scene import Floats, Panel, Scene
from memplan.report.templating import render

_WIDTH, _LEFT, _RIGHT = 960, 84, 936
_HEADER, _ABOVE_PANEL, _BELOW_PANEL = 68, 34, 46
_LABEL_SIZE = 11
_MAX_NAMED = 2000  # boxes with an element and a tooltip each; smaller ones are merged
_GRID = 2  # merged boxes and the curve are drawn to this fraction of a pixel


@dataclass(frozen=True)
class _Box:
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
    timeline = scene.timeline
    x = Scale(timeline.start, timeline.end, _LEFT, _RIGHT)
    digits = len(f"{timeline.step(timeline.end):,}")
    slots = decimal_ticks(timeline.start, timeline.end - 1, min(16, 90 // (digits + 2)))
    panels, bottom = [], _HEADER
    for panel in scene.panels:
        top = bottom + _ABOVE_PANEL
        height = _panel_height(panel, len(scene.panels))
        y = Scale(0, panel.top, top + height, top)
        panels.append(
            {
                "data": panel,
                "y": y,
                "ticks": byte_ticks(panel.top, max(2, height // 36)),
                "curve": _curve(panel, x, y),
                **_boxes(layout, panel, x, y),
            }
        )
        bottom = top + height + _BELOW_PANEL
    size = {"width": _WIDTH, "height": bottom + 4}
    return render("plan.svg", name=name, scene=scene, x=x, slots=slots, panels=panels, **size)


def _panel_height(panel: Panel, panels: int) -> int:
    return {1: 380, 2: 250}.get(panels, 190) if panel.bank.peak else 60


def _boxes(layout: Layout, panel: Panel, x: Scale, y: Scale) -> dict[str, object]:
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
        _Box(int(boxes.buffer[index]), SHADES[shade[index]], *rectangles[index].tolist())
        for index in np.flatnonzero(named)
    ]
    edges = np.column_stack([left, top, right, bottom])
    return {
        "boxes": drawn,
        "labels": _labels(drawn, layout.problem.ids),
        "merged": {fill: _merged(edges[~named & (shade == i)]) for i, fill in enumerate(SHADES)},
    }


def _labels(boxes: list[_Box], ids: Sequence[str]) -> list[_Label]:
    """Label the boxes, upright where more text fits that way. Skip a label that would overlap."""
    labels: list[_Label] = []
    for box in boxes:
        if min(box.width, box.height) < _LABEL_SIZE + 2:
            continue
        level, upright = (
            fitted(ids[box.row], room - 4, _LABEL_SIZE) for room in (box.width, box.height)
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


def _curve(panel: Panel, x: Scale, y: Scale) -> str:
    """Draw the live bytes as a staircase. A column of pixels shows the highest of its steps."""
    if not len(panel.boxes):
        return ""
    columns = np.rint(x(panel.live_slots.astype(float)) * _GRID) / _GRID
    columns, starts = np.unique(columns, return_index=True)
    highest: Ints = np.maximum.reduceat(panel.live_bytes, starts)
    last = panel.live_bytes[np.append(starts[1:], len(panel.live_bytes)) - 1]
    path = [f"M{columns[0]:g} {y.start:g}"]
    for column, high, low in zip(columns.tolist(), highest.tolist(), last.tolist(), strict=True):
        path.append(f"H{column:g}V{y(high):.1f}" + (f"V{y(low):.1f}" if low != high else ""))
    return "".join(path)
