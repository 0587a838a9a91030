"""A sweep as SVG: bytes against one axis, with a line for each series and for each capacity."""

from __future__ import annotations

import math
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field
from itertools import groupby, islice, pairwise
from typing import NamedTuple

from memplan.core.units import format_size
from memplan.report.axes import Scale, byte_ticks, decimal_ticks
from memplan.report.labels import text_width
from memplan.report.templating import render

_WIDTH, _LEFT, _RIGHT, _FONT = 960, 88, 40, 12
_PANEL, _PLOT, _LEGEND_ROW = 290, 210, 20
_MOST_SERIES, _MOST_PANELS = 18, 9
_HEADROOM = 1.08
_FAR = 4  # a bank this many times its highest peak would flatten the lines, so is only named


class Point(NamedTuple):
    """One job. With no plan, `value` is None, and `bound` is the least that it would need."""

    x: float | str
    value: int | None
    capacity: int | None
    bound: int | None = None
    job: str = ""

    @property
    def height(self) -> int | None:
        return self.bound if self.value is None else self.value


@dataclass
class SweepPanel:
    title: str
    series: dict[str, list[Point]] = field(default_factory=dict)

    def add(self, name: str, point: Point) -> None:
        self.series.setdefault(name, []).append(point)


class _CapacityLine(NamedTuple):
    """A capacity that holds from one pixel to another."""

    capacity: int
    start: float
    end: float


def sweep_chart(measure: str, axis: str, panels: Sequence[SweepPanel]) -> str:
    """Draw the panels one above another. The first must have every series and every x."""
    names = list(islice(panels[0].series, _MOST_SERIES))
    xs = list(dict.fromkeys(point.x for name in names for point in panels[0].series[name]))
    place, ticks = _x_axis(xs, in_bytes=axis == "capacity")
    column = min(max((text_width(name, _FONT) for name in names), default=0) + 60, _WIDTH - 48)
    columns = (_WIDTH - 48) // column
    top = 68 + _LEGEND_ROW * math.ceil(len(names) / columns) * (names != [""])
    drawn = [
        _drawn(panel, names, place, top + _PANEL * index + 30, alone=len(panels) == 1)
        for index, panel in enumerate(panels[:_MOST_PANELS])
    ]
    return render(
        "sweep.svg",
        width=_WIDTH,
        height=top + _PANEL * len(drawn) + 8,
        axis=axis,
        title=measure.capitalize(),
        names=names,
        left_out=len(panels[0].series) - len(names),
        crosses={p.bound for name in names for p in panels[0].series[name] if p.value is None},
        column=column,
        columns=columns,
        left=_LEFT,
        right=_WIDTH - _RIGHT,
        place=place,
        numeric=not any(isinstance(x, str) for x in xs),
        ticks=ticks,
        tick_room=(_WIDTH - _LEFT - _RIGHT) / max(len(ticks), 1) - 8,
        panels=drawn,
    )


def _x_axis(
    xs: list[float | str], *, in_bytes: bool
) -> tuple[dict[float | str, float], list[tuple[float, str]]]:
    """Place numbers by their value, and names side by side. Return the pixels and the ticks."""
    numbers = sorted(x for x in xs if not isinstance(x, str))
    if len(numbers) < 2:
        scale = Scale(-0.5, max(len(xs), 1) - 0.5, _LEFT, _WIDTH - _RIGHT)
        place = {x: scale(float(index)) for index, x in enumerate(xs)}
        return place, [(place[x], _number(x)) for x in xs[:: len(xs) // 10 + 1]]
    scale = Scale(numbers[0], numbers[-1], _LEFT + 24, _WIDTH - _RIGHT - 24)
    label = (lambda x: format_size(int(x))) if in_bytes else _number
    room = max(text_width(label(x), _FONT) for x in numbers) + 6
    marked: Sequence[float] = numbers
    if any(scale(float(high)) - scale(float(low)) < room for low, high in pairwise(numbers)):
        low, high = math.ceil(numbers[0]), math.floor(numbers[-1])
        stride = 2 ** ((high - low) // 8).bit_length()
        binary = range(low + -low % stride, high + 1, stride)
        marked = binary if in_bytes else decimal_ticks(low, high, 8)
    return {x: scale(float(x)) for x in numbers}, [(scale(float(x)), label(x)) for x in marked]


def _number(x: float | str) -> str:
    return x if isinstance(x, str) else f"{x:,}".removesuffix(".0")


def _drawn(
    panel: SweepPanel, names: list[str], place: dict[float | str, float], top: int, *, alone: bool
) -> dict[str, object]:
    series = [sorted(panel.series.get(name, ()), key=lambda p: place[p.x]) for name in names]
    highest = max((point.height or 0 for points in series for point in points), default=0)
    owners: dict[_CapacityLine, list[str]] = {}
    for name, points in zip(names, series, strict=True):
        for limit in _limits(points, place):
            owners.setdefault(limit, []).append(name)
    limits = sorted(owners)
    near = [limit for limit in limits if alone or not highest or limit.capacity <= _FAR * highest]
    high = max(highest, *(limit.capacity for limit in near), 1) * _HEADROOM
    y = Scale(0, high, top + _PLOT, top)
    labelled: list[_CapacityLine] = []
    for limit in near:
        if not any(
            abs(y(limit.capacity) - y(o.capacity)) < 13 and o.start == limit.start for o in labelled
        ):
            labelled.append(limit)
    return {
        "title": panel.title,
        "y": y,
        "ticks": byte_ticks(high, 6),
        "series": series,
        "limits": near,
        "labelled": [(limit, _in_common(owners[limit], names)) for limit in labelled],
        "far": sorted({limit.capacity for limit in limits[len(near) :]}),
    }


def _in_common(some: list[str], names: list[str]) -> str:
    """Return the parts of a name, such as `board=small`, that these series have and others lack."""
    parts = {name: name.split(", ") for name in names}
    return ", ".join(
        part
        for part in parts[some[0]]
        if all(part in parts[name] for name in some) and not all(part in p for p in parts.values())
    )


def _limits(points: list[Point], place: dict[float | str, float]) -> Iterator[_CapacityLine]:
    """Yield a series' capacities. Each reaches halfway to a neighbour that has another."""
    pixels = [place[point.x] for point in points]
    edges = [_LEFT, *((low + high) / 2 for low, high in pairwise(pixels)), _WIDTH - _RIGHT]
    at = 0
    for capacity, run in groupby(point.capacity for point in points):
        start, at = at, at + len(list(run))
        if capacity is not None:
            yield _CapacityLine(capacity, edges[start], edges[at])
