"""Files that are damaged, are something else, or declare too much."""

import random
import sys

import onnx
import pytest

import memplan
from tests.cli.run import run
from tests.frontends.onnx.build import parse, read, refusal, sizes
from tests.frontends.onnx.test_control import BRANCHES, loop
from tests.frontends.onnx.test_model import FILTER, WEIGHTED

SMALL = "g (float[4] x) => (y) { y = Relu(x) }"


@pytest.mark.parametrize(
    ("data", "cause"),
    [
        (b"version https://git-lfs.github.com/spec/v1\noid sha256:00\nsize 9\n", "Git LFS"),
        (b"\x1c\0\0\0TFL3" + bytes(40), "TFLite"),
        (b'{"buffers": []}', "JSON"),
        (b"PK\x03\x04" + bytes(40), "ZIP"),
        (b"id,lower,upper,size\na,0,1,4\n", "not an ONNX model"),
        (parse(SMALL).SerializeToString()[:30], "cut off"),
    ],
)
def test_another_kind_of_file_gets_exit_2_and_the_cause(tmp_path, data, cause):
    (tmp_path / "m.onnx").write_bytes(data)
    ran = run("solve", tmp_path / "m.onnx", "--json")
    assert ran.code == 2
    assert cause in ran.error["message"]


def test_a_file_cut_off_anywhere_is_refused():
    model = parse(BRANCHES)
    del model.opset_import[1:]
    data = model.SerializeToString()
    assert {refusal(data[:end]).code for end in range(len(data))} == {"Model"}


@pytest.mark.parametrize("text", [BRANCHES, loop(), FILTER, WEIGHTED], ids=range(4))
@pytest.mark.filterwarnings("ignore::memplan.MemplanWarning")
def test_a_damaged_file_is_read_or_refused(text):
    data, dice, refused = parse(text).SerializeToString(), random.Random(0), 0
    for _ in range(400):
        damaged = bytearray(data)
        damaged[dice.randrange(len(data))] = dice.choice([0, 1, 127, 255, dice.randrange(256)])
        try:
            read(bytes(damaged), in_place=True)
        except memplan.MemplanError:
            refused += 1
    assert refused > 100


@pytest.mark.parametrize(
    ("body", "code", "cause"),
    [
        ("y = Relu(lost)", "UnavailableInput", "'lost'"),
        ("z = Relu(x)", "UnavailableInput", "'y'"),
        ("y = Relu(x) y = Neg(x)", "OutputProducer", "'y'"),
        ("[a] y = Relu(z) [b] z = Neg(y)", "Cycle", "'a' -> 'b'"),
        ("[s] y = Concat<axis = 3>(x, x)", "Model", "Concat step 's'"),
        ("[s] y = Relu(x, x)", "Model", "Relu step 's'"),
        ("[s] y = If(x)", "Model", "If step 's'"),
        ("d = Constant<value_ints = [5]>() y = Reshape(x, d)", "Model", "Reshape"),
        ("y = Split<num_outputs = 1099511627776>(x)", "Model", "num_outputs"),
        ("d = Constant<value_ints = [4611686018427387905]>() y = Tile(x, d)", "Model", "Tile"),
        (
            "d = Constant<value_ints = [1073741824, 1073741824]>() y = ConstantOfShape(d)",
            "BufferSize",
            "2^50",
        ),
    ],
)
def test_a_graph_that_makes_no_sense_is_refused(body, code, cause):
    error = refusal(f"g (float[4] x) => (y) {{ {body} }}")
    assert error.code == code
    assert cause in error.message


def test_an_unknown_element_type_is_refused():
    model = parse(SMALL)
    model.graph.input[0].type.tensor_type.elem_type = 99
    assert "tensor 'x': its element type, 99, is unknown" in refusal(model).message


@pytest.mark.parametrize(
    ("signature", "node", "code"),
    [
        ("float[4294967296,4294967296] x", "Relu(x)", "BufferSize"),
        (f"float[{','.join('1' * 65)}] x", "Relu(x)", "GraphLimit"),
        ("float[1] x, int64[1099511627776] dims", "Expand(x, dims)", "Model"),
    ],
)
def test_a_huge_shape_is_refused(signature, node, code):
    assert refusal(f"g ({signature}) => (y) {{ y = {node} }}").code == code


def test_too_many_nodes_are_refused():
    nodes = onnx.ModelProto(graph=onnx.GraphProto(node=[onnx.NodeProto()] * 1000))
    assert (
        refusal(parse(SMALL).SerializeToString() + nodes.SerializeToString() * 2000).code
        == "GraphLimit"
    )


def test_a_huge_constant_is_sized_but_never_made():
    model = """g (float[1] x) => (y) <int64[1] dims = {1099511627776}> {
        w = ConstantOfShape(dims) top = ReduceMax(w) y = Add(x, top) }"""
    assert sizes(model) == {"x": 4, "y": 4}


def functions(count, calls):
    text = "g (float[4] x) => (y) { y = own.F0(x) }"
    for index in range(count):
        text += f'<domain: "own", opset_import: ["" : 18, "own" : 1]> F{index} (a) => (c) {{'
        text += calls.format(next=f"own.F{index + 1}") + "}"
    return text


@pytest.mark.parametrize(
    ("text", "code"),
    [
        (functions(50, "b = {next}(a) c = {next}(b)"), "GraphLimit"),
        (functions(200, "c = {next}(a)"), "GraphLimit"),
        (functions(1, "c = own.F0(a)"), "Cycle"),
    ],
    ids=["doubling", "deep", "recursive"],
)
def test_functions_that_expand_past_the_limit_are_refused(text, code):
    assert refusal(text).code == code


def test_nested_loops_cannot_take_for_ever():
    body = "inner0 = Neg(x)"
    for depth in range(1, 25):
        body = f"""inner{depth} = Loop(, , x) <body = b (i, go, v) => (go, grown) {{
            {body} grown = Concat<axis = 0>(v, x) }}>"""
    assert refusal(f"g (float[4] x) => (inner24) {{ {body} }}").code == "GraphLimit"


def test_without_onnx_the_message_says_how_to_install_it(monkeypatch, tmp_path):
    onnx.save(parse(SMALL), tmp_path / "m.onnx")
    monkeypatch.setitem(sys.modules, "onnx", None)
    ran = run("solve", tmp_path / "m.onnx", "--json")
    assert (ran.code, ran.error["code"]) == (2, "MissingExtra")
    assert ran.error["message"].endswith("pip install onnx")
