"""What PyTorch reserved beside what it needed, and the time of the whole `memplan solve`.

Run as `python -m benchmarks.snapshots FILE...`, on files from `torch.cuda.memory._dump_snapshot`.
"""

from __future__ import annotations

import json
import subprocess
import sys
import time
from pathlib import Path

import memplan


def row(path: Path) -> str:
    began = time.perf_counter()
    command = [sys.executable, "-m", "memplan", "solve", path, "--json"]
    result = json.loads(subprocess.run(command, capture_output=True, check=True).stdout)
    seconds = time.perf_counter() - began
    problem = memplan.load(path)
    figures = (f"{each:,}" for each in (len(problem), result["peak"], problem.recording.reserved))
    return f"| {path.stem} | {' | '.join(figures)} | {result['status']} | {seconds:.2f} |"


def main() -> None:
    print("| snapshot | buffers | peak | reserved | status | seconds |\n|---|--:|--:|--:|---|--:|")
    for name in sys.argv[1:]:
        print(row(Path(name)))


if __name__ == "__main__":
    main()
