"""Why the runtime cannot load a model, or loads it and then cannot run it."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Iterator
from contextlib import suppress

from memplan.core.errors import MemplanError
from memplan.core.units import quote
from memplan.tflite.file.records import ModelFile, OperatorRecord
from memplan.tflite.targets.kernels.placeholders import placeholders
from memplan.tflite.targets.kernels.rule import Node
from memplan.tflite.targets.kernels.support import Fault, unsupported
from memplan.tflite.targets.target import MALFORMED, Target

_UNKNOWN_TYPES = ("string", "variant", "int2", "uint4", "float8_e4m3fn", "float8_e5m2")
_OPENINGS = {
    False: "TFLite Micro cannot load this model",
    True: "TFLite Micro loads this model, but cannot run it correctly",
}


def refusals(model: ModelFile, target: Target) -> list[str]:
    """A sentence for each kind of fault; none if the runtime loads the model and can run it.

    The model must have its prepared shapes. Each sentence names the first operator of its kind.
    """
    alike: dict[Fault, list[OperatorRecord]] = defaultdict(list)
    first_faults: dict[tuple[str, bool], Fault] = {}
    for operator in model.operators:
        if faults := list(_operator_faults(model, operator, target)):
            fault = min(faults, key=lambda each: each.loads)
            alike[first_faults.setdefault((operator.name, fault.loads), fault)].append(operator)
    faults = [
        Fault(f"operator {quote(first.id)}{_others(rest)} {reason}", loads)
        for (reason, loads), (first, *rest) in alike.items()
    ]
    faults += _file_faults(model)
    # What would happen in a run is of no interest while the model cannot load.
    loads = all(fault.loads for fault in faults)
    return [f"{_OPENINGS[loads]}: {fault.reason}." for fault in faults if fault.loads == loads]


def _others(operators: list[OperatorRecord]) -> str:
    return f", like {len(operators):,} more," if operators else ""


def _operator_faults(model: ModelFile, operator: OperatorRecord, target: Target) -> Iterator[Fault]:
    try:
        needs = target.needs(operator, model.tensors)
    except MemplanError:
        yield Fault("lacks an input, a dimension or an option that it needs")
        return
    if needs is None:
        kind = "is custom, so the firmware must register its own kernel for it"
        yield Fault(kind if operator.custom else "is not one that the runtime has")
        return
    node = Node(operator, model.tensors, target.pointer)
    # These checks say nothing about an operator whose parts they cannot read.
    with suppress(*MALFORMED):
        yield from unsupported(node)
    if needs.refusal:
        yield Fault(needs.refusal)
    if needs.misbehaviour:
        yield Fault(needs.misbehaviour, loads=True)
    if operator.custom_options and not operator.custom:
        yield Fault("is built in, but has custom options")
    for tensor in node.outputs:
        if min(tensor.shape, default=1) < 1 and tensor.shape != (0,):
            yield Fault(f"has an output of the dynamic or empty shape {list(tensor.shape)}")
    if any(0 not in model.tensors[index].shape for index in operator.intermediates):
        yield Fault("has intermediate tensors that are not empty")
    if any(tensor.sparse for tensor in node.inputs()):
        yield Fault("has sparse weights, which the runtime reads as dense ones", loads=True)
    if not target.python:
        yield from _mended_later(model, node)
    with suppress(*MALFORMED):
        yield from placeholders(node)


def _mended_later(model: ModelFile, node: Node) -> Iterator[Fault]:
    """Faults of the runtime that the Python package, being a later version, no longer has."""
    name = node.operator.name
    if node.operator.calls and name in model.old_codes:
        yield Fault(
            "is stored as before TensorFlow 2.4, so the runtime's own planner overlaps its"
            " subgraphs with their caller, and the arena may differ; convert the model again",
            loads=True,
        )
    if name == "CAST" and any(tensor.dtype == "bool" for tensor in node.outputs):
        yield Fault("has no kernel for a bool output", loads=True)


def _file_faults(model: ModelFile) -> Iterator[Fault]:
    unknown = {each.dtype: each for each in model.tensors[::-1] if each.dtype in _UNKNOWN_TYPES}
    for dtype, tensor in unknown.items():
        yield Fault(f"tensor {quote(tensor.id)} has the type {dtype}, which the runtime lacks")
    if model.plan is not None and len(model.plan) != len(model.tensors):
        yield Fault(
            f"its offline plan has {len(model.plan):,} offsets, for {len(model.tensors):,} tensors"
        )
    if appended := [each for each in model.tensors if each.buffer in model.appended_buffers]:
        yield Fault(
            f"weights such as {quote(appended[0].id)} are stored after the flatbuffer, where the"
            " runtime does not look; a model that memplan writes has them inline",
            loads=True,
        )
