"""The lines of a proof while it is being found, and the budget for finding it."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any, cast

from memplan.core.budget import Budget
from memplan.proofs.certificate import Line, WindowName
from memplan.proofs.checker.case import Case
from memplan.proofs.checker.inputs import ByteRange, Input, Refusal
from memplan.proofs.checker.rules import check_line, closers_of, split_case

_CHECKER_STEPS_PER_WORK = 600  # set by hand, so that a unit of work takes about a millisecond
_DEEPEST = 200  # splits within each other; each takes a few of Python's 1,000 frames


class NoProof(Exception):
    """The search ended without a proof. The text says why."""


class Undecided(NoProof):
    """The rules of a certificate leave a case open, so the claim is false or beyond them."""

    def __str__(self) -> str:
        return "the rules of a certificate cannot express why this result holds"


class Fits(Exception):
    """The buffers of one bank can be packed, with this peak."""

    def __init__(self, peak: int) -> None:
        self.peak = peak


def buffers_in(line: Line) -> list[str]:
    """The ids of the buffers that a line names."""
    keys = cast(dict[str, Any], line)
    names = [
        *keys.get("buffers", ()),
        *(keys[k] for k in ("buffer", "output", "input") if k in keys),
    ]
    return [name if isinstance(name, str) else name[0] for name in names]


class ProofDraft:
    """Lines are added after those that close their cases. Some end up unused."""

    def __init__(self, source: Input, budget: Budget) -> None:
        self.source, self.budget = source, budget
        self.lines: list[Line] = []
        self._named: list[frozenset[str]] = []  # by each line, and by those that it rests on
        self._charged = source.work
        self._path: list[Line] = []  # the splits that lead to the case at hand

    def add(self, line: Line) -> int:
        below = [self._named[each] for each in closers_of(line) if each is not None]
        self._named.append(frozenset(buffers_in(line)).union(*below))
        self.lines.append(line)
        return len(self.lines) - 1

    def name(self, window: ByteRange) -> WindowName:
        whole = window.end - window.start == self.source.buffer(window.buffer).size
        return window.buffer if whole else (window.buffer, window.start, window.end - window.start)

    def spend(self, work: float) -> None:
        """Charge this work and the checker's, and give up if the budget has ended."""
        self.budget.charge(work + (self.source.work - self._charged) / _CHECKER_STEPS_PER_WORK)
        self._charged = self.source.work
        if self.budget.spent:
            raise NoProof("the budget ended first; a larger --time-limit or --work-limit may do")

    def split(self, line: Line, case: Case, refute: Callable[[Case], int]) -> int:
        """Close each case of a line. If what closes one does not need the split, leave it out."""
        if len(self._path) >= _DEEPEST:
            raise NoProof(f"it would have to split cases more than {_DEEPEST} times over")
        closers: list[int | None] = []
        for each in split_case(line, case):
            settled = each.settle()
            if each.impossible:
                closer = self.no_place(each) if line["rule"] == "peak" else None
            else:
                self._path.append(line)
                try:
                    closer = refute(each) if settled else self._cycle(each)
                finally:
                    self._path.pop()
            if closer is not None and self._may_skip(line, closer) and self._closes(closer, case):
                return closer
            closers.append(closer)
        return self.add(cast(Line, {**line, "cases": closers}))

    def no_place(self, case: Case) -> int | None:
        """Name a buffer that has no place left, since a checker looks only at those named."""
        for anchor in case.groups:
            if case.low[anchor] > case.high[anchor]:
                return self.add({"rule": "no_place", "buffer": anchor})
        return None

    def finish(self, last: int) -> list[Line]:
        """Return the lines that `last` rests on, numbered afresh."""
        used = {last}
        for number in range(last, -1, -1):
            if number in used:
                used.update(each for each in closers_of(self.lines[number]) if each is not None)
        renumbered = {old: new for new, old in enumerate(sorted(used))}
        for number in used:
            closers = closers_of(self.lines[number])
            closers[:] = [None if each is None else renumbered[each] for each in closers]
        return [self.lines[number] for number in renumbered]

    def _may_skip(self, split: Line, closer: int) -> bool:
        """Guess whether it is worth checking that a case was closed without the split's help."""
        if split["rule"] == "peak":
            return not closers_of(self.lines[closer])
        return split["rule"] != "bank" or split["buffer"] not in self._named[closer]

    def _closes(self, number: int, case: Case) -> bool:
        """Whether a checker, which knows only the buffers named so far, accepts the line here."""
        if len(case.floors) > 1:  # else no split on a peak can reveal one that has no place
            lines = (line for line in self._path if line["rule"] != "alias")
            named = {case.locate(name)[0] for line in lines for name in buffers_in(line)}
            named.update(case.locate(name)[0] for name in case.joined)
            named.update(anchor for order in case.orders for anchor in order[:2])
            case = case.copy()
            case.groups = {anchor: case.groups[anchor] for anchor in named}
        try:
            check_line(self.lines, number, case)
        except Refusal:
            return False
        return True

    def _cycle(self, case: Case) -> int:
        """Find the orders that push each other up for ever, by Bellman and Ford's method."""
        height, below = dict.fromkeys(case.groups, 0), {}
        involved = {anchor for order in case.orders for anchor in order[:2]}
        for _ in involved:
            risen = None
            for lower, upper, distance in case.orders:
                if height[lower] + distance > height[upper]:
                    height[upper], below[upper], risen = height[lower] + distance, lower, upper
            if risen is None:
                raise NoProof("it would have to try the offsets of aligned buffers one by one")
        assert risen is not None
        for _ in involved:
            risen = below[risen]
        cycle = [risen]
        while below[cycle[-1]] != risen:
            cycle.append(below[cycle[-1]])
        return self.add({"rule": "cycle", "buffers": cycle[::-1]})
