import json
from dataclasses import replace

import pytest

from memplan.core.verdict import Verdict

SMALL = Verdict("micro", "small", arena=100, head=60, two_arenas=(50, 70))
LARGE = Verdict("micro", "large", arena=200, head=180, two_arenas=(30, 180))
BROKEN = Verdict("micro", "broken", faults=("It overruns.",))
UNSAFE = Verdict("micro", "unsafe", faults=("It overlaps.",), unsafe=True)
UNSIZED = Verdict("micro", "unsized", at_least=100, unknowns=("Give the state.",))


@pytest.mark.parametrize(
    ("chips", "capacity", "status", "code", "arena"),
    [
        ([SMALL, LARGE], None, "runs", 0, 200),
        ([SMALL, LARGE], 200, "runs", 0, 200),
        ([SMALL, LARGE], 199, "depends", 3, 200),
        ([SMALL, LARGE], 99, "too_large", 1, 200),
        ([SMALL, BROKEN], None, "runs", 0, 100),
        ([SMALL, BROKEN], 100, "depends", 3, 100),
        ([SMALL, BROKEN], 99, "too_large", 1, 100),
        ([SMALL, UNSAFE], None, "fails", 1, None),
        ([BROKEN], 100, "fails", 1, None),
        ([UNSIZED, BROKEN], None, "unknown", 3, None),
        ([UNSIZED], 100, "unknown", 3, None),
        ([UNSIZED], 99, "too_large", 1, None),
    ],
)
def test_the_verdict_on_every_chip(chips, capacity, status, code, arena):
    verdict = Verdict.of_chips([replace(chip, capacity=capacity) for chip in chips])
    assert (verdict.status, verdict.exit_code, verdict.arena) == (status, code, arena)
    said = " ".join(verdict.sentences)
    assert all(each in said for chip in chips for each in (*chip.faults, *chip.unknowns))
    assert ("only on small." in said) == (status == "depends")
    assert Verdict.from_details(json.loads(json.dumps(verdict.to_details()))) == verdict


def test_a_chip_needs_the_most_of_its_builds_and_fails_with_any():
    chip = Verdict.of_builds("chip", "v1", [SMALL, LARGE])
    assert (chip.target, chip.arena, chip.two_arenas) == ("chip", 200, (50, 180))
    assert "on chip (v1)" in chip.headline
    failing = Verdict.of_builds("chip", "v1", [SMALL, BROKEN])
    assert (failing.arena, failing.faults) == (None, ("On broken: It overruns.",))


def test_with_several_banks_the_capacity_is_the_last_ones():
    verdict = Verdict("micro", "chip", arena=300, banks={"fast": 200, "slow": 100}, capacity=100)
    assert (verdict.status, replace(verdict, capacity=99).status) == ("runs", "too_large")


def test_a_plan_from_before_the_verdict_opens_and_a_doubted_size_is_no_size():
    old = {"target": "reference", "arena_before": 96, "arena_after": 80, "head_after": 48}
    verdict = Verdict.from_details({"aliases": {"views": 1}, "tflite_micro": old})
    assert (verdict.target, verdict.arena_before, verdict.arena) == ("reference", 96, 80)
    doubted = Verdict.from_details({"tflite_micro": old | {"warnings": ["no rule for 'MyOp'"]}})
    assert (doubted.arena, doubted.at_least, doubted.exit_code) == (None, 80, 3)
    assert Verdict.from_details({"aliases": {"views": 1}}) is None
