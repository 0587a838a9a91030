"""The public function that runs a batch."""

from __future__ import annotations

import os
from collections.abc import Callable, Iterable
from pathlib import Path
from typing import Any, Unpack

from memplan.batch.discovery import find_jobs
from memplan.batch.driver import RunOptions, run_jobs
from memplan.batch.job import Request
from memplan.batch.plot import choose_axis, plot
from memplan.batch.scenario import OPTION_FILES
from memplan.batch.summary import Batch, BatchJob
from memplan.core.checked import checked
from memplan.core.errors import MemplanError
from memplan.core.options import SolveOptions
from memplan.core.units import quote
from memplan.formats import format_named
from memplan.io.option_files import read_options
from memplan.io.output import check_outputs, write_all
from memplan.io.text import FilePath


def run_batch(
    inputs: FilePath | Iterable[FilePath],
    output: FilePath | Iterable[FilePath],
    *,
    jobs: int | None = None,
    seeds: int = 1,
    scheduler: str | None = None,
    job_timeout: float | None = None,
    memory_limit: int | str | None = None,
    format: str | None = None,
    proof: bool = False,
    allow_infeasible: bool = False,
    axis: str | None = None,
    shrink: bool = False,
    max_slowdown: float | None = None,
    max_extra_work: float | None = None,
    overlap: bool = False,
    check: bool = False,
    schedule: bool = False,
    stream_weights: bool = False,
    on_progress: Callable[[BatchJob, int, int], None] | None = None,
    **options: Unpack[SolveOptions],
) -> Batch:
    """Solve, shrink or schedule many inputs, and write the results and a summary to a folder.

    Jobs that are finished in that folder are not run again.

    Args:
        inputs: Files, folders and `.toml` scenarios.
        output: The folder. A list may add `.svg` files, which get a picture of the sweep.
        jobs: How many jobs run at once; as many as the cores allow, unless given.
        seeds: Run each job with this many seeds, and keep the best.
        scheduler: The address of a Dask cluster to run on.
        job_timeout: The seconds after which a job is killed as hung.
        memory_limit: The resident memory past which a job is killed.
        format: What the inputs are, if their names and keys do not say.
        proof: Save a certificate for each job that is optimal or infeasible.
        allow_infeasible: A job that does not fit is no failure.
        axis: The axis of a scenario, or `input`, along which the picture runs.
        shrink: Run `shrink` in place of `solve`. Each of the next four implies it.
        max_slowdown: As for `shrink`.
        max_extra_work: As for `shrink`.
        overlap: As for `shrink`.
        check: As for `shrink`.
        schedule: Run `schedule` in place of `solve`.
        stream_weights: As for `schedule`, which it implies.
        on_progress: Gets each job's row as it ends, how many have ended, and how many there are.
        **options: Those of `solve`, for every job. The limits are each job's own.

    Returns:
        A row for each job, also for one that fails. After Ctrl-C, `interrupted` is set.

    Raises:
        MemplanError: For a bad scenario or option, a folder that is locked or holds a file that
            would be lost, or a cluster that cannot be used.
    """
    paths = _paths(inputs)
    folder, pictures = folder_and_pictures(output)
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
    request = Request(proof, allow_infeasible)
    limits = {"max_slowdown": max_slowdown, "max_extra_work": max_extra_work}
    own = limits | {"overlap": overlap or None, "check": check or None}
    if (own := {name: value for name, value in own.items() if value is not None}) or shrink:
        request = request.running("shrink", own, "options")
    if schedule or stream_weights:
        own = {"stream_weights": True} if stream_weights else {}
        request = request.running("schedule", own, "options")
    request = checked(Request, request._asdict(), "options", default_code="Option")
    found = find_jobs(paths, read_options(**options), format, named, request)
    if axis is not None and not pictures:
        raise MemplanError("Usage", "--axis chooses what a picture shows: add -o plot.svg")
    axis = choose_axis(found, axis)
    # A picture may go into the batch's folder, which need not exist yet.
    check_outputs([each for each in pictures if each.parent != folder or folder.is_dir()], paths)
    batch = run_jobs(found, folder, running, on_progress)
    if pictures and not batch.interrupted:
        write_all(dict.fromkeys(pictures, plot(found, batch.jobs, axis).encode()))
    return batch


def folder_and_pictures(output: FilePath | Iterable[FilePath]) -> tuple[Path, list[Path]]:
    """Tell the one folder among a batch's outputs from the pictures."""
    paths = list(dict.fromkeys(map(Path, _paths(output))))
    pictures = [p for p in paths if p.suffix.lower() == ".svg" and not os.path.isdir(p)]  # noqa: PTH112
    folders = [path for path in paths if path not in pictures]
    if len(folders) != 1:
        given = f", not {' and '.join(quote(str(each)) for each in folders)}" if folders else ""
        raise MemplanError(
            "Usage",
            f"a batch writes to one folder{given}, and can also draw a picture: -o out -o plot.svg",
        )
    return folders[0], pictures


def _paths(given: object) -> list[FilePath]:
    many = isinstance(given, Iterable) and not isinstance(given, str | dict)
    paths: list[Any] = list(given) if many else [given]  # type: ignore[call-overload]
    for path in paths:
        if not isinstance(path, str | os.PathLike) or not os.fspath(path):
            raise MemplanError("Usage", f"a batch takes paths, not {quote(path)}")
    return paths
