"""Convolutions and fully connected layers."""

from __future__ import annotations

import math
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, replace
from functools import cache
from typing import Any

import numpy as np
from numpy.typing import NDArray

from memplan.tflite.compile.fixed_point import Rescale
from memplan.tflite.compile.layers import Kernel, Parameters, Spans, Value
from memplan.tflite.compile.operation import Operation, lowers, require, scale, scales
from memplan.tflite.compile.operators.movement import join
from memplan.tflite.rows import zero_point
from memplan.tflite.targets.convolution import Axis, Convolution
from memplan.tflite.targets.instructions import Core, kernel_instructions
from memplan.tflite.targets.loops import matrix_product
from memplan.tflite.windows import SlidingWindow, windows

_LARGEST_FOR_CMSIS = 2**15 - 1  # its kernels keep some sizes in 16 bits
_ADAPTER = 80  # the instructions that fill in its structs
_AXIS = {"size": "input", "taps": "filter", "outputs": "output"}
_HELIUM_CHANNEL_BLOCK = 124  # the channels that its depthwise kernel gathers at a time


@dataclass(frozen=True)
class Image:
    """The geometry of a convolution or a pool."""

    source: Value
    y: SlidingWindow
    x: SlidingWindow
    dilation: tuple[int, int]
    channels: int
    out_channels: int
    batches: int

    @classmethod
    def of(cls, operation: Operation) -> Image:
        """A convolution takes over a PAD before it. An image of one row is stood on its end."""
        given, output = operation.input(0, "int8"), operation.output(0, "int8")
        found = windows(operation.record, operation.lowered.model.tensors)
        require(found, "whose shapes disagree")
        assert found
        source, (y, x) = operation.value(), found
        pad = operation.lowered.padded.get(operation.record.inputs[0])
        if pad and "CONV" in operation.name and pad[1][0] == pad[1][3] == [0, 0]:
            folded = [
                each._replace(size=each.size - before - after, added=(before, after))
                for each, (before, after) in zip(found, pad[1][1:3], strict=True)
            ]
            if all(not each.same and max(each.padding) < each.extent for each in folded):
                source, (y, x) = pad[0], folded
        dilation = (
            operation.option("dilation_h_factor", 1),
            operation.option("dilation_w_factor", 1),
        )
        if y.size == y.extent == 1:
            y, x, dilation = x, y._replace(stride=1), (dilation[1], 1)
        return cls(source, y, x, dilation, given.shape[3], output.shape[3], given.shape[0])

    @property
    def taps(self) -> tuple[int, int]:
        (y, x), (down, across) = (self.y, self.x), self.dilation
        return (y.extent - 1) // down + 1, (x.extent - 1) // across + 1

    @property
    def suits_cmsis(self) -> bool:
        sizes = (*self.y[:3], *self.x[:3], math.prod(self.taps) * self.channels, self.out_channels)
        return max(sizes) <= _LARGEST_FOR_CMSIS

    @property
    def parameters(self) -> dict[str, Any]:
        axes = {
            name: {"size": each.size, "outputs": each.outputs, "taps": taps}
            | {"stride": each.stride, "dilation": dilation, "padding": each.padding[0]}
            for name, each, taps, dilation in zip(
                "yx", (self.y, self.x), self.taps, self.dilation, strict=True
            )
        }
        return axes | {"channels": self.channels}

    @property
    def spans(self) -> tuple[list[Spans], Spans]:
        starts, stops = self.y.reads
        row = self.x.size * self.channels
        writes = Spans.sliding(self.y.outputs, self.x.outputs * self.out_channels)
        return [Spans(starts * row, stops * row)], writes

    def instructions(self, function: str, core: Core) -> Callable[[int], float]:
        """Estimate a call of CMSIS-NN. Each gets a share of what the padded rows save."""
        y, x = (
            Axis(**{_AXIS.get(key, key): n for key, n in self.parameters[a].items()}) for a in "yx"
        )
        whole = Convolution(1, y, x, self.channels, self.out_channels, self.channels)

        def inside(rows: int) -> float:
            band = y._replace(input=(rows - 1) * y.stride + self.y.extent, output=rows, padding=0)
            return kernel_instructions(function, core, whole._replace(height=band))

        share = kernel_instructions(function, core, whole) / inside(y.output)
        return cache(lambda rows: _ADAPTER + share * inside(rows))

    def add(self, operation: Operation, kernels: Sequence[Kernel]) -> None:
        """Add the layer. Each image of a batch gets a layer of its own."""
        if self.batches == 1:
            operation.add([self.source], *kernels)
            return
        images = []
        for batch in range(self.batches):
            start = self.source.size // self.batches * batch
            moved = [
                replace(each, reads=[Spans(*(end + start for end in each.reads[0]))])
                for each in kernels
            ]
            image = Value(f"{operation.output().id}[{batch}]", int(kernels[0].writes.stops[-1]))
            images.append(operation.add([self.source], *moved, to=image))
        join(operation, images, [(each.size,) for each in images], 0, 1)


@lowers("CONV_2D", "DEPTHWISE_CONV_2D")
def _convolution(operation: Operation) -> None:
    image, weights = Image.of(operation), operation.constant(1, "int8")
    common = image.parameters | _requantisation(operation, image.out_channels)
    kernels: list[Kernel] = []
    if operation.name == "DEPTHWISE_CONV_2D":
        whole = weights.shape[::3] == (1, image.out_channels)
        require(whole and not image.out_channels % image.channels, "whose shapes disagree")
        kernels += _depthwise(operation, image, common | {"weights": weights})
        weights = weights.transpose(3, 1, 2, 0)  # with one input channel, the two kinds agree
    if operation.name == "CONV_2D" or image.channels == 1:
        groups, rest = divmod(image.channels, weights.shape[3])
        whole = len(weights) == image.out_channels and not image.out_channels % groups
        require(whole and not rest, "whose shapes disagree")
        kernels += _dense(operation, image, common | {"weights": weights, "groups": groups})
    image.add(operation, kernels)


def _dense(operation: Operation, image: Image, parameters: Parameters) -> Iterator[Kernel]:
    width, outputs, taps = image.x.outputs, image.out_channels, math.prod(image.taps)
    depth = image.channels // parameters["groups"]
    plain = parameters["groups"] == 1 and image.dilation[1] == 1
    lines = image.taps[0] if plain else taps
    length = taps * depth // lines
    line = 18 + 8.2 * length
    if operation.cmsis:  # then `two_dots` takes four bytes at a time
        line = 18 + 16 * (length >= 4) + 15 * (length // 4) + 9.5 * (length % 4)
    pixel = 130 + -(-outputs // 2) * (150 + lines * line)
    yield _kernel("convolve", image, parameters, lambda rows: 60 + rows * width * pixel)
    if not operation.cmsis or not image.suits_cmsis or parameters["groups"] > 1:
        return
    if taps == 1 and not any(image.y.padding + image.x.padding):
        strided = image.y.stride > 1 or image.x.stride > 1
        yield _cmsis("convolve_1x1_s8" + ("" if strided else "_fast"), operation, image, parameters)
        return
    unit = 16 if operation.cmsis is Core.HELIUM else 4
    general = _cmsis(
        "convolve_s8", operation, image, parameters, 4 * -(-taps * depth // unit) * unit
    )
    yield general
    if image.x.size == image.x.extent and not any(image.x.padding) and image.dilation == (1, 1):
        yield _along_sequence(operation.cmsis, image, general)


def _along_sequence(core: Core, image: Image, general: Kernel) -> Kernel:
    """A filter as wide as its image reads one run of bytes, which needs no copy unless padded."""
    starts, stops = image.y.reads
    padded = float(np.mean(stops - starts < image.y.extent))
    depth = math.prod(image.taps) * image.channels

    @cache
    def instructions(rows: int) -> float:
        shape = matrix_product(rows, depth, image.out_channels)
        inside = kernel_instructions("arm_convolve_1x1_s8_fast", core, shape)
        return (1 - padded) * inside + padded * rows * general.instructions(1)

    if padded:
        return replace(general, function="cmsis_padded_sequence", instructions=instructions)
    return replace(general, function="cmsis_sequence", instructions=instructions, scratch=0)


def _depthwise(operation: Operation, image: Image, parameters: Parameters) -> Iterator[Kernel]:
    width, outputs, taps = image.x.outputs, image.out_channels, math.prod(image.taps)
    same = outputs == image.channels
    fours = outputs // 4 if same else 0
    lines = image.taps[0] if image.taps[1] > 1 else 1
    pixel = 130 + fours * (175 + 10 * lines + 25 * taps)
    pixel += (outputs - 4 * fours) * (55 + 14 * lines + 8 * taps)
    yield _kernel("depthwise", image, parameters, lambda rows: 60 + rows * width * pixel)
    if not operation.cmsis or not image.suits_cmsis:
        return
    if operation.cmsis is Core.HELIUM and 4 * fours == outputs:
        vectors = 130 + fours * (35 + 8 * lines + 8 * taps)
        yield _kernel(
            "cmsis_helium_depthwise", image, parameters, lambda n: 60 + n * width * vectors
        )
    if not same or image.dilation != (1, 1):
        yield _cmsis("depthwise_conv_s8", operation, image, parameters)
        return
    if image.taps == (3, 3) and max(image.x.padding) <= 1:
        yield _cmsis("depthwise_conv_3x3_s8", operation, image, parameters)
    scratch = taps * (4 * _HELIUM_CHANNEL_BLOCK if operation.cmsis is Core.HELIUM else 2 * outputs)
    yield _cmsis("depthwise_conv_s8_opt", operation, image, parameters, scratch)


def _kernel(
    function: str,
    image: Image,
    parameters: Parameters,
    instructions: Callable[[int], float],
    scratch: int = 0,
) -> Kernel:
    return Kernel(function, "convolution", parameters, *image.spans, instructions, scratch)


def _cmsis(
    name: str, operation: Operation, image: Image, parameters: Parameters, scratch: int = 0
) -> Kernel:
    assert operation.cmsis
    instructions = image.instructions(f"arm_{name}", operation.cmsis)
    return _kernel(f"cmsis_{name}", image, parameters, instructions, scratch)


def _requantisation(operation: Operation, count: int) -> dict[str, Any]:
    source, weights, output = operation.input(), operation.input(1), operation.output()
    factors = float(scale(source)) * scales(weights).astype(float) / float(scale(output))
    if operation.name == "FULLY_CONNECTED" and weights.channels == 1:
        factors = np.array([float(scale(source) * scales(weights)[0]) / float(scale(output))])
    rescales = np.broadcast_to(np.array([Rescale.of(x) for x in factors], np.int32), (count, 2))
    sums = {"count": count, "bias": operation.bias(2, count), "zero": zero_point(output)}
    sums |= {"multipliers": rescales[:, 0], "shifts": rescales[:, 1]}
    return {"offset": -zero_point(source), "sums": sums | operation.limits()}


def folded_bias(bias: NDArray[Any], weights: NDArray[Any], offset: int) -> NDArray[np.int32]:
    """Return the bias with which a matrix product need not add the offset to its inputs."""
    return np.asarray(bias + offset * weights.sum(axis=1, dtype=np.int64)).astype(np.int32)


@lowers("FULLY_CONNECTED")
def _fully_connected(operation: Operation) -> None:
    source, weights = operation.input(0, "int8"), operation.constant(1, "int8")
    require(not zero_point(operation.input(1)), "whose weights have a zero point")
    require(not operation.option("weights_format"), "with shuffled weights")
    count, depth = weights.shape
    batches = math.prod(source.shape) // depth
    found = _requantisation(operation, count)
    sums = found["sums"] | {"bias": folded_bias(found["sums"]["bias"], weights, found["offset"])}
    if shared := operation.input(1).channels == 1:
        sums |= {key: sums[key][:1] for key in ("multipliers", "shifts")} | {"shared": 1}
    parameters = {"depth": depth, "weights": weights, "sums": sums}
    reads, writes = [Spans.sliding(batches, depth)], Spans.sliding(batches, count)

    each_row = count * (38 + operation.dot_instructions(depth))
    kernels = [Kernel("dense", "dense", parameters, reads, writes, lambda n: 40 + n * each_row)]
    if (core := operation.cmsis) and depth <= _LARGEST_FOR_CMSIS:
        name = "fully_connected" + ("_s8" if shared else "_per_channel_s8")

        def instructions(rows: int) -> float:
            return kernel_instructions(f"arm_{name}", core, matrix_product(rows, depth, count))

        kernels.append(
            Kernel(f"cmsis_{name}", "dense", parameters, reads, writes, cache(instructions))
        )
    # Taken in parts, a flattened image never has to exist whole.
    parts = max(n for n in range(1, 65) if not depth % n)
    if batches == 1 and depth > 8 * count and parts > 1:
        part = depth // parts
        kernels.append(
            Kernel(
                "dense_in_parts",
                "dense",
                parameters | {"part": part},
                [Spans.sliding(parts, part)],
                Spans.sliding(parts, 0, count),
                lambda rows: (
                    40 + count * (16 + operation.dot_instructions(rows * part) + 45 * rows / parts)
                ),
                scratch=4 * count,
                accumulates=True,
            )
        )
    operation.add([operation.value()], *kernels)
