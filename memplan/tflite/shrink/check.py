"""Running the given model and the new one in the real interpreter, to compare their outputs."""

from __future__ import annotations

import contextlib
import io
import os
from concurrent.futures import BrokenExecutor
from typing import Any

import numpy as np
from numpy.typing import NDArray

from memplan.core.errors import MemplanError
from memplan.core.extras import require
from memplan.core.processes import Child

_RUNS = 3  # a model with state must agree on later runs too
_PURPOSE = "--check"


def require_interpreter() -> None:
    require("tflite_micro", _PURPOSE, "tflite-micro")


def same_outputs(given: bytes, shrunk: bytes, arena: int, place: str) -> bool:
    """Feed both models the same random inputs, in an arena that is ample for either.

    They run in a child process, since the interpreter aborts on some models.
    """
    child = Child()
    try:
        expected = _run(child, given, arena)
        if expected is None:
            raise MemplanError(
                "Check",
                f"{place}: the interpreter cannot run the given model, so {_PURPOSE} has nothing"
                " to compare",
            )
        return _run(child, shrunk, arena) == expected
    finally:
        child.kill()


def _run(child: Child, model: bytes, arena: int) -> list[bytes] | None:
    try:
        return child.submit(_outputs, model, arena).result()
    except (BrokenExecutor, RuntimeError, ValueError):
        return None


def _outputs(model: bytes, arena: int) -> list[bytes]:
    runtime = require("tflite_micro", _PURPOSE).runtime
    os.dup2(os.open(os.devnull, os.O_WRONLY), 2)  # the interpreter logs there
    with contextlib.redirect_stdout(io.StringIO()):
        interpreter = runtime.Interpreter.from_bytes(model, arena_size=arena)
    main = runtime.schema_fb.Model.GetRootAs(model).Subgraphs(0)
    random, outputs = np.random.default_rng(0), []
    for _ in range(_RUNS):
        for port in range(main.InputsLength()):
            details = interpreter.get_input_details(port)
            interpreter.set_input(_values(random, details["shape"], details["dtype"]), port)
        interpreter.invoke()
        outputs += [interpreter.get_output(port).tobytes() for port in range(main.OutputsLength())]
    return outputs


def _values(random: np.random.Generator, shape: list[int], dtype: Any) -> NDArray[Any]:
    if np.issubdtype(dtype, np.floating):
        return random.uniform(-1, 1, shape).astype(dtype)
    if not np.issubdtype(dtype, np.integer) or np.dtype(dtype).itemsize > 2:
        # A wide integer is likely to be an index, which must stay small.
        return random.integers(0, 2, shape).astype(dtype)
    limits = np.iinfo(dtype)
    return random.integers(limits.min, limits.max + 1, shape).astype(dtype)
