"""How the time to build, sort, search and plan a graph grows, beside graphlib's sort."""

from __future__ import annotations

import gc
import graphlib
import random
import time
from collections.abc import Iterator
from contextlib import contextmanager

import memplan

COUNTS = (10_000, 100_000)
RUNS = 3
BLOCK_STEPS = 5
PEER = "graphlib sort, s"


def build(steps: int) -> memplan.Graph:
    """Residual blocks of seven widths in a random order, with every shape inferred."""
    rng = random.Random(0)
    graph = memplan.Graph()
    x = graph.add_tensor("x", shape=(16, 64), dtype="float32", source=True)
    for block in range(steps // BLOCK_STEPS):
        width = 32 * rng.randint(1, 7)
        up = graph.add_weight(f"{block}.up", shape=(64, width), dtype="float32")
        down = graph.add_weight(f"{block}.down", shape=(width, 64), dtype="float32")
        (y,) = graph.add_step(f"{block}.widen", [x, up], op="matmul")
        (y,) = graph.add_step(f"{block}.gelu", [y], op="gelu")
        (y,) = graph.add_step(f"{block}.narrow", [y, down], op="matmul")
        (y,) = graph.add_step(f"{block}.add", [y, x], op="add")
        (x,) = graph.add_step(f"{block}.norm", [y], op="layer_norm")
    graph.update_tensor(x, retain=True)
    return graph


def measure(steps: int) -> dict[str, float]:
    seconds: dict[str, float] = {}

    @contextmanager
    def timed(name: str) -> Iterator[None]:
        start = time.perf_counter()
        yield
        seconds[name] = time.perf_counter() - start

    gc.collect()
    with timed("build, s"):
        graph = build(steps)
    needs = {
        step.id: [port.step for port in map(graph.producer, step.inputs) if port]
        for step in graph.steps.values()
    }
    graph = graph.copy(order=random.Random(0).sample(list(graph.steps), steps))
    with timed("check and sort, s"):
        graph.sort()
    with timed("repeats, s"):
        repeats = memplan.repeats(graph)
    with timed("plan, s"):
        result = memplan.solve(graph, time_limit=60)
    assert repeats
    assert result.status == "optimal"
    seconds["all, s"] = sum(seconds.values())
    with timed(PEER):
        list(graphlib.TopologicalSorter(needs).static_order())
    return seconds


def main() -> None:
    measure(100)  # the imports are no part of either size
    small, large = (
        min((measure(count) for _ in range(RUNS)), key=lambda seconds: seconds["all, s"])
        for count in COUNTS
    )
    print(f"| steps | {' | '.join(small)} |")
    print("|---:" * (len(small) + 1) + "|")
    for count, seconds in zip(COUNTS, (small, large), strict=True):
        print(f"| {count:,} | {' | '.join(f'{each:.3f}' for each in seconds.values())} |")
    print(f"| ratio | {' | '.join(f'{large[name] / small[name]:.1f}' for name in small)} |")


if __name__ == "__main__":
    main()
