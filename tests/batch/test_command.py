import csv
import hashlib
import json
import os
import re
import shutil

import pytest

import memplan
from memplan.batch import driver
from memplan.batch.discovery import find_jobs
from memplan.batch.folder import open_folder
from memplan.core.options import parse_options
from tests.batch.support import ROOT, contents, hard, many, small, summary
from tests.cli.run import run

SAVED = ROOT / "tests" / "batch" / "saved"  # never change one: add a folder for each new schema


@pytest.fixture(autouse=True)
def in_an_empty_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


def test_good_bad_and_infeasible_files_each_get_a_row(tmp_path):
    peaks = [small(tmp_path / "in" / "a" / "m.csv", 1), small(tmp_path / "in" / "b" / "m.csv", 2)]
    (tmp_path / "in" / "bad.CSV").write_text("id,lower,upper,size\nx,0,1,-4\n")
    (tmp_path / "in" / "huge.csv").write_text("id,lower,upper,size\nx,0,1,9000\n")
    (tmp_path / "in" / "notes.txt").write_text("not an input")
    os.mkfifo(tmp_path / "pipe.csv")
    ran = run("batch", "in", "missing.csv", "pipe.csv", "-o", "out", "--capacity", "4KiB")
    rows = summary(tmp_path / "out")
    assert [(row["job"], row["status"], row["code"], row["peak"]) for row in rows] == [
        ("in/bad", "error", "BufferSize", None),
        ("in/huge", "infeasible", "NoPlan", None),
        ("in/a/m", "optimal", None, peaks[0]),
        ("in/b/m", "optimal", None, peaks[1]),
        ("missing", "error", "Read", None),
        ("pipe", "error", "Read", None),
    ]
    assert ran.code == 1
    assert "6 jobs: 3 error, 2 optimal, 1 infeasible; 4 failed" in ran.out
    assert rows[0]["message"] in ran.err
    assert rows[2]["options"] == {"capacity": 4096}
    assert run("solve", "in/a/m.csv", "--capacity", "4KiB", "-o", "alone.json").code == 0
    assert (tmp_path / "out" / rows[2]["plan"]).read_text() == (tmp_path / "alone.json").read_text()
    with (tmp_path / "out" / "summary.csv").open(newline="") as stream:
        assert [(row["job"], row["peak"]) for row in csv.DictReader(stream)] == [
            (row["job"], str(row["peak"] or "")) for row in rows
        ]


def test_users_text_stays_text_and_warnings_come_back(tmp_path):
    (tmp_path / "=[red]\x1b x.csv").write_text("id,lower,upper,size,offset\nx,0,1,4,0\n")
    ran = run("batch", "=[red]\x1b x.csv", "-o", "out")
    assert ran.code == 0
    assert "=[red]_ x" in ran.out
    assert "every buffer is pinned" in ran.err
    assert "\n'=[red]_ x,'=" in (tmp_path / "out" / "summary.csv").read_text()


@pytest.mark.filterwarnings("ignore:.* is kept as")
def test_a_second_run_solves_only_what_is_missing_failed_or_changed(tmp_path):
    many(tmp_path / "in", 7)
    (tmp_path / "in" / "p006.csv").write_text("broken")
    out = tmp_path / "in" / "out"  # its own files must not become inputs

    def stamps():
        return {name: (out / name).stat().st_mtime_ns for name in contents(out)}

    assert memplan.run_batch("in", out).reused == 0
    before = stamps()
    (out / "plans/in/p000.json").unlink()
    (out / "plans/in/p001.json").write_text("{}")
    (out / ".batch/jobs/in/p002.json").write_text("{")
    (out / "plans/in/.memplan-00.tmp").write_text("{")
    peak = small(tmp_path / "in" / "p003.csv", 99)
    os.utime(tmp_path / "in" / "p004.csv")
    small(tmp_path / "in" / "p006.csv")
    batch = memplan.run_batch("in", out)
    assert (batch.ok, batch.reused, len(batch.jobs), batch.jobs[3].peak) == (True, 2, 7, peak)
    after = stamps()
    assert not [name for name in after if name.endswith(".tmp")]
    kept = {name for name in after if before.get(name) == after[name]}
    assert kept == {f"{top}/in/p00{n}.json" for top in ("plans", ".batch/jobs") for n in (4, 5)}

    ran = run("batch", "in", "-o", out, "--json")
    assert (ran.code, stamps()) == (0, after)
    assert ran.out == (out / "summary.json").read_text()

    changed = memplan.run_batch("in", out, capacity=1)
    assert (changed.reused, {job.status for job in changed.jobs}) == (0, {"infeasible"})
    assert list((out / "plans").rglob("*.json")) == []


def test_seeds_keep_the_best_plan_and_bound(tmp_path):
    file = hard(tmp_path / "hard.csv")
    budget = {"work_limit": 30, "solver": "search"}
    alone = [memplan.solve(file, seed=seed, workers=1, **budget) for seed in (5, 6, 7)]
    (job,) = memplan.run_batch(file, "out", seeds=3, seed=5, **budget).jobs
    assert job.peak == min(result.peak for result in alone)
    assert job.lower_bound == max(result.lower_bound for result in alone)
    assert memplan.verify(file, tmp_path / "out" / job.plan)


def test_an_interrupted_run_still_lists_what_an_earlier_one_finished(tmp_path):
    peaks = many(tmp_path / "in", 3)
    memplan.run_batch("in", "out")
    (tmp_path / "in" / "a.csv").write_text("broken")
    hard(tmp_path / "in" / "b.csv")

    def interrupt(job, done, total):
        if job.job == "in/a":
            raise KeyboardInterrupt

    batch = memplan.run_batch("in", "out", jobs=1, on_progress=interrupt)
    assert (batch.interrupted, batch.ok, batch.jobs[1].code) == (True, False, "Interrupted")
    assert [row["peak"] for row in summary(tmp_path / "out")[2:]] == peaks


@pytest.mark.parametrize("name", ["summary.csv", "summary.json", "plans/m.json", "proofs/m.json"])
def test_a_file_that_no_batch_wrote_is_never_replaced(tmp_path, name):
    small(tmp_path / "m.csv")
    (tmp_path / name).parent.mkdir(exist_ok=True)
    (tmp_path / name).write_text("month,sales\n")
    before = contents(tmp_path)
    ran = run("batch", "m.csv", "-o", ".", "--json")
    assert (ran.code, ran.error["code"], contents(tmp_path)) == (2, "Write", before)


@pytest.mark.parametrize(
    "name", ["plans/n.json", "shrunk/n.tflite", "proofs/m.json", "plans/m.json"]
)
@pytest.mark.parametrize("flags", [[], ["--capacity", 1]])
def test_nor_is_one_in_a_used_folder_or_a_plan_that_was_edited(tmp_path, name, flags):
    small(tmp_path / "m.csv")
    small(tmp_path / "n.csv")
    memplan.run_batch("m.csv", "out")
    (tmp_path / "out" / name).parent.mkdir(exist_ok=True)
    (tmp_path / "out" / name).write_text('{"schema": 1, "placements": []}')
    before = contents(tmp_path)
    ran = run("batch", "m.csv", "n.csv", "-o", "out", "--json", *flags)
    assert (ran.code, ran.error["code"], contents(tmp_path)) == (2, "Write", before)


def test_nor_is_one_that_appears_while_the_batch_runs(tmp_path):
    small(tmp_path / "m.csv")
    small(tmp_path / "n.csv")
    mine = tmp_path / "out" / "plans" / "n.json"
    with pytest.raises(memplan.MemplanError, match="would be lost"):
        memplan.run_batch(["m.csv", "n.csv"], "out", jobs=1, on_progress=add_file(mine))
    assert [each.read_text() for each in mine.parent.iterdir()].count("mine") == 1


def add_file(path):
    """Write it when the first job ends, under the name of whichever job is still to end."""
    return lambda job, *_: path.with_stem("n" if job.job == "m" else "m").write_text("mine")


def test_a_damaged_plan_and_an_annotated_summary_are_kept_under_another_name(tmp_path):
    small(tmp_path / "m.csv")
    memplan.run_batch("m.csv", "out")
    out = tmp_path / "out"
    before = contents(out)
    edits = {"plans/m.json": b"my notes", "summary.csv": before["summary.csv"] + b"my notes"}
    for name, content in edits.items():
        (out / name).write_bytes(content)
    ran = run("batch", "m.csv", "-o", "out")
    assert contents(out) == before | {f"{name}.kept1": content for name, content in edits.items()}
    assert ran.code == 0 and "summary.csv.kept1" in ran.err


def test_another_versions_job_is_kept_only_if_its_plan_holds_and_it_states_no_arena(tmp_path):
    small(tmp_path / "m.csv")
    small(tmp_path / "wrong.csv")
    inputs = ["m.csv", "wrong.csv", ROOT / "models/gestures.tflite"]
    memplan.run_batch(inputs, "out")
    plan = tmp_path / "out/plans/wrong.json"
    plan.write_text(re.sub(r'"offset": \d+', '"offset": 0', plan.read_text()))
    for path in (tmp_path / "out/.batch/jobs").iterdir():
        stored = plan.parent / path.name
        stored.write_text(json.dumps(json.loads(stored.read_text()) | {"details": None}))
        digest = hashlib.sha256(stored.read_bytes()).hexdigest()
        record = json.loads(path.read_text()) | {"plan_sha256": digest}
        del record["version"], record["details"]
        path.write_text(json.dumps(record))
    assert [memplan.run_batch(inputs, "out").reused for _ in range(2)] == [1, 3]
    assert memplan.verify("wrong.csv", plan)


def test_another_versions_word_that_a_model_cannot_fit_is_not_taken(cases, tmp_path):
    small(tmp_path / "m.csv")
    inputs = ["m.csv", cases / "defaults" / "resize_scale.onnx"]
    memplan.run_batch(inputs, "out", capacity=1)
    for path in (tmp_path / "out/.batch/jobs").iterdir():
        path.write_text(json.dumps(json.loads(path.read_text()) | {"version": None}))
    assert memplan.run_batch(inputs, "out", capacity=1).reused == 1


def test_a_folder_that_lost_its_hidden_records_is_still_a_batchs(tmp_path):
    small(tmp_path / "m.csv")
    memplan.run_batch("m.csv", "out")
    shutil.rmtree(tmp_path / "out" / ".batch")
    assert memplan.run_batch("m.csv", "out").ok


@pytest.mark.filterwarnings("ignore:.* is kept as")
def test_certificates_are_saved_kept_and_made_again_if_damaged(tmp_path):
    gap = ROOT / "tests" / "cases" / "gap_n10_4_5.csv"
    assert memplan.run_batch(gap, "out").jobs[0].proof is None
    batch = memplan.run_batch(gap, "out", proof=True)
    (job,) = batch.jobs
    assert batch.reused == 0
    assert memplan.verify(gap, f"out/{job.plan}", proof=f"out/{job.proof}").proved
    assert memplan.run_batch(gap, "out").jobs == (job,)
    (tmp_path / "out" / job.proof).write_text("{}")
    assert memplan.run_batch(gap, "out", proof=True).reused == 0


def test_two_batches_cannot_write_one_folder(tmp_path):
    small(tmp_path / "m.csv")
    with open_folder(tmp_path / "out", []):
        ran = run("batch", "m.csv", "-o", "out", "--json")
    assert (ran.code, ran.error["code"]) == (2, "Locked")
    assert contents(tmp_path / "out") == {}


@pytest.mark.parametrize(
    ("args", "code"),
    [
        (("m.csv", "-o", "m.csv"), "Write"),
        (("plans/m.csv", "-o", "."), "Write"),
        (("empty", "-o", "out"), "Read"),
        (("-", "-o", "out"), "Usage"),
        (("m.csv",), "Usage"),
        (("m.csv", "-o", "plot.svg"), "Usage"),
        (("m.csv", "-o", "out", "-o", "plot.png"), "Usage"),
        (("m.csv", "-o", "out", "--axis", "n"), "Usage"),
        (("m.csv", "-o", "out", "-o", "plot.svg", "--axis", "n"), "Option"),
        (("m.csv", "-o", "out", "-o", "nowhere/plot.svg"), "Write"),
        (("m.csv", "-o", "out", "--shrink", "--target", "host", "--in-place"), "Option"),
        (("m.csv", "-o", "out", "--shrink"), "Option"),
        (("m.csv", "-o", "out", "--shrink", "--schedule"), "Option"),
        (("m.csv", "-o", "out", "--shrink", "--proof"), "Option"),
        (("m.csv", "-o", "out", "--target", "host", "--max-extra-work", "-1"), "Option"),
        (("m.csv", "-o", "out", "--jobs", "0"), "Option"),
        (("m.csv", "-o", "out", "--seeds", "-1"), "Option"),
        (("m.csv", "-o", "out", "--job-timeout", "nan"), "Option"),
        (("m.csv", "-o", "out", "--memory-limit", "1GB"), "Option"),
        (("m.csv", "-o", "out", "--scheduler", ""), "Option"),
        (("m.csv", "-o", "out", "--format", "yaml"), "Format"),
        (("m.csv", "-o", "out", "--capacity", "-1"), "Capacity"),
    ],
)
def test_bad_usage_is_refused_before_anything_is_written(tmp_path, args, code):
    small(tmp_path / "m.csv")
    small(tmp_path / "plans" / "m.csv")
    (tmp_path / "empty").mkdir()
    before = contents(tmp_path)
    ran = run("batch", *args, "--json")
    assert (ran.code, ran.error["code"], contents(tmp_path)) == (2, code, before)


@pytest.mark.parametrize(
    ("files", "names"),
    [
        (["x/m.csv", "y/n.csv", "x/m.csv"], ["m", "n"]),
        (["x/m.csv", "y/m.csv"], ["x/m", "y/m"]),
        (["p/x/m.csv", "q/x/M.csv"], ["p/x/m", "q/x/M"]),
        (["m.csv", "m.json"], ["m.csv", "m.json"]),
        (["m.csv", "M.CSV", "m~2.csv"], ["m", "m~3", "m~2"]),
        (["a.json/m.csv", "b/m.csv", "a.csv"], ["a_json/m", "b/m", "a"]),
        (["a?.csv", "a*.csv", "..csv", "\udcff.csv"], ["a_", "a_~2", "_", "_~2"]),
    ],
)
def test_names_are_short_and_never_collide(files, names):
    assert [job.name for job in find_jobs(files, parse_options())] == names


def test_long_names_are_cut_and_stay_apart():
    names = [job.name for job in find_jobs([f"{'é' * 124}{n}.csv" for n in "ab"], parse_options())]
    assert len(set(names)) == 2
    assert max(len(name.encode()) for name in names) <= 200


@pytest.mark.filterwarnings("ignore:with 8 core")
@pytest.mark.parametrize(
    ("wanted", "workers", "shared"),
    [(None, None, (8, 1)), (3, None, (3, 1)), (None, 3, (2, 3)), (99, 2, (4, 2)), (2, 99, (1, 8))],
)
def test_jobs_times_threads_never_exceed_the_cores(monkeypatch, wanted, workers, shared):
    monkeypatch.setattr(driver, "cores", lambda: 8)
    jobs = find_jobs(["m.csv"], parse_options(workers=workers))
    assert driver.share_cores(jobs, wanted) == shared


@pytest.mark.parametrize("saved", sorted(SAVED.glob("schema*")), ids=lambda path: path.name)
def test_a_folder_that_an_earlier_version_saved_is_resumed(tmp_path, saved):
    shutil.copytree(saved, tmp_path, dirs_exist_ok=True)
    earlier = summary(tmp_path / "out")
    batch = memplan.run_batch(["scenario.toml", "chain.csv"], "out")
    assert (batch.ok, batch.reused) == (True, len(earlier))
    for before, now in zip(earlier, summary(tmp_path / "out"), strict=True):
        assert before.items() <= now.items()
        assert now["peak"] is None or sum(bank["peak"] for bank in now["banks"]) == now["peak"]
        assert now["plan"] is None or memplan.verify(now["input"], tmp_path / "out" / now["plan"])
