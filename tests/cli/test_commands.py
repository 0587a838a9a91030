"""`verify`, `convert` and `schema`."""

import json

import pytest

from tests.cli.run import run


def test_verify_names_what_is_wrong(cases, tmp_path):
    plan = tmp_path / "plan.json"
    placements = [{"id": name, "bank": "arena", "offset": 0} for name in "abcd"]
    plan.write_text(json.dumps({"schema": 1, "placements": placements}))
    message = "'c' and 'd' share bytes 0 to 1 of bank 'arena' at step 12"

    ran = run("verify", cases / "gaps.csv", plan, "--json")
    finding = {"code": "Overlap", "buffer": "c", "other": "d", "message": message}
    assert (ran.code, ran.json) == (1, {"valid": False, "findings": [finding]})
    assert run("verify", cases / "gaps.csv", plan).out == f"invalid\n  Overlap: {message}\n"


def test_verify_uses_recorded_options_unless_they_are_typed(cases, tmp_path):
    source, plan = cases / "greedy_n8.csv", tmp_path / "plan.json"
    run("solve", source, "--bank", "sram=64", "-o", plan)
    assert run("verify", source, plan, "--json").json == {
        "valid": True,
        "findings": [],
        "options": {"bank": {"sram": 64}},
    }
    tighter = run("verify", source, plan, "--bank", "sram=50", "--json")
    assert {finding["code"] for finding in tighter.json["findings"]} == {"Capacity"}


def test_a_plan_outlives_its_constraints_file(cases, tmp_path):
    source, plan, rules = cases / "greedy_n8.csv", tmp_path / "plan.json", tmp_path / "rules.json"
    rules.write_text('{"b1": {"fixed_offset": 100}}')
    assert run("solve", source, "--constraints", rules, "-o", plan, "--json").json["peak"] == 129
    rules.unlink()
    assert run("verify", source, plan).code == 0
    plan.write_text(plan.read_text().replace('"offset": 100', '"offset": 200'))
    assert run("verify", source, plan, "--json").json["findings"][0]["code"] == "Pin"


@pytest.mark.parametrize(
    ("name", "flags", "output", "peak"),
    [
        ("gaps.csv", [], "out.json", 8),
        ("trace.json", [], "out.json", 16),
        ("view_skip.json", [], "out.json", 24),
        ("banks_split.json", [], "out.json", 112),
        ("chain.json", ["--keep-inputs"], "out.csv", 24),
        ("chain.json", ["--keep-inputs", "--to", "graph"], "out.json", 24),
        ("branches.json", ["--reorder", "--to", "graph"], "out.json", 12),
    ],
)
def test_convert_keeps_the_optimum(cases, tmp_path, name, flags, output, peak):
    ran = run("convert", cases / name, *flags, "-o", tmp_path / output, "--json")
    assert ran.json["kind"] == ("graph" if "graph" in flags else "problem")
    assert run("solve", tmp_path / output, "--workers", 1, "--json").json["peak"] == peak


@pytest.mark.parametrize(
    ("name", "flags", "output"),
    [
        ("banks_split.json", [], "out.csv"),
        ("gaps.csv", ["--capacity", "8"], "out.csv"),
        ("gaps.csv", ["--to", "graph"], "out.json"),
        ("chain.json", ["--to", "graph"], "out.csv"),
        ("chain.json", ["--to", "graph", "--weights", "arena"], "out.json"),
        ("branches.json", ["--reorder"], "out.json"),
        ("chain.json", [], "out.txt"),
    ],
)
def test_convert_refuses_to_lose_anything(cases, tmp_path, name, flags, output):
    assert run("convert", cases / name, *flags, "-o", tmp_path / output).code == 2
    assert list(tmp_path.iterdir()) == []


def test_schema_prints_each_kind_that_it_lists():
    kinds = run("schema").out.split()
    assert {"problem", "graph", "trace", "result"} <= set(kinds)
    assert run("schema", "--json").json == {"kinds": kinds}
    assert all("$schema" in run("schema", kind).json for kind in kinds)
    assert run("schema", "nothing").code == 2


def test_convert_warns_when_it_fixes_a_choice_of_aliases(cases, tmp_path):
    chosen = run("convert", cases / "in_place_order.json", "-o", tmp_path / "a.json")
    plain = run("convert", cases / "chain.json", "-o", tmp_path / "b.json")
    assert "fixes one choice" in chosen.err and plain.err == ""
