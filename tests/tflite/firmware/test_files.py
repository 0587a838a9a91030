"""The header and the C array, compiled against a mock of the runtime's headers."""

import itertools
import re
import subprocess
from pathlib import Path

import pytest

import memplan
from memplan.tflite.arena.scratch import scratch_requests
from memplan.tflite.file.c_array import tflite_bytes
from memplan.tflite.model import read_model_file
from memplan.tflite.targets import target_named
from tests.cli.run import run
from tests.tflite.model import runtime
from tests.tflite.model.test_write import averaged

HERE = Path(__file__).parent
GESTURES = HERE.parents[2] / "models" / "gestures.tflite"
STRICT = ["-Wall", "-Wextra", "-Wshadow", "-Werror", "-pedantic", "-I.", f"-I{HERE / 'mock'}"]
FILES = ["--prefix", "model", "-o", "model.h", "-o", "model.cc"]
BANKS = ["--bank", "fast=40KiB", "--bank", "slow=1MiB"]
MAIN = """
#include "model.h"
#include "tensorflow/lite/micro/micro_mutable_op_resolver.h"
alignas(MODEL_ARENA_ALIGNMENT) unsigned char arena[MODEL_ARENA_SIZE];
int main() {
    tflite::MicroMutableOpResolver<MODEL_OPERATOR_COUNT> exact;
    tflite::MicroMutableOpResolver<0> full;
    if (model_add_operators(exact) != kTfLiteOk || model_add_operators(full) == kTfLiteOk) return 1;
    std::printf("%d %u\\n", MODEL_ARENA_SIZE, model_model_len);
}
"""


@pytest.fixture(autouse=True)
def _in_a_fresh_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


def constants(path="model.h"):
    found = re.findall(r"^#define MODEL_(\w+) (\d+)$", Path(path).read_text(), re.MULTILINE)
    return {name: int(value) for name, value in found}


@pytest.mark.parametrize(("command", "standard"), [("arena", "c++11"), ("solve", "c++20")])
def test_the_header_sizes_the_arena_and_registers_exactly_the_operators(command, standard):
    assert run(command, GESTURES, "--target", "cortex-m7", *FILES).code == 0
    Path("main.cc").write_text(MAIN)
    subprocess.run(["c++", f"-std={standard}", *STRICT, "main.cc", "model.cc"], check=True)
    *added, last = subprocess.check_output(["./a.out"], text=True).splitlines()
    (written,) = memplan.arena("model.cc", target="cortex-m7").models
    assert [each.upper() for each in added] == [each.replace("_", "") for each in written.operators]
    assert last == f"{written.arena} {written.flash}"


def test_c_finds_the_array_through_the_header_whatever_the_files_are_called():
    assert run("solve", GESTURES, "-o", "2 é-v1.0_.c", "-o", "other.h", "-o", "m.tflite").code == 0
    Path("main.c").write_text(
        '#include <stdio.h>\n#include "other.h"\nchar arena[MEMPLAN_ARENA_SIZE];\n'
        "int main(void) { fwrite(g_2_v1_0, 1, g_2_v1_0_len, stdout); return (size_t)g_2_v1_0 % 16;}"
    )
    subprocess.run(["cc", "-std=c11", *STRICT, "main.c", "2 é-v1.0_.c"], check=True)
    model = Path("m.tflite").read_bytes()
    assert subprocess.check_output(["./a.out"]) == model == tflite_bytes("2 é-v1.0_.c")


def test_with_no_target_every_size_is_the_greatest_of_the_chips():
    run("solve", GESTURES, "--alignment", 64, *FILES)
    chips = memplan.arena("model.cc").verdict.chips
    sizes = constants()
    assert sizes["ARENA_SIZE"] == sizes["BANK_arena_SIZE"] == max(each.arena for each in chips)
    assert sizes["PERSISTENT_ARENA_SIZE"] == max(each.two_arenas[0] for each in chips)
    assert sizes["ARENA_ALIGNMENT"] == 64
    source = Path("model.cc").read_text()
    assert f"arena_bytes = {sizes['ARENA_SIZE']};" in source and "arena to 64 bytes" in source


def test_two_arenas_leave_room_for_what_set_up_borrows(cases):
    Path("small.tflite").write_bytes(averaged())
    run(
        "arena",
        cases / "defaults/gain.tflite",
        "--target",
        "reference",
        "-o",
        "large.h",
        *FILES[:2],
    )
    run("arena", "small.tflite", "--target", "reference-speed", *FILES)
    (small,) = memplan.arena("model.cc", target="reference-speed").models
    assert constants("large.h")["NON_PERSISTENT_ARENA_SIZE"] == 3 * 1024
    assert constants()["NON_PERSISTENT_ARENA_SIZE"] >= small.set_up - small.tail > small.head
    assert constants()["PERSISTENT_ARENA_SIZE"] > small.tail


@pytest.mark.parametrize("command", ["arena", "solve"])
def test_files_hold_no_size_that_is_not_enough(cases, command):
    assert run(command, cases / "defaults/rnn_sequence.tflite", *FILES).code == 1
    assert run(command, GESTURES, "--capacity", "4KiB", *FILES).code == 1
    assert not list(Path().iterdir())
    assert run(command, cases / "defaults/custom.tflite", *FILES).code == 3
    assert not [name for name in constants() if "SIZE" in name]
    assert constants()["OPERATOR_COUNT"] == 2 and 'AddCustom("MyOp"' in Path("model.h").read_text()
    assert "arena_bytes" not in Path("model.cc").read_text()


def test_a_name_in_a_model_stays_text(cases):
    model = (cases / "defaults/custom.tflite").read_bytes().replace(b"MyOp", b'*/"\\')
    Path("odd.tflite").write_bytes(model)
    assert run("arena", "odd.tflite", *FILES).code == 3
    subprocess.run(["c++", *STRICT, "-fsyntax-only", "-include", "model.h", "model.cc"], check=True)


def asked_of_a_planner(model, build):
    """The size, first and last of each tensor and then each request, as the runtime counts them."""
    file, unpacked = read_model_file(model, ""), runtime.unpack(model)
    spans, requests = runtime.lifetimes(unpacked), scratch_requests(file, {}, target_named(build))
    asked = [
        (runtime.rounded_size(tensor), *spans[number, index])
        for number, subgraph in enumerate(unpacked.subgraphs)
        for index, tensor in enumerate(subgraph.tensors)
        if unpacked.buffers[tensor.buffer].data is None
    ]
    for time, operator in enumerate(file.operators, 1):
        asked += [(size, time, time) for size in requests[operator.id]]
    return asked


def placed(buffers, *arguments):
    text = "".join(f"{size} {first} {last}\n" for size, first, last in buffers)
    ran = subprocess.run(["./a.out", *arguments], input=text, capture_output=True, text=True)
    return (
        None if ran.returncode else [list(map(int, it.split())) for it in ran.stdout.splitlines()]
    )


@pytest.mark.parametrize(
    ("target", "builds", "flags"),
    [
        (["--target", "cortex-m55"], ["cortex-m55-speed", "cortex-m55-size"], []),
        ([], ["reference-size", "cortex-m7-arduino", "esp32-s3-nn1.2"], ["-DOLD_RUNTIME"]),
    ],
)
def test_the_planner_keeps_every_builds_buffers_apart_and_in_their_banks(target, builds, flags):
    solved = run("solve", GESTURES, *target, *BANKS, "--reorder", *FILES, "--json")
    verdict, sizes = solved.json["details"]["tflite_micro"], constants()
    assert verdict["banks"] == {"fast": sizes["BANK_fast_SIZE"], "slow": sizes["ARENA_SIZE"]}
    subprocess.run(["c++", "-std=c++11", *STRICT, *flags, HERE / "place.cc"], check=True)
    for build in builds:
        buffers = asked_of_a_planner(tflite_bytes("model.cc"), build)
        *places, (head,) = placed(buffers)
        assert {bank for bank, _ in places} == {0, 1}
        assert head + memplan.arena(GESTURES, target=build).models[0].tail <= sizes["ARENA_SIZE"]
        rows = [(*buffer, *place) for buffer, place in zip(buffers, places, strict=True)]
        for size, _, _, bank, offset in rows:
            assert 0 <= offset <= (sizes["BANK_fast_SIZE"], head)[bank] - size
        for a, b in itertools.combinations(rows, 2):
            if a[3] == b[3] and a[1] <= b[2] and b[1] <= a[2]:
                assert a[4] + a[0] <= b[4] or b[4] + b[0] <= a[4]

    (size, first, last), *rest = buffers
    assert placed([(size + 16, first, last), *rest]) is None
    assert placed([(size, first, last + 1), *rest]) is None
    assert placed(buffers[:5]) is None
    assert placed(buffers, "misaligned") is None


def test_the_planner_counts_lifetimes_through_control_flow_as_the_runtime_does(cases):
    model = cases / "tflite/if_twice.tflite"
    run("solve", model, "--target", "host", "--bank", "fast=64", "--bank", "slow=1MiB", *FILES)
    rows = re.findall(r"^ +\{(\d+), (\d+), (\d+), [01], \d+\},$", Path("model.h").read_text(), re.M)
    assert [tuple(map(int, row)) for row in rows] == asked_of_a_planner(model.read_bytes(), "host")


def test_a_model_for_several_banks_is_sound_without_its_planner_too():
    run("solve", GESTURES, "--target", "host", *BANKS, "--in-place", "-o", "banks.tflite")
    assert memplan.verify("banks.tflite", target="host").valid
    outputs = [
        runtime.run(Path(each).read_bytes(), 1).outputs for each in ("banks.tflite", GESTURES)
    ]
    assert outputs[0] == outputs[1]
