"""Checks the rules between buffers."""

from __future__ import annotations

from memplan.core.problem import NONE, Ints, Problem
from memplan.core.rules import Rule, Window
from memplan.core.verifier.findings import Findings

_CODES = {
    "same_bank": "SameBank",
    "other_bank": "OtherBank",
    "same_offset": "SameOffset",
    "apart": "Apart",
    "boundary": "Boundary",
}


def check_rules(problem: Problem, bank: Ints, offset: Ints, findings: Findings) -> None:
    """Report each broken rule. One about a buffer that has no place is passed over."""
    if not problem.rules:
        return
    banks, offsets = bank.tolist(), offset.tolist()

    def place(window: Window) -> tuple[int, int, int]:
        start = offsets[window.buffer] + window.start
        return banks[window.buffer], start, start + window.size

    for rule in problem.rules:
        places = [place(window) for window in rule.windows]
        if any(home == NONE for home, _, _ in places) or _holds(rule, places):
            continue
        code = _CODES[rule.kind]
        if not findings.room(code):
            findings.leave_out(code, 1)
            continue
        found = " and ".join(
            f"{window.id!r} is at {start}..{end} of bank {problem.banks[home].id!r}"
            for window, (home, start, end) in zip(rule.windows, places, strict=True)
        )
        other = None if rule.other is None else rule.other.id
        findings.add(code, rule.one.id, f"{found}, against the rule that {rule}", other)


def _holds(rule: Rule, places: list[tuple[int, int, int]]) -> bool:
    (bank, start, end), (other_bank, other_start, other_end) = places[0], places[-1]
    match rule.kind:
        case "same_bank":
            return bank == other_bank
        case "other_bank":
            return bank != other_bank
        case "same_offset":
            return (bank, start) == (other_bank, other_start)
        case "apart":
            return bank != other_bank or max(start, other_start) >= min(end, other_end)
        case "boundary":
            return start == end or start // rule.boundary == (end - 1) // rule.boundary
