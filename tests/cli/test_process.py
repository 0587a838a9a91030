"""What only a real process shows: imports, terminals, signals and broken streams."""

import contextlib
import os
import random
import re
import signal
import subprocess
import sys
from pathlib import Path

import pytest

from tests.cli.run import run

pty = pytest.importorskip("pty")
MEMPLAN = [sys.executable, "-m", "memplan"]


def imported(*args):
    command = [sys.executable, "-X", "importtime", "-m", "memplan", *args]
    log = subprocess.run(command, capture_output=True, text=True, check=True).stderr
    return set(re.findall(r"\| +([\w.]+)", log))


def test_help_loads_no_heavy_library():
    modules = imported("--help")
    assert "typer" in modules
    assert not modules & {"numpy", "ortools", "onnx", "dask"}


def test_an_easy_solve_loads_no_ortools(cases):
    modules = imported("solve", cases / "chain.json")
    assert "numpy" in modules
    assert not modules & {"ortools", "onnx", "dask"}


def test_a_csv_loads_nothing_for_graphs_or_json(tmp_path):
    (tmp_path / "in.csv").write_text("id,lower,upper,size\na,0,2,8\n")
    modules = imported(
        "solve", tmp_path / "in.csv", "--capacity", "1KiB", "-o", tmp_path / "a.json"
    )
    assert "memplan.core.solve" in modules
    assert not modules & {"memplan.graph", "pydantic", "rich", "jiter", "jinja2"}


def test_the_shell_completes_flags():
    words = {"_MEMPLAN_COMPLETE": "complete_bash", "COMP_WORDS": "memplan solve --cap"}
    environment = os.environ | words | {"COMP_CWORD": "2"}
    assert subprocess.check_output(MEMPLAN, env=environment, text=True).split() == ["--capacity"]


def test_a_closed_pipe_is_no_error_and_the_plan_is_kept(cases, tmp_path):
    reader, writer = os.pipe()
    os.close(reader)
    command = [*MEMPLAN, "solve", cases / "gaps.csv", "-o", tmp_path / "plan.json"]
    ended = subprocess.run(command, stdout=writer, stderr=subprocess.PIPE, text=True)
    os.close(writer)
    assert ended.returncode == 0
    assert ended.stderr == ""
    assert (tmp_path / "plan.json").exists()


@pytest.mark.skipif(not Path("/dev/full").exists(), reason="needs /dev/full")
def test_a_full_disk_is_a_plain_message(cases):
    with Path("/dev/full").open("w") as full:
        command = [*MEMPLAN, "solve", cases / "gaps.csv", "--json"]
        ended = subprocess.run(command, stdout=full, stderr=subprocess.PIPE, text=True)
    assert ended.returncode == 2
    assert re.fullmatch(r'\{"code": "Write", .*No space left on device"\}\n', ended.stderr)


def unprovable(path):
    """Padding that no bound foresees keeps every engine busy."""
    rng = random.Random(0)
    rows = ["id,lower,upper,size,alignment"]
    for row in range(600):
        lower, alignment = rng.randrange(40), rng.choice([1, 48, 125, 343])
        rows.append(
            f"b{row},{lower},{lower + rng.randint(1, 20)},{rng.randint(1, 999)},{alignment}"
        )
    path.write_text("\n".join(rows))
    return path


def test_a_terminal_shows_progress_and_ctrl_c_keeps_the_best_plan(tmp_path):
    source, plan = unprovable(tmp_path / "hard.csv"), tmp_path / "plan.json"
    screen, terminal = pty.openpty()
    command = [*MEMPLAN, "solve", source, "--time-limit", "60", "--workers", "1", "-o", plan]
    environment = os.environ | {"TERM": "xterm", "NO_COLOR": "1", "COLUMNS": "100"}
    with subprocess.Popen(command, stdout=terminal, stderr=terminal, env=environment) as process:
        os.close(terminal)
        shown = b""
        while not re.search(rb"peak [\d,]+  bound [\d,]+  gap", shown):
            shown += os.read(screen, 4096)
        process.send_signal(signal.SIGINT)
        with contextlib.suppress(OSError):  # which is how Linux says that the terminal has closed
            while chunk := os.read(screen, 4096):
                shown += chunk
    os.close(screen)
    assert process.returncode == 130
    assert b"feasible: peak" in shown
    assert not re.search(rb"\x1b\[[\d;]*m", shown)
    assert run("verify", source, plan).code == 0


def test_a_short_report_reaches_a_pipe_in_one_piece(cases):
    """So a reader that leaves after one line, as `head -1` does, causes no error."""
    command = [*MEMPLAN, "explain", cases / "chain.json"]
    environment = os.environ | {"PYTHONUNBUFFERED": ""}
    with subprocess.Popen(command, stdout=subprocess.PIPE, env=environment) as process:
        first = os.read(process.stdout.fileno(), 2**16)
        process.stdout.close()
    assert (process.returncode, first.decode()) == (0, run(*command[3:]).out)


@pytest.mark.parametrize(("closed", "code"), [("<&-", 2), (">&- 2>&-", 0)])
def test_a_stream_may_be_closed_from_the_start(cases, closed, code):
    command = ["sh", "-c", f'"$@" {closed}', "sh", *MEMPLAN, "solve", "-"]
    assert subprocess.run(command, input=(cases / "chain.json").read_bytes()).returncode == code
