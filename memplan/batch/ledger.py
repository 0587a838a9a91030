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

from memplan.batch.folder import Folder, Record, file_of, sha256_of
from memplan.batch.job import Batch, BatchJob, Expectation, Job
from memplan.batch.task import Answer
from memplan.core.errors import MemplanError
from memplan.core.limits import MAX_MODEL_BYTES
from memplan.core.units import format_size, quote
from memplan.io.json_writer import result_chunks
from memplan.io.output import Content
from memplan.io.text import place_of
from memplan.proofs.certificate_json import certificate_chunks

OnProgress = Callable[[BatchJob, int, int], None]

_FINAL = ("optimal", "feasible", "infeasible")
_FIGURES = {
    "arena": "arena_after",
    "arena_before": "arena_before",
    "arena_bound": "arena_needed",
    "extra_work": "extra_work",
}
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
            if enough and record.fingerprint == fingerprint(job, digest, seeds):
                self._reused += 1
                self._enter_record(index, record)

    def unfinished(self) -> Iterator[tuple[int, Job]]:
        return ((index, job) for index, job in enumerate(self._jobs) if self._rows[index] is None)

    def settle(self, index: int, fingerprint: str, answer: Answer, complete: bool = True) -> None:
        job, result = self._jobs[index], answer.result
        if result is None:
            if (error := answer.error) is not None:
                self._folder.save(job.name, {})
                self._enter(index, _failure(job, "error", error.code, error.message))
            return
        if not complete and result.peak is None:
            return
        files: dict[str, Content] = {} if result.peak is None else {"plans": result_chunks(result)}
        if answer.model is not None:
            files = {"shrunk": answer.model}
        if result.proof is not None:
            files["proofs"] = certificate_chunks(result.proof)
        digests = self._folder.save(job.name, files)
        arenas = result.details.get("tflite_micro", {})
        record = Record(
            fingerprint=fingerprint,
            status=result.status,
            peak=result.peak,
            lower_bound=result.lower_bound,
            reason=result.reason,
            warnings=answer.warnings,
            plan_sha256=digests.pop("plans", None),
            other_sha256=digests,
            banks=result.banks,
            figures={
                key: arenas[name] for key, name in _FIGURES.items() if arenas.get(name) is not None
            },
            unused_dims=tuple(
                d for d in job.settings.options.dim if d not in result.options.get("dim", ())
            ),
            proof_sought=job.settings.request.proof,
        )
        if complete and record.status in _FINAL:
            self._folder.mark_finished(job.name, record)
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
    shrink = [] if job.settings.request.shrink is None else [job.settings.request.shrink]
    text = json.dumps([digest, kind.lower(), options, seeds, *shrink])
    return hashlib.sha256(text.encode()).hexdigest()


def _row(job: Job, record: Record, complete: bool = True) -> BatchJob:
    expected = job.expectation or Expectation()
    code, message = None, record.reason
    request = job.settings.request
    allowed = request.allow_infeasible and (record.status == "infeasible" or request.shrink)
    further: dict[str, Any] = dict(record.figures)
    for key, subfolder in (("proof", "proofs"), ("model", "shrunk")):
        if subfolder in record.other_sha256:
            further[key] = file_of(job.name, subfolder)
    if not complete:
        code, message = "Interrupted", "the best plan so far"
    elif missed := expected.missed(record.status, record.peak):
        code, message = "Expectation", missed + (f": {message}" if message else "")
    elif record.peak is None and expected.status is None and not allowed:
        code, message = "NoPlan", message or "no plan and no proof within the budget"
    return BatchJob(
        job=job.name,
        input=job.input,
        options=job.settings.shown,
        status=record.status,
        peak=record.peak,
        lower_bound=record.lower_bound,
        plan=None if record.plan_sha256 is None else file_of(job.name, "plans"),
        ok=code is None,
        code=code,
        message=message,
        warnings=record.warnings,
        axes=job.settings.axes,
        banks=record.banks,
        **further,
    )


def _failure(job: Job, status: str, code: str, message: str) -> BatchJob:
    options, axes = job.settings.shown, job.settings.axes
    return BatchJob(
        job.name, job.input, options, status, None, None, None, False, code, message, axes=axes
    )
