"""Building a compiled model on this machine, and comparing each tensor with the interpreter's."""

from __future__ import annotations

import os
import shlex
import struct
import subprocess
import tempfile
from collections.abc import Collection, Mapping
from concurrent.futures import BrokenExecutor
from pathlib import Path

from memplan.core.errors import MemplanError
from memplan.core.processes import Child
from memplan.core.units import quote
from memplan.tflite.compile.operation import size
from memplan.tflite.compile.placement import Placed
from memplan.tflite.compile.source import Source, render
from memplan.tflite.file.records import ModelFile
from memplan.tflite.interpreter import (
    CANNOT_CHECK,
    OUTPUTS_DIFFER,
    RUNS,
    open_interpreter,
    require_interpreter,
    set_random_input,
    silence_log,
)
from memplan.tflite.targets.target import Target

Expected = list[dict[int, bytes]]  # for each run, the tensors by their numbers
_HEAD = struct.Struct("=4i")


def check(model: ModelFile, placed: Placed, target: Target) -> int:
    """Return how many tensors were compared, or raise an error. The compiler is $CC, or `cc`."""
    require_interpreter()
    tensors = compared_tensors(model, placed)
    child = Child()  # the interpreter aborts on some models
    try:
        expected = child.submit(_quietly, model.data, tensors).result()
    except (BrokenExecutor, RuntimeError, ValueError):
        reason = "the interpreter cannot run the model, so --check has nothing to compare"
        raise MemplanError(CANNOT_CHECK, f"{model.place}: {reason}") from None
    finally:
        child.kill()
    with tempfile.TemporaryDirectory(prefix="memplan") as name:
        folder = Path(name)
        write_harness(
            folder, model, placed, Source(model, placed, "model", target, traced=True), expected
        )
        compiler = shlex.split(os.environ.get("CC") or "cc")
        _execute(
            [*compiler, "-O1", "model.c", "check.c", "-o", "check", "-lm"], folder, CANNOT_CHECK
        )
        _execute([str(folder / "check")], folder, OUTPUTS_DIFFER)
        compare(model, (folder / "pieces").read_bytes(), expected)
    return len(tensors)


def compared_tensors(model: ModelFile, placed: Placed) -> dict[int, int]:
    """Return the size of each input, each output and each tensor that a layer makes."""
    main = model.subgraphs[0]
    made = [x.tensor for x in placed.timetable.program.layers if x.tensor is not None]
    return {index: size(model.tensors[index]) for index in (*main.inputs, *made, *main.outputs)}


def _quietly(model: bytes, tensors: Mapping[int, int]) -> Expected:
    silence_log()
    return interpreted(model, tensors)


def interpreted(model: bytes, tensors: Mapping[int, int]) -> Expected:
    """Run the model on random inputs, with every tensor in a place of its own."""
    arena = 4 * sum(tensors.values()) + 4 * len(model) + (1 << 20)
    preserving = require_interpreter().InterpreterConfig.kPreserveAllTensors
    interpreter, ports = open_interpreter(model, arena, intrepreter_config=preserving)
    runs = []
    for run in range(RUNS):
        for port in ports:
            set_random_input(interpreter, port, run)
        interpreter.invoke()
        runs.append({x: interpreter.GetTensor(x, 0)["tensor_data"].tobytes() for x in tensors})
    return runs


def write_harness(
    folder: Path, model: ModelFile, placed: Placed, source: Source, expected: Expected
) -> None:
    """Write the model's files, `check.c`, and the inputs that it reads."""
    main = model.subgraphs[0]
    kept: Collection[int] = main.inputs if placed.timetable.program.keep_inputs else ()
    values = {"outputs": main.outputs, "kept": kept, "runs": len(expected), "sizes": source.sizes}
    files = source.files() | {"check.c": render("check.c", banks=source.banks, **values)}
    for name, text in files.items():
        (folder / name).write_text(text, "ascii")
    (folder / "inputs").write_bytes(b"".join(run[x] for run in expected for x in main.inputs))


def compare(model: ModelFile, pieces: bytes, expected: Expected) -> None:
    """Raise an error that names the first tensor which differs."""
    at = 0
    while at < len(pieces):
        run, tensor, start, length = _HEAD.unpack_from(pieces, at)
        at += _HEAD.size + length
        if pieces[at - length : at] != expected[run][tensor][start : start + length]:
            raise MemplanError(
                OUTPUTS_DIFFER,
                f"{model.place}: in run {run + 1}, tensor {quote(model.tensors[tensor].id)} differs"
                " from the interpreter's, so nothing is written. This is a fault in memplan",
            )


def _execute(command: list[str], folder: Path, code: str) -> None:
    try:
        subprocess.run(command, cwd=folder, check=True, capture_output=True, errors="replace")
    except OSError as error:
        reason = f"cannot start {quote(command[0])} ({error.strerror}); set CC to a C compiler"
        raise MemplanError(CANNOT_CHECK, f"--check {reason}") from None
    except subprocess.CalledProcessError as error:
        reason = f"{shlex.join(command)} ended with {error.returncode}: {error.stderr[:2000]}"
        raise MemplanError(code, f"--check failed, so nothing is written: {reason}") from None
