"""Shows that the buffers of one bank cannot be packed into it, or finds a packing."""

from __future__ import annotations

from collections.abc import Sequence

from memplan.proofs.certificate import MAX_LOWEST
from memplan.proofs.checker.case import Case
from memplan.proofs.prover.cores import CoreFinder
from memplan.proofs.prover.draft import Fits, NoProof, ProofDraft
from memplan.proofs.prover.lowest_first import LowestFirst
from memplan.proofs.prover.pairs import PairSearch
from memplan.proofs.prover.timeline import LiveWindows
from memplan.proofs.prover.weights import WeightFinder

# Limits on the search, set by hand.
_FEW_GROUPS = 8  # among more, the kernel first looks for fewer that carry the proof
_STEPS_ALONE, _MOST_ALONE = 4, 16  # the fullest steps are tried alone, if they have so few windows
_MOST_WINDOWS = 400


def refute_packing(
    draft: ProofDraft, timeline: LiveWindows, case: Case, bank: int, names: Sequence[str]
) -> int:
    """Return the line that closes the case, or raise `Fits`. The buffers are all in `bank`."""
    anchors = {case.locate(name)[0] for name in names}
    weighing = WeightFinder(draft, timeline, case)
    if (line := weighing.close(names)) is not None:
        return line
    if len(anchors) > _FEW_GROUPS and not case.orders:
        finder = CoreFinder(draft, timeline, case, bank, names)
        if (core := finder.core()) is None:
            raise Fits(finder.peak)
        names = core
    windows = list(dict.fromkeys(timeline.windows(timeline.rows_of(names))))
    if len(windows) > _MOST_WINDOWS:
        raise NoProof(f"it would have to arrange {len(windows):,} buffers")
    steps = list(weighing.steps(names))
    for step in steps[:_STEPS_ALONE] if len(windows) > _FEW_GROUPS else ():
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
    return PairSearch(draft, timeline, case, windows, anchors).refute(case)
