"""The whole `memplan solve` of a small CSV, beside Python with only NumPy and Typer loaded.

Run as `python -m benchmarks.start_up`. Each figure is the median of runs that take turns.
"""

from __future__ import annotations

import os
import statistics
import subprocess
import sys
import time
from pathlib import Path

RUNS = 41
SMALL = Path(__file__).parents[1] / "models" / "lifetimes.csv"
COMMANDS = {
    'python -c "import numpy, typer"': [sys.executable, "-c", "import numpy, typer"],
    "memplan solve": [sys.executable, "-m", "memplan", "solve", str(SMALL)],
}


def seconds(command: list[str]) -> float:
    environment = os.environ | {"PYTHONDONTWRITEBYTECODE": ""}
    start = time.perf_counter()
    subprocess.run(command, check=True, capture_output=True, env=environment)
    return time.perf_counter() - start


def main() -> None:
    rounds = [list(map(seconds, COMMANDS.values())) for _ in range(RUNS)]
    medians = list(map(statistics.median, zip(*rounds, strict=True)))
    for name, median in zip(COMMANDS, medians, strict=True):
        print(f"{name}: {1000 * median:.0f} ms, {median / medians[0]:.2f} times")


if __name__ == "__main__":
    main()
