"""Writes encoder.onnx: a small transformer encoder with the named dimensions batch and length.

As in a real export, it computes the shapes of its attention heads from its input.
"""

from __future__ import annotations

from pathlib import Path
from typing import Any

import numpy as np
import onnx
from onnx import TensorProto, helper, numpy_helper

VOCABULARY, WIDTH, HEADS, LAYERS = 64, 16, 2, 3


class Network:
    """Each node makes one tensor of its own name."""

    def __init__(self) -> None:
        self.nodes: list[onnx.NodeProto] = []
        self.weights: list[TensorProto] = []

    def constant(self, name: str, array: Any) -> str:
        self.weights.append(numpy_helper.from_array(np.asarray(array), name))
        return name

    def weight(self, name: str, *shape: int) -> str:
        numbers = (np.arange(np.prod(shape)) + 7 * len(self.weights)) ** 2 % 61 - 30
        return self.constant(name, numbers.reshape(shape).astype(np.float32) / 128)

    def node(self, op: str, name: str, *inputs: str, **attributes: Any) -> str:
        self.nodes.append(helper.make_node(op, inputs, [name], name, **attributes))
        return name

    def linear(self, name: str, x: str, rows: int, columns: int) -> str:
        return self.node("MatMul", name, x, self.weight(f"{name}.weight", rows, columns))

    def residual(self, name: str, x: str, change: str) -> str:
        total = self.node("Add", f"{name}.sum", x, change)
        return self.node("LayerNormalization", name, total, self.weight(f"{name}.scale", WIDTH))

    def heads(self, name: str, x: str, axes: list[int]) -> str:
        split = self.node("Reshape", f"{name}.split", self.linear(name, x, WIDTH, WIDTH), "split")
        return self.node("Transpose", f"{name}.heads", split, perm=axes)

    def layer(self, name: str, x: str) -> str:
        query = self.heads(f"{name}.query", x, [0, 2, 1, 3])
        key = self.heads(f"{name}.key", x, [0, 2, 3, 1])
        scores = self.node("MatMul", f"{name}.scores", query, key)
        scores = self.node("Mul", f"{name}.scaled", scores, "scale")
        attention = self.node("Softmax", f"{name}.attention", scores)
        value = self.heads(f"{name}.value", x, [0, 2, 1, 3])
        mixed = self.node("MatMul", f"{name}.mixed", attention, value)
        mixed = self.node("Transpose", f"{name}.tokens", mixed, perm=[0, 2, 1, 3])
        mixed = self.node("Reshape", f"{name}.merged", mixed, "merged")
        x = self.residual(f"{name}.attended", x, self.linear(f"{name}.out", mixed, WIDTH, WIDTH))
        wide = self.node("Relu", f"{name}.relu", self.linear(f"{name}.up", x, WIDTH, 8 * WIDTH))
        return self.residual(name, x, self.linear(f"{name}.down", wide, 8 * WIDTH, WIDTH))


def build() -> onnx.ModelProto:
    net = Network()
    net.constant("scale", np.float32(0.25))
    size = net.node("Shape", "size", "tokens")
    net.node("Concat", "split", size, net.constant("heads", np.int64([HEADS, -1])), axis=0)
    net.node("Concat", "merged", size, net.constant("width", np.int64([WIDTH])), axis=0)
    x = net.node("Gather", "embedded", net.weight("embedding", VOCABULARY, WIDTH), "tokens")
    for index in range(LAYERS):
        x = net.layer(f"layer{index}", x)
    graph = helper.make_graph(
        net.nodes,
        "encoder",
        [helper.make_tensor_value_info("tokens", TensorProto.INT64, ["batch", "length"])],
        [helper.make_tensor_value_info(x, TensorProto.FLOAT, ["batch", "length", WIDTH])],
        net.weights,
    )
    return helper.make_model(graph, ir_version=8, opset_imports=[helper.make_opsetid("", 18)])


if __name__ == "__main__":
    onnx.save(build(), Path(__file__).with_name("encoder.onnx"))
