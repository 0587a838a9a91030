"""The RAM of `memplan compile` on a Cortex-M7, beside TFLite Micro's and TiGrIS's.

Run as `python -m benchmarks.compiling [MODEL...] [--tigris PROGRAM]`. With no models it takes
those in COMPILED.tsv of the corpus in MEMPLAN_CORPUS, or else the example. TiGrIS is the package
`tigris-ml`; install it in an environment of its own, and name its `tigris` program.
"""

from __future__ import annotations

import argparse
import csv
import json
import os
import statistics
import subprocess
import time
from pathlib import Path

import memplan
from memplan.tflite.model import read_model_file
from memplan.tflite.targets import target_named

EXAMPLE = Path(__file__).parents[1] / "models" / "doorbell.tflite"
TARGET = "cortex-m7"
HEADINGS = ["TFLite Micro", "TiGrIS", "compiled", "slowdown", "slower", "streamed", "s"]
BUDGETS = (0.75, 0.5, 0.35, 0.25, 0.12)  # for its fast memory, as shares of the stock arena


def corpus_models(corpus: Path) -> list[Path]:
    with (corpus / "COMPILED.tsv").open(encoding="utf-8") as table:
        return [corpus / row["file"] for row in csv.DictReader(table, delimiter="\t")]


def tigris_ram(program: str, path: Path, stock: int) -> int | None:
    """Return its least fast and slow memory together, and the scratch that it keeps beside them."""
    totals = []
    for share in BUDGETS:
        command = [program, "analyze", str(path), "--mem", str(int(share * stock)), "--json"]
        printed = subprocess.run(command, capture_output=True, check=False).stdout
        report = json.loads(printed or "null")
        if not report or report["model"]["unsupported_operators"] or report["fast"]["infeasible"]:
            continue
        if report["fast"]["scheduled_peak_bytes"] <= report["fast"]["budget_bytes"]:
            totals.append(report["fast"]["scheduled_peak_bytes"] + report["slow"]["peak_bytes"])
    model, build = read_model_file(path.read_bytes(), path.name), target_named(f"{TARGET}-speed")
    convolutions = (each for each in model.operators if each.name.endswith("_2D"))
    needs = (build.needs(each, model.tensors) for each in convolutions)
    scratch = max((sum(each.scratch) for each in needs if each), default=0)
    return min(totals) + scratch if totals else None


def measure(path: Path, tigris: str | None) -> tuple[float, float]:
    """Print a row, and return the shares of the arena saved by default and when slower."""
    began = time.perf_counter()
    usual = memplan.compile(path, target=TARGET)
    seconds, stock = time.perf_counter() - began, usual.arena_before
    assert stock, f"{path} does not run on TFLite Micro"
    slower, streamed = (
        memplan.compile(path, target=TARGET, max_slowdown=100, stream_input=streams).arena
        for streams in (False, True)
    )
    peer = tigris and tigris_ram(tigris, path, stock)
    cells = [path.stem, f"{stock:,}", f"{peer:,}" if peer else "", f"{usual.arena:,}"]
    cells += [f"{usual.slowdown:+.1f}%", f"{slower:,}", f"{streamed:,}", f"{seconds:.1f}"]
    print(f"| {' | '.join(cells)} |", flush=True)
    return 1 - usual.arena / stock, 1 - slower / stock


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("models", nargs="*", type=Path)
    parser.add_argument("--tigris", metavar="PROGRAM")
    arguments = parser.parse_args()
    corpus = os.environ.get("MEMPLAN_CORPUS")
    models = arguments.models or (corpus_models(Path(corpus)) if corpus else [EXAMPLE])
    print(f"| model | {' | '.join(HEADINGS)} |\n|---|{'--:|' * len(HEADINGS)}")
    savings = [measure(path, arguments.tigris) for path in models]
    usual, slower = map(statistics.median, zip(*savings, strict=True))
    print(f"\nmedian saving: {usual:.1%}, and {slower:.1%} with --max-slowdown 100")


if __name__ == "__main__":
    main()
