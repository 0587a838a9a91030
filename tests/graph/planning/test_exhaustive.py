"""The planner's plans and claims, against trying every order and every address."""

import random
from collections import Counter
from dataclasses import replace
from itertools import combinations

import pytest

from memplan import MemplanError
from memplan.core.budget import Budget
from memplan.core.options import Options
from memplan.core.solvers.bounds import max_live
from memplan.graph.aliases import group
from memplan.graph.orders import pressure
from memplan.graph.planning.alias_branching import resolve_conflicts
from memplan.graph.planning.prepared import flow_of
from memplan.graph.planning.space import SearchSpace
from tests.graph import solving
from tests.graph.planning.graphs import Reference, least_objective, random_graph, ruled


def accepted(graph, result):
    bank = {each.id: index for index, each in enumerate(graph.banks)}
    where = {each.id: (bank[each.bank], each.offset) for each in result.plan.values()}
    return Reference(graph, result.order).accepts(where)


def small_graphs(seeds, constraints):
    for seed in seeds:
        chance = random.Random(seed)
        graph = random_graph(
            chance, chance.randint(1, 4), largest=2, aliases=0.7, constraints=constraints
        )
        if len(graph.tensors) <= 6:
            yield seed, graph


@pytest.mark.parametrize("reorder", [False, True])
@pytest.mark.parametrize(("constraints", "kind"), [(0, "spill"), (0.15, "spill"), (0.15, "total")])
def test_claims_hold_for_every_choice(reorder, constraints, kind):
    options = Options(reorder=reorder, objective=kind, workers=1, work_limit=20_000)
    seen = Counter()
    for seed, graph in small_graphs(range(100), constraints):
        try:
            result = solving.solve(graph, options)
        except MemplanError:
            assert least_objective(graph, kind, reorder=reorder) is None, seed
            continue
        seen[result.status] += 1
        value = result.objective.value or None
        best = least_objective(graph, kind, reorder=reorder, to_beat=value)
        if result.status == "infeasible":
            assert best is None and result.reason, seed
        else:
            assert accepted(graph, result), seed
            assert result.objective.bound <= best, seed
            assert result.status == "feasible" or best == value, seed
    assert seen["optimal"] > 40 and seen["feasible"] <= 1 and not seen["unknown"]


@pytest.mark.parametrize("reorder", [False, True])
def test_claims_hold_under_rules_between_tensors(reorder):
    options, seen = Options(reorder=reorder, workers=1, work_limit=20_000), Counter()
    for seed, plain in small_graphs(range(120), 0.1):
        if len(plain.tensors) > 4:
            continue
        graph = ruled(random.Random(seed), plain)
        try:
            result = solving.solve(graph, options)
        except MemplanError:
            assert least_objective(graph, "spill", reorder=reorder) is None, seed
            continue
        seen[result.status] += 1
        value = result.objective.value or None
        best = least_objective(graph, "spill", reorder=reorder, to_beat=value)
        assert best == value and (value is None or accepted(graph, result)), seed
    assert seen.keys() == {"optimal", "infeasible"}


@pytest.mark.parametrize("solver", ["greedy", "auto"])
def test_a_starved_solve_claims_nothing_false(solver):
    options = Options(reorder=True, solver=solver, workers=1, work_limit=1)
    for seed, graph in small_graphs(range(100, 180), 0.1):
        try:
            result = solving.solve(graph, options)
        except MemplanError:
            continue
        best = least_objective(graph, "spill", reorder=True, to_beat=result.objective.value or None)
        assert best is None or (result.status != "infeasible" and result.objective.bound <= best), (
            seed
        )


def test_the_bound_holds_when_values_are_too_many_to_list(monkeypatch):
    graphs = [random_graph(random.Random(seed), 8, aliases=0.9) for seed in range(80)]
    options = Options(solver="greedy", reorder=True, work_limit=10)
    peaks = [solving.solve(graph, options).peak for graph in graphs]
    monkeypatch.setattr(pressure, "FEW_VALUES", 1)
    monkeypatch.setattr(pressure, "VALUE_ALLOWANCE", -100)
    for graph, peak in zip(graphs, peaks, strict=True):
        assert solving.solve(graph, options).lower_bound <= peak


@pytest.mark.parametrize("few", [0, 32])
def test_larger_graphs_play_correctly_and_gain_from_each_freedom(monkeypatch, few):
    monkeypatch.setattr(group, "FEW_MEMBERS", few)
    for seed in range(few, few + 20):
        graph = random_graph(random.Random(seed), 25, largest=12, aliases=0.8)
        bare = graph.copy(
            steps=[replace(step, in_place=(), parts=()) for step in graph.steps.values()]
        )
        peaks = []
        for source, reorder in (bare, False), (graph, False), (graph, True):
            result = solving.solve(source, Options(reorder=reorder, solver="greedy", work_limit=60))
            assert accepted(graph, result), seed
            peaks.append(result.peak)
        assert peaks == sorted(peaks, reverse=True), seed


def test_dropping_links_bounds_and_finds_what_all_subsets_do():
    options, raised = Options(), 0
    for seed in range(250):
        graph = random_graph(random.Random(seed), 6, largest=9, aliases=0.9, reach=3, extras=0.3)
        choices = SearchSpace(flow_of(graph, options), options)
        if len(choices.links) > 6:
            continue
        order, first = choices.given.order, choices.schedule.bound()
        least = min(
            max_live(choices.storages(order, each).problem)
            for count in range(len(choices.links) + 1)
            for each in combinations(choices.links, count)
        )
        found = list(resolve_conflicts(choices.given, choices.links, first, Budget(None, 500)))
        assert first <= found[-1][1] <= least, seed
        assert min(max_live(storages.problem) for storages, _ in found) == least, seed
        raised += found[-1][1] > first
    assert raised > 2
