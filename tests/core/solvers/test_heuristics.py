import csv
import itertools
import random

import numpy as np
import pytest

import memplan
from memplan.core.options import Options
from memplan.core.plan import Plan
from memplan.core.solvers import heuristics
from memplan.core.solvers.heuristics import HEURISTICS
from tests.analysis.documents import buffer, heuristic_plan, is_valid, problem, random_document


def offsets(method, *buffers, **capacities):
    return HEURISTICS[method](memplan.load(problem(*buffers, **capacities)))[1].tolist()


@pytest.mark.parametrize("method", HEURISTICS)
def test_every_plan_is_valid(method):
    chance, planned = random.Random(1), 0
    for _ in range(150):
        document = random_document(chance, chance.randint(1, 9))
        loaded = memplan.load(document)
        if (placed := HEURISTICS[method](loaded)) is not None:
            assert is_valid(document, Plan.of(loaded, *placed)), document
            planned += 1
    assert planned > 50


@pytest.mark.parametrize("method", HEURISTICS)
def test_the_best_bank_fills_first_and_no_room_is_no_plan(method):
    buffers = [buffer("a", 8, 0, 0), buffer("b", 8, 0, 0)]
    bank, _ = HEURISTICS[method](memplan.load(problem(*buffers, near=8, far=16)))
    assert sorted(bank) == [0, 1]
    assert HEURISTICS[method](memplan.load(problem(*buffers, near=15))) is None
    assert offsets(method) == []


def test_no_reuse_steps_over_pins_and_aligns():
    buffers = [
        buffer("a", 3, 0, 0),
        buffer("pin", 4, 5, 5, fixed_offset=6),
        buffer("b", 4, 1, 1, alignment=4),
        buffer("c", 1, 2, 2),
    ]
    assert offsets("no-reuse", *buffers) == [0, 6, 12, 16]


def test_an_arena_merges_free_blocks_and_takes_the_first_or_the_tightest():
    buffers = [
        *(buffer(id, 2, 0, 0) for id in "ab"),
        buffer("wall", 1, 0, 9),
        buffer("c", 3, 0, 0),
        buffer("roof", 1, 0, 9),
        buffer("new", 3, 1, 1),
    ]
    assert offsets("first-fit-in-time", *buffers) == [0, 2, 4, 5, 8, 0]
    assert offsets("best-fit-in-time", *buffers) == [0, 2, 4, 5, 8, 5]


@pytest.mark.parametrize(
    ("method", "lowest"),
    [
        ("greedy-by-size", "big"),
        ("greedy-by-size-best-fit", "big"),
        ("greedy-by-area", "wide"),
        ("greedy-by-length", "long"),
        ("greedy-by-conflicts", "busy"),
        ("greedy-by-breadth", "busy"),
    ],
)
def test_each_order_starts_with_the_buffer_that_it_is_named_for(method, lowest):
    rivals = [
        buffer("big", 20, 10, 10),
        buffer("wide", 10, 5, 14),
        buffer("long", 1, 10, 40),
        buffer("busy", 8, 0, 10),
    ]
    crowd = [buffer(f"c{n}", 7, 0, 0) for n in range(9)]
    assert rivals[offsets(method, *rivals, *crowd).index(0)]["id"] == lowest


def test_shared_objects_never_split_an_object():
    buffers = [buffer("big", 8, 0, 0), buffer("a", 4, 1, 1), buffer("b", 4, 1, 1)]
    assert offsets("shared-objects", *buffers) == [0, 0, 8]


def test_least_in_ranges():
    values = np.random.default_rng(0).permutation(13)
    start, stop = np.array(list(itertools.product(range(14), repeat=2))).T
    expected = [min(values[low:high], default=13) for low, high in zip(start, stop, strict=True)]
    assert heuristics._least_in_ranges(values, start, stop).tolist() == expected


def test_greedy_by_size_gives_the_head_that_tflite_micro_does(corpus):
    with (corpus / "tflite" / "EXPECTED.tsv").open() as file:
        rows = list(csv.DictReader(file, delimiter="\t"))
    assert rows
    for row in rows:
        model = memplan.load(corpus / "tflite" / row["file"])
        plan = heuristic_plan(model, Options(), "greedy-by-size")
        assert plan.peaks() == [int(row["greedy_head"])], row["file"]
