"""What `memplan shrink` saves on real models, and what that costs.

Run as `python -m benchmarks.shrinking [MODEL...]`. With no models it takes those of the public
corpus in MEMPLAN_CORPUS whose arenas were measured, or else the example. Each new model is run
beside the old one in the `tflite-micro` interpreter.
"""

from __future__ import annotations

import argparse
import csv
import os
import statistics
import time
from pathlib import Path

import memplan
from tests.tflite.model.runtime import run

EXAMPLE = Path(__file__).parents[1] / "models" / "doorbell.tflite"
HEADINGS = ["before", "simpler search", "shrunk", "less", "slowdown", "more work", "file", "s"]


def corpus_models(corpus: Path) -> dict[Path, int | None]:
    """Each model, with the arena that a simpler search for bands reached, if it can gain at all."""
    models: dict[Path, int | None] = {}
    with (corpus / "ARENAS.tsv").open(encoding="utf-8") as table:
        for row in csv.DictReader(table, delimiter="\t"):
            path, banded = corpus / row["file"], row["used_with_stripes"]
            models[path] = int(banded) if banded else models.get(path)
    return models


def measure(path: Path, target: str, peer: int | None) -> float:
    """Print a row of the table, and return the share of the arena that is saved."""
    began = time.perf_counter()
    result = memplan.shrink(path, target=target)
    seconds = time.perf_counter() - began
    if not (result.model and result.arena_before and result.arena_after):
        print(f"| {path.stem} | {result.verdict.headline} |", flush=True)
        return 0
    same = run(result.model, 1).outputs == run(path.read_bytes(), 1).outputs
    saving = 1 - result.arena_after / result.arena_before
    cells = [
        path.stem,
        f"{result.arena_before:,}",
        f"{peer:,}" if peer else "",
        f"{result.arena_after:,}",
        f"{saving:.1%}",
        f"{result.slowdown:.1f}%",
        f"{result.extra_work:.1f}%",
        f"{len(result.model) - result.file_bytes_before:+,}",
        f"{seconds:.1f}",
        "identical" if same else "DIFFERENT",
    ]
    print(f"| {' | '.join(cells)} |", flush=True)
    return saving


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("models", nargs="*", type=Path)
    parser.add_argument("--target", default="cortex-m7")
    arguments = parser.parse_args()
    corpus = None if arguments.models else os.environ.get("MEMPLAN_CORPUS")
    peers = corpus_models(Path(corpus)) if corpus else dict.fromkeys(arguments.models or [EXAMPLE])

    print(f"| model | {' | '.join(HEADINGS)} | outputs |\n|---{'|--:' * len(HEADINGS)}|---|")
    savings = {path: measure(path, arguments.target, peer) for path, peer in peers.items()}
    print(f"\nThe median saving of all {len(savings)}: {statistics.median(savings.values()):.1%}.")
    if gaining := [savings[path] for path, peer in peers.items() if peer]:
        print(f"That of the {len(gaining)} that can gain: {statistics.median(gaining):.1%}.")


if __name__ == "__main__":
    main()
