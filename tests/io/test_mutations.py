"""Damaged files give a result or a MemplanError, and never any other exception."""

import json
import random
import warnings
from pathlib import Path

import pytest

import memplan
from memplan import MemplanError
from memplan.io.contents import input_content

SAVED = Path(__file__).parent / "saved" / "schema1"
PLANS = {"problem.plan.json": "problem.json", "rows.plan.csv": "problem.csv"}
TOKENS = [
    *',;\t\n\r"\0-.@: {}[]',
    "",
    "1e999",
    "null",
    "true",
    "9" * 30,
    "\\u0000",
    "é",
    "id",
    "end",
]
VALUES = [None, True, -1, 0, 1.5, 2**50, 2**62, 2**63, 1e300, "", "x", "7", [], [[]], {}, {"id": 1}]


def damaged_text(text, rng):
    for _ in range(rng.randint(1, 3)):
        at = rng.randrange(len(text))
        text = text[:at] + rng.choice(TOKENS) + text[at + rng.choice([0, 1, 1, 4]) :]
    return text


def damaged_value(text, rng):
    document = node = json.loads(text)
    while True:
        key = rng.choice(list(node) if isinstance(node, dict) else range(len(node)))
        if not isinstance(node[key], dict | list) or not node[key] or rng.random() < 0.1:
            node[key] = rng.choice(VALUES)
            return json.dumps(document)
        node = node[key]


def outcome(name, path):
    try:
        if name in PLANS:
            memplan.verify(SAVED / PLANS[name], path)
        else:
            loaded = memplan.load(path)
            for output in ("copy.json", "copy.csv"):
                list(input_content(loaded, output))
    except MemplanError as error:
        return error.code
    return "read"


@pytest.mark.parametrize("name", ["problem.csv", "problem.json", "trace.json", *PLANS])
def test_damaged_files(tmp_path, name):
    text, path, rng = (SAVED / name).read_text(), tmp_path / name, random.Random(0)
    outcomes = set()
    for _ in range(200):
        by_value = name.endswith(".json") and rng.random() < 0.7
        path.write_text((damaged_value if by_value else damaged_text)(text, rng), encoding="utf-8")
        with warnings.catch_warnings(action="ignore", category=memplan.MemplanWarning):
            outcomes.add(outcome(name, path))
    assert len(outcomes) >= 4
