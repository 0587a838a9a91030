"""Comparing the user's own allocator over a suite, with capacities, traffic and targets."""

import re
from pathlib import Path
from xml.etree import ElementTree

import pytest
from markdown_it import MarkdownIt

import memplan
from tests.analysis.documents import buffer, crowd, problem
from tests.cli.run import run

MODEL = Path(__file__).parents[2] / "models/gestures.tflite"
INPUT = "id,lower,upper,size\na,0,1,80\nb,1,2,40\n"
SVG = "{http://www.w3.org/2000/svg}"


def apart(offset):
    return f"id,offset\na,0\nb,{offset}\n"


@pytest.fixture
def files(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)

    def write(contents):
        for name, text in contents.items():
            Path(name).parent.mkdir(parents=True, exist_ok=True)
            Path(name).write_text(text)

    return write


def own_rows(ran, method="ours"):
    return [row for row in ran.json["rows"] if row["method"] == method]


def test_a_folder_gives_each_input_its_plan(files):
    files({f"in/{name}.csv": INPUT for name in ("x.1", "y", "z")})
    files({"out/x.1.csv": apart(80), "out/y.csv.csv": apart(0)})
    ran = run("compare", "in/x.1.csv", "in/y.csv", "in/z.csv", "--plan", "ours=out", "--json")
    found = [(row["status"], row["peak"]) for row in own_rows(ran)]
    assert found == [("feasible", 120), ("optimal", 80), ("unknown", None)]
    assert own_rows(run("compare", "in/y.csv", "--plan", "out/", "--json"), "out")


def test_inputs_of_one_name_need_subfolders(files):
    files({"p/x.csv": INPUT, "q/x.csv": INPUT, "flat/x.csv": apart(0)})
    files({"deep/p/x.csv": apart(80), "deep/q/x.csv": apart(90)})
    ran = run("compare", "p/x.csv", "q/x.csv", "--plan", "ours=deep", "--json")
    assert [row["peak"] for row in own_rows(ran)] == [120, 130]
    assert "several inputs" in run("compare", "p/x.csv", "q/x.csv", "--plan", "flat").err


@pytest.mark.parametrize(
    ("flags", "message"),
    [
        (["--plan", "."], "holds no plan for any input"),
        (["--plan", "two"], "could each be the plan"),
        (["--plan", "a=one", "--plan", "a=two"], "two plans are named"),
        (["--plan", "one", "-o", "one/x.csv"], "would be lost"),
        (["--constraints", "c.json", "-o", "c.json"], "would be lost"),
        (["--pictures", "x.csv"], "cannot be made a folder"),
    ],
)
def test_bad_usage(files, flags, message):
    files({"x.csv": INPUT, "c.json": "{}"})
    files({name: apart(0) for name in ("one/x.csv", "two/x.csv", "two/x.plan.csv")})
    ran = run("compare", "x.csv", *flags)
    assert ran.code == 2 and message in ran.err


def test_a_sound_plan_past_the_capacity_shows_by_how_much(files):
    files({"x.csv": INPUT, "plan.csv": apart(80), "bad.csv": "id,offset\na,50\n"})
    flags = ["x.csv", "--capacity", 100, "--plan", "ours=plan.csv", "--plan", "bad.csv"]
    ran = run("compare", *flags, "--json")
    rows = {
        row["method"]: (row["status"], row["peak"], row["overflow"]) for row in ran.json["rows"]
    }
    assert (ran.code, rows["memplan"]) == (1, ("optimal", 80, {}))
    assert rows["ours"] == ("invalid", 120, {"arena": 20})
    assert rows["bad.csv"] == ("invalid", None, {})
    assert rows["no-reuse"] == ("unknown", None, {"arena": 20})
    assert re.search(r"ours +too large +120 +50.0% +20", run("compare", *flags).out)


def test_a_function_past_the_capacity_does_too():
    document = problem(buffer("a", 8, 0, 0), ram=8)
    row = memplan.compare(document, methods={"high": lambda _: [4]}).rows[1]
    assert (row.peak, row.overflow) == (12, {"ram": 4})


def test_markdown_has_a_line_for_each_input(files):
    files({"in/x.csv": INPUT, "in/y.csv": INPUT, "out/x.csv": apart(80), "out/y.csv": apart(10)})
    flags = ["--plan", "<b>|=out", "--capacity", 100, "--markdown", "-o", "table.md"]
    ran = run("compare", "in/x.csv", "in/y.csv", *flags)
    assert ran.out == Path("table.md").read_text()
    page = ElementTree.fromstring(f"<p>{MarkdownIt().enable('table').render(ran.out)}</p>")
    lines = [[cell.text for cell in line][:4] for line in page.find("table").iter("tr")]
    assert lines == [
        ["input", "lower bound", "memplan", "<b>|"],
        ["x.csv", "80", "80 (0%)", "120 (50.0%, 20 over capacity)"],
        ["y.csv", "80", "80 (0%)", "80 (0%)"],
    ]


def test_pictures_of_one_input_share_a_scale(files):
    files({"x.csv": INPUT, "plan.csv": apart(400)})
    run("compare", "x.csv", "--plan", "ours=plan.csv", "--pictures", "new/pictures")
    boxes = [
        each for each in ElementTree.parse("new/pictures/x.csv.svg").iter(f"{SVG}rect") if len(each)
    ]
    heights = [float(each.get("height")) for each in boxes if each[0].text.startswith("a")]
    assert len(heights) == 2 and heights[0] == heights[1]


def test_traffic_brings_its_heuristic_and_each_banks_share():
    busy, idle = buffer("busy", 8, 0, 0, accesses=9), buffer("idle", 16, 0, 0)
    rows = memplan.compare(problem(busy, idle, fast=16, slow=64), objective="traffic").rows
    found = {row.method: (row.traffic, row.objective) for row in rows}
    assert found["memplan"] == found["most-accesses-first"] == ((72, 16), (104,))
    assert found["greedy-by-size"] == ((16, 72), (160,))
    assert all(
        row.gap == 100 * (row.objective[0] - row.score_bound) / row.score_bound for row in rows
    )


def test_a_target_gives_each_row_its_whole_arena():
    own = memplan.compare(MODEL, target="cortex-m7").rows[0]
    assert own.arena == own.verdict.arena == memplan.solve(MODEL, target="cortex-m7").verdict.arena


def test_heuristics_that_a_limit_cuts_short_say_so():
    rows = {row.method: row for row in memplan.compare(crowd(), work_limit=0, solver="greedy").rows}
    assert rows["memplan"].valid
    assert rows["greedy-by-size"].reason == "the work limit ended first"


@pytest.mark.parametrize(
    "content",
    [
        "{",
        "",
        '{"schema": 1, "placements": 3}',
        '{"schema": 1, "placements": [], "options": {"reorder": true}}',
        '{"schema": 1, "placements": [], "options": {"nonsense": 1}}',
    ],
)
def test_an_unreadable_plan_costs_only_its_own_row(files, content):
    files({"x.csv": INPUT, "y.csv": INPUT, "out/x.json": content, "out/y.csv": apart(80)})
    ran = run("compare", "x.csv", "y.csv", "--plan", "ours=out", "--json")
    assert (ran.code, [row["status"] for row in own_rows(ran)]) == (1, ["invalid", "feasible"])
    assert own_rows(ran)[0]["reason"]
    assert [row["peak"] for row in own_rows(ran, "memplan")] == [80, 80]


def test_a_model_that_cannot_load_costs_only_its_own_rows(cases, files):
    files({"x.csv": INPUT})
    inputs = (cases / "defaults" / "flex_rnn.tflite", "x.csv")
    ran = run("compare", *inputs, "-o", "gaps.svg", "-o", "gaps.md", "--json")
    refused, planned = own_rows(ran, "memplan")
    assert (ran.code, refused["status"], planned["peak"]) == (1, "infeasible", 80)
    assert refused["reason"].startswith("The model does not run")
    assert refused["reason"] in run("compare", *inputs).out


def test_no_row_fits_unless_the_runtime_has_room_in_the_last_bank():
    rows = memplan.compare(MODEL, bank={"tcm": 20_000, "sram": 72_000}, work_limit=50).rows[1:]
    assert all(row.overflow == {"sram": row.arena - row.peaks[0] - 72_000} for row in rows)
    assert any(row.peaks[1] < 50_000 for row in rows)


@pytest.mark.parametrize("room", [{"capacity": 90_000}, {"bank": {"sram": 90_000}}])
def test_no_row_fits_unless_its_whole_arena_does(room):
    rows = memplan.compare(MODEL, **room).rows
    assert all(row.valid == (row.arena <= 90_000) for row in rows)
    assert any(not row.valid and row.peaks[0] < 70_000 for row in rows)
