import contextlib
import random
import struct

import numpy as np
import pytest
import tflite

from memplan.core.errors import MemplanError
from memplan.core.options import Options, parse_options
from memplan.graph import check_graph
from memplan.tflite.file.patch import with_plan
from models.tflite_builder import Operator, Subgraph, Tensor, _Writer, build
from tests.cli.run import run
from tests.graph import solving
from tests.tflite.model.random_models import branches, random_model
from tests.tflite.model.runtime import read


def negation(x=None, y=None, operator=None, **rest):
    tensors = [x or Tensor("x", [4]), y or Tensor("y", [4])]
    return build(Subgraph(tensors, [operator or Operator("NEG", [0], [1])], [0], [1]), **rest)


def refusal(model):
    with pytest.raises(MemplanError) as caught:
        read(model).model.graph(Options())
    return caught.value


BAD = {
    "empty": (b"", "Model", "empty"),
    "cut off": (negation()[:100], "Model", "cut off"),
    "pointer": (b"version https://git-lfs.github.com/spec/v1\noid sha256:0\n", "Model", "Git LFS"),
    "json": (b'{"buffers": []}', "Model", "JSON"),
    "onnx": (b"\x08\x09\x12\x07pytorch", "Model", "ONNX"),
    "keras": (b"\x89HDF\r\n\x1a\n\0\0", "Model", "Keras"),
    "noise": (bytes(range(32, 96)), "Model", "TFL3"),
    "no subgraph": (build(), "Model", "no subgraph"),
    "input": (
        negation(operator=Operator("NEG", [7], [1])),
        "Model",
        "'NEG#0.0' refers to tensor 7",
    ),
    "output": (negation(operator=Operator("NEG", [0], [-1])), "Model", "tensor -1"),
    "callee": (negation(operator=Operator("IF", [0], [1], branches(0, 3))), "Model", "subgraph 3"),
    "no callee": (negation(operator=Operator("IF", [0], [1])), "Model", "names no subgraph"),
    "recursion": (negation(operator=Operator("IF", [0], [1], branches(0, 0))), "Cycle", "itself"),
    "type": (negation(y=Tensor("y", [4], 99)), "Model", "'y' has the unknown type 99"),
    "order": (negation(operator=Operator("ADD", [0, 1], [1])), "UnavailableInput", "'y'"),
    "too few inputs": (negation(operator=Operator("MEAN", [0], [1])), "Model", "'MEAN#0.0' lacks"),
    "over 2 GiB": (negation(Tensor("x", [2**15, 2**14])), "BufferSize", "'x'"),
    "vast shape": (negation(Tensor("x", [2**31 - 1] * 60)), "BufferSize", "'x'"),
    "vast rank": (negation(Tensor("x", [1] * 5000)), "GraphLimit", "5,000 dimensions"),
    "vela": (negation(operator=Operator("ethos-u", [0], [1])), "Unsupported", "Vela"),
    "string": (negation(y=Tensor("y", [4], "string")), "UnknownShape", "type string"),
}


@pytest.mark.parametrize("name", BAD)
def test_a_bad_file_gets_its_cause_and_leaves_the_output_alone(tmp_path, name):
    data, code, cause = BAD[name]
    source, output = tmp_path / "bad.tflite", tmp_path / "out.tflite"
    source.write_bytes(data)
    output.write_bytes(b"before")
    ran = run("solve", source, "-o", output)
    assert (ran.code, output.read_bytes()) == (2, b"before")
    error = refusal(data)
    assert error.code == code
    assert cause in error.message
    assert error.message.startswith("model.tflite: ")


def test_an_unknown_size_names_the_tensor_its_operator_and_the_flag():
    model = negation(Tensor("x", [-1, -1]), Tensor("my y", [-1, 4]), Operator("WHERE", [0], [1]))
    error = refusal(model)
    assert error.code == "UnknownShape"
    assert "--size x=BYTES --size 'my y=BYTES'" in error.message
    with pytest.raises(MemplanError, match=r"'my y', made by 'WHERE#0\.0'"):
        solving.solve(read(model), parse_options(size={"x": 10}))
    result = solving.solve(read(model, size={"x": 10}), parse_options(size={"my y": 100}))
    assert result.peak == 16 + 112


@pytest.mark.parametrize(("size", "code"), [({"z": 16}, "TensorId"), ({"x": 8}, "BufferSize")])
def test_a_size_must_name_a_tensor_and_hold_it(size, code):
    with pytest.raises(MemplanError) as caught:
        read(negation(), size=size)
    assert caught.value.code == code


def test_dim_is_not_ignored_silently():
    with pytest.raises(MemplanError, match="--dim names 'batch'"):
        solving.solve(read(negation()), parse_options(dim={"batch": 2}))


def test_sizes_are_the_runtimes():
    graph = read(negation(Tensor("x", [17], "int4"), Tensor("y", [])))
    assert [(each.bytes, each.alignment) for each in graph.tensors.values()] == [(32, 16), (16, 16)]


def test_an_operator_code_in_the_newer_field_alone():
    model = bytearray(negation())
    code = tflite.Model.GetRootAs(model).OperatorCodes(0)._tab
    model[code.Pos + code.Offset(4)] = 0
    assert list(read(bytes(model)).steps) == ["NEG#0.0"]


def test_an_operator_newer_than_the_bindings_is_planned():
    assert list(read(negation(operator=Operator(999, [0], [1]))).steps) == ["BUILTIN_999#0.0"]


def test_every_cut_is_noticed():
    model = negation(Tensor("x", [4], data=np.ones(4, np.float32), quantization=(1.0, 0)))
    for length in range(len(model)):
        assert refusal(model[:length]).code == "Model"


def test_a_version_outside_the_file_is_noticed_before_the_model_is_written():
    model = bytearray(negation())
    root = tflite.Model.GetRootAs(model)._tab
    vtable = root.Pos - struct.unpack_from("<i", model, root.Pos)[0]
    struct.pack_into("<H", model, vtable + 4, 60_000)
    assert refusal(bytes(model)).code == "Model"


def test_a_huge_count_is_refused():
    model = bytearray(negation())
    table = tflite.Model.GetRootAs(model).Subgraphs(0)._tab
    struct.pack_into("<I", model, table.Vector(table.Offset(4)) - 4, 2**31)
    assert refusal(bytes(model)).code == "GraphLimit"


def test_a_small_file_that_repeats_its_tables_is_refused():
    writer = _Writer()
    subgraph = writer.table("SubGraph", Tensors=[writer.table("Tensor")] * 1000)
    root = writer.table("Model", Subgraphs=[subgraph] * 1000, Buffers=writer.buffers)
    writer.builder.Finish(root, b"TFL3")
    assert refusal(bytes(writer.builder.Output())).code == "GraphLimit"


def test_deep_nesting_is_refused():
    calls = [
        Subgraph(operators=[Operator("CALL_ONCE", [], [], ("CallOnceOptions", fields))])
        for fields in ({"InitSubgraphIndex": number} for number in range(1, 500))
    ]
    assert refusal(build(*calls, Subgraph())).code == "GraphLimit"


def damaged(seed):
    chance = random.Random(seed)
    model = bytearray(random_model(seed % 16))
    for _ in range(chance.randint(1, 3)):
        position = chance.randrange(len(model) // 4) * 4 + chance.choice([0, 0, 0, 1, 2, 3])
        model[position] = chance.choice([0, 1, 2, 4, 8, 255, chance.randrange(256)])
    return bytes(model)


def test_a_damaged_file_gives_a_sound_graph_or_an_error():
    read_whole = 0
    for seed in range(200):
        with contextlib.suppress(MemplanError):
            flat = read(damaged(seed)).model.graph(Options(in_place=True)).runtime.flat
            check_graph(flat.graph)
            with_plan(flat.file, [-1] * len(flat.file.tensors), list(flat.graph.steps))
            read_whole += 1
    assert 20 < read_whole < 180
