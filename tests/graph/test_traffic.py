"""The objective `traffic` on graphs, where tensors that share bytes also share a bank."""

import itertools
import random
from dataclasses import replace

import memplan
from memplan import Alias, Bank, Graph, Step, Tensor
from tests.graph.editing.support import refused
from tests.graph.planning.graphs import least_objective, overlapping, random_graph


def solve(graph, **options):
    return memplan.solve(graph, objective="traffic", workers=1, **options)


def test_accesses_are_the_steps_that_use_a_tensor_unless_stated():
    graph = Graph(
        [Tensor("x", 1, source=True), Tensor("y", 10), Tensor("tmp", 100), Tensor("z", 1000)],
        [Step("square", ("x", "x"), ("y",), ("tmp",)), Step("add", ("x", "y"), ("z",))],
    )
    assert solve(graph).objective.value == (1122,)
    graph.update_tensor("z", accesses=7)
    assert solve(graph).objective.value == (7122,)
    with refused("Accesses", "'z'", graph=graph):
        graph.update_tensor("z", accesses=-1)


def test_a_view_brings_its_accesses_to_its_input(tmp_path):
    tensors = [Tensor("a", 8, source=True, accesses=5), Tensor("b", 8, source=True, accesses=1)]
    graph = Graph(
        [*tensors, Tensor("v", 8, accesses=9)],
        [Step("view", ("a", "b"), ("v",), views=(Alias("v", "b"),))],
        [Bank("fast", 8), Bank("slow")],
    )
    memplan.save(graph, tmp_path / "graph.json")
    result = solve(tmp_path / "graph.json")
    assert (result.plan["b"].bank, result.objective.value) == ("fast", (8 * 10 + 8 * 5 * 2,))


def least_traffic(graph, reorder):
    """Try each choice of banks, the cheapest first, until one has a placement."""
    tensors = list(graph.tensors.values())

    def cost(banks):
        return sum(t.bytes * t.accesses * (at + 1) for t, at in zip(tensors, banks, strict=True))

    for banks in sorted(itertools.product((0, 1), repeat=len(tensors)), key=cost):
        homes = [graph.banks[at].id for at in banks]
        fixed = [replace(t, fixed_bank=home) for t, home in zip(tensors, homes, strict=True)]
        if least_objective(graph.copy(tensors=fixed), "spill", reorder=reorder) is not None:
            return (cost(banks),)
    return None


def test_the_least_traffic_is_found_and_proved():
    for seed in range(60):
        chance = random.Random(seed)
        graph = random_graph(chance, chance.randint(1, 3), largest=2, aliases=0.7, extras=0.1)
        graph = overlapping(chance, graph, often=0.3).copy(
            tensors=[replace(t, accesses=chance.randint(0, 5)) for t in graph.tensors.values()],
            banks=[Bank("fast", chance.randint(1, 3)), Bank("slow")],
        )
        reorder = seed % 2 == 0
        found = solve(graph, reorder=reorder, work_limit=2000).objective
        assert found.bound == least_traffic(graph, reorder) == found.value, seed
