import copy
import json
import logging
import pickle
from dataclasses import replace
from pathlib import Path

import numpy as np
import pytest

import memplan
from memplan import Graph, MemplanError, Problem, Step, Tensor
from memplan.core.bound import Bound
from memplan.core.errors import InternalError
from memplan.core.options import Options
from memplan.core.plan import Plan
from memplan.core.solvers import Outcome
from memplan.core.solvers.bounds import max_live
from memplan.core.verifier import check_plan
from memplan.graph.planning import candidates, prepared
from memplan.graph.planning.baseline import as_buffers
from memplan.graph.planning.prepared import Prepared, flow_of
from memplan.graph.planning.space import SearchSpace
from memplan.io.json_writer import result_json
from tests.cli.run import run
from tests.graph import solving

PAIR = Problem.from_arrays(lower=[0, 1], upper=[2, 3], size=[8, 4])


def test_lifetimes_follow_the_rules():
    graph = Graph(
        [
            Tensor("unread", 1, source=True),
            Tensor("x", 1, source=True),
            Tensor("state", 1, source=True, retain=True),
            Tensor("weight", 1, constant=True),
            *(Tensor(name, 1) for name in ("a", "dropped", "tmp")),
            Tensor("y", 1, retain=True),
        ],
        [
            Step("f", ("state", "weight"), ("a",)),
            Step("g", ("x",), ("dropped", "y"), ("tmp",)),
            Step("h", ("a",)),
        ],
    )
    lives = {each.id: (each.first, each.last) for each in memplan.solve(graph).plan.values()}
    assert lives == {
        "unread": (0, 0),
        "x": (0, 1),
        "state": (0, 3),
        "a": (0, 2),
        "dropped": (1, 1),
        "tmp": (1, 1),
        "y": (1, 3),
    }
    weight = memplan.solve(graph, weights="arena").plan["weight"]
    assert (weight.first, weight.last) == (0, 3)


@pytest.mark.parametrize("options", [{}, {"reorder": True, "share_repeats": True}])
@pytest.mark.parametrize("sizes", [[], [3, 4]])
def test_a_graph_without_steps(options, sizes):
    graph = Graph([Tensor(f"t{size}", size, source=True) for size in sizes])
    result = memplan.solve(graph, **options)
    assert (result.status, result.peak, result.order) == ("optimal", sum(sizes), ())


def test_a_plan_remembers_its_options(cases):
    graph = memplan.load(cases / "chain.json")
    plan = memplan.solve(graph, keep_inputs=True, bank={"sram": 64}).plan
    assert plan.options == {"keep_inputs": True, "bank": {"sram": 64}}
    assert memplan.verify(graph, plan).valid


@pytest.mark.parametrize(
    ("offset", "bound"),
    [
        ([0, 4], Bound((8,), 8)),
        ([0, 8], Bound((13,), 12)),
        ([0, 8], Bound((12,), 13)),
        ([0, 8], Bound((12,), 12, infeasible="it is said")),
    ],
)
def test_a_false_outcome_never_reaches_the_user(monkeypatch, offset, bound):
    outcome = Outcome(Plan.of(PAIR, np.array([0, 0]), np.array(offset)), bound)
    monkeypatch.setattr("memplan.core.solve.solve_problem", lambda *_: outcome)
    with pytest.raises(InternalError):
        solving.solve(PAIR, Options())


def test_a_plan_above_its_bound_is_not_called_optimal(monkeypatch):
    outcome = Outcome(Plan.of(PAIR, np.array([0, 0]), np.array([0, 9])), Bound((12,), 12, "search"))
    monkeypatch.setattr("memplan.core.solve.solve_problem", lambda *_: outcome)
    result = solving.solve(PAIR, Options())
    assert (result.status, result.proved_by) == ("feasible", None)


def test_the_result_is_no_worse_than_its_start(cases):
    problem = memplan.load(cases / "greedy_n8.csv")
    start = solving.solve(problem, Options(workers=1)).plan
    assert solving.solve(problem, Options(solver="greedy"), start=start).peak == 51


def test_a_graphs_pins_become_hints():
    graph = Graph(
        [Tensor("x", 8, source=True, fixed_offset=64), Tensor("v", 4), Tensor("y", 4)],
        [Step("slice", ("x",), ("v", "y"), views=(memplan.Alias("v", "x", 4),))],
    )
    options = Options(offsets="hint")
    choices = SearchSpace(
        flow_of(Prepared(graph, options).shaped, options, unshaped=graph), options
    )
    assert choices.storages([0], []).problem.hint_offset.tolist() == [64, -1]
    assert solving.solve(graph, options).peak == 12


def test_ctrl_c_in_the_verifier_still_gives_a_verified_plan(monkeypatch):
    check, calls = check_plan, []

    def interrupted_once(*arguments):
        calls.append(None)
        if len(calls) == 1:
            raise KeyboardInterrupt
        return check(*arguments)

    monkeypatch.setattr("memplan.core.solve.check_plan", interrupted_once)
    result = solving.solve(PAIR, Options())
    assert (result.peak, result.stats.interrupted, len(calls)) == (12, True, 2)


def test_ctrl_c_between_choices_keeps_the_best_plan(monkeypatch, cases):
    place, calls = candidates.solve_problem, []

    def poor_then_interrupted(*arguments):
        if calls:
            raise KeyboardInterrupt
        calls.append(place(*arguments))
        return replace(calls[0], plan=replace(calls[0].plan, offset=calls[0].plan.offset + 100))

    monkeypatch.setattr(candidates, "solve_problem", poor_then_interrupted)
    result = memplan.solve(memplan.load(cases / "branches.json"), reorder=True)
    assert (result.status, result.peak, result.stats.interrupted) == ("feasible", 112, True)


def test_too_little_room_for_any_order_says_how_much_is_needed(cases):
    result = memplan.solve(memplan.load(cases / "branches.json"), reorder=True, capacity=11)
    assert (result.status, result.lower_bound) == ("infeasible", 12)
    assert "12 bytes" in result.reason and "any order" in result.reason


def test_a_layout_counts_shared_bytes_once(cases):
    graph = memplan.load(cases / "in_place_order.json")
    plan = memplan.solve(graph, reorder=True).plan
    layout = Prepared(graph, Options()).layout(plan)
    assert list(layout.graph.steps) == ["f", "g", "relu", "h"]
    assert (max_live(layout.problem), max_live(layout.storages)) == (36, 24)
    assert layout.storage[plan.rows["a"]] == layout.storage[plan.rows["b"]]
    with pytest.raises(MemplanError, match="InvalidPlan"):
        Prepared(graph, Options()).layout(replace(plan, order=None))


def test_prepare_gives_one_buffer_for_tensors_that_share_bytes(cases):
    graph = memplan.load(cases / "in_place_order.json")
    assert list(as_buffers(Prepared(graph, Options())).problem.ids) == [
        "x",
        "a",
        "b",
        "c",
        "y",
    ]
    buffers = as_buffers(Prepared(graph, Options(reorder=True)), best_order=True)
    assert list(buffers.problem.ids) == ["x", "a", "c", "y"]
    plan = buffers.plan(np.zeros(4, dtype=np.int64), np.array([16, 0, 20, 16]))
    assert Prepared(graph, Options()).verify(plan).valid


def test_a_solve_is_logged(caplog):
    with caplog.at_level(logging.INFO, logger="memplan"):
        solving.solve(PAIR, Options())
    assert "optimal: peak 12" in caplog.text


def test_one_solve_with_three_outputs_shapes_and_verifies_once(monkeypatch, cases, tmp_path):
    calls = []
    for name in ("shape_graph", "check_graph_plan"):
        real = getattr(prepared, name)
        monkeypatch.setattr(prepared, name, lambda *given, f=real: calls.append(f) or f(*given))
    outputs = [word for name in ("a.json", "a.h", "a.svg") for word in ("-o", tmp_path / name)]
    assert run("solve", cases / "chain.json", *outputs).code == 0
    assert [each.__name__ for each in calls] == ["shape_graph", "check_graph_plan"]


@pytest.mark.parametrize(
    "false",
    [
        {"peak": 11},
        {"peak": 13},
        {"lower_bound": 13},
        {"banks": [{"id": "arena", "peak": 11}]},
        {"objective": {"kind": "spill", "value": [11]}},
    ],
)
def test_a_plan_that_states_a_false_figure_is_invalid(false):
    true = json.loads(result_json(memplan.solve(PAIR)))
    assert memplan.verify(PAIR, dict(true)).valid
    assert [each.code for each in memplan.verify(PAIR, true | false).findings] == ["Peak"]


@pytest.mark.parametrize("copied", [copy.deepcopy, lambda graph: pickle.loads(pickle.dumps(graph))])
@pytest.mark.parametrize("name", ["tests/cases/view_skip.json", "models/gestures.tflite"])
def test_a_graph_that_was_solved_can_be_copied_and_solved_again(name, copied):
    graph = memplan.load(Path(__file__).parents[3] / name)
    peak = memplan.solve(graph, in_place=True).peak
    assert memplan.solve(copied(graph), in_place=True).peak == peak
