import random

import memplan
from memplan.core.options import Options
from memplan.graph.planning.prepared import Prepared
from memplan.report.peak import bank_peaks, live_curve
from memplan.stored_plans import prepare_with_plan
from tests.analysis.documents import buffer, cells, heuristic_plan, problem, random_document
from tests.graph.planning.graphs import random_graph


def peaks_of(source, plan):
    prepared, given = prepare_with_plan(source, plan, {})
    return bank_peaks(prepared.layout(given))


def test_the_peak_splits_into_live_bytes_padding_and_holes():
    document = problem(buffer("a", 3, 0, 1), buffer("b", 5, 1, 1, alignment=8))
    (bank,) = peaks_of(document, {"a": 0, "b": 16})
    assert (bank.peak, bank.step, bank.live, bank.padding, bank.holes) == (21, 1, 8, 5, 8)
    assert [(each.id, each.bytes, each.offset) for each in bank.buffers] == [
        ("b", 5, 16),
        ("a", 3, 0),
    ]


def test_the_step_is_one_that_reaches_the_top_even_if_another_is_fuller():
    (bank,) = peaks_of(problem(buffer("a", 8, 0, 0), buffer("b", 1, 1, 1)), {"a": 0, "b": 20})
    assert (bank.step, bank.holes) == (1, 20)
    assert [(each.step, each.live) for each in bank.next_steps] == [(0, 8)]


def test_next_steps_leave_out_those_that_hold_only_part_of_another():
    buffers = [buffer("a", 9, 0, 4), buffer("b", 9, 2, 2), buffer("c", 4, 7, 7)]
    (bank,) = peaks_of(problem(*buffers), {"a": 0, "b": 9, "c": 0})
    assert (bank.step, [each.step for each in bank.next_steps]) == (2, [7])


def test_a_bank_with_nothing_live_has_no_step():
    document = problem(buffer("a", 4, 0, 0, pieces=[]), near=8, far=8)
    near, far = peaks_of(document, {"a": ("near", 0)})
    assert (near.step, near.peak, near.holes, far.peak) == (None, 4, 4, 0)


def test_tensors_name_their_producers_and_readers(cases):
    (bank,) = peaks_of(cases / "branches.json", memplan.solve(cases / "branches.json"))
    assert bank.step_id == "B1"
    assert {each.id: (each.producer, each.readers) for each in bank.buffers} == {
        "a1": ("A1", ("A2",)),
        "b1": ("B1", ("B2",)),
        "x": (None, ("A1", "B1")),
    }


def test_live_bytes_agree_with_a_count_of_every_byte():
    chance = random.Random(2)
    for _ in range(100):
        document = random_document(chance, 7, capacities=[None])
        loaded = memplan.load(document)
        if (plan := heuristic_plan(loaded, Options(), "first-fit-in-time")) is None:
            continue
        for bank in peaks_of(loaded, plan):
            here = [each for each in document["buffers"] if plan[each["id"]].bank == bank.id]
            steps = [step for each in here for step, _ in cells(each, 0)]
            assert bank.live == steps.count(bank.step) == sum(each.bytes for each in bank.buffers)
            assert bank.live + bank.padding + bank.holes == bank.peak
            assert min(bank.padding, bank.holes) >= 0
            assert all(each.live == steps.count(each.step) for each in bank.next_steps)


def test_shared_bytes_count_once():
    chance, shared = random.Random(3), 0
    for _ in range(60):
        graph = random_graph(chance, 5, aliases=0.7)
        plan = heuristic_plan(graph, Options(), "greedy-by-size")
        layout = Prepared(graph, Options()).layout(plan)
        (bank,) = bank_peaks(layout)
        if bank.step is not None:
            times, live = live_curve(layout, 0)
            assert bank.live == live[times <= bank.step][-1] <= bank.peak
            shared += sum(each.bytes for each in bank.buffers) > bank.live
    assert shared > 10
