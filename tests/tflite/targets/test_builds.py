"""How the builds of one chip differ, and that a chip's name holds for them all."""

from pathlib import Path

import pytest

import memplan
from memplan.tflite.targets import CHIPS, target_named
from memplan.tflite.targets.kernels.rule import Effect
from tests.tflite.targets import vendor_models as models
from tests.tflite.targets.operators import (
    every_operator,
    indices,
    needs_of,
    one_operator,
    records,
    tensor,
    weights,
)

DOORBELL = Path(__file__).parents[3] / "models" / "doorbell.tflite"
IMAGE = [1, 4, 4, 8]
ONE_SELECTED = one_operator("SELECT_V2", [tensor([1], "bool"), *[tensor([1])] * 2], [tensor([1])])


def effects(model, name):
    return [fault.effect for fault in needs_of(model, name).faults]


@pytest.mark.parametrize(
    ("name", "size", "zephyr", "arduino"),
    [
        ("person_detect", 82_320, 420, 420),
        ("tiny_vww", 100_720, 420, 388),
        ("tiny_resnet", 55_008, 244, 180),
        ("doorbell", 256_624, 356, 1_172),
    ],
)
def test_zephyr_and_arduino_need_what_was_measured(request, name, size, zephyr, arduino):
    path = (
        DOORBELL
        if name == "doorbell"
        else request.getfixturevalue("corpus") / f"tflite/{name}.tflite"
    )
    for build, more in ("size", 0), ("zephyr", zephyr), ("arduino", arduino):
        assert 0 <= memplan.arena(path, target=f"cortex-m7-{build}").arena - (size + more) < 16


def test_the_newest_esp_nn_needs_what_its_size_functions_give(corpus):
    assert memplan.arena(corpus / "tflite/tiny_kws.tflite", target="esp32").arena == 39_072
    assert memplan.arena(corpus / "tflite/person_detect.tflite", target="esp32").arena == 98_784
    assert memplan.arena(DOORBELL, target="esp32-s3-nn1.6").arena == 294_608


def test_no_size_is_less_than_that_of_a_chip_or_a_build(corpus):
    for name in "keyword_scrambled", "micro_speech", "mnist_lstm", "tiny_kws":
        path = corpus / "tflite" / f"{name}.tflite"
        anywhere = memplan.arena(path).verdict
        for chip, verdict in zip(CHIPS, anywhere.chips, strict=True):
            if verdict.arena is not None:
                sizes = [
                    memplan.arena(path, target=each.name).arena for each in chip.distinct_builds
                ]
                assert anywhere.arena >= verdict.arena == max(sizes), (path, chip.name)


def test_a_chip_has_room_for_the_scratch_of_each_build():
    model = models.transpose_conv("int8", [1, 4, 4, 32], [3, 3], 4, [2, 2])
    assert needs_of(model, "cortex-m7-speed").scratch == [1152, 1152]
    assert needs_of(model, "cortex-m7-arduino").scratch == [1024]
    wide = models.transpose_conv("int8", [1, 16, 16, 32], [3, 3], 4, [2, 2])
    assert needs_of(wide, "cortex-m7").scratch == [16_384, 1152]
    assert needs_of(wide, "cortex-m7-arduino").reference
    assert not needs_of(wide, "cortex-m7").reference


@pytest.mark.parametrize(
    ("model", "effect", "asks"),
    [
        (models.depthwise("int8", [1, 64, 64, 48], [3, 3], 1, [2, 2]), Effect.OVERRUNS, 9_952),
        (models.depthwise("int8", [1, 49, 20, 32], [3, 3], 1, [2, 2]), Effect.OVERRUNS, 32_944),
        (models.conv("int8", [1, 8, 8, 8], [4, 4], 4), Effect.WRONG, None),
        (models.conv("int8", [1, 9, 8, 8], [3, 3], 4, [2, 2]), Effect.WRONG, None),
        (models.conv("int8", [1, 2, 8, 3], [3, 3], 4, [2, 2]), Effect.WRONG, None),
        (models.depthwise("int8", [1, 32, 32, 24], [5, 5], zero=-128), Effect.WRONG, None),
    ],
    ids=["large", "one axis", "even filter", "odd height", "short", "in rows"],
)
def test_the_s3s_faults_are_in_the_old_esp_nn_alone(model, effect, asks):
    assert effects(model, "esp32-s3-nn1.2") == effects(model, "esp32-s3") == [effect]
    assert effects(model, "esp32-s3-nn1.6") == effects(model, "esp32") == []
    assert asks is None or needs_of(model, "esp32-s3-nn1.2").scratch == [asks]


def test_the_s3_runs_the_shapes_beside_the_faulty_ones():
    for model in (
        models.depthwise("int8", [1, 24, 24, 48], [3, 3], 1, [2, 2]),
        models.depthwise("int8", [1, 64, 64, 48], [3, 3]),
        models.depthwise("int8", [1, 64, 64, 48], [3, 3], same=False),
        models.depthwise("int8", [1, 64, 64, 24], [3, 3], 1, [2, 2]),
        models.depthwise("int8", [1, 32, 32, 24], [5, 5]),
        models.depthwise("int8", [1, 32, 32, 24], [5, 5], same=False, zero=-128),
        models.depthwise("int8", [1, 16, 32, 24], [5, 5], zero=-128),
        models.conv("int8", [1, 8, 8, 8], [3, 3], 4, [2, 2]),
        models.conv("int8", [1, 49, 10, 1], [10, 4], 4, [2, 2]),
        models.conv("int8", [1, 8, 8, 8], [4, 4], 4, dilation=[2, 2]),
    ):
        assert effects(model, "esp32-s3") == []


def test_only_the_newest_s3_softmax_has_room_for_any_shape():
    model = models.softmax("int8", [1, 1, 1, 100])
    sound = [
        b.name
        for name in ("esp32", "esp32-s3")
        for b in target_named(name).builds
        if not effects(model, b.name)
    ]
    assert sound == ["esp32-s3-nn1.6"]


def test_arduino_lacks_the_newer_operators():
    model = every_operator("float32")["BATCH_MATMUL False"]
    verdict = memplan.arena(model, target="cortex-m7").verdict
    (fault,) = verdict.faults
    assert "cortex-m7-speed, cortex-m7-size, cortex-m7-zephyr" in verdict.sentences[-1]
    assert "cortex-m7-arduino" in fault and "BATCH_MATMUL" in fault
    assert memplan.arena(model, target="cortex-m7-zephyr").fits


@pytest.mark.parametrize(
    ("build", "model", "words"),
    [
        ("m7-zephyr", models.depthwise("int8", [2, 4, 4, 8], [3, 3]), "has a batch"),
        ("m7-zephyr", models.pool("int8", "MAX_POOL_2D", [2, 4, 4, 8], [2, 2]), "first image"),
        ("m7-zephyr", models.pad("int8", [2, 3, 5]), "4 dimensions"),
        ("m7-zephyr", models.binary("int8", "MAXIMUM", IMAGE, [8]), "one dimension"),
        ("m7-zephyr", models.conv("int8", IMAGE, [1, 1], 4, groups=2), "too little scratch"),
        ("m55-zephyr", models.conv("int8", [1, 1, 12, 8], [1, 3], 4, groups=2), "too little"),
        ("m55-zephyr", models.svdf("int8", 1, 16, 4, 1, 4), "KERNELS_OPTIMIZED_FOR"),
        ("m7-arduino", models.pool("int8", "AVERAGE_POOL_2D", [2, 4, 4, 8], [2, 2]), "first image"),
        ("m7-arduino", models.conv("int8", IMAGE, [3, 3], 4, groups=2), "has groups"),
        ("m7-arduino", models.binary("int16", "MUL", IMAGE, IMAGE), "no kernel for int16"),
        ("m7-arduino", every_operator("int8")["CONV_2D of one pixel"], "no bias"),
        ("m7-arduino", ONE_SELECTED, "only one element"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_what_an_older_library_got_wrong_in_the_emulator(build, model, words):
    (fault,) = needs_of(model, f"cortex-{build}").faults
    assert words in fault.reason
    assert needs_of(model, f"cortex-{build.split('-')[0]}-speed").faults == ()


def test_arduino_reads_one_scale_of_a_dense_layer():
    for scales, expected in ([0.01, 0.02], [Effect.WRONG]), ([0.01, 0.01], []):
        inputs = [tensor([1, 6], "int8"), weights([2, 6], "int8", quantization=(scales, [0, 0]))]
        model = one_operator("FULLY_CONNECTED", inputs, [tensor([1, 2], "int8")])
        assert effects(model, "cortex-m4-arduino") == expected


@pytest.mark.parametrize(
    ("name", "dtype", "axes", "scale", "expected"),
    [
        ("MEAN", "int8", (1, 2), 0.0625, []),
        ("MEAN", "int8", (1, 2, 3), 0.0625, [Effect.OVERRUNS]),
        ("SUM", "float32", (1, 2), None, []),
        ("SUM", "float32", (1, 2, 3), None, [Effect.OVERRUNS]),
        *[("SUM", dtype, (1, 2), 1.0, []) for dtype in ("int8", "int16")],
        *[("SUM", dtype, (1, 2), 0.99, [Effect.WRONG]) for dtype in ("int8", "int16")],
    ],
)
def test_arduino_reduces_two_axes_and_never_saturates_a_sum(name, dtype, axes, scale, expected):
    kept = [size for axis, size in enumerate(IMAGE) if axis not in axes]
    output = tensor(kept, dtype, quantization=scale and (scale, 0))
    model = one_operator(name, [tensor(IMAGE, dtype), indices(*axes)], [output])
    assert effects(model, "reference-arduino") == effects(model, "cortex-m7") == expected
    assert effects(model, "cortex-m7-speed") == []


def test_arduino_cannot_settle_an_open_dimension_in_flash():
    reshapes = every_operator("int8")
    assert effects(reshapes["RESHAPE with an open dimension"], "cortex-m7") == [Effect.WRONG]
    assert effects(reshapes["RESHAPE"], "cortex-m7") == []


def test_arduino_borrows_more_for_an_lstm_and_while_it_branches(corpus, cases):
    """These are the least arenas in which the models ran in the emulator."""
    least = {corpus / "tflite/mnist_lstm.tflite": 5776, cases / "tflite/if_twice.tflite": 3664}
    for path, size in least.items():
        assert 0 <= memplan.arena(path, target="cortex-m7-arduino").arena - size <= 16


def test_an_assertion_stops_an_early_dense_layer_of_three_dimensions():
    model = records(models.dense("int8", [1, 2, 24], 4))
    stops = {
        build.name.removeprefix("cortex-m7-")
        for build in target_named("cortex-m7").builds
        if list(build.faults_of_order(model.operators, model.tensors))
    }
    assert stops == {"speed", "zephyr"}
    fifth = list(
        target_named("cortex-m7-speed").faults_of_order(model.operators * 5, model.tensors)
    )
    assert len(fifth) == 4
