import json
import os
import subprocess
import sys

import pytest

import memplan
from tests.cli.run import run
from tests.report.inputs import TWO_BANKS, problem, stacked

KINDS = ("h", "svg", "html")


@pytest.fixture
def files(tmp_path):
    source, plan = tmp_path / "two banks.json", tmp_path / "plan.json"
    source.write_text(json.dumps(TWO_BANKS))
    memplan.save(memplan.solve(source, workers=1, alignment=32), plan)
    return source, plan


def test_the_command_writes_each_kind_under_the_options_of_the_plan(files, tmp_path):
    header, picture = tmp_path / "plan.H", tmp_path / "plan.svg"
    ran = run("export", *files, "-o", header, "-o", picture, "--prefix", "net", "--json")
    assert (ran.code, ran.json["files"]) == (0, [str(header), str(picture)])
    assert "#define NET_BANK_sram_ALIGNMENT 32\n" in header.read_text()
    assert "two banks.json" in picture.read_text()


def test_two_runs_write_the_same_bytes_and_no_path(files, tmp_path):
    for seed in "12":
        outputs = [part for kind in KINDS for part in ("-o", tmp_path / f"{seed}.{kind}")]
        command = [sys.executable, "-m", "memplan", "export", *files, *outputs]
        subprocess.run(command, check=True, env=os.environ | {"PYTHONHASHSEED": seed})
    for kind in KINDS:
        written = (tmp_path / f"1.{kind}").read_bytes()
        assert written == (tmp_path / f"2.{kind}").read_bytes()
        assert bytes(tmp_path) not in written


def test_solve_writes_what_export_writes(files, tmp_path):
    source, plan = files
    for kind in ("h", "svg"):
        solved, exported = tmp_path / f"solved.{kind}", tmp_path / f"exported.{kind}"
        assert run("solve", source, "--workers", 1, "-o", plan, "-o", solved).code == 0
        memplan.export(source, plan, exported)
        assert solved.read_bytes() == exported.read_bytes()


@pytest.mark.parametrize("kind", KINDS)
@pytest.mark.parametrize(
    ("source", "plan", "named"),
    [
        (problem(["old", "new"]), stacked(["old"]), "new"),
        (problem(["old"]), stacked(["old", "gone"]), "gone"),
        (problem(["low", "high"], size=32), stacked(["low", "high"]), "high"),
    ],
    ids=["added", "removed", "grown"],
)
def test_a_stale_plan_is_refused_and_the_old_file_kept(tmp_path, kind, source, plan, named):
    path = tmp_path / f"plan.{kind}"
    path.write_text("before")
    with pytest.raises(memplan.MemplanError, match=named):
        memplan.export(source, plan, path)
    assert path.read_text() == "before"


def test_a_result_with_no_plan_is_refused(tmp_path):
    result = memplan.solve(problem("ab"), capacity=8, workers=1)
    with pytest.raises(memplan.MemplanError, match="no plan"):
        memplan.export(problem("ab"), result, tmp_path / "plan.h")


@pytest.mark.parametrize("name", ["plan.png", "plan", "plan.tflite", "absent/plan.h"])
def test_one_impossible_output_stops_them_all(files, tmp_path, name):
    ran = run("export", *files, "-o", tmp_path / "fine.h", "-o", tmp_path / name, "--json")
    assert (ran.code, set(ran.error)) == (2, {"code", "message"})
    assert set(tmp_path.iterdir()) == set(files)


def test_a_tflite_model_is_written_with_its_plan(cases, tmp_path):
    source, plan = cases / "tflite/while.tflite", tmp_path / "plan.json"
    assert run("solve", source, "--workers", 1, "-o", plan).code == 0
    ran = run("export", source, plan, "-o", tmp_path / "planned.tflite", "--json")
    assert ran.code == 0
    assert ran.json["notes"]
    assert b"OfflineMemoryAllocation" in (tmp_path / "planned.tflite").read_bytes()


def test_export_names_the_options_by_which_a_plan_lifts_a_pin(cases, tmp_path):
    files = (cases / "defaults/pin.json", cases / "defaults/pin.plan.json")
    said = run("export", *files, "-o", tmp_path / "plan.h").out
    assert "valid under its own options --bank sram=4096 --offsets ignore." in said
