"""Seeded random int8 networks, which together hold every operator that can be compiled."""

import math
import random

import numpy as np

from models.tflite_builder import Operator, Subgraph, build
from tests.tflite.shrink.networks import ENLARGING, LAYERS, VALID, Net

FIXED_OUTPUTS = {
    "LOGISTIC": (1 / 256, -128),
    "TANH": (1 / 128, 0),
    "SOFTMAX": (1 / 256, -128),
    "LOG_SOFTMAX": (1 / 16, 127),
}


def random_network(seed, length=12):
    """Each seed starts at another place in the list of layers, so that a few seeds cover them."""
    chance = random.Random(seed)
    net = QuantisedNet(chance, "int8")
    shape = [1, chance.randint(7, 20), chance.randint(1, 9), chance.choice([1, 3, 4, 8])]
    if seed % 5 == 4:
        shape[1:3] = 1, 2 * shape[1]  # a sound
    tensors = [net.converted_input(shape, EDGE_TYPES[seed % len(EDGE_TYPES)])]
    for place in range(length):
        x = tensors[-1] if place % 4 else tensors[0]  # long chains end in constant tensors
        layer = OWN[(seed * length + place) // 2 % len(OWN)] if place % 2 else chance.choice(COMMON)
        small = math.prod(net.shape(x)) <= 2000
        if (small or layer not in ENLARGING) and (made := layer(net, x)) is not None:
            tensors.append(made)
    read = {index for operator in net.graph.operators for index in operator.inputs}
    ends = [x for x in dict.fromkeys(tensors[::-1]) if x not in read] or tensors[-1:]
    net.graph.outputs = [*ends, net.converted_output(ends[-1], seed)]
    return build(net.graph, *net.starts)


class QuantisedNet(Net):
    starts = ()  # the subgraph that gives the variables their first values

    def apply(self, name, inputs, shape, options=None, *, rescale=False):
        return super().apply(name, inputs, list(shape), options, rescale=rescale)

    def binary(self, x, other=None):
        return super().binary(x, self.constant(self.shape(x)[2:]) if other is None else other)

    def scaled(self, name, inputs, quantization, options=None, **changes):
        return self.graph.apply(name, inputs, "", options, quantization=quantization, **changes)

    def converted_input(self, shape, dtype):
        given = {"float32": None, "uint8": (0.03, 120), "int16": (0.0001, 0)}.get(dtype)
        if dtype == "int8":
            return self.input(shape)
        x = self.graph.input("input", shape, dtype, quantization=given)
        return self.scaled("QUANTIZE", [x], (0.011, 3), dtype="int8")

    def converted_output(self, x, seed):
        dtype = (*EDGE_TYPES, "int32")[seed % 5]
        if dtype == "float32":
            x = self.scaled("DEQUANTIZE", [x], None, dtype=dtype)
            return self.graph.apply("LOG_SOFTMAX", [x])
        if dtype == "int16":
            options = "SoftmaxOptions", {"Beta": 1.0}
            return self.scaled("SOFTMAX", [x], (1 / 65536, -32768), options, dtype=dtype)
        return self.scaled("QUANTIZE", [x], (0.03, 100 * (dtype == "uint8")), dtype=dtype)

    def curves(self, x):
        x = self.convolution(x, 5)
        for name in self.chance.sample(list(FIXED_OUTPUTS), 4):
            options = ("SoftmaxOptions", {"Beta": 0.7}) if name == "SOFTMAX" else None
            y = self.scaled(name, [x], FIXED_OUTPUTS[name], options)
            x = self.binary(x, y)
        return x

    def rectifiers(self, x):
        x = self.apply("HARD_SWISH", [x], self.shape(x), rescale=True)
        y = self.scaled("QUANTIZE", [x], (0.05, -20))
        options = "LeakyReluOptions", {"Alpha": self.chance.choice([0.1, 1.5])}
        y = self.apply("LEAKY_RELU", [self.graph.apply("RELU6", [y])], self.shape(x), options)
        return self.binary(self.apply("RELU", [x], self.shape(x), rescale=True), y)

    def extremes(self, x):
        x = self.graph.apply("MAXIMUM", [x, self.constant([self.shape(x)[3]])])
        x = self.apply("PRELU", [x, self.constant([1, 1, self.shape(x)[3]])], self.shape(x))
        return self.graph.apply("MINIMUM", [x, self.depthwise(x, same_size=True)])

    def reductions(self, x):
        x = self.convolution(x, 3)
        for name in ("SUM", "REDUCE_MAX", "MEAN"):
            axes = self.chance.choice([[1, 2], [1, 2], [1], [2], [-1]])
            shape = [1 if {n, n - 4} & {*axes} else size for n, size in enumerate(self.shape(x))]
            options = "ReducerOptions", {"KeepDims": True}
            y = self.apply(name, [x, self.ints(*axes)], shape, options, rescale=name == "MEAN")
            x = self.binary(x, y)
        return x

    def global_pools(self, x):
        _, height, width, depth = self.shape(x)
        fields = {"Padding": VALID, "StrideH": 1, "StrideW": 1}
        options = "Pool2DOptions", fields | {"FilterHeight": height, "FilterWidth": width}
        for name in ("AVERAGE_POOL_2D", "MAX_POOL_2D"):
            x = self.binary(x, self.apply(name, [x], [1, 1, 1, depth], options))
        return x

    def matrix(self, shape, dtype="int8"):
        data = self.values.uniform(-127, 127, shape).astype(dtype)
        return self.graph.constant("", data, quantization=(1 / (80 * math.sqrt(shape[1])), 0))

    def bias(self, count, *scaled_by):
        scale = math.prod(self.graph.tensors[x].quantization[0] for x in scaled_by)
        data = self.values.randint(-500, 500, count).astype("int32")
        return self.graph.constant("", data, quantization=(scale, 0))

    def dense(self, x):
        """Over each pixel with a scale for each channel, and then over the whole image."""
        *sizes, depth = self.shape(x)
        options = "FullyConnectedOptions", {"KeepNumDims": True, "FusedActivationFunction": 3}
        y = self.apply(
            "FULLY_CONNECTED", [x, *self.weights(x, [5, depth], 0)], [*sizes, 5], options
        )
        inputs = [y, self.matrix([depth, 5 * math.prod(sizes)]), -1]
        options = "FullyConnectedOptions", {}
        return self.binary(
            x, self.apply("FULLY_CONNECTED", inputs, [1, depth], options, rescale=True)
        )

    def several(self, name, inputs, shapes, options):
        like = self.graph.tensors[inputs[name == "SPLIT"]].quantization
        outputs = [self.graph.tensor("", shape, "int8", quantization=like) for shape in shapes]
        self.graph.operators.append(Operator(name, inputs, outputs, options))
        return outputs

    def splits(self, x):
        shape, axis = self.shape(x), self.chance.choice([1, 2, 3])
        packed = [*shape[:axis], 2, *shape[axis:]]
        options = "PackOptions", {"ValuesCount": 2, "Axis": axis}
        both = self.apply("PACK", [x, self.graph.apply("RELU", [x])], packed, options)
        options = "UnpackOptions", {"Num": 2, "Axis": axis}
        pair = self.several("UNPACK", [both], [shape] * 2, options)
        wide = [size * (1 + (n == axis)) for n, size in enumerate(shape)]
        y = self.apply("CONCATENATION", pair[::-1], wide, ("ConcatenationOptions", {"Axis": axis}))
        at = self.graph.constant("", np.array(axis, np.int32))
        left, _ = self.several("SPLIT", [at, y], [shape] * 2, ("SplitOptions", {"NumSplits": 2}))
        inputs, options = [y, self.ints(shape[axis], -1), at], ("SplitVOptions", {"NumSplits": 2})
        return self.binary(left, self.several("SPLIT_V", inputs, [shape] * 2, options)[1])

    def crop(self, x):
        shape = self.shape(x)
        x = self.apply(
            "SQUEEZE", [x], shape[1:], ("SqueezeOptions", {"SqueezeDims": np.int32([0])})
        )
        x = self.apply("EXPAND_DIMS", [x, self.ints(0)], shape)
        fill = self.graph.tensor(
            "", [], "int8", data=np.int8([7]), quantization=self.graph.tensors[x].quantization
        )
        shape[1:3] = shape[1] + 3, shape[2] + 1
        x = self.apply("PADV2", [x, self.ints([0, 0], [2, 1], [0, 1], [0, 0]), fill], shape)
        inputs = [x, self.ints(0, 1, -2, 0), self.ints(1, -1, 0, 0), self.ints(1, 2, 1, 1)]
        shape[1:3] = (shape[1] - 1) // 2, 2
        x = self.apply("STRIDED_SLICE", inputs, shape, ("StridedSliceOptions", {"EndMask": 12}))
        shape[2] = 1
        x = self.apply("SLICE", [x, self.ints(0, 0, 1, 0), self.ints(1, -1, 1, -1)], shape)
        return self.apply("TRANSPOSE", [x, self.ints(0, 3, 2, 1)], [shape[n] for n in (0, 3, 2, 1)])

    def blocks(self, x):
        _, height, width, _ = self.shape(x)
        x = self.convolution(self.pad(x, [[0, height % 2], [width % 2, 0], [0, 0]]), 3)
        return self.move_depth(self.move_depth(x))

    def resizes(self, x):
        for name, kind in ("BILINEAR", "Bilinear"), ("NEAREST_NEIGHBOR", "NearestNeighbor"):
            sizes = [self.chance.randint(2, 14), self.chance.randint(1, 9)]
            flag = self.chance.choice(["HalfPixelCenters", "AlignCorners"])
            options = f"Resize{kind}Options", {flag: self.chance.random() < 0.7}
            shape = [1, *sizes, self.shape(x)[3]]
            x = self.apply(f"RESIZE_{name}", [x, self.ints(*sizes)], shape, options)
        return x

    def reshaped(self, x, *shape):
        return self.apply("RESHAPE", [x, self.ints(*shape)], list(shape))

    def batched(self, x):
        """Two images at once, in two groups of channels."""
        x = self.convolution(x, 8)
        _, height, width, _ = self.shape(x)
        x = self.reshaped(x, 2, height, width, 4)
        options = "Conv2DOptions", {"StrideH": 1, "StrideW": 1}
        inputs = [x, *self.weights(x, [6, 3, 2, 2], 0)]
        x = self.apply("CONV_2D", inputs, [2, height, width, 6], options, rescale=True)
        return self.reshaped(x, 1, height, width, 12)

    def state(self, shape, dtype, quantization):
        return self.graph.tensor("", shape, dtype, quantization=quantization, variable=True)

    def lstm(self, x):
        _, height, width, depth = self.shape(x)
        x, units, major = self.reshaped(x, width, height, depth), 6, self.chance.random() < 0.5
        batches = height if major else width
        hidden = self.state([batches, units], "int8", (1 / 130, self.chance.randint(-9, 9)))
        cell = self.state([batches, units], "int16", (2.0 ** -self.chance.randint(10, 14), 0))
        matrices = [self.matrix([units, size]) for size in [depth] * 4 + [units] * 4]
        biases = [self.bias(units, x, each) for each in matrices[:4]]
        inputs = [x, *matrices, -1, -1, -1, *biases, -1, -1, hidden, cell, -1, -1, -1, -1]
        fields = {"FusedActivationFunction": 4, "CellClip": self.chance.choice([0.0, 1.5])}
        options = "UnidirectionalSequenceLSTMOptions", fields | {"TimeMajor": major}
        like = self.graph.tensors[hidden].quantization
        x = self.scaled(
            "UNIDIRECTIONAL_SEQUENCE_LSTM", inputs, like, options, shape=[width, height, units]
        )
        return self.reshaped(x, 1, height, width, units)

    def svdf(self, x):
        _, height, width, depth = self.shape(x)
        x, rank, dtype = (
            self.reshaped(x, height, width * depth),
            2,
            self.chance.choice(["int8", "int16"]),
        )
        state = self.state(
            [height, 8 * 3], dtype, (0.03, self.chance.choice([0, 5]) * (dtype == "int8"))
        )
        times = self.matrix([8, 3], dtype)
        inputs = [x, self.matrix([8, width * depth]), times, self.bias(4, state, times), state]
        x = self.apply("SVDF", inputs, [height, 4], ("SVDFOptions", {"Rank": rank}), rescale=True)
        return self.reshaped(x, 1, height, 1, 4)

    def stream(self, x):
        """Put the last rows of the run before in front, as streaming models do."""
        if not self.starts:
            self.starts = (Subgraph(),)
            options = "CallOnceOptions", {"InitSubgraphIndex": 1}
            self.graph.operators.insert(0, Operator("CALL_ONCE", [], [], options))
        _, height, *rest = self.shape(x)
        like, name = self.graph.tensors[x].quantization, f"state {len(self.graph.tensors)}"
        handles = []
        for graph in self.starts[0], self.graph:
            handles.append(graph.tensor("", [], "resource"))
            options = "VarHandleOptions", {"SharedName": name, "Container": ""}
            graph.operators.append(Operator("VAR_HANDLE", [], handles[-1:], options))
        values = self.values.randint(-50, 50, [1, 2, *rest]).astype("int8")
        first = self.starts[0].constant("", values, quantization=like)
        self.starts[0].operators.append(Operator("ASSIGN_VARIABLE", [handles[0], first], []))
        old = self.scaled("READ_VARIABLE", handles[1:], like, shape=values.shape, dtype="int8")
        options = "ConcatenationOptions", {"Axis": 1}
        x = self.apply("CONCATENATION", [old, x], [1, height + 2, *rest], options)
        last = self.apply(
            "SLICE", [x, self.ints(0, height, 0, 0), self.ints(1, 2, *rest)], values.shape
        )
        self.graph.operators.append(Operator("ASSIGN_VARIABLE", [handles[1], last], []))
        if self.chance.random() < 0.5:  # the old value must survive the new one
            x = self.apply("CONCATENATION", [x, old], [1, height + 4, *rest], options)
        return x


EDGE_TYPES = ("int8", "float32", "uint8", "int16")
COMMON = [layer for layer in LAYERS if layer not in (Net.transposed_convolution, Net.resize)]
COMMON += 4 * [Net.convolution, Net.depthwise, Net.residual]
OWN = [
    getattr(QuantisedNet, name)
    for name in (
        *("curves", "rectifiers", "extremes", "reductions", "global_pools", "dense", "splits"),
        *("crop", "blocks", "resizes", "batched", "lstm", "svdf", "stream"),
    )
]
