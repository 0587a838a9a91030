"""An estimate of the instructions that each kernel executes, from the table beside this file."""

from __future__ import annotations

import math
import tomllib
from functools import cache
from importlib.resources import files

from memplan.tflite.targets.convolution import Convolution
from memplan.tflite.targets.kernels.rule import Node, elements
from memplan.tflite.targets.loops import Core, Loops, kernel_loops, window_loops

__all__ = ["Core", "estimate", "kernel_instructions"]

Term = tuple[float, tuple[str, ...]]  # a factor, and the counts that it multiplies

# These were counted in the emulator too: the interpreter's own work for each operator, and what a
# function of CMSIS-NN takes before its first loop.
_DISPATCH = 25
_CALL = 130
# An operator that is not in the table counts as a typical one that works element by element.
_TYPICAL_CALL, _TYPICAL_ELEMENT = 500, 30
_STAND_INS = {
    Core.PLAIN: ("plain",),
    Core.DSP: ("dsp", "plain"),
    Core.HELIUM: ("helium", "dsp", "plain"),
}


def estimate(node: Node, core: Core) -> float:
    """The instructions of one operator in the interpreter."""
    kernel, loops = kernel_loops(node, core)
    if terms := _terms(kernel, core):
        return _DISPATCH + _total(terms, loops)
    return _TYPICAL_CALL + _TYPICAL_ELEMENT * sum(map(elements, node.outputs))


def kernel_instructions(function: str, core: Core, shape: Convolution) -> float:
    """The instructions of one direct call of a convolution or dense layer of CMSIS-NN."""
    if function == "arm_depthwise_conv_s8" and shape.multiplies_by_four:
        function += " by four"
    _constant, *terms = _terms(function, core)
    return _CALL + _total(terms, window_loops(shape, depthwise="depthwise" in function))


def _total(terms: list[Term], loops: Loops) -> float:
    return sum(factor * math.prod(map(loops.__getitem__, names)) for factor, names in terms)


@cache
def _terms(kernel: str, core: Core) -> list[Term]:
    for key in kernel, f"{kernel.rpartition(' ')[0]} int8":
        for section in _STAND_INS[core]:
            if formula := _table()[section].get(key):
                terms = map(str.split, formula.split("+"))
                return [(float(factor), tuple(names)) for factor, *names in terms]
    return []


@cache
def _table() -> dict[str, dict[str, str]]:
    return tomllib.loads(files(__package__).joinpath("instructions.toml").read_text("utf-8"))
