import json

import pytest

import memplan
from tests.io.reading import refused

HEADER = "id,lower,upper,size\n"


@pytest.fixture
def pair():
    return memplan.Problem.from_arrays(lower=[0, 1], upper=[2, 3], size=[8, 4])


def written(folder, name, text):
    (folder / name).write_text(text, encoding="utf-8")
    return folder / name


def codes(report):
    return [finding.code for finding in report.findings]


def test_every_form_of_a_plan_verifies(pair, tmp_path):
    result = memplan.solve(pair, workers=1)
    for name in ("plan.json", "PLAN.CSV"):
        memplan.save(result, tmp_path / name)
    offsets = {name: each.offset for name, each in result.plan.items()}
    for plan in (
        result,
        result.plan,
        dict(result.plan),
        offsets,
        {name: ("arena", offset) for name, offset in offsets.items()},
        tmp_path / "plan.json",
        str(tmp_path / "PLAN.CSV"),
        json.loads((tmp_path / "plan.json").read_text()),
        written(tmp_path, "bare.csv", "Offset;ID\n4;0\n0;1\n"),
    ):
        assert memplan.verify(pair, plan).findings == ()


def test_faults_in_a_plan_are_findings(pair, tmp_path):
    assert codes(memplan.verify(pair, {"0": 0, "1": 4})) == ["Overlap"]
    assert codes(memplan.verify(pair, {"0": 0, "1": -4})) == ["Offset"]
    assert codes(memplan.verify(pair, {})) == ["Missing", "Missing"]
    for rows, code in (("0,0\n1,\n", "Missing"), ("0,0\n1,8\n1,8\n", "Duplicate")):
        plan = written(tmp_path, "plan.csv", "id,offset\n" + rows)
        assert codes(memplan.verify(pair, plan)) == [code]


@pytest.mark.parametrize(
    ("plan", "cause"),
    [
        ({"0": 0.5}, "(id '0'): 0.5 is not a whole number"),
        ({"0": True}, "true is not a whole number"),
        ({"schema": 2, "placements": []}, "schema is 2"),
        ({"placements": [{"id": "0", "ofset": 0}]}, "did you mean 'offset'?"),
        ({"placements": [], "options": {"capacity": -1}}, "capacity: -1"),
        ([0, 8], "a plan is a Plan"),
    ],
)
def test_an_unreadable_plan_is_an_error(pair, plan, cause):
    assert cause in refused(memplan.verify, pair, plan)


def test_an_offset_alone_means_the_only_bank(pair):
    assert memplan.verify(pair, {"0": 0, "1": ("sram", 8)}, bank={"sram": 12})
    error = refused(memplan.verify, pair, {"0": 0, "1": 8}, bank={"a": 12, "b": 12})
    assert "no bank for '0'" in error


def test_recorded_options_apply_unless_given_again(pair, tmp_path):
    result = memplan.solve(pair, bank={"a": 8, "b": 4}, workers=1)
    memplan.save(result, tmp_path / "plan.json")
    for plan in (result, result.plan, tmp_path / "plan.json"):
        assert memplan.verify(pair, plan)
        assert codes(memplan.verify(pair, plan, bank={"b": 3})) == ["Capacity"]


def test_a_csv_plan_repeats_the_inputs_rows(tmp_path):
    text = 'Title\nNote;Buffer;Start;End;Size;Gaps\n"x; y";=a;0;4;8.0;1-2\n\n-3;層;1;2;8;\n'
    source = written(tmp_path, "in.csv", text)
    memplan.save(memplan.solve(source, workers=1), tmp_path / "plan.csv", source=source)
    assert (tmp_path / "plan.csv").read_text(encoding="utf-8") == (
        "Note,buffer,start,end,size,gaps,offset\nx; y,'=a,0,4,8,1-2,0\n-3,層,1,2,8,,0\n"
    )
    assert memplan.verify(source, tmp_path / "plan.csv")


def test_a_csv_plan_with_banks_reads_back_as_pins(tmp_path):
    source = written(tmp_path, "in.csv", HEADER + "a,0,2,4\nb,0,2,8\n")
    banks, plan = {"tcm": 8, "sram": 4}, tmp_path / "plan.csv"
    memplan.save(memplan.solve(source, bank=banks, workers=1), plan, source=source)
    assert plan.read_text() == "id,lower,upper,size,offset,bank\na,0,2,4,0,sram\nb,0,2,8,0,tcm\n"
    for again in (plan, memplan.load(plan)):
        moved = memplan.solve(again, bank={"tcm": 12, "sram": 4}, offsets="hint", workers=1)
        assert [(bank.id, bank.peak) for bank in moved.banks] == [("tcm", 12), ("sram", 0)]
        assert memplan.solve(again, bank={"dram": 12}, offsets="ignore", workers=1).peak == 12


def test_a_csv_plan_cannot_hold_a_new_order(cases, tmp_path):
    graph = memplan.load(cases / "branches.json")
    result = memplan.solve(graph, reorder=True, workers=1)
    for source in (None, graph):
        assert "new order" in refused(memplan.save, result, tmp_path / "p.csv", source=source)
    memplan.save(memplan.solve(graph, workers=1), tmp_path / "p.csv")
    assert memplan.verify(graph, tmp_path / "p.csv")


def test_a_result_with_no_plan_touches_no_file(pair, tmp_path):
    result = memplan.solve(pair, capacity=11, workers=1)
    assert refused(memplan.save, result, tmp_path / "plan.json").startswith("NoPlan")
    assert not list(tmp_path.iterdir())


def test_a_plan_of_a_buffer_that_is_never_live_reads_back(tmp_path):
    problem = memplan.Problem.from_arrays([0], [0], [8])
    memplan.save(memplan.solve(problem, workers=1), tmp_path / "plan.json")
    assert memplan.verify(problem, tmp_path / "plan.json")


def test_load_binds_dimensions():
    tensor = {"id": "x", "shape": ["n"], "dtype": "int8", "source": True}
    graph = memplan.load({"tensors": [tensor], "steps": []}, dim={"n": 24})
    assert memplan.solve(graph, workers=1).peak == 24


def test_wrong_arguments(pair, tmp_path):
    assert refused(memplan.load, 3).startswith("Format")
    assert refused(memplan.load, "x.csv", format="xml").startswith("Format")
    assert refused(memplan.save, {}, tmp_path / "p.json").startswith("Format")
    assert refused(memplan.save, pair, tmp_path / "p.txt").startswith("Format")


def test_a_dimension_that_is_not_open_is_refused():
    tensor = {"id": "x", "shape": ["batch", 4], "dtype": "int8", "source": True}
    document = {"tensors": [tensor], "steps": []}
    for source in (document, memplan.load(document)):
        with pytest.raises(memplan.MemplanError, match=r"'btach'.*did you mean 'batch'"):
            memplan.solve(source, dim={"batch": 2, "btach": 2})
    bound = memplan.load(document, dim={"batch": 2})
    with pytest.raises(memplan.MemplanError, match="no such dimension is open"):
        memplan.solve(bound, dim={"batch": 8})
    assert memplan.verify(bound, memplan.solve(document, dim={"batch": 2}))
