"""The whole arena, from the command line and from Python, against the real interpreter."""

import csv
import json
import struct
import warnings
from pathlib import Path

import numpy as np
import pytest

import memplan
from models.tflite_builder import Subgraph, build
from tests.cli.run import run
from tests.tflite.model import runtime
from tests.tflite.model.random_models import ints
from tests.tflite.targets.interpreter import REFUSED, RUNS, try_models

GESTURES = Path(__file__).parents[3] / "models" / "gestures.tflite"


@pytest.fixture(autouse=True)
def _in_a_fresh_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


def saved(model, name="model.tflite"):
    Path(name).write_bytes(model)
    return name


def chain(offsets=None):
    graph = Subgraph()
    a = graph.apply("NEG", [graph.input("x", [1, 16])], "a")
    options = "ReducerOptions", {"KeepDims": True}
    graph.outputs = [graph.apply("MEAN", [a, ints(graph, 1)], "y", options, shape=[1, 1])]
    if offsets is None:
        return build(graph)
    plan = struct.pack(f"<{3 + len(offsets)}i", 1, 1, len(offsets), *offsets)
    return build(graph, metadata={"OfflineMemoryAllocation": plan})


@pytest.mark.parametrize("flags", [[], ["--in-place", "--reorder"]])
def test_a_written_model_runs_in_the_stated_arena(flags):
    solved = run("solve", GESTURES, "--target", "host", *flags, "-o", "out.tflite", "--json")
    figures = solved.json["details"]["tflite_micro"]
    assert figures["target"] == "host"
    for path, size in ((GESTURES, figures["arena_before"]), ("out.tflite", figures["arena_after"])):
        assert memplan.arena(path, target="host").arena == size
        model = Path(path).read_bytes()
        enough, short = try_models([(model, size, True), (model, size - 256, False)])
        assert (enough.state, short.state) == (RUNS, REFUSED)


def test_the_command_gives_each_model_and_the_shared_arena():
    small = saved(chain())
    found = run("arena", GESTURES, small, "--target", "reference", "--json").json
    large, little = found["models"]
    assert (found["target"], little["input"], large["head"]) == ("reference", small, 73_728)
    assert large["arena"] < found["arena"] < large["arena"] + little["arena"]
    assert little["head"] == little["tensors"] + little["scratch"]
    assert little["operators"] == ["MEAN", "NEG"]
    assert large["flash"] == GESTURES.stat().st_size
    for capacity, code in ((found["arena"], 0), (found["arena"] - 1, 1)):
        ran = run("arena", GESTURES, small, "--target", "reference", "--capacity", capacity)
        assert ran.code == code and f"is {found['arena']:,} bytes" in ran.out


@pytest.mark.parametrize(
    ("arguments", "words"),
    [
        (["arena", GESTURES, "--target", "referense"], "did you mean 'reference'"),
        (["arena", GESTURES.with_name("unet.json")], "not a TFLite model"),
        (["solve", GESTURES.with_name("unet.json"), "--target", "host"], "for TFLite models"),
        (["solve", GESTURES.with_name("lifetimes.csv"), "--target", "host"], "--target"),
        (["verify", GESTURES], "holds no offline plan"),
        (["verify", GESTURES.with_name("unet.json")], "give a plan"),
    ],
)
def test_a_wrong_request_is_refused(arguments, words):
    ran = run(*arguments)
    assert ran.code == 2 and words in ran.err


def test_with_a_target_the_capacity_is_the_whole_arenas():
    needed = memplan.solve(GESTURES, target="reference").details["tflite_micro"]["arena_after"]
    assert run("solve", GESTURES, "--target", "Reference", "--capacity", needed).code == 0
    ran = run("solve", GESTURES, "--target", "reference", "--capacity", needed - 1)
    assert ran.code == 1 and f"{needed:,} bytes" in ran.out


def test_a_capacity_below_what_set_up_borrows_is_too_small():
    model = saved(chain())
    (alone,) = memplan.arena(model, target="reference").models
    assert alone.set_up > alone.head + alone.tail
    assert memplan.solve(model, target="reference", capacity=alone.arena).status == "optimal"
    assert memplan.solve(model, target="reference", capacity=alone.arena - 1).status == "infeasible"


def test_an_edited_graph_keeps_its_target():
    graph = memplan.load(GESTURES, target="host")
    graph.update_tensor(graph.outputs[0], alignment=32)
    assert memplan.solve(graph, target="host").details["tflite_micro"]["target"] == "host"
    with pytest.raises(memplan.MemplanError, match="before you edit"):
        memplan.solve(graph, target="reference")


def test_planning_again_keeps_the_gain_of_the_plan_in_the_model():
    run("solve", GESTURES, "--in-place", "--reorder", "-o", "best.tflite")
    capacity = ["--target", "reference", "--capacity", memplan.arena("best.tflite").arena]
    again = run("solve", "best.tflite", *capacity, "-o", "again.tflite", "--json").json
    assert (again["status"], again["peak"]) == ("optimal", 44_032)
    assert run("verify", "again.tflite", *capacity).code == 0


def test_a_worse_plan_is_not_written_and_a_header_is_for_what_is():
    run("solve", GESTURES, "--target", "host", "--in-place", "-o", "best.tflite")
    run("solve", GESTURES, "--target", "host", "-o", "plan.json", "-o", "plain.tflite")
    ran = run("export", "best.tflite", "plan.json", "-o", "again.tflite", "-o", "plan.h")
    assert "keeps the plan that it has" in ran.err
    assert Path("again.tflite").read_bytes() == Path("best.tflite").read_bytes()
    assert run("export", "best.tflite", "plan.json", "-o", "alone.h").code == 0
    for header, model, has_offsets in (("plan.h", "best", False), ("alone.h", "plain", True)):
        text, size = Path(header).read_text(), memplan.arena(f"{model}.tflite", target="host").arena
        assert f"MEMPLAN_ARENA_SIZE {size}\n" in text and ("_OFFSET " in text) == has_offsets


def test_a_target_given_to_load_holds_for_the_solve():
    graph = memplan.load(GESTURES, target="esp32-s3")
    result = memplan.solve(graph)
    needed = result.details["tflite_micro"]["arena_after"]
    assert result.options == {"target": "esp32-s3"}
    assert memplan.solve(graph, capacity=needed - 1).status == "infeasible"
    assert (
        memplan.arena(graph).arena == memplan.arena(GESTURES.read_bytes(), target="esp32-s3").arena
    )


def test_an_option_that_the_held_plan_breaks_is_met_at_a_stated_price():
    run("solve", GESTURES, "--in-place", "--reorder", "-o", "best.tflite")
    kept = run("solve", "best.tflite", "--keep-inputs", "-o", "kept.tflite")
    price = memplan.arena("kept.tflite").arena - memplan.arena("best.tflite").arena
    assert price > 0 and f"{price:,} bytes" in kept.err
    codes = [run("verify", name, "--keep-inputs").code for name in ("best.tflite", "kept.tflite")]
    assert codes == [1, 0]


@pytest.mark.parametrize(
    ("offsets", "codes"),
    [
        ([0, 64, -1, 0], set()),
        ([0, 0, -1, 64], set()),
        ([-1, 64, -1, -1], set()),
        ([0, 16, -1, 96], {"Overlap"}),
        ([0, 64, -1, 64], {"Overlap"}),
        ([0, 68, -1, 0], {"Alignment"}),
        ([0, 64, -1], {"Missing"}),
    ],
)
def test_the_plan_inside_anyones_model_is_checked(offsets, codes):
    model = saved(chain(offsets))
    with warnings.catch_warnings(action="ignore"):
        assert {each.code for each in memplan.verify(model).findings} == codes
        assert memplan.arena(model).verdict.unsafe == bool(codes)
    if not codes:
        ran = runtime.run(chain(offsets))
        assert ran == (
            memplan.arena(model, target="host").models[0].head,
            runtime.run(chain()).outputs,
        )


def test_a_plan_need_not_place_the_scratch_of_this_target():
    model = saved(chain())
    assert memplan.verify(model, {"x": 0, "a": 64, "y": 0}).valid
    assert not memplan.verify(model, {"x": 0, "a": 64, "y": 64}).valid
    run("solve", model, "--scratch", saved(b'{"NEG#0.0": [999]}', "s.json"), "-o", "plan.json")
    plan = json.loads(Path("plan.json").read_text()) | {"options": {}}
    assert memplan.verify(model, plan).valid
    memplan.export(model, plan, "out.tflite")
    assert memplan.verify("out.tflite").valid


def test_weights_after_the_flatbuffer_are_brought_inline(cases):
    ran = run("solve", cases / "faults/weights_after_flatbuffer.tflite", "-o", "out.tflite")
    assert "after the flatbuffer" in ran.out
    assert run("arena", cases / "faults/weights_after_flatbuffer.tflite").code == 1
    outputs = runtime.run(Path("out.tflite").read_bytes()).outputs
    assert outputs == runtime.run((cases / "faults/dense.lite").read_bytes()).outputs
    assert np.frombuffer(outputs[0], np.uint8).any()
    assert run("arena", "out.tflite").code == 0


@pytest.mark.filterwarnings("ignore::memplan.MemplanWarning")
def test_the_corpus_has_its_measured_arenas_and_is_never_made_worse(corpus):
    with (corpus / "ARENAS.tsv").open() as file:
        rows = list(csv.DictReader(file, delimiter="\t"))
    for row in rows:
        path, target, least = corpus / row["file"], row["target"] + "-size", int(row["least"])
        (found,) = memplan.arena(path, target=target).models
        assert found.head == int(row["head"]), row
        # The table of resource variables was measured outside the arena, and is counted here.
        assert least <= found.arena <= least + (256 if "VAR_HANDLE" in found.operators else 16), row
        if found.flash < 400_000:
            memplan.export(path, memplan.solve(path, target=target, work_limit=20), "out.tflite")
            assert memplan.arena("out.tflite", target=target).arena <= found.arena, row


def test_constraints_may_part_what_the_held_plan_joins():
    graph = Subgraph()
    flat = graph.apply("RESHAPE", [graph.input("x", [2, 8]), ints(graph, 16)], "v", shape=[16])
    graph.outputs = [graph.apply("NEG", [flat], "y")]
    run("solve", saved(build(graph)), "--in-place", "-o", "joined.tflite")
    pins = {"x": {"fixed_offset": 0}, "v": {"fixed_offset": 64}}
    assert memplan.solve("joined.tflite").peak == 64
    assert memplan.solve("joined.tflite", constraints=pins).peak == 128
