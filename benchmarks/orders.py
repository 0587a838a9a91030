"""`--reorder` on random graphs, beside a plain dynamic program over all sets of finished steps.

With the argument `wide`, it prints the gaps on graphs that are too wide for that.
"""

from __future__ import annotations

import random
import statistics
import sys
import time
from itertools import pairwise

import memplan
from benchmarks.graph_command import document

CASES = ((22, 5, 20), (22, 22, 20), (40, 12, 10), (80, 12, 5), (300, 30, 2))  # steps, reach, graphs
TIME_LIMIT = 4
MOST_SETS = 100_000  # in one layer of the dynamic program


def random_graph(seed: int, steps: int, reach: int) -> memplan.Graph:
    """Each step makes one tensor from one or two of the `reach` tensors before it."""
    chance = random.Random(seed)
    tensors = [
        memplan.Tensor(f"t{at}", chance.randint(1, 1000), source=not at, retain=at == steps)
        for at in range(steps + 1)
    ]
    names = [tensor.id for tensor in tensors]
    reads = [
        chance.choices(names[max(0, at - reach) : at], k=chance.randint(1, 2))
        for at in range(1, steps + 1)
    ]
    return memplan.Graph(
        tensors, [memplan.Step(f"s{at}", tuple(reads[at]), (names[at + 1],)) for at in range(steps)]
    )


def layered_graph(depth: int, width: int) -> memplan.Graph:
    """Each step reads two tensors of the layer before, and one step reads all of the last layer."""
    chance = random.Random(0)
    layers = [[f"{layer}.{at}" for at in range(width)] for layer in range(depth)]
    edges = [("input", name) for name in layers[0]] + [(name, "output") for name in layers[-1]]
    edges += [(a, b) for low, high in pairwise(layers) for b in high for a in chance.sample(low, 2)]
    sizes = {name: chance.randint(1, 1000) for layer in layers for name in layer}
    return memplan.Graph.from_edges(edges, sizes=sizes)


def least_peak(graph: memplan.Graph) -> int | None:
    """None if the sets grow too many. Bit `k` of a set stands for the making of tensor `k`."""
    size = [tensor.bytes or 0 for tensor in graph.tensors.values()]
    reads = [set(), *({int(name[1:]) for name in step.inputs} for step in graph.steps.values())]
    needs = [sum(1 << tensor for tensor in read) for read in reads]
    users = [sum(1 << k for k, read in enumerate(reads) if at in read) for at in range(len(size))]
    layer = {1: (size[0], size[0])}
    for _ in graph.steps:
        following: dict[int, tuple[int, int]] = {}
        for done, (peak, held) in layer.items():
            for step in range(1, len(size)):
                if done >> step & 1 or needs[step] & ~done:
                    continue
                after, live = done | 1 << step, held + size[step]
                ending = (at for at in (*reads[step], step) if not users[at] & ~after)
                state = max(peak, live), live - sum(size[at] for at in ending if at < len(size) - 1)
                following[after] = min(state, following.get(after, state))
            if len(following) > MOST_SETS:
                return None
        layer = following
    return min(layer.values())[0]


def row(steps: int, reach: int, count: int) -> list[str]:
    graphs = [random_graph(seed, steps, reach) for seed in range(count)]
    given = [memplan.solve(graph, time_limit=TIME_LIMIT).lower_bound for graph in graphs]
    results = [memplan.solve(graph, reorder=True, time_limit=TIME_LIMIT) for graph in graphs]
    saved = statistics.mean(1 - (r.peak or 0) / g for r, g in zip(results, given, strict=True))
    plain, agreed = [], 0
    for graph, result in zip(graphs, results, strict=True):
        start = time.perf_counter()
        if (peak := least_peak(graph)) is None:
            break
        plain.append(time.perf_counter() - start)
        agreed += peak == result.peak
    finished = len(plain) == count
    return [
        f"{steps}",
        f"{reach}",
        f"{saved:.0%}",
        f"{sum(result.status == 'optimal' for result in results)} of {count}",
        f"{max(result.stats.solve_seconds for result in results):.3f}",
        f"{max(plain):.3f}" if finished else "too many sets",
        f"{agreed} of {count}" if finished else "-",
    ]


def wide_row(name: str, graph: memplan.Graph) -> list[str]:
    given, result = memplan.solve(graph), memplan.solve(graph, reorder=True)
    peak = result.peak or 0
    figures = (len(graph.steps), given.peak, peak, result.lower_bound)
    return [name, *(f"{each:,}" for each in figures), f"{peak / result.lower_bound - 1:.0%}"]


def wide() -> None:
    """How near the bound comes where no search can finish, with the default time limit."""
    print("| graph | steps | order given | reordered | bound | gap |")
    print("|---" + "|---:" * 5 + "|")
    graphs = {
        "10 layers of 40": layered_graph(10, 40),
        "reach 30": random_graph(0, 300, 30),
        "reach 100": random_graph(0, 300, 100),
        "two of the last 60": memplan.load(document(100_000, 60, in_place=False)),
    }
    for name, graph in graphs.items():
        assert isinstance(graph, memplan.Graph)
        print(f"| {' | '.join(wide_row(name, graph))} |", flush=True)


def main() -> None:
    print("| steps | reach | saved | proved | slowest, s | plain search, slowest, s | same peak |")
    print("|---:" * 7 + "|")
    for case in CASES:
        print(f"| {' | '.join(row(*case))} |", flush=True)


if __name__ == "__main__":
    wide() if sys.argv[1:] == ["wide"] else main()
