"""The dimensions of a convolution, from which the vendors' kernels size their scratch."""

from __future__ import annotations

from typing import NamedTuple

from memplan.tflite.targets.kernels.rule import Node

CHANNELS_PER_BLOCK = 124  # of a depthwise convolution with Helium
_SAME_PADDING = 0


class Axis(NamedTuple):
    """How a filter slides along the height or the width."""

    input: int
    filter: int
    output: int
    stride: int
    dilation: int
    padding: int  # before the first element; after the last there may be one more

    @property
    def overhang(self) -> int:
        """The padding at both ends, with no dilation; negative if the last window stops short."""
        return (self.output - 1) * self.stride + self.filter - self.input

    @property
    def trailing(self) -> int:
        """The padding after the last element."""
        return max(self.overhang - self.padding, 0)

    @property
    def covered(self) -> int:
        """The input's length with the padding at both ends."""
        return self.padding + self.input + self.trailing


class Convolution(NamedTuple):
    batch: int
    height: Axis
    width: Axis
    input_channels: int
    output_channels: int
    depth: int  # the input channels that one filter of a CONV_2D reads

    @property
    def grouped(self) -> bool:
        return self.depth != self.input_channels

    @property
    def groups(self) -> int:
        return self.input_channels // self.depth

    @property
    def pixels(self) -> int:
        """The number of positions in one image of the output."""
        return self.height.output * self.width.output

    @property
    def input_pixels(self) -> int:
        return self.height.input * self.width.input

    @property
    def taps(self) -> int:
        """The number of positions in the filter."""
        return self.height.filter * self.width.filter

    @property
    def window(self) -> int:
        """The number of input elements under the filter, through all channels."""
        return self.taps * self.input_channels

    @property
    def dilated(self) -> bool:
        return (self.height.dilation, self.width.dilation) != (1, 1)

    @property
    def padded(self) -> bool:
        return (self.height.padding, self.width.padding) != (0, 0)

    @property
    def overhangs(self) -> bool:
        """Whether there is padding on any side, also if it is only after the input."""
        return any(axis.covered > axis.input for axis in (self.height, self.width))

    @property
    def is_one_row(self) -> bool:
        """Whether Helium's kernel for an input of one row takes this convolution."""
        aligned = self.width.stride * self.input_channels % 4 == 0
        one_row = self.height.input == self.height.filter == self.width.dilation == 1
        return one_row and aligned and not self.grouped

    @property
    def multiplies_by_four(self) -> bool:
        """Whether CMSIS-NN's general depthwise kernel can make four channels at a time."""
        multiplier = self.output_channels // self.input_channels
        return multiplier % 4 == 0 and self.batch == 1 and not self.dilated

    @property
    def is_3x3(self) -> bool:
        return self.height.filter == self.width.filter == 3


def convolution_of(node: Node) -> Convolution:
    """The dimensions of a CONV_2D or a DEPTHWISE_CONV_2D."""
    return _sliding(node, node.input(1).shape)


def pool_of(node: Node) -> Convolution:
    """The dimensions of a pool, as those of a depthwise convolution with the same window."""
    height, width = node.option("filter_height"), node.option("filter_width")
    return _sliding(node, (1, height, width, node.output.shape[3]))


def _sliding(node: Node, weights: tuple[int, ...]) -> Convolution:
    data, output = node.input(0).shape, node.output.shape

    def axis(index: int, letter: str) -> Axis:
        stride = node.option(f"stride_{letter}")
        dilation = node.option(f"dilation_{letter}_factor", 1)
        padding = padding_of(node, data[index], (weights[index] - 1) * dilation + 1, stride)
        return Axis(data[index], weights[index], output[index], stride, dilation, padding)

    return Convolution(data[0], axis(1, "h"), axis(2, "w"), data[3], output[3], weights[3])


def padding_of(node: Node, length: int, span: int, stride: int) -> int:
    """The padding before an axis of this length, for a filter that spans so many elements."""
    if node.option("padding") != _SAME_PADDING:
        return 0
    last_start = (length - 1) // stride * stride
    return max(last_start + span - length, 0) // 2
