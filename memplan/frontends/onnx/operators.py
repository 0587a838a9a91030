"""Classes of ONNX operators, for aliasing, constant folding and size bounds."""

from __future__ import annotations


def _names(text: str) -> frozenset[str]:
    return frozenset(text.split())


RESHAPES = _names("Flatten Identity Reshape Squeeze Unsqueeze")

# Element i of the output needs element i of the first input, and no other of its elements.
# Gelu is not here: ONNX Runtime's kernel reads its input again after it has written its output.
UNARY = _names(
    """Abs Acos Acosh Asin Asinh Atan Atanh BatchNormalization BitwiseNot Cast CastLike Ceil Celu
    Clip Cos Cosh Dropout Elu Erf Exp Floor HardSigmoid HardSwish IsInf IsNaN LeakyRelu Log
    Mish Neg Not PRelu Reciprocal Relu Round Selu Shrink Sigmoid Sign Sin Sinh Softplus Softsign
    Sqrt Swish Tan Tanh ThresholdedRelu"""
)

# The same, for each input that is not broadcast.
BINARY = _names(
    """Add And BitShift BitwiseAnd BitwiseOr BitwiseXor Div Equal Greater GreaterOrEqual Less
    LessOrEqual Mod Mul Or Pow Sub Where Xor"""
)

# With three inputs or more, a kernel keeps its running result in the output.
VARIADIC = _names("Max Mean Min Sum")

SAME_COUNT = RESHAPES | UNARY | _names("Gelu LogSoftmax Softmax Transpose")
"""The first output has as many elements as the first input."""

SHAPED_BY_SHAPES = UNARY | BINARY | VARIADIC | _names("Concat Conv Gather Gemm MatMul")
"""Common operators whose outputs' shapes never depend on their inputs' contents."""

RANDOM = _names(
    """Bernoulli Dropout Multinomial RandomNormal RandomNormalLike RandomUniform
    RandomUniformLike"""
)

DATA_DEPENDENT = _names("Compress ImageDecoder NonMaxSuppression NonZero Unique")

FOLDABLE = (
    RESHAPES
    | BINARY
    | VARIADIC
    | (DATA_DEPENDENT - {"ImageDecoder", "NonMaxSuppression"})
    | _names(
        """Abs ArgMax ArgMin Cast CastLike Ceil Clip Concat ConstantOfShape CumSum Exp Expand Floor
        Gather GatherElements GatherND Log Neg Not Range Reciprocal ReduceMax ReduceMin ReduceProd
        ReduceSum Relu Round ScatterElements ScatterND Sign Slice Split Sqrt Tile Transpose Trilu"""
    )
)
"""Operators that exporters compute shapes with. Each costs little more than its result's size."""
