"""Compiled code against the real interpreter, tensor by tensor and over several runs."""

import shutil
import subprocess
from pathlib import Path

import numpy as np
import pytest

from memplan.core.problem import Bank
from memplan.tflite.compile import check
from memplan.tflite.compile.operation import LOWERINGS
from tests.tflite.compile.building import STRICT, quickly_placed, run_and_compare, write_traced
from tests.tflite.compile.cuts import lowered, random_cut
from tests.tflite.compile.networks import random_network

SEEDS = range(8)
BOARD = Path(__file__).parent / "board"


def test_the_networks_hold_every_operator():
    models = [lowered(random_network(seed))[0] for seed in SEEDS]
    assert {each.name for model in models for each in model.operators} == set(LOWERINGS)


@pytest.mark.parametrize("seed", SEEDS)
def test_any_cut_gives_the_interpreters_tensors(seed, tmp_path):
    model, program = lowered(random_network(seed), keep=seed % 4 == 1, stream=seed % 4 == 2)
    banks = [Bank("fast one", 400), Bank("sram")] if seed % 3 == 2 else []
    placed = quickly_placed(program, random_cut(program, seed), moves=seed // 2 % 3, banks=banks)

    first_run = run_and_compare(tmp_path, model, placed)[0]

    varied = [len(set(values)) > 2 for values in first_run.values()]
    assert np.mean(varied) > 0.7, "saturated tensors would hide mistakes"


def test_on_an_emulated_cortex_m7(tmp_path):
    if not (shutil.which("arm-none-eabi-gcc") and shutil.which("qemu-system-arm")):
        pytest.skip("needs arm-none-eabi-gcc and qemu-system-arm")
    model, program = lowered(random_network(2), stream=True)
    expected = write_traced(tmp_path, model, quickly_placed(program, random_cut(program, 0)))
    build = ["arm-none-eabi-gcc", "-mcpu=cortex-m7", "-mthumb", "-O2", *STRICT]
    build += ["--specs=rdimon.specs", "-T", BOARD / "mps2.ld", BOARD / "start.c"]
    subprocess.run([*build, "model.c", "check.c", "-lm", "-o", "a.elf"], cwd=tmp_path, check=True)

    emulator = ["qemu-system-arm", "-M", "mps2-an500", "-display", "none", "-nic", "none"]
    emulator += ["-monitor", "none", "-serial", "null", "-semihosting", "-kernel", "a.elf"]
    subprocess.run(emulator, cwd=tmp_path, check=True, timeout=60, stdin=subprocess.DEVNULL)

    pieces = (tmp_path / "pieces").read_bytes()
    assert len(pieces) > sum(len(values) for run in expected for values in run.values()) / 2
    check.compare(model, pieces, expected)
