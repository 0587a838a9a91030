"""Checking a plan against its problem. Only the plan's banks and offsets are trusted."""

from __future__ import annotations

import numpy as np

from memplan.core.plan import Plan
from memplan.core.problem import NONE, Ints, Problem
from memplan.core.result import Report
from memplan.core.verifier.findings import Findings
from memplan.core.verifier.overlaps import check_overlaps
from memplan.core.verifier.rules import check_rules

_LAST_ADDRESS = 2**63 - 1


def check_plan(problem: Problem, plan: Plan) -> Report:
    findings = Findings()
    bank, offset = _line_up(problem, plan, findings)
    _check_banks(problem, bank, offset, findings)
    _check_constraints(problem, bank, offset, findings)
    check_rules(problem, bank, offset, findings)
    check_overlaps(problem, bank, offset, findings)
    return findings.report()


def _line_up(problem: Problem, plan: Plan, findings: Findings) -> tuple[Ints, Ints]:
    """Each buffer's bank and offset: NONE and 0 where the plan gives it no usable place."""
    in_order = plan.ids is problem.ids or list(plan.ids) == list(problem.ids)
    if in_order:
        size, usable = problem.size, np.ones(len(plan), dtype=bool)
    else:
        rows, usable = _match_ids(problem, plan, findings)
        size = np.append(problem.size, 0)[rows]
    findings.add_each(
        "Size",
        plan.ids,
        usable & (plan.size != NONE) & (plan.size != size),
        lambda at: f"has {size[at]} bytes, but the plan was made for {plan.size[at]}",
    )
    known = {each.id: index for index, each in enumerate(problem.banks)}
    home = np.array([known.get(name, NONE) for name in plan.bank_ids], dtype=np.int64)[plan.bank]
    findings.add_each(
        "Bank",
        plan.ids,
        usable & (home == NONE),
        lambda at: f"is in bank {plan.bank_ids[plan.bank[at]]!r}, but the banks are {list(known)}",
    )
    addressable = (plan.offset >= 0) & (plan.offset <= _LAST_ADDRESS - size)
    findings.add_each(
        "Offset",
        plan.ids,
        usable & ~addressable,
        lambda at: f"is at offset {plan.offset[at]}, outside any memory",
    )
    usable &= (home != NONE) & addressable
    if in_order:
        return np.where(usable, home, NONE), np.where(usable, plan.offset, 0)
    bank = np.full(len(problem), NONE, dtype=np.int64)
    offset = np.zeros(len(problem), dtype=np.int64)
    bank[rows[usable]] = home[usable]
    offset[rows[usable]] = plan.offset[usable]
    return bank, offset


def _match_ids(problem: Problem, plan: Plan, findings: Findings) -> tuple[Ints, np.ndarray]:
    """The buffer that each placement names, and whether it is the first to name one."""
    row_of = {buffer_id: row for row, buffer_id in enumerate(problem.ids)}
    rows = np.array([row_of.get(buffer_id, NONE) for buffer_id in plan.ids], dtype=np.int64)
    known = rows != NONE
    first = np.zeros(len(plan), dtype=bool)
    first[np.unique(rows, return_index=True)[1]] = True
    missing = np.ones(len(problem), dtype=bool)
    missing[rows[known]] = False
    findings.add_each("Missing", problem.ids, missing, lambda _: "has no placement")
    findings.add_each("Unknown", plan.ids, ~known, lambda _: "is placed, but is not in the input")
    findings.add_each("Duplicate", plan.ids, known & ~first, lambda _: "is placed more than once")
    return rows, known & first


def _check_banks(problem: Problem, bank: Ints, offset: Ints, findings: Findings) -> None:
    """What each bank asks of the buffers in it."""
    banks, placed, top = problem.banks, bank != NONE, offset + problem.size
    capacity = np.array(
        [_LAST_ADDRESS if each.capacity is None else each.capacity for each in banks]
    )
    findings.add_each(
        "Capacity",
        problem.ids,
        placed & (top > capacity[bank]),
        lambda row: (
            f"ends at {top[row]}, past the {capacity[bank[row]]} bytes "
            f"of bank {banks[bank[row]].id!r}"
        ),
    )
    alignment = np.array([each.alignment for each in banks])
    findings.add_each(
        "Alignment",
        problem.ids,
        offset % alignment[bank] != 0,
        lambda row: (
            f"is at offset {offset[row]}, but bank {banks[bank[row]].id!r} "
            f"takes only multiples of {alignment[bank[row]]}"
        ),
    )


def _check_constraints(problem: Problem, bank: Ints, offset: Ints, findings: Findings) -> None:
    """What each buffer asks of its place."""
    placed = bank != NONE

    def place(row: int) -> str:
        return f"is at offset {offset[row]} of bank {problem.banks[bank[row]].id!r}"

    allowed = (problem.allowed >> np.maximum(bank, 0).astype(np.uint64)) & np.uint64(1)
    findings.add_each(
        "Bank",
        problem.ids,
        placed & (allowed == 0),
        lambda row: f"{place(row)}, which is not among its allowed banks",
    )
    findings.add_each(
        "Alignment",
        problem.ids,
        offset % problem.alignment != 0,
        lambda row: f"{place(row)}, not at a multiple of {problem.alignment[row]}",
    )
    findings.add_each(
        "Pin",
        problem.ids,
        placed & (problem.fixed_bank != NONE) & (problem.fixed_bank != bank),
        lambda row: (
            f"{place(row)}, but is fixed to bank {problem.banks[problem.fixed_bank[row]].id!r}"
        ),
    )
    findings.add_each(
        "Pin",
        problem.ids,
        placed & (problem.fixed_offset != NONE) & (problem.fixed_offset != offset),
        lambda row: f"{place(row)}, but is fixed at offset {problem.fixed_offset[row]}",
    )
