"""The CMake package, building firmware for the host against a mock of the runtime's headers."""

import shutil
import subprocess
import sys
from pathlib import Path

import memplan
from tests.cli.run import run
from tests.tflite.firmware.test_files import GESTURES, HERE, MAIN

PROJECT = f"""
cmake_minimum_required(VERSION 3.18)
project(firmware C CXX)
find_package(memplan REQUIRED)
add_compile_options(-Wall -Wextra -Werror)
include_directories("{HERE / "mock"}")

add_executable(planned main.cc)
memplan_add_model(planned "my model.tflite" CHIP stm32h743 MODE plan CAPACITY ${{ROOM}})

add_executable(shrunk EXCLUDE_FROM_ALL main.cc)
memplan_add_model(shrunk "my model.tflite" CHIP cortex-m7 OPTIONS --work-limit 20)

add_executable(compiled EXCLUDE_FROM_ALL compiled.c)
memplan_add_model(compiled "my model.tflite" CHIP host MODE compile NAME net)
"""
COMPILED = """
#include "net.h"
_Alignas(NET_ARENA_ALIGNMENT) static char arena[NET_ARENA_SIZE];
int main(void) { net_init(arena); net_invoke(arena); return net_output_size(0) != 6; }
"""


def test_a_build_makes_the_models_files_remakes_them_and_fails_if_they_do_not_fit(tmp_path, cases):
    for name, text in (("CMakeLists.txt", PROJECT), ("main.cc", MAIN), ("compiled.c", COMPILED)):
        (tmp_path / name).write_text(text)
    model, build = shutil.copy(GESTURES, tmp_path / "my model.tflite"), tmp_path / "build"
    command = tmp_path / "memplan"
    command.write_text(f'#!/bin/sh\nexec "{sys.executable}" -m memplan "$@"\n')
    command.chmod(0o755)

    def cmake(*arguments):
        program = shutil.which("cmake", path=Path(sys.executable).parent) or "cmake"
        return subprocess.run([program, *arguments], capture_output=True, text=True)

    def built(*targets):
        done = cmake("--build", build, "--target", *targets)
        assert done.returncode == 0, done.stdout + done.stderr
        return done.stdout

    def size(target):
        return int(subprocess.check_output([build / target]).split()[-2])

    package = [f"-Dmemplan_DIR={run('cmake-dir').out.strip()}", f"-DMEMPLAN_EXECUTABLE={command}"]
    configured = cmake("-S", tmp_path, "-B", build, *package, "-DROOM=64KiB")
    assert (configured.returncode, configured.stderr) == (0, "")
    assert built("planned", "shrunk", "compiled").count("memplan: ") == 3
    assert size("shrunk") <= size("planned") <= 64 * 1024 < memplan.arena(model).arena
    subprocess.run([build / "compiled"], check=True)
    assert "memplan: " not in built("planned")

    model.write_bytes((cases / "defaults/gain.tflite").read_bytes())
    assert "memplan: " in built("planned")
    assert size("planned") == memplan.arena(model, target="cortex-m7").arena

    cmake("-B", build, "-S", tmp_path, "-DROOM=1KiB")
    failed = cmake("--build", build)
    assert failed.returncode and "more than the capacity" in failed.stdout
    assert not list(build.glob("memplan/planned_model/model.*"))
