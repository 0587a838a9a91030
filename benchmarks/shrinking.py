"""What `memplan shrink` saves on real models, beside planning alone.

Run as `python -m benchmarks.shrinking [MODEL...]`. With no models it takes the example, and those
of the public corpus in MEMPLAN_CORPUS that an earlier, simpler search for stripes could shrink.
Each new model is run beside the old one in the `tflite-micro` interpreter.
"""

from __future__ import annotations

import argparse
import csv
import os
import statistics
import time
import warnings
from pathlib import Path
from typing import Any

import memplan
from tests.tflite.model.runtime import run

EXAMPLE = Path(__file__).parents[1] / "models" / "doorbell.tflite"
OVERLAPPED = ("person_detect", "tiny_kws", "micro_speech")
HEADINGS = [
    "model",
    "before",
    "planned",
    "simpler search",
    "shrunk",
    "less",
    "more work",
    "file",
    "s",
    "outputs",
]


def simpler_search(corpus: Path) -> dict[Path, int]:
    with (corpus / "ARENAS.tsv").open(encoding="utf-8") as table:
        rows = [row for row in csv.DictReader(table, delimiter="\t") if row["used_with_stripes"]]
    return {corpus / row["file"]: int(row["used_with_stripes"]) for row in rows}


def measure(path: Path, target: str, peer: int | None = None, **options: Any) -> float:
    """Print a row of the table, and return the share of the arena that is saved."""
    planned = memplan.solve(path, target=target, in_place=True, reorder=True, work_limit=300)
    began = time.perf_counter()
    result = memplan.shrink(path, target=target, **options)
    seconds = time.perf_counter() - began
    same = run(result.model, 1).outputs == run(path.read_bytes(), 1).outputs
    saving = 1 - result.arena_after / result.arena_before
    cells = [
        " ".join([path.stem, *(f"{name}={value}" for name, value in options.items())]),
        f"{result.arena_before:,}",
        f"{planned.details['tflite_micro']['arena_after']:,}",
        f"{peer:,}" if peer else "",
        f"{result.arena_after:,}",
        f"{saving:.1%}",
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
    warnings.simplefilter("ignore", memplan.MemplanWarning)
    corpus = None if arguments.models else os.environ.get("MEMPLAN_CORPUS")
    peers = simpler_search(Path(corpus)) if corpus else {}

    print(f"| {' | '.join(HEADINGS)} |\n|---{'|--:' * 8}|---|")
    models = arguments.models or list(peers) or [EXAMPLE]
    savings = [measure(path, arguments.target, peers.get(path)) for path in models]
    if corpus:
        folder = Path(corpus, "tflite")
        measure(folder / "person_detect.tflite", arguments.target, capacity="64KiB")
        for name in OVERLAPPED:
            measure(folder / f"{name}.tflite", "reference", overlap=True)
    print(f"\nThe median saving of the first {len(savings)}: {statistics.median(savings):.1%}.")


if __name__ == "__main__":
    main()
