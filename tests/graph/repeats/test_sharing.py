import random
from dataclasses import replace

import pytest

from memplan import Alias, Graph, MemplanError, Step, Tensor
from memplan.core.options import Options
from memplan.graph.planning.prepared import Prepared
from tests.graph import solving
from tests.graph.planning.graphs import Reference, random_graph

SHARE = Options(share_repeats=True, workers=1, work_limit=2000)


def network(blocks, *, in_place=False):
    """Each block has two branches, listed side by side."""
    tensors, steps = [Tensor("x0", 8, source=True)], []
    for at in range(blocks):
        x, a, b, c, d, y = f"x{at}", f"a{at}", f"b{at}", f"c{at}", f"d{at}", f"x{at + 1}"
        tensors += [Tensor(a, 32), Tensor(b, 32), Tensor(c, 8), Tensor(d, 8), Tensor(y, 8)]
        steps += [
            Step(f"A{at}", (x,), (a,), op="A"),
            Step(f"B{at}", (x,), (b,), op="B"),
            Step(f"C{at}", (a,), (c,), op="C"),
            Step(f"D{at}", (b,), (d,), op="D"),
            Step(f"Y{at}", (c, d), (y,), op="Y", in_place=(Alias(y, c),) * in_place),
        ]
    return Graph(tensors, steps)


def places(result, letter, blocks):
    return {result.plan[f"{letter}{at}"].offset for at in range(blocks)}


@pytest.mark.parametrize("in_place", [False, True])
@pytest.mark.parametrize(("reorder", "peak"), [(False, 72), (True, 48)])
def test_instances_have_the_same_offsets(in_place, reorder, peak):
    options = replace(SHARE, reorder=reorder)
    result = solving.solve(network(6, in_place=in_place), options)
    assert all(len(places(result, letter, 6)) == 1 for letter in "abcd")
    details = result.details["share_repeats"]
    assert details["repeats"] == [{"length": 5, "starts": [0, 5, 10, 15, 20, 25]}]
    assert details["peak_without"] == peak == result.peak - details["cost"]


def test_the_cost_is_reported():
    graph = network(2)
    graph.update_tensor("x0", fixed_offset=0)
    graph.update_tensor("x1", fixed_offset=20)
    shared = solving.solve(graph, SHARE)
    free = solving.solve(graph, Options(workers=1))
    cost = shared.details["share_repeats"]["cost"]
    assert shared.status == free.status == "optimal"
    assert cost == shared.peak - free.peak
    assert any(f"costs {cost} bytes" in note for note in shared.notes)


def test_the_verifier_insists_on_it():
    graph = network(3)
    plan = solving.solve(graph, SHARE).plan
    offset = plan.offset.copy()
    offset[plan.rows["a2"]] = 1000
    moved = replace(plan, offset=offset)
    assert Prepared(graph, Options()).verify(moved).valid
    (finding,) = Prepared(graph, SHARE).verify(moved).findings
    assert (finding.code, finding.buffer) == ("Unshared", "a2")


def test_pins_that_disagree_are_explained():
    graph = network(2)
    graph.update_tensor("a0", fixed_offset=0)
    graph.update_tensor("a1", fixed_offset=64)
    with pytest.raises(MemplanError, match=r"FixedOffset.*'a0' and 'a1'"):
        solving.solve(graph, SHARE)


def repeated(block, times):
    """Copies of a graph in a row. Each reads the last tensor of the one before as its first."""
    first, *_, last = block.tensors
    tensors, steps = [], []
    for copy in range(times):
        name = {each: f"{each}.{copy}" for each in (*block.tensors, *block.steps)}
        name[first] = f"{last}.{copy - 1}" if copy else name[first]
        tensors += [
            replace(each, id=name[each.id], retain=False)
            for each in block.tensors.values()
            if not copy or each.id != first
        ]
        for step in block.steps.values():
            fields = {
                key: tuple(name[each] for each in getattr(step, key))
                for key in ("inputs", "outputs", "scratch", "after")
            } | {
                key: tuple(
                    Alias(name[a.output], name[a.input], a.offset) for a in getattr(step, key)
                )
                for key in ("views", "in_place", "parts")
            }
            steps.append(Step(name[step.id], op=step.id, **fields))
    return Graph(tensors, steps)


def test_random_repeats_with_aliases_play_correctly():
    shared = 0
    for seed in range(150):
        block = random_graph(random.Random(seed), 4, aliases=0.8, extras=0)
        first, *_, last = block.tensors.values()
        if first.bytes != last.bytes:
            continue
        graph = repeated(block, 3)
        result = solving.solve(graph, replace(SHARE, reorder=bool(seed % 2)))
        where = {each.id: (0, each.offset) for each in result.plan.values()}
        assert Reference(graph, result.order).accepts(where), seed
        shared += bool(result.details["share_repeats"]["repeats"])
    assert shared > 20
