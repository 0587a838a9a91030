"""Writes unet.json: an int8 U-Net of inverted bottlenecks, which segments a camera frame."""

from __future__ import annotations

import json
from pathlib import Path
from typing import Any

FRAME = (192, 256, 3)  # height, width, channels
WIDTHS = (8, 16, 32, 64, 96)
EXPANSION = 2
CLASSES = 2


class Network:
    """Each layer is a step, and makes one tensor of the same name."""

    def __init__(self) -> None:
        self.tensors: dict[str, dict[str, Any]] = {}
        self.steps: list[dict[str, Any]] = []

    def tensor(self, name: str, shape: tuple[int, ...], **flags: bool) -> str:
        self.tensors[name] = {"id": name, "shape": shape, "dtype": "int8", "alignment": 16, **flags}
        return name

    def shape(self, name: str) -> tuple[int, ...]:
        return tuple(self.tensors[name]["shape"])

    def layer(self, op: str, name: str, inputs: list[str], shape: tuple[int, ...]) -> str:
        self.steps.append({"id": name, "op": op, "inputs": inputs, "outputs": [name]})
        return self.tensor(name, shape)

    def conv(self, name: str, x: str, channels: int, stride: int = 1, op: str = "conv") -> str:
        height, width, _ = self.shape(x)
        return self.layer(op, name, [x], (height // stride, width // stride, channels))

    def bottleneck(self, name: str, x: str, channels: int, stride: int = 1) -> str:
        wide = self.shape(x)[2] * EXPANSION
        x = self.conv(f"{name}/expand", x, wide)
        x = self.conv(f"{name}/depthwise", x, wide, stride, op="depthwise_conv")
        return self.conv(f"{name}/project", x, channels)


def unet() -> Network:
    net = Network()
    x = net.tensor("frame", FRAME, source=True)
    x = net.bottleneck("down0", net.conv("stem", x, WIDTHS[0], stride=2), WIDTHS[0])
    skips = []
    for level, channels in enumerate(WIDTHS[1:], start=1):
        skips.append(x)
        x = net.bottleneck(f"down{level}a", x, channels, stride=2)
        x = net.bottleneck(f"down{level}b", x, channels)
    for level, skip in reversed(list(enumerate(skips))):
        shape = net.shape(skip)
        x = net.conv(f"up{level}/reduce", x, shape[2])
        x = net.layer("resize", f"up{level}/resize", [x], shape)
        x = net.layer("add", f"up{level}/merge", [x, skip], shape)
        x = net.bottleneck(f"up{level}", x, shape[2])
    net.tensors[net.conv("mask", x, CLASSES)]["retain"] = True
    return net


def text() -> str:
    net = unet()
    tensors, steps = (
        ",\n  ".join(map(json.dumps, items)) for items in (net.tensors.values(), net.steps)
    )
    return f'{{"schema": 1,\n "tensors": [\n  {tensors}],\n "steps": [\n  {steps}]}}\n'


if __name__ == "__main__":
    Path(__file__).with_name("unet.json").write_text(text(), encoding="utf-8")
