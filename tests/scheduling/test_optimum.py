"""The bytes moved and the bound, against brute force and the corpus."""

import csv
import itertools
import random

import numpy as np
import pytest

import memplan
from benchmarks.scheduling import capacity_range, training_step
from memplan.core.budget import Budget
from memplan.scheduling.relaxation import Relaxation, SpillGaps
from tests.scheduling.brute_force import least_moved, random_graph
from tests.scheduling.graphs import alias, fragmented, graph_of


def tight_cases(features, count):
    """Graphs with a capacity of at most 6 that is near what their fullest step needs."""
    for seed in itertools.count():
        chance = random.Random(seed)
        graph = random_graph(chance, features)
        size = {tensor["id"]: tensor["bytes"] for tensor in graph["tensors"]}
        need = max(
            sum(size[name] for name in step["inputs"] + step["scratch"])
            + size[step["outputs"][0]] * ("views" not in step)
            for step in graph["steps"]
        )
        shares = {"in_place", "parts", "overlaps"}.intersection(features)
        capacity = need - chance.randint(0, 2 * bool(shares))
        if 0 < capacity <= (5 if "reorder" in features else 6):
            yield graph, capacity
            if not (count := count - 1):
                return


def beside_brute_force(features, count):
    features = features.split()
    for graph, capacity in tight_cases(features, count):
        reorder = "reorder" in features
        keywords = {"capacity": capacity, "reorder": reorder, "work_limit": 10_000}
        result = memplan.schedule(graph, stream_weights=True, **keywords)
        yield result, least_moved(graph, capacity, reorder)


@pytest.mark.parametrize(
    "features",
    [
        "alignment scratch",
        "state updates weights",
        "views in_place updates",
        "overlaps in_place alignment",
        "reorder in_place state updates",
    ],
)
def test_the_optimum_is_that_of_brute_force(features):
    spilling = 0
    for result, least in beside_brute_force(features, 25):
        assert (result.status, result.moved) == (
            "infeasible" if least is None else "optimal",
            least,
        )
        spilling += bool(least)
    assert spilling


@pytest.mark.parametrize(
    "features", ["views windows in_place overlaps updates", "parts views in_place reorder"]
)
def test_the_bound_holds_where_the_rules_allow_more_than_the_search_tries(features):
    for result, least in beside_brute_force(features, 25):
        if least is None:
            assert result.moved is None
        else:
            assert result.status != "infeasible"
            assert result.lower_bound <= least
            assert result.moved is None or least <= result.moved


def test_the_relaxation_is_that_of_trying_every_choice():
    chance = random.Random(0)
    for _ in range(60):
        first = np.array([chance.randrange(8) for _ in range(8)])
        past = np.array([chance.randint(each + 1, 9) for each in first])
        value = np.array([chance.randrange(6) for _ in first])
        size = np.array([chance.choice((2, 2, 3, 7)) for _ in range(6)])[value]
        room = np.array([chance.randint(2, 14) for _ in range(9)])
        store = size * (value > 1)
        gaps = SpillGaps(room, np.arange(8), first, past, size, size, value, store, past - first)
        choices = map(np.array, itertools.product((False, True), repeat=8))
        least = min(gaps.cost(each) for each in choices if gaps.excess(each).max() <= 0)
        choice = Relaxation(gaps).best(Budget(None, None), 0)
        spilled = gaps.ending_at(choice.reloaded)
        assert choice.cost == choice.bound == gaps.cost(spilled) == least
        assert gaps.excess(spilled).max() <= 0


def test_a_choice_that_cannot_be_packed_raises_the_bound():
    result = memplan.schedule(fragmented(), capacity=9)
    assert (result.status, result.moved) == ("optimal", 6)


def test_a_long_graph_is_mended_where_its_packing_fails_and_keeps_an_honest_bound():
    graph = fragmented()
    filler = graph_of(dict.fromkeys(map(chr, range(256, 600)), 1), sources="")
    filler["steps"] = [{"id": each["id"], "outputs": [each["id"]]} for each in filler["tensors"]]
    filler["steps"] += [{"id": f"r{n}", "inputs": [chr(599)]} for n in range(100)]
    long = {key: filler[key] + graph[key] for key in graph}
    result = memplan.schedule(long, capacity=9, work_limit=400)
    assert (result.status, result.moved, result.lower_bound) == ("feasible", 6, 4)


def test_what_solve_fits_moves_nothing_even_if_a_part_is_read_again():
    sizes = {"x": 8, "a": 32, "b": 32, "c": 64, "y": 8}
    parts = alias("c", "a", offset=0) + alias("c", "b", offset=32)
    graph = graph_of(sizes, "x>a", "a>b", ("ab>c", {"parts": parts}), "ac>y")
    result = memplan.schedule(graph, capacity=memplan.solve(graph).peak)
    assert (result.capacity, result.status, result.moved) == (72, "optimal", 0)


@pytest.mark.parametrize("reorder", [False, True])
def test_two_outputs_that_may_share_a_part_are_not_both_counted(reorder):
    sizes = {"k": 1, "m": 4, "n": 1, "a": 1, "b": 1, "c": 2, "d": 1, "e": 2, "y": 1}
    first = "ba>c", {"parts": alias("c", "b", offset=0) + alias("c", "a", offset=1)}
    second = "ad>e", {"parts": alias("e", "a", offset=0) + alias("e", "d", offset=1)}
    graph = graph_of(sizes, ">k", "k>n", ">m", "k>a", ">b", first, ">d", second, "ce>y")
    for index, step in enumerate(graph["steps"]):
        step |= {"scratch": [], "after": [f"s{index - 1}"] * bool(index)}
    result = memplan.schedule(graph, capacity=4, reorder=reorder)
    assert result.status != "infeasible"
    assert result.lower_bound <= least_moved(graph, 4) == 2


def test_a_part_far_from_its_output_does_not_keep_a_step_from_being_proved_too_large():
    sizes = {"x": 8, "a": 8, "c": 8, "y": 16}
    graph = graph_of(sizes, "x>a", ("a>c", {"parts": alias("c", "a", offset=0)}), "a>y")
    assert memplan.schedule(graph, capacity=23).status == "infeasible"


@pytest.mark.parametrize("made", [False, True])
def test_a_retained_tensor_that_is_written_whole_and_then_in_part_is_stored_once(made):
    views, updates = {"views": alias("v", "a", offset=16)}, {"updates": ["v"] * made}
    steps = [*[">a"] * made, ("a>v", views), ("v>y", updates)]
    graph = graph_of({"a": 64, "v": 8, "y": 8}, *steps, sources="a" * (not made), retain="a")
    result = memplan.schedule(graph, capacity=72)
    assert (result.status, result.moved) == ("optimal", 0)
    assert memplan.schedule(graph, capacity=64).moved == 8


def test_huge_sizes_stay_exact():
    sizes = {"x": 1, "a": 2**48 + 1, "b": 2**48 + 3, "c": 2**48 + 7, "d": 5, "y": 1}
    graph = graph_of(sizes, "x>a", "a>b", "b>c", "c>d", "ad>y")
    result = memplan.schedule(graph, capacity=2**49 + 10)
    assert (result.status, result.moved) == ("optimal", 2**49 + 2)


@pytest.mark.parametrize("share", [0, 0.07, 0.4, 1])
def test_a_training_step_is_proved_optimal(share):
    graph = training_step(300)
    least, most = capacity_range(graph)
    result = memplan.schedule(graph, capacity=least + int((most - least) * share), work_limit=2000)
    assert result.status == "optimal"
    assert result.moved < result.furthest_next_use
    assert (result.moved == 0) == (share == 1)


def test_the_corpus_reaches_its_bounds(corpus):
    with (corpus / "spill" / "EXPECTED.tsv").open() as table:
        for row in csv.DictReader(table, delimiter="\t"):
            path = corpus / "spill" / row["file"]
            result = memplan.schedule(path, capacity=row["capacity"], work_limit=5000)
            assert result.status == "optimal"
            assert result.moved == int(row["bound"] or result.moved) <= int(row["belady"])
            assert result.furthest_next_use <= 1.1 * int(row["belady"])
