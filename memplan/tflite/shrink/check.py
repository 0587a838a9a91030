"""Running the given model and the new one in the real interpreter, to compare their outputs."""

from __future__ import annotations

import contextlib
from collections.abc import Collection
from concurrent.futures import BrokenExecutor
from dataclasses import replace

import tflite

from memplan.core.errors import MemplanError
from memplan.core.options import Options
from memplan.core.problem import NONE
from memplan.core.processes import Child
from memplan.tflite.arena.judging import TargetModel
from memplan.tflite.file.parse import parse_model
from memplan.tflite.file.patch import with_plan
from memplan.tflite.file.records import ModelFile
from memplan.tflite.interpreter import (
    CANNOT_CHECK,
    OUTPUTS_DIFFER,
    RUNS,
    open_interpreter,
    set_random_input,
    silence_log,
)
from memplan.tflite.shrink.planning import PlannedModel
from memplan.tflite.shrink.rewrites.original import Original
from memplan.tflite.windows import multiply_adds

# A model that takes longer is taken to loop. A laptop is about twenty times as fast as this.
LEAST_SECONDS, _MULTIPLY_ADDS_PER_SECOND = 20, 1e7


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
                f"{place}: the given model {what} in the interpreter, so --check has nothing to"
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
    silence_log()
    (interpreter, ports), outputs = open_interpreter(model, arena), []
    count = tflite.Model.GetRootAs(model).Subgraphs(0).OutputsLength()
    for run in range(RUNS):
        for port in ports:
            if port not in unchanging or refresh or not run:
                set_random_input(interpreter, port, 0 if port in unchanging else run)
        interpreter.invoke()
        outputs += [interpreter.get_output(port).tobytes() for port in range(count)]
    return outputs
