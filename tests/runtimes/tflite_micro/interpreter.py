"""Trying models in the real interpreter, which may crash when it is given too little."""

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


def _log_of_child(runtime, model, arena, run):
    with tempfile.TemporaryFile() as log:
        if child := os.fork():
            os.waitpid(child, 0)
            log.seek(0)
            return log.read().decode(errors="replace")
        try:
            os.dup2(log.fileno(), 1)
            os.dup2(log.fileno(), 2)
            loaded = runtime.Interpreter.from_bytes(model, arena_size=arena)
            loaded.print_allocations()
            if run:
                main = runtime.schema_fb.Model.GetRootAs(model).Subgraphs(0)
                for port in range(main.InputsLength()):
                    details = loaded.get_input_details(port)
                    loaded.set_input(np.ones(details["shape"], details["dtype"]), port)
                loaded.invoke()
                os.write(2, RUNS.encode())
        finally:
            os._exit(0)


if __name__ == "__main__":
    from tflite_micro import runtime

    logs = [_log_of_child(runtime, *job) for job in pickle.load(sys.stdin.buffer)]
    sys.stdout.buffer.write(pickle.dumps(logs))
