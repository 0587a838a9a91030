"""The CMSIS-NN and ESP-NN targets, against figures that were measured in an emulator and on boards.

Each row of `vendor_arenas.tsv` names a function of `vendor_models` and its arguments. For each
target it gives the head, the bytes used and the least arena, then the scratch requests.
"""

import json
from pathlib import Path

import pytest

import memplan
from memplan.tflite.arena.use import arena_use
from memplan.tflite.targets import target_named
from tests.tflite.targets import vendor_models as models
from tests.tflite.targets.operators import faults, needs_of, read_table, records

MEASURED_AS = {
    "cortex-m4-speed": "cortex-m7-size",
    "cortex-m7-size": "cortex-m7-size",
    "cortex-m33-size": "cortex-m7-size",
    "cortex-m55-size": "cortex-m55-size",
    "cortex-m85-size": "cortex-m55-size",
    "cortex-m55-speed": "cortex-m55-speed",
    "cortex-m85-speed": "cortex-m55-speed",
    "esp32-nn1.2": "esp32-nn1.2",
    "esp32-s3-nn1.2": "esp32-s3-nn1.2",
}
# `arena_used_bytes()` as mcufit-bench published it from an ESP32 board.
ESP32_BOARD = {
    "tflite/person_detect.tflite": 82_300,
    "tflite/tiny_kws.tflite": 22_780,
    "tflite/tiny_resnet.tflite": 54_364,
    "tflite-more/tiny_anomaly.tflite": 2_380,
}
IMAGE = [1, 4, 4, 8]


@pytest.fixture(scope="module")
def single_operators():
    return [
        (row, records(getattr(models, row["model"])(**json.loads(row["arguments"]))))
        for row in read_table(Path(__file__).with_name("vendor_arenas.tsv"))
    ]


@pytest.mark.parametrize(("name", "column"), MEASURED_AS.items())
def test_single_operators_need_what_was_measured(single_operators, name, column):
    target = target_named(name)
    for row, model in single_operators:
        refused = any("cannot load" in reason for reason in faults(model, target))
        assert refused == (row[column] == "refused"), row
        if not refused:
            head, used, least, *scratch = map(int, row[column].split())
            use = arena_use(model, target, head)
            assert list(target.needs(model.operators[0], model.tensors).scratch) == scratch, row
            assert use.head + use.tail == used, row
            # A kernel can survive when its lasting allocations overrun what it has borrowed.
            assert least <= use.arena <= least + 32, row


@pytest.mark.parametrize("name", sorted(set(MEASURED_AS.values())))
def test_scratch_is_placed_as_the_runtime_places_it(single_operators, tmp_path, name):
    path = tmp_path / "model.tflite"
    for row, model in single_operators:
        if len(measured := row[name].split()) > 3 and not faults(model, target_named(name)):
            path.write_bytes(model.data)
            assert memplan.arena(path, target=name).models[0].head == int(measured[0]), row


def test_single_operators_cover_every_kernel_that_is_replaced(single_operators):
    covered = {model.operators[0].name for _, model in single_operators} | {"PADV2"}
    assert covered == {name for target in MEASURED_AS for name in target_named(target).rules}


@pytest.mark.parametrize("name", ["reference", "cortex-m7", "cortex-m55"])
def test_the_corpus_needs_what_was_measured(corpus, name):
    target = target_named(f"{name}-size")
    rows, requests = (
        [row for row in read_table(corpus / file) if row["target"] == name]
        for file in ("ARENAS.tsv", "SCRATCH.tsv")
    )
    assert len(rows) >= 25
    for row in rows:
        model = records((corpus / row["file"]).read_bytes())
        (use,) = memplan.arena(corpus / row["file"], target=target.name).models
        measured = [int(row[column]) for column in ("head", "used", "least")]
        # They were measured with the table of resource variables outside the arena.
        table = 256 if "VAR_HANDLE" in use.operators else 0
        assert use.head == measured[0], row
        assert 0 <= use.head + use.tail - measured[1] <= table, row
        assert 0 <= use.arena - measured[2] <= table, row
        assert {
            operator.id.partition("#")[2]: " ".join(map(str, scratch))
            for operator in model.operators
            if (scratch := target.needs(operator, model.tensors).scratch)
        } == {
            each["operator"]: each["requests"] for each in requests if each["file"] == row["file"]
        }


@pytest.mark.parametrize("file", ESP32_BOARD)
def test_the_esp32_uses_what_a_real_board_reported(corpus, file):
    (use,) = memplan.arena(corpus / file, target="esp32-nn1.2").models
    assert use.head + use.tail == ESP32_BOARD[file] <= use.arena


@pytest.mark.parametrize(
    ("name", "head", "least"), [("esp32-nn1.2", 55_296, 82_304), ("esp32-s3-nn1.2", 95_456, 122576)]
)
def test_only_the_s3_copies_inputs_and_filters_into_scratch(corpus, name, head, least):
    (use,) = memplan.arena(corpus / "tflite/person_detect.tflite", target=name).models
    assert (use.head, use.arena) == (head, least)


@pytest.mark.parametrize(
    ("build", "arguments"),
    [
        (models.conv, (IMAGE, [3, 3], 4)),
        (models.depthwise, (IMAGE, [3, 3])),
        (models.pool, ("MAX_POOL_2D", IMAGE, [2, 2])),
        (models.pool, ("AVERAGE_POOL_2D", IMAGE, [2, 2])),
        (models.dense, ([1, 8], 4)),
        (models.softmax, ([1, 8],)),
        (models.binary, ("ADD", IMAGE, IMAGE)),
        (models.binary, ("MUL", IMAGE, IMAGE)),
    ],
)
def test_the_reference_kernel_runs_only_on_types_that_the_vendor_leaves(build, arguments):
    for kind, on_arm, on_esp in ("int8", 0, 0), ("int16", 0, 1), ("float32", 1, 1):
        model = build(kind, *arguments)
        for name in MEASURED_AS:
            assert needs_of(model, name).reference == (on_esp if "esp" in name else on_arm)


def test_cmsis_nn_takes_a_maximum_in_place_unless_it_broadcasts_rows():
    for other, safe in (IMAGE, True), ([1], True), ([1, 4, 1, 1], False):
        model = models.binary("int8", "MAXIMUM", IMAGE, other)
        assert needs_of(model, "cortex-m7").shares_bytes == safe
        assert needs_of(model, "esp32").shares_bytes


@pytest.mark.parametrize(
    ("name", "model", "words"),
    [
        ("cortex-m7-speed", models.conv("int16", IMAGE, [3, 3], 4, groups=2), "has groups"),
        ("cortex-m7-speed", models.transpose_conv("int8", IMAGE, [1, 1], 4, [1, 2]), "overruns"),
        ("cortex-m7-speed", models.transpose_conv("int8", IMAGE, [4, 4], 4, [2, 2]), "at the top"),
        ("cortex-m7-speed", models.depthwise("int4", [1, 4, 4, 3], [3, 3], 3), "int4 weights"),
        ("cortex-m55-speed", models.depthwise("int4", IMAGE, [3, 3]), "int4 weights"),
        ("cortex-m55-speed", models.conv("int4", [1, 1, 3, 4], [1, 8], 4), "int4 weights"),
        ("cortex-m7-speed", models.binary("int8", "MAXIMUM", IMAGE, [4, 1, 1]), "each row"),
        ("cortex-m7-speed", models.transpose("int8", [2, *IMAGE]), "4 dimensions"),
        ("cortex-m7-speed", models.pad("int8", [2, *IMAGE]), "4 dimensions"),
        ("cortex-m7-speed", models.binary("int8", "MINIMUM", [2, *IMAGE], [1]), "4 dimensions"),
        (
            "cortex-m55-speed",
            models.conv("int8", [1, 1, 9, 4], [1, 4], 4, [1, 2], False),
            "one row",
        ),
        ("cortex-m55-speed", models.conv("int8", [1, 1, 12, 4], [1, 7], 4, [1, 2]), "one row"),
        ("esp32-nn1.2", models.conv("int8", IMAGE, [3, 3], 4, groups=2), "has groups"),
        ("esp32-nn1.2", models.softmax("int8", [1, 1, 1, 100]), "overrun its scratch"),
        ("esp32-nn1.2", models.dense("int16", [1, 8], 4, per_channel=True), "each channel"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_a_kernel_that_loads_but_goes_wrong_is_reported(name, model, words):
    (reason,) = faults(records(model), target_named(name))
    assert "cannot run it correctly" in reason
    assert words in reason
    assert faults(records(model), target_named("reference-speed")) == []


def test_shapes_beside_the_faulty_ones_are_not_reported():
    for model in (
        models.conv("int8", [1, 1, 11, 4], [1, 7], 4, [1, 2]),
        models.conv("int8", [1, 1, 12, 4], [1, 4], 4),
        models.conv("int8", IMAGE, [3, 3], 4, groups=2),
        models.transpose_conv("int8", IMAGE, [3, 3], 4, [2, 2]),
        models.transpose_conv("int8", [1, 4, 4, 32], [4, 4], 4, [2, 2]),
        models.binary("int8", "MAXIMUM", IMAGE, [8]),
    ):
        assert faults(records(model), target_named("cortex-m55-speed")) == []
    assert (
        faults(records(models.softmax("int8", [1, 12, 12, 3])), target_named("esp32-nn1.2")) == []
    )
