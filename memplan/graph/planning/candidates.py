"""Placing candidate orders and sets of aliases, and keeping the best plan and a bound on all."""

from __future__ import annotations

import math
from bisect import bisect_left
from dataclasses import dataclass, replace
from hashlib import blake2b

import numpy as np

from memplan.core.bound import Bound
from memplan.core.budget import Budget
from memplan.core.objective import Objective, Value
from memplan.core.options import Options
from memplan.core.result import Progress, ProgressCallback
from memplan.core.solvers import Outcome, solve_problem
from memplan.core.solvers.bounds import max_live
from memplan.graph.aliases.storages import Storages

_MORE_THAN_ANY_PEAK = 2**62
# Set by hand, and the charges of work so that a unit takes about a millisecond.
_MOST_COMPARED_IN_PAIRS = 256  # tensors
_WORK_PER_CANDIDATE = 0.5
_WORK_PER_TENSOR = 0.005
_FIRST_SECONDS_PER_TENSOR = 3e-6


def for_a_first_plan(budget: Budget, storages: Storages) -> Budget:
    """The budget, with a little time even if preparing a huge graph has used it all up."""
    return budget.at_least(len(storages.storage) * _FIRST_SECONDS_PER_TENSOR)


@dataclass(eq=False)
class Candidate:
    """One order with one set of aliases. What is proved of it says nothing of any other."""

    storages: Storages
    bound: Value | None  # None if it has no plan
    relaxed: bool = False  # its plans are worthless, but its bound holds for every candidate


class Candidates:
    """Solves each candidate with a little work at first, and the unfinished ones with more."""

    def __init__(
        self,
        objective: Objective,
        options: Options,
        budget: Budget,
        on_progress: ProgressCallback | None,
    ) -> None:
        self._objective = objective
        self._options = options
        self._budget = budget
        self._on_progress = on_progress
        self._seen: set[bytes] = set()
        self._unfinished: list[Candidate] = []  # more work might help these
        self._given_up: list[Candidate] = []
        self._exact = True
        self._best: tuple[Value, int, Outcome] | None = None  # with its sum of peaks
        self._bound = Bound(objective.least(0) or (), 0)  # on every choice
        self._first_reason: str | None = None

    @property
    def over(self) -> bool:
        """Whether the search can stop, as no other candidate could change the answer."""
        if self._bound.infeasible or self._budget.interrupted:
            return True
        return self._best is not None and (self._options.fit or self._best[0] <= self._bound.value)

    @property
    def unfinished(self) -> int:
        return len(self._unfinished)

    @property
    def most_live_to_win(self) -> int:
        """The most bytes that a candidate may need at one step, and still beat the best plan."""
        sizes = range(_MORE_THAN_ANY_PEAK)
        least = self._objective.least
        return bisect_left(sizes, True, key=lambda live: not self._might_win(least(live))) - 1

    def needs_at_least(self, live: int) -> None:
        """Take a proof that every choice holds `live` bytes at some step."""
        least = self._objective.least(live)
        value = least or self._objective.least(live, capped=False) or ()
        self._raise_bound(Bound(value, live, infeasible=None if least else self._too_small(live)))

    def add(self, storages: Storages, work: float, *, relaxed: bool = False) -> None:
        self._budget.charge(_WORK_PER_CANDIDATE + len(storages.storage) * _WORK_PER_TENSOR)
        if relaxed:
            if storages.exact:
                self._place(Candidate(storages, self._bound.value, relaxed), work)
            return
        self._exact &= storages.exact
        if (key := _fingerprint(storages)) not in self._seen:
            self._seen.add(key)
            self._place(
                Candidate(storages, self._objective.least(max_live(storages.problem))), work
            )

    def offer(self, outcome: Outcome) -> None:
        """Keep this outcome's plan for the tensors if it is the best so far. Ignore its bound."""
        if outcome.plan is not None and self._might_win(own := self._objective.value(outcome.plan)):
            self._best = (own, sum(outcome.plan.peaks()), outcome)

    def another_round(self, work: float) -> None:
        waiting, self._unfinished = self._unfinished, []
        for index, candidate in enumerate(waiting):
            self._unfinished.append(candidate)
            if not self.over and not self._budget.spent:
                self._unfinished.pop()
                alone = not self._unfinished and index == len(waiting) - 1
                self._place(candidate, math.inf if alone else work)

    def all_added(self) -> None:
        """Take the least of the candidates' bounds, once all that might win have been added."""
        if self._exact:
            waiting = [each for each in (*self._unfinished, *self._given_up) if not each.relaxed]
            bounds = [each.bound for each in waiting if each.bound is not None]
            bounds += [] if self._best is None else [self._best[0]]
            orders = " in any order" * self._options.reorder
            reason = f"nothing fits{orders}, however tensors share bytes"
            if self._first_reason is not None:
                reason += f"; with the most sharing, {self._first_reason}"
            least = min(bounds, default=self._bound.value)
            self._raise_bound(Bound(least, 0, "enumeration", None if bounds else reason))

    def outcome(self) -> Outcome:
        if self._best is None:
            return Outcome(None, self._bound)
        return replace(self._best[2], bound=self._bound)

    def _place(self, candidate: Candidate, work: float) -> None:
        if not candidate.relaxed and not self._might_win(candidate.bound):
            return
        budget = self._budget.limited(work)
        if not candidate.relaxed:
            budget = for_a_first_plan(budget, candidate.storages)
        report = None if candidate.relaxed or self._on_progress is None else self._report
        options = replace(self._options, fit=False) if candidate.relaxed else self._options
        outcome = solve_problem(candidate.storages.problem, options, budget, report)
        bound, value = outcome.bound, None
        candidate.bound = None if bound.infeasible else bound.value
        if outcome.plan is not None:
            value = Objective(options.objective, candidate.storages.problem).value(outcome.plan)
        if candidate.relaxed:
            self._raise_bound(bound)
        elif outcome.plan is not None:
            plan = candidate.storages.plan(outcome.plan.bank, outcome.plan.offset)
            self.offer(replace(outcome, plan=plan))
        if outcome.plan is not None:  # the next round goes on from here
            bank, offset = outcome.plan.bank, outcome.plan.offset
            problem = replace(candidate.storages.problem, hint_bank=bank, hint_offset=offset)
            candidate.storages = replace(candidate.storages, problem=problem)
        self._first_reason = self._first_reason or bound.infeasible
        if bound.status(value) in ("feasible", "unknown"):
            more_helps = budget.spent and options.solver != "greedy"
            (self._unfinished if more_helps else self._given_up).append(candidate)

    def _report(self, progress: Progress) -> None:
        assert self._on_progress is not None
        peaks = [progress.peak, None if self._best is None else self._best[1]]
        peak = min((each for each in peaks if each is not None), default=None)
        self._on_progress(Progress(peak, self._bound.bytes, progress.engine))

    def _raise_bound(self, bound: Bound) -> None:
        live = 0 if bound.infeasible else self._objective.least_bytes(bound.value)
        self._bound = self._bound.join(replace(bound, bytes=max(bound.bytes, live)))

    def _too_small(self, live: int) -> str:
        every = self._objective.problem.banks
        room = sum(bank.capacity or 0 for bank in every)
        banks = "the banks hold" if len(every) > 1 else f"bank {every[0].id!r} holds"
        orders = " in any order of the steps" if self._options.reorder else ""
        return f"at least {live:,} bytes are needed{orders}, but {banks} {room:,}"

    def _might_win(self, value: Value | None) -> bool:
        return value is not None and (self._best is None or value < self._best[0])


def _fingerprint(storages: Storages) -> bytes:
    """A key that is equal for candidates which come to the same placement problem."""
    lower, upper = storages.tensors.lower, storages.tensors.upper
    if len(lower) <= _MOST_COMPARED_IN_PAIRS:
        apart = upper[:, None] <= lower
        times = np.packbits(apart | apart.T).tobytes()
    else:
        times = lower.tobytes() + upper.tobytes()
    aliases = storages.storage.tobytes() + storages.within.tobytes()
    return blake2b(aliases + times + repr(sorted(storages.overlaps)).encode()).digest()
