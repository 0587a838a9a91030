"""`memplan arena` beside mcufit, against the least arenas that were measured in an emulator.

Run as `python -m benchmarks.arenas`, with MEMPLAN_CORPUS set. mcufit needs Node.js, in which it
runs the runtime with reference kernels; its figure is therefore the same for every board.
"""

from __future__ import annotations

import argparse
import csv
import json
import os
import statistics
import subprocess
import sys
import time
from pathlib import Path
from typing import NamedTuple

SCRIPTS = Path(sys.executable).parent
TARGETS = ("reference", "cortex-m7", "cortex-m55")


class Answer(NamedTuple):
    arena: int | None
    seconds: float


def ask(command: list[str | Path], *keys: str) -> Answer:
    """Run a command as a user would, and take the arena from these keys of its JSON."""
    began = time.perf_counter()
    done = subprocess.run([*command, "--json"], capture_output=True, text=True, check=False)
    seconds = time.perf_counter() - began
    try:
        value = json.loads(done.stdout)
    except ValueError:
        return Answer(None, seconds)
    for key in keys:
        value = value[key]
    return Answer(value, seconds)


def summary(answers: list[tuple[Answer, int]]) -> list[str]:
    """The cells of a table's row, from each answer and the true least arena."""
    errors = [(each.arena - least, least) for each, least in answers if each.arena is not None]
    shares = [error / least for error, least in errors]
    seconds = [each.seconds for each, _ in answers]
    return [
        f"{len(errors)} of {len(answers)}",
        str(sum(error == 0 for error, _ in errors)),
        str(sum(0 <= error <= max(256, least / 100) for error, least in errors)),
        str(sum(error < 0 for error, _ in errors)),
        f"{min(shares, default=0):+.1%} to {max(shares, default=0):+.1%}",
        f"{statistics.median(seconds):.2f}",
        f"{max(seconds):.2f}",
    ]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--mcufit", type=Path, default=SCRIPTS / "mcufit", help="its program")
    mcufit = [parser.parse_args().mcufit, "check", "--exact", "--board", "stm32h743"]
    corpus = Path(os.environ["MEMPLAN_CORPUS"])
    rows = list(csv.DictReader((corpus / "ARENAS.tsv").read_text().splitlines(), delimiter="\t"))
    peer = {
        file: ask([*mcufit, corpus / file], "estimate", "total_arena_bytes")
        for file in dict.fromkeys(row["file"] for row in rows)
    }
    print(
        "| target | tool | answers | exact | within 1% or 256 bytes above | too small | error"
        " | median s | longest s |\n|---|---|--:|--:|--:|--:|--:|--:|--:|"
    )
    for target in TARGETS:
        truth = {row["file"]: int(row["least"]) for row in rows if row["target"] == target}
        command = [SCRIPTS / "memplan", "arena", "--target", f"{target}-size"]
        ours = {file: ask([*command, corpus / file], "arena") for file in truth}
        for tool, answers in ("memplan", ours), ("mcufit", peer):
            cells = summary([(answers[file], least) for file, least in truth.items()])
            print(f"| {' | '.join([target, tool, *cells])} |", flush=True)


if __name__ == "__main__":
    main()
