"""Writes doorbell.tflite: an int8 image classifier of inverted bottlenecks, as in MobileNetV2.

Its weights are random, as only its memory matters. Run as `python -m models.make_doorbell`.
"""

from __future__ import annotations

from pathlib import Path

import numpy as np

from models.make_gestures import ACTIVATION, RELU, Network
from models.tflite_builder import build

CLASSES = 3
# The expansion, the output's channels and the stride of each block.
BLOCKS = [(1, 8, 1), (6, 12, 2), (4, 12, 1), (4, 16, 2), (4, 16, 1), (4, 24, 2), (3, 32, 2)]


def bottleneck(net: Network, name: str, x: int, expansion: int, channels: int, stride: int) -> int:
    graph = net.graph
    _, height, width, depth = graph.tensors[x].shape
    wide = net.conv(f"{name}/expand", x, depth * expansion) if expansion > 1 else x
    fields = {"StrideH": stride, "StrideW": stride, "FusedActivationFunction": RELU}
    filtered = graph.apply(
        "DEPTHWISE_CONV_2D",
        [wide, *net.weights(f"{name}/filter", [1, 3, 3, depth * expansion], 9)],
        f"{name}/filter",
        ("DepthwiseConv2DOptions", fields | {"DepthMultiplier": 1}),
        shape=[1, height // stride, width // stride, depth * expansion],
    )
    y = net.conv(f"{name}/project", filtered, channels)
    return graph.apply("ADD", [x, y], f"{name}/sum") if (stride, channels) == (1, depth) else y


def model() -> bytes:
    net = Network()
    graph = net.graph
    x = graph.input("image", [1, 128, 128, 1], "int8", quantization=ACTIVATION)
    x = net.conv("stem", x, 16, kernel=3, stride=2)
    for number, block in enumerate(BLOCKS, 1):
        x = bottleneck(net, f"block{number}", x, *block)
    axes = graph.constant("pool/axes", np.array([1, 2], np.int32))
    depth = BLOCKS[-1][1]
    x = graph.apply("MEAN", [x, axes], "pool", ("ReducerOptions", {}), shape=[1, depth])
    inputs = [x, *net.weights("logits", [CLASSES, depth], depth)]
    options = "FullyConnectedOptions", {"FusedActivationFunction": 0}
    graph.outputs = [graph.apply("FULLY_CONNECTED", inputs, "logits", options, shape=[1, CLASSES])]
    return build(graph)


if __name__ == "__main__":
    Path(__file__).with_name("doorbell.tflite").write_bytes(model())
