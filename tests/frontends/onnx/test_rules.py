"""Each shape rule of memplan's own, against the operator in ONNX Runtime."""

import numpy as np
import onnx
import pytest

from memplan.frontends.onnx.rules import RULES
from tests.frontends.onnx.build import assert_real_sizes, parse, read, real_tensors
from tests.frontends.onnx.random_nodes import MAKERS

X = "float[2,3,32] x"
SCALED = f"{X}, float[32] s"
QUANTIZED = "uint8[2,1,4] a, uint8[3,4] b, float s, uint8 z"
QKV = f"{X}, float[2,5,32] k, float[2,5,16] v"
GROUPED = "float[1,1,32] q, float[1,1,16] k, float[1,1,4,16] past, int32[1] seen"

# the operator, its attributes and inputs, its outputs, the graph's inputs
CASES = [
    ("Gelu", "(x)", "y", X),
    ("FastGelu", "(x)", "y", X),
    ("QuickGelu", "(x)", "y", X),
    ("BiasGelu", "(x, s)", "y", SCALED),
    ("RotaryEmbedding", "(x, p, c, c)", "y", f"{X}, int64[2,3] p, float[8,8] c"),
    ("SkipLayerNormalization", "(x, x, s, s)", "y, , , sum", SCALED),
    ("SkipSimplifiedLayerNormalization", "(x, x, s)", "y, , , sum", SCALED),
    (
        "EmbedLayerNormalization",
        "(ids, , w, w, , s, s)",
        "y, index",
        "int32[2,3] ids, float[8,32] w, float[32] s",
    ),
    ("FusedMatMul", "<transB = 1>(x, w)", "y", f"{X}, float[5,32] w"),
    ("FusedMatMul", "<transA = 1, transBatchA = 1>(x, w)", "y", f"{X}, float[3,2,5] w"),
    ("FusedMatMul", "(x, s)", "y", SCALED),
    ("QuantizeLinear", "(x, s, z)", "y", f"{X}, float s, int16 z"),
    ("QuantizeLinear", "(x, s)", "y", f"{X}, float s"),
    ("DequantizeLinear", "(a, s, z)", "y", QUANTIZED),
    (
        "QAttention",
        "<num_heads = 2>(a, w, b, s, s)",
        "y",
        "uint8[2,3,8] a, uint8[8,24] w, float[24] b, float s",
    ),
    ("DynamicQuantizeMatMul", "(x, w, s)", "y", f"{X}, uint8[32,5] w, float s"),
    ("MatMulIntegerToFloat", "(a, w, s, s)", "y", "uint8[2,3,4] a, uint8[4,5] w, float s"),
    (
        "MatMulNBits",
        "<K = 32, N = 8, bits = 4, block_size = 32>(x, w, s)",
        "y",
        f"{X}, uint8[8,1,16] w, float[8] s",
    ),
    ("QLinearAdd", "(a, s, z, b, s, z, s, z)", "y", QUANTIZED),
    ("QLinearMul", "(a, s, z, b, s, z, s, z)", "y", QUANTIZED),
    ("QLinearConcat", "<axis = 1>(s, z, a, s, z, a, s, z)", "y", QUANTIZED),
    ("QLinearGlobalAveragePool", "(a, s, z, s, z)", "y", QUANTIZED),
    ("QLinearAveragePool", "<kernel_shape = [2], strides = [2]>(a, s, z, s, z)", "y", QUANTIZED),
    ("QGemm", "<transB = 1>(b, s, z, b, s, z)", "y", QUANTIZED),
    ("QGemm", "<transA = 1>(b, s, z, b, s, z, , s, z)", "y", QUANTIZED),
    ("FusedConv", '<activation = "Relu", strides = [2]>(x, w)', "y", f"{X}, float[5,3,4] w"),
    ("FusedGemm", '<activation = "Relu", transB = 1>(w, w)', "y", "float[5,3] w"),
    ("QLinearSigmoid", "(a, s, z, s, z)", "y", QUANTIZED),
    ("QLinearLeakyRelu", "(a, s, z, s, z)", "y", QUANTIZED),
    (
        "DynamicQuantizeLSTM",
        "<hidden_size = 4>(x, w, r, , , , , , s, z, s, z)",
        "y, h, c",
        f"{X}, uint8[1,32,16] w, uint8[1,4,16] r, float[1] s, uint8[1] z",
    ),
    ("Attention", "<num_heads = 2>(x, w, b)", "y", f"{X}, float[32,48] w, float[48] b"),
    (
        "Attention",
        "<num_heads = 2, qkv_hidden_sizes = [20, 20, 8]>(x, w, b)",
        "y",
        f"{X}, float[32,48] w, float[48] b",
    ),
    ("MultiHeadAttention", "<num_heads = 2>(x, k, v)", "y", QKV),
    (
        "MultiHeadAttention",
        "<num_heads = 2>(x, x, x, , , , past, past)",
        "y, keys, values",
        f"{X}, float[2,2,7,16] past",
    ),
    (
        "GroupQueryAttention",
        "<num_heads = 2, kv_num_heads = 1>(q, k, k, past, past, seen, five)",
        "y, keys, values",
        GROUPED,
    ),
]
STANDARD = [
    ("LayerNormalization", "(x, s)", "y", SCALED, 14),
    ("SimplifiedLayerNormalization", "(x, s)", "y", SCALED, 18),
    ("MeanVarianceNormalization", "(x)", "y", "float[1,2,3,4] x", 13),
    ("STFT", "(x, five, w)", "y", "float[1,64] x, float[8] w", 18),
    ("GreaterOrEqual", "(x, s)", "y", SCALED, 12),
    ("ImageScaler", "<bias = [1.0, 1.0]>(x)", "y", "float[1,2,3,4] x", 8),
    ("ai.onnx.ml.Normalizer", '<norm = "L1">(x)', "y", "double[2,3] x", 18),
    ("ai.onnx.ml.Scaler", "<offset = [1.0], scale = [1.0]>(x)", "y", "int64[2,3] x", 18),
    (
        "ai.onnx.ml.LinearRegressor",
        "<targets = 2, coefficients = [1.0, 1.0], intercepts = [0.0, 0.0]>(x)",
        "y",
        "float[3,1] x",
        18,
    ),
]
# ONNX Runtime lacks these, so their shapes are those that QONNX specifies.
QONNX = [
    ("onnx.brevitas.Quant", "(x, s, s, five)", SCALED, (2, 3, 32)),
    ("onnx.brevitas.XnorPopcountMatMul", "(x, w)", f"{X}, float[32,5] w", (2, 3, 5)),
]
ALL = [(f"com.microsoft.{op}", *rest, 18) for op, *rest in CASES] + STANDARD


@pytest.mark.parametrize(("op", "call", "outputs", "inputs", "opset"), ALL, ids=[c[0] for c in ALL])
def test_a_rule_gives_the_sizes_of_a_real_run(op, call, outputs, inputs, opset):
    text = f"g ({inputs}) => (y) <int32 five = {{5}}> {{ {outputs} = {op}{call} }}"
    model = parse(text, opset)
    graph = read(model)
    feeds = {
        each.name: np.ones(
            graph.tensors[each.name].shape,
            onnx.helper.tensor_dtype_to_np_dtype(each.type.tensor_type.elem_type),
        )
        for each in model.graph.input
    }
    assert assert_real_sizes(graph, real_tensors(model, feeds)) > 0


@pytest.mark.parametrize(("op", "call", "inputs", "shape"), QONNX, ids=[c[0] for c in QONNX])
def test_a_qonnx_operator_has_its_specified_shape(op, call, inputs, shape):
    graph = read(f"g ({inputs}) => (y) <int32 five = {{5}}> {{ y = {op}{call} }}")
    assert graph.tensors["y"].shape == shape


def test_every_rule_is_tried():
    tried = [op for op, *_ in ALL + QONNX] + list(MAKERS)
    assert {RULES[op] for op in tried if op in RULES} == set(RULES.values())
