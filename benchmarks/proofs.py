"""How many claims get a certificate, how large those are, and their cost beside the solve's.

Times are CPU seconds on one thread. `MEMPLAN_CORPUS` adds the public problems and models.
"""

from __future__ import annotations

import argparse
import os
import random
import time
import warnings
from collections.abc import Iterable, Iterator
from itertools import count, islice
from pathlib import Path
from typing import Any

import memplan
from memplan.core.options import parse_options
from memplan.graph.planning.prepared import Prepared
from memplan.graph.planning.solving import solve_prepared
from memplan.proofs.certificate_json import certificate_chunks
from memplan.proofs.proving import check_proof, with_proof
from tests.oracle import random_problem

Job = tuple[Any, dict[str, Any]]
BUFFERS = 15
BUDGET = {"workers": 1, "work_limit": 10_000}  # about the default 10 s, whatever the load


def small(number: int) -> Iterator[Job]:
    for seed in range(number):
        yield random_problem(seed), {"objective": ("spill", "total", "traffic")[seed % 3]}


def tight(chance: random.Random) -> list[dict[str, int]]:
    """Buffers that fill every step to the same height, which often no plan can reach."""
    steps, height = chance.randint(5, 8), chance.randint(8, 24)
    load, rows = [0] * steps, []
    for step in range(steps):
        while load[step] < height:
            size = chance.randint(1, height - load[step])
            span = range(step, min(steps, step + chance.randint(1, 4)))
            rows.append({"bytes": size, "first": step, "last": span[-1]})
            for each in span:
                load[each] += size
    return [row | {"bytes": row["bytes"] * 2**20 + chance.randrange(64)} for row in rows]


def aligned(chance: random.Random) -> list[dict[str, int]]:
    steps, rows = chance.choice([1, 2, 4, 6, 8, 12]), []
    for _ in range(BUFFERS):
        first = chance.randrange(steps)
        last = min(steps - 1, first + chance.randrange(1 + steps // 2))
        size, alignment = chance.randint(1, 1000), chance.choice([1, 1, 4, 8, 16, 64])
        rows.append({"bytes": size, "first": first, "last": last, "alignment": alignment})
    return rows


def above_max_live(make: Any, number: int) -> Iterator[Job]:
    """Yield each problem as it is, and with a capacity that is one byte too small."""

    def candidates() -> Iterator[tuple[dict[str, Any], int]]:
        for seed in count():
            rows = make(random.Random(seed))
            if not BUFFERS - 3 <= len(rows) <= BUFFERS:
                continue
            live = max(
                sum(row["bytes"] for row in rows if row["first"] <= each["first"] <= row["last"])
                for each in rows
            )
            document = {"buffers": [{"id": f"b{at}", **row} for at, row in enumerate(rows)]}
            if memplan.solve(document, capacity=live, workers=1, work_limit=50).peak is None:
                yield document, memplan.solve(document, **BUDGET).peak

    for document, peak in islice(candidates(), number):
        yield document, {}
        yield document, {"capacity": peak - 1}


def row(title: str, jobs: Iterable[Job]) -> str:
    claims = certified = lines = size = 0
    solving = proving = checking = slowest = 0.0
    for source, options in jobs:
        prepared = Prepared(memplan.load(source), parse_options(**BUDGET, **options))
        began = time.process_time()
        result = solve_prepared(prepared)
        solved = time.process_time()
        result = with_proof(prepared, result)
        proved = time.process_time()
        claims += 1
        solving, proving = solving + solved - began, proving + proved - solved
        slowest = max(slowest, proved - solved)
        if result.proof is not None:
            value = result.objective.value or None
            certified += check_proof(prepared, result.proof, value).valid
            checking += time.process_time() - proved
            lines = max(lines, len(result.proof["proof"]))
            size = max(size, sum(map(len, certificate_chunks(result.proof))))
    times = " | ".join(f"{seconds:.2f}" for seconds in (solving, proving, slowest, checking))
    return f"| {title} | {certified:,} of {claims:,} | {lines:,} | {size / 1000:,.1f} | {times} |"


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--small", type=int, default=1000, help="how many random small problems")
    parser.add_argument("--hard", type=int, default=10, help="how many of each harder kind")
    args = parser.parse_args()
    warnings.simplefilter("ignore", memplan.MemplanWarning)
    suites = {
        "random small problems": small(args.small),
        "tight, 12 to 15 buffers, above max-live": above_max_live(tight, args.hard),
        "mixed alignments, 15 buffers, above max-live": above_max_live(aligned, args.hard),
    }
    if corpus := os.environ.get("MEMPLAN_CORPUS"):
        problems = [*Path(corpus).glob("hard/*.csv"), *Path(corpus).glob("large/*.csv")]
        models = [path for path in Path(corpus).glob("tflite*/*.tflite") if "vela" not in path.name]
        suites["public problems"] = ((path, {}) for path in sorted(problems))
        suites["public models, with and without `--in-place`"] = (
            (path, {"in_place": flag}) for path in sorted(models) for flag in (False, True)
        )
    print(
        "| inputs | certified | most lines | most kB | solve, s | prove, s | slowest | check, s |"
    )
    print("|---|---:|---:|---:|---:|---:|---:|---:|")
    for title, jobs in suites.items():
        print(row(title, jobs), flush=True)


if __name__ == "__main__":
    main()
