"""Tracks which jobs are finished, saves them, and builds each one's row of the summary."""

from __future__ import annotations

import hashlib
import json
import stat
from collections.abc import Callable, Iterator, Sequence
from contextlib import suppress
from dataclasses import replace
from pathlib import Path
from typing import Any

from memplan import __version__
from memplan.batch.folder import ROW_KEYS, Folder, Record, file_of, sha256_of
from memplan.batch.job import LIMITS, Expectation, Job, Request
from memplan.batch.summary import Batch, BatchJob
from memplan.batch.worker import Answer
from memplan.core.errors import MemplanError
from memplan.core.limits import MAX_MODEL_BYTES
from memplan.core.units import format_size, quote
from memplan.core.verdict import Verdict
from memplan.formats import format_named, identify
from memplan.io.text import place_of
from memplan.stored_plans import read_plan
from memplan.verifying import verify

OnProgress = Callable[[BatchJob, int, int], None]

_FOUND = ("optimal", "feasible")
_FINAL = (*_FOUND, "infeasible")
_UNORDERED = ("dim", "size", "scratch")  # the order of banks and of constraints matters


class Ledger:
    def __init__(self, jobs: Sequence[Job], folder: Folder, on_progress: OnProgress | None) -> None:
        self._jobs = jobs
        self._folder = folder
        self._on_progress = on_progress
        self._rows: list[BatchJob | None] = [None] * len(jobs)
        self._done = self._reused = 0
        self._used_dims: set[str] = set()
        self._unused_dims: dict[int, tuple[str, ...]] = {}  # by job

    def resume(self, seeds: int) -> None:
        """Enter each job that an earlier run finished with the same content and options."""
        for index, job in enumerate(self._jobs):
            if (record := self._folder.finished(job.name)) is None:
                continue
            digest = ""
            with suppress(MemplanError):  # reported when the job's turn comes
                digest, _ = digest_and_size(job)
            enough = record.proof_sought or not job.settings.request.proof
            if not enough or record.fingerprint != fingerprint(job, digest, seeds):
                continue
            if record.version != __version__ and (record := self._renewed(job, record)) is None:
                continue
            self._reused += 1
            self._enter_record(index, record)

    def _renewed(self, job: Job, record: Record) -> Record | None:
        """Keep another version's result only if it still holds: a model's sizes can change."""
        format, planned = job.settings.format, record.plan_sha256 is not None
        try:
            kind, _ = identify(job.input, None if format is None else format_named(format))
            checkable = not kind.has_runtime and (planned or not kind.binary)
            if not checkable or job.settings.request.command != "solve":
                return None
            if planned:
                plan = read_plan(self._folder.path / file_of(job.name, "plans"))
                if not verify(job.input, plan, format=format):
                    return None
                record = record.model_copy(update={"banks": plan.banks})
        except MemplanError:
            return None
        record = record.model_copy(update={"version": __version__})
        self._folder.renew(job.name, record)
        return record

    def unfinished(self) -> Iterator[tuple[int, Job]]:
        return ((index, job) for index, job in enumerate(self._jobs) if self._rows[index] is None)

    def settle(self, index: int, fingerprint: str, answer: Answer, complete: bool = True) -> None:
        job, result = self._jobs[index], answer.result
        if result is None:
            if (error := answer.error) is not None:
                self._folder.clear(job.name)
                self._enter(index, _failure(job, "error", error.code, error.message))
            return
        figures = result.figures
        if not complete and figures.status not in _FOUND:
            return
        record = Record(
            fingerprint=fingerprint,
            status=figures.status,
            peak=figures.peak,
            lower_bound=figures.lower_bound,
            reason=figures.reason,
            warnings=answer.warnings,
            plan_sha256=None,
            banks=figures.banks,
            figures={key: value for key, value in figures.more.items() if value is not None},
            unused_dims=tuple(dim for dim in job.settings.options.dim if dim not in figures.dims),
            proof_sought=job.settings.request.proof,
            details={} if figures.verdict is None else figures.verdict.to_details(),
            version=__version__,
        )
        finished = complete and figures.status in _FINAL
        record = self._folder.save(job.name, record, result.files, finished=finished)
        self._enter_record(index, record, complete)

    def close(self, *, interrupted: bool) -> Batch:
        rows = [
            row
            or _failure(job, "unknown", "Interrupted", "the batch stopped before this job ended")
            for job, row in zip(self._jobs, self._rows, strict=True)
        ]
        # One model may lack a dimension, but a name that all of them lack is a slip of the pen.
        for index, names in () if interrupted else self._unused_dims.items():
            for name in sorted(set(names) - self._used_dims)[:1]:
                message = f"no input of the batch has an open dimension {quote(name)}"
                rows[index] = replace(rows[index], ok=False, code="UnknownShape", message=message)
        self._folder.summarise(rows)
        return Batch(tuple(rows), self._reused, interrupted)

    def _enter_record(self, index: int, record: Record, complete: bool = True) -> None:
        job = self._jobs[index]
        self._used_dims.update(job.settings.options.dim.keys() - record.unused_dims)
        if record.unused_dims:
            self._unused_dims[index] = record.unused_dims
        self._enter(index, _row(job, record, complete))

    def _enter(self, index: int, row: BatchJob) -> None:
        self._rows[index] = row
        self._done += 1
        if self._on_progress is not None:
            self._on_progress(row, self._done, len(self._rows))


def digest_and_size(job: Job) -> tuple[str, int]:
    """Return the SHA-256 and the size of the job's input file."""
    path, place = Path(job.input), place_of(job.input)
    try:
        status = path.stat()
        if not stat.S_ISREG(status.st_mode):
            raise MemplanError("Read", f"{place}: not a regular file")
        if status.st_size > MAX_MODEL_BYTES:
            limit = format_size(MAX_MODEL_BYTES)
            raise MemplanError("FileSize", f"{place}: the file is larger than {limit}")
        return sha256_of(path), status.st_size
    except (OSError, ValueError) as error:
        reason = getattr(error, "strerror", None) or error
        raise MemplanError("Read", f"{place}: cannot be read: {reason}") from None


def fingerprint(job: Job, digest: str, seeds: int) -> str:
    """Hash all that a result depends on. Saved folders hold it, so it may only gain new parts."""
    options = [
        (name, sorted(value.items()) if name in _UNORDERED else value)
        for name, value in sorted(job.settings.shown.items())
    ]
    kind = job.settings.format or Path(job.input).suffix
    own = [job.settings.request.own] if job.settings.request.own else []
    text = json.dumps([digest, kind.lower(), options, seeds, *own])
    return hashlib.sha256(text.encode()).hexdigest()


def _row(job: Job, record: Record, complete: bool = True) -> BatchJob:
    further: dict[str, Any] = {"plan": None, **record.figures}
    further |= {ROW_KEYS[subfolder]: file_of(job.name, subfolder) for subfolder in record.digests}
    if (verdict := Verdict.from_details(record.details)) is not None:
        further |= {"arena": verdict.arena, "arena_before": verdict.arena_before}
        further |= {"arena_bound": verdict.at_least, "verdict": verdict}
    row = BatchJob(
        job=job.name,
        input=job.input,
        options=job.settings.shown,
        status=record.status,
        peak=record.peak,
        lower_bound=record.lower_bound,
        ok=True,
        message=record.reason,
        warnings=record.warnings,
        axes=job.settings.axes,
        banks=record.banks,
        **further,
    )
    fault = _fault(row, job.expectation or Expectation(), job.settings.request)
    fault = fault if complete else ("Interrupted", "the best plan so far")
    return row if fault is None else replace(row, ok=False, code=fault[0], message=fault[1])


def _fault(row: BatchJob, expected: Expectation, request: Request) -> tuple[str, str] | None:
    """Give the code and the message of a job that does not pass."""
    verdict = row.verdict
    said = " ".join(verdict.sentences) if verdict is not None and verdict.exit_code else None
    if missed := _missed(row, expected):
        return "Expectation", ": ".join(filter(None, (missed, row.message or said)))
    too_large = row.status == "infeasible" or (verdict and verdict.status == "too_large")
    excused = request.allow_infeasible and too_large
    if excused or expected.verdict or expected.status in ("infeasible", "unknown"):
        return None
    if said and verdict and verdict.is_asked_for and row.status != "infeasible":
        return "Verdict", said
    if row.status not in _FOUND:
        return "NoPlan", row.message or "no plan and no proof within the budget"
    return None


def _missed(row: BatchJob, expected: Expectation) -> str | None:
    """Say how a row falls short of an expectation. `optimal` counts as `feasible` too."""
    if expected.status not in (None, row.status, "feasible" * (row.status == "optimal")):
        return f"expected {expected.status}, but it is {row.status}"
    verdict = "none" if row.verdict is None else row.verdict.status
    if expected.verdict not in (None, verdict):
        return f"expected the verdict {expected.verdict}, but it is {verdict}"
    for name, key in LIMITS.items():
        limit, value = getattr(expected, name), getattr(row, key)
        if limit is not None and (value is None or value > limit):
            found = "it has none" if value is None else f"it is {value:,}"
            return f"expected {quote(key)} to be at most {limit:,}, but {found}"
    return None


def _failure(job: Job, status: str, code: str, message: str) -> BatchJob:
    """Make the row of a job with no result. It passes only as a model that is expected to fail."""
    options, axes = job.settings.shown, job.settings.axes
    ok = code == "CannotRun" and (job.expectation or Expectation()).verdict == "fails"
    return BatchJob(
        job.name, job.input, options, status, None, None, None, ok, code, message, axes=axes
    )
