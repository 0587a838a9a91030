"""Checking a schedule by playing its actions: every read must find what was last written.

Nothing here knows how the schedule was made. It sees only the graph and the two memories.
"""

from __future__ import annotations

import math
from bisect import bisect_left, bisect_right
from collections import defaultdict
from collections.abc import Iterable, Iterator, Mapping
from typing import NamedTuple

from memplan.core.collector import collector_paused
from memplan.core.result import Finding, Report
from memplan.core.verifier.findings import Findings
from memplan.graph import Graph
from memplan.graph.items import Step
from memplan.graph.updates import state_of
from memplan.graph.verifier.play import check_order
from memplan.scheduling.result import ScheduleDocument, StepRun, Transfer

Span = tuple[int, int]


class _StorageRange(NamedTuple):
    """A tensor as the bytes `low`..`high` of `storage`, the tensor that it is or is a view of."""

    storage: str
    low: int
    high: int


class _Copy(NamedTuple):
    """Bytes of a storage that would start at `base`, as they were after action number `since`."""

    storage: str
    base: int
    since: int


class _Contents:
    """What each address of a memory holds. A part that lies in its output is a copy of both."""

    def __init__(self) -> None:
        self._edges: list[float] = [-math.inf]
        self._copies: list[tuple[_Copy, ...]] = [()]

    def write(self, start: int, end: int, copies: tuple[_Copy, ...]) -> None:
        if start < end:
            first, past = bisect_left(self._edges, start), bisect_right(self._edges, end)
            self._copies[first:past] = [copies, self._copies[past - 1]]
            self._edges[first:past] = [start, end]

    def read(self, start: int, end: int) -> Iterator[tuple[int, int, tuple[_Copy, ...]]]:
        edges, at = self._edges, bisect_right(self._edges, start)
        while start < end:
            stop = int(min(end, edges[at])) if at < len(edges) else end
            yield start, stop, self._copies[at - 1]
            start, at = stop, at + 1


@collector_paused()
def check_schedule(
    graph: Graph, schedule: ScheduleDocument, capacity: int, *, stream_weights: bool
) -> Report:
    """Play a schedule, and hold the figures that it states against its actions."""
    order = [action["step"] for action in schedule["actions"] if action["do"] == "run"]
    if not (report := check_order(graph, order)):
        return report
    return _Machine(graph, schedule, order, capacity, stream_weights).run()


class _Machine:
    def __init__(
        self,
        graph: Graph,
        schedule: ScheduleDocument,
        order: list[str],
        capacity: int,
        stream_weights: bool,
    ) -> None:
        self._tensors, self._steps = graph.tensors, graph.steps
        self._schedule, self._capacity = schedule, capacity
        self._alignment = graph.banks[0].alignment
        self._findings = Findings()
        self._scratchpad, self._backing = _Contents(), _Contents()
        self._now = -1  # the number of the action
        self._updates: dict[str, list[tuple[int, int, int]]] = defaultdict(list)  # when and where
        self._bases: dict[str, set[int]] = defaultdict(set)  # of a storage in the backing memory
        self._transferred = self._backing_peak = 0
        self._window = {
            name: _StorageRange(name, 0, tensor.bytes or 0)
            for name, tensor in self._tensors.items()
            if stream_weights or not tensor.constant
        }
        self._names: dict[str, list[str]] = {}  # of each storage that has views
        steps = [self._steps[step_id] for step_id in order]
        for view in (view for step in steps for view in step.views):
            own, whole = self._window.pop(view.output), self._window.get(view.input)
            if whole is not None:
                low = whole.low + view.offset
                self._window[view.output] = _StorageRange(whole.storage, low, low + own.high)
                self._names.setdefault(whole.storage, [whole.storage]).append(view.output)
        self._last_reader = {name: step.id for step in steps for name in step.inputs}
        self._done: set[str] = set()
        listed = (self._window.get(name) for step in steps for name in step.updates)
        self._always_written = state_of(graph) - {window.storage for window in listed if window}

    def run(self) -> Report:
        self._lay_down_sources()
        for self._now, action in enumerate(self._schedule["actions"]):  # noqa: B020
            if action["do"] == "run":
                self._run(action)
            else:
                self._transfer(action)
        self._check_the_end()
        return self._findings.report() and self._check_figures()

    def _lay_down_sources(self) -> None:
        """Each source lies where the file's `backing` says, and else where it is first loaded."""
        places = list((self._schedule.get("backing") or {}).items())
        for action in self._schedule["actions"]:
            if action["do"] == "load":
                places.append((action["tensor"], action["backing_offset"]))
        for name, offset in places:
            if (window := self._window.get(name)) and window.storage not in self._bases:
                tensor = self._tensors[window.storage]
                if tensor.source or tensor.constant:
                    self._put_in_backing(tensor.id, offset - window.low)

    def _transfer(self, action: Transfer) -> None:
        name, offset, backing = action["tensor"], action["offset"], action["backing_offset"]
        if name not in self._window:
            self._fault("Tensor", name, "is not a tensor that this graph's schedule may move")
            return
        window = self._window[name]
        self._transferred += window.high - window.low
        self._check_place(name, offset)
        if action["do"] == "store":
            self._expect(self._scratchpad, name, offset)
            self._put_in_backing(name, backing)
        else:
            self._expect(self._backing, name, backing)
            self._put(self._scratchpad, name, offset)

    def _run(self, action: StepRun) -> None:
        step, given = self._steps[action["step"]], action["offsets"]
        self._done.add(step.id)
        inputs = [name for name in step.inputs if name in self._window]
        made = [name for name in (*step.outputs, *step.scratch) if name in self._window]
        span: dict[str, Span] = {}
        for name in (*inputs, *made):
            if name not in given:
                self._fault("Missing", name, f"has no offset at step {step.id!r}")
                return
            self._check_place(name, given[name])
            span[name] = (given[name], given[name] + (self._tensors[name].bytes or 0))
        for name in given.keys() - span.keys():
            self._fault("Tensor", name, f"is not a tensor that step {step.id!r} needs here")
        for name in inputs:
            self._expect(self._scratchpad, name, given[name])
        for name in inputs:
            if name in step.updates or self._window[name].storage in self._always_written:
                storage, low, high = self._window[name]
                self._updates[storage].append((self._now, low, high))
                self._put(self._scratchpad, name, given[name])
        for view in step.views:
            if view.output in span:
                made.remove(view.output)
                if (right := given[view.input] + view.offset) != given[view.output]:
                    text = f"is a view of {view.input!r}, so it belongs at offset {right}"
                    self._fault("View", view.output, text, view.input)
        for index, name in enumerate(made):
            for other in made[:index]:
                if _meet(span[name], span[other]):
                    self._fault("Overlap", name, f"is written over {other!r}", other)
            self._make(step, name, inputs, span)

    def _make(self, step: Step, name: str, inputs: list[str], span: Mapping[str, Span]) -> None:
        """Write an output, but for the parts that lie in place: those bytes gain its name."""
        start, end = span[name]
        built = [
            span[part.input]
            for part in step.parts
            if part.output == name and part.input in span
            if span[part.input][0] == start + part.offset
        ]
        written = _without((start, end), built)
        under = [each for each in inputs if any(_meet(span[each], own) for own in written)]
        if under and not self._may_replace(step, name, under, span):
            text = f"is written over {under[0]!r}, which step {step.id!r} reads"
            self._fault("Overlap", name, text, under[0])
        parts = [run for own in built for run in self._scratchpad.read(*own)]
        copy = self._put(self._scratchpad, name, start)
        for low, high, copies in parts:
            self._scratchpad.write(low, high, (*copies, copy))

    def _may_replace(
        self, step: Step, name: str, under: list[str], span: Mapping[str, Span]
    ) -> bool:
        """Whether the step lists this, the inputs are one window, and their bytes are finished."""
        (start, end), (low, high) = span[name], span[under[0]]
        listed = [each for each in step.in_place if start == low and end <= high]
        listed += [each for each in step.overlaps if start + each.lead <= low]
        if not any(each.output == name and each.input in under for each in listed):
            return False
        if len({(span[each], self._tensors[each].strides) for each in under}) > 1:
            return False
        for each in under:
            storage, first, _ = self._window[each]
            lost = (first, first + min(end, high) - low)
            for other in self._names.get(storage, [storage]):
                unread = self._last_reader.get(other, step.id) in self._done
                if _meet(lost, self._window[other][1:]) and (
                    self._tensors[other].retain or not unread
                ):
                    return False
        return True

    def _check_the_end(self) -> None:
        stated = self._schedule.get("backing") or {}
        self._now = len(self._schedule["actions"])
        for name, window in self._window.items():
            tensor, whole = self._tensors[name], self._tensors[window.storage]
            never_moved = (whole.source or whole.constant) and window.storage not in self._bases
            if not (tensor.retain or tensor.constant) or never_moved or window.low == window.high:
                continue
            offsets = [base + window.low for base in self._bases[window.storage]]
            offsets = [stated[name]] if name in stated else offsets
            if all(self._wrong(self._backing, name, offset) for offset in offsets):
                where = f" at offset {stated[name]}" if name in stated else ""
                self._fault("Retained", name, f"must be in the backing memory{where}, but is not")

    def _check_figures(self) -> Report:
        moved, stated = self._transferred - self._unavoidable(), self._schedule
        bound, peak, faults = stated.get("lower_bound"), stated.get("backing_peak"), []
        if stated.get("moved") not in (None, moved):
            faults.append(("Moved", f"{stated['moved']} bytes moved, but its actions move {moved}"))
        if bound is not None and bound > moved:
            faults.append(("Moved", f"a bound of {bound}, but its own actions move {moved}"))
        if peak is not None and peak < self._backing_peak:
            faults.append(("Peak", f"a backing_peak of {peak}, but it needs {self._backing_peak}"))
        return Report(
            tuple(Finding(code, None, None, f"the schedule states {text}") for code, text in faults)
        )

    def _unavoidable(self) -> int:
        """One load of each source that is read, and one store of each retained byte written."""
        total = 0
        for storage, window in self._window.items():
            if window.storage != storage:
                continue
            tensor, whole = self._tensors[storage], window[1:]
            unwritten = []
            if tensor.source or tensor.constant:
                total += window.high * (storage in self._last_reader)
                unwritten = _without(whole, [each[1:] for each in self._updates.get(storage, ())])
            names = self._names.get(storage, [storage])
            if kept := [self._window[each][1:] for each in names if self._tensors[each].retain]:
                needed = _without(whole, [*unwritten, *_without(whole, kept)])
                total += sum(high - low for low, high in needed)
        return total

    def _put(self, memory: _Contents, name: str, offset: int) -> _Copy:
        storage, low, high = self._window[name]
        memory.write(
            offset, offset + high - low, (copy := _Copy(storage, offset - low, self._now),)
        )
        return copy

    def _put_in_backing(self, name: str, offset: int) -> None:
        if offset < 0:
            self._fault("Bounds", name, f"has the backing offset {offset}")
        storage, base, _ = self._put(self._backing, name, offset)
        self._bases[storage].add(base)
        self._backing_peak = max(self._backing_peak, base + self._window[name].high)

    def _check_place(self, name: str, offset: int) -> None:
        tensor = self._tensors[name]
        if not 0 <= offset <= self._capacity - (tensor.bytes or 0):
            text = (
                f"of {tensor.bytes} bytes at offset {offset} is outside the {self._capacity} bytes"
            )
            self._fault("Bounds", name, f"{text} of the scratchpad")
        if tensor.bytes and (offset % tensor.alignment or offset % self._alignment):
            multiple = math.lcm(tensor.alignment, self._alignment)
            self._fault("Alignment", name, f"is at offset {offset}, not a multiple of {multiple}")

    def _expect(self, memory: _Contents, name: str, offset: int) -> None:
        if wrong := self._wrong(memory, name, offset):
            place = "backing memory" if memory is self._backing else "scratchpad"
            self._fault("Absent", name, f"is not at offset {offset} of the {place}: {wrong}")

    def _wrong(self, memory: _Contents, name: str, offset: int) -> str | None:
        """Why the memory does not hold the tensor's present contents there, if it does not."""
        storage, low, high = self._window[name]
        base = offset - low
        for start, end, copies in memory.read(offset, base + high):
            own = [copy for copy in copies if copy.storage == storage and copy.base == base]
            if not own:
                held = f"bytes of {copies[-1].storage!r}" if copies else "nothing"
                return f"offset {start} holds {held}"
            for when, first, past in reversed(self._updates.get(storage, ())):
                if when <= own[0].since:
                    break
                if _meet((start - base, end - base), (first, past)):
                    return f"that copy is stale, as action {when} has updated the tensor"
        return None

    def _fault(self, code: str, name: str, text: str, other: str | None = None) -> None:
        count = len(self._schedule["actions"])
        when = "the start" if self._now < 0 else f"action {self._now}"
        if self._findings.room(code):
            message = f"at {'the end' if self._now == count else when}, {name!r} {text}"
            self._findings.add(code, name, message, other)
        else:
            self._findings.leave_out(code, 1)


def _meet(one: Span, other: Span) -> bool:
    return max(one[0], other[0]) < min(one[1], other[1])


def _without(whole: Span, holes: Iterable[Span]) -> list[Span]:
    """What is left of a range."""
    left, start = [], whole[0]
    for low, high in [*sorted(holes), (whole[1], whole[1])]:
        if start < low:
            left.append((start, low))
        start = max(start, high)
    return left
