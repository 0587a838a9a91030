"""Files that users may hold. Never change one: add a folder for each new schema."""

import json
from pathlib import Path

import jsonschema
import pytest

import memplan
from memplan.cli.schemas import SCHEMA_KINDS, json_schema
from memplan.io.json_writer import result_json
from memplan.stored_plans import read_plan

SAVED = Path(__file__).parent / "saved" / "schema1"
SCHEDULE = Path(__file__).parents[1] / "scheduling/saved/schedule.json"
GRAPH_OPTIONS = {
    "dim": {"n": 2},
    "constraints": SAVED / "constraints.json",
    "scratch": SAVED / "scratch.json",
}


@pytest.mark.parametrize(
    ("name", "options", "peak"),
    [
        ("problem.json", {}, 72),
        ("problem.csv", {}, 16),
        ("trace.json", {}, 12),
        ("graph.json", GRAPH_OPTIONS, 88),
    ],
)
def test_saved_inputs_keep_their_meaning(name, options, peak):
    result = memplan.solve(SAVED / name, workers=1, **options)
    assert (result.status, result.peak) == ("optimal", peak)


@pytest.mark.parametrize(
    ("source", "plan", "peaks"),
    [
        ("problem.json", "problem.plan.json", [32, 40]),
        ("problem.json", "problem.plan.csv", [32, 40]),
        ("problem.csv", "rows.plan.csv", [16]),
        ("graph.json", "graph.plan.json", [88]),
    ],
)
def test_saved_plans_stay_valid(source, plan, peaks):
    assert memplan.verify(SAVED / source, SAVED / plan).findings == ()
    assert read_plan(SAVED / plan).plan.peaks() == peaks


@pytest.mark.parametrize("kind", [kind for kind in SCHEMA_KINDS if kind != "scenario"])
def test_each_schema_accepts_its_own_kind_alone(kind):
    schema = json_schema(kind)
    jsonschema.Draft202012Validator.check_schema(schema)
    validator = jsonschema.Draft202012Validator(schema)
    files = {path.name: json.loads(path.read_text()) for path in SAVED.glob("*.json")}
    files["schedule.json"] = json.loads(SCHEDULE.read_text())
    accepted = {name for name, document in files.items() if validator.is_valid(document)}
    plans = {"problem.plan.json", "graph.plan.json"}
    assert accepted == (plans if kind == "result" else {f"{kind}.json"})


@pytest.mark.parametrize("capacity", [8, 64])
def test_printed_results_follow_their_schema(capacity):
    result = memplan.solve(SAVED / "trace.json", capacity=capacity, workers=1)
    printed = json.loads(result_json(result, stats=True))
    jsonschema.validate(printed, json_schema("result"))
    assert read_plan(printed).status == result.status
