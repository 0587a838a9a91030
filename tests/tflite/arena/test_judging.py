"""Under default settings every size is enough, and exit 0 means that the model runs."""

import json
from pathlib import Path

import numpy as np
import pytest

import memplan
from memplan.io.option_files import read_options
from memplan.tflite.arena.judging import TargetModel
from memplan.tflite.file.parse import parse_model
from memplan.tflite.targets import CHIPS
from models.tflite_builder import Subgraph, build
from tests.cli.run import run
from tests.tflite.arena.test_flatten import chain, with_branches
from tests.tflite.model import runtime
from tests.tflite.model.random_models import ints
from tests.tflite.model.test_write import averaged

GESTURES = Path(__file__).parents[3] / "models" / "gestures.tflite"
pytestmark = pytest.mark.filterwarnings("ignore::memplan.MemplanWarning")


@pytest.fixture(autouse=True)
def _in_a_fresh_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


def saved(content, name="model.tflite"):
    Path(name).write_bytes(content if isinstance(content, bytes) else json.dumps(content).encode())
    return name


def verdict_of(ran):
    return ran.json["details"]["tflite_micro"]


def test_a_name_stands_for_the_greatest_of_all_that_it_covers():
    found = memplan.arena(GESTURES)
    assert found.target is None and found.arena == max(each.arena for each in found.verdict.chips)
    for chip, listed in zip(CHIPS, found.verdict.chips, strict=True):
        builds = [memplan.arena(GESTURES, target=build.name).arena for build in chip.builds]
        assert (listed.target, listed.arena) == (chip.name, max(builds))


@pytest.mark.parametrize("command", ["arena", "solve"])
def test_with_no_target_a_capacity_must_hold_on_every_chip(command):
    found = memplan.solve(GESTURES) if command == "solve" else memplan.arena(GESTURES)
    least, *_, most = sorted(chip.arena for chip in found.verdict.chips)
    codes = [
        run(command, GESTURES, "--capacity", n).code for n in (least - 1, least, most - 1, most)
    ]
    assert codes == [1, 3, 3, 0]
    assert "only on reference" in run(command, GESTURES, "--capacity", most - 1).out


@pytest.mark.parametrize("target", ["cortex-m55", "esp32"])
@pytest.mark.parametrize("fit", [False, True])
def test_the_stated_arena_is_the_least_capacity_although_the_builds_differ(target, fit):
    needed = memplan.solve(GESTURES, target=target).verdict.arena
    enough, short = (
        memplan.solve(GESTURES, target=target, capacity=needed - n, fit=fit) for n in (0, 1)
    )
    assert (enough.verdict.status, short.status, short.verdict.arena) == (
        "runs",
        "infeasible",
        None,
    )
    assert short.verdict.at_least == needed


def test_with_several_banks_the_tail_lies_in_the_last():
    def solve(last):
        return memplan.solve(GESTURES, target="cortex-m7", bank={"fast": "32KiB", "slow": last})

    roomy, tail = solve("1MiB"), memplan.arena(GESTURES, target="cortex-m7").models[0].tail
    needed = roomy.verdict.banks["slow"]
    assert (
        needed >= roomy.banks[1].peak + tail and roomy.verdict.arena == needed + roomy.banks[0].peak
    )
    assert (solve(needed).verdict.status, solve(needed - 1).status) == ("runs", "infeasible")
    no_room = run("solve", GESTURES, "--bank", "all=1MiB", "--bank", "last=64")
    assert no_room.code == 1 and "of its own in the last bank" in no_room.out


def test_the_tail_does_not_lie_among_the_weights():
    result = memplan.solve(
        GESTURES, target="host", weights="flash", bank={"ram": "1MiB", "flash": "1MiB"}
    )
    assert result.verdict.banks["flash"] - result.banks[1].peak < 16
    assert result.verdict.banks["ram"] == memplan.solve(GESTURES, target="host").verdict.arena


@pytest.mark.parametrize(
    ("name", "target", "words"),
    [
        ("defaults/softmax", "esp32-nn1.2", "SOFTMAX#0.0"),
        ("defaults/rnn_sequence", "host", "unroll=True"),
        ("defaults/check_never_ends", "cortex-m7", "'SLICE#2.22'"),
        ("defaults/flex_rnn", "esp32", "no Flex operators"),
        ("faults/float16_weights", "cortex-m4", "float16"),
        ("faults/reshape_placeholder", "reference", "RESHAPE"),
        ("faults/space_to_batch_placeholder", "host", "SPACE_TO_BATCH_ND"),
    ],
)
def test_a_model_that_does_not_run_has_no_size_and_is_not_written(cases, name, target, words):
    model, on = cases / f"{name}.tflite", ["--target", target]
    measured = run("arena", model, *on, "--capacity", "1GiB", "--json")
    assert (measured.code, measured.json["arena"], measured.json["models"][0]["arena"]) == (
        1,
        None,
        None,
    )
    for command in (
        ["arena", model],
        ["solve", model, "-o", "m.tflite"],
        ["diff", GESTURES, model],
    ):
        ran = run(*command, *on)
        assert ran.code == 1 and words in ran.out + ran.err and "It fits" not in ran.out
    assert not list(Path().iterdir())


def test_with_no_target_solve_still_gives_the_peak_of_such_a_model(cases):
    ran = run("solve", cases / "faults/float16_weights.tflite", "--json")
    assert (ran.code, verdict_of(ran)["arena_after"], verdict_of(ran)["status"]) == (
        0,
        None,
        "fails",
    )
    assert ran.json["peak"] and ran.json["placements"]
    assert run("solve", cases / "defaults/flex_rnn.tflite").code == 1


def test_where_one_chips_kernel_is_faulty_the_others_keep_their_size(cases):
    found = memplan.arena(cases / "defaults/softmax.tflite")
    faults = {chip.target: chip.faults for chip in found.verdict.chips}
    assert found.fits and not faults["cortex-m7"] and "SOFTMAX#0.0" in faults["esp32"][0]
    assert run("diff", cases / "defaults/gain.tflite", cases / "defaults/softmax.tflite").code == 1


def test_no_plan_is_valid_for_a_kernel_that_overruns(cases):
    model = cases / "defaults/softmax.tflite"
    run("solve", model, "--target", "host", "-o", "planned.tflite", "-o", "plan.json")
    for checked in (["planned.tflite"], [model, "plan.json"]):
        assert [run("verify", *checked, "--target", it).code for it in ("host", "esp32")] == [0, 1]


def test_a_plan_that_is_unsafe_on_a_chip_fails_there_and_with_no_target(cases):
    model = cases / "defaults/overlapped.tflite"
    for on, code in (([], 1), (["--target", "cortex-m7"], 1), (["--target", "reference"], 0)):
        commands = (["arena", model], ["verify", model], ["diff", GESTURES, model])
        assert [run(*each, *on).code for each in commands] == [code] * 3
    for on in ([], ["--target", "cortex-m7"]):
        again = run("solve", model, *on, "-o", "safe.tflite", "--json")
        assert (again.code, verdict_of(again)["arena_before"]) == (0, None)
        assert run("verify", "safe.tflite", *on).code == 0


def test_a_custom_kernel_has_a_size_once_its_scratch_and_state_are_given(cases):
    model, on = cases / "defaults/custom.tflite", ["--target", "cortex-m7"]
    ran = run("arena", model, *on, "--capacity", "1MiB", "--json")
    assert (ran.code, ran.json["arena"]) == (3, None) and "MyOp#0.2" in ran.json["unknowns"][0]
    assert run("arena", model, *on, "--capacity", 64).code == 1
    assert run("diff", model, model, *on).code == 3
    assert run("solve", model, *on, "--scratch", saved({"MyOp#0.2": [64]}, "s.json")).code == 3
    sizes = [
        memplan.arena(model, target="cortex-m7", scratch={"MyOp#0.2": needs}).arena
        for needs in ({"state": 0}, {"state": 4096}, {"scratch": [100_000], "state": 0})
    ]
    assert sizes[:2] == [ran.json["at_least"], ran.json["at_least"] + 4096] and sizes[2] > 100_000


def test_compressed_weights_have_no_size():
    found = memplan.arena(build(chain("x", "y"), metadata={"COMPRESSION_METADATA": b"?"}))
    assert (found.verdict.exit_code, found.arena) == (3, None) and found.verdict.at_least


def test_a_dynamic_shape_fails_instead_of_asking_for_sizes():
    graph = Subgraph()
    graph.outputs = [graph.apply("NEG", [graph.input("x", [-1, 4])], "y")]
    model = saved(build(graph))
    assert [run(each, model, "--target", "host").code for each in ("arena", "solve")] == [1, 1]
    assert "--size" in run("solve", model).err


@pytest.mark.parametrize(
    ("size", "stored", "words"),
    [
        ("shape", [2, 4], None),
        ("shape", [1, 1], "placeholders"),
        ("input", [2, 4], "computed at run time"),
        ("constant", [2, 4], None),
        ("rest", [2, 4], "computed at run time"),
    ],
)
def test_an_outputs_size_must_be_the_same_in_every_run(size, stored, words):
    graph = Subgraph()
    x, begin = graph.input("x", [3, 4]), ints(graph, 0, 0)
    if size == "shape":
        whole = graph.apply("SHAPE", [x], options=("ShapeOptions", {}), shape=[2], dtype="int32")
        sizes = graph.apply("SUB", [whole, ints(graph, 1, 0)])
    elif size == "input":
        sizes = graph.input("sizes", [2], "int32")
    else:
        begin, sizes = (
            graph.input("at", [2], "int32"),
            ints(graph, 2 if size == "constant" else -1, 4),
        )
    graph.outputs = [graph.apply("SLICE", [x, begin, sizes], "y", shape=stored)]
    faults = memplan.arena(build(graph), target="host").verdict.faults
    assert [words in each for each in faults] == [True] * bool(words)


@pytest.mark.parametrize("name", ["no_identifier.tflite", "sketch_byte_array.ino"])
def test_a_model_as_firmware_has_it(cases, name):
    assert memplan.arena(cases / "defaults" / name, target="host").arena == 16_720
    assert memplan.solve(cases / "defaults" / name, target="host").verdict.arena_before == 16_720


def test_an_array_needs_no_identifier_either(cases):
    listed = ", ".join(map(str, (cases / "defaults/no_identifier.tflite").read_bytes()))
    source = saved(f"int pins[] = {{4, 0, 0, 0, 1}};\nchar m[] = {{{listed}}};".encode(), "m.cc")
    assert memplan.arena(source, target="host").arena == 16_720


def test_edge_impulses_compiled_source_says_which_file_to_give():
    text = b'#include "edge-impulse-sdk/x.h"\nconst int8_t tensor_data1[4] = { 1, -2, 3, 4 };'
    ran = run("arena", saved(text, "tflite_learn_5_compiled.cpp"))
    assert ran.code == 2 and "Edge Impulse" in ran.err and ".lite" in ran.err


def outputs_with_inputs_set_once(model, runs=3):
    loaded = runtime.interpreter(model)
    for port in range(len(runtime.unpack(model).subgraphs[0].inputs)):
        loaded.set_input(
            np.full(loaded.get_input_details(port)["shape"], 2 + port, np.float32), port
        )
    return [(loaded.invoke(), loaded.get_output(0).tobytes())[1] for _ in range(runs)]


def test_an_input_that_the_model_leaves_intact_stays_so_through_every_new_plan(cases):
    model = cases / "defaults/gain.tflite"
    expected = outputs_with_inputs_set_once(model.read_bytes())
    for source in (model, "planned.tflite"):
        assert run("solve", source, "--in-place", "--reorder", "-o", "planned.tflite").code == 0
        assert outputs_with_inputs_set_once(Path("planned.tflite").read_bytes()) == expected
    freed = run("solve", model, "--in-place", "--reuse-inputs", "-o", "freed.tflite", "--json")
    assert freed.json["peak"] == 2048
    assert outputs_with_inputs_set_once(Path("freed.tflite").read_bytes()) != expected
    assert memplan.solve("freed.tflite", in_place=True).peak == 2048


def test_an_input_that_was_planned_to_be_kept_stays_so_without_the_flag():
    run("solve", saved(averaged()), "--target", "host", "--keep-inputs", "-o", "kept.tflite")
    run("solve", "kept.tflite", "--target", "host", "--in-place", "-o", "again.tflite")
    assert len(set(outputs_with_inputs_set_once(Path("again.tflite").read_bytes()))) == 1


def test_an_input_pinned_at_zero_is_kept_from_scratch_by_a_last_reader():
    flags = ["--keep-inputs", "--constraints", saved({"x": {"fixed_offset": 0}}, "pin.json")]
    model, on = saved(averaged()), ["--target", "host", *flags]
    ran = run("solve", model, *on, "-o", "dma.tflite", "-o", "dma.h", "--json")
    written = Path("dma.tflite").read_bytes()
    assert (ran.code, ran.json["status"], runtime.offline_plan(written)[1][0]) == (0, "optimal", 0)
    assert outputs_with_inputs_set_once(written) == outputs_with_inputs_set_once(averaged(), 1) * 3
    assert runtime.run(written) == (ran.json["peak"], runtime.run(averaged()).outputs)
    assert memplan.arena("dma.tflite", target="host").arena == verdict_of(ran)["arena_after"]
    assert (
        "AddReshape" in Path("dma.h").read_text() and run("verify", "dma.tflite", *flags).code == 0
    )
    again = run("solve", "dma.tflite", *on, "--json")
    assert verdict_of(again)["arena_after"] == verdict_of(ran)["arena_after"]


def test_with_no_target_a_kept_input_outlasts_every_chips_scratch():
    assert run("solve", GESTURES, "--keep-inputs", "-o", "kept.tflite").code == 0
    assert all(memplan.verify("kept.tflite", target=it.name, keep_inputs=True) for it in CHIPS)


def test_no_plan_is_written_that_an_old_runtime_would_misread_to_its_harm():
    model = saved(with_branches(chain("a0", "a1"), chain("b0", "b1", "b2")))
    for target, name in (("cortex-m7-speed", "whole.tflite"), ("cortex-m7", "safe.tflite")):
        assert run("solve", model, "--target", target, "-o", name).code == 0
    whole = run("arena", "whole.tflite", "--target", "cortex-m7")
    assert whole.code == 1 and "On cortex-m7-arduino" in whole.out
    assert run("verify", "safe.tflite").code == 0
    # The old runtime reads the same offsets as the new one: none, for both branches.
    offsets = runtime.offline_plan(Path("safe.tflite").read_bytes())[1]
    assert set(offsets[:3] + offsets[7:]) == {-1}


def test_diff_of_models_sees_operators_flash_and_time():
    before, after = saved(build(chain("x", "y")), "old.tflite"), saved(averaged())
    found = memplan.diff(before, after, target="cortex-m7")
    assert (found.passed, found.added_operators, found.removed_operators) == (True, ("MEAN",), ())
    assert found.flash.growth == len(averaged()) - len(build(chain("x", "y")))
    assert found.instructions.growth > 0
    gates = (
        ["--same-operators"],
        ["--max-flash-growth", 0],
        ["--max-slowdown", 1],
        ["--max-growth", 0],
    )
    for gate in gates:
        assert run("diff", before, after, "--target", "cortex-m7", *gate).code == 1
        assert run("diff", after, after, "--target", "cortex-m7", *gate).code == 0
    assert "must register: MEAN" in run("diff", before, after).out
    assert run("diff", before, after, "--max-slowdown", 1).code == 2


def test_verify_names_the_options_that_only_the_plan_brings(cases):
    files = [cases / "defaults" / name for name in ("pin.json", "pin.plan.json")]
    assert "--bank sram=4096 --offsets ignore" in run("verify", *files).out
    assert run("verify", *files, "--json").json["options"]["offsets"] == "ignore"
    assert run("verify", *files, "--offsets", "pin").code == 1


def test_verify_fails_a_model_that_does_not_run_though_it_holds_no_plan(cases):
    model = cases / "defaults/softmax.tflite"
    assert [run("verify", model, "--target", it).code for it in ("esp32", "host")] == [1, 2]


def test_a_fault_of_several_chips_builds_is_said_once(cases):
    (fault,) = memplan.arena(cases / "defaults/softmax.tflite").verdict.sentences[1:]
    assert fault.startswith("On esp32, esp32-s3-nn1.2: ")


def test_a_branch_whose_shapes_are_placeholders_has_no_size():
    model = with_branches(chain("a0", "a1", width=1), chain("b0", "b1", width=1))
    (fault,) = memplan.arena(model, target="host").verdict.faults
    assert "'IF#0.2' passes on a tensor that has another size in subgraph 1" in fault
    with pytest.raises(RuntimeError):
        runtime.run(model)


def test_a_model_with_state_in_the_head_cannot_share_an_arena():
    graph = Subgraph()
    x = graph.input("x", [1, 1, 1, 16], "int8", quantization=(1.0, 0))
    graph.outputs = [graph.apply("CIRCULAR_BUFFER", [x], "history", shape=[1, 4, 1, 16])]
    assert memplan.arena(build(graph), target="host").fits
    (fault,) = memplan.arena([GESTURES, build(graph)], target="host").verdict.faults
    assert fault.startswith("Model 2: it keeps 'history' in the head")


def test_an_input_that_only_other_chips_leave_intact_costs_no_peak_and_stays_so(cases):
    model = cases / "defaults/custom.tflite"
    needs = ["--scratch", saved({"MyOp#0.2": {"state": 0}}, "s.json")]

    def intact(path):
        options = read_options(scratch="s.json")
        found = TargetModel(parse_model(Path(path).read_bytes(), ""), options).held.intact_inputs
        return {build.name for build in found.get("t0", ())}

    assert intact(model) and not any(name.startswith("reference") for name in intact(model))
    peaks = []
    for flags in ([], ["--reuse-inputs"], ["--alignment", 32], ["--in-place"]):
        ran = run("solve", model, *needs, *flags, "-o", "new.tflite", "--json")
        assert ran.code == 0 and (
            intact("new.tflite") >= intact(model) or flags[0] == "--reuse-inputs"
        )
        peaks.append(ran.json["peak"])
    assert peaks[0] == peaks[1] == 6912


def test_with_no_target_diff_gates_every_chip_and_not_only_the_greatest():
    assert run("solve", GESTURES, "--in-place", "--reorder", "-o", "before.tflite").code == 0
    found = memplan.diff("before.tflite", GESTURES, max_arena_growth=0)
    assert memplan.arena(GESTURES).arena < memplan.arena("before.tflite").arena
    assert (found.passed, found.arena.title) == (False, "whole arena on reference")


def test_no_order_is_written_in_which_a_builds_assertion_would_stop_an_operator():
    graph, unit = Subgraph(), {"quantization": (1.0, 0)}
    x, y = (
        graph.input("x", [1, 2, 2, 256], "int8", **unit),
        graph.input("y", [1, 64, 64], "int8", **unit),
    )
    kept = ("ReducerOptions", {"KeepDims": True})
    graph.outputs = [
        graph.apply("MEAN", [x, ints(graph, 1, 2)], f"mean{n}", kept, shape=[1, 1, 1, 256])
        for n in range(4)
    ]
    weights = graph.constant("w", np.ones((4, 64), np.int8), **unit)
    dense = ("FullyConnectedOptions", {})
    graph.outputs += [
        graph.apply("FULLY_CONNECTED", [y, weights, -1], "z", dense, shape=[1, 64, 4])
    ]
    model, flags = saved(build(graph)), ["--reorder", "--reuse-inputs", "--work-limit", 20]
    for target, moves in (("cortex-m7-size", True), ("cortex-m7-speed", False)):
        ran = run("solve", model, "--target", target, *flags, "-o", "new.tflite", "--json")
        assert (ran.code, ran.json["order"][0].startswith("FULLY")) == (0, moves)
        assert memplan.arena("new.tflite", target=target).fits
    run("solve", model, "--target", "cortex-m7-size", *flags, "-o", "moved.json")
    on = ["--target", "cortex-m7-speed"]
    assert "in the new order" in run("verify", model, "moved.json", *on).out
    assert run("export", model, "moved.json", *on, "-o", "bad.tflite").code != 0
