"""Uses the kernel's fast search to find a few buffers that alone do not fit their bank.

Nothing here is trusted: the proof for those buffers is found and checked afterwards.
"""

from __future__ import annotations

from collections.abc import Iterator, Sequence

import numpy as np

from memplan.core.problem import NONE, Bank, Pieces, Problem, make_problem
from memplan.core.solvers.native import ADDRESS_LIMIT, Effort, Fitting, Instance, Skyline, Stop
from memplan.proofs.checker.case import Case
from memplan.proofs.prover.draft import NoProof, ProofDraft
from memplan.proofs.prover.timeline import LiveWindows

# Set by hand, and the charges of work so that a unit takes about a millisecond.
_WORK_PER_TRY = 0.5
_WORK_PER_BUFFER = 0.00002  # of the whole problem, from which each try selects
_FIRST_EFFORT, _FIRST_WIDTH = 10.0, 16
_FEW = 20  # so few are not worth a long search for fewer


class CoreFinder:
    def __init__(
        self, draft: ProofDraft, timeline: LiveWindows, case: Case, bank: int, names: Sequence[str]
    ) -> None:
        self._draft, self._timeline = draft, timeline
        self._members: dict[str, list[str]] = {}
        for name in names:
            self._members.setdefault(case.locate(name)[0], []).append(name)
        self._problem = _as_problem(timeline, case, self._members)
        self._capacity = min(case.ceilings[bank], ADDRESS_LIMIT)
        heat = [min(map(timeline.heat, members)) for members in self._members.values()]
        self._coldest_first: list[int] = np.lexsort(
            (self._problem.size, np.negative(heat))
        ).tolist()
        self._exhausted = False
        self.peak = 0  # of the latest packing that was found

    def core(self) -> list[str] | None:
        """Return buffers that seem not to fit, or None if all of them fit together."""
        kept, effort = self._coldest_first, _FIRST_EFFORT
        width = _FIRST_WIDTH
        if pins := Instance(self._problem).colliding_pins():
            return self._names(pins)
        while (fits := self._fits(kept, effort)) is None and len(kept) > _FEW:
            stretch = next(
                (s for s in self._stretches(width) if self._fits(s, effort) is False), None
            )
            if stretch is not None:
                kept = stretch
                break
            if self._exhausted and width > len(self._timeline.times):
                raise NoProof(f"no small part of the {len(kept):,} buffers carries the proof")
            effort, width = effort * 4, width * 2
        if fits:
            return None
        length = len(kept)
        while length := length // 2:
            start = 0
            while start < len(kept):
                rest = kept[:start] + kept[start + length :]
                if rest and self._fits(rest, effort) is False:
                    kept = rest
                else:
                    start += length
        return self._names(kept)

    def _names(self, groups: Sequence[int]) -> list[str]:
        members = list(self._members.values())
        return [name for group in sorted(groups) for name in members[group]]

    def _stretches(self, width: int) -> Iterator[list[int]]:
        """Yield the groups that are live within each run of so many times, fullest first."""
        pieces, rank, times = (
            self._problem.rectangles,
            self._timeline.rank,
            sorted(self._timeline.times),
        )
        runs = [
            times[start : start + width] for start in range(0, len(times) - width // 2, width // 2)
        ]
        order = np.array(self._coldest_first)
        for run in sorted(runs, key=lambda run: min(map(rank.__getitem__, run))):
            live = np.zeros(len(order), dtype=bool)
            live[pieces.buffer[(pieces.lower <= run[-1] + 1) & (run[0] + 1 < pieces.upper)]] = True
            if 0 < live.sum() < len(order):
                yield order[live[order]].tolist()

    def _fits(self, groups: list[int], work: float) -> bool | None:
        budget = self._draft.budget
        effort = Effort(min(work, budget.work_left), Stop(budget.seconds_left))
        instance = Instance(self._problem.select(np.array(sorted(groups), dtype=np.int64)))
        first = Effort()  # a first plan is needed even if no time is left
        start = Skyline(instance, first).run((self._capacity,), 1.0, first)
        fitting = Fitting(instance, (self._capacity,), start, seed=0)
        fits = fitting.run(effort)
        if len(groups) == len(self._members):
            self._exhausted = fitting.exhausted
        if fits:
            self.peak = fitting.plan().peaks[0]
        self._draft.spend(
            _WORK_PER_TRY + len(self._members) * _WORK_PER_BUFFER + effort.used + first.used
        )
        return fits


def _as_problem(timeline: LiveWindows, case: Case, members: dict[str, list[str]]) -> Problem:
    """Make each group one buffer, which is at offset 0 when the group is as low as it can be."""
    sizes, pins, rows = [], [], []
    for number, (anchor, names) in enumerate(members.items()):
        low, pinned = case.low[anchor], case.low[anchor] == case.high[anchor]
        pins.append(low + min(case.locate(name)[1] for name in names) if pinned else NONE)
        lift = low - max(pins[-1], 0)
        sizes.append(lift + case.groups[anchor].extent)
        for name in names:
            shift = lift + case.locate(name)[1]
            for lower, upper, offset, size in timeline.pieces_of(name):
                rows.append((number, lower + 1, upper + 1, offset + shift, size))  # none before 0
    pieces = Pieces(*np.array(rows, dtype=np.int64).reshape(-1, 5).T.copy())
    moduli = [case.groups[anchor].modulus for anchor in members]
    return make_problem(
        list(members),
        0,
        pieces.upper.max(initial=0),
        sizes,
        alignment=np.where(np.array(pins) == NONE, moduli, 1),
        fixed_offset=pins,
        banks=(Bank("bank"),),
        pieces=pieces,
    )
