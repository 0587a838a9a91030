"""The files that firmware is built from: the planned model, its C array, and its header."""

from __future__ import annotations

import hashlib
import re
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any

from memplan.core.errors import MemplanError
from memplan.core.verdict import Verdict
from memplan.graph import Graph
from memplan.graph.layout import Layout
from memplan.io.text import FilePath
from memplan.report.header import c_header, c_name, check_prefix
from memplan.report.templating import render_from
from memplan.tflite.arena.banks import BankedPlan, needs_planner
from memplan.tflite.arena.judging import TargetModel
from memplan.tflite.arena.runtime import TfliteMicro
from memplan.tflite.file.records import OperatorRecord
from memplan.tflite.model import refuse_if_it_fails, write_tflite
from memplan.tflite.targets.kernels.custom import CUSTOM_RULES

_ARRAY_SUFFIXES = (".cc", ".cpp", ".c")
_BYTES_A_LINE = 16
_LITERALS = [f"0x{byte:02x}," for byte in range(256)]
# The resolver's methods that are not `Add` and the operator's words, each with a capital.
_METHODS = {
    "BATCH_MATMUL": "AddBatchMatMul",
    "CUMSUM": "AddCumSum",
    "PADV2": "AddPadV2",
    "TFLM_DECODE": "AddDecode",
    "TFLite_Detection_PostProcess": "AddDetectionPostprocess",
    "UNIDIRECTIONAL_SEQUENCE_LSTM": "AddUnidirectionalSequenceLSTM",
}


def firmware_content(
    layout: Layout,
    path: FilePath,
    prefix: str | None,
    beside: Iterable[FilePath] = (),
    options: Mapping[str, Any] | None = None,
) -> bytes:
    """A planned model as the kind of file that `path` names: `.tflite`, `.h`, or a C array.

    `beside` are the files that are written with it, among which a header finds its array.
    A header lists the `options`, which are the plan's own unless given.
    """
    graph, plan, verdict = layout.graph, layout.plan, layout.verdict
    assert (
        isinstance(graph, Graph) and isinstance(graph.runtime, TfliteMicro) and verdict is not None
    )
    if (suffix := Path(path).suffix.lower()) == ".tflite":
        return write_tflite(layout)
    if suffix != ".h":
        return _array(write_tflite(layout), verdict, _array_name(prefix, path, ()))
    written = graph.runtime.written(graph, plan)
    file = written.file
    refuse_if_it_fails(verdict, file.place)
    banked = BankedPlan(graph.runtime.flat, graph, plan) if needs_planner(graph, plan) else None
    array = _array_name(prefix, path, beside)
    # Offsets that the model beside them does not have would send firmware to the wrong bytes.
    tensors = graph.runtime.flat.planned.values()
    misleads = not banked and any(written.run.fixed.get(id) != plan[id].offset for id in tensors)
    with_model = any(Path(each).suffix.lower() in (".tflite", *_ARRAY_SUFFIXES) for each in beside)
    if verdict.arena is None or (misleads and with_model):
        verdict = replace(verdict, arena_with_plan=None)
        return _header(file.operators, verdict, prefix, array, None).encode()
    offsets = c_header(layout, prefix or "memplan", plan.options if options is None else options)
    return f"{_header(file.operators, verdict, prefix, array, banked)}\n{offsets}".encode()


def given_content(
    models: Sequence[TargetModel],
    verdict: Verdict,
    path: FilePath,
    prefix: str | None,
    beside: Iterable[FilePath] = (),
) -> bytes:
    """The header of models as they are, or the C array of a single one."""
    if Path(path).suffix.lower() != ".h":
        return _array(models[0].given.data, verdict, _array_name(prefix, path, ()))
    array = _array_name(prefix, path, beside) if len(models) == 1 else None
    operators = [operator for model in models for operator in model.file.operators]
    return _header(operators, verdict, prefix, array, None).encode()


def resolver_method(operator: OperatorRecord) -> str | None:
    """The method of `MicroMutableOpResolver` that adds the operator; `None` for a user's own."""
    name = operator.name
    if operator.custom and name not in CUSTOM_RULES:
        return None
    if name.startswith("Signal"):
        return f"Add{name.removeprefix('Signal')}"
    return _METHODS.get(name) or "Add" + name.title().replace("_", "")


def _array_name(prefix: str | None, path: FilePath, beside: Iterable[FilePath]) -> str:
    """Name the array `PREFIX_model`, or else `g_STEM` as TFLite Micro's own tools do."""
    if prefix is not None:
        return f"{check_prefix(prefix)}_model"
    source = next((each for each in beside if Path(each).suffix.lower() in _ARRAY_SUFFIXES), path)
    return "g_" + ("_".join(re.findall("[A-Za-z0-9]+", Path(source).stem)) or "model")


def _array(model: bytes, verdict: Verdict, name: str) -> bytes:
    rows = "\n".join(
        "  " + " ".join(map(_LITERALS.__getitem__, model[start : start + _BYTES_A_LINE]))
        for start in range(0, len(model), _BYTES_A_LINE)
    )
    return _render("model.cc", verdict=verdict, name=name, length=len(model), rows=rows).encode()


def _header(
    operators: Iterable[OperatorRecord],
    verdict: Verdict,
    prefix: str | None,
    array: str | None,
    banked: BankedPlan | None,
) -> str:
    prefix = check_prefix(prefix or "memplan")
    if verdict.alignment.bit_count() > 1:
        fault = f"the arena needs an alignment of {verdict.alignment}, but C has only powers of two"
        raise MemplanError("Export", fault)
    methods = dict(
        sorted({each.name: resolver_method(each) for each in operators}.items(), key=str)
    )
    variables = {
        (each.options.get("container"), each.options.get("shared_name"))
        for each in operators
        if each.name == "VAR_HANDLE"
    }
    body = _render(
        "model.h",
        prefix=prefix,
        PREFIX=prefix.upper(),
        verdict=verdict,
        size=[max(verdict.arena or 0, verdict.arena_with_plan or 0), *verdict.banks.values()][-1],
        array=array,
        methods=[method for method in methods.values() if method],
        own_kernels=[name for name, method in methods.items() if method is None],
        variables=len(variables),
        banked=banked,
        banks=[c_name(bank.id) for bank in banked.graph.banks] if banked else (),
        scratch=[slot for slots in banked.scratch.values() for slot in slots] if banked else (),
    )
    # With the contents in the guard, two models under one prefix clash and do not hide each other.
    guard = f"{prefix}_MODEL_{hashlib.sha256(body.encode()).hexdigest()[:12]}_H".upper()
    return f"#ifndef {guard}\n#define {guard}\n\n{body}\n#endif\n"


def _render(template: str, /, **values: object) -> str:
    return render_from("memplan.tflite.firmware", template, **values)
