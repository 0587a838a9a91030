import hashlib
import socket
from dataclasses import replace

import psutil
import pytest

import memplan
from memplan.batch.task import Task, confirm, solve
from memplan.core.options import parse_options
from tests.batch.servers import HOST, servers
from tests.batch.support import (
    LONG,
    ROOT,
    contents,
    gone,
    hard,
    many,
    small,
    solving,
    started,
    until,
    workers_of,
)
from tests.cli.run import run

pytest.importorskip("distributed")


@pytest.fixture(scope="module")
def cluster(tmp_path_factory):
    with servers(tmp_path_factory.mktemp("cluster")) as running:
        running.workers = [running.add_worker("--no-nanny"), running.add_worker()]
        running.wait_for(2)
        yield running


@pytest.fixture(autouse=True)
def in_an_empty_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


def test_the_servers_listen_on_this_machine_alone(cluster):
    tops = [psutil.Process(each.pid) for each in (cluster.scheduler, *cluster.workers)]
    processes = [each for top in tops for each in (top, *top.children(recursive=True))]
    sockets = [each for process in processes for each in process.net_connections()]
    assert {each.laddr.ip for each in sockets if each.status == psutil.CONN_LISTEN} == {HOST}


def test_a_cluster_writes_what_one_machine_does(cluster, tmp_path):
    many(tmp_path / "in", 12)
    (tmp_path / "in" / "bad.json").write_text("{")
    (tmp_path / "in" / "model.tflite").write_bytes((ROOT / "models/gestures.tflite").read_bytes())
    inputs = ["in", ROOT / "scenarios" / "kv_cache.toml"]
    there = memplan.run_batch(inputs, "there", scheduler=cluster.address)
    assert [job.job for job in there.jobs if not job.ok] == ["in/bad"]
    memplan.run_batch(inputs, "here")
    assert contents(tmp_path / "there") == contents(tmp_path / "here")


def test_a_worker_of_another_version_is_refused(cluster, tmp_path, monkeypatch):
    small(tmp_path / "m.csv")
    theirs = memplan.__version__
    monkeypatch.setattr(memplan, "__version__", "99.0")
    ran = run("batch", "m.csv", "-o", "out", "--scheduler", cluster.address, "--json")
    assert (ran.code, ran.error["code"]) == (2, "Version")
    assert f"has memplan {theirs}, but this is memplan 99.0" in ran.error["message"]
    assert contents(tmp_path / "out") == {}


def test_the_death_of_the_driver_frees_the_workers(cluster, tmp_path):
    hard(tmp_path / "hard.csv")
    args = ("batch", "hard.csv", "-o", "out", "--scheduler", cluster.address, "--seeds", 2, *LONG)
    pool = [each for worker in cluster.workers for each in workers_of(worker.pid)]
    used = max((sum(each.cpu_times()[:2]) for each in pool), default=1)
    with started("memplan", *args):
        until(lambda: all(solving(worker.pid, used + 0.3) for worker in cluster.workers))
    peak = small(tmp_path / "m.csv")
    with started(
        "memplan", "batch", "m.csv", "-o", "next", "--scheduler", cluster.address
    ) as batch:
        assert batch.wait(45) == 0
    assert f'"peak": {peak}' in (tmp_path / "next" / "summary.json").read_text()


def test_a_worker_killed_in_the_middle_of_a_job_loses_no_job(cluster, tmp_path):
    files = [hard(tmp_path / f"hard{seed}.csv", seed) for seed in range(5)]
    victim, orphans = cluster.workers[0], []

    def kill(job, done, total):
        if done == 1:
            until(lambda: any(each.status() == "running" for each in threads_of(victim.pid)))
            orphans.extend(workers_of(victim.pid))
            victim.kill()

    def threads_of(pid):
        return [psutil.Process(each.id) for child in workers_of(pid) for each in child.threads()]

    batch = memplan.run_batch(
        files, "out", scheduler=cluster.address, on_progress=kill, time_limit=0.5, solver="search"
    )
    assert [job.status for job in batch.jobs] == ["feasible"] * 5
    assert orphans
    until(lambda: all(map(gone, orphans)))
    cluster.workers[0] = cluster.add_worker("--no-nanny")
    cluster.wait_for(2)


def test_an_unreachable_scheduler_is_named(tmp_path, monkeypatch):
    small(tmp_path / "m.csv")
    monkeypatch.setattr("memplan.batch.cluster._CONNECT_SECONDS", 0.3)
    with socket.socket() as reserved:
        reserved.bind((HOST, 0))  # and never listens
        address = f"tcp://{HOST}:{reserved.getsockname()[1]}"
        ran = run("batch", "m.csv", "-o", "out", "--scheduler", address, "--json")
    assert (ran.code, ran.error["code"]) == (2, "Scheduler")
    assert address in ran.error["message"]


def test_a_wrong_plan_or_figure_is_refused_on_arrival(tmp_path):
    small(tmp_path / "m.csv")
    digest = hashlib.sha256((tmp_path / "m.csv").read_bytes()).hexdigest()
    task = Task("m.csv", digest, None, parse_options(workers=1), 60)
    good = solve(task).result
    assert confirm(task, good).result is good
    for bad in (
        replace(good, plan=replace(good.plan, offset=0 * good.plan.offset)),
        replace(good, peak=good.peak - 1),
        replace(good, lower_bound=good.peak + 1),
        replace(good, objective=replace(good.objective, bound=(1,))),
    ):
        assert confirm(task, bad).error.code == "InvalidPlan"
    small(tmp_path / "m.csv", seed=1)
    assert confirm(task, good).error.code == "Changed"
