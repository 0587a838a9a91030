"""Roughly what the interpreter and its kernels add to firmware, besides the model and its arena.

The figures are from linking the runtime's default build with and without each operator's
registration, and from painting the stack in the emulator.
"""

from __future__ import annotations

from collections.abc import Iterable

from memplan.tflite.targets.loops import Core

INVOKE_STACK = 1_200  # bytes, for a convolutional model with CMSIS-NN

# Each row has the bytes of code with reference kernels, with the DSP instructions and with Helium.
_INTERPRETER = (24_600, 26_300, 27_400)
_TYPICAL = (3_500, 3_500, 3_500)
_KERNELS = {
    "ADD": (10_000, 12_400, 10_700),
    "CONCATENATION": (5_200, 5_200, 5_500),
    "CONV_2D": (7_300, 25_000, 17_300),
    "DEPTHWISE_CONV_2D": (6_200, 18_100, 17_200),
    "FULLY_CONNECTED": (4_900, 16_200, 12_800),
    "MEAN": (5_000, 5_300, 5_300),
    "MUL": (9_000, 11_200, 11_500),
    "PAD": (4_600, 4_800, 5_200),
    "RESHAPE": (1_200, 1_300, 1_200),
    "SOFTMAX": (7_300, 8_800, 9_400),
    "STRIDED_SLICE": (13_400, 13_300, 13_500),
    "SUB": (12_400, 12_400, 10_600),
    "SVDF": (6_700, 8_500, 7_800),
    "UNIDIRECTIONAL_SEQUENCE_LSTM": (13_700, 17_200, 17_600),
}


def runtime_flash(operators: Iterable[str], core: Core) -> int:
    """The bytes of code in firmware that registers the operators of these names."""
    column = list(Core).index(core)
    return _INTERPRETER[column] + sum(_KERNELS.get(name, _TYPICAL)[column] for name in {*operators})
