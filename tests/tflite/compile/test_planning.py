"""Runs, the search and the placement, without a C compiler."""

import itertools
import math
import random

import numpy as np
import pytest

from memplan.core.budget import Budget
from memplan.tflite.compile.choosing import choose
from memplan.tflite.compile.layers import Value
from memplan.tflite.compile.loops import Statement, rolled
from memplan.tflite.compile.placement import Slide, place
from memplan.tflite.compile.search import RunSearch
from models.tflite_builder import build
from tests.tflite.compile.building import quickly_placed
from tests.tflite.compile.cuts import lowered, random_cut
from tests.tflite.compile.networks import QuantisedNet, random_network


def replay(placed):
    """Label each byte with its value and its place in it, and check all that any call reads."""
    timetable, program = placed.timetable, placed.timetable.program
    offsets = dict(zip(timetable.regions, placed.plan.offset.tolist(), strict=True))
    memory, numbers = np.full(placed.ram, -1), {}

    def labels(owner, start, stop):
        return (numbers.setdefault(owner, len(numbers)) << 32) + np.arange(start, stop)

    def at(region, offset, size):
        assert offsets[region] + offset >= 0
        return memory[offsets[region] + offset :][:size]

    def assert_holds(address, owner, start, stop):
        assert np.array_equal(at(*address, stop - start), labels(owner, start, stop))

    for value, home in timetable.at_start.items():
        at(home, 0, value.size)[:] = labels(value, 0, value.size)
    for action in (each for _, actions in timetable.runs for each in actions):
        if isinstance(action, Slide):
            at(*action.to, action.size)[:] = at(*action.source, action.size).copy()
            continue
        layer, kernel, inputs, others, row, rows = action
        if kernel.accumulates and row:
            assert_holds(others[-1], layer, 0, kernel.scratch)
        # Writing first also catches a call that overwrites what it reads.
        start, stop = kernel.writes.starts[row], kernel.writes.stops[row + rows - 1]
        at(*others[0], stop - start)[:] = labels(layer.output, start, stop)
        if kernel.scratch:
            at(*others[-1], kernel.scratch)[:] = labels(layer, 0, kernel.scratch)
        assert_holds(others[0], layer.output, start, stop)
        for value, spans, address in zip(layer.inputs, kernel.reads, inputs, strict=True):
            if address and not isinstance(address.within, Value):
                assert_holds(address, value, spans.starts[row], spans.stops[row + rows - 1])
    for value in program.outputs + program.states + program.inputs * program.keep_inputs:
        assert_holds((timetable.at_end[value], 0), value, 0, value.size)


@pytest.mark.parametrize("seed", range(10, 34))
def test_every_call_finds_its_rows(seed):
    target = ("cortex-m7", "cortex-m55")[seed % 2]
    _, program = lowered(random_network(seed, 6), target, keep=seed % 3 == 1, stream=seed % 3 == 2)
    replay(quickly_placed(program, random_cut(program, seed), moves=seed // 3 % 3))


def test_a_shortcut_moves_out_of_the_way():
    """Each sum lands between its inputs, and would split the room that the next block needs."""
    net = QuantisedNet(random.Random(0), "int8")
    x = net.input([1, 32, 1, 8])
    for _ in range(3):
        wide = net.graph.apply("RELU", [net.convolution(x, 32)])
        x = net.binary(net.convolution(wide, 8), x)
    net.graph.outputs = [x]
    _, program = lowered(build(net.graph))
    cut = RunSearch(program).smallest(math.inf)

    placed = place(program, cut)

    assert placed.ram <= cut.ram < quickly_placed(program, cut, moves=1).ram
    replay(placed)


def chain(seed):
    net = QuantisedNet(random.Random(seed), "int8")
    x = net.input([1, 12, 5, 3])
    for _ in range(3):
        x = net.convolution(x, net.chance.choice([2, 8, 16]))
    net.graph.outputs = [x]
    return lowered(build(net.graph), "cortex-m7")[1]


def test_a_spent_budget_still_gives_a_right_plan():
    replay(choose(chain(0), math.inf, 10**6, (), Budget(None, 0)).placed)


def all_cuts(search, stop):
    """Yield the RAM and the instructions of each way to cover the layers with candidates."""
    if not stop:
        yield 0, 0
        return
    for last in search.ending[stop - 1]:
        for ram, instructions in all_cuts(search, last.first):
            yield max(ram, last.ram), instructions + last.instructions


@pytest.mark.parametrize("seed", range(3))
def test_the_search_agrees_with_brute_force(seed):
    search = RunSearch(chain(seed))
    search.fuse(search.fastest(math.inf).ram)
    cuts = sorted(all_cuts(search, 3))
    quickest = list(itertools.accumulate((time for _, time in cuts), min))
    for limit, time in dict(zip((ram for ram, _ in cuts), quickest, strict=True)).items():
        assert search.fastest(limit).instructions == pytest.approx(time)
    assert search.fastest(cuts[0][0] - 1) is None
    for allowed in (quickest[-1] * factor for factor in (1.001, 1.02, 1.2, 9)):
        least = min(ram for ram, time in cuts if time <= allowed)
        assert least <= search.smallest(allowed).ram <= least * 1.01
        assert search.smallest(allowed).instructions <= allowed


@pytest.mark.parametrize("seed", range(4))
def test_a_ceiling_loses_no_cut_below_it(seed):
    full, pruned = RunSearch(chain(seed)), RunSearch(chain(seed))
    full.fuse(10**9)
    ceiling = full.smallest(math.inf).ram
    pruned.fuse(ceiling)
    assert pruned.fastest(ceiling).instructions == full.fastest(ceiling).instructions


def test_statements_that_step_evenly_become_a_loop():
    body = [[Statement("f({}, {});", (7, 9 - 2 * i)), Statement("g({});", (i,))] for i in range(4)]
    statements = [Statement("g({});", (5,)), *itertools.chain(*body), Statement("g({});", (9,))]
    assert list(rolled(statements)) == [
        "g(5);",
        "for (volatile int i = 0; i < 4; i++) {",
        "    f(7, 9 - 2 * i);",
        "    g(i);",
        "}",
        "g(9);",
    ]
