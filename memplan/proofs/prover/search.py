"""Finds a proof by splitting on aliases, banks and peaks until a step or a packing fails."""

from __future__ import annotations

from collections.abc import Sequence
from contextlib import suppress
from functools import cached_property, partial
from itertools import combinations, pairwise
from typing import cast

from memplan.proofs.certificate import AliasSplit, BankSplit, Least, PeakSplit
from memplan.proofs.checker.case import UNBOUNDED, Case
from memplan.proofs.checker.inputs import AliasChoice, ByteRange
from memplan.proofs.prover.draft import Fits, NoProof, ProofDraft, Undecided
from memplan.proofs.prover.packing import refute_packing
from memplan.proofs.prover.stacks import close_by_stack
from memplan.proofs.prover.timeline import LiveWindows

# Set by hand, and the charges of work so that a unit takes about a millisecond.
_WORK_PER_BUFFER = 0.005
_MOST_STEPS = 256  # to look at first; a packing still fails at any other
_SHARE_BEFORE_CHOICES = 0.25


class ProofSearch:
    def __init__(self, draft: ProofDraft, least: Least | None) -> None:
        self._draft, self._source, self._least = draft, draft.source, least
        self._objective = None if least is None else least["objective"]
        self._timeline = LiveWindows(draft.source)
        self._fullest = self._timeline.times[:_MOST_STEPS]
        self._packed_early = False

    def run(self) -> int:
        """Return the line that proves the claim."""
        draft, timeline, case = self._draft, self._timeline, Case(self._source, self._least)
        if case.impossible:  # the claim is a peak of 0
            return draft.split(self._peak(0, 0), case, lambda _: 0)
        if (line := close_by_stack(draft, timeline, case, timeline.times[:1])) is not None:
            return line
        for name in self._source.rows:
            case.locate(name)
            if case.impossible:
                return draft.add({"rule": "no_place", "buffer": name})
            draft.spend(_WORK_PER_BUFFER)
        if self._objective == "traffic":
            from memplan.proofs.prover.traffic import TrafficBound

            self._traffic = TrafficBound(draft, timeline, case)
        return self._refute(case, self._fullest, 0)

    def _refute(self, case: Case, times: Sequence[int], asked: int) -> int:
        """Close a case. Only `times` have changed, and the first `asked` aliases are decided."""
        draft, timeline = self._draft, self._timeline
        closer = close_by_stack(draft, timeline, case, times)
        if closer is None and self._objective == "traffic":
            closer = self._traffic.close(case)
        if closer is not None:
            return closer
        if (peak := self._peak_split(case, times)) is not None:
            return draft.split(peak, case, partial(self._refute, times=self._fullest, asked=asked))
        while asked < len(self._links) and self._links[asked] in case.unused:
            asked += 1
        link = self._links[asked] if asked < len(self._links) else None
        # An overlap ties two tensors to one bank only if that bank is known by then.
        if (link is None or link.kind == "overlaps") and (bank := self._bank_split(case)):
            if link is None and (closer := self._pack_early(case)) is not None:
                return closer
            moved = timeline.fullest_first(self._members(case, bank["buffer"]))
            return draft.split(bank, case, partial(self._refute, times=moved, asked=asked))
        if link is None:
            return self._pack(case, final=True)
        alias = cast(AliasSplit, {"rule": "alias", **link._asdict()})
        return draft.split(alias, case, partial(self._after_alias, link=link, asked=asked + 1))

    def _after_alias(self, case: Case, link: AliasChoice, asked: int) -> int:
        members = self._members(case, link.output)
        if (line := self._collision(case, members)) is not None:
            return line
        return self._refute(case, self._timeline.fullest_first({*members, link.input}), asked)

    def _peak_split(self, case: Case, times: Sequence[int]) -> PeakSplit | None:
        """Raise a bank's floor, where that lowers the ceilings of other banks."""
        if self._least is None or len(case.floors) == 1:
            return None
        if self._objective == "spill":
            for bank, peak in list(enumerate(self._least["value"][::-1]))[:0:-1]:
                if case.floors[bank] < peak:
                    return self._peak(bank, peak) if peak <= case.ceilings[bank] else None
        for time in times if self._objective == "total" else ():
            windows = self._timeline.apart(time, case.unused)
            for bank, floor in enumerate(case.floors):
                own = [each for each in windows if case.banks_of(each.buffer) == {bank}]
                if own and (need := case.need_and_room(own)[0]) > floor:
                    return self._peak(bank, need)
        return None

    def _bank_split(self, case: Case) -> BankSplit | None:
        """At the fullest step that has a choice left, fill one bank at a time, largest first."""
        boundless = {bank for bank, ceiling in enumerate(case.ceilings) if ceiling == UNBOUNDED}
        chosen: tuple[int, int, str] | None = None
        for heat, name in self._hottest_first if len(case.floors) > 1 else ():
            if chosen is not None and heat > chosen[0]:
                break
            banks = case.banks_of(name)
            matters = self._objective == "traffic" or banks.isdisjoint(boundless)
            if len(banks) > 1 and matters and (chosen is None or max(banks) > chosen[1]):
                chosen = heat, max(banks), name
        if chosen is None:
            return None
        bank = self._source.banks[chosen[1]].id
        return {"rule": "bank", "buffer": chosen[2], "bank": bank, "cases": []}

    def _pack_early(self, case: Case) -> int | None:
        """Try once whether the buffers that have no choice of bank fail to fit by themselves."""
        if self._packed_early:
            return None
        self._packed_early, budget = True, self._draft.budget
        self._draft.budget = budget.share(_SHARE_BEFORE_CHOICES)
        try:
            with suppress(NoProof):
                return self._pack(case, final=False)
            return None
        finally:
            self._draft.budget = budget

    def _pack(self, case: Case, *, final: bool) -> int:
        """Close a case by the buffers that are known to share a bank."""
        for anchor in dict.fromkeys(case.locate(name)[0] for name in case.joined):
            if (line := self._collision(case, self._members(case, anchor))) is not None:
                return line
        fitted = []
        for bank in range(len(case.floors)):
            names = [name for name in self._source.rows if case.banks_of(name) == {bank}]
            try:
                return refute_packing(self._draft, self._timeline, case, bank, names)
            except Fits as fits:
                fitted.append((bank, names, fits.peak))
        for bank, names, peak in fitted if final and self._objective == "total" else ():
            if (line := self._raise_floor(case, bank, names, peak)) is not None:
                return line
        raise Undecided

    def _raise_floor(self, case: Case, bank: int, names: list[str], peak: int) -> int | None:
        """Find a bank's least peak and split on it, unless that is its floor already."""
        too_low = None
        while too_low is None and peak > case.floors[bank]:
            lower = case.copy()
            lower.bound_peak(bank, 0, peak - 1)
            lower.settle()
            if lower.impossible:
                break
            try:
                too_low = refute_packing(self._draft, self._timeline, lower, bank, names)
            except Fits as fits:
                peak = fits.peak

        def refute(each: Case) -> int:
            if each.ceilings[bank] < peak and too_low is not None:
                return too_low
            return self._refute(each, self._fullest, len(self._links))

        if peak <= case.floors[bank]:
            return None
        return self._draft.split(self._peak(bank, peak), case, refute)

    def _collision(self, case: Case, members: Sequence[str]) -> int | None:
        """Close a case in which aliases put bytes that must be apart at the same addresses."""
        source, times_of = self._source, self._timeline.times_of
        self._draft.spend(len(members) ** 2 * _WORK_PER_BUFFER / 10)
        starts = {name: case.locate(name)[1] for name in members}
        ends = {name: start + source.buffer(name).size for name, start in starts.items()}
        edges = sorted({*starts.values(), *ends.values()})
        for pair in combinations(members, 2):
            low, high = max(starts[name] for name in pair), min(ends[name] for name in pair)
            if low >= high or times_of(pair[0]).isdisjoint(times_of(pair[1])):
                continue
            for start, end in pairwise(edge for edge in edges if low <= edge <= high):
                one, other = (ByteRange(n, start - starts[n], end - starts[n]) for n in pair)
                if source.conflict(one, other, case.unused):
                    names = [self._draft.name(one), self._draft.name(other)]
                    return self._draft.add(
                        {"rule": "lowest", "buffers": names, "cases": [None] * 2}
                    )
        return None

    def _peak(self, bank: int, peak: int) -> PeakSplit:
        return {"rule": "peak", "bank": self._source.banks[bank].id, "bytes": peak, "cases": []}

    def _members(self, case: Case, name: str) -> list[str]:
        """The buffers that lie at a fixed distance from this one, itself included."""
        anchor = case.locate(name)[0]
        roots = [anchor, *(root for root in case.joined if case.locate(root)[0] == anchor)]
        return [member for root in roots for member in (root, *self._source.views(root))]

    @cached_property
    def _hottest_first(self) -> list[tuple[int, str]]:
        source, heat = self._source, self._timeline.heat
        names = sorted(source.rows, key=lambda name: (heat(name), -source.buffer(name).size))
        return [(heat(name), name) for name in names]

    @cached_property
    def _links(self) -> list[AliasChoice]:
        """The aliases in the order in which they are decided: those at the fullest steps first."""
        timeline, several = self._timeline, len(self._source.banks) > 1

        def urgency(link: AliasChoice) -> tuple[bool, int]:
            times = timeline.times_of(link.output) & timeline.times_of(link.input)
            heat = min(map(timeline.rank.__getitem__, times), default=len(timeline.times))
            return several and link.kind == "overlaps", heat

        return sorted((link for own in self._source.links.values() for link in own), key=urgency)
