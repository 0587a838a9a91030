"""Zephyr 4.4's CMSIS-NN kernels. They need the same as today's, but have faults since mended."""

from __future__ import annotations

from collections.abc import Iterator
from functools import partial

from memplan.tflite.targets import cmsis_nn
from memplan.tflite.targets.convolution import convolution_of
from memplan.tflite.targets.kernels.rule import Effect, Fault, Needs, Node, Rule, elements

_LIBRARY = "Zephyr's library"


def rules(helium: bool) -> dict[str, Rule]:
    today = cmsis_nn.HELIUM_RULES if helium else cmsis_nn.DSP_RULES
    return {name: partial(_with_faults, rule=rule, helium=helium) for name, rule in today.items()}


def _with_faults(node: Node, rule: Rule, helium: bool) -> Needs:
    needs = rule(node)
    if needs.reference and node.operator.name != "BATCH_MATMUL":
        return needs
    return needs._replace(faults=(*needs.faults, *_faults(node, helium)))


def _faults(node: Node, helium: bool) -> Iterator[Fault]:
    name, shape = node.operator.name, node.output.shape
    if name == "DEPTHWISE_CONV_2D" and node.output.dtype == "int8" and shape[0] > 1:
        yield Fault(f"has a batch, which {_LIBRARY} refuses")
    elif name == "SVDF" and helium:
        yield Fault(f"needs a KERNELS_OPTIMIZED_FOR flag, which {_LIBRARY} is built without")
    elif name in ("AVERAGE_POOL_2D", "MAX_POOL_2D") and shape[0] > 1:
        yield Fault(f"has a batch, of which {_LIBRARY} pools only the first image", Effect.WRONG)
    elif name in ("PAD", "PADV2") and len(shape) < 4:
        yield Fault(f"has fewer than the 4 dimensions that {_LIBRARY} pads", Effect.WRONG)
    elif name in ("MAXIMUM", "MINIMUM"):
        if any(len(each.shape) == 1 < elements(each) for each in node.inputs()):
            yield Fault(f"has an input of one dimension, which {_LIBRARY} misreads", Effect.WRONG)
    elif name == "BATCH_MATMUL" and node.option("adj_x"):
        if node.input(1).shape[-3:-2] == (1,) and shape[-3] > 1:
            yield Fault(f"shares a matrix among batches, which {_LIBRARY} mixes up", Effect.WRONG)
    elif name == "CONV_2D" and (window := convolution_of(node)).grouped:
        ungrouped = window._replace(depth=window.input_channels)
        if window.taps == 1 or (helium and ungrouped.is_one_row):
            yield Fault(
                f"has groups, for which {_LIBRARY} asks too little scratch", Effect.OVERRUNS
            )
