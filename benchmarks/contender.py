"""Runs one planner on one file. `benchmarks.peers` starts it, in a process of its own."""

import csv
import json
import re
import resource
import subprocess
import sys
import time
from pathlib import Path

MEMORY_CAP = 8 * 2**30


def memplan_run(job):
    import memplan

    problem, trace = memplan.load(job["input"]), []
    solver = "auto" if job["method"] == "memplan" else job["method"]
    began = time.perf_counter()
    result = memplan.solve(
        problem,
        solver=solver,
        seed=job["seed"],
        time_limit=job["seconds"],
        on_progress=lambda now: trace.append((time.perf_counter() - began, now.peak)),
        **job["options"],
    )
    if result.peak is not None:
        memplan.save(result, job["plan"], source=problem)
    proved = result.status == "optimal"
    return {"seconds": result.stats.solve_seconds, "proved": proved, "trace": trace}


def omnimalloc_run(job):
    import omnimalloc
    from omnimalloc.allocators import OmniAllocator, SupermallocAllocator

    with Path(job["input"]).open(newline="") as file:
        rows = list(csv.DictReader(file))
    buffers = [
        omnimalloc.Allocation(id=n, size=int(r["size"]), start=int(r["lower"]), end=int(r["upper"]))
        for n, r in enumerate(rows)
    ]
    allocator = OmniAllocator() if job["method"] == "omni" else SupermallocAllocator(job["seconds"])
    began = time.perf_counter()
    placed = omnimalloc.allocate(buffers, allocator)
    seconds = time.perf_counter() - began
    with Path(job["plan"]).open("w", newline="") as file:
        writer = csv.DictWriter(file, [*rows[0], "offset"])
        writer.writeheader()
        writer.writerows({**rows[each.id], "offset": each.offset} for each in placed)
    return {"seconds": seconds}


def minimalloc_run(job):
    """It bisects below a capacity. With twice max-live, it tries max-live first."""
    fit = job["options"].get("fit", False)
    capacity = job["options"]["capacity"] if fit else 2 * job["bound"]
    flags = {
        "input": job["input"],
        "output": job["plan"],
        "capacity": capacity,
        "timeout": f"{job['seconds']}s",
        "minimize_capacity": str(not fit).lower(),
    }
    command = [job["minimalloc"], *(f"--{name}={value}" for name, value in flags.items())]
    began = time.perf_counter()
    done = subprocess.run(command, capture_output=True, text=True, check=False)
    own_time = re.search(r"Elapsed time ([\d.]+)s", done.stderr)
    seconds = float(own_time[1]) if own_time else time.perf_counter() - began
    proved = not fit and done.returncode == 0 and seconds < job["seconds"]
    return {"seconds": seconds, "proved": proved, "megabytes": None}


def own_megabytes():
    """`ru_maxrss` would include what the parent held when it started this process."""
    return int(re.search(r"VmHWM:\s*(\d+)", Path("/proc/self/status").read_text())[1]) * 1024 / 1e6


if __name__ == "__main__":
    resource.setrlimit(resource.RLIMIT_AS, (MEMORY_CAP, MEMORY_CAP))
    job = json.loads(sys.argv[1])
    runners = {"omni": omnimalloc_run, "supermalloc": omnimalloc_run, "minimalloc": minimalloc_run}
    figures = runners.get(job["method"], memplan_run)(job)
    print(json.dumps({"megabytes": own_megabytes(), **figures}))
