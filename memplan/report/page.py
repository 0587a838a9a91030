"""The HTML report: one file that holds its data, its scripts and the chart library."""

from __future__ import annotations

from importlib.metadata import distribution
from pathlib import Path
from typing import Any

import numpy as np

from memplan.core.explanation import Explanation
from memplan.core.layout import Layout
from memplan.core.problem import Ints
from memplan.report.escape import one_line
from memplan.report.palette import SHADES
from memplan.report.scene import Panel, Scene
from memplan.report.templating import render

_MAX_BUFFERS = 250_000  # a browser stalls on many more, so only the largest are kept
_MAX_EXACT = 2**53


def plan_page(
    layout: Layout, explanation: Explanation, greedy: Layout | None, name: str | None = None
) -> str:
    """`greedy` is what greedy by size makes of the same input, if that fits."""
    scene = Scene.of(layout)
    beside = None if greedy is None else Scene.of(greedy)
    problem, plan = layout.problem, layout.plan
    rows = np.sort(np.argsort(-problem.size, kind="stable")[:_MAX_BUFFERS])
    ids = [problem.ids[row] for row in rows.tolist()]
    columns = {
        "bank": plan.bank,
        "offset": plan.offset,
        "bytes": problem.size,
        "first": problem.lower,
        "last": problem.upper - 1,
    }
    data = {
        "shades": SHADES,
        "banks": [one_line(bank.id) for bank in problem.banks],
        "steps": [one_line(step) for step in plan.order or ()],
        "buffers": {"id": [one_line(each) for each in ids]}
        | {key: _exact(column[rows]) for key, column in columns.items()},
        "plan": _scene_data(scene, ids),
        "greedy": None if beside is None else _scene_data(beside, ids),
    }
    return render(
        "page.html",
        name=name,
        scene=scene,
        greedy=beside,
        explanation=explanation,
        shown=len(ids),
        data=data,
        libraries=[_bokeh_script(part) for part in ("bokeh", "bokeh-api")],
    )


def _bokeh_script(part: str) -> str:
    """Read from the installed package, whose Python side is never imported."""
    script = distribution("bokeh").locate_file(f"bokeh/server/static/js/{part}.min.js")
    return Path(str(script)).read_text(encoding="utf-8")


def _exact(column: Ints) -> list[Any]:
    """Digits as text where JavaScript's numbers would round."""
    values: list[Any] = column.tolist()
    return values if column.max(initial=0) < _MAX_EXACT else [str(value) for value in values]


def _scene_data(scene: Scene, ids: list[str]) -> dict[str, Any]:
    timeline, rows = scene.timeline, scene.layout.plan.rows
    listed = np.full(len(rows), -1)
    listed[[rows[each] for each in ids]] = np.arange(len(ids))
    return {
        "start": timeline.start,
        "end": timeline.end,
        "times": None if timeline.times is None else _exact(timeline.times),
        "label": timeline.label,
        "panels": [_panel_data(panel, listed) for panel in scene.panels],
    }


def _panel_data(panel: Panel, listed: Ints) -> dict[str, Any]:
    """`listed` maps the layout's rows to those of the page's table, or to -1."""
    boxes = panel.boxes
    row = listed[boxes.buffer]
    columns = {
        "row": row,
        "lower": boxes.lower,
        "upper": boxes.upper,
        "offset": boxes.offset,
        "size": boxes.size,
        "shade": panel.shade,
    }
    return {
        "peak": panel.bank.peak,
        "peakSlot": panel.peak_slot,
        "capacity": panel.bank.capacity,
        "top": panel.top,
        "boxes": {key: column[row >= 0].tolist() for key, column in columns.items()},
        "live": {"slots": panel.live_slots.tolist(), "bytes": panel.live_bytes.tolist()},
    }
