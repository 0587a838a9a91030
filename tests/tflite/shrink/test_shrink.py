"""The whole of `shrink`, as a function and as a command."""

import re
import signal
from pathlib import Path

import pytest

import memplan
from memplan.core.budget import Budget
from memplan.tflite.shrink import search
from memplan.tflite.targets import CHIPS
from models import make_doorbell
from tests.cli.run import run as command
from tests.tflite.model.runtime import run
from tests.tflite.model.test_example import repacked
from tests.tflite.shrink.networks import finished, net_of, random_network, valid_convolution
from tests.tflite.targets.interpreter import REFUSED, RUNS, try_models

DOORBELL = Path(make_doorbell.__file__).with_name("doorbell.tflite")
GESTURES = DOORBELL.with_name("gestures.tflite")
QUICK = {"target": "reference-speed", "work_limit": 200, "workers": 1}
FLAGS = ["--target", "reference-speed", "--work-limit", 200, "--workers", 1]


def arena_of(path):
    return memplan.arena(path, target="reference-speed").arena


def test_the_example_is_what_its_script_makes():
    assert repacked(DOORBELL.read_bytes()) == repacked(make_doorbell.model())


@pytest.mark.filterwarnings("ignore:outputs overlap inputs")
def test_random_networks_keep_their_outputs_and_run_in_exactly_the_stated_arena():
    jobs, rewritten = [], 0
    for seed in range(100, 112):
        model, most = random_network(seed, scale=3), [0, 10, 50][seed // 3 % 3]
        result = memplan.shrink(
            model,
            max_extra_work=most,
            max_slowdown=most + 15,
            overlap=seed % 4 == 0,
            **QUICK | {"target": "host"},
        )
        assert result.arena_after <= result.arena_before
        assert result.extra_work <= most
        assert result.slowdown <= most + 15
        assert run(result.model).outputs == run(model).outputs
        rewritten += any(rewrite.kind == "stripes" for rewrite in result.rewrites)
        jobs += [(result.model, result.arena_after - less, True) for less in (0, 64)]
    assert rewritten >= 4
    assert [outcome.state for outcome in try_models(jobs)] == [RUNS, REFUSED] * 12


def test_the_command_writes_what_it_reports_and_the_same_each_time(tmp_path):
    files = [
        tmp_path / name
        for name in ("small.tflite", "small.cc", "page.html", "picture.svg", "small.h")
    ]
    outputs = [word for file in files for word in ("-o", file)]
    ran = command(
        "shrink",
        DOORBELL,
        "--target",
        "cortex-m7",
        "--work-limit",
        350,
        "--workers",
        1,
        *outputs,
        "--json",
    )
    report, small = ran.json, files[0]
    assert ran.code == 0
    assert report["arena_before"] == memplan.arena(DOORBELL, target="cortex-m7").arena
    assert report["arena_after"] == memplan.arena(small, target="cortex-m7").arena
    assert report["arena_after"] < 0.45 * report["arena_before"]
    assert 0 < report["extra_work"] <= 10
    assert 0 < report["slowdown"] <= 20
    assert {"CONCATENATION", "GATHER"} <= set(report["added_operators"])
    assert {rewrite["kind"] for rewrite in report["rewrites"]} == {"stripes"}
    assert command("verify", small, "--target", "cortex-m7").code == 0
    assert f"g_small_arena_bytes = {report['arena_after']};" in files[1].read_text()
    assert all(f"{report['arena_after']:,}" in file.read_text() for file in files[2:4])
    assert "block2/expand band" in files[2].read_text()
    assert str(DOORBELL.parent) not in files[2].read_text()
    assert re.search(rf"MEMPLAN_ARENA_SIZE +{report['arena_after']}", files[4].read_text())
    assert "AddGather" in files[4].read_text()
    again = memplan.shrink(DOORBELL, target="cortex-m7", work_limit=350, workers=2)
    assert again.model == small.read_bytes()


def test_a_capacity_is_reached_with_less_slowdown_or_nothing_is_written(tmp_path):
    least = memplan.shrink(GESTURES, **QUICK)
    roomy = memplan.shrink(GESTURES, capacity="40KiB", **QUICK)
    assert least.arena_after < roomy.arena_after <= 40 * 1024
    assert roomy.slowdown < least.slowdown

    ample = memplan.shrink(GESTURES, capacity="60KiB", **QUICK)
    assert ample.fits
    assert ample.operators_after == ample.operators_before

    ran = command("shrink", GESTURES, "--capacity", "8KiB", *FLAGS, "-o", tmp_path / "x.tflite")
    assert ran.code == 1
    assert "does not fit" in ran.out
    assert not list(tmp_path.iterdir())


def test_it_says_when_only_compiling_reaches_the_capacity():
    told = [
        command("shrink", GESTURES, "--capacity", size, *FLAGS[:2], "--work-limit", 400, "--json")
        for size in ("16KiB", 512)
    ]
    assert [ran.code for ran in told] == [1, 1]
    assert ["`memplan compile` fits" in ran.json["notes"][-1] for ran in told] == [True, False]
    assert memplan.compile(GESTURES, target="reference-speed", capacity="16KiB").fits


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
        ran = command("verify", tmp_path / "small.tflite", *FLAGS[:2], "--keep-inputs")
        assert ran.code == (not keep)


def test_overlap_warns_and_its_plan_is_refused_for_other_kernels(tmp_path):
    small = tmp_path / "small.tflite"
    with pytest.warns(memplan.MemplanWarning, match="bound to the kernels"):
        result = memplan.shrink(GESTURES, small, overlap=True, **QUICK)
    assert result.rewrites[-1].kind == "overlap"
    assert command("verify", small, "--target", "reference-speed").code == 0
    assert command("verify", small, "--target", "cortex-m7").code == 1
    with pytest.warns(memplan.MemplanWarning, match="bound to the kernels"):
        assert (
            memplan.shrink(small, target="reference-speed", work_limit=0).arena_after
            == result.arena_after
        )


def test_ctrl_c_writes_the_best_model_so_far(tmp_path, monkeypatch):
    monkeypatch.setattr(
        search.DesignSearch, "close_in", lambda _: signal.raise_signal(signal.SIGINT)
    )
    ran = command("shrink", GESTURES, *FLAGS[:2], "-o", tmp_path / "small.tflite", "--json")
    assert (ran.code, ran.json["interrupted"]) == (130, True)
    assert ran.json["arena_after"] == arena_of(tmp_path / "small.tflite") < 40_000


def test_with_no_time_there_is_still_a_model_and_progress_only_improves():
    assert memplan.shrink(GESTURES, target="reference-speed", time_limit=0).arena_after <= arena_of(
        GESTURES
    )
    seen = []
    result = memplan.shrink(GESTURES, on_progress=seen.append, **QUICK)
    assert seen == sorted(seen, reverse=True)
    assert seen[0] > result.arena_after >= seen[-1]


def test_it_asks_for_a_target_and_lists_the_chips():
    ran = command("shrink", GESTURES, "--json")
    assert (ran.code, ran.error["code"]) == (2, "Option")
    assert all(chip.name in ran.error["message"] for chip in CHIPS)


def test_the_slowdown_keeps_to_its_limit_and_buys_arena():
    free, tight, none = (
        memplan.shrink(GESTURES, max_slowdown=most, **QUICK) for most in (20, 1, 0)
    )
    assert none.slowdown <= 0
    assert tight.slowdown <= 1 < free.slowdown <= 20
    assert free.arena_after < tight.arena_after <= none.arena_after


def test_of_the_models_near_the_least_arena_it_takes_the_fastest():
    for seed in (100, 103, 106):
        seen = []
        result = memplan.shrink(random_network(seed, scale=3), on_progress=seen.append, **QUICK)
        assert result.arena_after <= 1.02 * seen[-1]
        near = [
            each for each in result.trade_offs if each.planned and each.arena <= 1.02 * seen[-1]
        ]
        assert max(result.slowdown, 0) == max(min(each.slowdown for each in near), 0)


@pytest.mark.parametrize("capacity", [[], ["--capacity", "1KiB"]])
def test_the_work_limit_bounds_the_whole_command(monkeypatch, capacity):
    budgets, create = [], Budget.__init__
    monkeypatch.setattr(
        Budget, "__init__", lambda self, *limits: budgets.append(self) or create(self, *limits)
    )
    command("shrink", DOORBELL, "--target", "cortex-m7", "--work-limit", 600, *capacity)
    assert 300 < budgets[0].work < 660
    assert max(budget.work for budget in budgets) == budgets[0].work


def test_a_new_order_is_listed_and_a_larger_arena_is_not_called_less(tmp_path):
    result = memplan.shrink(GESTURES, capacity="52KiB", **QUICK)
    assert [rewrite.kind for rewrite in result.rewrites] == ["reorder"]

    net, x = net_of()
    model = finished(net, valid_convolution(net, valid_convolution(net, x)))
    result = memplan.shrink(
        model, tmp_path / "page.html", keep_inputs=True, max_slowdown=0, **QUICK
    )
    assert result.arena_after > result.arena_before
    assert "% more arena" in (tmp_path / "page.html").read_text()


@pytest.mark.parametrize(
    ("arguments", "code"),
    [
        ([GESTURES, "--max-extra-work", "-1"], "Option"),
        ([GESTURES, "--max-extra-work", "nan"], "Option"),
        ([GESTURES, "--max-slowdown", "-1"], "Option"),
        ([GESTURES, "--capacity", "1KiB", "--bank", "a=1KiB"], "Option"),
        ([GESTURES, "--prefix", "2fast"], "Option"),
        ([GESTURES, "--capacity", "lots"], "Capacity"),
        ([GESTURES, "-o", "plan.json"], "Format"),
        ([GESTURES, "-o", GESTURES], "Write"),
        ([GESTURES.with_name("encoder.onnx")], "Model"),
    ],
)
def test_bad_input_is_refused_before_the_search(arguments, code):
    ran = command("shrink", *FLAGS[:2], *arguments, "--json")
    assert (ran.code, ran.error["code"]) == (2, code)


def test_a_loaded_graph_is_refused_with_a_message():
    with pytest.raises(memplan.MemplanError, match="path or its bytes"):
        memplan.shrink(memplan.load(GESTURES), target="host")


@pytest.mark.filterwarnings("ignore:outputs overlap inputs")
@pytest.mark.parametrize(
    ("name", "options", "most"),
    [
        ("person_detect", {"target": "cortex-m7-size"}, 63_268),
        ("person_detect", {"target": "cortex-m7-size", "capacity": "64KiB"}, 65_536),
        ("tiny_kws", {"target": "reference-size", "overlap": True}, 16_832),
        ("micro_speech", {"target": "reference-size", "overlap": True}, 5_008),
    ],
)
def test_public_models(corpus, name, options, most):
    path = corpus / "tflite" / f"{name}.tflite"
    result = memplan.shrink(path, work_limit=400, workers=1, **options)
    assert result.arena_after <= most
    assert run(result.model, 1).outputs == run(path.read_bytes(), 1).outputs
