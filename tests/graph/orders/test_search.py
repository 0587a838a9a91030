import random
from dataclasses import replace
from itertools import pairwise

import pytest

from memplan import Graph, MemplanError, Step, Tensor
from memplan.core.budget import Budget
from memplan.core.options import Options
from memplan.core.solvers.bounds import max_live
from memplan.graph.orders.costs import OrderCosts
from memplan.graph.orders.exact import OrderSearch, subgraph_of
from memplan.graph.orders.min_cuts import MinCuts
from memplan.graph.orders.search import best_order
from memplan.graph.planning.baseline import as_buffers
from memplan.graph.planning.prepared import Prepared
from memplan.graph.planning.space import SearchSpace
from memplan.graph.verifier.play import check_order
from tests.graph import solving
from tests.graph.planning.graphs import legal_orders, overlapping, random_graph

REORDER = Options(reorder=True, workers=1, work_limit=5000)


def schedule_of(graph):
    return SearchSpace(Prepared(graph, REORDER).flow, REORDER).schedule


def every_schedule(graph):
    given = schedule_of(graph)
    for order in legal_orders(graph):
        yield OrderCosts(given.pressure, [int(name[1:]) for name in order])


def varied_graph(seed, steps):
    chance = random.Random(seed)
    return random_graph(
        chance,
        steps,
        largest=chance.choice([4, 30]),
        aliases=chance.choice([0, 0.5]),
        reach=chance.choice([2, 4, 8]),
        extras=chance.choice([0, 0.1, 0.4]),
    )


def test_the_best_order_equals_exhaustive_search():
    for seed in range(150):
        graph = varied_graph(seed, 6)
        least = min(schedule.peak for schedule in every_schedule(graph))
        found = best_order(schedule_of(graph), Budget(None, 1000))
        assert found.schedule.peak == found.bound == least, seed


def test_shortcuts_never_lose_an_order():
    for seed in range(300):
        given = schedule_of(varied_graph(seed, 13))
        found = best_order(given, Budget(None, 1000))
        plain = OrderSearch(subgraph_of(given, 0, 13, fold=False))
        assert found.bound == found.schedule.peak, seed
        assert next(plain.every(found.bound - 1, Budget(None, None)), None) is None, seed


def test_every_order_under_a_limit_is_listed_once():
    for seed in range(40):
        graph = varied_graph(seed, 6)
        given = schedule_of(graph)
        search = OrderSearch(subgraph_of(given, 0, 6, fold=False))
        expected = [each.order for each in every_schedule(graph) if each.peak <= given.peak]
        assert sorted(search.every(given.peak, Budget(None, None))) == sorted(expected), seed


def test_no_order_runs_a_step_under_its_least_cost():
    for seed in range(60):
        graph = varied_graph(seed, 6)
        given = schedule_of(graph)
        least = [
            MinCuts(given, (start, stop), start, stop).least_cost(place - start)
            for start, stop in given.segments()
            for place in range(start, stop)
        ]
        for other in every_schedule(graph):
            assert all(least[s] <= other.cost[at] for at, s in enumerate(other.order)), seed


def test_no_order_is_under_the_bound_from_cuts():
    tight = 0
    for seed in range(120):
        chance = random.Random(seed)
        graph = overlapping(chance, varied_graph(seed, 10), often=seed % 2 * 0.3)
        given = schedule_of(graph)
        for start, stop in given.segments():
            search = OrderSearch(subgraph_of(given, start, stop, fold=False))
            low, high = sorted(chance.sample(range(start, stop + 1), 2))
            found = [
                max(MinCuts(given, (start, stop), *window).bounds(0, Budget(None, None)), default=0)
                for window in ((low, high), (start, stop))
            ]
            assert next(search.every(max(found) - 1, Budget(None, None)), None) is None, seed
            if stop - start > 5:
                search = OrderSearch(subgraph_of(given, start, stop, fold=False))
                tight += next(search.every(found[1], Budget(None, None)), None) is not None
    assert tight > 80


def test_cuts_prove_a_wide_graph_that_no_search_could():
    """Each step of a layer reads all of the layer before, which is live with all of its own."""
    layers = [[f"{depth}.{at}" for at in range(24)] for depth in range(3)]
    edges = [(a, b) for low, high in pairwise(layers) for a in low for b in high]
    edges += [("in", name) for name in layers[0]] + [(name, "out") for name in layers[-1]]
    graph = Graph.from_edges(edges, default_bytes=2**48)
    found = best_order(schedule_of(graph), Budget(None, 400))
    assert found.bound == found.schedule.peak == 48 * 2**48


def test_with_no_work_the_bound_is_what_one_step_needs():
    graph = random_graph(random.Random(0), 200, largest=1000, reach=60, extras=0.05)
    needs = max(
        sum(graph.tensors[name].bytes for name in {*step.inputs, *step.outputs, *step.scratch})
        for step in graph.steps.values()
    )
    assert solving.solve(graph, Options(reorder=True, work_limit=0)).lower_bound >= needs


@pytest.mark.parametrize("work", [0, 3, 30])
def test_reorder_is_never_worse_under_a_work_limit(work):
    for seed in range(4):
        graph = random_graph(random.Random(seed), 60, largest=1000, reach=3, extras=0.05)
        plain, reordered = (
            solving.solve(graph, Options(reorder=flag, work_limit=work, workers=1)).peak
            for flag in (False, True)
        )
        assert reordered <= plain, seed


def test_a_schedule_without_aliases_needs_exactly_max_live():
    for seed in range(50):
        graph = random_graph(random.Random(seed), 12, largest=30)
        assert schedule_of(graph).peak == max_live(as_buffers(Prepared(graph, Options())).problem)


@pytest.mark.parametrize("reach", [5, 12, 100])
def test_22_steps_are_proved_with_little_work(reach):
    for seed in range(20):
        graph = random_graph(random.Random(seed), 22, largest=1000, reach=reach, extras=0.05)
        found = best_order(schedule_of(graph), Budget(None, 200))
        assert found.bound == found.schedule.peak, seed


def test_a_tangle_is_improved_within_its_work_and_the_same_each_time():
    graph = random_graph(random.Random(0), 200, largest=1000, reach=60, extras=0.05)
    budgets = [Budget(None, 100), Budget(None, 100)]
    one, other = (best_order(schedule_of(graph), budget) for budget in budgets)
    assert one.schedule.order == other.schedule.order
    assert one.bound < one.schedule.peak < 0.8 * schedule_of(graph).peak
    assert check_order(graph, [f"s{step}" for step in one.schedule.order]).valid
    assert budgets[0].work < 120


def test_an_order_that_is_not_proved_is_not_called_optimal():
    graph = random_graph(random.Random(0), 200, largest=1000, reach=60, extras=0.05)
    result = solving.solve(graph, Options(reorder=True, solver="greedy", work_limit=100))
    assert result.status == "feasible" and result.lower_bound < result.peak


def test_ctrl_c_in_the_search_leaves_the_best_order_so_far(monkeypatch):
    graph = random_graph(random.Random(0), 200, largest=1000, reach=60, extras=0.05)
    find, calls = OrderSearch.find, []

    def interrupted(*arguments):
        calls.append(None)
        if len(calls) == 20:
            raise KeyboardInterrupt
        return find(*arguments)

    monkeypatch.setattr(OrderSearch, "find", interrupted)
    result = solving.solve(graph, REORDER)
    assert len(calls) == 20 and result.stats.interrupted
    assert result.peak < schedule_of(graph).peak


def test_the_order_given_stays_when_no_other_is_better():
    sizes = {"x": 1, "a": 2, "b": 9, "y": 1}
    graph = Graph(
        [Tensor(name, size, source=name == "x") for name, size in sizes.items()],
        [Step("B", ("x",), ("b",)), Step("A", ("x",), ("a",)), Step("J", ("a", "b"), ("y",))],
    )
    assert solving.solve(graph, REORDER).order == ("B", "A", "J")


def test_steps_listed_out_of_order_need_reorder():
    graph = varied_graph(3, 12)
    # The readers of state run as they are listed, which is not the point here.
    graph = graph.copy(
        tensors=[replace(t, retain=t.retain and not t.source) for t in graph.tensors.values()]
    )
    backwards = graph.copy(order=reversed(list(graph.steps)))
    result = solving.solve(backwards, REORDER)
    assert result.peak == solving.solve(graph, REORDER).peak
    assert Prepared(backwards, Options()).verify(result.plan).valid
    assert not Prepared(backwards, REORDER).verify(replace(result.plan, order=None)).valid
    with pytest.raises(MemplanError) as caught:
        solving.solve(backwards, Options())
    assert caught.value.code == "UnavailableInput"


def test_a_wide_fan_is_proved_by_its_last_branch():
    """Every order of the 30 branches holds the input until the last, and there are 2^30 sets."""
    branches = [f"b{number}" for number in range(30)]
    sizes = {"x": 500, "join": 1} | {name: 10 + number for number, name in enumerate(branches)}
    edges = [edge for name in branches for edge in (("x", name), (name, "join"))]
    graph = Graph.from_edges(edges, sizes=sizes)
    result = solving.solve(graph, Options(reorder=True, work_limit=100))
    assert (result.status, result.peak) == ("optimal", sum(sizes.values()) - 1)
