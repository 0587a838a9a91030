"""Turns files, folders and scenarios into jobs, each with a name that is also its files'."""

from __future__ import annotations

import hashlib
import os
import re
import unicodedata
from collections import Counter
from collections.abc import Iterable, Iterator, Sequence
from functools import cache
from itertools import count
from pathlib import Path

from memplan.batch.folder import files_in
from memplan.batch.job import Job, Request, Settings, absolute
from memplan.batch.scenario import read_scenario, scenario_jobs
from memplan.core.errors import MemplanError
from memplan.core.options import Options
from memplan.formats import INPUT_SUFFIXES
from memplan.io.text import STDIN, FilePath, place_of

_SCENARIO = ".toml"
_UNSAFE = re.compile(r'[\x00-\x1f\x7f-\x9f\ud800-\udfff<>:"/\\|?*]|^[. ]|^$')
_WHOLE_PATH = 4096  # more folders than any path has
_LONGEST_PART = 200  # bytes; file systems allow 255


def find_jobs(
    inputs: Sequence[FilePath],
    options: Options,
    format: str | None = None,
    option_files: Iterable[FilePath] = (),
    request: Request = Request(),  # noqa: B008 (it cannot change)
) -> list[Job]:
    """List the jobs. A bad scenario is refused here, but a bad input fails only its own job."""
    settings = Settings(options, format, request, {})
    plain = cache(lambda: Settings(options, format, request.checked(options, "options"), {}))
    jobs: list[Job] = []
    seen: set[str] = set()
    not_inputs = {absolute(Path(file)) for file in option_files}
    for file, depth in _files(inputs):
        if (known := absolute(file)) in seen:
            continue
        seen.add(known)
        if file.lower().endswith(_SCENARIO):
            scenario, named = read_scenario(Path(file))
            not_inputs.update(map(absolute, named))
            jobs += scenario_jobs(scenario, Path(file), settings)
        else:
            jobs.append(Job(file, plain(), depth))
    if not_inputs:
        jobs = [job for job in jobs if job.depth == 1 or absolute(job.input) not in not_inputs]
    if not jobs:
        raise MemplanError("Usage", "a batch needs at least one input")
    _name_jobs(jobs)
    return jobs


def _files(inputs: Sequence[FilePath]) -> Iterator[tuple[str, int]]:
    suffixes = (*INPUT_SUFFIXES, _SCENARIO)
    for entry in (os.fspath(each) for each in inputs):
        if entry == STDIN:
            raise MemplanError("Usage", "a batch reads files, and not standard input")
        if not os.path.isdir(entry):  # noqa: PTH112 (Path.is_dir raises for some names)
            yield entry, 1
            continue
        found = files_in(Path(entry), suffixes)
        if (first := next(found, None)) is None:
            kinds = ", ".join(suffixes)
            raise MemplanError("Read", f"{place_of(entry)}: no file in it ends in {kinds}")
        yield first
        yield from found


def _name_jobs(jobs: Sequence[Job]) -> None:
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
