"""The rule that buffers live at the same step share no byte."""

from __future__ import annotations

from collections.abc import Sequence

import numpy as np

from memplan.core.problem import NONE, Ints, Problem
from memplan.core.verifier.counting import Rectangles, overlapping_pairs, overlaps_of_each
from memplan.core.verifier.findings import MAX_FINDINGS, Findings


def check_overlaps(problem: Problem, bank: Ints, offset: Ints, findings: Findings) -> None:
    """A buffer whose `bank` is NONE is left out."""
    placed = _place(problem, bank, offset)
    home = bank[placed.buffer]
    for index in np.flatnonzero(np.bincount(home)).tolist():
        here = placed if len(problem.banks) == 1 else placed.where(home == index)
        clashes = overlapping_pairs(here)
        if clashes and problem.pieces is not None:
            clashes -= overlapping_pairs(_spread_out(problem, here, offset))
        if not clashes:
            continue
        counts = overlaps_of_each(here)
        if problem.pieces is not None:
            counts -= overlaps_of_each(_spread_out(problem, here, offset))
        bank_id = problem.banks[index].id
        covered = _name_pairs(problem.ids, bank_id, here.where(counts > 0), findings)
        findings.leave_out("Overlap", clashes - covered)


def _place(problem: Problem, bank: Ints, offset: Ints) -> Rectangles:
    pieces = problem.pieces
    if pieces is None:
        buffer = np.arange(len(problem))
        placed = Rectangles(buffer, problem.lower, problem.upper, offset, offset + problem.size)
    else:
        bottom = offset[pieces.buffer] + pieces.offset
        placed = Rectangles(pieces.buffer, pieces.lower, pieces.upper, bottom, bottom + pieces.size)
    solid = (placed.lower < placed.upper) & (placed.bottom < placed.top)
    solid &= bank[placed.buffer] != NONE
    return placed if solid.all() else placed.where(solid)


def _spread_out(problem: Problem, placed: Rectangles, offset: Ints) -> Rectangles:
    """Move the buffers apart. What overlaps then is a buffer with itself, which is allowed."""
    shift = (np.cumsum(problem.size) - problem.size - offset)[placed.buffer]
    return placed._replace(bottom=placed.bottom + shift, top=placed.top + shift)


def _name_pairs(ids: Sequence[str], bank_id: str, suspects: Rectangles, findings: Findings) -> int:
    """List pairs of buffers, each once. Returns how many pairs of rectangles they account for."""
    buffer, lower, upper, bottom, top = suspects
    unseen = np.ones(len(buffer), dtype=bool)
    named: set[frozenset[int]] = set()
    covered = 0
    # Each scan is linear, so their number is capped. A scan that finds nothing belongs to a
    # rectangle that an earlier scan met.
    for row in range(min(len(buffer), 10 * MAX_FINDINGS)):
        if not findings.room("Overlap"):
            break
        unseen[row] = False
        met = (lower < upper[row]) & (upper > lower[row]) & (bottom < top[row])
        met &= (top > bottom[row]) & (buffer != buffer[row]) & unseen
        rows = np.flatnonzero(met)
        _, firsts, counts = np.unique(buffer[rows], return_index=True, return_counts=True)
        for other, count in zip(rows[firsts], counts, strict=True):
            pair = frozenset((int(buffer[row]), int(buffer[other])))
            if pair not in named:
                if not findings.room("Overlap"):
                    break
                named.add(pair)
                one_id, other_id = ids[buffer[row]], ids[buffer[other]]
                message = (
                    f"{one_id!r} and {other_id!r} share bytes {max(bottom[row], bottom[other])} "
                    f"to {min(top[row], top[other]) - 1} of bank {bank_id!r} "
                    f"at step {max(lower[row], lower[other])}"
                )
                findings.add("Overlap", one_id, message, other_id)
            covered += int(count)
    return covered
