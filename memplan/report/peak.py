"""What is live at each bank's peak, and how much of the peak is waste."""

from __future__ import annotations

import math
from dataclasses import dataclass

import numpy as np

from memplan.core.problem import Ints, Pieces, Problem
from memplan.core.solvers.bounds import live_bytes
from memplan.graph.layout import Layout

NEXT_STEPS = 5


@dataclass(frozen=True)
class LiveBuffer:
    """A buffer at the step that sets the peak. `first` and `last` are inclusive."""

    id: str
    offset: int
    bytes: int  # at this step, which is less than its size if it has pieces
    first: int
    last: int
    producer: str | None = None  # in a graph, the id of the step that writes it
    readers: tuple[str, ...] = ()
    line: str | None = None  # in a recording of a program, the source line that allocated it


@dataclass(frozen=True)
class SourceLine:
    """What one line of a recorded program holds at the step that sets the peak."""

    line: str
    bytes: int
    buffers: int


@dataclass(frozen=True)
class StepLoad:
    """The bytes live in one bank at one step."""

    step: int
    step_id: str | None
    live: int


@dataclass(frozen=True)
class BankPeak:
    """One bank at the step that sets its peak: `peak` = `live` + `padding` + `holes`."""

    id: str
    capacity: int | None
    peak: int
    step: int | None = None  # None if nothing is ever live here
    step_id: str | None = None
    live: int = 0
    padding: int = 0
    holes: int = 0
    buffers: tuple[LiveBuffer, ...] = ()  # largest first
    next_steps: tuple[StepLoad, ...] = ()  # the fullest of the other steps, fullest first
    traffic: int | None = None  # its buffers' bytes x accesses, if the objective is traffic
    lines: tuple[SourceLine, ...] = ()  # largest first


def bank_peaks(layout: Layout) -> tuple[BankPeak, ...]:
    return tuple(_bank_peak(layout, bank, peak) for bank, peak in enumerate(layout.plan.peaks()))


def live_curve(layout: Layout, bank: int) -> tuple[Ints, Ints]:
    """Return the steps at which a bank's live bytes change, and the amount from each step on."""
    return live_bytes(_stored_in(layout, bank))


def source_line(problem: Problem, row: int) -> str:
    """Name the line of a recorded program that allocated a buffer."""
    lines = {} if problem.recording is None else problem.recording.lines
    return lines.get(problem.ids[row], "(before the record began, or with no stack)")


def _stored_in(layout: Layout, bank: int) -> Pieces:
    # Storages, not tensors, so that shared bytes count once.
    here = np.zeros(len(layout.storages), dtype=bool)
    here[layout.storage[layout.plan.bank == bank]] = True
    pieces = layout.storages.rectangles
    return _subset(pieces, np.flatnonzero(here[pieces.buffer]))


def _subset(pieces: Pieces, rows: Ints) -> Pieces:
    return Pieces(*(column[rows] for column in vars(pieces).values()))


def _bank_peak(layout: Layout, bank: int, peak: int) -> BankPeak:
    described = layout.problem.banks[bank]
    stored = _stored_in(layout, bank)
    if not len(stored):
        return BankPeak(described.id, described.capacity, peak, holes=peak)

    times = np.union1d(stored.lower, stored.upper)
    changes, amounts = live_bytes(stored)
    live = amounts[np.searchsorted(changes, times, side="right") - 1]
    at = _peak_time(layout, bank, peak, times, live)
    step = int(times[at])

    # Only a step that follows a birth and precedes a death can be fuller than its neighbours.
    crowded = np.flatnonzero(np.isin(times[:-1], stored.lower) & np.isin(times[1:], stored.upper))
    crowded = crowded[crowded != at]
    fullest = crowded[np.argsort(-live[crowded], kind="stable")[:NEXT_STEPS]]

    pieces = layout.problem.rectangles
    here = (
        (layout.plan.bank[pieces.buffer] == bank) & (pieces.lower <= step) & (step < pieces.upper)
    )
    taken, covered, padding = _measure_step(layout, _subset(pieces, np.flatnonzero(here)), bank)
    names = list(layout.graph.steps) if layout.graph is not None else []

    def name(step: int) -> str | None:
        return names[step] if 0 <= step < len(names) else None

    buffers = _live_buffers(layout, taken)
    return BankPeak(
        id=described.id,
        capacity=described.capacity,
        peak=peak,
        step=step,
        step_id=name(step),
        live=covered,
        padding=padding,
        holes=peak - covered - padding,
        buffers=buffers,
        lines=_source_lines(buffers),
        next_steps=tuple(
            StepLoad(time, name(time), amount)
            for time, amount in zip(times[fullest].tolist(), live[fullest].tolist(), strict=True)
        ),
    )


def _peak_time(layout: Layout, bank: int, peak: int, times: Ints, live: Ints) -> int:
    """Return the index of the fullest time at which a buffer that ends at the peak is live."""
    plan = layout.plan
    top = (plan.bank == bank) & (plan.offset + plan.size == peak) & (plan.size > 0)
    begun = np.searchsorted(np.sort(plan.lower[top]), times, side="right")
    ended = np.searchsorted(np.sort(plan.upper[top]), times, side="right")
    reached = (begun > ended) & (live > 0)
    return int(np.argmax(np.where(reached, live, -1) if reached.any() else live))


def _measure_step(layout: Layout, pieces: Pieces, bank: int) -> tuple[dict[int, int], int, int]:
    """Given the pieces of one step, return the bytes of each row, of all, and of padding."""
    bank_alignment = layout.problem.banks[bank].alignment
    base = layout.plan.offset[pieces.buffer]
    alignment = layout.problem.alignment[pieces.buffer]
    start = base + pieces.offset
    columns = np.stack([pieces.buffer, start, start + pieces.size, alignment])
    taken: dict[int, int] = {}
    ends: dict[int, int] = {}
    covered = padding = top = 0
    for row, low, high, aligned in columns[:, np.lexsort((-alignment, start))].T.tolist():
        if low > top:
            # The part of the gap that would stay if the buffer slid down as far as it may.
            padding += (low - top) % math.lcm(aligned, bank_alignment)
        covered += max(0, high - max(low, top))
        top = max(top, high)
        end = ends.get(row, 0)
        taken[row] = taken.get(row, 0) + max(0, high - max(low, end))
        ends[row] = max(end, high)
    return taken, covered, padding


def _live_buffers(layout: Layout, taken: dict[int, int]) -> tuple[LiveBuffer, ...]:
    plan = layout.plan
    producers: dict[str, str] = {}
    readers: dict[str, list[str]] = {plan.ids[row]: [] for row in taken}
    for step in () if layout.graph is None else layout.graph.steps.values():
        for name in readers.keys() & (*step.outputs, *step.scratch):
            producers[name] = step.id
        for name in readers.keys() & step.inputs:
            readers[name].append(step.id)
    return tuple(
        LiveBuffer(
            id=plan.ids[row],
            offset=int(plan.offset[row]),
            bytes=taken[row],
            first=int(plan.lower[row]),
            last=int(plan.upper[row]) - 1,
            producer=producers.get(plan.ids[row]),
            readers=tuple(readers[plan.ids[row]]),
            line=source_line(layout.problem, row) if layout.problem.recording else None,
        )
        for row in sorted(taken, key=lambda row: (-taken[row], row))
    )


def _source_lines(buffers: tuple[LiveBuffer, ...]) -> tuple[SourceLine, ...]:
    sizes: dict[str, list[int]] = {}
    for each in buffers:
        if each.line is not None:
            sizes.setdefault(each.line, []).append(each.bytes)
    lines = (SourceLine(line, sum(own), len(own)) for line, own in sizes.items())
    return tuple(sorted(lines, key=lambda each: -each.bytes))
