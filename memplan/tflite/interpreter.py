"""The real interpreter from the package `tflite-micro`, as `--check` runs it."""

from __future__ import annotations

import contextlib
import io
import os
from typing import Any

import numpy as np

from memplan.core.extras import require

OUTPUTS_DIFFER, CANNOT_CHECK = "OutputsDiffer", "Check"  # the codes of a check that fails
RUNS = 3  # a model with state, or with an input that is set once, must agree on later runs too


def require_interpreter() -> Any:
    """Return the package's runtime, or raise an error that says how to install it."""
    return require("tflite_micro", "--check", "tflite-micro").runtime


def silence_log() -> None:
    """Discard standard error, where the interpreter logs. It is for a child process."""
    os.dup2(os.open(os.devnull, os.O_WRONLY), 2)


def open_interpreter(model: bytes, arena: int, **keywords: Any) -> tuple[Any, range]:
    """Load a model. Returns the interpreter, and the ports of the model's inputs."""
    runtime = require_interpreter()
    with contextlib.redirect_stdout(io.StringIO()):
        interpreter = runtime.Interpreter.from_bytes(model, arena_size=arena, **keywords)
    return interpreter, range(runtime.schema_fb.Model.GetRootAs(model).Subgraphs(0).InputsLength())


def set_random_input(interpreter: Any, port: int, seed: int) -> None:
    """Fill an input with values that depend only on its port and the seed."""
    random, details = np.random.default_rng([port, seed]), interpreter.get_input_details(port)
    shape, dtype = details["shape"], np.dtype(details["dtype"])
    if np.issubdtype(dtype, np.floating):
        values = random.uniform(-1, 1, shape).astype(dtype)
    elif np.issubdtype(dtype, np.integer) and dtype.itemsize <= 2:
        values = random.integers(np.iinfo(dtype).min, np.iinfo(dtype).max + 1, shape).astype(dtype)
    else:  # A wide integer is likely to be an index, which must stay small.
        values = random.integers(0, 2, shape).astype(dtype)
    interpreter.set_input(values, port)
