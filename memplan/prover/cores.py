"""Uses the kernel's fast search to find a few buffers that alone do not fit their bank.

Nothing here is trusted: the proof for those buffers is found and checked afterwards.
"""

from __future__ import annotations

from collections.abc import Sequence

import numpy as np

from memplan.checker.case import Case
from memplan.core.problem import NONE, Bank, Pieces, make_problem
from memplan.kernel import ADDRESS_LIMIT, Effort, Fitting, Instance, Skyline, Stop
from memplan.prover.draft import Draft
from memplan.prover.timeline import Timeline

_WORK_PER_TRY = 0.5
_FIRST_EFFORT = 20.0


class CoreFinder:
    def __init__(
        self, draft: Draft, timeline: Timeline, case: Case, bank: int, names: Sequence[str]
    ) -> None:
        self._draft, self._names = draft, names
        self.peak = 0  # of the latest packing that was found
        places = {name: case.locate(name) for name in names}
        anchors = list(dict.fromkeys(anchor for anchor, _ in places.values()))
        number = {anchor: index for index, anchor in enumerate(anchors)}
        self._group = [number[places[name][0]] for name in names]
        # A group becomes one buffer that starts at 0 when the group is as low as it can be.
        pins = [
            case.low[a] if case.low[a] == case.high[a] and len(anchors) == len(names) else NONE
            for a in anchors
        ]
        lift = [case.low[a] - max(pin, 0) for a, pin in zip(anchors, pins, strict=True)]
        rows, pieces = timeline.rows_of(names), timeline.pieces
        owners = [places[timeline.ids[row]] for row in pieces.buffer[rows].tolist()]
        buffer = np.array([number[anchor] for anchor, _ in owners], dtype=np.int64)
        shift = np.array([lift[number[anchor]] + at for anchor, at in owners], dtype=np.int64)
        columns = (
            buffer,
            pieces.lower[rows] + 1,
            pieces.upper[rows] + 1,
            pieces.offset[rows] + shift,
            pieces.size[rows],
        )
        order = np.argsort(buffer, kind="stable")
        own = Pieces(*(column[order] for column in columns))
        self._capacity = min(case.ceilings[bank], ADDRESS_LIMIT)
        self._problem = make_problem(
            anchors,
            0,
            own.upper.max(initial=0),
            [up + case.groups[anchor].extent for anchor, up in zip(anchors, lift, strict=True)],
            alignment=[case.groups[anchor].modulus for anchor in anchors],
            fixed_offset=[
                max(pin, 0) if case.low[a] == case.high[a] else NONE
                for a, pin in zip(anchors, pins, strict=True)
            ],
            banks=(Bank("bank"),),
            pieces=own,
        )
        heat = [len(timeline.times)] * len(anchors)
        for name, group in zip(names, self._group, strict=True):
            heat[group] = min(heat[group], timeline.heat(name))
        self._coldest_first = sorted(
            range(len(anchors)), key=lambda g: (-heat[g], self._problem.size[g])
        )

    def core(self) -> list[str] | None:
        """Return buffers that still do not fit, or None if all of them fit together."""
        effort = _FIRST_EFFORT
        kept = self._coldest_first
        while (fits := self._fits(kept, effort)) is None:
            if self._exhausted:
                return list(self._names)
            effort *= 4
        if fits:
            return None
        length = len(kept)
        while length := length // 2:
            start = 0
            while start < len(kept):
                rest = kept[:start] + kept[start + length :]
                if self._fits(rest, effort) is False:
                    kept = rest
                else:
                    start += length
        chosen = set(kept)
        return [
            name for name, group in zip(self._names, self._group, strict=True) if group in chosen
        ]

    def _fits(self, groups: list[int], work: float) -> bool | None:
        budget = self._draft.budget
        effort = Effort(min(work, budget.work_left), Stop(budget.seconds_left))
        instance = Instance(self._problem.select(np.array(sorted(groups), dtype=np.int64)))
        start = Skyline(instance, Effort()).run((self._capacity,), 1.0, Effort())
        fitting = Fitting(instance, (self._capacity,), start, seed=0)
        fits = fitting.run(effort)
        self._exhausted = fitting.exhausted
        if fits:
            self.peak = fitting.plan().peaks[0]
        self._draft.spend(_WORK_PER_TRY + effort.used)
        return fits
