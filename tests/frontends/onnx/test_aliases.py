import numpy as np
import onnx
import pytest

from memplan import Alias
from memplan.frontends.onnx.operators import BINARY, UNARY, VARIADIC
from tests.frontends.onnx.build import parse, read, session, solve

TYPES = {"float": "f4", "int32": "i4", "uint32": "u4", "bool": "?"}
CALLS = {
    "BatchNormalization": "BatchNormalization(a, one, one, one, one)",
    "BitShift": 'BitShift<direction = "LEFT">(a, b)',
    "Cast": "Cast<to = 6>(a)",
    "CastLike": "CastLike(a, b)",
    "Mod": "Mod<fmod = 1>(a, b)",
    "PRelu": "PRelu(a, b)",
    "Where": "Where(mask, a, b)",
}
OVERWRITTEN = [(op, "a") for op in sorted(UNARY | BINARY | VARIADIC)]
OVERWRITTEN += [(op, "b") for op in sorted(BINARY | VARIADIC)]


def step(signature, node, **keywords):
    (only,) = read(f"g ({signature}) => (y) {{ {node} }}", in_place=True, **keywords).steps.values()
    return only


@pytest.mark.parametrize(("op", "overwritten"), OVERWRITTEN)
def test_a_real_kernel_gives_the_same_bits_in_place(op, overwritten):
    opset = 24 if op == "Swish" else 21
    schema = onnx.defs.get_schema(op, opset)
    formal = schema.inputs[op == "Where"].types
    element = next(each for each in TYPES if f"tensor({each})" in formal)
    call = CALLS.get(op, f"{op}(a)" if op in UNARY else f"{op}(a, b)")
    signature = f"{element}[1,1,5000] a, {element}[1,1,5000] b, bool[1,1,5000] mask"
    text = f"g ({signature}) => (y) <float[1] one = {{1}}> {{ y = {call} }}"
    model = parse(text, opset)
    (only,) = read(model, in_place=True).steps.values()
    random = np.random.default_rng(0)
    feeds = {name: random.uniform(-3, 3, (1, 1, 5000)) for name in "ab"}
    feeds = {name: each.astype(TYPES[element]) for name, each in feeds.items()}
    feeds["mask"] = random.random((1, 1, 5000)) < 0.5
    runtime = session(model)
    (expected,) = runtime.run(None, feeds)
    same_width = expected.itemsize == feeds[overwritten].itemsize
    assert (Alias("y", overwritten) in only.in_place) == same_width
    if same_width:
        binding = runtime.io_binding()
        for name, each in feeds.items():
            binding.bind_input(name, "cpu", 0, each.dtype, each.shape, each.ctypes.data)
        address = feeds[overwritten].ctypes.data
        binding.bind_output("y", "cpu", 0, expected.dtype, expected.shape, address)
        runtime.run_with_iobinding(binding)
        assert feeds[overwritten].tobytes() == expected.tobytes()


def test_nothing_is_shared_without_the_flag():
    model = "g (float[4,4] x) => (y) { flat = Flatten(x) y = Relu(flat) }"
    assert (solve(model).peak, solve(model, in_place=True).peak) == (128, 64)


def test_a_reshape_is_a_view():
    assert step("float[2,4] x", "y = Flatten(x)").views == (Alias("y", "x"),)


@pytest.mark.parametrize(
    ("signature", "node", "inputs"),
    [
        ("float[1,4] a, float[3,4] b", "y = Add(a, b)", ["b"]),
        ("float[4] a", "y = Mul(a, a)", ["a"]),
        ("float[4] a, float[4] b, float[4] c", "y = Sum(a, b, c)", []),
        ("float[4] a", "y = Cast<to = 10>(a)", []),
        ("float[4,4] a", "y = Transpose(a)", []),
        ("float[4,4] a", "y = Softmax(a)", []),
        ("float[4] a", "y = own.Relu(a)", []),
        (
            "float[2,2] a, float[2] s",
            "y, m, v = BatchNormalization<training_mode = 1>(a, s, s, s, s)",
            [],
        ),
    ],
)
def test_only_an_input_that_maps_element_to_element_is_offered(signature, node, inputs):
    only = step(signature, node, size={"y": 16} if "own" in node else {})
    assert ([each.input for each in only.in_place], only.views) == (inputs, ())


@pytest.mark.parametrize(
    ("shape", "axis", "offsets"),
    [("1,4,2", 1, [0, 32]), ("1,4,2", -2, [0, 32]), ("2,4", 0, [0, 32]), ("2,4", 1, [])],
)
def test_a_concat_has_parts_only_where_they_are_contiguous(shape, axis, offsets):
    only = step(f"float[{shape}] a, float[{shape}] b", f"y = Concat<axis = {axis}>(a, b)")
    assert [each.offset for each in only.parts] == offsets


def test_a_constant_is_never_overwritten_or_made_a_part():
    model = """g (float[4] x) => (y) <float[4] w = {1, 2, 3, 4}> {
        sum = Add(w, x) y = Concat<axis = 0>(w, sum, sum) }"""
    add, concat = read(model, in_place=True).steps.values()
    assert (add.in_place, concat.parts) == ((Alias("sum", "x"),), (Alias("y", "sum", 16),))
