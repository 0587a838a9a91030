"""The exact search, with every combination of its pruning pruning, against brute force."""

import numpy as np
import pytest

import memplan
from memplan.core.solvers.native import ALL_PRUNING, Effort, Fitting, Instance, Skyline, Stop
from tests.differential import check_planted, search
from tests.oracle import optimum, planted_problem, random_problem


def at_the_edge(seed):
    """A problem whose capacities are its least peaks, and the same with a byte less."""
    document = random_problem(seed)
    least = optimum(document, "spill")
    if least is None or 0 in least:
        return
    pins = [b["fixed_offset"] + b["bytes"] for b in document["buffers"] if b.get("fixed_offset")]
    for less in (0, 1):
        capacities = [least[0] - less, *least[1:]][::-1]
        if (
            capacities[-1] >= max([1, *pins, *(b["bytes"] for b in document["buffers"])])
            or not less
        ):
            banks = zip(document["banks"], capacities, strict=True)
            yield {**document, "banks": [{**b, "capacity": c} for b, c in banks]}, not less


@pytest.mark.parametrize("first", range(0, 200, 50))
def test_every_combination_of_pruning_agrees_with_brute_force(first):
    verdicts = set()
    for seed in range(first, first + 50):
        for document, fits in at_the_edge(seed):
            problem = memplan.load(document)
            for pruning in range(ALL_PRUNING + 1):
                assert search(problem, pruning, seed) is fits, (seed, pruning)
            verdicts.add(fits)
    assert verdicts == {True, False}


def test_a_planted_packing_is_never_refuted():
    outcomes = [check_planted(seed) for seed in range(400)]
    assert outcomes.count("planted and found") > 300


@pytest.mark.parametrize(
    ("name", "least"), [("gap_n10_4_5", 5), ("gap_n13_16_18", 18), ("gap_n17_12_14", 14)]
)
def test_an_optimum_above_max_live_is_proved_under_any_rules(cases, name, least):
    problem = memplan.load(cases / f"{name}.csv")
    for pruning in range(1, ALL_PRUNING + 1, 2):
        assert search(problem, pruning, capacities=(least - 1,), work=5000) is False
        assert search(problem, pruning, capacities=(least,), work=5000) is True


def started(problem):
    instance = Instance(problem)
    return instance, Skyline(instance, Effort()).run(instance.capacities, 0, Effort())


def test_a_failure_with_glue_is_no_proof():
    # The two of size 1 meet end to end, but the pins leave them different bytes.
    buffers = [
        {"id": "a", "bytes": 1, "first": 0, "last": 0},
        {"id": "b", "bytes": 1, "first": 1, "last": 1},
        {"id": "low", "bytes": 1, "first": 0, "last": 0, "fixed_offset": 0},
        {"id": "high", "bytes": 1, "first": 1, "last": 1, "fixed_offset": 1},
        {"id": "long", "bytes": 1, "first": 0, "last": 1},
    ]
    instance, start = started(memplan.load({"buffers": buffers}))
    start = type(start).of(instance.problem, start.bank, np.add(start.offset, (0, 0, 0, 0, 9)))
    glued = Fitting(instance, (3,), start, seed=0, glue=1)
    assert glued.run(Effort()) is None and glued.exhausted
    assert Fitting(instance, (3,), start, seed=0).run(Effort()) is True


def test_it_goes_on_from_where_it_stopped(cases):
    instance, start = started(memplan.load(cases / "planted" / "tight_101.csv"))
    whole, sliced = (Fitting(instance, (1024,), start, seed=1) for _ in range(2))
    assert whole.run(Effort()) is True
    slices = 1
    while sliced.run(Effort(0.05)) is None:
        slices += 1
    assert slices > 1 and (sliced.plan().offset == whole.plan().offset).all()


def test_a_stop_ends_it(cases):
    instance, start = started(memplan.load(cases / "planted" / "banks_101.json"))
    stop = Stop()
    stop.request()
    assert Fitting(instance, (1024, 2048, 4096), start, seed=0).run(Effort(stop=stop)) is None


def test_a_window_refutes_only_what_cannot_fit():
    for seed in range(150):
        instance, start = started(memplan.load(planted_problem(seed)))
        for buffers in (8, 16, 64):
            refuted = instance.refute_near_overflow(
                instance.capacities, start, Effort(2), buffers=buffers, seed=seed
            )
            assert not refuted, seed
