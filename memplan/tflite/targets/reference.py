"""The runtime with its own portable kernels."""

from memplan.tflite.targets.kernels.reference import REFERENCE_RULES
from memplan.tflite.targets.kernels.rule import Rule
from memplan.tflite.targets.target import Build

# The Python package is built to read compressed weights, for which these kernels keep more state.
_HOST_STATE = {
    "ASSIGN_VARIABLE": 4,
    "CONCATENATION": 80,
    "CONV_2D": 80,
    "DEPTHWISE_CONV_2D": 80,
    "FULLY_CONNECTED": 72,
    "TRANSPOSE_CONV": 88,
}


def _on_host(name: str) -> Rule:
    return lambda node: REFERENCE_RULES[name](node)._replace(state=[_HOST_STATE[name]])


RUNTIME = "TFLite Micro 90b983c2"
REFERENCE = Build("reference-speed", RUNTIME)
HOST = Build(
    "host",
    "the Python package tflite-micro 0.dev20261023182759",
    {name: _on_host(name) for name in _HOST_STATE},
    pointer=8,
    enum=4,
    python=True,
)
