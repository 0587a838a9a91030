"""Trying models in the real interpreter, which may crash when it is given too little."""

import contextlib
import io
import os
import pickle
import re
import subprocess
import sys
import tempfile
from typing import NamedTuple

import numpy as np

REFUSED, LOADS, RUNS = "refused", "loads", "runs"


class Outcome(NamedTuple):
    state: str
    head: int | None
    tail: int | None
    log: str


def try_models(jobs):
    """The outcome for each job, which is a model's bytes, an arena's size, and whether to run."""
    done = subprocess.run(
        [sys.executable, __file__],
        input=pickle.dumps(jobs),
        stdout=subprocess.PIPE,
        check=True,
        env=os.environ | {"OPENBLAS_NUM_THREADS": "1"},
    )
    return [_outcome(log) for log in pickle.loads(done.stdout)]


def _outcome(log):
    head, tail = (re.search(rf"allocation {part} (\d+)", log) for part in ("head", "tail"))
    if tail is None:
        return Outcome(REFUSED, None, None, log)
    return Outcome(RUNS if log.endswith(RUNS) else LOADS, int(head[1]), int(tail[1]), log)


def _try(runtime, model, arena, run):
    loaded = runtime.Interpreter.from_bytes(model, arena_size=arena)
    loaded.print_allocations()
    if run:
        main = runtime.schema_fb.Model.GetRootAs(model).Subgraphs(0)
        for port in range(main.InputsLength()):
            details = loaded.get_input_details(port)
            loaded.set_input(np.ones(details["shape"], details["dtype"]), port)
        loaded.invoke()
        os.write(2, RUNS.encode())


def _logs_until_crash(runtime, jobs):
    """What a child process prints for each job, up to the first that kills it."""
    with tempfile.TemporaryFile() as log:
        if child := os.fork():
            os.waitpid(child, 0)
            log.seek(0)
            return log.read().decode(errors="replace").split("\f")[1:]
        try:
            os.dup2(log.fileno(), 2)
            sys.stdout = io.StringIO()
            for job in jobs:
                os.write(2, b"\f")
                with contextlib.suppress(Exception):
                    _try(runtime, *job)
        finally:
            os._exit(0)


if __name__ == "__main__":
    from tflite_micro import runtime

    jobs, logs = pickle.load(sys.stdin.buffer), []
    while len(logs) < len(jobs):
        logs += _logs_until_crash(runtime, jobs[len(logs) :])
    sys.stdout.buffer.write(pickle.dumps(logs))
