"""Finds a proof by splitting on aliases, banks and peaks until a step or a packing fails."""

from __future__ import annotations

from collections.abc import Iterable, Sequence
from contextlib import suppress
from functools import cached_property
from itertools import combinations, pairwise

from memplan.checker.case import UNBOUNDED, Case
from memplan.checker.inputs import Link, Window
from memplan.core.certificate import Least, Line
from memplan.prover.draft import Draft, Undecided
from memplan.prover.packing import Fits, refute_packing
from memplan.prover.stacks import close_by_stack
from memplan.prover.timeline import Timeline

_WORK_PER_BUFFER = 0.001


class Search:
    def __init__(self, draft: Draft, least: Least | None) -> None:
        self._draft, self._source, self._least = draft, draft.source, least
        self._objective = None if least is None else least["objective"]
        self._timeline = Timeline(draft.source)

    def run(self) -> int:
        """Return the line that proves the claim."""
        draft, timeline, case = self._draft, self._timeline, Case(self._source, self._least)
        if case.impossible:  # the claim is a peak of 0
            return draft.add(self._peak(0, 0) | {"cases": [None, None]})  # type: ignore[operator]
        if (line := close_by_stack(draft, timeline, case, timeline.times[:1])) is not None:
            return line
        for name in self._source.rows:
            case.locate(name)
            if case.impossible:
                return draft.add({"rule": "no_place", "buffer": name})
            draft.spend(_WORK_PER_BUFFER)
        return self._refute(case, timeline.times, 0, first=True)

    def _refute(self, case: Case, times: Sequence[int], asked: int, *, first: bool = False) -> int:
        """Close a case. It had room at all but `times`, and `asked` aliases are decided."""
        draft, timeline = self._draft, self._timeline
        if (closer := close_by_stack(draft, timeline, case, times)) is not None:
            return closer
        if (line := self._peak_split(case, times)) is not None:
            return draft.split(
                line, case, lambda each: self._refute(each, timeline.times, asked, first=first)
            )
        while asked < len(self._links) and self._links[asked] in case.unused:
            asked += 1
        link = self._links[asked] if asked < len(self._links) else None
        if link is None or link.kind == "overlaps":  # an overlap ties two banks only once known
            if (line := self._bank_split(case)) is not None:
                assert line["rule"] == "bank"
                if first and link is None:
                    with suppress(
                        Undecided
                    ):  # the buffers with no choice may not fit by themselves
                        return self._pack(case, final=False)
                moved = self._times_of(self._members(case, line["buffer"]))
                return draft.split(line, case, lambda each: self._refute(each, moved, asked))
        if link is None:
            return self._pack(case, final=True)
        line = {"rule": "alias", **link._asdict(), "cases": []}  # type: ignore[assignment,typeddict-item]
        return draft.split(line, case, lambda each: self._after_alias(each, link, asked + 1))

    def _after_alias(self, case: Case, link: Link, asked: int) -> int:
        members = self._members(case, link.output)
        if (line := self._collision(case, members)) is not None:
            return line
        return self._refute(case, self._times_of({*members, link.input}), asked)

    def _peak_split(self, case: Case, times: Sequence[int]) -> Line | None:
        """Raise a bank's floor where that lowers the ceiling of others."""
        if self._least is None or len(case.floors) == 1:
            return None
        if self._objective == "spill":
            for bank, peak in zip(
                range(len(case.floors) - 1, 0, -1), self._least["value"], strict=False
            ):
                if case.floors[bank] < peak:
                    return self._peak(bank, peak) if peak <= case.ceilings[bank] else None
        elif self._objective == "total":
            for time in times:
                windows = self._timeline.apart(time, case.unused)
                for bank, floor in enumerate(case.floors):
                    own = [each for each in windows if case.banks_of(each.buffer) == {bank}]
                    if own and (need := case.need_and_room(own)[0]) > floor:
                        return self._peak(bank, need)
        return None

    def _bank_split(self, case: Case) -> Line | None:
        """At the fullest step that has a choice left, fill one bank at a time, largest first."""
        boundless = {bank for bank, ceiling in enumerate(case.ceilings) if ceiling == UNBOUNDED}
        chosen: tuple[int, int, str] | None = None
        for heat, name in self._hottest_first if len(case.floors) > 1 else ():
            if chosen is not None and heat > chosen[0]:
                break
            banks = case.banks_of(name)
            if len(banks) > 1 and (self._objective == "traffic" or banks.isdisjoint(boundless)):
                bank = max(banks)
                if chosen is None or bank > chosen[1]:
                    chosen = heat, bank, name
        if chosen is None:
            return None
        bank_id = self._source.banks[chosen[1]].id
        return {"rule": "bank", "buffer": chosen[2], "bank": bank_id, "cases": []}

    def _pack(self, case: Case, *, final: bool) -> int:
        """Close a case by the buffers that are known to share a bank."""
        draft, timeline = self._draft, self._timeline
        for anchor in {case.locate(link.output)[0]: None for link in self._links}:
            if (line := self._collision(case, self._members(case, anchor))) is not None:
                return line
        fitted = []
        for bank in range(len(case.floors)):
            names = [name for name in self._source.rows if case.banks_of(name) == {bank}]
            try:
                return refute_packing(draft, timeline, case, bank, names)
            except Fits as fits:
                fitted.append((bank, names, fits.peak))
        for bank, names, peak in fitted if final and self._objective == "total" else ():
            while peak > case.floors[bank]:
                lower = case.copy()
                lower.bound_peak(bank, 0, peak - 1)
                lower.settle()
                try:
                    closer = (
                        None
                        if lower.impossible
                        else refute_packing(draft, timeline, lower, bank, names)
                    )
                except Fits as fits:
                    peak = fits.peak
                    continue

                def close(
                    each: Case, bank: int = bank, peak: int = peak, closer: int | None = closer
                ) -> int:
                    if each.ceilings[bank] < peak and closer is not None:
                        return closer
                    return self._refute(each, timeline.times, len(self._links))

                return draft.split(self._peak(bank, peak), case, close)
        raise Undecided

    def _collision(self, case: Case, members: Sequence[str]) -> int | None:
        """Close a case in which aliases put bytes that must be apart at the same addresses."""
        source, timeline = self._source, self._timeline
        self._draft.spend(len(members) ** 2 * _WORK_PER_BUFFER)
        spans = {
            name: (at := case.locate(name)[1], at + source.buffer(name).size) for name in members
        }
        edges = sorted({edge for span in spans.values() for edge in span})
        for pair in combinations(members, 2):
            (low, high), (other_low, other_high) = spans[pair[0]], spans[pair[1]]
            low, high = max(low, other_low), min(high, other_high)
            if low >= high or timeline.times_of(pair[0]).isdisjoint(timeline.times_of(pair[1])):
                continue
            for start, end in pairwise(edge for edge in edges if low <= edge <= high):
                one, other = (Window(n, start - spans[n][0], end - spans[n][0]) for n in pair)
                if source.conflict(one, other, case.unused):
                    names = [self._draft.name(one), self._draft.name(other)]
                    return self._draft.add(
                        {"rule": "lowest", "buffers": names, "cases": [None, None]}
                    )
        return None

    def _peak(self, bank: int, peak: int) -> Line:
        return {"rule": "peak", "bank": self._source.banks[bank].id, "bytes": peak, "cases": []}

    def _members(self, case: Case, name: str) -> list[str]:
        if not self._source.links:
            root = self._source.root(name)[0]
            return [root, *self._source.views(root)]
        anchor = case.locate(name)[0]
        return [other for other in self._source.rows if case.locate(other)[0] == anchor]

    def _times_of(self, names: Iterable[str]) -> list[int]:
        times = {time for name in names for time in self._timeline.times_of(name)}
        return sorted(times, key=self._timeline.rank.__getitem__)

    @cached_property
    def _hottest_first(self) -> list[tuple[int, str]]:
        source, heat = self._source, self._timeline.heat
        names = sorted(source.rows, key=lambda name: (heat(name), -source.buffer(name).size))
        return [(heat(name), name) for name in names]

    @cached_property
    def _links(self) -> list[Link]:
        """The aliases in the order in which they are decided: those at the fullest steps first."""
        timeline, several = self._timeline, len(self._source.banks) > 1

        def urgency(link: Link) -> tuple[bool, int]:
            times = timeline.times_of(link.output) & timeline.times_of(link.input)
            heat = min(map(timeline.rank.__getitem__, times), default=len(timeline.times))
            return several and link.kind == "overlaps", heat

        return sorted((link for own in self._source.links.values() for link in own), key=urgency)
