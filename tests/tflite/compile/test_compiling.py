"""`memplan compile` and `memplan.compile`, as a user meets them."""

import csv
import math
import random
import re
import subprocess
from pathlib import Path

import pytest

import memplan
from memplan.tflite.compile import fixed_point
from models.tflite_builder import Operator, build
from tests.cli.run import run
from tests.tflite.compile.building import STRICT
from tests.tflite.compile.networks import QuantisedNet

GESTURES = Path(__file__).parents[3] / "models" / "gestures.tflite"


def small_net(dtype="int8", *, inputs=1):
    net = QuantisedNet(random.Random(1), dtype)
    x = net.input([1, 24, 8, 2])
    for _ in range(inputs - 1):
        x = net.binary(x, net.input([1, 24, 8, 2]))
    x = net.depthwise(net.convolution(x, 16), same_size=True)
    net.graph.outputs = [net.convolution(x, 2)]
    return net


SMALL = build(small_net().graph)


@pytest.fixture
def small(tmp_path):
    (tmp_path / "small.tflite").write_bytes(SMALL)
    return tmp_path / "small.tflite"


def test_the_command_writes_a_checked_folder_and_says_what_it_takes(small, tmp_path):
    folder = tmp_path / "new" / "code"
    ran = run("compile", small, "--target", "cortex-m7", "-o", folder, "--check", "--json")

    assert ran.code == 0
    result = ran.json
    assert sorted(result["files"]) == sorted(map(str, folder.iterdir()))
    assert result["arena"] < result["arena_before"] / 2
    assert result["flash"] < result["flash_before"]
    assert result["stack"] < 1024 and result["slowdown"] <= 10 and result["checked_tensors"] == 4
    assert f"#define MODEL_ARENA_SIZE {result['arena']}\n" in (folder / "model.h").read_text()
    assert "arm_convolve_s8" in (folder / "model_kernels.h").read_text()
    assert "cmsis-nn" in (folder / "CMakeLists.txt").read_text()


def test_the_summary_has_the_interpreter_and_shrink_beside_it(small, tmp_path):
    pictures = ["-o", tmp_path / "plan.svg", "-o", tmp_path / "plan.html"]
    ran = run("compile", small, "--target", "cortex-m55", *pictures)
    rows = [re.search(rf"^{name}\D+([\d,]+)", ran.out, re.M) for name in ("TFL", "shrink", "comp")]
    stock, shrunk, compiled = (int(row[1].replace(",", "")) for row in rows)
    assert stock >= shrunk > compiled
    assert all(f"{compiled:,} bytes" in path.read_text() for path in pictures[1::2])


def test_two_models_share_an_arena_and_have_no_writable_data(tmp_path):
    net = small_net()
    for tensor in net.graph.tensors:
        tensor.name = f'*/ #error "{id(tensor)}??/\n\\ {{}} \N{RIGHT-TO-LEFT OVERRIDE} /*'
    memplan.compile(build(net.graph), tmp_path / "a", target="reference", prefix="first")
    memplan.compile(SMALL, tmp_path / "b", target="esp32", prefix="second", max_slowdown=900)
    (tmp_path / "main.cc").write_text("""
        #include <string.h>
        #include "a/first.h"
        #include "b/second.h"
        alignas(FIRST_ARENA_ALIGNMENT) char arena[FIRST_ARENA_SIZE + SECOND_ARENA_SIZE], seen[384];
        int main() {
            first_init(arena);
            memset(first_input(arena, 0), 9, first_input_size(0));
            first_invoke(arena);
            memcpy(seen, first_output(arena, 0), first_output_size(0));
            second_init(arena);
            memset(second_input(arena, 0), 9, second_input_size(0));
            second_invoke(arena);
            return memcmp(seen, second_output(arena, 0), 384) || first_input(arena, 1);
        }""")

    def tool(*words):
        return subprocess.run(words, cwd=tmp_path, check=True, stdout=subprocess.PIPE).stdout

    tool("cc", *STRICT, "-O2", "-fno-pie", "-c", "a/first.c", "b/second.c")
    tool("c++", "-no-pie", "main.cc", "first.o", "second.o", "-o", "main")
    tool(tmp_path / "main")
    symbols = [line.split()[-2:] for line in tool("nm", "first.o").decode().splitlines()]
    assert {kind for kind, _ in symbols} <= set("TtrU")
    assert {name for kind, name in symbols if kind == "U"} <= {"memmove", "memcpy", "memset"}


def test_a_capacity_buys_speed_and_one_too_small_writes_nothing(small, tmp_path):
    least = memplan.compile(SMALL, target="cortex-m7", max_slowdown=100)
    roomy = memplan.compile(SMALL, target="cortex-m7", capacity="64KiB")
    assert least.arena < roomy.arena and least.slowdown > roomy.slowdown
    assert memplan.compile(SMALL, target="cortex-m7", max_slowdown=100, capacity=least.arena).fits

    folder = tmp_path / "code"
    ran = run("compile", small, "--target", "cortex-m7", "--capacity", 200, "-o", folder, "--json")
    assert (ran.code, ran.json["files"], folder.exists()) == (1, [], False)


def test_it_names_the_slowdown_that_would_fit():
    room = memplan.compile(SMALL, target="cortex-m55", max_slowdown=1000).arena * 5 // 4
    refused = memplan.compile(SMALL, target="cortex-m55", max_slowdown=0, capacity=room)
    assert not refused.fits
    percent = int(re.search(r"(\d+) would make it fit", refused.notes[-1])[1])
    assert memplan.compile(SMALL, target="cortex-m55", max_slowdown=percent, capacity=room).fits


def test_code_that_is_too_slow_is_refused_with_a_limit_that_works(small, tmp_path):
    command = ["compile", small, "--target", "esp32-s3", "-o", tmp_path / "code", "--json"]
    refused = run(*command)
    assert (refused.code, (tmp_path / "code").exists()) == (1, False)

    limit = int(re.search(r"Give --max-slowdown (\d+)", refused.json["notes"][0])[1])
    allowed = run(*command, "--max-slowdown", limit)
    assert allowed.code == 0 and 15 < allowed.json["slowdown"] <= limit
    assert allowed.json["arena"] < refused.json["arena"]


def test_a_variable_is_stored_by_rows():
    net = QuantisedNet(random.Random(1), "int8")
    joined = net.stream(net.input([1, 1, 64, 4]))
    net.graph.outputs = [joined]
    state, output = 2 * 256, math.prod(net.shape(joined))
    result = memplan.compile(build(net.graph, *net.starts), target="host", max_slowdown=1000)
    assert output == 3 * 256 and result.arena < state + output + state


def test_the_busiest_windows_take_the_first_bank():
    result = memplan.compile(SMALL, target="reference", bank={"dtcm": 700, "sram": "8KiB"})
    assert 0 < result.banks["dtcm"] <= 700 and result.arena == sum(result.banks.values())
    calls = re.findall(r"depthwise\(&op1, (\w+) \+", result.sources["model.c"])
    assert set(calls) == {"in_dtcm"}
    assert not memplan.compile(SMALL, target="reference", bank={"dtcm": 64, "sram": 64}).fits


def test_several_inputs_are_kept_and_a_streamed_one_is_never_whole():
    two = build(small_net(inputs=2).graph)
    kept, reused = (memplan.compile(two, target="host", reuse_inputs=x) for x in (False, True))
    assert kept.arena >= 3 * 384 and reused.arena < kept.arena

    streamed = memplan.compile(SMALL, target="host", stream_input=True).sources["model.h"]
    assert "MODEL_ROW_COUNT 24\n" in streamed and "MODEL_ROW_SIZE 16 " in streamed
    assert "model_input(" not in streamed
    with pytest.raises(memplan.MemplanError, match="one input, not 2"):
        memplan.compile(two, target="host", stream_input=True)


def test_a_model_that_only_reshapes_needs_no_call():
    net = QuantisedNet(random.Random(0), "int8")
    net.graph.outputs = [net.reshaped(net.input([1, 4, 8]), 32)]
    result = memplan.compile(build(net.graph), target="cortex-m7", check=True)
    assert (result.arena, result.checked_tensors) == (32, 2)


def test_a_refusal_names_every_operator_and_points_to_shrink(tmp_path):
    net = small_net("float32")
    last = net.graph.apply("MyOwnOperator", [net.graph.apply("COS", net.graph.outputs)])
    net.graph.outputs = [last]
    (tmp_path / "float.tflite").write_bytes(build(net.graph))
    ran = run("compile", tmp_path / "float.tflite", "--target", "cortex-m4", "--json")
    assert (ran.code, ran.error["code"]) == (2, "Unsupported")
    for words in ("DEPTHWISE_CONV_2D on float32", "COS", "MyOwnOperator", "memplan shrink"):
        assert words in ran.error["message"]


@pytest.mark.parametrize(
    "damage",
    [
        lambda graph: setattr(graph.tensors[-1], "shape", [1, 24, 9, 2]),
        lambda graph: setattr(graph.tensors[-1], "quantization", None),
        lambda graph: setattr(graph.tensors[-1], "quantization", (0.0, 0)),
        lambda graph: setattr(graph.tensors[-1], "quantization", (0.1, 2**40)),
        lambda graph: setattr(graph.tensors[1], "data", graph.tensors[1].data[:3]),
        lambda graph: setattr(graph.tensors[0], "shape", [0, 24, 8, 2]),
        lambda graph: graph.operators.pop(1),
        lambda graph: graph.operators.append(Operator("ADD", [0], [len(graph.tensors) - 1])),
        lambda graph: graph.outputs.clear(),
    ],
)
def test_a_damaged_model_gets_an_error_and_no_code(damage):
    graph = small_net().graph
    damage(graph)
    with pytest.raises(memplan.MemplanError):
        memplan.compile(build(graph), target="cortex-m7")


@pytest.mark.parametrize(
    ("options", "words"),
    [
        ({"target": None}, "cortex-m55"),
        ({"prefix": "9 lives"}, "prefix"),
        ({"max_slowdown": float("nan")}, "max_slowdown"),
        ({"capacity": 9000, "bank": {"a": 9000}}, "not both"),
        ({"stream_input": True, "keep_inputs": True}, "cannot be kept"),
    ],
)
def test_bad_options_are_named(options, words):
    with pytest.raises(memplan.MemplanError, match=words):
        memplan.compile(SMALL, **{"target": "host"} | options)


def test_it_replaces_its_own_files_but_not_the_firmwares(tmp_path):
    first = memplan.compile(SMALL, tmp_path, target="host")
    assert memplan.compile(SMALL, tmp_path, target="host").sources == first.sources
    (tmp_path / "CMakeLists.txt").write_text("project(firmware)\n")
    with pytest.raises(memplan.MemplanError, match="would be lost"):
        memplan.compile(SMALL, tmp_path, target="host")
    assert (tmp_path / "CMakeLists.txt").read_text() == "project(firmware)\n"


def test_the_check_catches_a_wrong_bit_and_writes_nothing(small, tmp_path, monkeypatch):
    monkeypatch.setattr(fixed_point, "nearest", lambda value: int(value * 0.98))
    ran = run("compile", small, "--target", "host", "--check", "-o", tmp_path / "code", "--json")
    assert (ran.code, ran.error["code"]) == (1, "OutputsDiffer")
    assert not (tmp_path / "code").exists()


def test_the_example_needs_a_quarter_of_the_ram():
    result = memplan.compile(GESTURES, target="cortex-m7")
    assert result.arena <= result.arena_before / 4


def test_person_detect_fits_in_16_kib(corpus):
    result = memplan.compile(corpus / "tflite/person_detect.tflite", target="cortex-m7")
    assert result.arena <= 16 * 1024 and result.slowdown <= 3


@pytest.mark.parametrize("name", ["tiny_vww", "tiny_kws", "rock_paper", "tiny_wakeword"])
def test_the_corpus_reaches_its_known_figures(corpus, name):
    with (corpus / "COMPILED.tsv").open() as table:
        (row,) = (each for each in csv.DictReader(table, delimiter="\t") if name in each["file"])
    for column in ("rows", "streamed"):
        options = {"max_slowdown": 100, "stream_input": column == "streamed"}
        result = memplan.compile(corpus / row["file"], target="cortex-m7", **options)
        assert result.arena <= 1.02 * int(row[column])
