import json
import signal
from pathlib import Path

import pytest

from memplan.cli.progress import describe
from memplan.core.result import Progress
from memplan.io import output
from tests.cli.run import run


@pytest.fixture(autouse=True)
def in_a_folder_of_its_own(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


@pytest.fixture
def small(cases):
    return cases / "greedy_n8.csv"


@pytest.fixture
def no_solving(monkeypatch):
    monkeypatch.setattr(
        "memplan.solving.solve_buffers", lambda *_: pytest.fail("the solve started")
    )


def test_the_table_shows_each_bank_beside_greedy(small):
    ran = run("solve", small, "--capacity", 102)
    lines = [line.split() for line in ran.out.splitlines()]
    assert (ran.code, ran.err) == (0, "")
    assert lines[0] == ["optimal:", "peak", "51", "bytes"]
    assert ["bank", "peak", "capacity", "used", "greedy", "saving"] in lines
    assert ["arena", "51", "102", "50.0%", "78", "27", "(34.6%)"] in lines


def test_json_is_the_file_with_stats_added(small):
    printed = run("solve", small, "-o", "plan.json", "--json").json
    assert printed.pop("stats")["solve_seconds"] > 0
    assert printed == json.loads(Path("plan.json").read_text())


def test_every_output_is_written(small):
    names = ["a plan.JSON", "plan.csv", "plan.h", "plan.svg", "plan.html"]
    ran = run("solve", small, *(word for name in names for word in ("-o", name)))
    assert ran.code == 0, ran.err
    assert sorted(path.name for path in Path().iterdir()) == sorted(names)
    assert [run("verify", small, name).code for name in names[:2]] == [0, 0]


@pytest.mark.parametrize(
    "name", ["plan.txt", "plan", "missing/plan.json", "missing/plan.h", "plan.tflite", "dir.json"]
)
def test_outputs_are_checked_before_the_solve(small, name, no_solving):
    Path("dir.json").mkdir()
    ran = run("solve", small, "-o", "good.json", "-o", name)
    assert (ran.code, ran.out) == (2, "")
    assert [path.name for path in Path().iterdir()] == ["dir.json"]


@pytest.mark.parametrize("command", ["solve", "convert"])
def test_the_input_is_never_overwritten(cases, command):
    content = (cases / "chain.json").read_bytes()
    Path("graph.json").write_bytes(content)
    assert run(command, "graph.json", "-o", "./graph.json").code == 2
    assert Path("graph.json").read_bytes() == content


def test_a_csv_that_cannot_hold_the_new_order_stops_every_output(cases):
    ran = run("solve", cases / "branches.json", "--reorder", "-o", "plan.json", "-o", "plan.csv")
    assert (ran.code, list(Path().iterdir())) == (2, [])


def test_no_plan_touches_no_file(small):
    Path("plan.json").write_text("older")
    ran = run("solve", small, "--capacity", 50, "-o", "plan.json", "-o", "plan.h")
    assert ran.code == 1
    assert ran.out.startswith("infeasible: ")
    assert "51" in ran.out
    assert [path.read_text() for path in Path().iterdir()] == ["older"]


def test_no_plan_and_no_proof_is_exit_3(cases):
    ran = run("solve", cases / "gap_n10_4_5.csv", "--capacity", 4, "--solver", "greedy")
    assert (ran.code, ran.out.split(":")[0]) == (3, "unknown")


def test_an_unproved_plan_shows_its_gap(small):
    ran = run("solve", small, "--solver", "GREEDY")
    assert ran.code == 0
    assert ran.out.startswith("feasible: peak 78 bytes, lower bound 51, gap 52.9%")


def test_standard_input(small):
    assert (
        run("solve", "-", "--format", "csv", "--json", stdin=small.read_bytes()).json["peak"] == 51
    )


def test_solving_a_plan_again_warns(small):
    run("solve", small, "--solver", "greedy", "-o", "plan.csv")
    pinned = run("solve", "plan.csv", "--json")
    assert (pinned.json["peak"], pinned.error["code"]) == (78, "Warning")
    assert run("solve", "plan.csv").err.startswith("warning: every buffer is pinned")
    for meaning in ("hint", "ignore"):
        freed = run("solve", "plan.csv", "--offsets", meaning, "--json")
        assert (freed.json["peak"], freed.err) == (51, "")


def test_ids_are_neither_markup_nor_control_codes(monkeypatch):
    monkeypatch.setenv("FORCE_COLOR", "1")
    problem = {
        "banks": [{"id": "[red]:smile:\x1b[2J[/x]"}],
        "buffers": [{"id": "a", "bytes": 1, "first": 0, "last": 0}],
    }
    ran = run("solve", "-", stdin=json.dumps(problem).encode())
    assert r"[red]:smile:\x1b[2J[/x]" in ran.out
    assert "\x1b" not in ran.out + ran.err


def test_ctrl_c_while_the_plan_is_written_lets_it_finish(small, monkeypatch):
    write = output.os.fsync

    def interrupted_write(*args, **keywords):
        signal.raise_signal(signal.SIGINT)
        write(*args, **keywords)

    monkeypatch.setattr(output.os, "fsync", interrupted_write)
    before = signal.getsignal(signal.SIGINT)
    assert (
        run("solve", small, "--solver", "greedy", "-o", "plan.json", "-o", "plan.csv").code == 130
    )
    assert [run("verify", small, name).code for name in ("plan.json", "plan.csv")] == [0, 0]
    assert signal.getsignal(signal.SIGINT) is before


@pytest.mark.parametrize(
    ("progress", "line"),
    [
        (Progress(None, 1000, None), "no plan yet  bound 1,000"),
        (Progress(1100, 1000, "search"), "peak 1,100  bound 1,000  gap 10.0%  (search)"),
        (Progress(10**6 + 1, 10**6, None), "peak 1,000,001  bound 1,000,000  gap <0.01%"),
        (Progress(0, 0, None), "peak 0  bound 0  gap 0%"),
    ],
)
def test_the_progress_line(progress, line):
    assert describe(progress) == line


def test_a_header_takes_a_prefix(small):
    assert run("solve", small, "--solver", "greedy", "-o", "plan.h", "--prefix", "kws").code == 0
    assert "#define KWS_BANK_COUNT" in Path("plan.h").read_text()
    assert run("solve", small, "-o", "plan.h", "--prefix", "1 2").code == 2
