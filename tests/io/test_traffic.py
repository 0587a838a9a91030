from dataclasses import replace
from pathlib import Path

import numpy as np
import pytest

import memplan
from memplan import MemplanWarning
from tests.cli.run import run
from tests.io.reading import read, refused

CSV = "id,lower,upper,size,Accesses\na,0,2,8,5\nb,1,3,4,\nc,1,3,4,0\n"


def buffer(name, size=8, **keys):
    return {"id": name, "bytes": size, "first": 0, "last": 1, **keys}


def test_a_problem_gives_accesses_and_costs():
    banks = [{"id": "tcm", "cost": 0}, {"id": "sram"}, {"id": "psram", "cost": "9"}]
    buffers = [buffer("a", accesses=5), buffer("b"), buffer("c", bytes_moved=20)]
    problem = memplan.load({"banks": banks, "buffers": buffers})
    assert (problem.bytes_moved.tolist(), problem.costs) == ([40, 8, 20], (0, 2, 9))


def test_a_csv_column_gives_accesses_and_is_repeated_in_a_plan(tmp_path):
    problem = read(tmp_path, CSV)
    assert problem.bytes_moved.tolist() == [40, 4, 0]
    memplan.save(memplan.solve(problem), tmp_path / "plan.csv", source=problem)
    lines = (tmp_path / "plan.csv").read_text().splitlines()
    assert [line.rpartition(",")[0] for line in lines] == CSV.splitlines()


def test_a_trace_counts_its_reads_and_writes_unless_a_buffer_states_them():
    uses = {"a": ["write", "read", "read"], "b": [], "c": ["read"]}
    events = [
        {"step": 0, "op": op, "buffer": name}
        for name in uses
        for op in ("begin", *uses[name], "end")
    ]
    buffers = [buffer("a"), buffer("b"), buffer("c", accesses=7)]
    assert memplan.load({"buffers": buffers, "events": events}).bytes_moved.tolist() == [24, 0, 56]


@pytest.mark.parametrize("name", ["out.json", "out.csv"])
@pytest.mark.parametrize("traffic", [[40, 4, 0], [8, 4, 4], [20, 4, 4], [20, 12, 2**62 - 1]])
def test_a_saved_problem_keeps_its_traffic(tmp_path, name, traffic):
    problem = replace(read(tmp_path, CSV), traffic=np.array(traffic, dtype=object))
    memplan.save(problem, tmp_path / name)
    assert memplan.load(tmp_path / name).bytes_moved.tolist() == traffic


def test_a_cost_is_saved_as_json_and_refused_as_csv(tmp_path):
    problem = memplan.load({"banks": [{"id": "tcm", "cost": 0}], "buffers": [buffer("a")]})
    memplan.save(problem, tmp_path / "out.json")
    assert memplan.load(tmp_path / "out.json").costs == (0,)
    assert "hold the cost" in refused(memplan.save, problem, tmp_path / "out.csv")


def test_a_column_of_notes_named_accesses_is_an_error_only_for_traffic(tmp_path):
    notes = CSV.replace(",5", ",rw")
    with pytest.warns(MemplanWarning, match="row 2, column accesses"):
        problem = read(tmp_path, notes)
    memplan.save(problem, tmp_path / "out.csv")
    assert (tmp_path / "out.csv").read_text() == notes
    assert refused(read, tmp_path, notes, objective="traffic").startswith("Accesses")


def test_a_misspelt_column_is_pointed_out_when_traffic_is_the_objective(tmp_path):
    with pytest.raises(memplan.MemplanError, match="name it 'accesses'"):
        read(tmp_path, CSV.replace("Accesses", "access"), objective="traffic")


@pytest.mark.parametrize("keys", [{"accesses": -1}, {"accesses": 1, "bytes_moved": 8}])
def test_bad_traffic_is_refused(keys):
    assert refused(memplan.load, {"buffers": [buffer("a", **keys)]}).startswith("Accesses")


@pytest.mark.parametrize("name", ["out.json", "out.csv"])
@pytest.mark.parametrize("case", ["view_skip.json", "branches.json"])
def test_a_converted_graph_has_the_traffic_of_the_graph(tmp_path, case, name):
    source = Path(__file__).parents[1] / "cases" / case
    assert run("convert", source, "-o", tmp_path / name).code == 0
    graph, problem = (
        memplan.solve(each, objective="traffic") for each in (source, tmp_path / name)
    )
    assert problem.objective.value == graph.objective.value
