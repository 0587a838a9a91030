"""The public function that runs a batch."""

from __future__ import annotations

import os
from collections.abc import Callable, Iterable
from pathlib import Path
from typing import Any

from memplan.batch.discovery import find_jobs
from memplan.batch.driver import RunOptions, run_jobs
from memplan.batch.job import Batch, BatchJob, Request
from memplan.batch.plot import choose_axis, plot
from memplan.batch.scenario_toml import OPTION_FILES
from memplan.core.checked import checked
from memplan.core.errors import MemplanError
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
    max_extra_work: float | None = None,
    overlap: bool = False,
    check: bool = False,
    on_progress: Callable[[BatchJob, int, int], None] | None = None,
    **options: Any,
) -> Batch:
    """Solve files, folders and scenarios, and write plans and a summary to the folder `output`.

    `output` may also list `.svg` files, which get a picture of the peak against `axis`.
    Jobs that are finished there are not solved again. A job that fails is a row, not an exception.
    `on_progress` gets each job's row as it ends, how many have ended, and how many there are.
    `shrink`, or any of its three options, runs `memplan.shrink` on each input in place of `solve`.
    Other options are those of `solve`. Ctrl-C returns what there is, with `interrupted` set.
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
    request = checked(
        Request,
        {"proof": proof, "allow_infeasible": allow_infeasible},
        "options",
        default_code="Option",
    )
    own = {"max_extra_work": max_extra_work, "overlap": overlap or None, "check": check or None}
    if (own := {name: value for name, value in own.items() if value is not None}) or shrink:
        request = request._replace(shrink=own)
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
