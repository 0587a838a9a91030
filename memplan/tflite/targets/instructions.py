"""An estimate of the instructions that each kernel executes."""

from __future__ import annotations

from enum import Enum

from memplan.tflite.targets.kernels.rule import Node, elements


class Core(Enum):
    """The kinds of kernel whose instructions were counted."""

    PLAIN = "reference kernels on a Cortex-M7"
    DSP = "CMSIS-NN on a Cortex-M7"
    HELIUM = "CMSIS-NN on a Cortex-M55"


def estimate(node: Node, core: Core) -> float:
    name, made = node.operator.name, sum(map(elements, node.outputs))
    if name in ("CONV_2D", "DEPTHWISE_CONV_2D", "FULLY_CONNECTED"):
        each = {Core.PLAIN: 20, Core.DSP: 2, Core.HELIUM: 0.3}[core]
        return 800 + made * each * (10 + elements(node.input(1)) / node.output.shape[-1])
    return 400 + made * (1 if name in ("CONCATENATION", "GATHER", "RESHAPE") else 20)
