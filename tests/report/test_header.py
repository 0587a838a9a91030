import re
import shutil
import subprocess
from pathlib import Path

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import memplan
from memplan.report.header import c_name
from tests.report.inputs import (
    AWKWARD_IDS,
    TWO_BANKS,
    TWO_BANKS_PLAN,
    awkward_graph,
    problem,
    stacked,
)

PROGRAM = Path(__file__).with_name("fill_and_check.c")
C11, CXX17 = ("cc", "-xc", "-std=c11"), ("c++", "-xc++", "-std=c++17")
both_languages = pytest.mark.parametrize("language", [C11, CXX17], ids=["C11", "C++17"])


def compile_with(language, *arguments):
    if not shutil.which(language[0]):
        pytest.skip(f"{language[0]} is not on PATH")
    strict = ["-Wall", "-Wextra", "-Werror", "-pedantic"]
    return subprocess.run([*language, *strict, *arguments], capture_output=True, text=True)


def run_program(folder, language=C11):
    built = compile_with(language, PROGRAM, "-I", folder, "-o", folder / "run")
    assert built.returncode == 0, built.stderr
    return subprocess.run([folder / "run"], capture_output=True, text=True)


def printed(ran, kind):
    return [bytes.fromhex(each).decode() for each in re.findall(rf"{kind} (\w+)", ran.stdout)]


def macros(path):
    found = re.findall(r"^#define (\w+) (\d+)", path.read_text(), re.MULTILINE)
    return {name: int(value) for name, value in found}


@pytest.mark.parametrize(
    ("name", "language"),
    [
        ("planted/tight_101.csv", C11),
        ("banks_split.json", CXX17),
        ("gaps.csv", CXX17),
        ("empty_buffers.csv", C11),
        ("view_skip.json", C11),
        ("in_place_order.json", C11),
    ],
)
def test_every_buffer_survives_from_its_first_step_to_its_last(cases, tmp_path, name, language):
    upper = "exclusive" if name == "empty_buffers.csv" else None
    result = memplan.solve(cases / name, workers=1, fit=True, upper=upper)
    memplan.export(cases / name, result, tmp_path / "plan.h")
    ran = run_program(tmp_path, language)
    assert (ran.returncode, ran.stderr) == (0, "")
    assert printed(ran, "buffer") == list(result.plan)


def test_the_program_notices_an_overlap(tmp_path):
    header = tmp_path / "plan.h"
    memplan.export(problem("ab"), stacked("ab"), header)
    header.write_text(header.read_text().replace('{"b", 0, 1, 16,', '{"b", 0, 1, 15,'))
    ran = run_program(tmp_path)
    assert (ran.returncode, ran.stderr) == (1, "overwritten: a\n")


@both_languages
def test_awkward_ids_compile_and_come_back_as_they_were(tmp_path, language):
    graph = awkward_graph()
    memplan.export(graph, memplan.solve(graph, workers=1), tmp_path / "plan.h")
    ran = run_program(tmp_path, language)
    assert ran.returncode == 0
    assert printed(ran, "buffer") == AWKWARD_IDS
    assert printed(ran, "step") == AWKWARD_IDS[:-1]
    assert sum(name.endswith("_OFFSET") for name in macros(tmp_path / "plan.h")) == len(AWKWARD_IDS)


def test_the_steps_are_in_the_order_that_was_chosen(cases, tmp_path):
    result = memplan.solve(cases / "branches.json", reorder=True, workers=1)
    memplan.export(cases / "branches.json", result, tmp_path / "plan.h")
    ran = run_program(tmp_path)
    assert ran.returncode == 0
    assert tuple(printed(ran, "step")) == result.order
    assert result.order != tuple(memplan.load(cases / "branches.json").steps)


@both_languages
def test_each_bank_is_defined_in_a_section_of_its_own(tmp_path, language):
    memplan.export(TWO_BANKS, TWO_BANKS_PLAN, tmp_path / "plan.h")
    (tmp_path / "banks.c").write_text(
        '#define MEMPLAN_BANK_tcm_SECTION ".dtcm"\n#include "plan.h"\n'
        "MEMPLAN_BANK_tcm_DEFINE(fast);\nMEMPLAN_BANK_sram_DEFINE(slow);\n"
    )
    assembly = compile_with(language, "-S", tmp_path / "banks.c", "-o", "-").stdout
    pattern = r"\.section\s+(\.dtcm|\.memplan_sram)\b.*?\.size\s+(fast|slow), (\d+)"
    assert sorted(re.findall(pattern, assembly, re.DOTALL)) == [
        (".dtcm", "fast", "64"),
        (".memplan_sram", "slow", "136"),
    ]


def test_a_models_header_carries_the_whole_arena(tmp_path):
    model = Path(__file__).parents[2] / "models/gestures.tflite"
    result = memplan.solve(model, target="cortex-m7", in_place=True)
    for name in ("plan.h", "planned.tflite"):
        memplan.export(model, result, tmp_path / name)
    needed = memplan.arena(tmp_path / "planned.tflite", target="cortex-m7").arena
    assert macros(tmp_path / "plan.h")["MEMPLAN_ARENA_SIZE"] == needed > result.peak


def test_the_macros_hold_the_plan(tmp_path):
    memplan.export(TWO_BANKS, TWO_BANKS_PLAN, tmp_path / "plan.h", prefix="kws_")
    expected = {
        "KWS_BANK_COUNT": 2,
        "KWS_BANK_tcm_SIZE": 64,
        "KWS_BANK_tcm_ALIGNMENT": 16,
        "KWS_BANK_sram_INDEX": 1,
        "KWS_BANK_sram_SIZE": 136,
        "KWS_BANK_sram_ALIGNMENT": 8,
        "KWS_BANK_sram_CAPACITY": 256,
        "KWS_BUFFER_COUNT": 4,
        "KWS_BUFFER_state_BANK": 1,
        "KWS_BUFFER_state_OFFSET": 96,
        "KWS_BUFFER_state_SIZE": 40,
    }
    assert expected.items() <= macros(tmp_path / "plan.h").items()


@both_languages
@pytest.mark.parametrize(
    "buffers",
    [[], [{"id": "a", "bytes": 2**50, "first": 2**61, "last": 2**62 - 1}]],
    ids=["none", "huge"],
)
def test_a_header_compiles_by_itself(tmp_path, language, buffers):
    plan = {each["id"]: 0 for each in buffers}
    options = {"constraints": {"*": {"alignment": 2}}} if buffers else {}
    memplan.export({"buffers": buffers}, plan, tmp_path / "plan.h", **options)
    built = compile_with(language, "-c", tmp_path / "plan.h", "-o", tmp_path / "plan.o")
    assert built.returncode == 0, built.stderr


@pytest.mark.parametrize(("second_prefix", "compiles"), [("other", True), ("net", False)])
def test_two_plans_need_two_prefixes(tmp_path, second_prefix, compiles):
    memplan.export(problem("a"), stacked("a"), tmp_path / "one.h", prefix="net")
    memplan.export(problem("ab"), stacked("ab"), tmp_path / "two.h", prefix=second_prefix)
    built = compile_with(C11, "-fsyntax-only", "-include", tmp_path / "one.h", tmp_path / "two.h")
    assert (built.returncode == 0) == compiles


def test_names_never_change():
    assert c_name("conv_1") == "conv_1"
    assert c_name("conv/1") == "conv_1_xff2c1ab3787c"
    assert c_name("重み") == "xd8eeb07fba45"


@settings(derandomize=True, deadline=None, database=None)
@given(st.sets(st.text(alphabet="aA1_/ é", min_size=1, max_size=4), max_size=30))
def test_names_are_distinct_even_from_an_id_that_copies_one(ids):
    ids |= {c_name(each) for each in ids}
    names = {c_name(each) for each in ids}
    assert len(names) == len(ids)
    assert all(re.fullmatch(r"[A-Za-z0-9]+(_[A-Za-z0-9]+)*", name) for name in names)


@pytest.mark.parametrize("prefix", ["", "9lives", "_net", "a__b", "my-net", "é", "a\n"])
def test_a_prefix_that_is_no_c_name_is_refused(tmp_path, prefix):
    with pytest.raises(memplan.MemplanError, match="prefix"):
        memplan.export(problem("a"), stacked("a"), tmp_path / "plan.h", prefix=prefix)
    assert not list(tmp_path.iterdir())
