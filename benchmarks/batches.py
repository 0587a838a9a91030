"""What a batch costs beyond its solves: time, the driver's memory, and the ceiling on a cluster."""

from __future__ import annotations

import subprocess
import sys
import tempfile
import time
from pathlib import Path
from typing import NamedTuple

import psutil

import memplan
from memplan.core.processes import cores
from tests.batch.servers import servers
from tests.batch.support import small

SINGLE_RUNS = 20
FEW, SOME, MANY = 200, 1_000, 10_000
DASK_WORKERS = 2
IMAGINED_WORKERS = 100


class Run(NamedTuple):
    seconds: float
    peak_memory: int  # of the driver alone
    driver_cpu: float
    children_cpu: float  # its pool, which on a cluster only verifies
    scheduler_cpu: float


def inputs(folder: Path, count: int) -> Path:
    """Six buffers each, so that nearly all of the time is overhead."""
    for seed in range(count):
        small(folder / f"p{seed:05}.csv", seed)
    return folder


def run(*args: object, scheduler: psutil.Process | None = None) -> Run:
    def scheduler_cpu() -> float:
        return sum(scheduler.cpu_times()[:2]) if scheduler else 0.0

    before, peak, began = scheduler_cpu(), 0, time.perf_counter()
    command = [sys.executable, "-m", "memplan", *map(str, args)]
    with subprocess.Popen(command, stdout=subprocess.DEVNULL) as process:
        driver = psutil.Process(process.pid)
        while driver.status() != psutil.STATUS_ZOMBIE:
            peak = max(peak, driver.memory_info().rss)
            time.sleep(0.01)
        seconds, cpu = time.perf_counter() - began, driver.cpu_times()
    assert process.returncode == 0
    return Run(seconds, peak, sum(cpu[:2]), sum(cpu[2:4]), scheduler_cpu() - before)


def each_job(few: Run, more: Run, count: int) -> Run:
    """The difference between two sizes, which leaves out starting."""
    return Run(*((after - before) / (count - FEW) for before, after in zip(few, more, strict=True)))


def bare_seconds(folder: Path) -> float:
    """To read, solve and verify one job in a loop in this process."""
    first, *files = sorted(folder.iterdir())
    memplan.solve(first, workers=1)
    began = time.perf_counter()
    for file in files:
        memplan.solve(file, workers=1)
    return (time.perf_counter() - began) / len(files)


def table(*rows: tuple[str, ...]) -> None:
    header, *body = rows
    for cells in (header, ("---", *["---:"] * (len(header) - 1)), *body):
        print(f"| {' | '.join(cells)} |")
    print()


def measure(root: Path) -> None:
    folders = {count: inputs(root / f"in{count}", count) for count in (FEW, SOME, MANY)}
    files = sorted(folders[FEW].iterdir())[:SINGLE_RUNS]
    singles = sum(run("solve", file, "-o", root / "plan.json").seconds for file in files)
    bare = bare_seconds(folders[FEW])
    pool = {n: run("batch", folder, "-o", root / f"pool{n}") for n, folder in folders.items()}
    resumed = run("batch", folders[MANY], "-o", root / f"pool{MANY}")
    with servers(root) as cluster:
        for _ in range(DASK_WORKERS):
            cluster.add_worker()
        cluster.wait_for(DASK_WORKERS)
        scheduler = psutil.Process(cluster.scheduler.pid)

        def on_dask(count: int, output: str) -> Run:
            args = (folders[count], "-o", root / output, "--scheduler", cluster.address)
            return run("batch", *args, scheduler=scheduler)

        on_dask(FEW, "warming")
        dask = {count: on_dask(count, f"dask{count}") for count in (FEW, SOME)}

    runs = {f"batch of {count:,}": each for count, each in pool.items()}
    runs[f"the same {MANY:,} again, all finished"] = resumed
    runs |= {f"batch of {count:,} on Dask": each for count, each in dask.items()}
    table(
        ("run", "seconds", "driver's memory, MiB"),
        (f"{SINGLE_RUNS} runs of `memplan solve`", f"{singles:.1f}", "-"),
        *((name, f"{r.seconds:.1f}", f"{r.peak_memory / 2**20:.0f}") for name, r in runs.items()),
    )
    here, there = each_job(pool[FEW], pool[MANY], MANY), each_job(dask[FEW], dask[SOME], SOME)
    table(
        ("for each job, ms", f"pool of {cores()}", f"Dask, {DASK_WORKERS} workers"),
        *(
            (name, *("-" if value is None else f"{value * 1000:.1f}" for value in values))
            for name, *values in (
                ("wall clock", here.seconds, there.seconds),
                ("the solve alone, in a loop", bare, bare),
                (
                    "overhead: wall clock x workers, less the solve",
                    here.seconds * cores() - bare,
                    there.seconds * DASK_WORKERS - bare,
                ),
                ("driver's CPU", here.driver_cpu, there.driver_cpu),
                ("scheduler's CPU", None, there.scheduler_cpu),
                ("CPU to verify on arrival", None, there.children_cpu),
            )
        ),
    )
    serial = max(there.driver_cpu, there.scheduler_cpu, there.children_cpu / cores())
    print(
        f"Estimate, not measured: the busiest part that all jobs pass through takes "
        f"{serial * 1000:.1f} ms a job, which allows about {1 / serial:.0f} jobs a second. So "
        f"{IMAGINED_WORKERS} workers stay busy if a job takes {IMAGINED_WORKERS * serial:.1f} s or "
        "more. This leaves out the network, and larger plans take longer to verify and save."
    )


def main() -> None:
    with tempfile.TemporaryDirectory() as root:
        measure(Path(root))


if __name__ == "__main__":
    main()
