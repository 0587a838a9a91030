"""Chooses banks that keep `same_bank` and `other_bank`, which is colouring a graph from lists."""

from __future__ import annotations

from collections import defaultdict
from typing import TypeAlias

import numpy as np

from memplan.core.budget import Budget
from memplan.core.problem import Ints, Problem
from memplan.core.rules import Rule
from memplan.core.solvers.lowering import Contradiction

_WORK_PER_DEAD_END = 0.02  # about what Python spends on one, with the steps that led to it

_Waiting: TypeAlias = "tuple[int, _Waiting] | None"  # a stack of rows, whose old states stay valid


def colour_banks(problem: Problem, budget: Budget) -> Ints | None:
    """Give each buffer a bank, whatever the capacities are; a late one where there is a choice.

    Returns None if the budget ends first, and raises `Contradiction` if there is no such choice.
    """
    colouring, bank = _Colouring(problem), problem.first_bank
    for row in colouring.ties:
        if not colouring.narrow(row, colouring.banks[row]):
            raise colouring.contradiction()
    for row in colouring.ties:
        if not colouring.search(row, budget):
            return None
        bank[row] = colouring.banks[row].bit_length() - 1
    return bank


class _Colouring:
    def __init__(self, problem: Problem) -> None:
        self.ties: dict[int, list[tuple[int, Rule]]] = defaultdict(list)
        for rule in problem.rules:
            if rule.kind in ("same_bank", "other_bank"):
                one, other = (window.buffer for window in rule.windows)
                self.ties[one].append((other, rule))
                self.ties[other].append((one, rule))
        self.banks = {row: int(problem.usable[row]) for row in self.ties}  # masks
        self._trail: list[tuple[int, int]] = []  # rows, each with its mask before a change
        self._broken: Rule | None = None
        # Banks that every buffer takes alike can be swapped, until one of them is chosen.
        masks, banks = np.array(list({*self.banks.values()}), np.uint64), range(len(problem.banks))
        kinds = [(masks >> np.uint64(bank) & np.uint64(1)).tobytes() for bank in banks]
        self._alike = [sum(1 << bank for bank in banks if kinds[bank] == kind) for kind in kinds]

    def contradiction(self) -> Contradiction:
        return Contradiction(
            f"no choice of banks keeps the rule that {self._broken} together with the other rules"
        )

    def narrow(self, row: int, banks: int) -> bool:
        """Leave the buffer these banks, and follow the rules. False if another has none left."""
        self._trail.append((row, self.banks[row]))
        self.banks[row], changed = banks, [row]
        for row in changed:
            banks = self.banks[row]
            for other, rule in self.ties[row]:
                left = banks if rule.kind == "same_bank" else ~banks if _single(banks) else -1
                if self.banks[other] & ~left:
                    self._trail.append((other, self.banks[other]))
                    self.banks[other] &= left
                    changed.append(other)
                    if not self.banks[other]:
                        self._broken = rule
                        return False
        return True

    def search(self, first: int, budget: Budget) -> bool:
        """Decide this buffer, and all that lose a bank by it. False if the budget ends first.

        No other buffer is then affected, so these choices never need to be taken back.
        """
        trail = self._trail
        trail.clear()
        frames: list[tuple[int, int, int, int, _Waiting]] = []
        waiting: _Waiting = (first, None)
        used = 0
        while waiting is not None:
            row, waiting = waiting
            if _single(self.banks[row]):
                continue
            untried, mark = self.banks[row], len(trail)
            while True:
                bank = untried.bit_length() - 1
                untried &= ~(1 << bank if used >> bank & 1 else self._alike[bank] & ~used)
                if untried:
                    frames.append((row, untried, mark, used, waiting))
                if self.narrow(row, 1 << bank):
                    break
                if not frames:
                    raise self.contradiction()
                budget.charge(_WORK_PER_DEAD_END)
                if budget.spent:
                    return False
                row, untried, mark, used, waiting = frames.pop()
                while len(trail) > mark:
                    changed, self.banks[changed] = trail.pop()
            used |= 1 << bank
            for changed, _ in trail[mark:]:
                waiting = (changed, waiting)
        return True


def _single(banks: int) -> bool:
    return not banks & (banks - 1)
