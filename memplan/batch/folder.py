"""A batch's folder: its lock, its jobs' files, and the records from which a later run resumes.

A batch replaces a file only if it has that file's digest, so it never loses a user's work.
"""

from __future__ import annotations

import hashlib
import itertools
import json
import os
import warnings
from collections.abc import Callable, Collection, Iterable, Iterator, Sequence
from contextlib import contextmanager, suppress
from functools import cached_property, partial
from pathlib import Path
from typing import Any, NoReturn

import filelock
from pydantic import BaseModel, ConfigDict

from memplan.batch.commands import Files
from memplan.batch.job import Job
from memplan.batch.summary import BatchJob, is_summary, summary_csv, summary_json
from memplan.core.errors import MemplanError, MemplanWarning
from memplan.core.fields import SCHEMA
from memplan.core.result import BankUse
from memplan.formats import MODEL_SUFFIXES
from memplan.io.output import Content, check_writable, write_whole
from memplan.io.text import place_of

ROW_KEYS = {"plans": "plan", "proofs": "proof", "shrunk": "model", "schedules": "schedule"}
"""The subfolders for the jobs' files, each with the key that names such a file in a row."""

_STATE = ".batch"
_SUMMARIES: dict[str, Callable[[Sequence[BatchJob]], Iterable[bytes]]] = {
    "summary.csv": summary_csv,
    "summary.json": summary_json,
}
_OWN_ENTRIES = (*ROW_KEYS, *_SUMMARIES)
_DRAFTS = ".memplan-*.tmp"


class Record(BaseModel):
    """The saved outcome of a job. It is void if one of the job's files has changed."""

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
    details: dict[str, Any] = {}  # a model's verdict, as a plan holds it
    version: str | None = None  # of memplan

    @property
    def digests(self) -> dict[str, str]:
        """The SHA-256 of each of the job's files, by subfolder."""
        return ({"plans": self.plan_sha256} if self.plan_sha256 else {}) | self.other_sha256


@contextmanager
def open_folder(path: Path, jobs: Sequence[Job]) -> Iterator[Folder]:
    """Create and lock the folder. The system drops the lock however this process ends."""
    folder = Folder(path)
    lock = filelock.FileLock(path / _STATE / "lock", blocking=False)
    _protect_inputs(path, jobs)
    with _writing(path):
        used = (path / _STATE).is_dir()
        if not used:  # so that a folder of the user's is refused without a trace
            folder.refuse_strangers(jobs)
        (path / _STATE).mkdir(parents=True, exist_ok=True)
        try:
            lock.acquire()
        except filelock.Timeout:
            message = f"{place_of(path)}: another batch is writing here"
            raise MemplanError("Locked", message) from None
    try:
        with _writing(path):
            if used:
                folder.refuse_strangers(jobs)
            for name in _SUMMARIES:
                check_writable(path / name)
            inside = (each for own in (*ROW_KEYS, _STATE) for each in (path / own).rglob(_DRAFTS))
            for draft in (*path.glob(_DRAFTS), *inside):  # of a run that was killed
                draft.unlink()
        yield folder
    finally:
        lock.release()


def file_of(name: str, subfolder: str) -> str:
    """The path, from the batch's folder, of one of a job's files."""
    return f"{subfolder}/{name}{MODEL_SUFFIXES[0] if subfolder == 'shrunk' else '.json'}"


def sha256_of(path: Path) -> str:
    with path.open("rb") as stream:
        return hashlib.file_digest(stream, "sha256").hexdigest()


class Folder:
    def __init__(self, path: Path) -> None:
        self.path = path
        self._summarised = True

    def refuse_strangers(self, jobs: Sequence[Job]) -> None:
        """Refuse to start if a file that is the user's has one of the batch's names."""
        for path in (self.path / name for name in _SUMMARIES):
            if path.is_file():
                with path.open("rb") as stream:
                    if not is_summary(stream.read(100)):
                        _refuse(path, "no batch wrote this file")
        _ = self._listed  # read before the summary goes
        if any((self.path / subfolder).is_dir() for subfolder in ROW_KEYS):
            for job in jobs:
                self._old_files(job.name)

    def finished(self, name: str) -> Record | None:
        record = _read_record(self._record(name))
        with suppress(OSError):
            if record is not None and all(
                digest == sha256_of(self.path / file_of(name, subfolder))
                for subfolder, digest in record.digests.items()
            ):
                return record
        return None

    def save(self, name: str, record: Record, files: Files, *, finished: bool) -> Record:
        """Replace a job's files, and return its record with their digests.

        The record is written first, under another name, so that a kill leaves no file unclaimed.
        """
        digests = {subfolder: _digest(content()) for subfolder, content in files.items()}
        self.clear(name, digests.values())
        update = {"plan_sha256": digests.pop("plans", None), "other_sha256": digests}
        record, claim = record.model_copy(update=update), self._record(name, finished=False)
        _write(claim, _record_bytes(record))
        for subfolder, content in files.items():
            _write(self.path / file_of(name, subfolder), content())
        if finished:
            with _writing(claim):
                claim.replace(self._record(name))
        return record

    def renew(self, name: str, record: Record) -> None:
        """Write a finished job's record again."""
        _write(self._record(name), _record_bytes(record))

    def clear(self, name: str, coming: Collection[str] = ()) -> None:
        """Remove a job's files and records. `coming` has the digests of its new files."""
        with _writing(self.path):
            old = self._old_files(name)
            if self._summarised:  # the old summary would describe plans that are no longer there
                self._summarised = False
                for summary in _SUMMARIES:
                    self._clear_summary(summary)
            for path, certain in old.items():
                path.unlink() if certain or sha256_of(path) in coming else _set_aside(path)
            for finished in (True, False):
                self._record(name, finished=finished).unlink(missing_ok=True)

    def summarise(self, rows: Sequence[BatchJob]) -> None:
        for name, make in _SUMMARIES.items():
            path, content = self.path / name, partial(make, rows)
            digest = _digest(content())
            with _writing(path):
                if not (path.is_file() and sha256_of(path) == digest):
                    self._clear_summary(name)
                    _write(self._summary_digest(name), digest.encode())
                    _write(path, content())

    def _clear_summary(self, name: str) -> None:
        path, noted = self.path / name, self._summary_digest(name)
        if path.is_file() and noted.is_file() and noted.read_bytes() != sha256_of(path).encode():
            _set_aside(path)
        path.unlink(missing_ok=True)

    def _old_files(self, name: str) -> dict[Path, bool]:
        """Map a job's present files to whether each is surely as a batch wrote it.

        The others are damaged, or have lost their record. Any further file is the user's.
        """
        paths = {each: self.path / file_of(name, each) for each in ROW_KEYS}
        present = {each: path for each, path in paths.items() if os.path.lexists(path)}
        if not present:
            return {}
        record = _read_record(self._record(name, finished=False)) or _read_record(
            self._record(name)
        )
        digests, found = {} if record is None else record.digests, {}
        for subfolder, path in present.items():
            listed = record is None and file_of(name, subfolder) in self._listed
            if not (path.is_file() and (listed or subfolder in digests)):
                _refuse(path, "no batch wrote this file")
            found[path] = not listed and digests[subfolder] == sha256_of(path)
            if not (listed or found[path] or _is_damaged(path)):
                _refuse(path, "this file has been changed since a batch wrote it")
        return found

    @cached_property
    def _listed(self) -> set[str]:
        """The files that the last summary names. It outlasts a copy that skips hidden files."""
        with suppress(OSError, ValueError, LookupError, TypeError, AttributeError):
            rows = json.loads((self.path / "summary.json").read_bytes())["jobs"]
            return {row.get(key) for row in rows for key in ROW_KEYS.values()}
        return set()

    def _record(self, name: str, *, finished: bool = True) -> Path:
        return self.path / _STATE / "jobs" / f"{name}.{'json' if finished else 'part'}"

    def _summary_digest(self, name: str) -> Path:
        return self.path / _STATE / f"{name}.sha256"


def files_in(folder: Path, suffixes: Collection[str]) -> Iterator[tuple[str, int]]:
    """Yield each file's path, and how many of its last parts reach up to the folder's name.

    Hidden files, and whatever a batch wrote, are left out.
    """
    for root, folders, files in os.walk(folder, onerror=_unreadable):
        skipped = _OWN_ENTRIES if _STATE in folders else ()
        folders[:] = sorted(name for name in folders if name[0] != "." and name not in skipped)
        here = Path(root)
        depth = len(here.relative_to(folder).parts) + 2
        for name in sorted(files):
            if name[0] != "." and name not in skipped and Path(name).suffix.lower() in suffixes:
                yield str(here / name), depth


def _unreadable(error: OSError) -> NoReturn:
    raise MemplanError("Read", f"{place_of(error.filename)}: cannot be read: {error.strerror}")


def _protect_inputs(path: Path, jobs: Sequence[Job]) -> None:
    own = tuple(os.path.realpath(path / entry) + os.sep for entry in _OWN_ENTRIES)
    for job in jobs:
        if "\0" not in job.input and (os.path.realpath(job.input) + os.sep).startswith(own):
            raise MemplanError(
                "Write",
                f"{place_of(job.input)}: this input is where the batch writes, and could be lost; "
                "choose another output folder",
            )


def _refuse(path: Path, why: str) -> NoReturn:
    advice = "move it, or choose another output folder"
    raise MemplanError("Write", f"{place_of(path)}: {why}, and it would be lost; {advice}")


def _is_damaged(path: Path) -> bool:
    """Tell a JSON file that is no longer one of memplan's from one that someone has edited."""
    try:
        return path.suffix == ".json" and "schema" not in json.loads(path.read_bytes())
    except (ValueError, TypeError, RecursionError):
        return True


def _set_aside(path: Path) -> None:
    names = (path.with_name(f"{path.name}.kept{number}") for number in itertools.count(1))
    kept = path.rename(next(each for each in names if not os.path.lexists(each)))
    message = f"{place_of(path)} may not be as a batch wrote it, so it is kept as {kept.name}"
    warnings.warn(message, MemplanWarning, stacklevel=2)


def _read_record(path: Path) -> Record | None:
    with suppress(OSError, ValueError):
        record = Record.model_validate_json(text := path.read_bytes())
        return record if json.loads(text).get("schema") == SCHEMA else None
    return None


def _record_bytes(record: Record) -> bytes:
    return f"{json.dumps({'schema': SCHEMA, **record.model_dump()})}\n".encode()


def _digest(content: Content) -> str:
    digest = hashlib.sha256()
    for chunk in [content] if isinstance(content, bytes) else content:
        digest.update(chunk)
    return digest.hexdigest()


def _write(path: Path, content: Content) -> None:
    with _writing(path.parent):
        path.parent.mkdir(parents=True, exist_ok=True)
    write_whole(path, content)


@contextmanager
def _writing(path: Path) -> Iterator[None]:
    try:
        yield
    except MemplanError:
        raise
    except (OSError, ValueError) as error:
        reason = getattr(error, "strerror", None) or error
        raise MemplanError("Write", f"{place_of(path)}: cannot be written: {reason}") from None
