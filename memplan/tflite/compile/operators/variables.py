"""The resource variables of streaming models, which are state in the arena."""

from __future__ import annotations

from memplan.tflite.compile.layers import Value
from memplan.tflite.compile.operation import Operation, lowers, require, resting, size
from memplan.tflite.compile.operators.movement import plain_copy
from memplan.tflite.file.records import TensorRecord


def _variable(operation: Operation, like: TensorRecord) -> Value:
    name = operation.lowered.handles[operation.record.inputs[0]]
    fresh = Value(name[1], size(like), resting(like), is_state=True)
    variable = operation.lowered.variables.setdefault(name, fresh)
    require(variable.size == fresh.size, "of a variable that changes its size")
    return variable


@lowers("VAR_HANDLE")
def _handle(operation: Operation) -> None:
    name = (operation.option("container") or "", operation.option("shared_name") or "")
    operation.lowered.handles[operation.record.outputs[0]] = name


@lowers("READ_VARIABLE")
def _read(operation: Operation) -> None:
    operation.add([_variable(operation, operation.output())], plain_copy(operation.output()))


@lowers("ASSIGN_VARIABLE")
def _assign(operation: Operation) -> None:
    variable = _variable(operation, operation.input(1))
    operation.add([operation.value(1)], plain_copy(operation.input(1)), to=variable)


@lowers("CALL_ONCE")
def _call_once(operation: Operation) -> None:
    """The constants that it assigns become what `init` stores."""
    lowered = operation.lowered
    require(not any(each.touched_state for each in lowered.layers), "after a variable is used")
    for record in lowered.model.subgraphs[operation.record.calls["init"]].operators:
        inner = Operation(record, operation.number, lowered)
        if record.name == "VAR_HANDLE":
            _handle(inner)
        else:
            require(record.name == "ASSIGN_VARIABLE", f"that runs {record.name}")
            _variable(inner, inner.input(1)).data = inner.constant(1).tobytes()
