"""The verifier, on schedules that are written out here."""

import json
from pathlib import Path

import pytest

import memplan
from tests.scheduling.graphs import alias, graph_of, skip_connection

SAVED = Path(__file__).parent / "saved"


def load(tensor, offset, backing):
    return {"do": "load", "tensor": tensor, "offset": offset, "backing_offset": backing}


def store(tensor, offset, backing):
    return load(tensor, offset, backing) | {"do": "store"}


def run(step, **offsets):
    return {"do": "run", "step": f"s{step}", "offsets": offsets}


def codes(graph, actions, **figures):
    report = memplan.verify(graph, {"capacity": 96, "actions": actions, **figures})
    return [finding.code for finding in report.findings]


SPILLING = [
    load("x", 32, 0),
    run(0, x=32, a=0),
    store("a", 0, 0),
    run(1, a=0, b=48),
    run(2, b=48, c=0),
    load("a", 64, 0),
    run(3, c=0, d=48),
    run(4, a=64, d=48, y=0),
    store("y", 0, 0),
]


def test_a_schedule_needs_only_its_capacity_and_actions():
    assert codes(skip_connection(), SPILLING) == []
    assert codes(skip_connection(), SPILLING, moved=64, lower_bound=64, backing_peak=32) == []


@pytest.mark.parametrize(
    ("index", "instead", "code"),
    [
        (0, [], "Absent"),
        (0, [load("x", 32, -16)], "Bounds"),
        (0, [load("z", 32, 0)], "Tensor"),
        (1, [run(0, x=32, a=16)], "Overlap"),
        (1, [run(0, x=32)], "Missing"),
        (1, [run(0, x=32, a=0, y=80)], "Tensor"),
        (2, [], "Absent"),
        (2, [store("a", 0, 0), store("x", 32, 16)], "Absent"),
        (3, [run(1, a=0, b=64)], "Bounds"),
        (3, [], "Order"),
        (4, [load("a", 64, 0), run(2, b=48, c=0)], "Absent"),
        (5, [load("a", 64, 8)], "Absent"),
        (7, [run(4, a=32, d=48, y=0)], "Absent"),
        (7, [run(4, a=64, d=48, y=0)] * 2, "Order"),
        (8, [], "Retained"),
        (8, [store("y", 0, 0), store("d", 48, 8)], "Retained"),
    ],
)
def test_each_wrong_action_is_found(index, instead, code):
    actions = [*SPILLING[:index], *instead, *SPILLING[index + 1 :]]
    assert codes(skip_connection(), actions)[0] == code


@pytest.mark.parametrize(
    ("figures", "code"),
    [
        ({"moved": 32}, "Moved"),
        ({"lower_bound": 65}, "Moved"),
        ({"backing_peak": 16}, "Peak"),
        ({"backing": {"y": 16}}, "Retained"),
        ({"backing": {"x": 16}}, "Absent"),
        ({"options": {"alignment": 32}}, "Alignment"),
    ],
)
def test_each_false_statement_is_found(figures, code):
    assert codes(skip_connection(), SPILLING, **figures)[0] == code


def test_a_capacity_that_is_typed_overrides_the_files():
    assert not memplan.verify(skip_connection(), {"capacity": 96, "actions": SPILLING}, capacity=95)


def test_sources_cannot_start_in_one_place():
    graph = graph_of({"x": 8, "w": 8, "y": 8}, "xw>y", sources="xw")
    assert codes(graph, [load("x", 0, 0), load("w", 8, 4), run(0, x=0, w=8, y=16)]) == ["Absent"]


@pytest.mark.parametrize("keys", [{"updates": ["x"]}, {}])
def test_an_update_makes_every_other_copy_stale(keys):
    graph = graph_of({"x": 8, "a": 8, "y": 8}, ("x>a", keys), "x>y", retain="" if keys else "x")
    first, last = [load("x", 0, 0), run(0, x=0, a=8)], [run(1, x=32, y=8), store("x", 32, 0)]
    assert codes(graph, [*first, store("x", 0, 0), load("x", 32, 0), *last]) == []
    assert codes(graph, [*first, load("x", 32, 0), *last]) == ["Absent"]
    assert codes(graph, [load("x", 32, 0), *first, *last])[0] == "Absent"


def test_a_view_lies_in_its_input_and_may_be_loaded_from_its_bytes():
    graph = graph_of(
        {"x": 16, "v": 8, "y": 8}, ("x>v", {"views": alias("v", "x", offset=8)}), "v>y"
    )
    start = [load("x", 0, 0), run(0, x=0, v=8)]
    assert codes(graph, [*start, run(1, v=8, y=0)]) == []
    assert codes(graph, [*start, load("v", 32, 8), run(1, v=32, y=0)], moved=8) == []
    assert codes(graph, [*start, load("v", 32, 0), run(1, v=32, y=0)]) == ["Absent"]
    assert codes(graph, [start[0], run(0, x=0, v=16), run(1, v=8, y=0)]) == ["View"]


@pytest.mark.parametrize(
    ("keys", "offset", "later", "valid"),
    [
        ({"in_place": alias("a", "x")}, 16, "a>y", True),
        ({"in_place": alias("a", "x")}, 12, "a>y", False),
        ({"in_place": alias("a", "x")}, 16, "ax>y", False),
        ({}, 16, "a>y", False),
        ({"overlaps": alias("a", "x", lead=4)}, 12, "a>y", True),
        ({"overlaps": alias("a", "x", lead=4)}, 13, "a>y", False),
        ({"parts": alias("a", "x", offset=0)}, 16, "ax>y", True),
        ({"parts": alias("a", "x", offset=0)}, 12, "a>y", False),
    ],
)
def test_an_output_lies_on_an_input_only_as_its_step_allows(keys, offset, later, valid):
    graph = graph_of({"x": 8, "a": 8, "y": 8}, ("x>a", keys), later)
    again = {"x": 64} if "x" in later else {}
    actions = [load("x", 16, 0), run(0, x=16, a=offset), load("x", 64, 0)]
    assert codes(graph, [*actions, run(1, a=offset, y=32, **again)]) == (
        [] if valid else ["Overlap"]
    )


def test_outputs_and_scratch_share_no_byte():
    graph = graph_of({"x": 8, "a": 8, "t": 8}, ("x>a", {"scratch": ["t"]}))
    assert codes(graph, [load("x", 0, 0), run(0, x=0, a=8, t=12)]) == ["Overlap"]


def test_a_streamed_weight_must_survive_in_the_backing_memory():
    graph = graph_of({"w": 8, "y": 8}, "w>y", retain="y", w={"constant": True})
    actions = [load("w", 0, 0), run(0, w=0, y=8)]
    assert codes(graph, [*actions, store("y", 8, 8)]) == []
    assert codes(graph, [*actions, store("y", 8, 0)]) == ["Retained"]


def test_a_malformed_action_is_named():
    with pytest.raises(memplan.MemplanError, match=r"actions\[1\].*'ofsets'.*'offsets'"):
        codes(skip_connection(), [SPILLING[0], {"do": "run", "step": "s0", "ofsets": {}}])


def test_a_saved_schedule_still_opens():
    report = memplan.verify(SAVED / "graph.json", SAVED / "schedule.json")
    assert report
    assert report.recorded == {"alignment": 8}
    assert json.loads((SAVED / "schedule.json").read_text())["moved"] > 0
