"""Refutes a packing of one bank by building it from the bottom, and learns lemmas on the way.

A lemma says that no plan has certain windows at or above certain offsets. Many orders of the
lower windows leave the others in the same position, and one lemma closes them all.
"""

from __future__ import annotations

from bisect import bisect_right
from collections import defaultdict
from collections.abc import Sequence
from math import gcd
from typing import NamedTuple

import numpy as np

from memplan.proofs.certificate import StackLine, StepName
from memplan.proofs.checker.case import Case
from memplan.proofs.checker.inputs import ByteRange
from memplan.proofs.checker.weights import AddressWeights
from memplan.proofs.prover.draft import ProofDraft

# Charges of work, set by hand so that a unit takes about a millisecond.
_WORK_PER_CASE = 0.03
_WORK_PER_LEMMA_SEEN = 0.000005


class _Lemma(NamedTuple):
    line: int | None  # None if one window is simply too high
    given: dict[int, int]  # the least start of some windows


class FullStep(NamedTuple):
    """Windows that are apart at one step, and perhaps weights that suit their alignments."""

    name: StepName
    windows: Sequence[ByteRange]
    weighing: AddressWeights | None = None


class _LiveStack(NamedTuple):
    """Windows that are apart at one step, with sizes that count the padding which they force."""

    step: StepName
    members: list[tuple[int, int, int]]  # each one's number, its size, and what the highest saves
    top: int
    weighing: AddressWeights | None = None  # if there is one, sizes and the top are weights


class LowestFirst:
    """It moves each window by itself, so a failure proves nothing if a buffer has several."""

    def __init__(
        self,
        draft: ProofDraft,
        case: Case,
        windows: Sequence[ByteRange],
        steps: Sequence[FullStep],
    ) -> None:
        """The fullest of the `steps` comes first."""
        self._draft, self._windows = draft, windows
        self._names = [draft.name(window) for window in windows]
        self._size = [window.end - window.start for window in windows]
        self._base, self._highest, self._modulus = [], [], []
        for name, start, _ in windows:
            anchor, shift = case.locate(name)
            self._base.append(case.low[anchor] + shift + start)
            self._highest.append(case.high[anchor] + shift + start)
            self._modulus.append(case.groups[anchor].modulus)
        self._gap = [
            [
                size * (one != other and case.source.conflict(one, other, case.unused))
                for other in windows
            ]
            for one, size in zip(windows, self._size, strict=True)
        ]
        self._stacks: list[_LiveStack] = []
        number = {window: index for index, window in enumerate(windows)}
        for step, live, weighing in steps:
            self._add_stacks(
                step, [number[window] for window in live if window in number], weighing
            )
        self._stacks_of = [
            {at for at, stack in enumerate(self._stacks) if any(m[0] == i for m in stack.members)}
            for i in range(len(windows))
        ]
        self._leaves: dict[tuple[int, ...], _Lemma] = {}
        self._by_remaining: dict[frozenset[int], list[_Lemma]] = defaultdict(list)
        self._lemmas: list[_Lemma] = []
        self._table = np.zeros((len(windows), 64), dtype=np.int64)  # a column for each lemma
        self.starts = self._base  # of the windows, if they all found a place

    def refute(self) -> int | None:
        """Return the line that closes the case, or None if the windows can all be placed."""
        lemma = self._close(self._base, frozenset(range(len(self._base))), set())
        return None if lemma is None else lemma.line

    def _add_stacks(self, step: StepName, live: list[int], weighing: AddressWeights | None) -> None:
        units = [gcd(self._modulus[i], self._base[i]) for i in live]
        for unit in sorted({gcd(*units), *units}):
            alike = [i for i, own in zip(live, units, strict=True) if own % unit == 0]
            members = [(i, self._size[i] + (pad := -self._size[i] % unit), pad) for i in alike]
            if len(members) > 1 and not any(
                set(members) <= set(stack.members) for stack in self._stacks
            ):
                top = max(self._highest[i] + self._size[i] for i in alike)
                self._stacks.append(_LiveStack(step, members, top))
        if weighing is not None and live:
            members = [
                (i, weighing.least(self._base[i], self._size[i], self._modulus[i]), 0) for i in live
            ]
            top = weighing.below(max(self._highest[i] + self._size[i] for i in live))
            self._stacks.append(_LiveStack(step, members, top, weighing))

    def _close(self, low: list[int], remaining: frozenset[int], stacks: set[int]) -> _Lemma | None:
        """Refute these least starts. Only `stacks` have changed since they last had room."""
        known = self._by_remaining[remaining]
        for lemma in reversed(known):
            if all(low[i] >= least for i, least in lemma.given.items()):
                return lemma
        if (found := self._overflow(low, stacks)) is not None:
            return found
        if not remaining:
            self.starts = low
            return None
        self._draft.spend(
            len(remaining) * _WORK_PER_CASE + len(self._lemmas) * _WORK_PER_LEMMA_SEEN
        )
        if (found := self._recall(low) or self._branch(low, remaining)) is not None:
            known.append(found)
        return found

    def _overflow(self, low: list[int], stacks: set[int]) -> _Lemma | None:
        for at in sorted(stacks):
            _, members, top, weighing = self._stacks[at]
            total = saved = 0
            ranked = sorted([(low[i], i, size, pad) for i, size, pad in members], reverse=True)
            for count, (start, _, size, pad) in enumerate(ranked, 1):
                total += size
                saved = pad if pad > saved else saved
                if (start if weighing is None else weighing.below(start)) + total - saved > top:
                    key = (at, *sorted(each[1] for each in ranked[:count]))
                    if key not in self._leaves:
                        self._leaves[key] = self._leaf(at, key[1:], top - total + saved, start)
                    return self._leaves[key]
        return None

    def _leaf(self, at: int, chosen: Sequence[int], most: int, start: int) -> _Lemma:
        """These members of a stack overflow if they all start above `most`, as `start` is."""
        step, _, _, weighing = self._stacks[at]
        least = (
            most + 1 if weighing is None else bisect_right(range(start), most, key=weighing.below)
        )
        given = self._premises(dict.fromkeys(chosen, least))
        names = [self._names[i] for i in chosen]
        line: StackLine = {
            "given": self._named(given),
            "rule": "stack",
            "step": step,
            "buffers": names,
        }
        if weighing is not None:
            line["weights"] = list(weighing.weights)
        return _Lemma(self._draft.add(line), given)

    def _recall(self, low: list[int]) -> _Lemma | None:
        table = self._table[:, : len(self._lemmas)]
        holding = np.flatnonzero((table <= np.array(low)[:, None]).all(axis=0))
        return self._lemmas[holding[-1]] if len(holding) else None

    def _branch(self, low: list[int], remaining: frozenset[int]) -> _Lemma | None:
        """Try one window as the lowest, and then each that its refutation had to lift."""

        def urgency(i: int) -> tuple[int, int, int]:
            return low[i], min(self._stacks_of[i], default=len(self._stacks)), -self._size[i]

        cases: dict[int, _Lemma] = {}
        waiting, given = {min(remaining, key=urgency)}, dict[int, int]()
        while waiting:
            lowest = min(waiting, key=urgency)
            lemma = self._with_lowest(lowest, low, remaining - {lowest}, list(cases.values()))
            if lemma is None or all(low[i] >= least for i, least in lemma.given.items()):
                return lemma
            cases[lowest] = lemma
            for i, least in lemma.given.items():
                if least > low[i]:
                    waiting.add(i)
                    i, least = lowest, least - self._modulus[i] + 1 - self._gap[lowest][i]
                if least > given.get(i, 0):
                    given[i] = least
            waiting -= cases.keys()
        given = self._premises(given)
        line = self._draft.add(
            {
                "given": self._named(given),
                "rule": "lowest",
                "buffers": [self._names[i] for i in cases],
                "cases": [each.line for each in cases.values()],
            }
        )
        return self._remember(_Lemma(line, given))

    def _with_lowest(
        self, lowest: int, low: list[int], others: frozenset[int], siblings: list[_Lemma]
    ) -> _Lemma | None:
        start, gap, modulus = low[lowest], self._gap[lowest], self._modulus
        lifted, stacks = low[:], set[int]()
        for i in others:
            if (least := start + gap[i]) > low[i]:
                lifted[i] = least + (low[i] - least) % modulus[i]
                if lifted[i] > self._highest[i]:
                    return _Lemma(None, {i: self._highest[i] + modulus[i]})
                stacks |= self._stacks_of[i]
        for lemma in siblings:  # one holds if an earlier window fits wholly below this one
            if all(lifted[i] >= least for i, least in lemma.given.items()):
                return lemma
        return self._close(lifted, others, stacks)

    def _remember(self, lemma: _Lemma) -> _Lemma:
        if len(self._lemmas) == self._table.shape[1]:
            self._table = np.hstack([self._table, np.zeros_like(self._table)])
        self._table[list(lemma.given), len(self._lemmas)] = list(lemma.given.values())
        self._lemmas.append(lemma)
        return lemma

    def _premises(self, least: dict[int, int]) -> dict[int, int]:
        """Round each start up to one that its window can have, and drop those that always hold."""
        base, modulus = self._base, self._modulus
        return {i: at + (base[i] - at) % modulus[i] for i, at in least.items() if at > base[i]}

    def _named(self, given: dict[int, int]) -> dict[str, int]:
        named: dict[str, int] = {}
        for i, least in sorted(given.items()):
            name, start, _ = self._windows[i]
            named[name] = max(least - start, named.get(name, 0))
        return named
