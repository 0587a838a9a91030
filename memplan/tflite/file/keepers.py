"""Making the runtime keep a tensor to the end of a run, by giving it a last reader.

The runtime frees a tensor after its last reader, and may then put kernel scratch over it, whatever
the offline plan says. A keeper is a RESHAPE at the end of the model whose output has the tensor's
own offset. It copies nothing, and leaves the model's inputs and outputs as they are.
"""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

import flatbuffers
import numpy as np
import tflite

from memplan.tflite.file.patch import behind_new_root, table_offsets, vector_of
from memplan.tflite.file.records import ModelFile, OperatorRecord, TensorRecord

KEEPER = "RESHAPE"
_MARK = "memplan:kept:"  # starts the name of a keeper's output
_ROOT_CODES, _ROOT_SUBGRAPHS = 1, 2
_TENSORS, _OPERATORS, _DEBUG_INDEX = 0, 3, 5  # fields of a subgraph; the last is no offset


def is_keeper(operator: OperatorRecord, tensors: Sequence[TensorRecord]) -> bool:
    """Whether memplan added this operator to keep its input."""
    made = [tensors[index].id for index in operator.outputs]
    return operator.name == KEEPER and len(made) == 1 and made[0].startswith(_MARK)


def with_keepers(model: ModelFile, kept: Sequence[int]) -> bytes:
    """The model with a keeper for each of these tensors of its first subgraph, and no plan yet.

    The keepers and their outputs come last in that subgraph, in the order given.
    """

    def new_tables(builder: Any) -> dict[int, int]:
        root = tflite.Model.GetRootAs(model.data)
        main = root.Subgraphs(0)
        codes = _old(root.OperatorCodes, root.OperatorCodesLength())
        tensors = _old(main.Tensors, main.TensorsLength())
        operators = _old(main.Operators, main.OperatorsLength())
        for index in kept:
            operators.append(_reshape(builder, len(codes), index, len(tensors), model))
            tensors.append(_twin(builder, model, main.Tensors(index), index, len(tensors)))
        fields = table_offsets(model, main, _DEBUG_INDEX + 1, scalar=_DEBUG_INDEX)
        fields[_TENSORS] = vector_of(builder, tensors)
        fields[_OPERATORS] = vector_of(builder, operators)
        builder.StartObject(_DEBUG_INDEX)
        for number, target in fields.items():
            builder.PrependUOffsetTRelativeSlot(number, target, 0)
        subgraphs = [builder.EndObject(), *_old(root.Subgraphs, root.SubgraphsLength())[1:]]
        return {
            _ROOT_CODES: vector_of(builder, [*codes, _code(builder)]),
            _ROOT_SUBGRAPHS: vector_of(builder, subgraphs),
        }

    return behind_new_root(model, bytearray(model.data), new_tables=new_tables)


def _old(item: Any, count: int) -> list[int]:
    return [-item(number)._tab.Pos for number in range(count)]


def _ints(builder: flatbuffers.Builder, values: Sequence[int]) -> int:
    return int(builder.CreateNumpyVector(np.array(values, dtype="<i4")))


def _code(builder: flatbuffers.Builder) -> int:
    tflite.OperatorCodeStart(builder)
    tflite.OperatorCodeAddDeprecatedBuiltinCode(builder, tflite.BuiltinOperator.RESHAPE)
    tflite.OperatorCodeAddBuiltinCode(builder, tflite.BuiltinOperator.RESHAPE)
    return int(tflite.OperatorCodeEnd(builder))


def _reshape(
    builder: flatbuffers.Builder, code: int, source: int, output: int, model: ModelFile
) -> int:
    inputs, outputs = _ints(builder, [source]), _ints(builder, [output])
    shape = _ints(builder, model.tensors[source].shape)
    tflite.ReshapeOptionsStart(builder)
    tflite.ReshapeOptionsAddNewShape(builder, shape)
    options = tflite.ReshapeOptionsEnd(builder)
    tflite.OperatorStart(builder)
    tflite.OperatorAddOpcodeIndex(builder, code)
    tflite.OperatorAddInputs(builder, inputs)
    tflite.OperatorAddOutputs(builder, outputs)
    tflite.OperatorAddBuiltinOptionsType(builder, tflite.BuiltinOptions.ReshapeOptions)
    tflite.OperatorAddBuiltinOptions(builder, options)
    return int(tflite.OperatorEnd(builder))


def _twin(builder: flatbuffers.Builder, model: ModelFile, old: Any, index: int, new: int) -> int:
    name, shape = builder.CreateString(f"{_MARK}{new}"), _ints(builder, model.tensors[index].shape)
    tflite.TensorStart(builder)
    tflite.TensorAddName(builder, name)
    tflite.TensorAddShape(builder, shape)
    tflite.TensorAddType(builder, old.Type())
    tflite.TensorAddBuffer(builder, old.Buffer())
    if quantization := old.Quantization():
        tflite.TensorAddQuantization(builder, -quantization._tab.Pos)
    return int(tflite.TensorEnd(builder))
