"""Shows that the buffers of one bank cannot be packed into it, or finds a packing."""

from __future__ import annotations

import operator
from collections.abc import Iterator, Sequence
from itertools import combinations, islice
from typing import NamedTuple

from memplan.checker.case import Case
from memplan.checker.inputs import Window
from memplan.checker.ruler import Ruler
from memplan.core.certificate import MAX_LOWEST
from memplan.prover.cores import CoreFinder
from memplan.prover.draft import Draft, NoProof
from memplan.prover.lowest_first import LowestFirst, Step
from memplan.prover.stacks import close_by_stack
from memplan.prover.timeline import Timeline

_FEW_GROUPS = 8  # among more, the kernel first looks for fewer that carry the proof
_FULLEST = 4  # so many steps get a ruler, and are tried alone
_MOST_ALONE, _MOST_WEIGHED = 16, 150  # windows
_FEW_WEIGHED = 4
_MOST_WINDOWS = 400
_WORK_PER_PAIR = 0.001


class Fits(Exception):
    """The buffers can be packed, with this peak."""

    def __init__(self, peak: int) -> None:
        self.peak = peak


class _Pair(NamedTuple):
    """Two windows that must be apart, with their anchors and their starts and ends from those."""

    windows: tuple[Window, Window]
    one: tuple[str, int, int]
    other: tuple[str, int, int]


def refute_packing(
    draft: Draft, timeline: Timeline, case: Case, bank: int, names: Sequence[str]
) -> int:
    """Return the line that closes the case, or raise `Fits`. The buffers are all in `bank`."""
    anchors = {case.locate(name)[0] for name in names}
    rulers = _Rulers(draft, timeline, case)
    if (line := rulers.close(names)) is not None:
        return line
    if len(anchors) > _FEW_GROUPS and not case.orders:
        finder = CoreFinder(draft, timeline, case, bank, names)
        if (core := finder.core()) is None:
            raise Fits(finder.peak)
        names = core
    windows = list(dict.fromkeys(timeline.windows(timeline.rows_of(names))))
    if len(windows) > _MOST_WINDOWS:
        raise NoProof(f"it would have to arrange {len(windows):,} buffers")
    times, steps = timeline.fullest_first(names), list(rulers.steps(names))
    for step in steps[:_FULLEST] if len(windows) > _FEW_GROUPS else ():
        # The padding between mixed alignments often overflows one step by itself.
        if len(step.windows) < min(len(windows), _MOST_ALONE):
            alone = [window for window in windows if window in step.windows]
            if (line := LowestFirst(draft, case, alone, [step]).refute()) is not None:
                return line
    if len(windows) <= MAX_LOWEST:
        search = LowestFirst(draft, case, windows, steps)
        if (line := search.refute()) is not None:
            return line
        places = [case.locate(window.buffer) for window in windows]
        if len(dict(places)) == len(windows) and not case.orders:  # so no window pulls another
            tops = [case.low[anchor] + case.groups[anchor].extent for anchor in anchors]
            for window, (anchor, shift), start in zip(windows, places, search.starts, strict=True):
                tops.append(start - shift - window.start + case.groups[anchor].extent)
            raise Fits(max(tops, default=0))
    return _PairSearch(draft, timeline, case, windows, anchors, times).refute(case)


class _Rulers:
    """Finds rulers for the fullest steps, where many buffers of mixed alignments meet."""

    def __init__(self, draft: Draft, timeline: Timeline, case: Case) -> None:
        self._draft, self._timeline, self._case = draft, timeline, case
        self._known: dict[tuple[Window, ...], Ruler] = {}

    def close(self, names: Sequence[str]) -> int | None:
        """Add a line for a step at which these buffers weigh too much, if there is one."""
        for step, windows, ruler in islice(self.steps(names), _FULLEST):
            if ruler is not None and operator.gt(*self._case.need_and_room(windows, ruler)):
                buffers, weights = list(map(self._draft.name, windows)), list(ruler.weights)
                return self._draft.add(
                    {"rule": "stack", "step": step, "buffers": buffers, "weights": weights}
                )
        return None

    def steps(self, names: Sequence[str]) -> Iterator[Step]:
        timeline, case, chosen = self._timeline, self._case, set(names)
        every = len(chosen) == len(timeline.ids)
        for rank, time in enumerate(timeline.times if every else timeline.fullest_first(names)):
            windows = tuple(w for w in timeline.apart(time, case.unused) if w.buffer in chosen)
            mixed = len({case.span(window)[2] for window in windows}) > 1
            wanted = mixed and rank < _FULLEST and _FEW_WEIGHED < len(windows) <= _MOST_WEIGHED
            if wanted and windows not in self._known:
                from memplan.prover.rulers import best_ruler  # which is slow to import

                self._known[windows] = best_ruler(self._draft, case, windows)
            yield Step(timeline.step(time), windows, self._known.get(windows))


class _PairSearch:
    """Splits on which of two colliding windows is the lower. It is slower, but takes any shape."""

    def __init__(
        self,
        draft: Draft,
        timeline: Timeline,
        case: Case,
        windows: Sequence[Window],
        anchors: set[str],
        times: Sequence[int],
    ) -> None:
        self._draft, self._timeline, self._anchors, self._times = draft, timeline, anchors, times
        spans = {}
        for window in windows:
            anchor, shift = case.locate(window.buffer)
            spans[window] = anchor, shift + window.start, shift + window.end
        self._pairs = [
            _Pair((one, other), spans[one], spans[other])
            for one, other in combinations(windows, 2)
            if not timeline.times_of(one.buffer).isdisjoint(timeline.times_of(other.buffer))
            and spans[one][0] != spans[other][0]
            and case.source.conflict(one, other, case.unused)
        ]
        self._failures = dict.fromkeys(self._pairs, 1)  # the pairs that often fail go first

    def refute(self, case: Case) -> int:
        draft, low, high = self._draft, case.low, case.high
        draft.spend(len(self._pairs) * _WORK_PER_PAIR)
        if (line := close_by_stack(draft, self._timeline, case, self._times)) is not None:
            return line
        best, chosen = None, None
        for pair in self._pairs:
            _, (one, start, end), (other, other_start, other_end) = pair
            if (
                low[one] + start < low[other] + other_end
                and low[other] + other_start < low[one] + end
            ):
                slacks = sorted(
                    (
                        high[other] + other_start - low[one] - end,
                        high[one] + start - low[other] - other_end,
                    )
                )
                size = min(end - start, other_end - other_start)
                urgency = (
                    slacks[1] >= 0,
                    slacks[0] >= 0,
                    (slacks[1] + 1) / (size * self._failures[pair]),
                )
                if best is None or urgency < best:
                    best, chosen = urgency, pair
        if best is None or chosen is None:
            tops = (low[anchor] + case.groups[anchor].extent for anchor in self._anchors)
            raise Fits(max(tops, default=0))
        self._failures[chosen] += not best[1]
        names = [draft.name(window) for window in chosen.windows]
        return draft.split({"rule": "lowest", "buffers": names, "cases": []}, case, self.refute)
