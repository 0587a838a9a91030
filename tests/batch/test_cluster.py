import hashlib
import logging
import re
import shutil
import socket
import subprocess
import sys
import time
from dataclasses import replace

import psutil
import pytest

import memplan
from memplan.batch.cluster import _without_tracebacks
from memplan.batch.commands import JobTask, Scheduled, Solved
from memplan.batch.job import Request
from memplan.batch.worker import Answer, confirm, perform
from memplan.core.options import parse_options
from tests.batch.servers import HOST, servers
from tests.batch.support import (
    LONG,
    ROOT,
    contents,
    cpu_seconds,
    gone,
    hard,
    many,
    small,
    started,
    summary,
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
    inputs = ["in", ROOT / "scenarios" / "shrinking.toml", ROOT / "scenarios" / "cannot_fit.toml"]
    there = memplan.run_batch(inputs, "there", scheduler=cluster.address)
    assert [job.job for job in there.jobs if not job.ok] == ["in/bad"]
    memplan.run_batch(inputs, "here")
    assert contents(tmp_path / "there") == contents(tmp_path / "here")


def test_a_worker_of_another_version_is_refused(cluster, tmp_path, monkeypatch):
    small(tmp_path / "m.csv")
    theirs = memplan.__version__
    monkeypatch.setattr("importlib.metadata.version", lambda name: "99.0")
    ran = run("batch", "m.csv", "-o", "out", "--scheduler", cluster.address, "--json")
    assert (ran.code, ran.error["code"]) == (2, "Version")
    assert f"has memplan {theirs}, but this is memplan 99.0" in ran.error["message"]
    assert contents(tmp_path / "out") == {}


def test_the_death_of_the_driver_frees_the_workers(cluster, tmp_path):
    hard(tmp_path / "hard.csv")
    args = ("batch", "hard.csv", "-o", "out", "--scheduler", cluster.address, "--seeds", 2, *LONG)
    used = {worker.pid: cpu_seconds(worker.pid) or 1 for worker in cluster.workers}
    with started("memplan", *args):
        until(lambda: all(cpu_seconds(pid) > before + 0.3 for pid, before in used.items()))
    peak = small(tmp_path / "m.csv")
    began = time.monotonic()
    (job,) = memplan.run_batch("m.csv", "next", scheduler=cluster.address).jobs
    assert job.peak == peak
    assert time.monotonic() - began < 45, "it waited for the dead driver's jobs"


def test_a_worker_killed_in_the_middle_of_a_job_loses_no_job(cluster, tmp_path):
    files = [hard(tmp_path / f"hard{seed}.csv", seed) for seed in range(3)]
    victim = cluster.workers[0]
    used = cpu_seconds(victim.pid)
    args = ("-o", "out", "--scheduler", cluster.address, "--time-limit", 1, "--solver", "search")
    with started("memplan", "batch", *files, *args) as driver:
        until(lambda: cpu_seconds(victim.pid) > used + 0.05)
        orphans = workers_of(victim.pid)
        victim.kill()
        assert driver.wait(90) == 0
    assert [row["status"] for row in summary(tmp_path / "out")] == ["feasible"] * 3
    until(lambda: all(map(gone, orphans)))
    cluster.workers[0] = cluster.add_worker("--no-nanny")
    cluster.wait_for(2)


@pytest.mark.parametrize("name", ["distributed.batched", "distributed.core", "tornado.application"])
def test_no_part_of_dask_logs_a_traceback(name):
    lost = logging.makeLogRecord({"exc_info": (OSError, OSError(), None)})
    with _without_tracebacks():
        assert not logging.getLogger(name).filter(lost)
        assert logging.getLogger(name).filter(logging.makeLogRecord({}))
    assert logging.getLogger(name).filter(lost)


@pytest.mark.skipif(not shutil.which("openssl"), reason="needs openssl")
def test_tls_works_and_a_batch_that_loses_its_scheduler_resumes_without_it(tmp_path):
    request = "req -x509 -nodes -newkey rsa:2048 -subj /CN=test -keyout key.pem -out cert.pem"
    subprocess.run(["openssl", *request.split()], check=True, capture_output=True)
    key, cert = str(tmp_path / "key.pem"), str(tmp_path / "cert.pem")
    prefix = "DASK_DISTRIBUTED__COMM__"
    env = {f"{prefix}REQUIRE_ENCRYPTION": "True", f"{prefix}TLS__CA_FILE": cert}
    for role in ("SCHEDULER", "WORKER", "CLIENT"):
        env |= {f"{prefix}TLS__{role}__KEY": key, f"{prefix}TLS__{role}__CERT": cert}
    peaks = many(tmp_path / "in", 100)
    with servers(tmp_path, env=env, protocol="tls") as secure:
        assert secure.address.startswith(f"tls://{HOST}:")
        secure.add_worker("--no-nanny")
        args = ("batch", "in", "-o", "out", "--scheduler", secure.address)
        with started("memplan", *args, env=env) as driver:
            until(lambda: any(tmp_path.glob("out/.batch/jobs/in/*.json")))
            secure.scheduler.kill()
            _, errors = driver.communicate(timeout=60)
    assert driver.returncode == 2
    assert errors == (
        f"error: Scheduler: the scheduler at '{secure.address}' was lost; "
        "the same command resumes the batch\n"
    )
    batch = memplan.run_batch("in", "out")
    assert batch.reused > 0
    assert [job.peak for job in batch.jobs] == peaks


def test_without_dask_the_message_says_what_to_install(tmp_path, monkeypatch):
    small(tmp_path / "m.csv")
    monkeypatch.setitem(sys.modules, "distributed", None)
    ran = run("batch", "m.csv", "-o", "out", "--scheduler", f"tcp://{HOST}:0")
    assert ran.code == 2
    assert "pip install 'dask[distributed]'" in ran.err


@pytest.mark.parametrize(("listens", "cause"), [(False, "refused|no answer"), (True, "no answer")])
def test_an_unreachable_scheduler_is_named(tmp_path, monkeypatch, listens, cause):
    small(tmp_path / "m.csv")
    monkeypatch.setattr("memplan.batch.cluster.CONNECT_SECONDS", 0.3)
    if listens:
        monkeypatch.setattr("memplan.batch.cluster.GREETING_SECONDS", 0)
    with socket.socket() as reserved:
        reserved.bind((HOST, 0))
        if listens:
            reserved.listen()
        address = f"tcp://{HOST}:{reserved.getsockname()[1]}"
        ran = run("batch", "m.csv", "-o", "out", "--scheduler", address, "--json")
    assert (ran.code, ran.error["code"]) == (2, "Scheduler")
    assert address in ran.error["message"]
    assert re.search(cause, ran.error["message"])


def test_certificates_and_shrunk_models_come_back_from_a_cluster(cluster):
    gap, model = ROOT / "tests/cases/gap_n10_4_5.csv", ROOT / "models/gestures.tflite"
    (job,) = memplan.run_batch(gap, "a", scheduler=cluster.address, proof=True, capacity=4).jobs
    assert memplan.verify(gap, proof=f"a/{job.proof}", capacity=4)
    (job,) = memplan.run_batch(
        model, "b", scheduler=cluster.address, shrink=True, work_limit=50, target="cortex-m7"
    ).jobs
    assert memplan.arena(f"b/{job.model}", target="cortex-m7").arena == job.arena < job.arena_before


def test_a_false_proof_or_model_is_refused_on_arrival():
    def task(path, request, **options):
        digest = hashlib.sha256(path.read_bytes()).hexdigest()
        return JobTask(
            str(path), digest, None, parse_options(workers=1, **options), 60, request=request
        )

    gap = ROOT / "tests/cases/gap_n10_4_5.csv"
    tight, roomy = (task(gap, Request(proof=True), capacity=size) for size in (4, 5))
    honest = perform(tight)
    assert confirm(tight, honest).error is None
    result = honest.result.result
    moved = replace(result, banks=(replace(result.banks[0], capacity=5),))
    assert confirm(roomy, Answer(Solved(moved))).error.code == "InvalidProof"

    model = ROOT / "models/gestures.tflite"
    shrinking = task(model, Request(command="shrink"), work_limit=50, target="cortex-m7")
    swapped = replace(perform(shrinking).result, model=model.read_bytes())
    assert confirm(shrinking, Answer(swapped)).error.code == "InvalidPlan"

    last = list(memplan.load(model).steps)[-1]  # its id has a number that the rewrite changes
    sized = task(
        model, Request(command="shrink"), work_limit=300, target="cortex-m7", scratch={last: [64]}
    )
    answer = perform(sized)
    assert last not in answer.result.sizing.scratch and confirm(sized, answer).error is None

    request = Request(command="schedule", own={"stream_weights": False})
    scheduling = task(model, request, capacity="48KiB")
    honest = perform(scheduling)
    assert confirm(scheduling, honest).error is None
    cut = replace(honest.result.result, actions=honest.result.result.actions[1:])
    assert confirm(scheduling, Answer(Scheduled(cut))).error.code == "InvalidPlan"


def test_a_wrong_plan_or_figure_is_refused_on_arrival(tmp_path):
    small(tmp_path / "m.csv")
    digest = hashlib.sha256((tmp_path / "m.csv").read_bytes()).hexdigest()
    task = JobTask("m.csv", digest, None, parse_options(workers=1), 60)
    good = perform(task).result.result
    assert confirm(task, Answer(Solved(good))).result.result is good
    for bad in (
        replace(good, plan=replace(good.plan, offset=0 * good.plan.offset)),
        replace(good, peak=good.peak - 1),
        replace(good, lower_bound=good.peak + 1),
        replace(good, objective=replace(good.objective, bound=(1,))),
    ):
        assert confirm(task, Answer(Solved(bad))).error.code == "InvalidPlan"
    small(tmp_path / "m.csv", seed=1)
    assert confirm(task, Answer(Solved(good))).error.code == "Changed"
