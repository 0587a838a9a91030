import itertools
import random
from dataclasses import replace

import numpy as np
import pytest

from memplan.core.plan import Plan
from memplan.core.problem import NONE, Bank, Pieces, make_problem
from memplan.core.verifier import check_plan
from memplan.core.verifier.findings import MAX_FINDINGS


def plan_of(*placements):
    ids, banks, offsets = zip(*placements, strict=True)
    names = tuple(dict.fromkeys(banks))
    absent = np.full(len(ids), NONE)
    bank = np.array([names.index(name) for name in banks])
    return Plan(ids, names, bank, np.array(offsets), absent, absent, absent)


def faults(report):
    return {(finding.code, finding.buffer, finding.other) for finding in report.findings}


PROBLEM = make_problem(
    ["a", "b", "c", "pinned"],
    lower=[0, 1, 2, 0],
    upper=[2, 3, 4, 4],
    size=[8, 8, 8, 4],
    alignment=[1, 4, 1, 1],
    allowed=[3, 1, 3, 3],
    fixed_bank=[NONE, NONE, NONE, 1],
    fixed_offset=[NONE, NONE, NONE, 2],
    banks=[Bank("fast", 32), Bank("slow", alignment=2)],
)
VALID = {"a": ("fast", 0), "b": ("fast", 8), "c": ("fast", 0), "pinned": ("slow", 2)}


def moved(**changes):
    return [(name, *place) for name, place in (VALID | changes).items()]


def test_a_valid_plan_passes_in_any_order():
    for placements in itertools.permutations(moved()):
        assert check_plan(PROBLEM, plan_of(*placements)).findings == ()


@pytest.mark.parametrize(
    ("placements", "fault"),
    [
        (moved()[1:], ("Missing", "a", None)),
        (moved(ghost=("fast", 0)), ("Unknown", "ghost", None)),
        ([*moved(), ("a", "fast", 0)], ("Duplicate", "a", None)),
        (moved(a=("flash", 0)), ("Bank", "a", None)),
        (moved(b=("slow", 8)), ("Bank", "b", None)),
        (moved(a=("fast", -8)), ("Offset", "a", None)),
        (moved(a=("fast", -1)), ("Offset", "a", None)),
        (moved(a=("fast", -(2**63))), ("Offset", "a", None)),
        (moved(a=("slow", 2**63 - 2)), ("Offset", "a", None)),
        (moved(a=("fast", 2**63 - 9)), ("Capacity", "a", None)),
        (moved(a=("fast", 25)), ("Capacity", "a", None)),
        (moved(b=("fast", 10)), ("Alignment", "b", None)),
        (moved(a=("slow", 7)), ("Alignment", "a", None)),
        (moved(pinned=("slow", 4)), ("Pin", "pinned", None)),
        (moved(a=("fast", 1)), ("Overlap", "a", "b")),
        (moved(c=("fast", 15)), ("Overlap", "b", "c")),
        (moved(c=("slow", 0)), ("Overlap", "c", "pinned")),
    ],
)
def test_each_corruption_is_caught(placements, fault):
    assert faults(check_plan(PROBLEM, plan_of(*placements))) == {fault}


def test_a_buffer_must_keep_its_fixed_bank():
    report = check_plan(PROBLEM, plan_of(*moved(pinned=("fast", 2))))
    assert ("Pin", "pinned", None) in faults(report)


def test_a_buffer_may_end_at_the_capacity():
    assert check_plan(PROBLEM, plan_of(*moved(a=("fast", 24))))


def test_sizes_and_lifetimes_in_the_plan_hide_nothing():
    plan = replace(
        plan_of(*moved(a=("fast", 1))),
        size=np.array([1, 8, 8, 4]),
        lower=np.arange(4),
        upper=np.arange(4) + 1,
    )
    assert faults(check_plan(PROBLEM, plan)) == {("Size", "a", None), ("Overlap", "a", "b")}


def test_an_overlap_names_the_buffers_the_bank_and_the_step():
    report = check_plan(PROBLEM, plan_of(*moved(a=("fast", 3))))
    assert [finding.message for finding in report.findings] == [
        "'a' and 'b' share bytes 8 to 10 of bank 'fast' at step 1"
    ]


def test_nothing_to_place():
    nothing = make_problem([], [], [], [])
    assert check_plan(nothing, Plan.empty())
    assert faults(check_plan(nothing, plan_of(("a", "arena", 0)))) == {("Unknown", "a", None)}
    assert len(check_plan(PROBLEM, Plan.empty()).findings) == len(PROBLEM)


def test_overlaps_are_found_at_the_end_of_the_address_range():
    problem = make_problem(["a", "b"], 0, 2**62, 2**50)
    last = 2**63 - 1 - 2**50
    assert check_plan(problem, plan_of(("a", "arena", last), ("b", "arena", last - 2**50)))
    assert not check_plan(problem, plan_of(("a", "arena", last), ("b", "arena", last - 2**50 + 1)))


def random_case(rng):
    count = rng.randint(1, 12)
    size = [rng.randint(0, 6) for _ in range(count)]
    lower = [rng.randint(0, 6) for _ in range(count)]
    upper = [start + rng.randint(0, 4) for start in lower]
    rows = [(row, lower[row], upper[row], 0, size[row]) for row in range(count)]
    pieces = None
    if rng.random() < 0.6:
        rows = []
        for row in range(count):
            for _ in range(rng.randint(0, 4)):
                start, end = sorted(rng.randint(lower[row], upper[row]) for _ in range(2))
                low, high = sorted(rng.randint(0, size[row]) for _ in range(2))
                rows.append((row, start, end, low, high - low))
        pieces = Pieces(*np.array(rows, dtype=np.int64).reshape(-1, 5).T)
    banks = [Bank(f"bank{index}") for index in range(rng.randint(1, 3))]
    ids = [str(row) for row in range(count)]
    problem = make_problem(ids, lower, upper, size, banks=banks, pieces=pieces)
    bank = [rng.randrange(len(banks)) for _ in ids]
    offset = [rng.randint(0, rng.choice([2, 12])) for _ in ids]
    cells = [set() for _ in ids]
    for row, start, end, low, length in rows:
        addresses = range(offset[row] + low, offset[row] + low + length)
        cells[row] |= set(itertools.product([bank[row]], range(start, end), addresses))
    return problem, Plan.of(problem, np.array(bank), np.array(offset)), cells


def test_overlaps_match_a_check_of_every_byte_at_every_step():
    rng = random.Random(1)
    verdicts = set()
    for _ in range(1000):
        problem, plan, cells = random_case(rng)
        pairs = itertools.combinations(range(len(problem)), 2)
        expected = {("Overlap", str(a), str(b)) for a, b in pairs if cells[a] & cells[b]}
        report = check_plan(problem, plan)
        assert faults(report) == expected
        assert len(report.findings) == len(expected)
        verdicts.add(report.valid)
    assert verdicts == {True, False}


def all_live(count, offset):
    problem = make_problem([str(row) for row in range(count)], 0, 1, 4)
    return check_plan(problem, Plan.of(problem, np.zeros(count, dtype=np.int64), offset))


def test_one_overlap_is_found_among_many_live_buffers():
    offset = np.arange(50_000) * 4
    assert all_live(50_000, offset)
    offset[31_000] += 1
    assert faults(all_live(50_000, offset)) == {("Overlap", "31000", "31001")}


def test_a_billion_overlaps_are_counted_but_not_listed():
    findings = all_live(50_000, np.zeros(50_000, dtype=np.int64)).findings
    assert [finding.code for finding in findings] == ["Overlap"] * MAX_FINDINGS + ["Truncated"]
    assert findings[-1].message.startswith(f"{50_000 * 49_999 // 2 - MAX_FINDINGS:,} more Overlap")


def test_other_findings_are_capped_too():
    findings = all_live(500, np.full(500, -4)).findings
    assert findings[-1].message == f"{500 - MAX_FINDINGS} more Offset findings are not listed"
