"""What must stay in order among a subgraph's operators, besides the tensors in the arena."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Container, Hashable, Sequence

from memplan.tflite.file.records import ABSENT, OperatorRecord, TensorRecord

# The first may end the run early; the second may reuse one memory for all that it decodes.
_BARRIERS = frozenset({"CIRCULAR_BUFFER", "TFLM_DECODE"})
_SELF_CONTAINED_CUSTOM = ("Signal", "TFLite_Detection_PostProcess")
_RANDOM = frozenset({"MULTINOMIAL", "RANDOM_STANDARD_NORMAL", "RANDOM_UNIFORM"})

_ALL = "all"  # every operator reads this, and one that nothing may cross writes it
_UNKNOWN = "unknown"  # whatever custom operators and random numbers may share


def predecessors(
    operators: Sequence[OperatorRecord], tensors: Sequence[TensorRecord], flowing: Container[int]
) -> list[list[int]]:
    """For each operator, the earlier ones that it must follow.

    The graph's own edges cover the `flowing` tensors, which are in it and are written once.
    """
    handles: dict[int, Hashable] = {}
    writer: dict[Hashable, int] = {}
    readers: defaultdict[Hashable, list[int]] = defaultdict(list)
    result = []
    for number, operator in enumerate(operators):
        reads, writes = _effects(operator, tensors, flowing, handles)
        earlier = {writer[state] for state in reads | writes if state in writer}
        for state in writes:
            earlier.update(readers.pop(state, ()))
            writer[state] = number
        for state in reads - writes:
            readers[state].append(number)
        result.append(sorted(earlier))
        if operator.name == "VAR_HANDLE":
            variable = ("variable", operator.options.get("shared_name"))
            handles.update(dict.fromkeys(operator.outputs, variable))
    return result


def _effects(
    operator: OperatorRecord,
    tensors: Sequence[TensorRecord],
    flowing: Container[int],
    handles: dict[int, Hashable],
) -> tuple[set[Hashable], set[Hashable]]:
    """The state that an operator reads, and the state that it may change."""
    reads: set[Hashable] = {_ALL}
    writes: set[Hashable] = {index for index in operator.outputs if index not in flowing}
    for port, index in enumerate(operator.inputs):
        if index == ABSENT:
            continue
        if index not in flowing:
            (writes if tensors[index].variable else reads).add(index)
        names_variable = port == 0 and operator.name in ("READ_VARIABLE", "ASSIGN_VARIABLE")
        if index in handles:
            (reads if operator.name == "READ_VARIABLE" else writes).add(handles[index])
        elif names_variable or tensors[index].dtype == "resource":
            writes.add(_ALL)  # a handle from elsewhere may name any variable
    if operator.calls or operator.name in _BARRIERS:
        writes.add(_ALL)
    if operator.name in _RANDOM or (
        operator.custom and not operator.name.startswith(_SELF_CONTAINED_CUSTOM)
    ):
        writes.add(_UNKNOWN)
    return reads, writes
