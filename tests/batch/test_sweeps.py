"""Sweeps as tables and pictures, and the jobs that are not plain solves."""

import csv
import json
from xml.etree import ElementTree

import pytest

import memplan
from memplan.core.verdict import Verdict
from tests.batch.support import ROOT, small, summary
from tests.cli.run import run

MODEL = ROOT / "models" / "gestures.tflite"
SVG = "{http://www.w3.org/2000/svg}"
GROWING = {
    "tensors": [
        {"id": "x", "shape": ["n"], "dtype": "int8", "source": True},
        {"id": "y", "shape": ["n"], "dtype": "int8", "retain": True},
    ],
    "steps": [{"id": "s", "inputs": ["x"], "outputs": ["y"]}],
}
SWEEP = (
    'inputs = ["<g>.json", "m.csv"]\noptions.capacity = 2000\nmatrix.dim.n = [100, 1000, 1500]\n'
)


@pytest.fixture(autouse=True)
def in_a_folder_with_inputs(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    (tmp_path / "<g>.json").write_text(json.dumps(GROWING))
    small(tmp_path / "m.csv")


def table(folder):
    with (folder / "summary.csv").open(newline="") as stream:
        return list(csv.DictReader(stream))


def marks(picture):
    """Each job's tooltip, with the place of its mark."""
    groups = ElementTree.parse(picture).iter(f"{SVG}g")
    return {
        title.text: tuple(map(float, group.get("transform")[10:-1].split()))
        for group in groups
        if (title := group.find(f"{SVG}title")) is not None
    }


def test_a_sweep_ends_in_a_table_and_a_picture(tmp_path):
    (tmp_path / "s.toml").write_text(SWEEP)
    assert run("batch", "s.toml", "-o", "out").code == 1
    ran = run("batch", "s.toml", "-o", "out", "-o", "out/plot.svg", "--allow-infeasible")
    assert (ran.code, "6 from an earlier run" in ran.out) == (0, True)
    flat = str(small(tmp_path / "m.csv"))
    assert [(row["n"], row["peak_arena"]) for row in table(tmp_path / "out")] == [
        *(("100", "200"), ("1000", "2000"), ("1500", "")),
        *((n, flat) for n in ("100", "1000", "1500")),
    ]
    found = marks(tmp_path / "out" / "plot.svg")
    (left, low), (middle, full), (right, over) = (
        found[f"s/_g_,n={n}: {text} bytes"]
        for n, text in ((100, "200"), (1000, "2,000"), (1500, "no plan; needs at least 3,000"))
    )
    assert (middle - left) / (right - left) == pytest.approx(900 / 1400, abs=0.01)
    assert low > full > over
    paths = ElementTree.parse(tmp_path / "out" / "plot.svg").iter(f"{SVG}path")
    (limit,) = [each.get("d") for each in paths if each.get("class") == "limit"]
    assert f" {full:g}H" in limit


def test_a_dimension_that_no_input_has_fails_the_batch(tmp_path):
    for _ in range(2):
        batch = memplan.run_batch(["<g>.json", "m.csv"], "out", dim={"n": 4, "m": 4})
        assert [(job.code, "'m'" in job.message) for job in batch.jobs] == [
            ("UnknownShape", True)
        ] * 2
    assert memplan.run_batch(["<g>.json", "m.csv"], "out", dim={"n": 4}).ok


def test_each_bank_has_a_column_and_a_panel_and_names_stay_text(tmp_path):
    (tmp_path / "s.toml").write_text(
        'inputs = "<g>.json"\nmatrix.dim.n = [8]\n'
        'matrix.board = { "=<a>" = { "<b>" = 8, far = 64 }, c = { far = 64 } }\n'
        "matrix.dim.peak = [1]\n"
    )
    memplan.run_batch("s.toml", ["out", "plot.svg"], axis="board")
    assert [list(row.items())[11:] for row in table(tmp_path / "out")] == [
        [("board", board), ("n", "8"), ("axis_peak", "1"), ("peak_<b>", near), ("peak_far", far)]
        for board, near, far in (("'=<a>", "8", "8"), ("c", "", "16"))
    ]
    texts = {each.text for each in ElementTree.parse(tmp_path / "plot.svg").iter(f"{SVG}text")}
    assert {"peak in <b>", "peak in far", "=<a>"} <= texts


def test_each_capacity_says_whose_it_is(tmp_path):
    (tmp_path / "s.toml").write_text(
        'inputs = "<g>.json"\nmatrix.dim.n = [8, 16]\n'
        "matrix.board = { small = { ram = 32 }, large = { ram = 64 } }\n"
    )
    memplan.run_batch("s.toml", ["out", "plot.svg"])
    texts = {each.text for each in ElementTree.parse(tmp_path / "plot.svg").iter(f"{SVG}text")}
    assert {"capacity 32 B (board=small)", "capacity 64 B (board=large)"} <= texts


def test_a_batch_with_no_sweep_or_no_plan_still_gets_its_picture(tmp_path):
    (tmp_path / "bad.csv").write_text("id\n")
    memplan.run_batch(["m.csv", "bad.csv"], ["out", "plot.svg"])
    assert len(marks(tmp_path / "plot.svg")) == 1
    memplan.run_batch("bad.csv", ["out", "plot.svg"])
    assert marks(tmp_path / "plot.svg") == {}


def test_a_target_adds_the_whole_arena(tmp_path):
    ran = run("batch", MODEL, "-o", "out", "--target", "cortex-m7")
    arena = memplan.solve(MODEL, target="cortex-m7").verdict.arena
    assert table(tmp_path / "out")[0]["arena"] == str(arena)
    assert f"{arena:,}" in ran.out


def test_a_scenario_sweeps_the_options_of_shrink(tmp_path):
    (tmp_path / "s.toml").write_text(
        f'inputs = "{MODEL}"\nmatrix.shrink.max_extra_work = [0, 20]\n'
        'options = { work_limit = 60, target = "cortex-m7" }\n'
    )
    batch = memplan.run_batch("s.toml", "out")
    assert (batch.ok, batch.jobs[0].extra_work) == (True, 0)
    for job in batch.jobs:
        written = memplan.arena(f"out/{job.model}", target="cortex-m7")
        assert written.arena == job.arena < job.arena_before
    assert memplan.run_batch("s.toml", "out").reused == 2
    tight = memplan.run_batch("s.toml", "out", capacity=1000, allow_infeasible=True)
    assert (tight.ok, list((tmp_path / "out").rglob("*.tflite"))) == (True, [])


@pytest.mark.parametrize(
    ("name", "flags", "code"),
    [
        ("custom.tflite", [], 0),
        ("custom.tflite", ["--target", "cortex-m7"], 3),
        ("rnn_sequence.tflite", ["--target", "cortex-m7"], 1),
        ("softmax.tflite", ["--capacity", "1MiB"], 3),
    ],
)
def test_a_job_has_the_verdict_and_the_exit_code_of_solve(cases, tmp_path, name, flags, code):
    model = cases / "defaults" / name
    solved = run("solve", model, *flags, "--json")
    sentences = Verdict.from_details(solved.json["details"]).sentences
    for _ in ("solved", "resumed"):
        ran = run("batch", model, "-o", "out", *flags)
        (row,) = summary(tmp_path / "out")
        assert (ran.code, solved.code, row["ok"]) == (code, code, code == 0)
        assert row["verdict"]["sentences"] == list(sentences)
        assert row["arena"] == row["verdict"]["arena_after"]
        assert (row["plan"] is None) == (code == 1)
        for text in (ran.out + ran.err, table(tmp_path / "out")[0]["verdict"]):
            assert all(sentence in text for sentence in sentences)


@pytest.mark.parametrize(
    ("expect", "code"),
    [
        ('status = "optimal"', "Verdict"),
        ('max_peak = "1MiB"', "Verdict"),
        ('max_arena = "1MiB"', "Expectation"),
        ('verdict = "runs"', "Expectation"),
        ('verdict = "fails"', None),
    ],
)
def test_only_an_expected_verdict_lets_a_model_that_does_not_run_pass(
    cases, tmp_path, expect, code
):
    model = cases / "defaults" / "rnn_sequence.tflite"
    (tmp_path / "s.toml").write_text(
        f'inputs = "{model}"\noptions.target = "host"\nexpect.{expect}'
    )
    assert memplan.run_batch("s.toml", "out", allow_infeasible=True).jobs[0].code == code


def test_a_model_that_does_not_even_load_can_be_expected_to_fail(cases, tmp_path):
    model = cases / "defaults" / "flex_rnn.tflite"
    assert not memplan.run_batch(model, "out").ok
    (tmp_path / "s.toml").write_text(f'inputs = "{model}"\nexpect.verdict = "fails"')
    assert memplan.run_batch("s.toml", "out").ok


def test_a_sweep_of_capacities_plots_the_bytes_moved(tmp_path):
    scenario = ROOT / "scenarios" / "spilling.toml"
    batch = memplan.run_batch(scenario, ["out", "plot.svg"])
    jobs = [job for job in batch.jobs if job.schedule]
    assert batch.ok and jobs[0].moved > jobs[-1].moved == 0
    assert jobs[0].moved == memplan.schedule(jobs[0].input, **jobs[0].options).moved
    found = marks(tmp_path / "plot.svg")
    assert found.pop(f"{batch.jobs[0].job}: no plan") and len(found) == 2 * len(jobs)
    assert ">48 KiB<" in (tmp_path / "plot.svg").read_text()
    assert all(f"{job.job}: {job.moved:,} bytes" in found for job in jobs)
    assert memplan.run_batch(scenario, "out").jobs == batch.jobs
