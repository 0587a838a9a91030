"""The data that an HTML page holds, from which its scripts draw the charts and the table."""

from __future__ import annotations

from typing import Any

import numpy as np

from memplan.core.problem import Ints
from memplan.graph.layout import Layout
from memplan.report.escape import one_line
from memplan.report.palette import SHADES
from memplan.report.peak import source_line
from memplan.report.scene import Panel, Scene

MAX_BUFFERS = 250_000  # a browser stalls on many more, so only the largest are kept
_MAX_EXACT = 2**53


def listed_rows(layout: Layout) -> Ints:
    return np.sort(np.argsort(-layout.problem.size, kind="stable")[:MAX_BUFFERS])


def scene_data(scene: Scene, rows: Ints) -> dict[str, Any]:
    """Give the scripts all that they need to draw and describe these rows of a plan."""
    problem, timeline = scene.layout.problem, scene.timeline
    data = placement_data(scene, rows)
    columns = {"bytes": problem.size, "first": problem.lower, "last": problem.upper - 1}
    data["buffers"] |= {key: _exact(column[rows]) for key, column in columns.items()}
    data["buffers"]["id"] = [one_line(problem.ids[row]) for row in rows.tolist()]
    lines = None
    if problem.recording is not None:
        own = [one_line(source_line(problem, row)) for row in rows.tolist()]
        lines = {line: number for number, line in enumerate(dict.fromkeys(own))}
        data["buffers"]["line"] = [lines[line] for line in own]
    return data | {
        "start": timeline.start,
        "end": timeline.end,
        "times": None if timeline.times is None else _exact(timeline.times),
        "label": timeline.label,
        "shades": SHADES,
        "banks": [one_line(panel.title) for panel in scene.panels],
        "steps": [one_line(step) for step in scene.layout.plan.order or ()],
        "uses": _uses(scene.layout, rows),
        "lines": lines and list(lines),
    }


def _uses(layout: Layout, rows: Ints) -> list[list[int]]:
    """List for each step the rows of the page's table that it reads or writes."""
    listed = {layout.plan.ids[row]: at for at, row in enumerate(rows.tolist())}
    return [
        [listed[name] for name in (*step.inputs, *step.outputs, *step.scratch) if name in listed]
        for step in (() if layout.graph is None else layout.graph.steps.values())
    ]


def placement_data(scene: Scene, rows: Ints) -> dict[str, Any]:
    """Give only what differs between two plans for the same lifetimes."""
    plan = scene.layout.plan
    listed = np.full(len(plan), -1)
    listed[rows] = np.arange(len(rows))
    return {
        "buffers": {"bank": _exact(plan.bank[rows]), "offset": _exact(plan.offset[rows])},
        "panels": [_panel_data(panel, listed) for panel in scene.panels],
    }


def _exact(column: Ints) -> list[Any]:
    """Send digits as text where JavaScript's numbers would round them."""
    values: list[Any] = column.tolist()
    return values if column.max(initial=0) < _MAX_EXACT else [str(value) for value in values]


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
        "arena": panel.arena,
        "arrows": panel.arrows or (),
        "boxes": {key: column[row >= 0].tolist() for key, column in columns.items()},
        "live": {"slots": panel.live_slots.tolist(), "bytes": panel.live_bytes.tolist()},
    }
