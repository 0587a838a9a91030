"""Arduino's libraries, which hold the runtime and CMSIS-NN as they were in early 2023.

The rules follow Chirale_TensorFlowLite 2.0.0, and say only how it differs from today's runtime.
"""

from __future__ import annotations

from collections.abc import Mapping
from functools import partial

from memplan.tflite.targets import cmsis_nn
from memplan.tflite.targets.convolution import convolution_of
from memplan.tflite.targets.kernels.custom import CUSTOM_RULES
from memplan.tflite.targets.kernels.reference import REFERENCE_RULES
from memplan.tflite.targets.kernels.rule import (
    Effect,
    Needs,
    Node,
    Rule,
    by_name,
    element_bytes,
    elements,
)
from memplan.tflite.targets.kernels.support import first_quantization
from memplan.tflite.targets.replacement import QUANTIZED, WORD, replaced, unless_empty

_LIBRARY = "Arduino's library"
_LACKING = """
    BATCH_MATMUL DYNAMIC_UPDATE_SLICE EMBEDDING_LOOKUP REDUCE_ALL REDUCE_MIN REVERSE_V2 TFLM_DECODE
""" + " ".join(name for name in CUSTOM_RULES if name.startswith("Signal"))
# These operators' options had a field less.
OPTION_SIZES = {"CONV_2D": 24, "FULLY_CONNECTED": 4, "STRIDED_SLICE": 20}
_LACKING_TYPES = by_name(
    {
        "int16": """
            AVERAGE_POOL_2D EXPAND_DIMS MAXIMUM MAX_POOL_2D MINIMUM MUL PACK PRELU RELU RELU6
            SQUARED_DIFFERENCE TRANSPOSE UNPACK
        """,
        "int32": "ADD DIV SUB",
    }
)
_LARGEST_FAST_WINDOW = 511  # of an int16 convolution
_MOST_REDUCED_AXES = 2  # MEAN and SUM list them in an array of this length on the stack


def _today(node: Node) -> Needs:
    return REFERENCE_RULES[node.operator.name](node)


def _lacking(node: Node) -> Needs:
    return _today(node).failing(Effect.REFUSED, f"is newer than {_LIBRARY}")


def _concatenation(node: Node) -> Needs:
    """For int8, it keeps each input's scale and zero point."""
    borrowed = [*node.at("i0 o0"), *node.inputs(), node.output]
    if node.output.dtype != "int8":
        return _today(node)._replace(borrowed=borrowed)
    lasting = [WORD * len(node.inputs())] * 2
    return _today(node)._replace(lasting=lasting, borrowed=[*borrowed, *node.inputs()])


def _choice(node: Node) -> Needs:
    return _today(node)._replace(borrowed_to_run=node.at("i0"))


def _select(node: Node) -> Needs:
    needs = _today(node)._replace(borrowed_to_run=node.at("i0 i1 i2 o0"))
    if elements(node.output) != 1:
        return needs
    return needs.failing(Effect.REFUSED, f"has only one element, which {_LIBRARY} cannot set up")


def _reshape(node: Node) -> Needs:
    if -1 not in (node.output.stored_shape or ()):
        return _today(node)
    return _today(node).failing(
        Effect.WRONG, f"has an open dimension, which {_LIBRARY} tries to write into the const model"
    )


def _reduction(node: Node) -> Needs:
    needs = _today(node)
    needs = needs._replace(scratch=needs.scratch[:-2])
    if elements(node.input(1)) > _MOST_REDUCED_AXES:
        return needs.failing(
            Effect.OVERRUNS,
            f"reduces more than the {_MOST_REDUCED_AXES} axes that {_LIBRARY} has room for",
        )
    if node.operator.name == "SUM" and node.output.dtype in QUANTIZED and _can_overflow(node):
        return needs.failing(
            Effect.WRONG, f"can exceed its output's range, where {_LIBRARY} wraps around"
        )
    return needs


def _can_overflow(node: Node) -> bool:
    """Whether some input takes a quantized sum past the least or the greatest output."""
    data, output = node.input(0), node.output
    (scale, zero), (sum_scale, sum_zero) = map(first_quantization, (data, output))
    gain, half = (
        elements(data) / elements(output) * scale / sum_scale,
        256 ** element_bytes(data) // 2,
    )
    sums = (round((value - zero) * gain) + sum_zero for value in (-half, half - 1))
    return not all(-half <= each < half for each in sums)


def _dense(node: Node) -> Needs:
    return _one_scale(node, _today(node)._replace(state=[36], lasting=()))


def _one_scale(node: Node, needs: Needs) -> Needs:
    weights = node.input(1)
    scales, _ = weights.quantization
    if weights.channels > 1 and scales != scales[:WORD] * weights.channels:
        return needs.failing(
            Effect.WRONG, f"has a scale for each channel, and {_LIBRARY} uses only the first"
        )
    return needs


def _lstm(node: Node) -> Needs:
    cells = node.input(19).shape[0] * node.input(19).shape[1]
    weights, biases = node.inputs(*range(1, 9)), node.inputs(*range(12, 16))
    borrowed = [*node.at("i0 o0 i1 i18 i19"), *weights, *biases]
    needs = _today(node)._replace(state=[384], lasting=(), borrowed=borrowed)
    if node.output.dtype == "float32":
        return needs._replace(scratch=[4 * WORD * cells])
    # It keeps the sums of the rows of all eight weight matrices.
    sums = [WORD * node.input(19).shape[1]] * 8
    # Two further steps of Prepare borrow most tensors again, and the last intermediate one.
    again = [*node.at("i0 i18 i18"), *weights]
    borrowed = [*borrowed, *again, *again, *node.at("o0 i19"), *biases]
    needs = needs._replace(lasting=sums, scratch=[*[2 * cells] * 4, cells], borrowed=borrowed)
    if node.output.dtype == "int8" and len(node.operator.intermediates) == 5:
        return needs
    return needs.failing(Effect.REFUSED, f"is quantized in a way that {_LIBRARY} lacks")


def _pool(node: Node) -> Needs:
    needs = cmsis_nn.DSP_RULES[node.operator.name](node)
    if needs.reference or node.output.shape[0] == 1:
        return needs
    return needs.failing(
        Effect.WRONG, f"has a batch, of which {_LIBRARY} pools only the first image"
    )


def _convolution(node: Node) -> Needs:
    needs = replaced(node, QUANTIZED, state=60)
    if needs.reference:
        return needs._replace(lasting=())
    shape = convolution_of(node)
    if node.output.dtype == "int16":
        copies = shape.window <= _LARGEST_FAST_WINDOW and not shape.dilated
    else:
        copies = shape.taps * shape.height.stride * shape.width.stride > 1 or shape.dilated
    needs = needs._replace(scratch=[*needs.scratch, *unless_empty(4 * shape.window * copies)])
    if shape.grouped and node.input(1).dtype != "int4":
        return needs.failing(Effect.WRONG, f"has groups, which {_LIBRARY} lacks")
    return needs


def _depthwise(node: Node) -> Needs:
    needs = replaced(node, QUANTIZED, state=60)
    if needs.reference:
        return needs._replace(lasting=())
    if node.output.dtype != "int8":
        return needs
    shape = convolution_of(node)
    multiplies = shape.input_channels != shape.output_channels
    copies = not multiplies and shape.batch == 1 and not shape.dilated
    return needs._replace(scratch=[*needs.scratch, *unless_empty(2 * shape.window * copies)])


def _cmsis_dense(node: Node) -> Needs:
    needs = replaced(node, QUANTIZED, state=60)._replace(lasting=())
    shape = node.output.shape
    if node.output.dtype == "int8" and len(shape) > 2 and node.input(1).shape[-1] % 4 == 0:
        needs = needs._replace(lasting=[WORD * shape[-1]] * 2)
    return _one_scale(node, needs)


def _within_limits(node: Node, rule: Rule) -> Needs:
    needs, name = rule(node), node.operator.name
    if _LACKING_TYPES.get(name) == node.output.dtype:
        return needs.failing(Effect.WRONG, f"has no kernel for {node.output.dtype} in {_LIBRARY}")
    if name in ("CONV_2D", "DEPTHWISE_CONV_2D") and not node.has_input(2):
        return needs.failing(Effect.REFUSED, f"has no bias, which {_LIBRARY} needs")
    return needs


def _limited(rules: Mapping[str, Rule]) -> dict[str, Rule]:
    names = *_LACKING_TYPES, "CONV_2D", "DEPTHWISE_CONV_2D"
    return {**rules, **{n: partial(_within_limits, rule=rules.get(n, _today)) for n in names}}


_PLAIN: dict[Rule, str] = {
    _choice: "IF",
    _concatenation: "CONCATENATION",
    _dense: "FULLY_CONNECTED",
    _lacking: _LACKING,
    _lstm: "UNIDIRECTIONAL_SEQUENCE_LSTM",
    _reduction: "MEAN SUM",
    _reshape: "RESHAPE",
    _select: "SELECT_V2",
}
_CMSIS_NN: dict[Rule, str] = {
    **{cmsis_nn.DSP_RULES[name]: name for name in ("ADD", "MUL", "SOFTMAX")},
    _cmsis_dense: "FULLY_CONNECTED",
    _convolution: "CONV_2D",
    _depthwise: "DEPTHWISE_CONV_2D",
    _pool: "AVERAGE_POOL_2D MAX_POOL_2D",
    partial(replaced, types=QUANTIZED): "SVDF",
}
PLAIN_RULES = _limited(by_name(_PLAIN))
DSP_RULES = _limited(by_name(_PLAIN | _CMSIS_NN))
