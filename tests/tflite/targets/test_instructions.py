"""The estimate of instructions, against counts from an emulator that were not used to fit it."""

import json
from pathlib import Path

import pytest

from memplan.tflite.targets import CHIPS, target_named
from memplan.tflite.targets.convolution import convolution_of
from memplan.tflite.targets.instructions import Core, kernel_instructions
from memplan.tflite.targets.kernels.rule import Node
from tests.tflite.targets import vendor_models as models
from tests.tflite.targets.operators import every_operator, read_table, records

# All of `Invoke`, on the Cortex-M7 and on the Cortex-M55.
WHOLE_MODELS = {
    "person_detect": (22_718_276, 6_510_676),
    "tiny_kws": (7_644_565, 1_814_666),
    "tiny_resnet": (30_027_966, 4_913_315),
}


@pytest.mark.parametrize("chip", ["reference", "cortex-m7", "cortex-m55"])
def test_single_operators_on_few_rows(chip):
    for row in read_table(Path(__file__).with_name("instructions.tsv")):
        model = records(getattr(models, row["model"])("int8", **json.loads(row["arguments"])))
        estimate = target_named(chip).model_instructions(model)
        assert estimate == pytest.approx(int(row[chip]), rel=0.08), row


@pytest.mark.parametrize("name", WHOLE_MODELS)
def test_whole_models(corpus, name):
    model = records((corpus / "tflite" / f"{name}.tflite").read_bytes())
    estimates = [
        target_named(chip).model_instructions(model) for chip in ("cortex-m7", "cortex-m55")
    ]
    assert estimates == pytest.approx(WHOLE_MODELS[name], rel=0.02)


@pytest.mark.parametrize("dtype", ["int8", "int16", "float32"])
def test_every_operator_has_an_estimate_on_every_chip(dtype):
    for name, data in every_operator(dtype).items():
        model = records(data)
        for chip in CHIPS:
            assert all(chip.instructions(each, model.tensors) > 0 for each in model.operators), name


@pytest.mark.parametrize(
    ("function", "size", "counts"),
    [
        ("arm_convolve_1x1_s8_fast", 1, (2339, 700)),
        ("arm_convolve_s8", 3, (8492, 2352)),
        ("arm_depthwise_conv_3x3_s8", 3, (2710, 2717)),
        ("arm_depthwise_conv_s8_opt", 3, (5289, 1756)),
    ],
)
def test_a_direct_call_on_four_pixels(function, size, counts):
    model = records(models.conv("int8", [1, size, size + 3, 8], [size, size], 8, same=False))
    shape = convolution_of(Node(model.operators[0], model.tensors, 4))
    estimates = [kernel_instructions(function, core, shape) for core in (Core.DSP, Core.HELIUM)]
    assert estimates == pytest.approx(counts, rel=0.05)
