"""Zephyr 4.4's CMSIS-NN kernels. They need the same as today's, but have faults since mended."""

from __future__ import annotations

from collections.abc import Mapping
from functools import partial

from memplan.tflite.targets.convolution import convolution_of
from memplan.tflite.targets.kernels.rule import Effect, Fault, Needs, Node, Rule, elements

_LIBRARY = "Zephyr's library"


def rules(today: Mapping[str, Rule]) -> dict[str, Rule]:
    return {name: partial(_with_fault, rule=rule) for name, rule in today.items()}


def _with_fault(node: Node, rule: Rule) -> Needs:
    needs = rule(node)
    fault = None if needs.reference else _fault(node)
    return needs._replace(faults=(*needs.faults, fault)) if fault else needs


def _fault(node: Node) -> Fault | None:
    name, shape = node.operator.name, node.output.shape
    if name == "DEPTHWISE_CONV_2D" and node.output.dtype == "int8" and shape[0] > 1:
        return Fault(f"has a batch, which {_LIBRARY} refuses")
    if name in ("AVERAGE_POOL_2D", "MAX_POOL_2D") and shape[0] > 1:
        return Fault(f"has a batch, of which {_LIBRARY} pools only the first image", Effect.WRONG)
    if name in ("PAD", "PADV2") and len(shape) < 4:
        return Fault(f"has fewer than the 4 dimensions that {_LIBRARY} pads", Effect.WRONG)
    if name in ("MAXIMUM", "MINIMUM") and any(
        len(each.shape) == 1 < elements(each) for each in node.inputs()
    ):
        return Fault(f"has an input of one dimension, which {_LIBRARY} misreads", Effect.WRONG)
    if name == "CONV_2D" and (window := convolution_of(node)).grouped and window.taps == 1:
        return Fault(
            f"has groups and a 1x1 filter, so {_LIBRARY} gives it no scratch", Effect.WRONG
        )
    return None
