"""The whole `memplan solve` command on a large graph, beside the same lifetimes in CSV.

Run as `python -m benchmarks.graph_command [STEPS]`. Each figure is the least of several runs.
"""

from __future__ import annotations

import json
import random
import subprocess
import sys
import tempfile
import time
from pathlib import Path
from typing import Any

import memplan

RUNS = 3
FAMILIES = {"chain": 1, "residual": 3, "tangled": 60}  # a step reads 2 of so many latest tensors


def document(steps: int, reach: int, *, in_place: bool) -> dict[str, Any]:
    """With `in_place`, every second output may overwrite its step's first input."""
    chance = random.Random(0)
    tensors: list[dict[str, Any]] = [{"id": "t0", "bytes": 1024, "source": True}]
    listed = []
    for at in range(1, steps + 1):
        first, second = (chance.randrange(max(0, at - reach), at) for _ in range(2))
        size = 64 * chance.randint(1, 64) if at % 2 else tensors[first]["bytes"]
        tensors.append({"id": f"t{at}", "bytes": size})
        step: dict[str, Any] = {"id": f"s{at}", "inputs": [f"t{first}", f"t{second}"]}
        step["outputs"] = [f"t{at}"]
        if in_place and at % 2 == 0:
            step["in_place"] = [{"output": f"t{at}", "input": f"t{first}"}]
        listed.append(step)
    tensors[-1]["retain"] = True
    return {"schema": 1, "tensors": tensors, "steps": listed}


def write_inputs(folder: Path, steps: int, reach: int) -> list[Path]:
    paths = [folder / name for name in ("lifetimes.csv", "graph.json", "in_place.json")]
    paths[1].write_text(json.dumps(document(steps, reach, in_place=False)))
    paths[2].write_text(json.dumps(document(steps, reach, in_place=True)))
    command("convert", paths[1], "-o", paths[0])
    return paths


def command(*words: object) -> float:
    start = time.perf_counter()
    line = [sys.executable, "-m", memplan.__name__, *map(str, words)]
    subprocess.run(line, check=True, capture_output=True)
    return time.perf_counter() - start


def main() -> None:
    steps = int(sys.argv[1]) if sys.argv[1:] else 100_000
    print("| graph | CSV, s | graph, s | ratio | with in-place hints, s | ratio |")
    print("|---|---:|---:|---:|---:|---:|")
    with tempfile.TemporaryDirectory() as folder:
        plan = Path(folder, "plan.json")
        for family, reach in FAMILIES.items():
            base, *others = (
                min(command("solve", path, "-o", plan) for _ in range(RUNS))
                for path in write_inputs(Path(folder), steps, reach)
            )
            cells = " | ".join(f"{each:.2f} | {each / base:.1f}" for each in others)
            print(f"| {family} | {base:.2f} | {cells} |", flush=True)


if __name__ == "__main__":
    main()
