"""Applies the options that change a problem: banks, alignment, offsets and constraints."""

from __future__ import annotations

import warnings
from dataclasses import replace

import numpy as np

from memplan.core.constraints import Match, match_constraints
from memplan.core.errors import MemplanError, MemplanWarning
from memplan.core.limits import MAX_ALIGNMENT
from memplan.core.options import Options
from memplan.core.problem import (
    ALL_BANKS,
    ARENA,
    NONE,
    Bank,
    Ints,
    Pieces,
    Problem,
    check_banks,
    check_problem,
    traffic_of,
    with_banks,
)
from memplan.core.rules import RULE_KEYS, rules_of
from memplan.core.units import quote

_GRAPH_OPTIONS = (
    "keep_inputs",
    "reuse_inputs",
    "weights",
    "target",
    "dim",
    "size",
    "scratch",
    "reorder",
    "in_place",
    "share_repeats",
)
_PLACE = "with the options given"


def shape_problem(problem: Problem, options: Options) -> Problem:
    """Apply the options to a problem, and check the result."""
    for name in _GRAPH_OPTIONS:
        if getattr(options, name):
            raise MemplanError(
                "Option",
                f"--{name.replace('_', '-')} needs a graph or a model, "
                "but this input holds only buffers and their lifetimes",
            )
    shaped = _move_to_banks(_with_offsets(problem, options), shape_banks(problem.banks, options))
    if options.alignment is not None:
        shaped = replace(shaped, alignment=np.lcm(shaped.alignment, options.alignment))
    if matches := match_constraints(options.constraints, shaped.ids, shaped.banks, "buffer"):
        shaped = _constrain_buffers(shaped, matches)
    if shaped is not problem:
        check_problem(shaped, _PLACE)
    return shaped


def warn_if_all_pinned(problem: Problem, options: Options) -> None:
    """Whoever solves a finished plan again most likely wants a better one."""
    if options.offsets == "pin" and len(problem) and (problem.fixed_offset != NONE).all():
        warnings.warn(
            "every buffer is pinned by its offset in the input, so there is nothing to plan; "
            "--offsets hint or --offsets ignore places them afresh",
            MemplanWarning,
            stacklevel=2,
        )


def shape_banks(banks: tuple[Bank, ...], options: Options) -> tuple[Bank, ...]:
    """Give the banks the capacities and costs of the options."""
    banks = _with_capacities(banks, options)
    if not options.bank_cost:
        return banks
    known = [bank.id for bank in banks]
    for name in options.bank_cost:
        if name not in known:
            raise MemplanError(
                "BankId", f"--bank-cost: unknown bank {quote(name)}; the banks are {known}"
            )
    return tuple(replace(bank, cost=options.bank_cost.get(bank.id, bank.cost)) for bank in banks)


def _with_capacities(banks: tuple[Bank, ...], options: Options) -> tuple[Bank, ...]:
    if options.capacity is not None:
        if options.bank:
            raise MemplanError("Option", "give --capacity or --bank, not both")
        if len(banks) > 1:
            raise MemplanError(
                "Option",
                f"--capacity is for a single bank, but the input has {len(banks)}; "
                f"use --bank ID=SIZE with one of {[bank.id for bank in banks]}",
            )
        return (replace(banks[0], capacity=options.capacity),)
    if not options.bank:
        return banks
    shaped = with_banks(banks, options.bank)
    check_banks(shaped, "--bank")
    return shaped


def _with_offsets(problem: Problem, options: Options) -> Problem:
    if options.offsets == "pin":
        return problem
    pinned = problem.fixed_offset != NONE
    none = np.full(len(problem), NONE, dtype=np.int64)
    hint_bank = hint_offset = none
    if options.offsets == "hint":
        hint_bank = np.where(pinned, problem.first_bank, problem.hint_bank)
        hint_offset = np.where(pinned, problem.fixed_offset, problem.hint_offset)
    # A CSV's bank belongs to its offset, and is marked so by being its hint too. A `fixed_bank`
    # in JSON is a constraint of its own.
    fixed_bank = np.where(problem.hint_bank == problem.fixed_bank, NONE, problem.fixed_bank)
    return replace(
        problem,
        fixed_bank=np.where(pinned, fixed_bank, problem.fixed_bank),
        fixed_offset=none,
        hint_bank=hint_bank,
        hint_offset=hint_offset,
    )


def _move_to_banks(problem: Problem, banks: tuple[Bank, ...]) -> Problem:
    if banks is problem.banks:
        return problem
    if problem.banks[0] is not ARENA:
        # A pin stays in the bank that it was in before others were added.
        pinned = problem.fixed_offset != NONE
        fixed_bank = np.where(pinned, problem.first_bank, problem.fixed_bank)
        return replace(problem, banks=banks, fixed_bank=fixed_bank)
    listing, fixed = problem.allowed != ALL_BANKS, problem.fixed_bank != NONE
    names = [bank.id for bank in banks]
    if ARENA.id in names:
        arena = names.index(ARENA.id)
        allowed = np.where(listing, np.uint64(1 << arena), ALL_BANKS)
        fixed_bank = np.where(fixed, arena, NONE)
        return replace(problem, banks=banks, allowed=allowed, fixed_bank=fixed_bank)
    if (listing | fixed).any():
        name = quote(problem.ids[int((listing | fixed).argmax())])
        raise MemplanError(
            "AllowedBanks", f"buffer {name} names the bank 'arena', which --bank takes away"
        )
    return replace(problem, banks=banks)


def _constrain_buffers(problem: Problem, matches: list[Match]) -> Problem:
    index = {bank.id: number for number, bank in enumerate(problem.banks)}
    allowed = np.full(len(problem), ALL_BANKS)
    alignment = problem.alignment.copy()
    fixed_bank, fixed_offset = problem.fixed_bank.copy(), problem.fixed_offset.copy()
    retained = np.zeros(len(problem), dtype=bool)
    accesses = np.full(len(problem), NONE, dtype=np.int64)
    for _, constraint, rows, _ in matches:
        if (names := constraint.get("banks")) is not None:
            allowed[rows] = sum(1 << index[name] for name in set(names))
        if (multiple := constraint.get("alignment")) is not None:
            # Once past the limit it is left for the check to refuse, before it can overflow.
            own = alignment[rows]
            alignment[rows] = np.where(own > MAX_ALIGNMENT, own, np.lcm(own, multiple))
        if (home := constraint.get("fixed_bank")) is not None:
            fixed_bank[rows] = index[home]
        if (pin := constraint.get("fixed_offset")) is not None:
            fixed_offset[rows] = pin
        if (retain := constraint.get("retain")) is not None:
            retained[rows] = retain
        if (count := constraint.get("accesses")) is not None:
            accesses[rows] = count
    if (accesses != NONE).any():
        kept = problem.bytes_moved // np.maximum(problem.size, 1)
        accesses = np.where(accesses == NONE, kept.astype(np.int64), accesses)
        problem = replace(problem, traffic=traffic_of(problem.size, accesses))
    stated = (
        (problem.ids[row], match.constraint)
        for match in matches
        if not match.constraint.keys().isdisjoint(RULE_KEYS)
        for row in match.rows
    )
    rules = rules_of(stated, problem.ids, problem.size, "--constraints")
    return replace(
        _retain(problem, np.flatnonzero(retained)),
        allowed=allowed & problem.allowed,
        alignment=alignment,
        fixed_bank=fixed_bank,
        fixed_offset=fixed_offset,
        rules=tuple(dict.fromkeys(problem.rules + rules)),
    )


def _retain(problem: Problem, rows: Ints) -> Problem:
    """Keep these buffers, whole, from their own end to the end of the last."""
    if not len(rows):
        return problem
    upper = problem.upper.copy()
    upper[rows] = upper.max()
    pieces = problem.pieces
    if pieces is not None:
        tails = Pieces(rows, problem.upper[rows], upper[rows], 0 * rows, problem.size[rows])
        columns = np.hstack([list(vars(each).values()) for each in (pieces, tails)])
        pieces = Pieces(*columns.take(np.argsort(columns[0], kind="stable"), axis=1))
    return replace(problem, upper=upper, pieces=pieces)
