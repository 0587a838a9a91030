"""Looks at one step for buffers that have no room together, which closes a case at once."""

from __future__ import annotations

from collections.abc import Iterable, Iterator, Sequence
from itertools import combinations
from math import gcd
from typing import NamedTuple

from memplan.proofs.checker.case import Case
from memplan.proofs.checker.inputs import ByteRange
from memplan.proofs.prover.draft import ProofDraft
from memplan.proofs.prover.timeline import LiveWindows

# Set by hand, and the charges of work so that a unit takes about a millisecond.
_WORK_PER_WINDOW = 0.003
_FEW = 32  # among more windows, fewer subsets are tried


class _Stacked(NamedTuple):
    """A window, with its lowest start and its highest end in one case."""

    bottom: int
    top: int
    size: int
    modulus: int
    banks: frozenset[int]
    window: ByteRange


def close_by_stack(
    draft: ProofDraft, timeline: LiveWindows, case: Case, times: Iterable[int]
) -> int | None:
    """Add a `stack` line that closes the case at one of these times, if there is one."""
    for time in times:
        windows = timeline.apart(time, case.unused)
        found = _overflowing(case, windows)
        if case.impossible:
            return draft.no_place(case)
        if found is not None:
            chosen = set(found)
            names = [draft.name(window) for window in windows if window in chosen]
            return draft.add({"rule": "stack", "step": timeline.step(time), "buffers": names})
        draft.spend(len(windows) * _WORK_PER_WINDOW)
    return None


def _overflowing(case: Case, windows: Sequence[ByteRange]) -> list[ByteRange] | None:
    placed = []
    for window in windows:
        name, start, end = window
        anchor, shift = case.locate(name)
        banks, modulus, _, _ = case.groups[anchor]
        bottom, top = case.low[anchor] + shift + start, case.high[anchor] + shift + end
        placed.append(_Stacked(bottom, top, end - start, modulus, banks, window))
    placed.sort(reverse=True, key=lambda each: each.bottom)
    for banks in _bank_sets({each.banks for each in placed}):
        confined = [each for each in placed if each.banks <= banks]
        most = case.most_bytes(banks)
        for alike in _subsets(confined, by_top=len(banks) == 1 and len(confined) <= _FEW):
            unit, top = gcd(*[each.modulus for each in alike]), max([each.top for each in alike])
            tops = [min(case.ceilings[bank], top) for bank in banks]
            padded = 0  # no less than they need, so the exact test is seldom made in vain
            for count, each in enumerate(alike, 1):
                padded += each.size + -each.size % unit
                if count < len(alike) and alike[count].bottom == each.bottom:
                    continue
                if padded > most or padded > sum(tops) - len(tops) * each.bottom:
                    found = [each.window for each in alike[:count]]
                    need, room = case.need_and_room(found)
                    if need > room:
                        return found
    return None


def _bank_sets(allowed: set[frozenset[int]]) -> list[frozenset[int]]:
    """The sets of banks to which some of the buffers are confined, the largest first."""
    if len(allowed) <= 1:
        return list(allowed)
    unions = {one | other for one, other in combinations(allowed, 2)} if len(allowed) < 8 else set()
    every = frozenset[int]().union(*allowed)
    return sorted({*allowed, *unions, every}, key=lambda banks: (-len(banks), sorted(banks)))


def _subsets(placed: list[_Stacked], *, by_top: bool) -> Iterator[list[_Stacked]]:
    """Yield all the windows, those that share an alignment, and those that must end low."""
    if placed:
        yield placed
    for unit in sorted({each.modulus for each in placed})[:_FEW]:
        aligned = [each for each in placed if each.modulus % unit == 0]
        if 1 < len(aligned) < len(placed):
            yield aligned
    for top in sorted({each.top for each in placed})[:-1] if by_top else ():
        if len(low := [each for each in placed if each.top <= top]) > 1:
            yield low
