"""Every row of cases/EXPECTED.tsv, through the command line."""

import csv
from pathlib import Path

import pytest

from tests.cli.run import run

CASES = Path(__file__).parent / "cases"
with (CASES / "EXPECTED.tsv").open(newline="", encoding="utf-8") as table:
    ROWS = list(csv.DictReader(table, delimiter="\t"))


@pytest.mark.parametrize("row", ROWS, ids=lambda row: f"{row['file']} {row['options']}".strip())
def test_expected(row, tmp_path):
    source, plan = CASES / row["file"], tmp_path / "plan.json"
    flags = [*row["options"].split(), "--workers", 1, "--time-limit", 60]
    ran = run("solve", source, *flags, "-o", plan, "--json")

    assert ran.code == int(row["exit"]), ran.err
    assert plan.exists() == (ran.code == 0)
    if ran.code == 2:
        assert (ran.out, ran.error["code"]) == ("", row["expected"])
    elif ran.code == 1:
        assert (ran.json["status"], ran.json["peak"]) == (row["expected"], None)
    else:
        assert ran.json["peak"] == int(row["expected"])
        assert ran.json["status"] == "optimal" or "greedy" in flags
        assert run("verify", source, plan).code == 0
