"""Inputs for batches, and the processes that a test starts."""

import json
import os
import random
import signal
import subprocess
import sys
import time
from contextlib import contextmanager, suppress
from pathlib import Path

import psutil

ROOT = Path(__file__).parents[2]
LONG = ("--time-limit", 60, "--solver", "search")


def small(path, seed=0):
    """A chain, whose least peak is the largest sum of two neighbours. Returns that peak."""
    sizes = random.Random(seed).sample(range(1, 1000), 6)
    rows = "".join(f"b{row},{row},{row + 2},{size}\n" for row, size in enumerate(sizes))
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_text(f"id,lower,upper,size\n{rows}")
    return max(map(sum, zip(sizes, sizes[1:], strict=False)))  # noqa: RUF007


def many(folder, count):
    return [small(folder / f"p{seed:03}.csv", seed) for seed in range(count)]


def hard(path, seed=0):
    """Alignments waste bytes in ways that no bound sees, so a solve uses all of its budget."""
    chance = random.Random(seed)
    rows = []
    for row in range(300):
        lower = chance.randrange(60)
        upper, size = lower + chance.randint(1, 25), chance.randint(1, 999)
        rows.append(f"b{row},{lower},{upper},{size},{chance.choice([7, 64, 129, 500])}\n")
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_text("id,lower,upper,size,alignment\n" + "".join(rows))
    return path


def summary(folder):
    return json.loads((folder / "summary.json").read_text())["jobs"]


def contents(folder):
    return {
        str(path.relative_to(folder)): path.read_bytes()
        for path in folder.rglob("*")
        if path.is_file() and path.name != "lock"
    }


def until(condition, seconds=90):
    deadline = time.monotonic() + seconds
    while not (found := condition()):
        assert time.monotonic() < deadline, "waited in vain"
        time.sleep(0.01)
    return found


def workers_of(pid):
    """The pool's processes under this one."""
    found = []
    for child in psutil.Process(pid).children(recursive=True):
        with suppress(psutil.Error):
            if any("popen_loky" in word for word in child.cmdline()):
                found.append(child)
    return found


def cpu_seconds(pid):
    return sum(sum(each.cpu_times()[:2]) for each in workers_of(pid))


def solving(pid):
    """The pool's processes, once they have worked for longer than one takes to start."""
    return workers_of(pid) if cpu_seconds(pid) > 1.5 else []


def gone(process):
    try:
        return process.status() == psutil.STATUS_ZOMBIE
    except psutil.NoSuchProcess:
        return True


@contextmanager
def started(*args, cwd=None, env=None, stderr=subprocess.PIPE):
    """A Python module in a process group of its own, which ends with the block."""
    process = subprocess.Popen(
        [sys.executable, "-m", *map(str, args)],
        stdout=subprocess.DEVNULL,
        stderr=stderr,
        text=True,
        cwd=cwd,
        env=os.environ | (env or {}),
        start_new_session=True,
        # A shell's background job ignores SIGINT, and so would this process.
        preexec_fn=lambda: signal.signal(signal.SIGINT, signal.SIG_DFL),
    )
    with process:
        try:
            yield process
        finally:
            if process.poll() is None:
                os.killpg(process.pid, 9)
