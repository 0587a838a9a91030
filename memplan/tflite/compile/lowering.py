"""From a model's operators to the layers that its outputs and its state need."""

from __future__ import annotations

import importlib
import math
import pkgutil
from collections import Counter

from memplan.core.errors import MemplanError
from memplan.tflite.compile import operators
from memplan.tflite.compile.layers import Kernel, Layer, Program, Spans, Value
from memplan.tflite.compile.operation import (
    LOWERINGS,
    Lowered,
    NotCompilableError,
    Operation,
    require,
    size,
)
from memplan.tflite.compile.operators.movement import plain_copy
from memplan.tflite.file.records import ModelFile, OperatorRecord
from memplan.tflite.targets.target import Target

for _module in pkgutil.iter_modules(operators.__path__):
    importlib.import_module(f"{operators.__name__}.{_module.name}")

_RESHAPES = ("RESHAPE", "EXPAND_DIMS", "SQUEEZE")
_MOST_BYTES = 2**31 - 1  # the kernels count in int
_MOST_ROWS = 1 << 22  # the planner keeps a few numbers for each


def lower(model: ModelFile, target: Target, *, keep_inputs: bool, stream_input: bool) -> Program:
    """Raise `Unsupported`, with every operator that is in the way, if there is any."""
    main, lowered = model.subgraphs[0], Lowered(model, target)
    refused: Counter[str] = Counter()
    _check_sizes(model)
    for index in main.inputs:
        try:
            require(min(model.tensors[index].shape, default=1) > 0, "that is empty")
            lowered.values[index] = Value(model.tensors[index].id, size(model.tensors[index]))
        except NotCompilableError as error:
            refused[f"an input {error}".replace(" on ", " of ")] += 1
            lowered.values[index] = Value("", _MOST_BYTES)
    if stream_input and not refused:
        lowered.layers.append(_reader(lowered))
    for number, record in _needed(model):
        if fault := _fault_of(Operation(record, number, lowered)):
            refused[fault] += 1
            lowered.values |= {index: Value("", _MOST_BYTES) for index in record.outputs}
    if refused or not main.outputs or not set(main.outputs) <= _available(lowered):
        # An operator after one that was refused may only seem to be wrong.
        causes = [each for each in refused if "disagree" not in each] or list(refused)
        raise MemplanError(
            "Unsupported",
            f"{model.place}: cannot compile {', '.join(causes) or 'outputs that nothing makes'}."
            " `memplan shrink` lowers the RAM of any model that TFLite Micro runs",
        )
    outputs = [_in_arena(lowered, port) for port in range(len(main.outputs))]
    inputs = [lowered.values[index] for index in main.inputs]
    layers = _without_dead(_reading_state_in_place(lowered.layers, outputs), outputs + inputs)
    return Program(layers, inputs, outputs, keep_inputs, stream_input)


def _check_sizes(model: ModelFile) -> None:
    for tensor in model.tensors:
        if 8 * math.prod(tensor.shape) > _MOST_BYTES or max(tensor.shape, default=0) > _MOST_ROWS:
            raise MemplanError(
                "Unsupported", f"{model.place}: a tensor of shape {tensor.shape} is too large"
            )


def _available(lowered: Lowered) -> set[int]:
    tensors = enumerate(lowered.model.tensors)
    return {*lowered.values, *(index for index, each in tensors if each.stored_bytes)}


def _fault_of(operation: Operation) -> str | None:
    name = operation.name
    if operation.record.custom or name not in LOWERINGS:
        return name
    try:
        LOWERINGS[name](operation)
    except NotCompilableError as error:
        return f"{name} {error}"
    except (LookupError, ValueError, TypeError, ArithmeticError):
        return f"{name} whose inputs, shapes or scales disagree"
    return None


def _needed(model: ModelFile) -> list[tuple[int, OperatorRecord]]:
    """Shapes are fixed, so the operators that only compute one for a RESHAPE drop out."""
    main, needed = model.subgraphs[0], []
    read = set(main.outputs)
    for number, record in reversed(list(enumerate(main.operators))):
        if not record.outputs or not read.isdisjoint(record.outputs):
            needed.append((number, record))
            read.update(record.inputs[:1] if record.name in _RESHAPES else record.inputs)
    return needed[::-1]


def _reader(lowered: Lowered) -> Layer:
    """Return the layer that asks for the input's rows. A flat input has those of its RESHAPE."""
    model, main = lowered.model, lowered.model.subgraphs[0]
    if len(main.inputs) != 1:
        raise MemplanError(
            "Option",
            f"{model.place}: --stream-input needs a model with one input, not {len(main.inputs)}",
        )
    views = list(main.inputs)
    for record in main.operators:
        if record.name in (*_RESHAPES, "QUANTIZE") and record.inputs[:1] == (views[-1],):
            views += record.outputs[:1]
    value = lowered.values[views[0]]
    heights = (n for index in views for n in model.tensors[index].shape[:-1] if n > 1)
    rows = next(heights, 1)
    spans = Spans.sliding(rows, value.size // rows)
    parameters = {"row_size": value.size // rows}
    kernel = Kernel("read_rows", "read_rows", parameters, [], spans, lambda count: 10 * count)
    return Layer("the input", "input", [], value, [kernel], tensor=views[0])


def _in_arena(lowered: Lowered, port: int) -> Value:
    """Return an output's value, or a copy of one that is constant or state."""
    index = lowered.model.subgraphs[0].outputs[port]
    value = lowered.value(index)
    if value.data is None:
        return value
    copy, kernel = Value(value.name, value.size), plain_copy(lowered.model.tensors[index])
    lowered.layers.append(Layer("a copy", f"output{port}", [value], copy, [kernel]))
    return copy


def _reading_state_in_place(layers: list[Layer], outputs: list[Value]) -> list[Layer]:
    """A variable needs no copy if all that read the copy run before the variable changes."""
    for position, layer in enumerate(layers):
        if layer.name != "READ_VARIABLE" or layer.output in outputs:
            continue
        state, later = layer.inputs[0], layers[position + 1 :]
        change = next((n for n, each in enumerate(later) if each.output is state), len(later))
        if not any(layer.output in each.inputs for each in later[change:]):
            for each in later:
                each.inputs = [state if value is layer.output else value for value in each.inputs]
    return layers


def _without_dead(layers: list[Layer], wanted: list[Value]) -> list[Layer]:
    """Drop what nothing reads, such as a PAD that its convolution has taken over."""
    read, kept = set(wanted), []
    for layer in reversed(layers):
        if layer.output in read or layer.output.is_state:
            kept.append(layer)
            read.update(layer.inputs)
    return kept[::-1]
