"""Writes gestures.tflite: a small int8 image classifier with two parallel branches.

Its weights are random, as only its memory matters. Run as `python -m models.make_gestures`.
"""

from __future__ import annotations

import math
from pathlib import Path

import numpy as np

from models.tflite_builder import Subgraph, build

CLASSES = 6
ACTIVATION = (0.05, 0)  # scale and zero point
RELU = 1


class Network:
    def __init__(self) -> None:
        self.graph = Subgraph()
        self.random = np.random.RandomState(0)  # unlike a Generator, the same in every NumPy

    def weights(self, name: str, shape: list[int], fan_in: int) -> list[int]:
        """A filter that keeps activations at about their size, and its bias."""
        scale = 1 / (64 * math.sqrt(fan_in))
        values = self.random.randint(-127, 128, shape, dtype=np.int32).astype(np.int8)
        bias = np.zeros(shape[-1] if shape[0] == 1 else shape[0], np.int32)
        return [
            self.graph.constant(f"{name}/weights", values, quantization=(scale, 0)),
            self.graph.constant(f"{name}/bias", bias, quantization=(scale * ACTIVATION[0], 0)),
        ]

    def conv(self, name: str, x: int, channels: int, kernel: int = 1, stride: int = 1) -> int:
        _, height, width, depth = self.graph.tensors[x].shape
        weights = self.weights(name, [channels, kernel, kernel, depth], kernel**2 * depth)
        options = "Conv2DOptions", {"StrideH": stride, "StrideW": stride}
        shape = [1, height // stride, width // stride, channels]
        return self.graph.apply("CONV_2D", [x, *weights], name, options, shape=shape)

    def depthwise(self, name: str, x: int, kernel: int) -> int:
        """Halves the height and the width."""
        _, height, width, depth = self.graph.tensors[x].shape
        weights = self.weights(name, [1, kernel, kernel, depth], kernel**2)
        fields = {"StrideH": 2, "StrideW": 2, "DepthMultiplier": 1, "FusedActivationFunction": RELU}
        shape = [1, height // 2, width // 2, depth]
        return self.graph.apply(
            "DEPTHWISE_CONV_2D",
            [x, *weights],
            name,
            ("DepthwiseConv2DOptions", fields),
            shape=shape,
        )


def model() -> bytes:
    net = Network()
    graph = net.graph
    x = graph.input("image", [1, 64, 64, 1], "int8", quantization=ACTIVATION)
    x = net.conv("stem", x, 16, kernel=3, stride=2)
    # The branches advance together, as a converter often lists them.
    a, b = net.conv("fine/expand", x, 12), net.conv("coarse/expand", x, 24)
    a = graph.apply("HARD_SWISH", [a], "fine/swish")
    b = graph.apply("HARD_SWISH", [b], "coarse/swish")
    a, b = net.depthwise("fine/filter", a, 3), net.depthwise("coarse/filter", b, 5)
    a, b = net.conv("fine/project", a, 16), net.conv("coarse/project", b, 16)
    x = net.conv("head", graph.apply("ADD", [a, b], "merged"), 32, kernel=3, stride=2)
    axes = graph.constant("pool/axes", np.array([1, 2], np.int32))
    x = graph.apply("MEAN", [x, axes], "pool", ("ReducerOptions", {}), shape=[1, 32])
    weights = net.weights("logits", [CLASSES, 32], 32)
    options = "FullyConnectedOptions", {"FusedActivationFunction": 0}
    x = graph.apply("FULLY_CONNECTED", [x, *weights], "logits", options, shape=[1, CLASSES])
    softmax = "SoftmaxOptions", {"Beta": 1.0}
    graph.outputs = [graph.apply("SOFTMAX", [x], "scores", softmax, quantization=(1 / 256, -128))]
    return build(graph)


if __name__ == "__main__":
    Path(__file__).with_name("gestures.tflite").write_bytes(model())
