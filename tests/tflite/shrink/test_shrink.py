"""The whole of `shrink`, as a function and as a command."""

import signal
from pathlib import Path

import pytest

import memplan
from memplan.tflite.shrink import driver, search
from models import make_doorbell
from tests.cli.run import run as command
from tests.tflite.model.runtime import run
from tests.tflite.model.test_example import repacked
from tests.tflite.shrink.networks import random_network
from tests.tflite.targets.interpreter import REFUSED, RUNS, try_models

DOORBELL = Path(make_doorbell.__file__).with_name("doorbell.tflite")
GESTURES = DOORBELL.with_name("gestures.tflite")
QUICK = {"work_limit": 200, "workers": 1}
FLAGS = ["--work-limit", 200, "--workers", 1]


def test_the_example_is_what_its_script_makes():
    assert repacked(DOORBELL.read_bytes()) == repacked(make_doorbell.model())


@pytest.mark.filterwarnings("ignore:outputs overlap inputs")
def test_random_networks_keep_their_outputs_and_run_in_exactly_the_stated_arena():
    jobs, rewritten = [], 0
    for seed in range(100, 112):
        model, most = random_network(seed, scale=3), [0, 10, 50][seed // 3 % 3]
        result = memplan.shrink(
            model, target="host", max_extra_work=most, overlap=seed % 4 == 0, **QUICK
        )
        assert result.arena_after <= result.arena_before
        assert result.extra_work <= most
        assert run(result.model).outputs == run(model).outputs
        rewritten += any(rewrite.kind == "stripes" for rewrite in result.rewrites)
        jobs += [(result.model, result.arena_after - less, True) for less in (0, 64)]
    assert rewritten >= 4
    assert [outcome.state for outcome in try_models(jobs)] == [RUNS, REFUSED] * 12


def test_the_command_writes_what_it_reports_and_the_same_each_time(tmp_path):
    files = [tmp_path / name for name in ("small.tflite", "small.cc", "page.html", "picture.svg")]
    outputs = [word for file in files for word in ("-o", file)]
    ran = command("shrink", DOORBELL, "--target", "cortex-m7", *FLAGS, *outputs, "--json")
    report, small = ran.json, files[0]
    assert ran.code == 0
    assert report["arena_before"] == memplan.arena(DOORBELL, target="cortex-m7").arena
    assert report["arena_after"] == memplan.arena(small, target="cortex-m7").arena
    assert report["arena_after"] < 0.45 * report["arena_before"]
    assert 0 < report["extra_work"] <= 10
    assert report["added_operators"] == ["CONCATENATION", "SLICE"]
    assert {rewrite["kind"] for rewrite in report["rewrites"]} == {"stripes"}
    assert command("verify", small, "--target", "cortex-m7").code == 0
    assert f"g_small_arena_bytes = {report['arena_after']};" in files[1].read_text()
    assert all(f"{report['arena_after']:,}" in file.read_text() for file in files[2:])
    again = memplan.shrink(DOORBELL, target="cortex-m7", work_limit=200, workers=2)
    assert again.model == small.read_bytes()


def test_a_capacity_is_reached_with_less_work_or_nothing_is_written(tmp_path):
    least = memplan.shrink(GESTURES, **QUICK)
    roomy = memplan.shrink(GESTURES, capacity="40KiB", **QUICK)
    assert least.arena_after < roomy.arena_after <= 40 * 1024
    assert roomy.extra_work < least.extra_work

    ample = memplan.shrink(GESTURES, capacity="60KiB", **QUICK)
    assert ample.fits
    assert not ample.rewrites

    ran = command("shrink", GESTURES, "--capacity", "8KiB", *FLAGS, "-o", tmp_path / "x.tflite")
    assert ran.code == 1
    assert "does not fit" in ran.out
    assert not list(tmp_path.iterdir())


def test_where_nothing_helps_it_writes_a_plain_plan_and_says_so(cases, tmp_path):
    model, output = cases / "tflite" / "while.tflite", tmp_path / "same.tflite"
    ran = command("shrink", model, *FLAGS, "-o", output)
    assert ran.code == 0
    assert "No rewrite" in ran.out
    assert run(output.read_bytes()).outputs == run(model.read_bytes()).outputs


def test_shrinking_twice_loses_nothing():
    once = memplan.shrink(GESTURES, **QUICK)
    twice = memplan.shrink(once.model, **QUICK)
    assert twice.arena_after <= twice.arena_before == once.arena_after
    assert run(twice.model).outputs == run(GESTURES.read_bytes()).outputs


def test_kept_inputs_are_not_overwritten(tmp_path):
    for keep in (False, True):
        memplan.shrink(GESTURES, tmp_path / "small.tflite", keep_inputs=keep, **QUICK)
        assert command("verify", tmp_path / "small.tflite", "--keep-inputs").code == (not keep)


def test_overlap_warns_and_its_plan_is_refused_for_other_kernels(tmp_path):
    small = tmp_path / "small.tflite"
    with pytest.warns(memplan.MemplanWarning, match="bound to the kernels"):
        result = memplan.shrink(GESTURES, small, overlap=True, **QUICK)
    assert result.rewrites[-1].kind == "overlap"
    assert command("verify", small).code == 0
    assert command("verify", small, "--target", "cortex-m7").code == 1
    with pytest.warns(memplan.MemplanWarning, match="bound to the kernels"):
        assert memplan.shrink(small, work_limit=0).arena_after == result.arena_after


def test_ctrl_c_writes_the_best_model_so_far(tmp_path, monkeypatch):
    monkeypatch.setattr(search.Search, "close_in", lambda _: signal.raise_signal(signal.SIGINT))
    ran = command("shrink", GESTURES, "-o", tmp_path / "small.tflite", "--json")
    assert (ran.code, ran.json["interrupted"]) == (130, True)
    assert ran.json["arena_after"] == memplan.arena(tmp_path / "small.tflite").arena < 40_000


def test_with_no_time_there_is_still_a_model_and_progress_only_improves():
    assert memplan.shrink(GESTURES, time_limit=0).arena_after <= memplan.arena(GESTURES).arena
    seen = []
    result = memplan.shrink(GESTURES, on_progress=seen.append, **QUICK)
    assert seen[0] > seen[-1] == result.arena_after


def test_check_runs_both_models_and_writes_nothing_if_they_differ(tmp_path, monkeypatch):
    assert memplan.shrink(GESTURES, check=True, **QUICK).checked
    real = driver.same_outputs
    monkeypatch.setattr(
        driver, "same_outputs", lambda given, _, *rest: real(given, DOORBELL.read_bytes(), *rest)
    )
    ran = command("shrink", GESTURES, "--check", *FLAGS, "-o", tmp_path / "x.tflite", "--json")
    assert (ran.code, ran.error["code"]) == (1, "OutputsDiffer")
    assert not list(tmp_path.iterdir())


@pytest.mark.parametrize(
    ("arguments", "code"),
    [
        ([GESTURES, "--max-extra-work", "-1"], "Option"),
        ([GESTURES, "--max-extra-work", "nan"], "Option"),
        ([GESTURES, "--capacity", "lots"], "Capacity"),
        ([GESTURES, "-o", "plan.json"], "Format"),
        ([GESTURES, "-o", GESTURES], "Write"),
        ([GESTURES.with_name("encoder.onnx")], "Model"),
    ],
)
def test_bad_input_is_refused_before_the_search(arguments, code):
    ran = command("shrink", *arguments, "--json")
    assert (ran.code, ran.error["code"]) == (2, code)


def test_a_loaded_graph_is_refused_with_a_message():
    with pytest.raises(memplan.MemplanError, match="path or its bytes"):
        memplan.shrink(memplan.load(GESTURES))


@pytest.mark.filterwarnings("ignore:outputs overlap inputs")
@pytest.mark.parametrize(
    ("name", "options", "most"),
    [
        ("person_detect", {"target": "cortex-m7"}, 63_268),
        ("person_detect", {"target": "cortex-m7", "capacity": "64KiB"}, 65_536),
        ("tiny_kws", {"overlap": True}, 16_832),
        ("micro_speech", {"overlap": True}, 5_008),
    ],
)
def test_public_models(corpus, name, options, most):
    path = corpus / "tflite" / f"{name}.tflite"
    result = memplan.shrink(path, work_limit=400, workers=1, **options)
    assert result.arena_after <= most
    assert run(result.model, 1).outputs == run(path.read_bytes(), 1).outputs
