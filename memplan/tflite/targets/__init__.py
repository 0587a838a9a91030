"""The chips and their builds, by the names that `--target` takes."""

from __future__ import annotations

import copyreg
import re
from dataclasses import replace

from memplan.core.checked import suggestion
from memplan.core.errors import MemplanError
from memplan.core.units import quote
from memplan.tflite.targets import arduino, cmsis_nn, esp_nn, zephyr
from memplan.tflite.targets.instructions import Core
from memplan.tflite.targets.parts import WITHOUT_RULES, chip_of_part
from memplan.tflite.targets.reference import HOST, REFERENCE, RUNTIME
from memplan.tflite.targets.target import Build, Chip, Target

_MAKEFILE = f"{RUNTIME} with CMSIS-NN 4ab83cc3"
_ZEPHYR = "Zephyr 4.4"
_ARDUINO = "Arduino's Chirale_TensorFlowLite 2.0.0"

_ZEPHYR_BUILD = Build("zephyr", _ZEPHYR, static_memory=False)
_ARDUINO_BUILD = Build(
    "arduino",
    _ARDUINO,
    arduino.PLAIN_RULES,
    static_memory=False,
    misreads_subgraph_plans=True,
    option_sizes=arduino.OPTION_SIZES,
)
_PLAIN = (
    replace(REFERENCE, name="speed"),
    replace(REFERENCE, name="size"),
    _ZEPHYR_BUILD,
    _ARDUINO_BUILD,
)
_DSP = (
    Build("speed", _MAKEFILE, cmsis_nn.DSP_RULES),
    Build("size", _MAKEFILE, cmsis_nn.DSP_RULES_FOR_SIZE),
    replace(_ZEPHYR_BUILD, rules=zephyr.rules(helium=False)),
    replace(_ARDUINO_BUILD, rules=arduino.DSP_RULES),
)
_HELIUM = (
    Build("speed", _MAKEFILE, cmsis_nn.HELIUM_RULES_FOR_SPEED),
    Build("size", _MAKEFILE, cmsis_nn.HELIUM_RULES_FOR_SIZE),
    replace(_ZEPHYR_BUILD, rules=zephyr.rules(helium=True)),
)


def _espressif(s3: bool) -> tuple[Build, ...]:
    return (
        Build(
            "nn1.2",
            "esp-tflite-micro 1.4.0 with ESP-NN 1.2.3",
            esp_nn.rules(s3, newest=False),
            enum=4,
        ),
        Build(
            "nn1.6",
            "esp-tflite-micro 29c4ffdc with ESP-NN 1.6",
            esp_nn.rules(s3, newest=True),
            enum=4,
        ),
    )


def _chip(name: str, core: Core, builds: tuple[Build, ...]) -> Chip:
    return Chip(name, *(replace(each, name=f"{name}-{each.name}", core=core) for each in builds))


CHIPS = (
    _chip("reference", Core.PLAIN, _PLAIN),
    *(_chip(f"cortex-{core}", Core.DSP, _DSP) for core in ("m4", "m7", "m33")),
    *(_chip(f"cortex-{core}", Core.HELIUM, _HELIUM) for core in ("m55", "m85")),
    # No emulator counts Xtensa's instructions, so the Arm core that is most alike stands in.
    _chip("esp32", Core.DSP, _espressif(s3=False)),
    _chip("esp32-s3", Core.HELIUM, _espressif(s3=True)),
    Chip("host", HOST),
)
_TARGETS = {target.name: target for chip in CHIPS for target in (*chip.builds, chip)}


def _build_named(name: str) -> Build:
    return _TARGETS[name].builds[0]


# Builds are told apart by identity, so a copied or pickled graph refers to them by name.
copyreg.pickle(Build, lambda build: (_build_named, (build.name,)))


def target_named(name: str | None) -> Target:
    """The target for `CHIP` or `CHIP-BUILD`, where a part's name may stand for its chip.

    For `None`, it is the runtime's default build with reference kernels.
    """
    if name is None:
        return _TARGETS[REFERENCE.name]
    key = re.sub(r"[\s_]+", "-", name.strip().lower())
    if key in _TARGETS:
        return _TARGETS[key]
    part, _, build = key.rpartition("-")
    if not re.fullmatch(r"speed|size|zephyr|arduino|nn[\d.]+", build):
        part, build = key, ""
    chip = part if part in _TARGETS else chip_of_part(part)
    if chip == WITHOUT_RULES:
        raise MemplanError(
            "Option",
            f"memplan has no rules for the kernels of {quote(name)}. Use the target esp32, and"
            " give each kernel's needs with --scratch",
        )
    if chip is None:
        raise MemplanError(
            "Option",
            f"unknown target {quote(name)}{suggestion(key, _TARGETS) or '.'} The chips are"
            f" {', '.join(each.name for each in CHIPS)}; the name of a part, such as stm32h743,"
            " works too",
        )
    if (target := _TARGETS.get(f"{chip}-{build}" if build else chip)) is None:
        raise MemplanError(
            "Option",
            f"the chip {chip} has no build {quote(build)}. Its builds are"
            f" {', '.join(each.name for each in _TARGETS[chip].builds)}",
        )
    return target
