"""A batch's folder: its lock, its plans, and the records from which a later run resumes."""

from __future__ import annotations

import hashlib
import json
import os
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from pathlib import Path

import filelock
from pydantic import BaseModel, ConfigDict

from memplan.batch.job import BatchJob, Job
from memplan.batch.summary import is_summary, summary_csv, summary_json
from memplan.core.errors import MemplanError
from memplan.core.fields import SCHEMA
from memplan.core.result import BankUse
from memplan.io.output import Content, check_writable, write_whole
from memplan.io.text import place_of
from memplan.stored_plans import read_plan

STATE = ".batch"
_SUFFIXES = {"plans": ".json", "proofs": ".json", "shrunk": ".tflite"}  # by subfolder
_SUMMARIES: dict[str, Callable[[Sequence[BatchJob]], Iterable[bytes]]] = {
    "summary.csv": summary_csv,
    "summary.json": summary_json,
}
OWN_ENTRIES = (*_SUFFIXES, *_SUMMARIES)
_DRAFTS = ".memplan-*.tmp"


class Record(BaseModel):
    """The saved outcome of a finished job. It is void if one of the job's files has changed."""

    model_config = ConfigDict(frozen=True, strict=True, defer_build=True)

    fingerprint: str
    status: str
    peak: int | None
    lower_bound: int
    reason: str | None
    warnings: tuple[str, ...]
    plan_sha256: str | None
    # Older folders lack the rest.
    other_sha256: dict[str, str] = {}  # by subfolder
    banks: tuple[BankUse, ...] = ()
    figures: dict[str, int | float] = {}  # further keys of the job's row
    unused_dims: tuple[str, ...] = ()
    proof_sought: bool = False


@contextmanager
def open_folder(path: Path, jobs: Sequence[Job]) -> Iterator[Folder]:
    """Create and lock the folder. The system drops the lock however this process ends."""
    _protect_inputs(path, jobs)
    _protect_strangers(path, jobs)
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


def file_of(name: str, subfolder: str) -> str:
    """The path, from the batch's folder, of a job's plan, certificate or model."""
    return f"{subfolder}/{name}{_SUFFIXES[subfolder]}"


def sha256_of(path: Path) -> str:
    with path.open("rb") as stream:
        return hashlib.file_digest(stream, "sha256").hexdigest()


class Folder:
    def __init__(self, path: Path) -> None:
        self._path = path
        self._summarised = True
        for name in _SUMMARIES:
            check_writable(path / name)
        inside = (draft for own in (*_SUFFIXES, STATE) for draft in (path / own).rglob(_DRAFTS))
        for draft in (*path.glob(_DRAFTS), *inside):  # of a run that was killed
            _remove(draft)

    def finished(self, name: str) -> Record | None:
        try:
            text = self._record(name).read_bytes()
            record = Record.model_validate_json(text)
            digests = {"plans": record.plan_sha256, **record.other_sha256}
            if json.loads(text).get("schema") != SCHEMA or any(
                digest is not None and digest != sha256_of(self._path / file_of(name, subfolder))
                for subfolder, digest in digests.items()
            ):
                return None
            if record.plan_sha256 is not None and not record.banks:
                banks = read_plan(self._path / file_of(name, "plans")).banks
                return record.model_copy(update={"banks": banks})
        except (OSError, ValueError, KeyError, MemplanError):
            return None
        return record

    def save(self, name: str, files: Mapping[str, Content]) -> dict[str, str]:
        """Replace a job's files, which are given by subfolder, and return their digests."""
        if self._summarised:  # the old summary would describe plans that are no longer there
            self._summarised = False
            for summary in _SUMMARIES:
                _remove(self._path / summary)
        _remove(self._record(name))
        for subfolder in _SUFFIXES:
            if subfolder in files:
                _write(self._path / file_of(name, subfolder), files[subfolder])
            else:
                _remove(self._path / file_of(name, subfolder))
        return {each: sha256_of(self._path / file_of(name, each)) for each in files}

    def mark_finished(self, name: str, record: Record) -> None:
        """Write the record, after the files. Until then, the next run solves the job again."""
        text = json.dumps({"schema": SCHEMA, **record.model_dump()})
        _write(self._record(name), f"{text}\n".encode())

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


def _protect_inputs(path: Path, jobs: Sequence[Job]) -> None:
    own = tuple(os.path.realpath(path / entry) + os.sep for entry in OWN_ENTRIES)
    for job in jobs:
        if "\0" not in job.input and (os.path.realpath(job.input) + os.sep).startswith(own):
            raise MemplanError(
                "Write",
                f"{place_of(job.input)}: this input is where the batch writes, and could be lost; "
                "choose another output folder",
            )


def _protect_strangers(path: Path, jobs: Sequence[Job]) -> None:
    """Refuse to replace a file that has one of the batch's names, but that no batch wrote."""
    summaries = [path / name for name in _SUMMARIES if os.path.isfile(path / name)]  # noqa: PTH113
    strangers = [each for each in summaries if not _is_summary(each)]
    if not (summaries or os.path.isdir(path / STATE)):  # noqa: PTH112 (Path raises for some names)
        used = [each for each in _SUFFIXES if os.path.isdir(path / each)]  # noqa: PTH112
        files = (path / file_of(job.name, each) for each in used for job in jobs)
        strangers = [each for each in files if os.path.lexists(each)]
    for stranger in strangers:
        raise MemplanError(
            "Write",
            f"{place_of(stranger)}: no batch wrote this file, and it would be lost; "
            "move it, or choose another output folder",
        )


def _is_summary(path: Path) -> bool:
    try:
        with path.open("rb") as stream:
            return is_summary(stream.read(100))
    except OSError as error:
        raise _unwritable(path, error) from None


def _write(path: Path, content: Content) -> None:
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
