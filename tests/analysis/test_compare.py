import csv
import json
import random
import re
from pathlib import Path
from xml.etree import ElementTree

import numpy as np
import pytest

import memplan
from memplan.core.solvers.heuristics import HEURISTICS
from tests.analysis.documents import buffer, is_valid, problem, random_document, recorded
from tests.cli.run import run
from tests.graph.planning.graphs import random_graph

MODELS = Path(__file__).parents[2] / "models"
FOR_PEAKS = [method for method in HEURISTICS if method != "most-accesses-first"]
PAIR = problem(buffer("a", 8, 0, 0), buffer("b", 4, 1, 1))


def by_method(comparison):
    return {row.method: row for row in comparison.rows}


def assert_memplan_leads(rows):
    own, *others = rows
    assert own.method == "memplan"
    for row in others:
        if row.peak is not None:
            assert own.peak is not None and own.objective <= row.objective
            assert row.lower_bound <= row.peak
            assert len(row.peaks) > 1 or own.peak <= row.peak


@pytest.mark.parametrize(
    "budget", [{"time_limit": 0}, {"work_limit": 1}, {"solver": "greedy"}, {"fit": True}, {}]
)
def test_memplan_is_never_above_another_row(budget):
    chance = random.Random(7)
    for _ in range(25):
        document = random_document(chance, chance.randint(4, 9 if budget else 6))
        objective = chance.choice(["spill", "total"])
        rows = memplan.compare(document, workers=1, objective=objective, **budget).rows
        assert_memplan_leads(rows)
        assert all(is_valid(document, row.plan) for row in rows if row.peak is not None)


def test_the_same_holds_for_graphs_with_aliases():
    chance = random.Random(8)
    for _ in range(20):
        graph = random_graph(chance, 6, aliases=0.5)
        flags = {name: chance.random() < 0.4 for name in ("reorder", "share_repeats")}
        rows = memplan.compare(graph, workers=1, work_limit=1, **flags).rows
        assert_memplan_leads(rows)
        assert all(memplan.verify(graph, row.plan) for row in rows)


def test_heuristics_keep_the_order_given(cases):
    rows = by_method(memplan.compare(cases / "branches.json", reorder=True))
    assert (rows["memplan"].peak, rows["greedy-by-size"].peak) == (12, 21)


def test_a_heuristic_that_finds_no_plan_is_a_row(cases):
    ran = run("compare", cases / "greedy_n8.csv", "--capacity", 51, "--json")
    rows = {row["method"]: row for row in ran.json["rows"]}
    assert (ran.code, list(rows)) == (0, ["memplan", *FOR_PEAKS])
    assert rows["memplan"].keys() >= {"input", "status", "peak", "lower_bound", "seconds"}
    assert (rows["memplan"]["status"], rows["memplan"]["peak"]) == ("optimal", 51)
    assert (rows["greedy-by-size"]["status"], rows["greedy-by-size"]["peak"]) == ("unknown", None)
    assert "too large" in run("compare", cases / "greedy_n8.csv", "--capacity", 51).out
    assert run("compare", cases / "greedy_n8.csv", "--capacity", 50).code == 1


def test_an_input_with_all_its_offsets_is_a_row_and_is_placed_afresh(tmp_path):
    path = tmp_path / "placed.csv"
    path.write_text("id,lower,upper,size,offset\na,0,1,8,0\nb,1,2,4,20\n")
    ran = run("compare", path, "--json")
    peaks = {row["method"]: row["peak"] for row in ran.json["rows"]}
    assert (peaks["input"], peaks["memplan"], peaks["no-reuse"], ran.err) == (24, 8, 12, "")
    assert by_method(memplan.compare(path, bank={"sram": 64}))["input"].peak == 24

    path.write_text("id,lower,upper,size,offset\na,0,1,8,\nb,1,2,4,20\n")
    rows = by_method(memplan.compare(path))
    assert "input" not in rows and rows["memplan"].peak == 24


def test_a_graph_with_all_its_offsets_is_a_row(cases):
    document = json.loads((cases / "chain.json").read_text())
    for number, tensor in enumerate(document["tensors"]):
        tensor["fixed_offset"] = 100 * number
    rows = by_method(memplan.compare(document))
    assert rows["memplan"].peak == 16 and rows["input"].peak > 200


def test_a_plan_file_is_a_row_and_brings_its_options(cases, tmp_path):
    plan = tmp_path / "ours.json"
    run("solve", cases / "chain.json", "--keep-inputs", "-o", plan)
    rows = run("compare", cases / "chain.json", "--plan", plan, "--json").json["rows"]
    assert [(row["method"], row["peak"]) for row in rows[:2]] == [("memplan", 24), (str(plan), 24)]


def test_an_invalid_plan_is_a_row_that_says_why(cases, tmp_path):
    (tmp_path / "stale.csv").write_text("id,offset\nnobody,0\n")
    ran = run("compare", cases / "greedy_n8.csv", "--plan", tmp_path / "stale.csv")
    assert ran.code == 1
    assert "invalid" in ran.out and "is not valid for this input" in ran.out


def test_functions_are_rows(cases):
    methods = {
        "stacked": lambda each: np.cumsum(each.size) - each.size,
        "named": lambda each: {name: 100 * row for row, name in enumerate(each.ids)},
        "careless": lambda each: [0] * len(each),
        "stuck": lambda each: None,
    }
    rows = by_method(memplan.compare(cases / "view_skip.json", methods=methods))
    assert rows["stacked"].peak == rows["no-reuse"].peak < rows["named"].peak
    assert (rows["careless"].status, rows["stuck"].status) == ("invalid", "unknown")


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ({"sources": []}, "no input"),
        ({"sources": PAIR, "methods": {"memplan": print}}, "already a row"),
        ({"sources": PAIR, "methods": {"short": lambda _: [0]}}, "1 offsets for 2"),
        ({"sources": [PAIR, PAIR], "plans": {"ours": {"a": 0, "b": 0}}}, "one input"),
        ({"sources": PAIR, "output": "table.txt"}, "must end in"),
        ({"sources": [PAIR, PAIR], "reorder": True}, "#1: --reorder needs a graph"),
    ],
)
def test_bad_usage(arguments, message):
    with pytest.raises(memplan.MemplanError, match=message):
        memplan.compare(**arguments)


def test_the_summary():
    tight = problem(buffer("a", 8, 0, 0), buffer("b", 8, 1, 1), ram=8)
    summary = memplan.compare([PAIR, tight, problem()]).summary
    own, last = summary[0], summary[-1]
    assert (own.method, own.planned, own.best, own.mean_gap) == ("memplan", 3, 3, 0)
    assert (last.method, last.inputs, last.planned, last.best) == ("no-reuse", 3, 2, 1)
    assert (last.mean_gap, last.worst_gap) == (50, 100)


def test_files_keep_names_as_text(tmp_path):
    name = "=1+1,<b>"
    paths = [tmp_path / f"out.{kind}" for kind in ("CSV", "json", "svg")]
    memplan.compare(PAIR, plans={name: {"a": 0, "b": 8}}, output=paths)
    with paths[0].open(newline="") as file:
        row = list(csv.DictReader(file))[1]
    assert (row["method"], row["peak"], row["gap"]) == (f"'{name}", "12", "50.0000")
    assert json.loads(paths[1].read_text())["rows"][1]["method"] == name
    assert name in "".join(ElementTree.parse(paths[2]).getroot().itertext())


def test_an_input_is_never_overwritten(tmp_path):
    path = tmp_path / "input.csv"
    path.write_text("id,lower,upper,size\na,0,1,8\n")
    assert run("compare", path, "-o", path).code == 2
    assert path.read_text().startswith("id,lower")


def test_ctrl_c_keeps_the_finished_inputs():
    def stop_at_second(given):
        if len(given) == 1:
            raise KeyboardInterrupt

    inputs = [PAIR, problem(buffer("a", 8, 0, 0)), PAIR]
    comparison = memplan.compare(inputs, methods={"ours": stop_at_second})
    assert comparison.interrupted and {row.input for row in comparison.rows} == {"#1"}


@pytest.mark.parametrize("objective", ["spill", "total", "traffic"])
def test_with_several_banks_only_an_optimum_has_no_gap(objective):
    chance = random.Random(11)
    for document in [MODELS / "banks.json", *(random_document(chance, 5) for _ in range(15))]:
        for row in memplan.compare(document, objective=objective, workers=1).rows:
            assert not row.valid or (row.gap == 0) == (row.status == "optimal")


@pytest.mark.parametrize(
    ("name", "flags"),
    [
        ("banks.json", []),
        ("unet.json", ["--capacity", "416KiB"]),
        ("unet.json", ["--reorder"]),
        ("gestures.tflite", ["--in-place", "--reorder"]),
    ],
)
def test_greedy_by_size_has_one_value_in_solve_the_report_and_compare(tmp_path, name, flags):
    solved = run("solve", MODELS / name, *flags, "-o", tmp_path / "report.html", "--json").json
    rows = run("compare", MODELS / name, *flags, "--json").json["rows"]
    (peaks,) = [row["peaks"] for row in rows if row["method"] == "greedy-by-size"]
    data = re.search(r'id="data".*?>(.*)</script>', (tmp_path / "report.html").read_text())[1]
    assert [panel["peak"] for panel in json.loads(data)["greedy"]["panels"]] == peaks
    assert solved["stats"]["greedy_peaks"] == peaks


def test_a_heuristic_that_breaks_a_rule_has_no_plan():
    rows = by_method(memplan.compare(PAIR, constraints={"a": {"apart": ["b"]}}))
    assert (rows["memplan"].peak, rows["no-reuse"].peak) == (12, 12)
    greedy = rows["greedy-by-size"]
    assert (greedy.status, greedy.peak, greedy.reason) == (
        "unknown",
        None,
        "its plan breaks a rule",
    )


def test_a_recorded_allocator_that_reserved_more_than_the_capacity_does_not_fit():
    own, theirs, *_ = memplan.compare(recorded(), capacity=150).rows
    assert (own.valid, theirs.valid, theirs.overflow) == (True, False, {"arena": 50})


def test_a_recorded_allocator_is_a_row_with_what_it_reserved():
    own, theirs = memplan.compare(recorded()).rows[:2]
    assert (own.peak, theirs.method, theirs.status, theirs.peak) == (90, "pytorch", "feasible", 200)
    assert theirs.reason == "45.0% of the 200 bytes that it reserved was needed"


def test_a_hard_problem(corpus):
    rows = memplan.compare(corpus / "hard" / "A.1048576.csv", time_limit=60).rows
    assert (rows[0].status, rows[0].peak) == ("optimal", 1_048_576)
    assert all(row.peak > 1_048_576 for row in rows[1:])
