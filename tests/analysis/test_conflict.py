import random

import pytest

import memplan
from memplan.analysis.explain import conflict as module
from memplan.core.budget import Budget
from memplan.core.options import Options
from memplan.core.rules import PAIR_KINDS
from tests.analysis.documents import buffer, has_plan, problem, random_document

_KEYS = {
    "alignment": ["alignment"],
    "banks": ["banks", "fixed_bank"],
    "pin": ["fixed_bank", "fixed_offset"],
}


def only(document, members):
    """The problem that these members make by themselves."""
    kept = {(each.kind, each.buffer or each.bank) for each in members}
    banks = [
        {key: value for key, value in bank.items() if key == "id" or (key, bank["id"]) in kept}
        for bank in document["banks"]
    ]
    buffers = []
    for each in document["buffers"]:
        keys = ["id", "bytes", "first", "last", "pieces"]
        keys += [key for kind in _KEYS if (kind, each["id"]) in kept for key in _KEYS[kind]]
        if ("buffer", each["id"]) in kept:
            buffers.append({key: each[key] for key in keys if key in each})
    return {"banks": banks, "buffers": buffers}


def with_capacities(document, capacities):
    banks = [
        bank | {"capacity": capacities.get(bank["id"], bank["capacity"])}
        for bank in document["banks"]
    ]
    return document | {"banks": banks}


@pytest.fixture(scope="module")
def explained():
    chance, found = random.Random(4), []
    while len(found) < 70:
        document = random_document(chance, chance.randint(3, 6), capacities=(3, 4, 5, 7))
        if not has_plan(document):
            found.append((document, memplan.explain(document, workers=1, time_limit=60)))
    return found


def test_a_conflict_is_infeasible_alone_and_feasible_without_any_one_member(explained):
    kinds = set()
    for document, explanation in explained:
        members = explanation.conflict.members
        assert (explanation.status, explanation.conflict.minimal) == ("infeasible", True)
        assert not has_plan(only(document, members)), document
        for member in members:
            rest = [each for each in members if each is not member]
            assert has_plan(only(document, rest)), (document, member)
            kinds.add(member.kind)
    assert kinds == {"buffer", "capacity", "pin", "banks", "alignment"}


def test_the_capacity_is_enough_and_a_byte_less_is_not(explained):
    for document, explanation in explained:
        needs = explanation.capacities
        if not needs:
            assert "No capacity would be enough." in explanation.notes
            assert not has_plan(with_capacities(document, {"m0": None, "m1": None}))
        for need in needs:
            others = {} if need.alone else {each.bank: each.needed for each in needs}
            assert need.capacity < need.lower_bound == need.needed
            assert has_plan(with_capacities(document, others | {need.bank: need.needed}))
            assert not has_plan(with_capacities(document, others | {need.bank: need.needed - 1}))


def test_banks_that_must_both_grow():
    buffers = [buffer("a", 9, 0, 0, banks=["near"]), buffer("b", 7, 0, 0, banks=["far"])]
    needs = memplan.explain(problem(*buffers, near=4, far=4), workers=1).capacities
    assert [(each.bank, each.needed, each.alone) for each in needs] == [
        ("near", 9, False),
        ("far", 7, False),
    ]


def test_two_colliding_pins_are_found_among_many_buffers():
    crowd = [buffer(f"c{n}", 50 + n, n, n + 9) for n in range(200)]
    pins = [buffer("p", 4, 3, 4, fixed_offset=0), buffer("q", 4, 4, 5, fixed_offset=2)]
    explanation = memplan.explain(problem(*crowd, *pins), workers=1, time_limit=60)
    assert sorted(each.text for each in explanation.conflict.members) == [
        "'p' is pinned at offset 0 in 'arena'",
        "'p' takes 4 bytes from step 3 to 4",
        "'q' is pinned at offset 2 in 'arena'",
        "'q' takes 4 bytes from step 4 to 5",
    ]


def test_an_overfull_step_keeps_its_largest_buffers():
    buffers = [buffer(f"b{size}", size, 0, 0) for size in range(1, 41)]
    members = memplan.explain(problem(*buffers, ram=100), workers=1).conflict.members
    assert [each.buffer for each in members] == [None, "b40", "b39", "b38"]


def test_the_shortcut_for_an_overfull_step_is_exact():
    chance, taken = random.Random(9), 0
    for _ in range(60):
        alignment = chance.randint(1, 4)
        buffers = [
            buffer(f"b{n}", chance.randint(0, 5), chance.randint(0, 1), 1, alignment=alignment)
            for n in range(4)
        ]
        document = problem(*buffers, ram=chance.randint(3, 12))
        if (rows := module._overfull_step(memplan.load(document))) is not None:
            for spared in (None, *rows):
                kept = [buffers[row] for row in rows if row != spared]
                assert has_plan(document | {"buffers": kept}) == (spared is not None)
            taken += 1
    assert taken > 20


def test_with_no_budget_the_set_is_whole_and_not_called_minimal():
    loaded = memplan.load(problem(*(buffer(id, 4, 0, 0) for id in "abc"), near=4, far=1))
    conflict = module.find_conflict(loaded, Options(), Budget(None, 0))
    assert (len(conflict.members), conflict.minimal) == (5, False)


@pytest.mark.parametrize("settled_later", [True, False])
def test_an_unsettled_member_stays_until_it_is_proved_spare(settled_later):
    def fits(kept, _):
        if 1 not in kept and (2 in kept or not settled_later):
            return None
        return 3 not in kept

    kept, minimal = module._shrink([1, 2, 3], fits, Budget(None, None), chunk=1)
    assert (sorted(kept), minimal) == (([3], True) if settled_later else ([1, 3], False))


def test_ctrl_c_keeps_the_set_so_far():
    def fits(kept, _):
        if len(kept) < 3:
            raise KeyboardInterrupt
        return False

    budget = Budget(None, None)
    assert module._shrink([1, 2, 3, 4], fits, budget, chunk=1) == ([2, 3, 4], False)
    assert budget.interrupted


def test_rules_that_contradict_each_other_are_a_least_set():
    crowd = [buffer(f"c{n}", 8 + n, n, n + 3) for n in range(30)]
    rules = {f"c{n}": {"apart": [f"c{n + 5}"]} for n in range(10, 20)}
    rules |= {"c1": {"same_bank": ["c9"]}, "c25": {"same_bank": ["c9"], "other_bank": ["c1"]}}
    conflict = memplan.explain(problem(*crowd, near=99, far=999), constraints=rules).conflict
    assert conflict.minimal
    assert sorted((each.kind, each.buffer, each.other) for each in conflict.members) == [
        *(("buffer", name, None) for name in ("c1", "c25", "c9")),
        ("other_bank", "c1", "c25"),
        ("same_bank", "c1", "c9"),
        ("same_bank", "c9", "c25"),
    ]


def test_a_conflict_with_rules_needs_each_of_its_rules():
    chance, seen = random.Random(2), set()
    for _ in range(40):
        buffers = [buffer(name, chance.randint(1, 4), t, t + 1) for t, name in enumerate("abcd")]
        document = problem(*buffers, near=chance.randint(4, 7), far=chance.randint(2, 5))
        stated = [(chance.choice(PAIR_KINDS), *sorted(chance.sample("abcd", 2))) for _ in range(3)]
        conflict = memplan.explain(document, constraints=constraints(stated), workers=1).conflict
        if conflict is None:
            continue
        alone = only(document, conflict.members)
        rules = [(each.kind, each.buffer, each.other) for each in conflict.members if each.other]
        assert conflict.minimal and set(rules) <= set(stated) and not obeyable(alone, rules)
        for rule in rules:
            assert obeyable(alone, [each for each in rules if each != rule])
            seen.add(rule[0])
    assert seen == set(PAIR_KINDS)


def chain(links):
    """A graph from 'a' to 'd', whose steps have these further keys."""
    tensors = [{"id": name, "bytes": 4, "source": name == "a"} for name in "abcd"]
    steps = [
        {"id": f"to {new}", "inputs": [old], "outputs": [new]}
        | ({key: [{"output": new, "input": old}]} if key else {})
        for old, new, key in zip("abc", "bcd", links, strict=True)
    ]
    return {"tensors": tensors, "steps": steps}


def test_no_rule_is_blamed_for_an_alias_that_a_plan_need_not_take():
    graph, rules = chain(["in_place", "in_place", None]), [("same_offset", "b", "d")]
    assert memplan.solve(graph, constraints=constraints(rules)).peak == 8
    conflict = memplan.explain(graph, constraints=constraints(rules), capacity=7).conflict
    assert [each.kind for each in conflict.members] == ["capacity", "buffer", "buffer"]


def test_a_conflict_in_a_graph_needs_each_of_its_rules():
    chance, seen = random.Random(1), 0
    for _ in range(25):
        graph = chain(["in_place", *chance.choices(["in_place", "views", None], k=2)])
        kinds = chance.choices(["same_offset", "apart"], k=3)
        stated = [(kind, *sorted(chance.sample("abcd", 2))) for kind in kinds]
        capacity = chance.choice([4, 8, 12])
        found = memplan.explain(graph, constraints=constraints(stated), capacity=capacity).conflict
        if found is None:
            continue
        rules = [(each.kind, each.buffer, each.other) for each in found.members if each.other]
        room = capacity if any(each.kind == "capacity" for each in found.members) else None
        for dropped in (None, *rules):
            kept = constraints(each for each in rules if each != dropped)
            result = memplan.solve(graph, constraints=kept, capacity=room, workers=1)
            assert (result.status == "infeasible") == (dropped is None)
        seen += len(rules) > 1
    assert seen > 3


def test_a_view_that_a_rule_names_is_listed_with_its_storage():
    explained = memplan.explain(chain([None, "views", None]), constraints={"c": {"apart": ["b"]}})
    assert explained.conflict.members[-1].text.startswith("'b', which holds 'c', takes")


def constraints(rules):
    stated = {}
    for kind, one, other in rules:
        stated.setdefault(one, {}).setdefault(kind, []).append(other)
    return stated


def obeyable(document, rules):
    """Try every plan of buffers that have no alignment, pin or piece."""
    buffers = {each["id"]: each for each in document["buffers"]}
    roomy = sum(each["bytes"] for each in buffers.values())

    def agree(one, here, other, there):
        a, b = buffers[one], buffers[other]
        same_bank = here[0] == there[0]
        apart = not (same_bank and -a["bytes"] < here[1] - there[1] < b["bytes"])
        holds = {
            "same_bank": same_bank,
            "other_bank": not same_bank,
            "same_offset": here == there,
            "apart": apart,
        }
        together = a["first"] <= b["last"] and b["first"] <= a["last"]
        return (apart or not together) and all(
            holds[kind] for kind, *pair in rules if set(pair) == {one, other}
        )

    def extend(placed, rest):
        return not rest or any(
            extend(placed | {rest[0]: (bank["id"], offset)}, rest[1:])
            for bank in document["banks"]
            for offset in range(bank.get("capacity", roomy) - buffers[rest[0]]["bytes"] + 1)
            if all(agree(rest[0], (bank["id"], offset), *each) for each in placed.items())
        )

    return extend({}, list(buffers))
