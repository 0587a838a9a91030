"""Arm's Cortex-M cores with the kernels of CMSIS-NN.

The rules follow TFLite Micro 90b983c2 with CMSIS-NN 4ab83cc3, compiled by GCC. Its ADD, MUL,
MAXIMUM and MINIMUM read each block of elements before they write it, so they are safe in place.
"""

from __future__ import annotations

from dataclasses import dataclass
from functools import partial

from memplan.tflite.targets import cmsis_nn_convolutions as convolutions
from memplan.tflite.targets.kernels.rule import Effect, Needs, Node, Rule, by_name, elements
from memplan.tflite.targets.replacement import INT8, QUANTIZED, WORD, replaced, unless_empty

_MOST_DIMENSIONS = 4
_TOO_MANY_DIMENSIONS = f"has more than the {_MOST_DIMENSIONS} dimensions that CMSIS-NN handles"


@dataclass(frozen=True)
class _Kernels:
    """The kernels whose needs depend on how the library was compiled."""

    helium: bool
    # With Helium, dense layers need the sum of each row of their weights. A build for speed
    # computes the sums once and keeps them; any other computes them in scratch on each run.
    keeps_sums: bool = False
    asserts: bool = True  # whether it is built without NDEBUG

    def rules(self) -> dict[str, Rule]:
        rules: dict[Rule, str] = {
            partial(replaced, types=QUANTIZED, state=60): "ADD",
            self.average_pool: "AVERAGE_POOL_2D",
            self.batch_matmul: "BATCH_MATMUL",
            partial(convolutions.plain, helium=self.helium): "CONV_2D",
            partial(convolutions.depthwise, helium=self.helium): "DEPTHWISE_CONV_2D",
            self.fully_connected: "FULLY_CONNECTED",
            _extremum: "MAXIMUM MINIMUM",
            partial(replaced, types=QUANTIZED, state=36): "MAX_POOL_2D",
            partial(replaced, types=QUANTIZED): "MUL",
            _pad: "PAD PADV2",
            partial(replaced, types=QUANTIZED, state=64): "SOFTMAX",
            self.svdf: "SVDF",
            _transpose: "TRANSPOSE",
            partial(convolutions.transposed, helium=self.helium): "TRANSPOSE_CONV",
            _lstm: "UNIDIRECTIONAL_SEQUENCE_LSTM",
        }
        return by_name(rules)

    def fully_connected(self, node: Node) -> Needs:
        needs = replaced(node, QUANTIZED, state=72)._replace(scratch=())
        data, weights, output = node.input(0), node.input(1), node.output
        per_channel = weights.channels > 1
        if data.dtype == "int16" and per_channel:
            return needs.failing(
                Effect.REFUSED,
                "has int16 inputs and a scale for each channel, which CMSIS-NN refuses",
            )
        if not data.dtype == weights.dtype == "int8":
            return needs
        units = output.shape[-1]
        if len(output.shape) > 2 and weights.shape[-1] % 4 == 0:
            # This runs as a 1x1 convolution, which needs a multiplier and a shift for each unit.
            if per_channel:
                return needs
            return needs._replace(scratch=[2 * WORD * units], earlier_requests=4 * self.asserts)
        constant = all(tensor.stored_bytes for tensor in node.inputs(1, 2))
        return self._with_sums(needs, units, keep=self.keeps_sums and constant)

    def batch_matmul(self, node: Node) -> Needs:
        needs = replaced(node, QUANTIZED, state=36)
        if max(len(operand.shape) for operand in node.inputs()) > _MOST_DIMENSIONS:
            return needs.failing(Effect.REFUSED, _TOO_MANY_DIMENSIONS)
        if node.input(0).dtype != "int8":
            return needs
        return self._with_sums(needs, node.output.shape[-1], keep=False)

    def svdf(self, node: Node) -> Needs:
        needs = replaced(node, QUANTIZED, state=40 if self.keeps_sums else 44)
        if needs.reference:
            return needs
        return self._with_sums(needs, node.input(1).shape[0], keep=self.keeps_sums)

    def _with_sums(self, needs: Needs, rows: int, keep: bool) -> Needs:
        sums = unless_empty(WORD * rows if self.helium else 0)
        if keep:
            return needs._replace(lasting=[*needs.lasting, *sums])
        return needs._replace(scratch=[*needs.scratch, *sums])

    def average_pool(self, node: Node) -> Needs:
        needs = replaced(node, QUANTIZED, state=36)._replace(borrowed=node.at("i0 o0 i0 o0"))
        if needs.reference or self.helium:
            return needs
        return needs._replace(scratch=unless_empty(WORD * node.input(0).shape[3]))


def _extremum(node: Node) -> Needs:
    needs = replaced(node, INT8)
    if len(node.output.shape) > _MOST_DIMENSIONS:
        return needs.failing(Effect.WRONG, _TOO_MANY_DIMENSIONS)
    if needs.reference:
        return needs
    # The kernel steps through some broadcast inputs wrongly, and reads the bytes that follow them.
    counts = (1, elements(node.output))
    needs = needs._replace(shares_bytes=all(elements(each) in counts for each in node.inputs()))
    *_, rows, columns, _ = (1, 1, 1, *node.output.shape)
    if min(rows, columns) > 1 and any(each.shape[-3:] == (rows, 1, 1) for each in node.inputs()):
        return needs.failing(Effect.WRONG, "has one value for each row, which CMSIS-NN gets wrong")
    return needs


def _pad(node: Node) -> Needs:
    needs = replaced(node, INT8)
    if needs.reference or all(size == 1 for size in node.output.shape[:-_MOST_DIMENSIONS]):
        return needs
    return needs.failing(Effect.WRONG, _TOO_MANY_DIMENSIONS)


def _transpose(node: Node) -> Needs:
    needs = replaced(node, INT8)
    if needs.reference or len(node.output.shape) <= _MOST_DIMENSIONS:
        return needs
    return needs.failing(Effect.WRONG, _TOO_MANY_DIMENSIONS)


def _lstm(node: Node) -> Needs:
    needs = replaced(node, QUANTIZED, state=912)
    if not all(tensor.stored_bytes for tensor in node.inputs(*range(1, 16))):
        return needs.failing(
            Effect.REFUSED, "has weights that are not constants, which CMSIS-NN refuses"
        )
    if needs.reference:
        return needs
    # It keeps the sums of the rows of all eight weight matrices.
    sums = node.input(18).shape[1] * (4 if node.output.dtype == "int8" else 8)
    return needs._replace(lasting=[*needs.lasting, *[sums] * 8], scratch=needs.scratch[:3])


DSP_RULES = _Kernels(helium=False).rules()
DSP_RULES_FOR_SIZE = _Kernels(helium=False, asserts=False).rules()
HELIUM_RULES = _Kernels(helium=True).rules()
HELIUM_RULES_FOR_SIZE = _Kernels(helium=True, asserts=False).rules()
HELIUM_RULES_FOR_SPEED = _Kernels(helium=True, keeps_sums=True).rules()
