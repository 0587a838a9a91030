"""`memplan batch`."""

from __future__ import annotations

import sys
from collections import Counter
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from memplan.cli import console, options
from memplan.cli.interrupts import watch_interrupts

if TYPE_CHECKING:
    from memplan.batch.summary import Batch, BatchJob

EXAMPLES = [
    "memplan batch dumps/ -o out --time-limit 5",
    "memplan batch scenarios/kv_cache.toml -o out -o plot.svg",
    "memplan batch models/*.tflite -o out --target cortex-m7 --proof",
    "memplan batch scenarios/spilling.toml -o out -o moved.svg",
    "memplan batch hard.csv -o out --seeds 16 --scheduler tcp://127.0.0.1:8786",
]
_MOST_ROWS = 50
_ASIDES = {"Expectation": " (not as expected)", "Verdict": " (see below)"}


@options.shared(options.BUDGET, options.SHAPING)
def command(
    inputs: Annotated[
        list[str], typer.Argument(metavar="INPUT...", help="Files, folders and .toml scenarios.")
    ],
    flags: options.Flags,
    outputs: Annotated[
        list[str],
        typer.Option(
            "-o",
            "--output",
            metavar="DIR",
            help="The folder for the plans and the summary. Add -o plot.svg for a picture.",
        ),
    ],
    axis: Annotated[
        str | None,
        typer.Option(metavar="NAME", help="The axis of a scenario that the picture runs along."),
    ] = None,
    allow_infeasible: Annotated[
        bool, typer.Option("--allow-infeasible", help="A job that cannot fit is no failure.")
    ] = False,
    proof: Annotated[
        bool, typer.Option("--proof", help="Save a checked certificate for each proved job.")
    ] = False,
    shrink: Annotated[
        bool, typer.Option("--shrink", help="Run `memplan shrink` on each model, and not `solve`.")
    ] = False,
    max_slowdown: Annotated[
        float | None,
        typer.Option(metavar="PERCENT", help="Shrink with at most this many more instructions."),
    ] = None,
    max_extra_work: Annotated[
        float | None,
        typer.Option(metavar="PERCENT", help="Shrink with at most this much more work."),
    ] = None,
    overlap: Annotated[
        bool, typer.Option("--overlap", help="Shrink, and let outputs overlap their inputs.")
    ] = False,
    check: Annotated[
        bool, typer.Option("--check", help="Shrink, and compare outputs in the interpreter.")
    ] = False,
    schedule: Annotated[
        bool, typer.Option("--schedule", help="Run `memplan schedule` on each graph.")
    ] = False,
    stream_weights: Annotated[
        bool, typer.Option("--stream-weights", help="Schedule, and load the constants too.")
    ] = False,
    jobs: Annotated[
        int | None,
        typer.Option(
            metavar="N", help="How many jobs run at once. Unless given, one for each core."
        ),
    ] = None,
    seeds: Annotated[
        int, typer.Option(metavar="N", help="Solve each job with N seeds, and keep the best.")
    ] = 1,
    scheduler: Annotated[
        str | None, typer.Option(metavar="ADDRESS", help="Run on this Dask cluster.")
    ] = None,
    job_timeout: Annotated[
        float | None,
        typer.Option(metavar="SECONDS", help="Kill a job as hung after this long."),
    ] = None,
    memory_limit: Annotated[
        str | None,
        typer.Option(metavar="SIZE", help="Kill a job that takes more memory than this."),
    ] = None,
    format: options.Format = None,
    as_json: options.Json = False,
) -> None:
    """Solve many inputs, here or on a cluster.

    The same command again solves only what is missing, failed or changed. Each job has one
    thread unless --workers is given. Exits 1 if a job fails, has no plan, does not run on its
    target or misses what its scenario expects; 3 if the only faults are arenas that have no size
    or depend on the chip; 2 on a bad scenario; and 130 on Ctrl-C.
    """
    from memplan.batch.running import folder_and_pictures, run_batch
    from memplan.batch.summary import summary_json

    with watch_interrupts(), _progress_bar() as on_progress:
        batch = run_batch(
            inputs,
            outputs,
            axis=axis,
            allow_infeasible=allow_infeasible,
            proof=proof,
            shrink=shrink,
            max_slowdown=max_slowdown,
            max_extra_work=max_extra_work,
            overlap=overlap,
            check=check,
            schedule=schedule,
            stream_weights=stream_weights,
            jobs=jobs,
            seeds=seeds,
            scheduler=scheduler,
            job_timeout=job_timeout,
            memory_limit=memory_limit,
            format=format,
            on_progress=on_progress,
            **flags,
        )
    if as_json:
        for chunk in summary_json(batch.jobs):
            console.write(chunk)
    else:
        _show(batch, *folder_and_pictures(outputs))
    codes = {
        job.verdict.exit_code if job.verdict and job.code == "Verdict" else console.FAILED
        for job in batch.jobs
        if not job.ok
    }
    console.finish(console.INTERRUPTED if batch.interrupted else min(codes, default=console.OK))


@contextmanager
def _progress_bar() -> Iterator[Callable[[BatchJob, int, int], None] | None]:
    if not sys.stderr.isatty():
        yield None
        return
    from rich import progress

    failed = 0
    with progress.Progress(
        progress.BarColumn(),
        progress.MofNCompleteColumn(),
        progress.TimeElapsedColumn(),
        progress.TextColumn("{task.description}"),
        console=console.rich_console(sys.stderr),
        transient=True,
        redirect_stdout=False,
    ) as bar:
        task = bar.add_task("", total=None)

        def advance(job: BatchJob, done: int, total: int) -> None:
            nonlocal failed
            failed += not job.ok
            bar.update(task, completed=done, total=total, description=f"{failed:,} failed")

        yield advance


def _show(batch: Batch, output: Path, pictures: list[Path]) -> None:
    """Print a table of the jobs. If there are too many, it shows those that failed."""
    from memplan.report.escape import one_line

    jobs = [job for job in batch.jobs if job.code != "Interrupted" or job.status != "unknown"]
    total = len(batch.jobs)
    failed = [job for job in jobs if not job.ok and job.code != "Interrupted"]
    shown = jobs if len(jobs) <= _MOST_ROWS else failed[:_MOST_ROWS] or jobs[:10]
    columns = {"peak": "peak", "bound": "lower_bound"}
    if any(job.extra_work is not None for job in shown):
        columns = {"arena before": "arena_before", "arena": "arena", "slowdown": "slowdown"}
        columns["extra work"] = "extra_work"
    elif any(job.moved is not None for job in shown):
        columns = {"moved": "moved", "bound": "lower_bound"}
        columns["furthest next use"] = "furthest_next_use"
    elif any(job.verdict and job.verdict.is_asked_for for job in shown):
        columns["arena"] = "arena"
    rows = []
    for job in shown:
        status = job.status + _ASIDES.get(job.code or "", "")
        values = [getattr(job, key) for key in columns.values()]
        values = [f"{value:.1f}%" if isinstance(value, float) else value for value in values]
        rows.append((job.job, status, *values))
    if shown:
        console.table(("job", "status", *columns), rows, left=2)
    if len(shown) < len(jobs):
        console.say(f"and {len(jobs) - len(shown):,} more")
    for job in shown:
        if job.verdict is not None and job.code != "Verdict":
            console.say(one_line(f"{job.job}: {' '.join(job.verdict.sentences)}"))
    for job in [job for job in jobs if job.warnings][:_MOST_ROWS]:
        console.warn(f"{job.job}: {'; '.join(job.warnings)}")
    for job in failed[:_MOST_ROWS]:
        console.tell(f"failed: {job.job}: {job.code}: {job.message}")
    if batch.interrupted:
        console.tell("interrupted: the same command resumes the batch")
    statuses = Counter(job.status for job in jobs).most_common()
    statuses += [("unfinished", total - len(jobs))] if len(jobs) < total else []
    facts = [", ".join(f"{count:,} {status}" for status, count in statuses)]
    facts += [f"{len(failed):,} failed"] if failed else []
    facts += [f"{count:,} certified"] if (count := sum(bool(job.proof) for job in jobs)) else []
    facts += [f"{batch.reused:,} from an earlier run"] if batch.reused else []
    console.say(f"\n{total:,} job{'s' * (total != 1)}: {'; '.join(facts)}")
    console.say(f"wrote {output / 'summary.json'} and {output / 'summary.csv'}")
    for picture in () if batch.interrupted else pictures:
        console.say(f"wrote {picture}")
