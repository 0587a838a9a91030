"""Running the given model and the new one in the real interpreter, to compare their outputs."""

from __future__ import annotations

import contextlib
import io
import os
from collections.abc import Collection
from concurrent.futures import BrokenExecutor
from dataclasses import replace
from typing import Any

import numpy as np
from numpy.typing import NDArray

from memplan.core.errors import MemplanError
from memplan.core.extras import require
from memplan.core.options import Options
from memplan.core.problem import NONE
from memplan.core.processes import Child
from memplan.tflite.arena.judging import TargetModel
from memplan.tflite.file.parse import parse_model
from memplan.tflite.file.patch import with_plan
from memplan.tflite.file.records import ModelFile
from memplan.tflite.shrink.planning import PlannedModel
from memplan.tflite.shrink.rewrites.original import Original
from memplan.tflite.windows import multiply_adds

RUNS = 3  # a model with state, or with an input that is set once, must agree on later runs too
OUTPUTS_DIFFER, CANNOT_CHECK = "OutputsDiffer", "Check"  # the codes of a check that fails
_PURPOSE = "--check"
# A model that takes longer is taken to loop. A laptop is about twenty times as fast as this.
LEAST_SECONDS, _MULTIPLY_ADDS_PER_SECOND = 20, 1e7


def require_interpreter() -> None:
    require("tflite_micro", _PURPOSE, "tflite-micro")


def check_outputs(original: Original, shrunk: PlannedModel) -> None:
    """Feed both models the same random inputs, and raise an error unless their outputs are equal.

    They run in a child process, since the interpreter aborts on some models and loops on others.
    """
    file, new, place = original.file, shrunk.written.to_bytes(), original.file.place
    # A plan that the given model holds may be at fault, or be for other kernels.
    given = with_plan(file, [NONE] * len(file.tensors), tuple(original.graph.steps))
    # The interpreter has 64-bit pointers and other scratch, so it needs more than the target does.
    arena = 4 * (original.model.as_it_is().arena + shrunk.written.arena) + (1 << 20)
    work = RUNS * sum(multiply_adds(operator, file.tensors) for operator in file.operators)
    seconds = LEAST_SECONDS + work / _MULTIPLY_ADDS_PER_SECOND
    set_once = _kept_ports(original, parse_model(new, place), shrunk.runtime.options)
    child = Child()
    try:
        try:
            expected = child.submit(_outputs, given, arena, set_once, True).result(seconds)
        except (BrokenExecutor, RuntimeError, ValueError, TimeoutError) as error:
            late = isinstance(error, TimeoutError)
            what = f"did not finish within {seconds:.0f} s" if late else "cannot run"
            raise MemplanError(
                CANNOT_CHECK,
                f"{place}: the given model {what} in the interpreter, so {_PURPOSE} has nothing to"
                " compare, and nothing is written",
            ) from None
        with contextlib.suppress(BrokenExecutor, RuntimeError, ValueError, TimeoutError):
            if child.submit(_outputs, new, arena, set_once, False).result(seconds) == expected:
                return
    finally:
        child.kill()
    raise MemplanError(
        OUTPUTS_DIFFER,
        f"{place}: the new model gives other outputs than the given one, so nothing is written."
        " Unless the model reads memory that it has not set, this is a fault in memplan.",
    )


def _kept_ports(original: Original, new: ModelFile, options: Options) -> list[int]:
    """Return the inputs that are to stay intact, but for any that only the host would spoil."""
    on_target, on_host = (
        set(TargetModel(new, replace(options, target=name)).held.intact_inputs)
        for name in (original.target.name, "host")
    )
    ports = zip(original.file.subgraphs[0].inputs, new.subgraphs[0].inputs, strict=True)
    return [
        port
        for port, (old, index) in enumerate(ports)
        if old in original.retained and new.tensors[index].id not in on_target - on_host
    ]


def _outputs(model: bytes, arena: int, unchanging: Collection[int], refresh: bool) -> list[bytes]:
    """Inputs at the `unchanging` ports keep their first values. `refresh` writes them each time."""
    runtime = require("tflite_micro", _PURPOSE).runtime
    os.dup2(os.open(os.devnull, os.O_WRONLY), 2)  # the interpreter logs there
    with contextlib.redirect_stdout(io.StringIO()):
        interpreter = runtime.Interpreter.from_bytes(model, arena_size=arena)
    main = runtime.schema_fb.Model.GetRootAs(model).Subgraphs(0)
    outputs = []
    for run in range(RUNS):
        for port in range(main.InputsLength()):
            if port not in unchanging or refresh or not run:
                random = np.random.default_rng([port, 0 if port in unchanging else run])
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
