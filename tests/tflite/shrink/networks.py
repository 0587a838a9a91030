"""Small random networks of every operator that can be computed in bands."""

import math
import random

import numpy as np

from models.tflite_builder import Operator, Subgraph, build

TYPES = ("int8", "int16", "float32")
SAME, VALID = 0, 1
MOST_ELEMENTS = 12_000


def random_network(seed, scale=1):
    """Odd sizes, strides, dilation, padding, branches, several outputs and zero points."""
    chance = random.Random(seed)
    net = Net(chance, TYPES[seed % 3])
    height, width = scale * chance.randint(7, 24), scale * chance.randint(1, 9)
    if chance.random() < 0.12:
        height, width = 1, 2 * height  # a sound
    shape = [1, height, width, chance.choice([1, 3, 4, 8])]
    tensors = [net.channels_first(shape) if chance.random() < 0.1 else net.input(shape)]
    for _ in range(chance.randint(2, 8)):
        x = tensors[-1] if chance.random() < 0.8 else chance.choice(tensors)
        layer = chance.choices(*zip(*LAYERS.items(), strict=True))[0]
        small = math.prod(net.shape(x)) <= MOST_ELEMENTS // 4
        if (small or layer not in ENLARGING) and (made := layer(net, x)) is not None:
            tensors.append(made)
    tensors.append(net.convolution(tensors[-1]))
    net.graph.outputs = sorted({tensors[-1], chance.choice([tensors[-1], *tensors[1:]])})
    return build(net.graph)


def net_of(dtype="int8", shape=(1, 16, 16, 4), seed=0):
    net = Net(random.Random(seed), dtype)
    return net, net.input(list(shape))


def valid_convolution(net, x, stride=1, channels=4):
    _, *sizes, depth = net.shape(x)
    shape = [1, *((size - 3) // stride + 1 for size in sizes), channels]
    options = "Conv2DOptions", {"Padding": VALID, "StrideH": stride, "StrideW": stride}
    inputs = [x, *net.weights(x, [channels, 3, 3, depth], 0)]
    return net.apply("CONV_2D", inputs, shape, options, rescale=True)


def finished(net, *outputs, **keywords):
    net.graph.outputs = list(outputs)
    return build(net.graph, **keywords)


class Net:
    def __init__(self, chance, dtype):
        self.graph, self.chance, self.dtype = Subgraph(), chance, dtype
        self.values = np.random.RandomState(chance.getrandbits(32))

    def shape(self, x):
        return list(self.graph.tensors[x].shape)

    def quantization(self):
        if self.dtype == "float32":
            return None
        scale = self.chance.uniform(0.02, 0.05)
        return (scale, self.chance.randint(-30, 30) if self.dtype == "int8" else 0)

    def input(self, shape):
        return self.graph.input("input", shape, self.dtype, quantization=self.quantization())

    def channels_first(self, shape):
        x = self.input([shape[axis] for axis in (0, 3, 1, 2)])
        return self.apply("TRANSPOSE", [x, self.ints(0, 2, 3, 1)], shape)

    def ints(self, *values):
        return self.graph.constant("", np.array(values, np.int32))

    def apply(self, name, inputs, shape, options=None, *, rescale=False):
        scale = {"quantization": self.quantization()} if rescale else {}
        return self.graph.apply(name, inputs, "", options, shape=shape, **scale)

    def constant(self, shape):
        data = self.values.uniform(-1, 1, shape) * (1 if self.dtype == "float32" else 30)
        return self.graph.constant("", data.astype(self.dtype), quantization=self.quantization())

    def weights(self, x, shape, axis):
        channels, fan_in = shape[axis], math.prod(shape) // shape[axis]
        data, bias = self.values.uniform(-1, 1, shape), self.values.uniform(-1, 1, channels)
        if self.dtype == "float32":
            return [self.graph.constant("", each.astype("float32")) for each in (data, bias)]
        scales = self.values.uniform(0.8, 1.2, channels) / (80 * math.sqrt(fan_in))
        zeros, sums = [0] * channels, "int32" if self.dtype == "int8" else "int64"
        of_bias = scales * self.graph.tensors[x].quantization[0], zeros
        return [
            self.graph.constant(
                "",
                (127 * data).astype("int8"),
                quantization=(scales, zeros),
                quantized_dimension=axis,
            ),
            self.graph.constant("", (500 * bias).astype(sums), quantization=of_bias),
        ]

    def window(self, x, *, dilates, same_size=False):
        """The filter's size, the options, and the output's height and width."""
        chance, taps, sizes = self.chance, [], []
        padding = SAME if same_size else chance.choice([SAME, SAME, VALID])
        fields = {"Padding": padding, "FusedActivationFunction": chance.choice([0, 0, 0, 1])}
        for side, size in zip("HW", self.shape(x)[1:3], strict=True):
            count, stride = chance.choice([1, 2, 3, 3, 3, 4, 5]), chance.choice([1, 1, 1, 2, 2, 3])
            dilation = chance.choice([1, 1, 1, 2, 3]) if dilates else 1
            if size == 1 or (padding == VALID and (count - 1) * dilation >= size):
                count = dilation = 1
            stride = 1 if same_size else stride
            fields |= {f"Stride{side}": stride}
            fields |= {f"Dilation{side}Factor": dilation} if dilates else {}
            taps.append(count)
            sizes.append(-(-(size - padding * (count - 1) * dilation) // stride))
        return taps, fields, sizes

    def convolution(self, x, channels=None):
        taps, fields, sizes = self.window(x, dilates=True, same_size=channels is not None)
        channels = channels or self.chance.choice([2, 3, 4, 8, 16])
        weights = self.weights(x, [channels, *taps, self.shape(x)[3]], 0)
        options = "Conv2DOptions", fields
        return self.apply("CONV_2D", [x, *weights], [1, *sizes, channels], options, rescale=True)

    def depthwise(self, x, *, same_size=False):
        taps, fields, sizes = self.window(x, dilates=True, same_size=same_size)
        multiplier = 1 if same_size or self.shape(x)[3] > 4 else self.chance.choice([1, 2, 3])
        channels = multiplier * self.shape(x)[3]
        inputs = [x, *self.weights(x, [1, *taps, channels], 3)]
        options = "DepthwiseConv2DOptions", fields | {"DepthMultiplier": multiplier}
        return self.apply("DEPTHWISE_CONV_2D", inputs, [1, *sizes, channels], options, rescale=True)

    def pool(self, x):
        (height, width), fields, sizes = self.window(x, dilates=False)
        options = "Pool2DOptions", fields | {"FilterHeight": height, "FilterWidth": width}
        name = self.chance.choice(["MAX_POOL_2D", "AVERAGE_POOL_2D"])
        return self.apply(name, [x], [1, *sizes, self.shape(x)[3]], options)

    def pad(self, x, edges=None):
        edges = edges or [[self.chance.choice([0, 0, 1, 2, 3]) for _ in "ab"] for _ in "hwc"]
        edges = [[0, 0], *edges]
        shape = [size + sum(pair) for size, pair in zip(self.shape(x), edges, strict=True)]
        return self.apply("PAD", [x, self.ints(*edges)], shape)

    def padded_convolution(self, x):
        """As PyTorch's converters write it. Some of these pads are those of SAME."""
        taps, stride = self.chance.choice([2, 3, 5]), self.chance.choice([1, 1, 2])
        edge = [(taps - self.chance.choice([1, 1, 2])) // 2, taps // 2]
        x = self.pad(x, [edge, edge, [0, 0]])
        _, *sizes, depth = self.shape(x)
        if min(sizes) < taps:
            return x
        shape = [1, *((size - taps) // stride + 1 for size in sizes), 4]
        options = "Conv2DOptions", {"Padding": VALID, "StrideH": stride, "StrideW": stride}
        inputs = [x, *self.weights(x, [4, taps, taps, depth], 0)]
        return self.apply("CONV_2D", inputs, shape, options, rescale=True)

    def residual(self, x):
        branch = self.convolution(x, self.chance.choice([4, 8]))
        if self.chance.random() < 0.5:
            branch = self.depthwise(branch, same_size=True)
        return self.binary(self.convolution(branch, self.shape(x)[3]), x)

    def binary(self, x, other=None):
        _, _, width, depth = self.shape(x)
        if other is None:
            other = self.chance.choice([x, self.constant([depth]), self.constant([1, 1, width, 1])])
        name = self.chance.choice(["ADD", "ADD", "SUB", "MUL"])
        options = f"{name.title()}Options", {} if name == "MUL" else {"PotScaleInt16": False}
        return self.apply(
            name, self.chance.sample([x, other], 2), self.shape(x), options, rescale=True
        )

    def excitation(self, x):
        """A mean over the whole image scales each channel, so a run cannot go through it."""
        options = "ReducerOptions", {"KeepDims": True}
        mean = self.apply("MEAN", [x, self.ints(1, 2)], [1, 1, 1, self.shape(x)[3]], options)
        return self.binary(x, mean)

    def unary(self, x):
        if self.dtype != "int16" and self.chance.random() < 0.5:
            alpha = self.constant([1, 1, self.shape(x)[3]])
            return self.apply("PRELU", [x, alpha], self.shape(x), rescale=True)
        options = "LeakyReluOptions", {"Alpha": 0.5}
        return self.apply("LEAKY_RELU", [x], self.shape(x), options, rescale=True)

    def concatenation(self, x):
        other = self.depthwise(x, same_size=True)
        self.graph.tensors[other].quantization = self.graph.tensors[x].quantization
        axis, shape = self.chance.choice([1, 2, 3, -1]), self.shape(x)
        shape[axis] *= 2
        options = "ConcatenationOptions", {"Axis": axis}
        return self.apply("CONCATENATION", [x, other], shape, options)

    def channel_slice(self, x):
        *sizes, depth = self.shape(x)
        begin, shape = self.ints(0, 0, 0, depth // 2), [*sizes, depth - depth // 2]
        if self.chance.random() < 0.5:
            return self.apply("SLICE", [x, begin, self.ints(*shape)], shape)
        inputs = [x, begin, self.ints(*sizes, depth), self.ints(1, 1, 1, 1)]
        return self.apply("STRIDED_SLICE", inputs, shape, ("StridedSliceOptions", {}))

    def shuffle(self, x):
        _, height, width, depth = self.shape(x)
        if self.chance.random() < 0.5:
            return self.apply("TRANSPOSE", [x, self.ints(0, 1, 3, 2)], [1, height, depth, width])
        for shape in [height, width * depth], [1, height, depth, width]:
            x = self.apply("RESHAPE", [x, self.ints(*shape)], shape)
        return x

    def row_mean(self, x):
        axis, shape = self.chance.choice([2, 3]), self.shape(x)
        shape[axis] = 1
        options = "ReducerOptions", {"KeepDims": True}
        return self.apply("MEAN", [x, self.ints(axis)], shape, options, rescale=True)

    def resize(self, x):
        _, height, width, depth = self.shape(x)
        sizes = [height * self.chance.choice([2, 2, 3, 4]), width + self.chance.randint(0, 3)]
        kinds = ["NearestNeighbor", "Bilinear"][: 1 if self.dtype == "int16" else 2]
        kind = self.chance.choice(kinds)
        name = "RESIZE_BILINEAR" if kind == "Bilinear" else "RESIZE_NEAREST_NEIGHBOR"
        flag = self.chance.choice(["HalfPixelCenters", "HalfPixelCenters", "AlignCorners"])
        options = f"Resize{kind}Options", {flag: self.chance.random() < 0.6}
        if options[1].get("AlignCorners"):
            sizes[0] -= sizes[0] // height - 1
        return self.apply(name, [x, self.ints(*sizes)], [1, *sizes, depth], options)

    def move_depth(self, x):
        _, height, width, depth = self.shape(x)
        if self.dtype != "int16" and not depth % 4:
            options = "DepthToSpaceOptions", {"BlockSize": 2}
            return self.apply(
                "DEPTH_TO_SPACE", [x], [1, 2 * height, 2 * width, depth // 4], options
            )
        if self.dtype != "int16" and not height % 2 and not width % 2:
            options = "SpaceToDepthOptions", {"BlockSize": 2}
            return self.apply(
                "SPACE_TO_DEPTH", [x], [1, height // 2, width // 2, 4 * depth], options
            )
        return None

    def transposed_convolution(self, x):
        _, height, width, depth = self.shape(x)
        taps, stride = self.chance.choice([(2, 2), (3, 2), (4, 2), (3, 1), (5, 3)])
        padding = self.chance.choice([SAME, VALID])
        shape = [1, *(size * stride + padding * (taps - stride) for size in (height, width)), 2]
        weights, bias = self.weights(x, [2, taps, taps, depth], 0)
        output = self.graph.tensor("", shape, self.dtype, quantization=self.quantization())
        options = "TransposeConvOptions", {"Padding": padding, "StrideH": stride, "StrideW": stride}
        inputs = [self.ints(*shape), weights, x, bias]
        self.graph.operators.append(Operator("TRANSPOSE_CONV", inputs, [output], options))
        return output


ENLARGING = (Net.resize, Net.transposed_convolution, Net.concatenation, Net.pad)
LAYERS = {Net.convolution: 4, Net.depthwise: 3, Net.pool: 3, Net.residual: 3, Net.unary: 2}
LAYERS |= dict.fromkeys([*ENLARGING, Net.padded_convolution, Net.binary, Net.excitation], 1.5)
LAYERS |= dict.fromkeys([Net.channel_slice, Net.shuffle, Net.row_mean, Net.move_depth], 1)
