"""Rules between buffers, as files state them and as the verifier checks them."""

import itertools
import json
import random

import pytest

import memplan
from memplan import Bank, MemplanError, Problem

BANKS = [Bank("a"), Bank("b")]


def pair(rules, size=(4, 2)):
    return Problem.from_arrays([0, 1], [1, 2], size, ids=["x", "y"], banks=BANKS, rules=rules)


@pytest.mark.parametrize("seed", range(20))
def test_the_verifier_agrees_with_sets_of_bytes(seed):
    chance = random.Random(seed)
    size, boundary = (chance.randrange(5), chance.randrange(5)), chance.randint(1, 6)
    rules = dict.fromkeys(("same_bank", "other_bank", "same_offset", "apart"), ("y",))
    problem = pair({"x": {**rules, "boundary": boundary}}, size)
    for x, y in itertools.product(itertools.product("ab", range(6)), repeat=2):
        one, other = (
            {(at[0], at[1] + n) for n in range(count)}
            for at, count in zip((x, y), size, strict=True)
        )
        broken = {
            "SameBank": x[0] != y[0],
            "OtherBank": x[0] == y[0],
            "SameOffset": x != y,
            "Apart": bool(one & other),
            "Boundary": len({address // boundary for _, address in one}) > 1,
        }
        findings = memplan.verify(problem, {"x": x, "y": y}).findings
        assert {each.code for each in findings} == {code for code in broken if broken[code]}
        assert all(each.other == "y" for each in findings if each.code != "Boundary")


def test_a_rule_holds_if_either_names_the_other_and_naming_oneself_says_nothing():
    both = pair({"x": {"apart": ["x", "y"]}, "y": {"apart": ["x"]}})
    assert both.rules == pair({"y": {"apart": ["x"]}}).rules
    assert list(map(str, both.rules)) == ["'x' and 'y' share no byte"]


@pytest.mark.parametrize(
    ("rules", "message"),
    [
        ({"apart": ["yy"]}, "Rule.*unknown buffer 'yy'; did you mean 'y'"),
        ({"apart": "y"}, "Rule.*must be a list"),
        ({"boundary": 0}, "Rule.*must be from 1"),
        ({"appart": ["y"]}, "did you mean 'apart'"),
    ],
)
def test_a_bad_rule_is_refused(rules, message):
    buffers = [{"id": name, "bytes": 4, "first": 0, "last": 0} for name in "xy"]
    with pytest.raises(MemplanError, match=message):
        memplan.load({"buffers": [buffers[0] | rules, buffers[1]]})
    with pytest.raises(MemplanError, match=message):
        pair({"x": rules})


def test_json_holds_rules_and_csv_is_refused(cases, tmp_path):
    problem = memplan.load(next(cases.glob("planted/ruled_*")))
    memplan.save(problem, tmp_path / "again.json")
    assert set(memplan.load(tmp_path / "again.json").rules) == set(problem.rules) != set()
    plain = Problem.from_arrays([0], [1], [4], rules={"0": {"boundary": "1KiB"}})
    with pytest.raises(MemplanError, match="cannot hold the rule that '0' crosses no multiple"):
        memplan.save(plain, tmp_path / "plain.csv")


def test_constraints_add_rules_and_their_lists_take_globs(tmp_path):
    path = tmp_path / "rules.json"
    path.write_text(json.dumps({"*": {"apart": ["*"]}}))
    plan = {"x": ("a", 0), "y": ("a", 2)}
    assert memplan.verify(pair(None), plan)
    assert [each.code for each in memplan.verify(pair(None), plan, constraints=path).findings] == [
        "Apart"
    ]
