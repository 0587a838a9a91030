"""A model that `shrink` writes runs correctly: on faulty kernels, and with inputs set once."""

import json

import numpy as np
import pytest

import memplan
from memplan.tflite.shrink import check, shrinking
from memplan.tflite.shrink.cuts import Cutter
from memplan.tflite.shrink.rewrites.run import FusedRun
from memplan.tflite.targets import target_named
from tests.cli.run import run as command
from tests.tflite.model.runtime import interpreter, run
from tests.tflite.shrink.networks import SAME, finished, net_of, valid_convolution
from tests.tflite.shrink.striping import network_of, plan_of
from tests.tflite.shrink.test_shrink import DOORBELL
from tests.tflite.targets.operators import records

QUICK = {"work_limit": 200, "workers": 1}
FLAGS = ["--work-limit", 200, "--workers", 1]


def faulty(model, target="esp32-s3"):
    """The operators that some build gets wrong."""
    file = records(model)
    builds = target_named(target).builds
    return [
        operator.id
        for operator in file.operators
        if any(build.needs(operator, file.tensors).faults for build in builds)
    ]


def one_layer(name, shape, taps, stride):
    net, x = net_of(shape=shape)
    net.graph.tensors[x].quantization = (0.03, 7)
    depth, fields = shape[3], {"Padding": SAME, "StrideH": stride, "StrideW": stride}
    if name == "CONV_2D":
        weights, options = net.weights(x, [depth, *taps, depth], 0), ("Conv2DOptions", fields)
    else:
        weights = net.weights(x, [1, *taps, depth], 3)
        options = "DepthwiseConv2DOptions", fields | {"DepthMultiplier": 1}
    made = [1, *(-(-size // stride) for size in shape[1:3]), depth]
    return finished(net, net.apply(name, [x, *weights], made, options, rescale=True))


@pytest.mark.parametrize(
    "layer",
    [
        ("DEPTHWISE_CONV_2D", (1, 64, 64, 16), (3, 3), 2),
        ("DEPTHWISE_CONV_2D", (1, 8, 112, 96), (3, 3), 2),  # even one row is too large to pad
        ("DEPTHWISE_CONV_2D", (1, 49, 20, 32), (3, 3), 2),
        ("DEPTHWISE_CONV_2D", (1, 48, 48, 24), (5, 5), 1),
        ("CONV_2D", (1, 16, 16, 8), (4, 4), 1),
        ("CONV_2D", (1, 16, 16, 8), (1, 4), 1),
    ],
)
def test_each_fault_of_esp_nn_is_avoided(layer):
    model = one_layer(*layer)
    result = memplan.shrink(model, target="esp32-s3", max_slowdown=1000, **QUICK)
    assert faulty(model)
    assert not faulty(result.model)
    assert (result.arena_before, result.fits) == (None, True)
    assert "kernel's fault" in result.rewrites[-1].description
    assert run(result.model).outputs == run(model).outputs


@pytest.mark.parametrize("seed", range(4))
def test_spare_rows_change_no_output_in_any_bands(seed):
    model = one_layer("DEPTHWISE_CONV_2D", (1, 12 + 2 * seed, 64, 64), (3, 3), 2)
    network = network_of(model, "esp32-s3")
    cutter = Cutter(network, FusedRun(0, 1, frozenset({0}), upward=seed % 2 == 1), lambda _: None)
    new = plan_of(network, [cutter.stripes([0, 1, 2 + seed, 6 + seed])]).written.to_bytes()
    assert not faulty(new)
    assert run(new, 1).outputs == run(model, 1).outputs


def test_the_example_is_mended_for_the_esp32_s3(tmp_path):
    small, page = tmp_path / "small.tflite", tmp_path / "page.html"
    assert len(faulty(DOORBELL.read_bytes())) == 2
    ran = command(
        "shrink", DOORBELL, "--target", "esp32-s3", *FLAGS, "-o", small, "-o", page, "--json"
    )
    assert (ran.code, ran.json["arena_before"]) == (0, None)
    assert not faulty(small.read_bytes())
    assert ran.json["arena_after"] == memplan.arena(small, target="esp32-s3").arena
    assert "does not run correctly" in page.read_text()


def test_no_band_has_a_fault_that_the_original_lacks(corpus):
    model = (corpus / "tflite" / "mobilenet_v2.tflite").read_bytes()
    result = memplan.shrink(model, target="esp32-s3", work_limit=600, workers=1)
    assert result.arena_after < 0.4 * result.arena_before
    assert not faulty(result.model)


@pytest.mark.parametrize(
    ("name", "target", "words"),
    [
        ("softmax", "esp32-nn1.2", "SOFTMAX"),
        ("rnn_sequence", "host", "unroll=True"),
        ("check_never_ends", "host", "SLICE"),
        ("flex_rnn", "cortex-m7", "Flex"),
    ],
)
def test_a_model_that_cannot_run_is_not_written(cases, tmp_path, name, target, words):
    model = cases / "defaults" / f"{name}.tflite"
    ran = command(
        "shrink", model, "--target", target, "--check", *FLAGS, "-o", tmp_path / "x.tflite"
    )
    assert ran.code == 1
    assert words in ran.out + ran.err
    assert "checked" not in ran.out
    assert not list(tmp_path.iterdir())


def test_an_unsafe_plan_is_replaced(cases, tmp_path):
    model, small = cases / "defaults" / "overlapped.tflite", tmp_path / "small.tflite"
    result = memplan.shrink(model, small, target="cortex-m7", check=True, **QUICK)
    assert (result.arena_before, result.checked) == (None, True)
    assert command("verify", small, "--target", "cortex-m7").code == 0


def test_a_custom_kernel_has_no_size_until_its_needs_are_given(cases, tmp_path):
    arguments = ["shrink", cases / "defaults" / "custom.tflite", "--target", "cortex-m7", *FLAGS]
    unknown = command(*arguments, "--check", "-o", tmp_path / "x.tflite", "--json")
    assert (unknown.code, unknown.json["arena_after"]) == (3, None)
    assert not list(tmp_path.iterdir())
    assert '{"MyOp#0.2": ' in unknown.json["unknowns"][0]  # bands give it another number

    sizes = []
    for needs in {"scratch": [], "state": 0}, {"scratch": [20_000], "state": 64}:
        (tmp_path / "needs.json").write_text(json.dumps({"MyOp#0.2": needs}))
        ran = command(*arguments, "--scratch", tmp_path / "needs.json", "--json")
        assert ran.code == 0
        sizes.append(ran.json["arena_after"])
    assert sizes[0] == unknown.json["at_least"] < unknown.json["file_bytes_before"] + 8000
    assert sizes[1] > 20_064


def with_the_gain_set_once(model):
    loaded, outputs = interpreter(model), []
    loaded.set_input(np.full((1, 256), 3, np.float32), 0)
    for _ in range(3):
        loaded.set_input(np.full((1, 256), 2, np.float32), 1)
        loaded.invoke()
        outputs.append(float(loaded.get_output(0)[0, 0]))
    return outputs


def test_an_input_that_the_model_leaves_intact_stays_intact(cases):
    model = (cases / "defaults" / "gain.tflite").read_bytes()
    kept = memplan.shrink(model, target="host", check=True, **QUICK)
    again = memplan.shrink(kept.model, target="host", **QUICK)
    assert with_the_gain_set_once(kept.model) == with_the_gain_set_once(again.model) == [6, 6, 6]
    assert kept.checked_kernels == "reference"
    reused = memplan.shrink(model, target="host", reuse_inputs=True, **QUICK)
    assert reused.arena_after < kept.arena_after


def test_an_intact_input_outlasts_the_bands():
    net, x = net_of(shape=(1, 32, 32, 2))
    gain = net.graph.input("gain", [1, 1, 1, 4], "int8", quantization=net.quantization())
    y = valid_convolution(net, valid_convolution(net, x, channels=32))
    model = finished(net, net.binary(y, gain))
    result = memplan.shrink(model, target="host", check=True, **QUICK)
    assert "stripes" in {rewrite.kind for rewrite in result.rewrites}

    loaded, values = interpreter(result.model), np.arange(4, dtype=np.int8).reshape(1, 1, 1, 4)
    loaded.set_input(values, 1)
    outputs = set()
    for _ in range(3):
        loaded.set_input(np.full((1, 32, 32, 2), 9, np.int8), 0)
        loaded.invoke()
        outputs.add(loaded.get_output(0).tobytes())
    assert len(outputs) == 1


def test_check_sees_an_overwritten_input_and_nothing_is_written(cases, tmp_path, monkeypatch):
    model = cases / "defaults" / "gain.tflite"
    careless = plan_of(network_of(model.read_bytes(), reuse_inputs=True), [])
    monkeypatch.setattr(
        shrinking, "check_outputs", lambda original, _: check.check_outputs(original, careless)
    )
    ran = command(
        "shrink", model, "--target", "host", "--check", "-o", tmp_path / "x.tflite", "--json"
    )
    assert (ran.code, ran.error["code"]) == (1, "OutputsDiffer")
    assert not list(tmp_path.iterdir())


def test_check_ends_on_a_model_that_loops(cases, monkeypatch):
    monkeypatch.setattr(check, "LEAST_SECONDS", 2)
    network = network_of((cases / "defaults" / "check_never_ends.tflite").read_bytes())
    with pytest.raises(memplan.MemplanError, match="did not finish"):
        check.check_outputs(network.original, plan_of(network, []))
