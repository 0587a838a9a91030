"""Turns files, folders and scenarios into a list of named jobs."""

from __future__ import annotations

import os
from collections.abc import Iterable, Iterator, Sequence
from functools import cache
from pathlib import Path

from memplan.batch.files import absolute, files_in
from memplan.batch.job import Job, Request, Settings
from memplan.batch.naming import name_jobs
from memplan.batch.scenario import scenario_jobs
from memplan.batch.scenario_toml import read_scenario
from memplan.core.errors import MemplanError
from memplan.core.options import Options
from memplan.formats import INPUT_SUFFIXES
from memplan.io.text import STDIN, FilePath, place_of

_SCENARIO = ".toml"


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
    name_jobs(jobs)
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
