"""Chips, builds and parts by name, and the manual's tables of them."""

import pickle
import re
from pathlib import Path

import pytest

from memplan.core.errors import MemplanError
from memplan.tflite.targets import CHIPS, target_named
from memplan.tflite.targets.parts import PARTS, WITHOUT_RULES

MANUAL = Path(__file__).parents[3] / "docs" / "targets.md"


def manual_table(heading):
    """The quoted names in the first and in the last cell of each row under this heading."""
    section = MANUAL.read_text(encoding="utf-8").split(f"## {heading}\n")[1].split("\n## ")[0]
    table = re.search(r"^\|-.*?\n(.*?)\n\n", section + "\n", re.DOTALL | re.MULTILINE)[1]
    rows = [line.strip("|").split("|") for line in table.splitlines()]
    return [[re.findall("`(.+?)`", cell) for cell in (row[0], row[-1])] for row in rows]


def test_the_manual_shows_each_chip_with_its_builds():
    shown = {chip: builds for chips, builds in manual_table("Chips and builds") for chip in chips}
    assert shown == {
        chip.name: [b.name.removeprefix(f"{chip.name}-") for b in chip.builds if b.name != "host"]
        for chip in CHIPS
    }


def test_the_manual_shows_the_table_of_parts():
    shown = {
        "".join(chip) or WITHOUT_RULES: parts for chip, parts in manual_table("Find your part")
    }
    assert shown == {chip: entries.split() for chip, entries in PARTS.items()}


def test_a_pickled_chip_has_the_same_builds():
    for chip in CHIPS:
        assert pickle.loads(pickle.dumps(chip)).builds == chip.builds


def test_each_entry_leads_to_its_own_chip():
    for chip, entries in PARTS.items():
        for entry in entries.split() * (chip != WITHOUT_RULES):
            assert target_named(entry.rstrip("*")).name == chip, entry


@pytest.mark.parametrize(
    ("typed", "name"),
    [
        ("stm32h743", "cortex-m7"),
        ("STM32H743ZIT6", "cortex-m7"),
        ("nRF52840", "cortex-m4"),
        ("nrf52840-zephyr", "cortex-m4-zephyr"),
        ("stm32h743 zephyr", "cortex-m7-zephyr"),
        ("cortex_m7_speed", "cortex-m7-speed"),
        ("rp2040", "cortex-m4"),
        ("Cortex-M0+", "cortex-m4"),
        ("cortex_m55", "cortex-m55"),
        ("cortex-m55-speed", "cortex-m55-speed"),
        ("stm32wb55", "cortex-m4"),
        ("stm32wba52", "cortex-m33"),
        ("esp32s3", "esp32-s3"),
        ("ESP32-S3-WROOM-1", "esp32-s3"),
        ("esp32s3-nn1.2", "esp32-s3-nn1.2"),
        ("esp32-c3", "esp32"),
        ("Teensy 4.1", "cortex-m7"),
    ],
)
def test_a_name_as_people_type_it(typed, name):
    assert target_named(typed).name == name


@pytest.mark.parametrize(
    ("typed", "words"),
    [
        ("hots", "did you mean 'host'"),
        ("atmega328", "The chips are reference, cortex-m4"),
        ("", "unknown target"),
        (
            "stm32n657-arduino",
            "Its builds are cortex-m55-speed, cortex-m55-size, cortex-m55-zephyr",
        ),
        ("esp32-s3-nn1.1", "Its builds are esp32-s3-nn1.2, esp32-s3-nn1.6"),
        ("esp32-p4", "no rules"),
    ],
)
def test_a_name_that_is_no_target(typed, words):
    with pytest.raises(MemplanError, match=words):
        target_named(typed)
