"""A batch's folder: its lock, its plans, and the records from which a later run resumes."""

from __future__ import annotations

import hashlib
import json
import os
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path

import filelock
from pydantic import BaseModel, ConfigDict

from memplan.batch.job import BatchJob, Job
from memplan.batch.summary import summary_csv, summary_json
from memplan.core.fields import SCHEMA
from memplan.core.result import Result
from memplan.errors import MemplanError
from memplan.formats import result_chunks
from memplan.formats.output import check_writable, write_whole
from memplan.formats.text import place_of

STATE = ".batch"
_PLANS = "plans"
_SUMMARIES: dict[str, Callable[[Sequence[BatchJob]], Iterable[bytes]]] = {
    "summary.csv": summary_csv,
    "summary.json": summary_json,
}
OWN_ENTRIES = (_PLANS, *_SUMMARIES)
_DRAFTS = ".memplan-*.tmp"


class Record(BaseModel):
    """The saved outcome of a finished job. It is void if the job's plan file has changed."""

    model_config = ConfigDict(frozen=True, strict=True, defer_build=True)

    fingerprint: str
    status: str
    peak: int | None
    lower_bound: int
    reason: str | None
    warnings: tuple[str, ...]
    plan_sha256: str | None


@contextmanager
def open_folder(path: Path, jobs: Sequence[Job]) -> Iterator[Folder]:
    """Create and lock the folder. The system drops the lock however this process ends."""
    _protect_inputs(path, jobs)
    lock = filelock.FileLock(path / STATE / "lock", blocking=False)
    try:
        (path / STATE).mkdir(parents=True, exist_ok=True)
        lock.acquire()
    except filelock.Timeout:
        raise MemplanError("Locked", f"{place_of(path)}: another batch is writing here") from None
    except (OSError, ValueError) as error:
        raise _unwritable(path, error) from None
    try:
        yield Folder(path)
    finally:
        lock.release()


def plan_of(name: str) -> str:
    return f"{_PLANS}/{name}.json"


def sha256_of(path: Path) -> str:
    with path.open("rb") as stream:
        return hashlib.file_digest(stream, "sha256").hexdigest()


class Folder:
    def __init__(self, path: Path) -> None:
        self._path = path
        self._summarised = True
        for name in _SUMMARIES:
            check_writable(path / name)
        for drafts in (
            path.glob(_DRAFTS),
            (path / _PLANS).rglob(_DRAFTS),
            (path / STATE).rglob(_DRAFTS),
        ):
            for draft in drafts:  # of a run that was killed
                _remove(draft)

    def finished(self, name: str) -> Record | None:
        try:
            text = self._record(name).read_bytes()
            record = Record.model_validate_json(text)
            intact = record.plan_sha256 in (None, self._plan_sha256(name))
            known = json.loads(text).get("schema") == SCHEMA
        except (OSError, ValueError):
            return None
        return record if known and intact else None

    def save(self, name: str, result: Result | None, record: Record | None) -> None:
        """Write a job's plan, then its record. With no record, the next run solves it again."""
        if self._summarised:  # the old summary would describe plans that are no longer there
            self._summarised = False
            for summary in _SUMMARIES:
                _remove(self._path / summary)
        _remove(self._record(name))
        if result is None or result.peak is None:
            _remove(self._path / plan_of(name))
        else:
            _write(self._path / plan_of(name), result_chunks(result))
        if record is not None:
            fields = record.model_dump() | {"plan_sha256": self._plan_sha256(name)}
            _write(self._record(name), [json.dumps({"schema": SCHEMA, **fields}).encode(), b"\n"])

    def summarise(self, rows: Sequence[BatchJob]) -> None:
        for name, content in _SUMMARIES.items():
            digest = hashlib.sha256()
            for chunk in content(rows):
                digest.update(chunk)
            path = self._path / name
            if not path.is_file() or sha256_of(path) != digest.hexdigest():
                write_whole(path, content(rows))

    def _record(self, name: str) -> Path:
        return self._path / STATE / "jobs" / f"{name}.json"

    def _plan_sha256(self, name: str) -> str | None:
        plan = self._path / plan_of(name)
        return sha256_of(plan) if plan.is_file() else None


def _protect_inputs(path: Path, jobs: Sequence[Job]) -> None:
    own = tuple(os.path.realpath(path / entry) + os.sep for entry in OWN_ENTRIES)
    for job in jobs:
        if "\0" not in job.input and (os.path.realpath(job.input) + os.sep).startswith(own):
            raise MemplanError(
                "Write",
                f"{place_of(job.input)}: this input is where the batch writes, and could be lost; "
                "choose another output folder",
            )


def _write(path: Path, content: Iterable[bytes]) -> None:
    try:
        path.parent.mkdir(parents=True, exist_ok=True)
    except OSError as error:
        raise _unwritable(path.parent, error) from None
    write_whole(path, content)


def _remove(path: Path) -> None:
    try:
        path.unlink(missing_ok=True)
    except OSError as error:
        raise _unwritable(path, error) from None


def _unwritable(path: Path, error: Exception) -> MemplanError:
    reason = getattr(error, "strerror", None) or error
    return MemplanError("Write", f"{place_of(path)}: cannot be written: {reason}")
