"""Why the runtime cannot load a model, or loads it and then cannot run it."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Collection, Iterator, Sequence
from contextlib import suppress

from memplan.core.errors import MemplanError
from memplan.core.units import quote
from memplan.tflite.arena.shape_values import run_time_shape, with_shape_values
from memplan.tflite.arena.sizes import exact_bytes
from memplan.tflite.file.records import ModelFile, OperatorRecord
from memplan.tflite.targets.kernels.placeholders import placeholders
from memplan.tflite.targets.kernels.rule import Effect, Fault, Node
from memplan.tflite.targets.kernels.support import unsupported
from memplan.tflite.targets.target import MALFORMED, Build

_UNKNOWN_TYPES = ("string", "variant", "int2", "uint4", "float8_e4m3fn", "float8_e5m2")
_OPENINGS = {
    False: "TFLite Micro cannot load this model",
    True: "TFLite Micro loads this model, but cannot run it correctly",
}
_UNROLL = "; for a recurrent layer of Keras, convert the model with unroll=True"


def refusals(
    model: ModelFile, builds: Sequence[Build], own_kernels: Collection[str] = ()
) -> dict[Build, tuple[str, ...]]:
    """For each build, a sentence on each kind of fault; none if it loads and runs the model.

    The model must have its prepared shapes. `own_kernels` are the ids of the operators for which
    firmware has kernels of its own. Each sentence names the first operator of its kind.
    """
    if flex := [each for each in model.operators if is_flex(each)]:
        loops = _UNROLL * any("TensorList" in each.name for each in flex)
        reason = f"needs TensorFlow itself, and the runtime has no Flex operators{loops}"
        return dict.fromkeys(builds, _sentences([(each, Fault(reason)) for each in flex], ()))
    operators = [each for each in model.operators if each.id not in own_kernels]
    tensors, in_loops = with_shape_values(model), _in_loops(model)
    # These are the same in every build. Most other faults cannot be told without a kernel.
    common = [
        [
            *_common_faults(Node(each, tensors, builds[0].pointer), each.id in in_loops),
            *_call_faults(model, each),
        ]
        for each in operators
    ]
    of_file = list(_file_faults(model))
    return {
        build: _sentences(
            [
                (operator, min(faults, key=lambda each: each.loads))
                for operator, shared in zip(operators, common, strict=True)
                if (faults := _faults_in(build, model, operator, shared))
            ]
            + list(build.faults_of_order(operators, model.tensors)),
            of_file,
        )
        for build in builds
    }


def is_flex(operator: OperatorRecord) -> bool:
    """Whether the converter left this operator to TensorFlow."""
    return operator.custom and operator.name.startswith("Flex")


def _sentences(
    found: Sequence[tuple[OperatorRecord, Fault]], of_file: Sequence[Fault]
) -> tuple[str, ...]:
    alike: dict[Fault, list[OperatorRecord]] = defaultdict(list)
    first_faults: dict[tuple[str, Effect], Fault] = {}
    for operator, fault in found:
        alike[first_faults.setdefault((operator.name, fault.effect), fault)].append(operator)
    faults = [
        Fault(f"operator {quote(first.id)}{_others(rest)} {reason}", effect)
        for (reason, effect), (first, *rest) in alike.items()
    ]
    faults += of_file
    # What would happen in a run is of no interest while the model cannot load.
    loads = all(fault.loads for fault in faults)
    return tuple(f"{_OPENINGS[loads]}: {each.reason}." for each in faults if each.loads == loads)


def _others(operators: list[OperatorRecord]) -> str:
    return f", like {len(operators):,} more," if operators else ""


def _faults_in(
    build: Build, model: ModelFile, operator: OperatorRecord, common: Sequence[Fault]
) -> list[Fault]:
    try:
        needs = build.needs(operator, model.tensors)
    except MemplanError:
        return [Fault("lacks an input, a dimension or an option that it needs")]
    if needs is None:
        return [] if operator.custom else [Fault("is not one that the runtime has")]
    return [*common, *needs.faults, *(() if build.python else _mended_later(model, operator))]


def _common_faults(node: Node, in_loop: bool) -> Iterator[Fault]:
    operator = node.operator
    # These checks say nothing about an operator whose parts they cannot read.
    with suppress(*MALFORMED):
        yield from unsupported(node)
    if operator.custom_options and not operator.custom:
        yield Fault("is built in, but has custom options")
    for tensor in node.outputs:
        if min(tensor.shape, default=1) < 1 and tensor.shape != (0,):
            yield Fault(f"has an output of the dynamic or empty shape {list(tensor.shape)}")
    if any(0 not in node.tensors[index].shape for index in operator.intermediates):
        yield Fault("has intermediate tensors that are not empty")
    if any(tensor.sparse for tensor in node.inputs()):
        yield Fault("has sparse weights, which the runtime reads as dense ones", Effect.WRONG)
    with suppress(*MALFORMED):
        if (argument := run_time_shape(node)) is not None:
            yield Fault(
                f"has an output whose size depends on {quote(argument.id)}, which is computed at"
                f" run time, and the runtime never resizes a tensor{_UNROLL * in_loop}",
                Effect.WRONG,
            )
        yield from placeholders(node)


def _call_faults(model: ModelFile, operator: OperatorRecord) -> Iterator[Fault]:
    """IF and WHILE copy tensors to their subgraphs and back, and stop if the sizes differ."""

    def sizes(indices: Sequence[int]) -> list[int | None]:
        return [exact_bytes(model.tensors[index], model.place) for index in indices]

    for role, number in operator.calls.items():
        callee = model.subgraphs[number]
        copies = [(operator.inputs[operator.name == "IF" :], callee.inputs)]
        if role != "cond" and callee.outputs:
            copies.append((callee.outputs, operator.outputs))
        if role == "body":
            copies.append((operator.inputs, operator.outputs))
        if any(sizes(source) != sizes(copy) for source, copy in copies):
            yield Fault(
                f"passes on a tensor that has another size in subgraph {number}, and the runtime"
                " never resizes a tensor; convert the model with fixed shapes",
                Effect.WRONG,
            )


def _in_loops(model: ModelFile) -> set[str]:
    bodies = {each.calls["body"] for each in model.operators if "body" in each.calls}
    return {each.id for body in bodies for each in model.subgraphs[body].operators}


def _mended_later(model: ModelFile, operator: OperatorRecord) -> Iterator[Fault]:
    """Faults of the runtime that the Python package, being a later version, no longer has."""
    if operator.calls and operator.name in model.old_codes:
        yield Fault(
            "is stored as before TensorFlow 2.4, so the runtime's own planner overlaps its"
            " subgraphs with their caller; convert the model again",
            Effect.WRONG,
        )
    if operator.name == "CAST" and any(model.tensors[i].dtype == "bool" for i in operator.outputs):
        yield Fault("has no kernel for a bool output", Effect.WRONG)


def _file_faults(model: ModelFile) -> Iterator[Fault]:
    unknown = {each.dtype: each for each in model.tensors[::-1] if each.dtype in _UNKNOWN_TYPES}
    for dtype, tensor in unknown.items():
        yield Fault(f"tensor {quote(tensor.id)} has the type {dtype}, which the runtime lacks")
    made = {index for operator in model.operators for index in operator.outputs}
    for index, tensor in enumerate(model.tensors):
        if min(tensor.shape, default=0) < 0 and index not in made:
            yield Fault(
                f"tensor {quote(tensor.id)} has the dynamic shape {list(tensor.shape)}; convert the"
                " model with fixed shapes"
            )
            return
