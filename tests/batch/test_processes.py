"""Real processes that crash, hang, grow, and are killed or interrupted."""

import json
import os
import random
import signal
import subprocess
import sys
import time
from contextlib import closing

import psutil
import pytest

import memplan
from memplan.batch.commands import JobTask
from memplan.batch.pool import Pool
from memplan.batch.worker import Answer
from memplan.core.options import parse_options
from tests.batch.support import (
    LONG,
    contents,
    gone,
    hard,
    many,
    solving,
    started,
    summary,
    until,
    workers_of,
)


def test_a_process_is_reused_until_it_fails_and_the_cause_is_named():
    def tell_pid(task):
        return Answer(warnings=(os.getpid(),))

    def grow(task):
        held = b"x" * 2**28
        time.sleep(60)
        return held

    with closing(Pool(1)) as pool:

        def call(function, timeout=60, memory_limit=None):
            task = JobTask("", "", None, parse_options(), timeout, memory_limit)
            return pool.call(function, task, stop=lambda: False)

        first = call(tell_pid)
        assert call(tell_pid) == first
        idle = psutil.Process(first.warnings[0])
        idle.kill()
        until(lambda: gone(idle))
        assert call(tell_pid).error is None
        assert "exit code 3" in call(lambda task: os._exit(3)).error.message
        assert call(lambda task: time.sleep(60), timeout=0.1).error.code == "Timeout"
        assert "200 MiB" in call(grow, memory_limit=200 * 2**20).error.message
    assert workers_of(os.getpid()) == []


def test_a_job_finds_its_reader_loaded_and_its_children_count_as_its_memory():
    def loaded(task):
        return Answer(warnings=("onnx" in sys.modules,))

    def with_a_large_child(task):
        subprocess.run([sys.executable, "-c", "import time; held = b'x' * 2**29; time.sleep(3)"])
        return Answer()

    with closing(Pool(1)) as pool:
        task = JobTask("m.onnx", "", None, parse_options(), 60, 400 * 2**20)
        assert pool.call(loaded, task, stop=lambda: False).warnings == (True,)
        assert pool.call(with_a_large_child, task, stop=lambda: False).error.code == "Memory"


def test_a_killed_worker_costs_only_its_own_job(tmp_path):
    hard(tmp_path / "in" / "a.csv")
    peaks = many(tmp_path / "in", 5)
    with started("memplan", "batch", "in", "-o", "out", "--jobs", 1, *LONG, cwd=tmp_path) as driver:
        until(lambda: solving(driver.pid))[0].kill()
        assert driver.wait(90) == 1
    killed, *others = summary(tmp_path / "out")
    assert (killed["status"], killed["code"]) == ("error", "Crash")
    assert "SIGKILL" in killed["message"]
    assert [row["peak"] for row in others] == peaks


def test_killing_the_driver_at_random_moments_loses_and_doubles_nothing(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    many(tmp_path / "in", 100)
    (tmp_path / "in" / "bad.csv").write_text("id\n")
    memplan.run_batch("in", "undisturbed")
    out, chance, finished = tmp_path / "out", random.Random(7), {}

    def records():
        return list(out.glob(".batch/jobs/in/p*.json"))

    for _ in range(4):
        goal = min(len(finished) + chance.randint(1, 20), 100)
        with started("memplan", "batch", "in", "-o", out) as driver:
            until(lambda goal=goal: len(records()) >= goal)
            children = psutil.Process(driver.pid).children(recursive=True)
            time.sleep(chance.random() / 200)
            driver.kill()
            until(lambda children=children: all(map(gone, children)))
        for file in out.rglob("*.json"):
            assert json.loads(file.read_text())["schema"] == 1
        for record in records():
            plan = out / "plans" / "in" / record.name
            assert finished.setdefault(plan, plan.stat().st_mtime_ns) == plan.stat().st_mtime_ns
    assert memplan.run_batch("in", out).reused == len(finished)
    assert contents(out) == contents(tmp_path / "undisturbed")


@pytest.mark.parametrize("moment", ["starting", "solving"])
def test_ctrl_c_keeps_the_best_plan_and_leaves_no_process(tmp_path, moment):
    hard(tmp_path / "in" / "a.csv")
    hard(tmp_path / "in" / "b.csv")
    with started("memplan", "batch", "in", "-o", "out", "--jobs", 1, *LONG, cwd=tmp_path) as driver:
        until(lambda: (solving if moment == "solving" else workers_of)(driver.pid))
        children = psutil.Process(driver.pid).children(recursive=True)
        os.killpg(driver.pid, signal.SIGINT)
        _, errors = driver.communicate(timeout=30)
        until(lambda: all(map(gone, children)), 10)
    assert (driver.returncode, errors) == (130, "interrupted: the same command resumes the batch\n")
    rows = summary(tmp_path / "out")
    assert [row["code"] for row in rows] == ["Interrupted"] * 2
    assert not list(tmp_path.glob("out/.batch/jobs/**/*.json"))
    if moment == "solving":
        assert memplan.verify(tmp_path / "in" / "a.csv", tmp_path / "out" / rows[0]["plan"])
