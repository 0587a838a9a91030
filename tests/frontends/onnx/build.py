"""Small models from ONNX's text syntax, and what ONNX Runtime makes of a model."""

import onnx
import onnxruntime
import pytest

import memplan
from memplan.core.options import parse_options
from memplan.frontends.onnx import read_onnx


def parse(text, opset=18):
    imports = (
        f'["" : {opset}, "com.microsoft" : 1, "own" : 1, "ai.onnx.ml" : 1, "onnx.brevitas" : 1]'
    )
    return onnx.parser.parse_model(f"<ir_version: 10, opset_import: {imports}> {text}")


def load(model, **keywords):
    """As `memplan.load` does. `model` is text, a proto or bytes."""
    if isinstance(model, str):
        model = parse(model)
    data = model if isinstance(model, bytes) else model.SerializeToString()
    return read_onnx(data, "m.onnx", parse_options(**keywords))


def read(model, **keywords):
    return load(model, **keywords).model.graph(parse_options(**keywords))


def sizes(model, **keywords):
    return {t.id: t.bytes for t in read(model, **keywords).tensors.values() if not t.constant}


def solve(model, **keywords):
    return memplan.solve(load(model), workers=1, **keywords)


def refusal(model, **keywords):
    with pytest.raises(memplan.MemplanError) as raised:
        read(model, **keywords)
    assert raised.value.message.startswith("m.onnx: ")
    return raised.value


def share_bytes(first, second):
    return -first.bytes < first.offset - second.offset < second.bytes


def session(model):
    options = onnxruntime.SessionOptions()
    options.graph_optimization_level = onnxruntime.GraphOptimizationLevel.ORT_DISABLE_ALL
    options.intra_op_num_threads = 1
    options.log_severity_level = 4
    return onnxruntime.InferenceSession(model.SerializeToString(), options)


def real_tensors(model, feeds):
    """Every node's outputs, from a real run. It makes them all outputs of `model`."""
    names = [name for node in model.graph.node for name in node.output if name]
    del model.graph.output[:]
    model.graph.output.extend(onnx.ValueInfoProto(name=name) for name in names)
    return dict(zip(names, session(model).run(names, feeds), strict=True))


def assert_real_sizes(graph, real):
    """Returns how many tensors it compared."""
    made = [graph.tensors[each] for step in graph.steps.values() for each in step.outputs]
    for sequence in [each for each in made if isinstance(real[each.id], list)]:
        assert sequence.bytes == sum(each.nbytes for each in real[sequence.id])
        made.remove(sequence)
    assert {t.id: (t.shape, t.bytes) for t in made} == {
        t.id: (real[t.id].shape, real[t.id].nbytes) for t in made
    }
    return len(made)
