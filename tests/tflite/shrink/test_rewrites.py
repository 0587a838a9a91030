"""Folding pads, dropping what is unused, overlaps, and what the writer must keep."""

import itertools
import zipfile
from io import BytesIO

import flatbuffers
import numpy as np
import pytest

import memplan
from memplan.tflite.arena.overlap import overlap_lead
from memplan.tflite.arena.sizes import rounded
from memplan.tflite.targets import target_named
from memplan.tflite.windows import windows
from models.tflite_builder import Operator, Subgraph, build
from tests.tflite.model.runtime import run, schema, unpack
from tests.tflite.shrink.networks import VALID, Net, finished, net_of, valid_convolution
from tests.tflite.shrink.striping import network_of
from tests.tflite.targets.operators import records


def names(model):
    return [operator.name for operator in network_of(model).operators]


def shrunk(model, **keywords):
    return memplan.shrink(model, target="host", work_limit=150, workers=1, **keywords)


@pytest.mark.parametrize(
    ("edge", "stride", "folds"),
    [([1, 1], 1, True), ([0, 1], 2, True), ([1, 1], 2, False), ([0, 2], 1, False)],
)
@pytest.mark.parametrize("dtype", ["int8", "float32"])
def test_a_pad_is_folded_only_where_same_padding_covers_the_same_values(edge, stride, folds, dtype):
    net, x = net_of(dtype)
    model = finished(net, valid_convolution(net, net.pad(x, [edge, edge, [0, 0]]), stride))
    assert names(model) == ["PAD", "CONV_2D"][folds:]
    assert run(shrunk(model).model).outputs == run(model).outputs


@pytest.mark.parametrize("reason", ["a pool", "an output", "a zero point", "an infinite weight"])
def test_a_pad_stays_if_its_zeros_matter(reason):
    net, x = net_of("float32" if reason == "an infinite weight" else "int8")
    padded = net.pad(x, [[1, 1], [1, 1], [0, 0]])
    outputs = [valid_convolution(net, padded)]
    if reason == "a pool":
        fields = {"Padding": VALID, "StrideH": 1, "StrideW": 1, "FilterHeight": 3, "FilterWidth": 3}
        outputs.append(net.apply("MAX_POOL_2D", [padded], net.shape(x), ("Pool2DOptions", fields)))
    elif reason == "an output":
        outputs.append(padded)
    elif reason == "a zero point":
        net.graph.tensors[x].quantization = (net.graph.tensors[x].quantization[0], 99)
    else:
        net.graph.tensors[net.graph.operators[-1].inputs[1]].data[0, 0, 0, 0] = np.inf
    assert "PAD" in names(finished(net, *outputs))


def test_what_nothing_reads_is_dropped_unless_it_may_have_effects():
    net, x = net_of()
    net.unary(valid_convolution(net, x, channels=32))
    output = valid_convolution(net, x)
    model = finished(net, output)
    result = shrunk(model)
    assert result.rewrites[0].kind == "drop_unused"
    assert len(result.rewrites[0].operators) == 2
    assert run(result.model).outputs == run(model).outputs

    net.graph.operators.append(Operator("LOG_IT", [x], [net.graph.tensor("log", [1])]))
    assert names(finished(net, output)) == ["CONV_2D", "LOG_IT"]


def least_lead(operator, tensors):
    """Play the reference loops: each element is written after all that it needs has been read."""
    _, height, width, depth = tensors[operator.inputs[0]].shape
    down, along = windows(operator, tensors)
    _, *sizes = tensors[operator.outputs[0]].shape
    lowest = []
    for y, x, channel in itertools.product(*map(range, sizes)):
        row, column = y * down.stride - down.padding[0], x * along.stride - along.padding[0]
        first = 0 if operator.name == "CONV_2D" else channel * depth // sizes[2]
        assert row < height and column < width
        lowest.append((max(row, 0) * width + max(column, 0)) * depth + first)
    later = np.minimum.accumulate(lowest[::-1])[::-1]
    return max(0, *(np.arange(1, len(later)) - later[1:]))


@pytest.mark.parametrize("layer", [Net.convolution, Net.depthwise, Net.pool])
def test_a_lead_is_what_the_kernels_loops_need_and_little_more(layer):
    leads = 0
    for seed in range(25):
        net, x = net_of("float32", (1, 7 + seed % 5, 3 + seed % 4, 4), seed)
        model = records(finished(net, layer(net, x)))
        lead = overlap_lead(model.operators[0], model.tensors, target_named("reference"))
        if lead is not None:
            leads += 1
            needed = 4 * least_lead(model.operators[0], model.tensors)
            assert needed <= lead <= rounded(needed) + 16
    assert leads > 15


@pytest.mark.parametrize(("dtype", "overlaps"), [("int8", False), ("float32", True)])
def test_under_cmsis_nn_only_reference_kernels_overlap(dtype, overlaps):
    net, x = net_of(dtype)
    model = records(finished(net, valid_convolution(net, x)))
    lead = overlap_lead(model.operators[0], model.tensors, target_named("cortex-m7"))
    assert (lead is not None) == overlaps


def test_signatures_metadata_archives_and_other_subgraphs_survive():
    net, x = net_of()
    net.graph.tensor("unused", [8])
    net.graph.operators.append(
        Operator("CALL_ONCE", [], [], ("CallOnceOptions", {"InitSubgraphIndex": 1}))
    )
    net.graph.outputs = [valid_convolution(net, valid_convolution(net, x, channels=64), 2)]
    net.graph.tensors[net.graph.outputs[0]].name = "scores"
    other = Subgraph()
    other.apply("NEG", [other.constant("one", np.ones(4, np.float32))], "negated")
    unpacked = unpack(build(net.graph, other, metadata={"labels": b"cat dog"}))
    port, signature = schema.TensorMapT(), schema.SignatureDefT()
    port.name, port.tensorIndex = "result", net.graph.outputs[0]
    signature.signatureKey, signature.outputs = "serve", [port]
    unpacked.signatureDefs = [signature]
    builder = flatbuffers.Builder()
    builder.Finish(unpacked.Pack(builder), b"TFL3")
    file = BytesIO(builder.Output())
    with zipfile.ZipFile(file, "a") as archive:
        archive.writestr("labels.txt", "cat")

    result = shrunk(file.getvalue())
    assert [rewrite.kind for rewrite in result.rewrites] == ["drop_unused", "stripes"]
    assert run(result.model).outputs == run(file.getvalue()).outputs
    assert zipfile.ZipFile(BytesIO(result.model)).read("labels.txt") == b"cat"
    new = unpack(result.model)
    (port,) = new.signatureDefs[0].outputs
    assert (port.name, new.subgraphs[0].tensors[port.tensorIndex].name) == (b"result", b"scores")
    assert bytes(new.buffers[new.metadata[0].buffer].data) == b"cat dog"
    assert new.subgraphs[1].tensors[1].name == b"negated"


def test_a_model_with_compressed_weights_is_only_planned():
    net, x = net_of()
    output = valid_convolution(net, valid_convolution(net, x, channels=64), 2)
    result = shrunk(finished(net, output, metadata={"COMPRESSION_METADATA": bytes(16)}))
    assert not result.rewrites
    assert "cannot be rewritten" in result.notes[0]
