"""Placing several forms of one graph, and keeping the best plan and an honest bound."""

from __future__ import annotations

import math
from bisect import bisect_left
from collections.abc import Sequence
from dataclasses import dataclass, replace
from hashlib import blake2b

import numpy as np

from memplan.analysis.bounds import max_live
from memplan.core.budget import Budget
from memplan.core.options import ObjectiveKind, Options
from memplan.core.problem import Bank
from memplan.core.result import Progress, ProgressCallback, objective_value
from memplan.errors import InternalError
from memplan.graph.storages import Storages
from memplan.solvers import solve_problem
from memplan.solvers.outcome import Outcome

Value = tuple[int, ...]

_MORE_THAN_ANY_PEAK = 2**62
_MOST_COMPARED_IN_PAIRS = 256
_WORK_PER_ENTRY = 0.5
_WORK_PER_TENSOR = 0.005
_FIRST_SECONDS_PER_TENSOR = 3e-6


def least_value(live: int, banks: Sequence[Bank], kind: ObjectiveKind) -> Value | None:
    """The least objective of peaks that add up to `live`; None if the banks are too small."""
    peaks = [0] * len(banks)
    cheapest = sorted(range(len(banks)), key=lambda at: banks[at].weight if kind == "total" else 0)
    for index in cheapest:
        capacity = banks[index].capacity
        peaks[index] = live if capacity is None else min(live, capacity)
        live -= peaks[index]
    return None if live else objective_value(kind, banks, peaks)


def for_a_first_plan(budget: Budget, storages: Storages) -> Budget:
    """Preparing a huge graph can take all the time. A little more then buys a far better plan."""
    return budget.at_least(len(storages.storage) * _FIRST_SECONDS_PER_TENSOR)


@dataclass(eq=False)
class Entry:
    """One order with one set of aliases. What is proved of it says nothing of any other."""

    storages: Storages
    bound: Value | None  # None if it has no plan
    relaxed: bool = False  # its plans are worthless, but its bound holds for every entry


class Contest:
    def __init__(
        self,
        banks: Sequence[Bank],
        options: Options,
        budget: Budget,
        on_progress: ProgressCallback | None,
    ) -> None:
        self._banks = banks
        self._options = options
        self._budget = budget
        self._on_progress = on_progress
        self._seen: set[bytes] = set()
        self._unfinished: list[Entry] = []  # more work might help these
        self._given_up: list[Entry] = []
        self._exact = True
        self._best: tuple[Value, int, Storages, Outcome] | None = None  # with its sum of peaks
        self._bound = least_value(0, banks, options.objective)  # on every choice; None: no plan
        self._live = 0
        self._proved_by = "bound"
        self._reason: str | None = None
        self._first_reason: str | None = None

    @property
    def over(self) -> bool:
        if self._bound is None or self._budget.interrupted:
            return True
        return self._best is not None and (self._options.fit or self._best[0] <= self._bound)

    @property
    def unfinished(self) -> int:
        return len(self._unfinished)

    @property
    def most_live_to_win(self) -> int:
        """A choice that needs more bytes at some step cannot beat the best plan."""
        sizes = range(_MORE_THAN_ANY_PEAK)
        return bisect_left(sizes, True, key=lambda live: not self._might_win(self._least(live))) - 1

    def needs_at_least(self, live: int) -> None:
        """Every choice does."""
        self._live = max(self._live, live)
        self._raise_bound(self._least(live), "bound", self._too_small(live))

    def enter(self, storages: Storages, work: float, *, relaxed: bool = False) -> None:
        self._budget.charge(_WORK_PER_ENTRY + len(storages.storage) * _WORK_PER_TENSOR)
        if relaxed:
            if storages.exact:
                self._place(Entry(storages, self._bound, relaxed), work)
            return
        self._exact &= storages.exact
        if (key := _fingerprint(storages)) not in self._seen:
            self._seen.add(key)
            self._place(Entry(storages, self._least(max_live(storages.problem))), work)

    def another_round(self, work: float) -> None:
        entries, self._unfinished = self._unfinished, []
        for index, entry in enumerate(entries):
            self._unfinished.append(entry)
            if not self.over and not self._budget.spent:
                self._unfinished.pop()
                alone = not self._unfinished and index == len(entries) - 1
                self._place(entry, math.inf if alone else work)

    def all_entered(self) -> None:
        """Every choice that might win is among the entries, so the least of their bounds holds."""
        if self._exact:
            entries = [each for each in (*self._unfinished, *self._given_up) if not each.relaxed]
            bounds = [each.bound for each in entries if each.bound is not None]
            bounds += [] if self._best is None else [self._best[0]]
            reason = f"no choice of {'order and ' * self._options.reorder}aliases fits"
            if self._first_reason is not None:
                reason += f"; with the likeliest, {self._first_reason}"
            self._raise_bound(min(bounds, default=None), "enumeration", reason)

    def outcome(self) -> tuple[Storages | None, Outcome]:
        bound, live = self._bound, self._live
        if self._best is None and bound is not None:
            return None, Outcome("unknown", None, None, bound, live)
        if self._best is None:
            endless = [replace(bank, capacity=None) for bank in self._banks]
            bound = least_value(live, endless, self._options.objective) or ()
            return None, Outcome(
                "infeasible",
                None,
                None,
                bound,
                live,
                proved_by=self._proved_by,
                reason=self._reason,
            )
        value, _, storages, outcome = self._best
        if bound is None:
            raise InternalError("a graph that has a plan was proved to have none")
        proved = value == bound
        return storages, replace(
            outcome,
            status="optimal" if proved else "feasible",
            bound=bound,
            lower_bound=live,
            proved_by=self._proved_by if proved else None,
        )

    def _place(self, entry: Entry, work: float) -> None:
        if not entry.relaxed and not self._might_win(entry.bound):
            return
        budget = self._budget.limited(work)
        if self._best is None:
            budget = for_a_first_plan(budget, entry.storages)
        report = None if entry.relaxed or self._on_progress is None else self._report
        options = (
            self._options.model_copy(update={"fit": False}) if entry.relaxed else self._options
        )
        outcome = solve_problem(entry.storages.problem, options, budget, report)
        entry.bound = None if outcome.status == "infeasible" else outcome.bound
        if entry.relaxed:
            self._live = max(self._live, outcome.lower_bound)
            self._raise_bound(entry.bound, outcome.proved_by or "bound", outcome.reason)
        elif outcome.bank is not None and outcome.offset is not None:
            peaks = entry.storages.plan(outcome.bank, outcome.offset).peaks()
            value = objective_value(options.objective, self._banks, peaks)
            if self._might_win(value):
                self._best = (value, sum(peaks), entry.storages, outcome)
        if outcome.status == "infeasible":
            self._first_reason = self._first_reason or outcome.reason
        if outcome.status in ("feasible", "unknown"):
            more_helps = budget.spent and options.solver != "greedy"
            (self._unfinished if more_helps else self._given_up).append(entry)

    def _report(self, progress: Progress) -> None:
        assert self._on_progress is not None
        peaks = [progress.peak, None if self._best is None else self._best[1]]
        peak = min((each for each in peaks if each is not None), default=None)
        self._on_progress(Progress(peak, self._live, progress.engine))

    def _raise_bound(self, bound: Value | None, proved_by: str, reason: str | None) -> None:
        """`reason` is told if the bound is None."""
        if self._bound is not None and (bound is None or bound > self._bound):
            self._bound, self._proved_by, self._reason = bound, proved_by, reason
            if bound is not None and len(self._banks) == 1:
                weight = self._banks[0].weight if self._options.objective == "total" else 1
                self._live = max(self._live, -(-bound[0] // weight))

    def _too_small(self, live: int) -> str:
        room = sum(bank.capacity or 0 for bank in self._banks)
        banks = "the banks hold" if len(self._banks) > 1 else f"bank {self._banks[0].id!r} holds"
        orders = " in any order of the steps" if self._options.reorder else ""
        return f"at least {live:,} bytes are needed{orders}, but {banks} {room:,}"

    def _might_win(self, value: Value | None) -> bool:
        return value is not None and (self._best is None or value < self._best[0])

    def _least(self, live: int) -> Value | None:
        return least_value(live, self._banks, self._options.objective)


def _fingerprint(storages: Storages) -> bytes:
    """Many choices are one problem: links get refused, and orders keep the same pairs apart."""
    lower, upper = storages.tensors.lower, storages.tensors.upper
    if len(lower) <= _MOST_COMPARED_IN_PAIRS:
        apart = upper[:, None] <= lower
        times = np.packbits(apart | apart.T).tobytes()
    else:
        times = lower.tobytes() + upper.tobytes()
    return blake2b(storages.storage.tobytes() + storages.within.tobytes() + times).digest()
