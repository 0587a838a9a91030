"""A schedule as a picture and a report. Each stay of a tensor in a memory is one buffer."""

from __future__ import annotations

from collections import Counter, defaultdict
from dataclasses import dataclass, replace

import numpy as np

from memplan.core.plan import Plan
from memplan.core.problem import Bank, make_problem
from memplan.graph import Graph
from memplan.graph.layout import Layout
from memplan.report.blocks import Table
from memplan.report.page import listed_rows, scene_data
from memplan.report.palette import TONES
from memplan.report.peak import BankPeak
from memplan.report.picture import scene_svg
from memplan.report.scene import Arrow, Panel, Scene, Timeline
from memplan.report.templating import render
from memplan.scheduling.result import ScheduleResult, Transfer

_SCRATCHPAD, _BACKING = 0, 1
_MOVERS_LISTED = 20


def schedule_svg(graph: Graph, result: ScheduleResult, name: str | None) -> str:
    summary = f"{result.moved:,} bytes moved"
    summary += ", optimal" if result.status == "optimal" else f", bound {result.lower_bound:,}"
    return scene_svg(_Stays(graph, result).scene(), name, summary)


def schedule_page(graph: Graph, result: ScheduleResult, name: str | None) -> str:
    stays = _Stays(graph, result)
    scene = stays.scene()
    rows = listed_rows(scene.layout)
    listed = {row: at for at, row in enumerate(rows.tolist())}
    uses = [[listed[row] for row in own if row in listed] for own in stays.of_steps]
    return render(
        "schedule_page.html",
        name=name,
        scene=scene,
        result=result,
        movers=_movers(graph, result),
        notes=result.notes,
        warnings=(),
        shown=len(rows),
        data={"plan": scene_data(scene, rows) | {"uses": uses}},
    )


def _movers(graph: Graph, result: ScheduleResult) -> Table:
    counts: dict[str, Counter[str]] = defaultdict(Counter)
    for action in result.actions:
        if action["do"] != "run":
            counts[action["tensor"]][action["do"]] += 1
    rows = [
        (
            name,
            size := graph.tensors[name].bytes or 0,
            own["load"],
            own["store"],
            size * own.total(),
        )
        for name, own in counts.items()
    ]
    rows.sort(key=lambda row: -row[-1])
    headers = ("tensor", "bytes", "loads", "stores", "bytes moved")
    return Table(headers, rows[:_MOVERS_LISTED], omitted=len(rows[_MOVERS_LISTED:]))


@dataclass(slots=True)
class _Stay:
    id: str
    memory: int
    offset: int
    size: int
    first: int
    last: int
    moved: bool = False


class _Stays:
    def __init__(self, graph: Graph, result: ScheduleResult) -> None:
        self._graph, self._result = graph, result
        self._stays: list[_Stay] = []
        self._arrows: list[Arrow] = []
        self._order: list[str] = []
        self._count: Counter[str] = Counter()
        self._latest: dict[tuple[int, str], int] = {}  # by memory and tensor
        self.of_steps: list[list[int]] = []
        for name, offset in result.backing.items():
            if graph.tensors[name].source or graph.tensors[name].constant:
                self._extend(_BACKING, name, offset, 0).moved = True
        for action in result.actions:
            if action["do"] == "run":
                time, offsets = len(self._order), action["offsets"]
                self._order.append(action["step"])
                for name, offset in offsets.items():
                    self._extend(_SCRATCHPAD, name, offset, time)
                self.of_steps.append([self._latest[_SCRATCHPAD, name] for name in offsets])
            else:
                self._transfer(action)
        for name, offset in result.backing.items():
            if graph.tensors[name].retain or graph.tensors[name].constant:
                self._extend(_BACKING, name, offset, max(0, len(self._order) - 1)).moved = True

    def _transfer(self, action: Transfer) -> None:
        name, is_load, slot = action["tensor"], action["do"] == "load", len(self._order)
        if is_load:
            self._latest.pop((_SCRATCHPAD, name), None)
        time = max(0, slot - (not is_load))
        self._extend(_BACKING, name, action["backing_offset"], max(0, slot - 1)).moved = True
        stay = self._extend(_SCRATCHPAD, name, action["offset"], time)
        stay.moved = True
        self._arrows.append(Arrow(slot, stay.offset, stay.size, is_load))

    def _extend(self, memory: int, name: str, offset: int, time: int) -> _Stay:
        """The tensor is at this offset now: in its latest stay, or else in a new one."""
        row = self._latest.get((memory, name))
        if row is None or self._stays[row].offset != offset:
            self._count[name] += memory == _SCRATCHPAD
            which = "backing" if memory == _BACKING else self._count[name]
            label = name if which == 1 else f"{name} ({which})"
            row = self._latest[memory, name] = len(self._stays)
            size = self._graph.tensors[name].bytes or 0
            self._stays.append(_Stay(label, memory, offset, size, time, time))
        self._stays[row].last = time
        return self._stays[row]

    def scene(self) -> Scene:
        stays = self._stays
        rows = [
            (each.memory, each.offset, each.size, each.first, each.last, each.moved)
            for each in stays
        ]
        memory, offset, size, first, last, moved = np.array(rows, dtype=np.int64).reshape(-1, 6).T
        banks = (Bank("scratchpad", self._result.capacity), Bank("backing memory"))
        problem = make_problem([each.id for each in stays], first, last + 1, size, banks=banks)
        plan = replace(Plan.of(problem, memory, offset), order=tuple(self._order))
        layout = Layout(problem, plan, None, problem, np.arange(len(stays)))
        none, panels = np.empty(0, dtype=np.int64), []
        for index, (bank, peak) in enumerate(zip(banks, plan.peaks(), strict=True)):
            boxes = problem.rectangles.where(memory[problem.rectangles.buffer] == index)
            panel = Panel(
                bank=BankPeak(bank.id, bank.capacity, peak),
                title=bank.id,
                boxes=replace(boxes, offset=offset[boxes.buffer]),
                shade=moved[boxes.buffer] * TONES + boxes.buffer % TONES,
                peak_slot=None,
                live_slots=none,
                live_bytes=none,
                all_traffic=0,
                arena=None,
                arrows=self._arrows if index == _SCRATCHPAD else (),
            )
            panels.append(panel)
        return Scene(layout, Timeline(0, max(1, len(self._order)), None), tuple(panels))
