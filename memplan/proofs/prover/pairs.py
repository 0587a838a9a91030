"""Refutes a packing by splitting on which of two colliding windows is the lower.

It learns no lemmas, so it is slow where many buffers are live at once, but it takes any shape.
"""

from __future__ import annotations

from collections.abc import Sequence
from itertools import combinations

from memplan.proofs.checker.case import Case
from memplan.proofs.checker.inputs import ByteRange
from memplan.proofs.prover.draft import Fits, ProofDraft
from memplan.proofs.prover.stacks import close_by_stack
from memplan.proofs.prover.timeline import LiveWindows

_WORK_PER_PAIR = 0.002  # set by hand, so that a unit of work takes about a millisecond

_Pair = tuple[ByteRange, ByteRange]


class PairSearch:
    def __init__(
        self,
        draft: ProofDraft,
        timeline: LiveWindows,
        case: Case,
        windows: Sequence[ByteRange],
        anchors: set[str],
    ) -> None:
        """`anchors` are those of all the groups in the bank, whose ends set its peak."""
        self._draft, self._timeline, self._windows = draft, timeline, windows
        self._anchors = anchors
        self._times = timeline.fullest_first(window.buffer for window in windows)
        self._failures = {  # for each pair that must be apart; those that often fail go first
            (one, other): 1
            for one, other in combinations(windows, 2)
            if not timeline.times_of(one.buffer).isdisjoint(timeline.times_of(other.buffer))
            and case.locate(one.buffer)[0] != case.locate(other.buffer)[0]
            and case.source.conflict(one, other, case.unused)
        }

    def refute(self, case: Case) -> int:
        """Return the line that closes the case, or raise `Fits`."""
        draft = self._draft
        draft.spend(len(self._failures) * _WORK_PER_PAIR)
        if (line := close_by_stack(draft, self._timeline, case, self._times)) is not None:
            return line
        if not (urgency := self._collisions(case)):
            tops = (case.low[anchor] + case.groups[anchor].extent for anchor in self._anchors)
            raise Fits(max(tops, default=0))
        pair = min(urgency, key=urgency.__getitem__)
        self._failures[pair] += urgency[pair][0] < 2
        names = [draft.name(window) for window in pair]
        return draft.split({"rule": "lowest", "buffers": names, "cases": []}, case, self.refute)

    def _collisions(self, case: Case) -> dict[_Pair, tuple[int, float]]:
        """Find the pairs that collide when all are at their lowest, and how free each pair is."""
        spans = {window: case.span(window) for window in self._windows}
        found = {}
        for pair, failures in self._failures.items():
            (bottom, top, _), (other_bottom, other_top, _) = spans[pair[0]], spans[pair[1]]
            size, other_size = pair[0].end - pair[0].start, pair[1].end - pair[1].start
            if bottom < other_bottom + other_size and other_bottom < bottom + size:
                slacks = [
                    room - size - other_size for room in (other_top - bottom, top - other_bottom)
                ]
                ways = sum(slack >= 0 for slack in slacks)
                found[pair] = ways, (max(slacks) + 1) / (min(size, other_size) * failures)
        return found
