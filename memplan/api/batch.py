"""The public function that runs a batch."""

from __future__ import annotations

import os
from collections.abc import Callable, Iterable
from pathlib import Path
from typing import Any

from memplan import formats
from memplan.batch.discovery import find_jobs
from memplan.batch.driver import RunOptions, run_jobs
from memplan.batch.job import Batch, BatchJob
from memplan.core.checked import checked
from memplan.core.file_formats import format_named
from memplan.core.units import quote
from memplan.errors import MemplanError
from memplan.formats.scenario_toml import OPTION_FILES
from memplan.formats.text import FilePath


def run_batch(
    inputs: FilePath | Iterable[FilePath],
    output: FilePath,
    *,
    jobs: int | None = None,
    seeds: int = 1,
    scheduler: str | None = None,
    job_timeout: float | None = None,
    memory_limit: int | str | None = None,
    format: str | None = None,
    on_progress: Callable[[BatchJob, int, int], None] | None = None,
    **options: Any,
) -> Batch:
    """Solve files, folders and scenarios, and write plans and a summary to the folder `output`.

    Jobs that are finished there are not solved again. A job that fails is a row, not an exception.
    `on_progress` gets each job's row as it ends, how many have ended, and how many there are.
    Other options are those of `solve`. Ctrl-C returns what there is, with `interrupted` set.
    """
    many = isinstance(inputs, Iterable) and not isinstance(inputs, str | dict)
    paths: list[Any] = list(inputs) if many else [inputs]  # type: ignore[arg-type]
    for path in (*paths, output):
        if not isinstance(path, str | os.PathLike) or not os.fspath(path):
            raise MemplanError("Usage", f"a batch takes paths, not {quote(path)}")
    format = None if format is None else format_named(format).name
    how = {
        "jobs": jobs,
        "seeds": seeds,
        "scheduler": scheduler,
        "job_timeout": job_timeout,
        "memory_limit": memory_limit,
    }
    running = checked(RunOptions, how, "options", default_code="Option")
    named = [
        file for key in OPTION_FILES if isinstance(file := options.get(key), str | os.PathLike)
    ]
    found = find_jobs(paths, formats.read_options(**options), format, named)
    return run_jobs(found, Path(output), running, on_progress)
