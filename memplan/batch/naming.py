"""Gives each job a short and unique name, which is also the path of its plan."""

from __future__ import annotations

import hashlib
import os
import re
import unicodedata
from collections import Counter
from collections.abc import Sequence
from itertools import count
from pathlib import Path

from memplan.batch.files import absolute
from memplan.batch.job import Job

_UNSAFE = re.compile(r'[\x00-\x1f\x7f-\x9f\ud800-\udfff<>:"/\\|?*]|^[. ]|^$')
_WHOLE_PATH = 4096  # more folders than any path has
_LONGEST_PART = 200  # bytes; file systems allow 255


def name_jobs(jobs: Sequence[Job]) -> None:
    """Name each job after its input. Names that clash gain extensions, folders or a number."""
    for job in jobs:
        job.name = _name(job, 0, suffix=False)
    for group in _clashes(jobs):
        for job, name in zip(group, _told_apart(group), strict=True):
            job.name = name
    if groups := _clashes(jobs):
        taken = {_folded(job.name) for job in jobs}
        for first, *others in groups:
            numbered = (f"{first.name}~{number}" for number in count(2))
            free = (name for name in numbered if _folded(name) not in taken)
            for job, name in zip(others, free, strict=False):
                job.name = name


def _clashes(jobs: Sequence[Job]) -> list[list[Job]]:
    uses = Counter(_folded(job.name) for job in jobs)
    groups: dict[str, list[Job]] = {}
    for job in jobs:
        if uses[name := _folded(job.name)] > 1:
            groups.setdefault(name, []).append(job)
    return list(groups.values())


def _told_apart(group: Sequence[Job]) -> list[str]:
    """Return the shortest names that are as distinct as the whole paths are."""
    distinct = len({_folded(_name(job, _WHOLE_PATH, suffix=True)) for job in group})
    ways = (
        [_name(job, level, suffix=suffix) for job in group]
        for level in range(_WHOLE_PATH + 1)
        for suffix in (False, True)
    )
    return next(names for names in ways if len(set(map(_folded, names))) >= distinct)


def _name(job: Job, level: int, *, suffix: bool) -> str:
    parts = _tail(job.input, job.depth + level, suffix=suffix)
    parts[-1] += job.variant
    if job.scenario is not None:
        parts = _tail(job.scenario, 1 + level, suffix=False) + parts
    *folders, last = map(_safe, parts)
    # A folder must not take the place of a plan.
    return "/".join([*(re.sub(r"(?i)\.(json)$", r"_\1", each) for each in folders), last])


def _tail(file: str, parts: int, *, suffix: bool) -> list[str]:
    path = Path(absolute(file))
    return [*path.parts[1:-1], path.name if suffix else path.stem][-parts:]


def _safe(part: str) -> str:
    safe = _UNSAFE.sub("_", part)
    if len(safe.encode()) <= _LONGEST_PART:
        return safe
    start = safe.encode()[: _LONGEST_PART - 9].decode(errors="ignore")
    return f"{start}~{hashlib.sha256(os.fsencode(part)).hexdigest()[:8]}"


def _folded(name: str) -> str:
    """Return the name as a file system that ignores case and the form of accents sees it."""
    return unicodedata.normalize("NFC", name).casefold()
