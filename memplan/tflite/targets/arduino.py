"""Arduino's libraries, which hold the runtime and CMSIS-NN as they were in early 2023."""

from __future__ import annotations

from memplan.tflite.targets import cmsis_nn
from memplan.tflite.targets.kernels.rule import Rule

PLAIN_RULES: dict[str, Rule] = {}
DSP_RULES = dict(cmsis_nn.DSP_RULES)
