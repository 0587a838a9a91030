"""memplan beside its peers: `python -m benchmarks.peers`. Linux only.

Each run has its own process, under a cap on time and memory, and each plan is verified.
MEMPLAN_CORPUS names the folder of the public problems.
"""

import argparse
import json
import os
import signal
import subprocess
import sys
import tempfile
import time
from dataclasses import dataclass, field
from pathlib import Path
from statistics import mean, median_high

import memplan
from benchmarks.suites import suites
from memplan.core.solvers.bounds import max_live
from memplan.stored_plans import prepare_with_plan

GRACE_SECONDS = 50  # beyond its time limit, before a run is killed


@dataclass
class Run:
    seconds: float
    process_seconds: float
    megabytes: float | None = None
    proved: bool = False
    peak: int | None = None
    gap: float | None = None  # in percent above max-live; None with no plan
    trace: list = field(default_factory=list)  # (seconds, gap)


def run_once(job, problem):
    plan_path = Path(job["plan"])
    plan_path.unlink(missing_ok=True)
    command = [sys.executable, "-m", "benchmarks.contender", json.dumps(job)]
    began = time.perf_counter()
    with subprocess.Popen(
        command, stdout=subprocess.PIPE, stderr=subprocess.PIPE, start_new_session=True
    ) as child:
        try:
            output, errors = child.communicate(timeout=job["seconds"] + GRACE_SECONDS)
        except subprocess.TimeoutExpired:
            output, errors = b"", b"out of time"
        finally:
            if child.poll() is None:
                os.killpg(child.pid, signal.SIGKILL)
    elapsed = time.perf_counter() - began
    if child.returncode:
        cause = errors.decode().strip().rpartition("\n")[2]
        print(f"{job['method']} failed on {Path(job['input']).name}: {cause}", file=sys.stderr)
        return Run(elapsed, elapsed)
    run = Run(process_seconds=elapsed, **json.loads(output))
    run.trace = [(at, 100 * (peak / job["bound"] - 1)) for at, peak in run.trace if peak]
    if plan_path.exists():
        # `layout` raises unless the verifier passes the plan.
        capacity = {"capacity": job["options"].get("capacity")}
        prepared, plan = prepare_with_plan(problem, plan_path, capacity)
        run.peak = sum(prepared.layout(plan).plan.peaks())
        run.gap = 100 * (run.peak / job["bound"] - 1)
    return run


def run_suite(suite, seeds, minimalloc, folder):
    """For each method, the median run on each input. Only memplan's own search takes a seed."""
    runs = {m: [] for m in suite.methods if m != "minimalloc" or minimalloc}
    for path in suite.inputs:
        problem = memplan.load(path)
        job = {
            "input": str(path),
            "plan": str(folder / f"plan{path.suffix}"),
            "seconds": suite.seconds,
            "options": suite.options,
            "bound": max_live(problem),
            "minimalloc": minimalloc,
        }
        for method, own in runs.items():
            tries = [
                run_once({**job, "method": method, "seed": seed}, problem)
                for seed in range(seeds if method == "memplan" else 1)
            ]
            own.append(median_run(tries, by_peak=not suite.options.get("fit")))
    return runs


def median_run(tries, by_peak):
    keys = [(run.peak is None, run.peak if by_peak else 0, run.seconds) for run in tries]
    return tries[keys.index(median_high(keys))]


def print_table(suite, runs):
    print(f"\n### {suite.title}\n")
    print("| input | planner | plans | proved | mean gap | worst gap |", end="")
    print(" seconds | ratio | process s | MB |")
    print("|---|---|" + "--:|" * 8)
    groups = {f"all {len(suite.inputs)}": slice(None)}
    if suite.itemised:
        groups = {path.stem: slice(i, i + 1) for i, path in enumerate(suite.inputs)}
    for name, rows in groups.items():
        own_seconds = sum(run.seconds for run in runs["memplan"][rows])
        for method, all_runs in runs.items():
            print("|", " | ".join([name, method, *cells(all_runs[rows], own_seconds)]), "|")
    pairs = zip(suite.inputs, runs["memplan"], strict=True)
    above = [f"{path.stem} {run.peak:,}" for path, run in pairs if run.gap]
    if above and not suite.options.get("fit"):
        print("\nmemplan's peaks above max-live:", "; ".join(above), flush=True)


def cells(runs, own_seconds):
    gaps = [run.gap for run in runs if run.gap is not None]
    seconds = sum(run.seconds for run in runs)
    megabytes = max(run.megabytes or 0 for run in runs)
    return [
        str(len(gaps)),
        str(sum(run.proved for run in runs)),
        *([f"{mean(gaps):.2f}%", f"{max(gaps):.2f}%"] if gaps else ["", ""]),
        f"{seconds:.3f}",
        f"{seconds / own_seconds:.1f}",
        f"{sum(run.process_seconds for run in runs):.1f}",
        f"{megabytes:.0f}" if megabytes else "",
    ]


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("suites", nargs="*", help="the names in benchmarks/suites.py; all if none")
    parser.add_argument("--minimalloc", help="the path of a MiniMalloc binary")
    parser.add_argument("--seeds", type=int, default=3)
    parser.add_argument("--plot", type=Path, help="draw gap against time into this file")
    args = parser.parse_args()
    corpus = Path(os.environ["MEMPLAN_CORPUS"]) if os.environ.get("MEMPLAN_CORPUS") else None
    if corpus is None:
        print("MEMPLAN_CORPUS is not set, so only generated problems run.", file=sys.stderr)
    plotted = {}
    with tempfile.TemporaryDirectory() as folder:
        makers = suites(corpus, Path(folder))
        if unknown := set(args.suites) - set(makers):
            parser.error(f"no suite {', '.join(unknown)}; there are {', '.join(makers)}")
        for name in args.suites or makers:
            suite = makers[name]()
            runs = run_suite(suite, args.seeds, args.minimalloc, Path(folder))
            print_table(suite, runs)
            if name in ("hard", "large", "tight"):
                plotted[suite.title] = runs
    if args.plot:
        from benchmarks.gap_plot import draw

        draw(plotted, args.plot)


if __name__ == "__main__":
    main()
