"""The groups of problems on which `benchmarks.peers` runs the planners."""

import csv
import json
from dataclasses import dataclass, field
from pathlib import Path

from benchmarks import generators

SMALL = ("memplan", "minimalloc", "supermalloc", "omni", "cpsat", "greedy")
# Not the seeds that the engines were tuned on.
UNSEEN_SEEDS = range(1000, 1012)


@dataclass(frozen=True)
class Suite:
    title: str
    inputs: list[Path]
    methods: tuple[str, ...]
    seconds: float
    options: dict = field(default_factory=dict)
    itemised: bool = False  # a row for each input, not one for all


def _write(path, rows):
    with path.open("w", newline="") as file:
        numbered = ((f"b{index}", *row) for index, row in enumerate(rows))
        csv.writer(file, lineterminator="\n").writerows(
            [("id", "lower", "upper", "size"), *numbered]
        )
    return path


def _mirrored(path, folder):
    with path.open(newline="") as file:
        rows = [[int(row[k]) for k in ("lower", "upper", "size")] for row in csv.DictReader(file)]
    return _write(folder / f"mirrored_{path.name}", generators.mirrored(rows, 0))


def _banked(folder):
    paths = [folder / f"banks_{seed}.json" for seed in UNSEEN_SEEDS[:6]]
    for seed, path in zip(UNSEEN_SEEDS, paths, strict=False):
        path.write_text(json.dumps(generators.banked(seed)))
    return paths


def suites(corpus, folder):
    """By name, a function that makes each suite. Those of the corpus are left out without it."""
    fit = {"capacity": 2**20, "fit": True}
    banks = ("memplan", "cpsat", "greedy")
    generated = {
        "tight": lambda: Suite(
            "Tight packings of 100 to 400 buffers, 3 s",
            [_write(folder / f"tight_{s}.csv", generators.tight(s)) for s in UNSEEN_SEEDS],
            SMALL,
            3,
        ),
        "total": lambda: Suite(
            "Three banks, `--objective total`, 8 s",
            _banked(folder),
            banks,
            8,
            {"objective": "total"},
        ),
        "spill": lambda: Suite("Three banks, `spill`, 8 s", _banked(folder), banks, 8),
        "training": lambda: Suite(
            "Training traces, 10 s",
            [_write(folder / f"{n}.csv", generators.training(1, n)) for n in (10**5, 10**6)],
            ("memplan", "omni", "greedy"),
            10,
            itemised=True,
        ),
    }
    if corpus is None:
        return generated
    hard, large = (sorted((corpus / name).glob("*.csv")) for name in ("hard", "large"))
    pair = ("memplan", "minimalloc")
    return {
        "fit": lambda: Suite("Hard problems, fit in 1 MiB", hard, pair, 60, fit),
        "mirrored": lambda: Suite(
            "The same, mirrored and shuffled", [_mirrored(p, folder) for p in hard], pair, 60, fit
        ),
        "hard": lambda: Suite("Hard problems, least peak, 10 s", hard, SMALL, 10),
        "large": lambda: Suite(
            "Large problems, 10 s", large, ("memplan", "omni", "cpsat", "greedy"), 10, itemised=True
        ),
        **generated,
    }
