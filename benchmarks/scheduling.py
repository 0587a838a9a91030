"""The bytes that `memplan schedule` moves, beside evictors and one joint CP-SAT model.

Run as `python -m benchmarks.scheduling`. It runs the whole command on a generated training step of
100,000 steps, then takes the rows of `spill/EXPECTED.tsv` in MEMPLAN_CORPUS.
`--sweep N` tries N capacities for each graph instead, from one step's need up to max-live.
"""

from __future__ import annotations

import argparse
import csv
import json
import os
import statistics
import subprocess
import sys
import tempfile
import time
from pathlib import Path

import memplan
from memplan.core.budget import Budget
from memplan.core.options import Options
from memplan.scheduling.evictor import Evictor
from memplan.scheduling.joint import JointModel
from memplan.scheduling.relaxation import SpillGaps
from memplan.scheduling.scheduling import workload_of
from memplan.scheduling.spilling import Spilling
from memplan.scheduling.terms import read_terms

MOST_STEPS_JOINT = 1300  # a larger joint model takes gigabytes


def training_step(steps: int, tokens: int = 512, width: int = 256) -> dict:
    """A transformer's forward and backward pass, with layers added until it has so many steps."""
    tensors: list[dict] = []
    operations: list[dict] = []
    tape = []  # each operator's output, its inputs, and what the gradient of each input reads
    row, scores = 4 * tokens * width, 4 * tokens * tokens

    def tensor(size: int, **flags: bool) -> int:
        tensors.append({"id": f"t{len(tensors)}", "bytes": size, **flags})
        return len(tensors) - 1

    def run(inputs: list[int], size: int) -> int:
        names = [f"t{each}" for each in inputs]
        output = tensor(size)
        operations.append({"id": f"s{len(operations)}", "inputs": names, "outputs": [f"t{output}"]})
        return output

    def forward(size: int, reads: dict[int, list[int] | None]) -> int:
        """A gradient that reads None is the output's own, as for a sum."""
        tape.append((output := run(list(reads), size), reads))
        return output

    def product(one: int, other: int, size: int) -> int:
        return forward(size, {one: [other], other: [one]})

    def linear(x: int, wide: int, high: int) -> int:
        y = product(x, tensor(4 * wide * high, source=True), 4 * tokens * high)
        return forward(4 * tokens * high, {y: None, tensor(4 * high, source=True): []})

    def norm(x: int) -> int:
        scale = tensor(4 * width, source=True)
        return forward(row, {x: [x, scale], scale: [x]})

    x = tensor(row, source=True)
    while len(operations) < steps * 22 / 56:  # a layer has 22 steps forward and 34 backward
        normed = norm(x)
        query, key, value = (linear(normed, width, width) for _ in range(3))
        weights = product(query, key, scores)
        mixed = product(forward(scores, {weights: [len(tensors)]}), value, row)
        x = forward(row, {x: None, linear(mixed, width, width): None})
        hidden = linear(norm(x), width, 4 * width)
        hidden = forward(4 * row, {hidden: [hidden]})
        x = forward(row, {x: None, linear(hidden, 4 * width, width): None})
        x = forward(row, {x: []})
        x = forward(row, {x: [x]})
    gradient = {x: run([x], row)}
    for output, reads in reversed(tape):
        for name, saved in reads.items():
            size = tensors[name]["bytes"]
            own = gradient[output] if saved is None else run([gradient[output], *saved], size)
            gradient[name] = run([gradient[name], own], size) if name in gradient else own
    for name, own in gradient.items():
        if tensors[name].get("source"):
            tensors[own]["retain"] = True
    return {"schema": 1, "tensors": tensors, "steps": operations}


class FirstFit(Evictor):
    def hole(self, use):
        fitting = (
            start + padding
            for size, start in self.blocks.holes
            if (padding := (use.residue - start) % use.modulus) + use.size <= size
        )
        return min(fitting, default=None)


class LeastRecent(Evictor):
    def urgency(self, gap):
        return self.uses.gaps[gap].before


class Largest(Evictor):
    def urgency(self, gap):
        return -self.uses.gaps[gap].size


EVICTORS = {
    "furthest, first fit": FirstFit,
    "least recent": LeastRecent,
    "largest": Largest,
}


def spilling_of(source, capacity: int) -> Spilling:
    workload = workload_of(read_terms(source, Options(capacity=capacity), None, False))
    return Spilling(workload, range(len(workload.flow.step_ids)), Options())


def capacity_range(source) -> tuple[int, int]:
    """The most bytes that one step needs, and the least capacity at which nothing must move."""
    spilling = spilling_of(source, 2**50)
    needs = spilling.aliases.needs
    return int(needs.max()), int(SpillGaps.of(spilling.uses, -needs, {}).excess().max())


def joint(spilling: Spilling, seconds: float) -> str:
    uses = spilling.uses
    if len(uses.order) > MOST_STEPS_JOINT or not seconds:
        return "not run"
    budget = Budget(seconds, None)
    found, _, proved = JointModel(uses, spilling.aliases, range(len(uses.order))).solve(budget, 0)
    return "nothing" if found is None else f"{uses.moved(found.reloaded):,}" + " proved" * proved


def compare(rows: list[tuple[Path, int]], joint_seconds: float) -> None:
    headings = ["capacity", "bound", "memplan", "status", "s", "furthest", *EVICTORS, "joint model"]
    print(f"| graph | {' | '.join(headings)} |\n|---{'|--:' * len(headings)}|")
    ratios, proved = [], 0
    for path, capacity in rows:
        result = memplan.schedule(path, capacity=capacity)
        spilling = spilling_of(path, capacity)
        runs = [
            kind(spilling.uses, spilling.aliases, spilling.layout) for kind in EVICTORS.values()
        ]
        evicted = [result.furthest_next_use]
        evicted += [spilling.uses.moved(each.run().reloaded) for each in runs]
        cells = [f"{each:,}" for each in (capacity, result.lower_bound, result.moved)]
        cells += [result.status, f"{result.stats.solve_seconds:.2f}"]
        cells += [*(f"{each:,}" for each in evicted), joint(spilling, joint_seconds)]
        print(f"| {path.stem} | {' | '.join(cells)} |", flush=True)
        proved += result.status == "optimal"
        ratios += [min(evicted) / result.moved] if result.moved else []
    print(
        f"\n{proved} of {len(rows)} are proved optimal. Where any bytes must move, the best evictor"
        f" moves {statistics.median(ratios):.2f} times as many at the median, and"
        f" {max(ratios):.1f} times at worst.\n"
    )


def whole_command(steps: int, shares: list[float]) -> None:
    """Time the command as a user runs it: reading, searching, verifying and writing."""
    graph = training_step(steps)
    least, most = capacity_range(graph)
    print(
        "| steps | capacity | bound | memplan | status | furthest | s | MB |\n" + "|--:" * 8 + "|"
    )
    with tempfile.TemporaryDirectory() as folder:
        source, output = Path(folder, "graph.json"), Path(folder, "schedule.json")
        source.write_text(json.dumps(graph), encoding="utf-8")
        for capacity in (least + int((most - least) * share) for share in shares):
            words = ["schedule", source, "--capacity", str(capacity), "-o", output]
            began = time.perf_counter()
            child = subprocess.Popen(
                [sys.executable, "-m", "memplan", *words], stdout=subprocess.DEVNULL
            )
            _, code, usage = os.wait4(child.pid, 0)
            seconds, file = time.perf_counter() - began, json.loads(output.read_bytes())
            assert code == 0
            print(
                f"| {len(graph['steps']):,} | {capacity:,} | {file['lower_bound']:,} |"
                f" {file['moved']:,} | {file['status']} | {file['furthest_next_use']:,} |"
                f" {seconds:.1f} | {usage.ru_maxrss // 1000} |",
                flush=True,
            )


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--sweep", type=int, metavar="N")
    parser.add_argument("--joint-seconds", type=float, default=5)
    parser.add_argument("--steps", type=int, default=100_000)
    arguments = parser.parse_args()
    if arguments.steps:  # first, as a child's peak memory counts what its parent held
        whole_command(arguments.steps, [0, 0.5])
        print()
    if corpus := os.environ.get("MEMPLAN_CORPUS"):
        folder = Path(corpus, "spill")
        with (folder / "EXPECTED.tsv").open(encoding="utf-8") as table:
            listed = csv.DictReader(table, delimiter="\t")
            rows = [(folder / row["file"], int(row["capacity"])) for row in listed]
        if count := arguments.sweep:
            ranges = {path: capacity_range(path) for path in dict(rows)}
            rows = [
                (path, capacity)
                for path, (least, most) in ranges.items()
                for capacity in sorted(
                    {least + (most - least) * at // count for at in range(count)}
                )
            ]
        compare(rows, arguments.joint_seconds)


if __name__ == "__main__":
    main()
