"""A row for each job, and the files that list them, which hold no time or host."""

from __future__ import annotations

import csv
import io
import json
import re
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, field, fields
from typing import Any

from memplan.core.fields import SCHEMA
from memplan.core.result import BankUse
from memplan.core.verdict import Verdict
from memplan.io.json_writer import document_chunks
from memplan.io.spreadsheet import guard


@dataclass(frozen=True, slots=True)
class BatchJob:
    """One row of a batch's summary. Its paths, but for `input`, start at the batch's folder.

    Attributes:
        job: The job's name, which its files have too.
        input: The path of its input.
        options: Those that differ from the defaults.
        status: That of the command's result, or `error`.
        peak: The sum of the banks' peaks, if there is a plan.
        lower_bound: A bound on `peak` or, for a schedule, on `moved`.
        plan: The plan's file.
        ok: Whether the job passed. Unless a scenario says otherwise, that takes a plan, and a
            model that runs on the target and within the capacity that were given.
        code: Why it did not pass: the code of a bad input, or `NoPlan`, `Verdict`, `Expectation`,
            `Crash`, `Timeout`, `Memory`, `Changed`, `InvalidPlan`, `InvalidProof` or `Interrupted`.
        message: The same in words, or why the job is infeasible.
        warnings: What the command would have warned of.
        axes: The job's value on each axis of its scenario.
        banks: Each bank's id, capacity and peak.
        arena: The whole arena that is enough for a model, if there is such a size.
        arena_before: That of the model as it was given.
        arena_bound: The least that it needs, if it has no such size.
        proof: The certificate's file.
        model: The file of the model that `shrink` made.
        extra_work: The multiply-adds that `shrink` added, in percent.
        slowdown: The instructions that it added, in percent.
        verdict: Whether a model runs on its target, with all that must be said about that.
        schedule: The schedule's file.
        moved: The bytes that the schedule loads and stores.
        furthest_next_use: The bytes that evicting by furthest next use moves.
    """

    job: str
    input: str
    options: Mapping[str, Any]
    status: str
    peak: int | None
    lower_bound: int | None
    plan: str | None
    ok: bool
    code: str | None = None
    message: str | None = None
    warnings: tuple[str, ...] = ()
    axes: Mapping[str, Any] = field(default_factory=dict)
    banks: tuple[BankUse, ...] = ()
    arena: int | None = None
    arena_before: int | None = None
    arena_bound: int | None = None
    proof: str | None = None
    model: str | None = None
    extra_work: float | None = None
    slowdown: float | None = None
    verdict: Verdict | None = None
    schedule: str | None = None
    moved: int | None = None
    furthest_next_use: int | None = None


@dataclass(frozen=True)
class Batch:
    """The outcome of a batch. `reused` counts the jobs that an earlier run had finished."""

    jobs: tuple[BatchJob, ...]
    reused: int = 0
    interrupted: bool = False

    @property
    def ok(self) -> bool:
        return not self.interrupted and all(job.ok for job in self.jobs)

    def __bool__(self) -> bool:
        return self.ok

    def __repr__(self) -> str:
        return f"<Batch: {len(self.jobs)} jobs, {sum(not job.ok for job in self.jobs)} failed>"


_KEYS = tuple(each.name for each in fields(BatchJob))
_ALWAYS = _KEYS[: _KEYS.index("axes")]  # programs may rely on these columns and their places
_IF_ANY = _KEYS[_KEYS.index("banks") + 1 :]
# A spreadsheet may have saved the CSV again, with a byte-order mark, quotes or semicolons.
_OWN_START = re.compile(
    rb'(\xef\xbb\xbf)?("?job"?\W"?input"?\W"?options|\{\s*"schema":\s*\d+,\s*"jobs":)'
)


def is_summary(start: bytes) -> bool:
    """Tell from a file's first bytes whether a batch wrote it."""
    return _OWN_START.match(start) is not None


def summary_json(rows: Sequence[BatchJob]) -> Iterator[bytes]:
    def line(row: BatchJob) -> list[str]:
        banks = [{"id": b.id, "capacity": b.capacity, "peak": b.peak} for b in row.banks]
        verdict = row.verdict and {**row.verdict.to_json(), "sentences": row.verdict.sentences}
        cells = {key: getattr(row, key) for key in _KEYS}
        return [json.dumps(cells | {"banks": banks, "verdict": verdict})]

    return document_chunks({"schema": SCHEMA, "jobs": map(line, rows)})


def summary_csv(rows: Sequence[BatchJob]) -> Iterator[bytes]:
    """After the usual columns come each axis, each bank's peak, and those that some job has."""
    axes = dict.fromkeys(axis for row in rows for axis in row.axes)
    banks = dict.fromkeys(bank.id for row in rows for bank in row.banks)
    more = [key for key in _IF_ANY if any(getattr(row, key) is not None for row in rows)]
    peak_names = [f"peak_{bank}" for bank in banks]
    axis_names = [f"axis_{axis}" if axis in (*_KEYS, *peak_names) else axis for axis in axes]
    yield _line([*_ALWAYS, *axis_names, *peak_names, *more])
    for row in rows:
        peaks = {bank.id: bank.peak for bank in row.banks}
        yield _line(
            [
                *(getattr(row, key) for key in _ALWAYS),
                *map(row.axes.get, axes),
                *map(peaks.get, banks),
                *(getattr(row, key) for key in more),
            ]
        )


def _cell(value: Any) -> str:
    if isinstance(value, Verdict):
        value = f"{value.status}: {' '.join(value.sentences)}"
    if isinstance(value, tuple):
        value = "; ".join(value)
    if isinstance(value, str):
        return guard(value)
    return "" if value is None else json.dumps(value, ensure_ascii=False)


def _line(values: Sequence[Any]) -> bytes:
    text = io.StringIO()
    csv.writer(text).writerow(map(_cell, values))
    return text.getvalue().encode(errors="backslashreplace")
