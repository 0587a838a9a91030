"""The C files of a placed program."""

from __future__ import annotations

import re
import textwrap
from collections.abc import Iterator, Mapping
from importlib import resources
from typing import Any

import numpy as np
from numpy.typing import NDArray

from memplan.core.problem import ARENA
from memplan.report.escape import c_string
from memplan.report.header import c_name
from memplan.report.templating import render_from
from memplan.tflite.compile.layers import Parameters, Value
from memplan.tflite.compile.loops import Statement, rolled
from memplan.tflite.compile.operation import scales
from memplan.tflite.compile.placement import Address, Call, Placed, Region, Slide
from memplan.tflite.compile.runs import Run
from memplan.tflite.file.records import ModelFile, TensorRecord
from memplan.tflite.rows import zero_point
from memplan.tflite.targets.instructions import Core
from memplan.tflite.targets.target import Target

ARENA_ALIGNMENT = 16  # more than the kernels need, so that the arena suits vector loads and DMA
_VENDOR = "cmsis_"  # starts the name of each kernel that calls CMSIS-NN

# Bytes on a Cortex-M with GCC 12 at -O2, rounded up from the corpus.
_FLASH_PER_LINE, _FLASH_PER_KERNEL, _FLASH_PER_VENDOR_KERNEL = 26, 600, 2500
_STACK = {None: 448, Core.DSP: 768, Core.HELIUM: 896}


class Source:
    """With `traced`, all kernels are portable, and each call hands what it made to `trace`."""

    def __init__(
        self, model: ModelFile, placed: Placed, prefix: str, target: Target, *, traced: bool = False
    ) -> None:
        self._model, self._placed, self._prefix = model, placed, prefix
        self._target, self._traced = target, traced
        self._timetable, self._program = placed.timetable, placed.timetable.program
        self._rows = {region: row for row, region in enumerate(self._timetable.regions)}
        self.banks = [bank.id for bank in placed.problem.banks if bank is not ARENA]
        self._functions: set[str] = set()
        self._arrays: dict[tuple[str, bytes], str] = {}  # the names of those with these values
        self._definitions: dict[str, str] = {}  # of arrays and parameters, by name
        self._constant_bytes = 0
        self._runs = [self._run(run, actions) for run, actions in self._timetable.runs]
        self._resets = [self._reset(each) for each in self._program.states]

    @property
    def sizes(self) -> list[int]:
        """The bytes of each bank's array."""
        return [-(-peak // ARENA_ALIGNMENT) * ARENA_ALIGNMENT for peak in self._placed.plan.peaks()]

    @property
    def flash(self) -> int:
        """An estimate of the code and the constants, with what they take from CMSIS-NN."""
        vendor = sum(each.startswith(_VENDOR) for each in self._functions)
        code = len(self._functions) * _FLASH_PER_KERNEL + vendor * _FLASH_PER_VENDOR_KERNEL
        lines = sum(len(run["lines"]) for run in self._runs) + len(self._resets)
        return self._constant_bytes + code + lines * _FLASH_PER_LINE

    @property
    def uses_cmsis(self) -> bool:
        return any(each.startswith(_VENDOR) for each in self._functions)

    @property
    def uses_libm(self) -> bool:
        return any("<math.h>" in each for each in _kernel_sources(self._functions))

    @property
    def stack(self) -> int:
        return _STACK[self._target.core if self.uses_cmsis else None]

    def files(self) -> dict[str, str]:
        """Return the text of each file by its name."""
        main, program, prefix = self._model.subgraphs[0], self._program, self._prefix
        timetable = self._timetable
        homes = timetable.at_end if program.streamed else timetable.at_start
        values = {
            "prefix": prefix,
            "PREFIX": prefix.upper(),
            "target": self._target.name,
            "sizes": self.sizes,
            "alignment": ARENA_ALIGNMENT,
            "banks": {c_name(each): each for each in self.banks},
            "inputs": [
                self._port(self._model.tensors[index], value, homes[value])
                for index, value in zip(main.inputs, program.inputs, strict=True)
            ],
            "outputs": [
                self._port(self._model.tensors[index], value, timetable.at_end[value])
                for index, value in zip(main.outputs, program.outputs, strict=True)
            ],
            "rows": program.layers[0].kernels[0].rows if program.streamed else 0,
            "keeps_inputs": program.keep_inputs,
            "has_state": bool(program.states),
            "simd": self.uses_cmsis and self._target.core.value,
            "uses_libm": self.uses_libm,
            "traced": self._traced,
            "kernels": _kernel_sources(self._functions),
            "definitions": self._definitions.values(),
            "resets": self._resets,
            "runs": self._runs,
        }
        names = ("model.h", "model.c", "model_kernels.h", "model_weights.h", "CMakeLists.txt")
        return {name.replace("model", prefix): render(name, **values) for name in names}

    def _port(self, tensor: TensorRecord, value: Value, home: Region) -> dict[str, Any]:
        text, offset = self._pointer(Address(home))
        quantised = tensor.channels == 1 and tensor.dtype != "float32"
        return {
            "tensor": tensor,
            "size": value.size,
            "address": text.format(offset),
            "scale": _literal(float(scales(tensor)[0])) if quantised else None,
            "zero_point": zero_point(tensor),
        }

    def _reset(self, state: Value) -> str:
        assert state.data
        text, offset = self._pointer(Address(self._timetable.at_start[state]))
        if len(set(state.data)) == 1:
            return f"memset({text.format(offset)}, {state.data[0]}, {state.size});"
        first = self._array("initial", np.frombuffer(state.data, np.int8))
        return f"memcpy({text.format(offset)}, {first}, {state.size});"

    def _run(self, run: Run, actions: list[Call | Slide]) -> dict[str, Any]:
        notes = []
        for position, (kernel, rows) in sorted(run.paces.items()):
            layer = self._program.layers[position]
            pace = f", {kernel.rows} rows, {rows} at a time" if rows < kernel.rows else ""
            notes.append(f"{layer.label}: {layer.name} into {c_string(layer.output.name)}{pace}")
        statements = [each for action in actions for each in self._statements(action)]
        reads = self._program.streamed and run.first == 0
        return {"notes": notes, "lines": list(rolled(statements)), "reads": reads}

    def _statements(self, action: Call | Slide) -> Iterator[Statement]:
        if isinstance(action, Slide):
            if self._pointer(action.to) != self._pointer(action.source):
                yield self._statement("slide", action.to, action.source, action.size)
            return
        layer, kernel, inputs, others, row, rows = action
        if self._traced and kernel.function.startswith(_VENDOR):
            kernel, others = layer.kernels[0], others[: 1 + len(layer.states)]
        self._functions.add(kernel.function)
        calls: list[tuple[str, Parameters, list[Any]]]
        if isinstance(kernel.parameters, Mapping):
            calls = [(layer.label, kernel.parameters, inputs or ["read_row", "context"])]
        else:
            each_input = enumerate(zip(kernel.parameters, inputs, strict=True))
            calls = [(f"{layer.label}_in{n}", x, [source]) for n, (x, source) in each_input]
        for name, parameters, sources in calls:
            if name not in self._definitions:
                fields = self._initializer(name, parameters)
                self._definitions[name] = f"static const struct {kernel.struct} {name} = {fields};"
            if any(sources) or len(calls) == 1:
                yield self._statement(kernel.function, f"&{name}", *sources, *others, row, rows)
        finished = not kernel.accumulates or row + rows == kernel.rows
        if self._traced and finished and layer.tensor is not None:
            start, stop = int(kernel.writes.starts[row]), int(kernel.writes.stops[row + rows - 1])
            yield self._statement("trace", str(layer.tensor), others[0], start, stop - start)

    def _statement(self, function: str, *arguments: Address | int | str | None) -> Statement:
        texts, numbers = [], []
        for each in arguments:
            if isinstance(each, Address | int):
                text, number = self._pointer(each) if isinstance(each, Address) else ("{}", each)
                numbers.append(number)
            else:
                text = each or "NULL"
            texts.append(text)
        return Statement(f"{function}({', '.join(texts)});", tuple(numbers))

    def _pointer(self, address: Address) -> tuple[str, int]:
        if isinstance(address.within, Value):
            assert address.within.data
            name = self._array("constant", np.frombuffer(address.within.data, np.int8))
            return f"{name} + {{}}", address.offset
        plan, row = self._placed.plan, self._rows[address.within]
        bank = f"in_{c_name(self.banks[plan.bank[row]])}" if self.banks else "ram"
        return f"{bank} + {{}}", int(plan.offset[row]) + address.offset

    def _initializer(self, name: str, value: Any, indent: str = "") -> str:
        if isinstance(value, np.ndarray):
            self._constant_bytes += 4
            return self._array(name, value)
        if isinstance(value, Mapping):
            items = [
                f".{key} = {self._initializer(f'{name}_{key}', each, indent + '    ')}"
                for key, each in value.items()
            ]
        elif isinstance(value, list | tuple):
            items = [
                self._initializer(f"{name}_{n}", x, indent + "    ") for n, x in enumerate(value)
            ]
        else:
            self._constant_bytes += 4
            return _literal(value)
        if len(line := ", ".join(items)) <= 90:
            return f"{{{line}}}"
        return "{\n" + "".join(f"{indent}    {item},\n" for item in items) + indent + "}"

    def _array(self, name: str, values: NDArray[Any]) -> str:
        key = (values.dtype.name, values.tobytes())
        if key not in self._arrays:
            name = self._arrays[key] = name if "_" in name else f"{name}_{len(self._arrays)}"
            numbers, width = list(map(str, values.ravel().tolist())), 16 // min(values.itemsize, 2)
            lines = (", ".join(numbers[n : n + width]) for n in range(0, len(numbers), width))
            body = textwrap.indent(",\n".join(lines), "    ")
            self._definitions[name] = (
                f"static const {key[0]}_t {name}[{values.size}] = {{\n{body}\n}};"
            )
            self._constant_bytes += values.nbytes
        return self._arrays[key]


def _literal(value: float | str) -> str:
    return f"{value:.8e}f" if isinstance(value, float) else str(value)


def _kernel_sources(functions: set[str]) -> list[str]:
    """Return the files that define these functions. `NAME_cmsis.h` needs `NAME.h` before it."""
    folder = resources.files("memplan.tflite.compile.operators")
    texts = {x.name: x.read_text("ascii") for x in folder.iterdir() if x.name.endswith(".h")}
    needed = {x for x in texts if functions & set(re.findall(r"KERNEL void (\w+)", texts[x]))}
    needed |= {name.replace("_cmsis", "") for name in needed}
    return [texts[name] for name in ("common.h", *sorted(needed - {"common.h"}))]


def render(template: str, /, **values: object) -> str:
    return render_from("memplan.tflite.compile", f"{template}.jinja", **values)
