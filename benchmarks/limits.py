"""How long each command and output takes under `--time-limit 2`, beside a plain solve.

Run as `python -m benchmarks.limits [INPUT...]`. None should take more than twice as long as the
plain solve, or than 6 s where that is more; a figure past that is starred. With no inputs, it
takes a planted problem of each kind, a graph of 100,000 steps, and two from `MEMPLAN_CORPUS`.
"""

import math
import os
import subprocess
import sys
import tempfile
import time
from pathlib import Path

import memplan
from benchmarks.graphs import build

LIMIT = ("--time-limit", "2")
LEAST_ALLOWED = 6.0
PLANTED = Path(__file__).parents[1] / "tests" / "cases" / "planted"


def commands(source, folder):
    plan = folder / "plan.json"
    return {
        "solve": ("solve", source),
        "-o json, h, svg": (
            "solve",
            source,
            "-o",
            plan,
            "-o",
            folder / "plan.h",
            "-o",
            folder / "plan.svg",
        ),
        "-o html": ("solve", source, "-o", folder / "report.html"),
        "export html": ("export", source, plan, "-o", folder / "report.html"),
        "explain": ("explain", source),
        "compare": ("compare", source),
    }


def seconds(arguments):
    """Time a whole command, from the start of its process."""
    if arguments[0] == "export" and not arguments[2].exists():
        return math.nan  # the solve found no plan to export
    start = time.perf_counter()
    ran = subprocess.run([sys.executable, "-m", "memplan", *arguments, *LIMIT], capture_output=True)
    if ran.returncode not in (0, 1, 3):
        raise SystemExit(ran.stderr.decode())
    return time.perf_counter() - start


def default_inputs(folder):
    inputs = [PLANTED / "aligned_50.json", PLANTED / "banks_101.json"]
    if corpus := os.environ.get("MEMPLAN_CORPUS"):
        inputs += [Path(corpus, "hard", "A.1048576.csv"), Path(corpus, "large", "Y_1.csv")]
    graph = folder / "100000_steps.json"
    memplan.save(build(100_000), graph)
    return [*inputs, graph]


def main():
    with tempfile.TemporaryDirectory() as name:
        folder = Path(name)
        headers = [f"{header}, s" for header in commands(None, folder)]
        print("| input |", " | ".join(headers), "| allowed, s |")
        print("|---|" + "---:|" * (len(headers) + 1))
        for source in [Path(each) for each in sys.argv[1:]] or default_inputs(folder):
            (folder / "plan.json").unlink(missing_ok=True)
            times = [seconds(arguments) for arguments in commands(source, folder).values()]
            allowed = max(2 * times[0], LEAST_ALLOWED)
            cells = [f"{each:.1f}" + "*" * (each > allowed) for each in times]
            print(f"| {source.name} |", " | ".join(cells), f"| {allowed:.1f} |", flush=True)


if __name__ == "__main__":
    main()
