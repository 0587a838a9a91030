"""Turns the rows of a batch into the lines of a picture of a figure against one axis."""

from __future__ import annotations

from collections import Counter
from collections.abc import Iterable, Sequence

from memplan.batch.job import Job, label_of
from memplan.batch.summary import BatchJob
from memplan.core.checked import suggestion
from memplan.core.errors import MemplanError
from memplan.core.units import quote
from memplan.report.sweep import Point, SweepPanel, sweep_chart

_INPUT = "input"


def choose_axis(jobs: Sequence[Job], wanted: str | None) -> str:
    """Check the axis that is asked for, or else take the longest, and one of numbers if any."""
    values: dict[str, set[object]] = {}
    for settings in dict.fromkeys(job.settings for job in jobs):
        for axis, value in settings.axes.items():
            values.setdefault(axis, set()).add(value)
    if wanted is None:
        ranks = {axis: (len(own) > 1, _are_numbers(own), len(own)) for axis, own in values.items()}
        return max(ranks, key=ranks.__getitem__, default=_INPUT)
    if wanted not in (known := [*values, _INPUT]):
        hint = suggestion(str(wanted), known) or f"; the axes are {', '.join(known)}"
        raise MemplanError("Option", f"--axis: no scenario sweeps {quote(wanted)}{hint}")
    return wanted


def plot(jobs: Sequence[Job], rows: Sequence[BatchJob], axis: str) -> str:
    """Draw a line for each combination of the other axes, in all and for each bank."""
    shown = [(job, row) for job, row in zip(jobs, rows, strict=True) if axis in (_INPUT, *row.axes)]
    facts = [_facts(job) for job, _ in shown]
    seen = Counter(key for key, _ in {pair for each in facts for pair in each.items()})
    varying = {key for key, count in seen.items() if count > 1 or any(key not in f for f in facts)}
    numeric = axis != _INPUT and _are_numbers(row.axes[axis] for _, row in shown)
    ran = [(job, row) for job, row in shown if row.status != "error"]
    whole_arena = all(row.verdict is not None and row.verdict.is_asked_for for _, row in ran)
    moved = bool(ran) and all(job.settings.request.command == "schedule" for job, _ in ran)
    total = SweepPanel("bytes moved" if moved else "arena" if whole_arena and ran else "peak")
    measure = total.title
    banks: dict[str, SweepPanel] = {}
    for (_, row), own in zip(shown, facts, strict=True):
        x = row.axes[axis] if numeric else own[axis]
        line = ", ".join(
            text if key in ("scenario", _INPUT) else f"{key}={text}"
            for key, text in own.items()
            if key in varying and key != axis
        )
        total.add(line or "memplan" * moved, _total(row, x, measure))
        if moved:
            evictor = ", ".join(filter(None, (line, "furthest next use")))
            total.add(evictor, Point(x, row.furthest_next_use, None, job=f"{row.job}, {evictor}"))
        for bank in row.banks:
            panel = banks.setdefault(bank.id, SweepPanel(f"peak in {bank.id}"))
            panel.add(line, Point(x, bank.peak, bank.capacity, job=row.job))
    if all(len(row.banks) <= 1 for _, row in shown):
        return sweep_chart(measure, axis, [total])
    total.title = "peak of all banks together"
    return sweep_chart(measure, axis, [total, *banks.values()])


def _facts(job: Job) -> dict[str, str]:
    """What sets a job apart: its scenario, its input and its place on each axis."""
    scenario, _, name = job.name.partition("/") if job.scenario else ("", "", job.name)
    axes = {axis: label_of(value) for axis, value in job.settings.axes.items()}
    name = name.removesuffix(job.variant)
    return ({"scenario": scenario} if scenario else {}) | {_INPUT: name} | axes


def _total(row: BatchJob, x: float | str, measure: str) -> Point:
    if measure == "bytes moved":
        return Point(x, row.moved, None, 0, row.job)
    if measure == "arena" and row.verdict is not None:
        capacity = None if row.verdict.banks else row.verdict.capacity
        fits = row.verdict.status == "runs"
        return Point(
            x, row.arena if fits else None, capacity, row.arena or row.arena_bound, row.job
        )
    capacities = [bank.capacity for bank in row.banks if bank.capacity is not None]
    capacity = sum(capacities) if row.banks and len(capacities) == len(row.banks) else None
    return Point(x, row.peak, capacity, row.lower_bound, row.job)


def _are_numbers(values: Iterable[object]) -> bool:
    return all(type(value) in (int, float) for value in values)
