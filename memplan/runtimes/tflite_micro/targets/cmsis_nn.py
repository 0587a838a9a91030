"""Arm's Cortex-M cores with the kernels of CMSIS-NN.

The rules follow TFLite Micro 90b983c2 with CMSIS-NN 4ab83cc3, compiled by GCC. Its ADD, MUL,
MAXIMUM and MINIMUM read each block of elements before they write it, so they are safe in place.
"""

from __future__ import annotations

from dataclasses import dataclass

from memplan.runtimes.tflite_micro.kernels.reference import REFERENCE_RULES
from memplan.runtimes.tflite_micro.kernels.rule import Needs, Node, Rule, by_name, elements
from memplan.runtimes.tflite_micro.sizes import rounded
from memplan.runtimes.tflite_micro.target import Target
from memplan.runtimes.tflite_micro.targets.convolution import Convolution, convolution_of

_WORD = 4
_QUANTIZED = ("int8", "int16")
_CHANNELS_PER_BLOCK = 124  # of a depthwise convolution with Helium
_MOST_DIMENSIONS = 4
_TOO_MANY_DIMENSIONS = f"has more than the {_MOST_DIMENSIONS} dimensions that CMSIS-NN handles"


@dataclass(frozen=True)
class _Build:
    """The kernels whose needs depend on how the library was compiled."""

    helium: bool
    # With Helium, dense layers need the sum of each row of their weights. A build for speed
    # computes the sums once and keeps them; any other computes them in scratch on each run.
    keeps_sums: bool = False

    def rules(self) -> dict[str, Rule]:
        rules: dict[Rule, str] = {
            _add: "ADD",
            self.average_pool: "AVERAGE_POOL_2D",
            self.batch_matmul: "BATCH_MATMUL",
            self.convolution: "CONV_2D",
            self.depthwise: "DEPTHWISE_CONV_2D",
            self.fully_connected: "FULLY_CONNECTED",
            _extremum: "MAXIMUM MINIMUM",
            _max_pool: "MAX_POOL_2D",
            _replaced: "MUL",
            _pad: "PAD PADV2",
            _softmax: "SOFTMAX",
            self.svdf: "SVDF",
            _transpose: "TRANSPOSE",
            self.transpose_conv: "TRANSPOSE_CONV",
            _lstm: "UNIDIRECTIONAL_SEQUENCE_LSTM",
        }
        return by_name(rules)

    def convolution(self, node: Node) -> Needs:
        needs = _windowed(node)
        if needs.reference:
            return needs
        shape = convolution_of(node)
        if shape.grouped and not node.input(0).dtype == node.input(1).dtype == "int8":
            needs = needs._replace(misbehaviour="has groups, which CMSIS-NN handles only in int8")
        if node.input(0).dtype == "int16":
            columns = 4 * rounded(shape.window, 8) if self.helium else 2 * shape.window
            return needs._replace(scratch=_unless_empty(2 * columns))
        if shape.taps == 1 and not (shape.dilated or shape.grouped):
            return needs
        if self.helium and (one_row := _one_row(shape, needs)):
            return one_row
        return needs._replace(scratch=_unless_empty(self._columns(shape.window)))

    def _columns(self, window: int) -> int:
        """The bytes into which an int8 convolution copies the windows that it works on."""
        return 4 * rounded(window, 16 if self.helium else 4)

    def depthwise(self, node: Node) -> Needs:
        needs = _windowed(node)
        if node.input(0).dtype != "int8":
            return needs
        size = self._depthwise_scratch(convolution_of(node), node.input(1).dtype == "int4")
        return needs._replace(scratch=_unless_empty(size))

    def _depthwise_scratch(self, shape: Convolution, int4: bool) -> int:
        if self.helium and not int4 and shape.input_channels == 1 < shape.output_channels:
            # This runs as a plain convolution, on a transposed copy of the filter. The runtime
            # leaves the stride unset when it asks for the size, so a single row counts as many.
            copies = 0 if shape.taps == 1 and not shape.dilated else self._columns(shape.taps)
            return copies + shape.taps * shape.output_channels
        if shape.input_channels != shape.output_channels or shape.batch != 1 or shape.dilated:
            return 0
        if self.helium:
            return 4 * _CHANNELS_PER_BLOCK * shape.taps
        return 0 if shape.is_3x3 and not int4 else 2 * shape.window

    def transpose_conv(self, node: Node) -> Needs:
        needs = _replaced(node, state=76, types=("int8",))
        if needs.reference:
            return needs
        filters, height, width, channels = node.input(1).shape
        stride_h, stride_w = node.option("stride_h"), node.option("stride_w")
        if max(stride_h, stride_w) <= 2 and channels > 16:
            # This runs as a plain convolution, on a reversed copy of the filter.
            window = height * width * channels
            return needs._replace(scratch=[self._columns(window), filters * window])
        # Otherwise it sums into a few rows of the output. The library sizes both of their
        # dimensions by the vertical stride.
        row = (node.input(2).shape[2] - 1) * stride_w + max(width, stride_h)
        if stride_w > max(width, stride_h):
            needs = needs._replace(misbehaviour="overruns its scratch in CMSIS-NN at these strides")
        return needs._replace(scratch=[_WORD * row * max(height, stride_h) * filters, 0])

    def fully_connected(self, node: Node) -> Needs:
        needs = _replaced(node, state=72)._replace(scratch=())
        data, weights, output = node.input(0), node.input(1), node.output
        per_channel = weights.channels > 1
        if data.dtype == "int16" and per_channel:
            return needs._replace(
                refusal="has int16 inputs and a scale for each channel, which CMSIS-NN refuses"
            )
        if not data.dtype == weights.dtype == "int8":
            return needs
        units = output.shape[-1]
        if len(output.shape) > 2 and weights.shape[-1] % 4 == 0:
            # This runs as a 1x1 convolution, which needs a multiplier and a shift for each unit.
            return needs if per_channel else needs._replace(scratch=[2 * _WORD * units])
        constant = all(tensor.stored_bytes for tensor in node.inputs(1, 2))
        return self._with_sums(needs, units, keep=self.keeps_sums and constant)

    def batch_matmul(self, node: Node) -> Needs:
        needs = _replaced(node, state=36)
        if max(len(operand.shape) for operand in node.inputs()) > _MOST_DIMENSIONS:
            return needs._replace(refusal=_TOO_MANY_DIMENSIONS)
        if node.input(0).dtype != "int8":
            return needs
        return self._with_sums(needs, node.output.shape[-1], keep=False)

    def svdf(self, node: Node) -> Needs:
        needs = _replaced(node, state=40 if self.keeps_sums else 44)
        if needs.reference:
            return needs
        return self._with_sums(needs, node.input(1).shape[0], keep=self.keeps_sums)

    def _with_sums(self, needs: Needs, rows: int, keep: bool) -> Needs:
        sums = _unless_empty(_WORD * rows if self.helium else 0)
        if keep:
            return needs._replace(lasting=[*needs.lasting, *sums])
        return needs._replace(scratch=[*needs.scratch, *sums])

    def average_pool(self, node: Node) -> Needs:
        needs = _replaced(node, state=36)._replace(borrowed=node.at("i0 o0 i0 o0"))
        if needs.reference or self.helium:
            return needs
        return needs._replace(scratch=_unless_empty(_WORD * node.input(0).shape[3]))


def _replaced(node: Node, state: int = 0, types: tuple[str, ...] = _QUANTIZED) -> Needs:
    """The reference kernel's needs, for a kernel that does its own arithmetic on these types."""
    needs = REFERENCE_RULES[node.operator.name](node)
    return needs._replace(
        state=[state] if state else needs.state, reference=node.output.dtype not in types
    )


def _unless_empty(size: int) -> list[int]:
    return [size] if size > 0 else []


def _too_many_dimensions(needs: Needs) -> Needs:
    return needs._replace(misbehaviour=_TOO_MANY_DIMENSIONS)


def _windowed(node: Node) -> Needs:
    """What plain and depthwise convolutions share. Only quantized ones keep multipliers."""
    needs = _replaced(node, state=60)
    return needs._replace(lasting=() if needs.reference else needs.lasting, scratch=())


def _one_row(shape: Convolution, needs: Needs) -> Needs | None:
    """The needs of Helium's kernel for an input of one row, or `None` if that kernel is not used.

    It reads the row where it lies, and copies only the windows that hang over its two ends.
    """
    height, width = shape.height, shape.width
    aligned = width.stride * shape.input_channels % 4 == 0
    if not (height.input == height.filter == width.dilation == 1 and aligned) or shape.grouped:
        return None
    overhang = (width.output - 1) * width.stride + width.filter - width.input
    before, after = width.padding, width.padding + overhang % 2
    if rounded(before, width.stride) + rounded(after, width.stride) > width.output * width.stride:
        return None
    # It takes the first window that hangs over the end to do so by exactly one element.
    right = after in (0, 1) or width.stride == 1 or (after == before and after % width.stride == 1)
    if overhang < 0 or not right:
        needs = needs._replace(misbehaviour="has one row and a stride that CMSIS-NN gets wrong")
    return needs._replace(scratch=_unless_empty((width.filter + before) * shape.input_channels))


def _add(node: Node) -> Needs:
    return _replaced(node, state=60)


def _max_pool(node: Node) -> Needs:
    return _replaced(node, state=36)


def _softmax(node: Node) -> Needs:
    return _replaced(node, state=64)


def _extremum(node: Node) -> Needs:
    needs = _replaced(node, types=("int8",))
    if len(node.output.shape) > _MOST_DIMENSIONS:
        return _too_many_dimensions(needs)
    if needs.reference:
        return needs
    # The kernel steps through some broadcast inputs wrongly, and reads the bytes that follow them.
    counts = (1, elements(node.output))
    return needs._replace(shares_bytes=all(elements(each) in counts for each in node.inputs()))


def _pad(node: Node) -> Needs:
    needs = _replaced(node, types=("int8",))
    beyond = any(size > 1 for size in node.output.shape[:-_MOST_DIMENSIONS])
    return _too_many_dimensions(needs) if beyond and not needs.reference else needs


def _transpose(node: Node) -> Needs:
    needs = _replaced(node, types=("int8",))
    beyond = len(node.output.shape) > _MOST_DIMENSIONS
    return _too_many_dimensions(needs) if beyond and not needs.reference else needs


def _lstm(node: Node) -> Needs:
    needs = _replaced(node, state=912)
    if not all(tensor.stored_bytes for tensor in node.inputs(*range(1, 16))):
        return needs._replace(refusal="has weights that are not constants, which CMSIS-NN refuses")
    if needs.reference:
        return needs
    # It keeps the sums of the rows of all eight weight matrices.
    sums = node.input(18).shape[1] * (4 if node.output.dtype == "int8" else 8)
    return needs._replace(lasting=[*needs.lasting, *[sums] * 8], scratch=needs.scratch[:3])


_BUILDS = {
    "cortex-m4 cortex-m7 cortex-m33": ("the DSP instructions", _Build(helium=False)),
    "cortex-m55 cortex-m85": ("Helium", _Build(helium=True)),
    "cortex-m55-speed cortex-m85-speed": (
        "Helium, built with KERNELS_OPTIMIZED_FOR_SPEED",
        _Build(helium=True, keeps_sums=True),
    ),
}
TARGETS = tuple(
    Target(name, f"CMSIS-NN with {extension}", build.rules())
    for names, (extension, build) in _BUILDS.items()
    for name in names.split()
)
