"""Checking a plan by running its graph: every read must find what was written.

Nothing here knows which aliases the planner chose. It sees only where each tensor is.
"""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from typing import NamedTuple

from memplan.core.plan import Plan
from memplan.core.result import Finding, Report
from memplan.core.verifier.findings import Findings
from memplan.graph.items import GraphData, Step
from memplan.graph.verifier.apart import surely_apart, surely_legal

_BANK_SPAN = 1 << 64  # the banks are laid end to end, this far apart
_MANY_STEPS = 1000  # set by hand; playing fewer takes no time, so needs no quick way
_START = -1  # the time at which sources are written

Window = tuple[int, int]


class _Write(NamedTuple):
    time: int
    tensor: str


class _Memory:
    """The latest write to each address. Only `windows` and the gaps between them are told apart."""

    def __init__(self, windows: Sequence[Window]) -> None:
        self._edges = sorted({edge for window in windows for edge in window})
        self._cell = {edge: index for index, edge in enumerate(self._edges)}
        self._begins_run = bytearray(len(self._edges) + 1)
        self._begins_run[0] = 1
        self._writes: list[_Write | None] = [None] * len(self._begins_run)

    def write(self, window: Window, write: _Write) -> None:
        low, high = self._cell[window[0]], self._cell[window[1]]
        begins = self._begins_run
        self._writes[high] = self._writes[begins.rfind(1, 0, high + 1)]
        begins[low:high] = bytes(high - low)
        begins[low] = begins[high] = 1
        self._writes[low] = write

    def since(self, window: Window, time: int) -> list[tuple[_Write, Window]]:
        """What was written into `window` at `time` or later, and where."""
        low, high = self._cell[window[0]], self._cell[window[1]]
        found = []
        run = self._begins_run.rfind(1, 0, low + 1)
        while low < high:
            end = self._begins_run.find(1, low + 1, high)
            end = high if end < 0 else end
            write = self._writes[run]
            if write is not None and write.time >= time:
                found.append((write, (self._edges[low], self._edges[end])))
            low = run = end
        return found


def check_order(graph: GraphData, order: Sequence[str]) -> Report:
    """Whether `order` runs each step once, and after all that it waits for."""
    if len(order) >= _MANY_STEPS and surely_legal(graph, order):
        return Report()
    findings = Findings()

    def fault(step_id: str, text: str, other: str | None = None) -> None:
        _add(findings, "Order", step_id, f"step {step_id!r} {text}", other)

    maker = {name: step.id for step in graph.steps.values() for name in step.outputs}
    listed = set(order)
    done: set[str] = set()
    for step_id in order:
        step = graph.steps.get(step_id)
        if step is None:
            fault(step_id, "is in the plan's order, but not in the graph")
        elif step_id in done:
            fault(step_id, "is in the plan's order more than once")
        else:
            for name in step.inputs:
                if name in maker and maker[name] in listed and maker[name] not in done:
                    fault(step_id, f"reads {name!r} before step {maker[name]!r} makes it", name)
            for other in step.after:
                if other in listed and other not in done:
                    fault(step_id, f"must run after step {other!r}", other)
        done.add(step_id)
    for step_id in graph.steps:
        if step_id not in listed:
            fault(step_id, "is missing from the plan's order")
    return findings.report()


def play(graph: GraphData, plan: Plan, order: Sequence[str]) -> Report:
    """Run a sized graph in a legal order. Tensors that the plan does not place are left out."""
    if len(order) >= _MANY_STEPS and surely_apart(graph, plan, order):
        return Report()
    findings = Findings()
    try:
        _Player(graph, plan, order, findings).run()
    except _Enough:
        cut = Finding("Truncated", None, None, "any further Overlap findings are not listed")
        return Report((*findings.report().findings, cut))
    return findings.report()


class _Enough(Exception):
    """Stops the play once the report is full: counting every overlap would take quadratic time."""


class _Player:
    def __init__(
        self, graph: GraphData, plan: Plan, order: Sequence[str], findings: Findings
    ) -> None:
        self._tensors = graph.tensors
        self._steps = [graph.steps[step_id] for step_id in order]
        self._bank_ids = plan.bank_ids
        self._findings = findings
        self._named: set[frozenset[str]] = set()
        self._window: dict[str, Window] = {}
        for name, bank, offset in zip(
            plan.ids, plan.bank.tolist(), plan.offset.tolist(), strict=True
        ):
            if name in graph.tensors and offset >= 0:
                start = bank * _BANK_SPAN + offset
                self._window.setdefault(name, (start, start + (graph.tensors[name].bytes or 0)))
        self._memory = _Memory(list(self._window.values()))
        self._born: dict[str, int] = {}  # for the tensors that are live
        self._last_read = {
            name: time for time, step in enumerate(self._steps) for name in step.inputs
        }

    def run(self) -> None:
        sources = [each.id for each in self._tensors.values() if each.source or each.constant]
        for name in sources:
            if name in self._window:
                self._write(name, self._window[name], _START)
                self._born[name] = _START
        unread = [name for name in sources if name not in self._last_read]
        for time, step in enumerate(self._steps):
            self._run_step(step, time, () if time else unread)
        for name in list(self._born):
            self._check(name)

    def _run_step(self, step: Step, time: int, unread: Sequence[str]) -> None:
        """Write the step's outputs, then check each tensor that is needed for the last time."""
        views = self._check_views(step)
        made = [name for name in (*step.outputs, *step.scratch) if name in self._window]
        for name in made:
            self._born[name] = time
            if name not in views:
                for window in self._not_built_already(step, name):
                    self._write(name, window, time, step)
        for name in (*step.inputs, *made, *unread):
            if name in self._born and self._ends(name, time):
                self._check(name, step)
                del self._born[name]

    def _ends(self, name: str, time: int) -> bool:
        tensor = self._tensors[name]
        return self._last_read.get(name, time) == time and not (tensor.retain or tensor.constant)

    def _check_views(self, step: Step) -> set[str]:
        for view in step.views:
            output, source = self._window.get(view.output), self._window.get(view.input)
            if output and source and output[0] != source[0] + view.offset:
                message = (
                    f"{view.output!r} is a view of {view.input!r}, so it belongs at "
                    f"{self._place(source[0] + view.offset)}, not at {self._place(output[0])}"
                )
                _add(self._findings, "View", view.output, message, view.input)
                del self._window[view.output]
        return {view.output for view in step.views}

    def _not_built_already(self, step: Step, name: str) -> Iterator[Window]:
        """The windows that a step writes for an output: all but the parts that lie in place."""
        start, end = self._window[name]
        built = [
            window
            for part in step.parts
            if part.output == name
            and (window := self._window.get(part.input))
            and window[0] == start + part.offset
            and window[0] < window[1]
        ]
        for low, high in sorted(built):
            yield start, low
            start = high
        yield start, end

    def _write(self, name: str, window: Window, time: int, step: Step | None = None) -> None:
        if window[0] >= window[1]:
            return
        for write, where in self._memory.since(window, time):
            self._overlap(write.tensor, _Write(time, name), where)
        if step is not None and (step.in_place or step.overlaps):
            # The write would hide an earlier one that spoilt the input which it replaces.
            for source in step.inputs:
                if source in self._born and self._replaces(step, name, source):
                    self._check(source, step)
        self._memory.write(window, _Write(time, name))

    def _check(self, name: str, step: Step | None = None) -> None:
        """Report each write into a tensor since it was made, but those that `step` may make."""
        born = self._born[name]
        for write, where in self._memory.since(self._window[name], born):
            if write.tensor == name or (
                step is not None
                and born < write.time
                and self._steps[write.time] is step
                and self._replaces(step, write.tensor, name)
            ):
                continue
            self._overlap(name, write, where)

    def _replaces(self, step: Step, output: str, name: str) -> bool:
        """Whether `output` may lie on `name` as it does, through any name for that window.

        If a second window held any of the bytes written, the step would read its own results there.
        """
        start, end = self._window[output]
        low, high = self._window[name]
        allowed = [each for each in step.in_place if start == low and end <= high]
        allowed += [each for each in step.overlaps if start + each.lead <= low]
        listed = {self._seen_as(each.input) for each in allowed if each.output == output}
        if self._seen_as(name) not in listed:
            return False
        written = list(self._not_built_already(step, output))
        held = {
            self._seen_as(source)
            for source in step.inputs
            if (window := self._window.get(source))
            and any(max(window[0], first) < min(window[1], past) for first, past in written)
        }
        return held == {self._seen_as(name)}

    def _seen_as(self, name: str) -> tuple[Window | None, tuple[int, ...] | None]:
        return self._window.get(name), self._tensors[name].strides

    def _overlap(self, name: str, write: _Write, where: Window) -> None:
        pair = frozenset((name, write.tensor))
        if pair in self._named:
            return
        if not self._findings.room("Overlap"):
            raise _Enough
        self._named.add(pair)
        bank, low = divmod(where[0], _BANK_SPAN)
        time = max(write.time, 0)
        step = f" ({self._steps[time].id!r})" if self._steps else ""
        message = (
            f"{write.tensor!r} overwrites bytes {low} to {low + where[1] - where[0] - 1} of bank "
            f"{self._bank_ids[bank]!r} at step {time}{step}, while {name!r} still needs them"
        )
        self._findings.add("Overlap", name, message, write.tensor)

    def _place(self, address: int) -> str:
        bank, offset = divmod(address, _BANK_SPAN)
        return f"offset {offset} of bank {self._bank_ids[bank]!r}"


def _add(findings: Findings, code: str, item: str, message: str, other: str | None) -> None:
    if findings.room(code):
        findings.add(code, item, message, other)
    else:
        findings.leave_out(code, 1)
