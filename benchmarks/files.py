"""Reading and writing large text files, beside Python's own csv and json modules.

Run as `python -m benchmarks.files`. Each figure comes from a fresh process.
"""

from __future__ import annotations

import csv
import json
import multiprocessing
import resource
import sys
import tempfile
import time
from collections.abc import Callable
from concurrent.futures import ProcessPoolExecutor
from functools import partial
from pathlib import Path

import numpy as np

from memplan.core.options import Options
from memplan.core.plan import Plan
from memplan.core.problem import Problem
from memplan.core.result import BankUse, ObjectiveValue, Result
from memplan.formats import read_input
from memplan.io.contents import input_content, plan_content
from memplan.io.output import write_whole
from memplan.stored_plans import read_plan

COUNTS = (62_000, 1_000_000)


def sample(count: int) -> tuple[Problem, Result]:
    """Random buffers, stacked one on another: no solve is timed here."""
    random = np.random.default_rng(0)
    lower, size = np.arange(count), random.integers(1, 2**20, count)
    problem = Problem.from_arrays(lower, lower + random.integers(1, 1000, count), size)
    plan = Plan.of(problem, np.zeros_like(size), np.cumsum(size) - size)
    peak = int(size.sum())
    banks = (BankUse("arena", None, peak),)
    return problem, Result("feasible", peak, 0, ObjectiveValue("spill", (peak,), (0,)), banks, plan)


def write_problem(count: int, path: Path) -> float:
    problem, _ = sample(count)
    return timed(lambda: write_whole(path, input_content(problem, path)))


def write_plan(count: int, path: Path) -> float:
    problem, result = sample(count)
    return timed(lambda: write_whole(path, plan_content(result, path, problem)))


def read_problem(_: int, path: Path) -> float:
    return timed(partial(read_input, path, Options()))


def read_placements(_: int, path: Path) -> float:
    return timed(partial(read_plan, path))


def parse_unchecked(_: int, path: Path) -> float:
    with path.open(encoding="utf-8", newline="") as stream:
        return timed(
            lambda: list(csv.reader(stream)) if path.suffix == ".csv" else json.load(stream)
        )


def timed(job: Callable[[], object]) -> float:
    start = time.process_time()
    job()
    return time.process_time() - start


def with_memory(job: Callable[[int, Path], float], count: int, path: Path) -> str:
    seconds = job(count, path)
    unit = 1 if sys.platform == "darwin" else 1024
    megabytes = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss * unit / 1e6
    return f"{seconds:.3f} s, {megabytes:.0f} MB"


def main() -> None:
    print("| buffers | file | write | read and check | standard library, parse only |")
    print("|---|---|---|---|---|")
    spawn = multiprocessing.get_context("spawn")
    with (
        tempfile.TemporaryDirectory() as folder,
        ProcessPoolExecutor(1, spawn, max_tasks_per_child=1) as pool,
    ):
        for count in COUNTS:
            for name, write, read in (
                ("problem.csv", write_problem, read_problem),
                ("problem.json", write_problem, read_problem),
                ("plan.csv", write_plan, read_placements),
                ("plan.json", write_plan, read_placements),
            ):
                cells = [
                    pool.submit(with_memory, job, count, Path(folder, name)).result()
                    for job in (write, read, parse_unchecked)
                ]
                print(f"| {count:,} | {name} | {' | '.join(cells)} |", flush=True)


if __name__ == "__main__":
    main()
