"""The arena head of real models: TFLite Micro's planner, memplan, and memplan with both flags.

Run as `python -m benchmarks.tflite_models`, with MEMPLAN_CORPUS set to add the public models.
Heads are those that the `tflite-micro` interpreter reports, where it can run the model.
"""

from __future__ import annotations

import os
import time
from pathlib import Path

from memplan.core.errors import MemplanError
from memplan.core.options import Options
from memplan.graph.planning.prepared import Prepared
from memplan.graph.planning.solving import solve_prepared
from memplan.tflite.model import read_tflite, write_tflite
from tests.tflite.model.runtime import Ran, run

EXAMPLE = Path(__file__).parents[1] / "models" / "gestures.tflite"
SETTINGS = (Options(time_limit=5), Options(time_limit=5, in_place=True, reorder=True))


def in_interpreter(model: bytes) -> Ran | None:
    try:
        return run(model)
    except RuntimeError:  # it has no kernels for uint8
        return None


def row(path: Path) -> list[str]:
    model = path.read_bytes()
    before = in_interpreter(model)
    cells, same = [], True
    for options in SETTINGS:
        began = time.perf_counter()
        graph = read_tflite(model, path.name, options)
        prepared = Prepared(graph, options)
        result = solve_prepared(prepared)
        seconds = time.perf_counter() - began
        own, head = result.verdict.head_before, result.verdict.head
        if before is not None:
            after = run(write_tflite(prepared.layout(result.plan)))
            own, head, same = before.head, after.head, same and after.outputs == before.outputs
        gain = f" (-{1 - head / own:.1%})" if head < own else ""
        unproved = "" if result.status == "optimal" else ", not proved"
        cells += [f"{head:,}{gain}{unproved}", f"{seconds:.2f}"]
    outputs = "not run; heads replayed" if before is None else "identical" if same else "DIFFERENT"
    return [path.stem, f"{own:,}", *cells, outputs]


def main() -> None:
    corpus = os.environ.get("MEMPLAN_CORPUS")
    public = sorted(Path(corpus, "tflite").glob("*.tflite")) if corpus else []
    print("| model | runtime's planner | memplan | s | `--in-place --reorder` | s | outputs |")
    print("|---|--:|--:|--:|--:|--:|---|")
    for path in (EXAMPLE, *public):
        try:
            print(f"| {' | '.join(row(path))} |", flush=True)
        except MemplanError as error:
            if error.code != "Unsupported":  # a model compiled by Vela is not for planning
                raise


if __name__ == "__main__":
    main()
