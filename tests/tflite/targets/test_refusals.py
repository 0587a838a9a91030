"""Why the runtime cannot load or run a model, held against the real interpreter."""

import math
import struct
from dataclasses import replace

import flatbuffers
import pytest
import tflite

import memplan
from memplan.tflite.targets.kernels.reference import REFERENCE_RULES
from memplan.tflite.targets.reference import HOST, REFERENCE
from models.tflite_builder import Subgraph, build
from tests.tflite.model.runtime import run, schema, unpack
from tests.tflite.targets.interpreter import REFUSED, try_models
from tests.tflite.targets.operators import (
    IMAGE,
    POOL,
    ROW,
    every_operator,
    faults,
    indices,
    one_operator,
    records,
    tensor,
    weights,
)

X, BYTES = tensor(ROW), tensor(ROW, "int8")
JOIN = "ConcatenationOptions", {}


def chain(count, name="RELU", metadata=None):
    graph = Subgraph()
    graph.outputs = [graph.input("x", [4])]
    for _ in range(count):
        graph.outputs = [graph.apply(name, graph.outputs)]
    return build(graph, metadata=metadata)


REFUSED_MODELS = {
    "'GELU#0.0', like 2 more, is not one that the runtime has": chain(3, name="GELU"),
    "is hybrid": every_operator("float32")["CONV_2D by int8"],
    "computes in uint8": every_operator("uint8")["CONV_2D"],
    "type string": one_operator("RESHAPE", [tensor([1], "string")], [tensor([1], "string")]),
    "dynamic or empty shape [-1, 6]": one_operator("RELU", [X], [tensor([-1, 6])]),
    "needs a constant": one_operator("TRANSPOSE", [X, tensor([2], "int32")], [tensor([6, 2])]),
    "11 inputs": one_operator("CONCATENATION", [X] * 11, [tensor([22, 6])], JOIN),
    "fused activation": one_operator(
        "CONCATENATION", [X], [X], ("ConcatenationOptions", {"FusedActivationFunction": 1})
    ),
    "'CONCATENATION#0.0' has different quantization": one_operator(
        "CONCATENATION", [BYTES], [tensor(ROW, "int8", quantization=(0.5, 0))], JOIN
    ),
    "'MAX_POOL_2D#0.0' has different quantization": one_operator(
        "MAX_POOL_2D", [tensor(IMAGE, "int8")], [tensor(IMAGE, "int8", quantization=(1, 0))], POOL
    ),
    "6 dimensions": one_operator(
        "TRANSPOSE", [tensor([1] * 6), indices(*range(6))], [tensor([1] * 6)]
    ),
    "bias whose scale": one_operator(
        "FULLY_CONNECTED",
        [BYTES, weights([6, 6], "int8"), weights([6], "int32", quantization=(1, 0))],
        [BYTES],
    ),
    "int4 weights with a scale for each channel": one_operator(
        "FULLY_CONNECTED",
        [BYTES, weights([6, 6], "int4", quantization=([1] * 6, [0] * 6))],
        [BYTES],
    ),
    "needs a scale": one_operator("ADD", [BYTES] * 2, [tensor(ROW, "int8", quantization=None)]),
    "no kernel for int8 to float32": one_operator("QUANTIZE", [BYTES], [X]),
    "zero point -128": one_operator("SOFTMAX", [BYTES], [BYTES]),
    "has custom options": one_operator("RELU", [X], [X], custom={"a": 1}),
    "makes 32 elements": one_operator("PAD", [X, indices([1, 1], [1, 1])], [X]),
}


def test_each_reason_stops_the_real_interpreter():
    outcomes = try_models([(model, 1 << 20, False) for model in REFUSED_MODELS.values()])
    for (words, model), outcome in zip(REFUSED_MODELS.items(), outcomes, strict=True):
        (sentence,) = faults(records(model), HOST)
        assert sentence.startswith("TFLite Micro cannot load") and words in sentence
        assert outcome.state == REFUSED, words


def test_a_plan_of_the_wrong_length_stops_the_real_interpreter():
    model = chain(1, metadata={"OfflineMemoryAllocation": struct.pack("<4i", 1, 1, 1, 0)})
    (sentence,) = memplan.arena(model, target="host").verdict.faults
    assert "1 offsets for 2 tensors" in sentence
    assert try_models([(model, 1 << 20, False)])[0].state == REFUSED


def test_weights_after_the_flatbuffer(cases):
    measured = memplan.arena(cases / "faults" / "weights_after_flatbuffer.tflite", target="host")
    assert "stored after the flatbuffer" in measured.verdict.faults[0]


def test_the_interpreter_has_no_built_in_operator_that_lacks_a_rule():
    names = [name for name in vars(tflite.BuiltinOperator) if name.isupper()]
    lacking = sorted(set(names) - set(REFERENCE_RULES) - {"CUSTOM"})
    outcomes = try_models([(chain(1, name=name), 1 << 20, False) for name in lacking])
    assert len(outcomes) > 90
    assert all("Didn't find op for builtin opcode" in outcome.log for outcome in outcomes)


@pytest.mark.parametrize(
    ("name", "words"),
    [
        ("float16_weights", "cannot load this model: operator 'DEQUANTIZE#0.0' expands float16"),
        ("reshape_placeholder", "cannot load this model: operator 'RESHAPE#"),
        ("space_to_batch_placeholder", "'SPACE_TO_BATCH_ND#0.0' makes 1,024 elements"),
    ],
)
def test_a_model_that_only_litert_runs(cases, name, words):
    assert words in faults(records((cases / "faults" / f"{name}.tflite").read_bytes()), HOST)[0]


@pytest.mark.parametrize(
    "name",
    [
        "ADD",
        "ARG_MAX",
        "BATCH_MATMUL True",
        "BATCH_TO_SPACE_ND",
        "CONV_2D",
        "FILL",
        "DEPTHWISE_CONV_2D",
        "FULLY_CONNECTED",
        "MAX_POOL_2D",
        "MEAN",
        "MIRROR_PAD",
        "PACK",
        "RESIZE_BILINEAR",
        "SLICE",
        "STRIDED_SLICE",
        "SVDF",
        "TRANSPOSE_CONV",
        "UNIDIRECTIONAL_SEQUENCE_LSTM",
    ],
)
def test_a_placeholder_is_told_with_the_true_number_of_elements(name):
    model = records(every_operator("float32")[name])
    *others, output = model.tensors
    model = replace(model, tensors=(*others, replace(output, shape=(1,) * len(output.shape))))
    (sentence,) = faults(model, HOST)
    assert f"makes {math.prod(output.shape)} elements" in sentence


def repacked(model, edit):
    unpacked, builder = unpack(model), flatbuffers.Builder()
    edit(unpacked)
    builder.Finish(unpacked.Pack(builder), b"TFL3")
    return bytes(builder.Output())


def test_control_flow_with_only_the_old_operator_code(cases):
    def drop_newer_codes(unpacked):
        for code in unpacked.operatorCodes:
            code.builtinCode = 0

    model = (cases / "tflite" / "if_twice.tflite").read_bytes()
    old = repacked(model, drop_newer_codes)
    assert run(old) == run(model) and faults(records(old), HOST) == []
    # In an emulator, the reference build gives this model other outputs.
    assert "before TensorFlow 2.4" in faults(records(old), REFERENCE)[0]
    assert faults(records(repacked(chain(2), drop_newer_codes)), REFERENCE) == []


def test_only_the_host_casts_to_bool():
    model = records(every_operator("bool")["CAST from float32"])
    assert [len(faults(model, target)) for target in (HOST, REFERENCE)] == [0, 1]


def test_sparse_weights():
    def make_sparse(unpacked):
        unpacked.subgraphs[0].tensors[1].sparsity = schema.SparsityParametersT()

    model = repacked(every_operator("float32")["FULLY_CONNECTED"], make_sparse)
    assert "sparse weights" in faults(records(model), HOST)[0]
