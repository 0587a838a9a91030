"""The rewrites that cost nothing: folding a PAD into what follows, and dropping what is unused."""

from __future__ import annotations

from collections import Counter
from collections.abc import Sequence, Set
from contextlib import suppress
from dataclasses import replace

from memplan.core.units import counted
from memplan.tflite.file.records import ABSENT, ModelFile, OperatorRecord, TensorRecord
from memplan.tflite.shrink.result import Rewrite
from memplan.tflite.shrink.rewrites.original import Original
from memplan.tflite.targets.kernels.placeholders import placeholders
from memplan.tflite.targets.kernels.rule import Node
from memplan.tflite.targets.target import MALFORMED
from memplan.tflite.windows import SAME, windows, zeros_add_nothing

_WITH_EFFECTS = frozenset(
    {"ASSIGN_VARIABLE", "MULTINOMIAL", "RANDOM_STANDARD_NORMAL", "RANDOM_UNIFORM"}
)


def simplify(original: Original) -> tuple[ModelFile, list[Rewrite]]:
    """Return the model without needless operators, and a note on each change.

    Tensors keep their numbers. The writer leaves out those that nothing uses.
    """
    model, main = original.file, original.file.subgraphs[0]
    wanted = {*main.outputs, *original.retained, *original.pinned}
    needed = _needed(_with_constants_merged(main.operators, model.tensors), model, wanted)
    operators = _needed(_with_pads_folded(needed, original, wanted), model, wanted)

    rewrites = []
    remaining = {operator.id for operator in operators}
    if pads := tuple(operator.id for operator in needed if operator.id not in remaining):
        text = f"folded {counted(len(pads), 'PAD')} into the padding of a convolution"
        rewrites.append(Rewrite("fold_pad", text, pads))
    dropped = tuple(each.id for each in main.operators if each.id not in {*remaining, *pads})
    tensors = len(main.tensors) - len(used_tensors(model, needed))
    if tensors:
        what = f"{counted(len(dropped), 'operator')} and " if dropped else ""
        text = f"dropped {what}{counted(tensors, 'unused or repeated tensor')}"
        rewrites.append(Rewrite("drop_unused", text, dropped))
    return with_operators(model, operators), rewrites


def with_operators(model: ModelFile, operators: Sequence[OperatorRecord]) -> ModelFile:
    main = replace(model.subgraphs[0], operators=tuple(operators))
    return replace(model, subgraphs=(main, *model.subgraphs[1:]))


def used_tensors(model: ModelFile, operators: Sequence[OperatorRecord]) -> set[int]:
    """Return the tensors that the main subgraph needs if it has these operators."""
    main = model.subgraphs[0]
    used = {*main.inputs, *main.outputs}
    for operator in operators:
        used.update(operator.inputs, operator.outputs, operator.intermediates)
    return used - {ABSENT}


def obstacle(model: ModelFile) -> str | None:
    """Say why the model cannot be rewritten, if it cannot."""
    if b"COMPRESSION_METADATA" in model.metadata:
        return "its table of compressed weights refers to the tensors by number"
    main = model.subgraphs[0]
    for operator in main.operators:
        with suppress(*MALFORMED):
            if not operator.custom and any(placeholders(Node(operator, model.tensors, 0))):
                return "its shapes are placeholders"
    writes = Counter(index for operator in main.operators for index in operator.outputs)
    writes.update(set(main.inputs))
    return "it writes a tensor more than once" if max(writes.values(), default=0) > 1 else None


def _with_constants_merged(
    operators: Sequence[OperatorRecord], tensors: Sequence[TensorRecord]
) -> list[OperatorRecord]:
    """Let operators share equal lists of axes, sizes and paddings."""
    first: dict[tuple[object, ...], int] = {}

    def merged(index: int) -> int:
        tensor = tensors[index]
        if index == ABSENT or tensor.variable or tensor.channels or tensor.integers() is None:
            return index
        return first.setdefault((tensor.shape, tensor.dtype, bytes(tensor.data)), index)

    return [
        each if each.custom else replace(each, inputs=tuple(map(merged, each.inputs)))
        for each in operators
    ]


def _needed(
    operators: Sequence[OperatorRecord], model: ModelFile, wanted: Set[int]
) -> list[OperatorRecord]:
    read = set(wanted)
    needed = []
    for operator in reversed(operators):
        if not read.isdisjoint(operator.outputs) or _has_effects(operator, model.tensors):
            needed.append(operator)
            read.update(operator.inputs)
    return needed[::-1]


def _has_effects(operator: OperatorRecord, tensors: Sequence[TensorRecord]) -> bool:
    touched = (tensors[index] for index in operator.inputs + operator.outputs if index != ABSENT)
    return (
        operator.custom
        or bool(operator.calls)
        or not operator.outputs
        or operator.name in _WITH_EFFECTS
        or operator.name.startswith("BUILTIN_")
        or any(tensor.variable or tensor.dtype == "resource" for tensor in touched)
    )


def _with_pads_folded(
    operators: Sequence[OperatorRecord], original: Original, wanted: Set[int]
) -> list[OperatorRecord]:
    """A PAD is folded only if all its readers can take it, since otherwise it has to stay."""
    result = list(operators)
    for pad in operators:
        if pad.name != "PAD" or pad.custom or len(pad.inputs) != 2 or len(pad.outputs) != 1:
            continue
        folded = {
            number: _folded(pad, reader, original)
            for number, reader in enumerate(result)
            if pad.outputs[0] in reader.inputs
        }
        if all(folded.values()) and pad.outputs[0] not in wanted:
            result = [folded.get(number) or each for number, each in enumerate(result)]
    return result


def _folded(
    pad: OperatorRecord, reader: OperatorRecord, original: Original
) -> OperatorRecord | None:
    """Return the reader with SAME padding on the PAD's input, if that covers the same values."""
    tensors = original.file.tensors
    source, padded = tensors[pad.inputs[0]], tensors[pad.outputs[0]]
    paddings = tensors[pad.inputs[1]].integers() or []
    if len(paddings) != 8 or min(paddings) < 0 or any(paddings[:2] + paddings[6:]):
        return None
    if (source.dtype, source.quantization) != (padded.dtype, padded.quantization):
        return None
    if source.variable or ABSENT in pad.inputs or pad.outputs[0] in reader.inputs[1:]:
        return None
    folded = replace(
        reader,
        inputs=(pad.inputs[0], *reader.inputs[1:]),
        options={**reader.options, "padding": SAME},
    )
    old, new = windows(reader, tensors), windows(folded, tensors)
    if old is None or new is None or not zeros_add_nothing(reader, tensors):
        return None
    # CMSIS-NN has a kernel for one row and a wide filter, which supports only some paddings.
    if new[0].size == new[0].extent == 1:
        return None
    if not all(map(original.may_copy, (pad, reader))) or original.is_faulty(folded, tensors):
        return None
    starts = [added + window.padding[0] for added, window in zip(paddings[2:6:2], old, strict=True)]
    return folded if starts == [window.padding[0] for window in new] else None
