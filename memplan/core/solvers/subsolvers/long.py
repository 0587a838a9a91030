"""The subsolvers for long problems with one bank, which work on separate times of one draft.

Their numbers were tuned on the families `long` and `longer` of `benchmarks.constraints`.
"""

from __future__ import annotations

import itertools
import math
from dataclasses import dataclass, field, replace

import numpy as np
from numpy.typing import NDArray

from memplan.core.problem import Ints
from memplan.core.solvers.native import Assignment, Effort, Ejection, Instance, Repair, Stitching
from memplan.core.solvers.portfolio import SeededSubsolver, Task, TaskResult
from memplan.core.solvers.state import SearchState
from memplan.core.solvers.subsolvers.packing import luby

BUFFERS_PER_STITCHING_WORK = 5  # in its first round
_NEAREST_CUT = 35  # buffers between the highest one and a cut


@dataclass
class SharedPlan:
    """A plan that subsolvers change only between their tasks, and so always in the same order."""

    plan: Assignment | None = None
    spans: dict[Stretches, tuple[int, int]] = field(default_factory=dict)  # the times being redone
    idle_work: float = 0.0  # since its peak last fell

    def start_from(self, plan: Assignment) -> None:
        self.plan, self.idle_work = plan, 0.0
        self.spans.clear()


class Stitches(SeededSubsolver):
    """Solves the problem window by window. Its first plan, whole or not, becomes the draft."""

    engine = "stitching"
    _stitching: Stitching | None = None
    _result: Assignment | None = None
    _rounds = 0
    _until = 0.0

    def __init__(self, instance: Instance, seed: str, share: float, draft: SharedPlan) -> None:
        super().__init__(instance, seed, share)
        self._draft = draft

    def next_task(self, state: SearchState, work: float) -> Task:
        if self._result is not None and self._rounds == 1:
            self._draft.start_from(self._result)
            self.share *= 0.15
        if self._result is not None or not self._rounds:
            self._rounds += 1
            length = luby(self._rounds) * len(self._instance.problem) / BUFFERS_PER_STITCHING_WORK
            self._until, self._stitching, self._result = (
                self.clock + length / self.share,
                None,
                None,
            )
        fraction = 1 if self._rounds == 1 else math.sqrt(self._rng.random())
        (capacity,) = state.between(fraction, self._rng)
        start, seed, last = self._start(state), self._seed(), self.clock >= self._until

        def run(effort: Effort) -> TaskResult:
            if self._stitching is None:
                instance = Instance(self._instance.problem, keeps_handovers=True)
                self._stitching = Stitching(instance, capacity, start, effort, seed=seed)
            stitching = self._stitching
            if stitching.run(effort) or last:
                self._result = stitching.plan(effort)
            return TaskResult(self._result)

        return Task(work, run)


class Stretches(SeededSubsolver):
    """Cuts the times around the draft's highest buffer out, and lowers them alone.

    The buffers that cross a cut stay where they are, so several of these can work side by side.
    """

    engine = "repair"
    _stretch: _StretchSearch | None = None
    _failures = 0
    _fraction = 0.4  # of the gap, that a try aims to close

    def __init__(self, instance: Instance, seed: str, share: float, draft: SharedPlan) -> None:
        super().__init__(instance, seed, share)
        self._draft = draft
        self._times = np.sort(instance.problem.lower)

    def next_task(self, state: SearchState, work: float) -> Task:
        draft, best, problem = self._draft, self._start(state), self._instance.problem
        if draft.plan is None or (best.peaks < draft.plan.peaks and draft.idle_work > len(problem)):
            draft.start_from(best)
        draft.idle_work += work
        if self._stretch is not None and self._stretch.over and self in draft.spans:
            self._hand_in(self._stretch)
        assert draft.plan is not None
        if self not in draft.spans:
            self._stretch = self._cut(draft.plan, state.ideal()[0])
        stretch, news = self._stretch, draft.plan

        def run(effort: Effort) -> TaskResult:
            effort.spend(0.1 + len(problem) / 20_000)
            if stretch is not None:
                stretch.run(effort)
            return TaskResult(news)

        return Task(work, run)

    def _hand_in(self, stretch: _StretchSearch) -> None:
        """Put the stretch into the draft. Of two subsolvers on one time, the first to gain wins."""
        draft, gained = self._draft, stretch.plan.peaks < stretch.first_peaks
        start, end = draft.spans.pop(self)
        rivals = [
            subsolver
            for subsolver, span in draft.spans.items()
            if span[0] < end and start < span[1]
        ]
        self._failures += not gained
        self._fraction = min(0.5, max(0.1, self._fraction * (1.25 if gained else 0.65)))
        if rivals and not gained:
            return
        for subsolver in rivals:
            del draft.spans[subsolver]
        assert draft.plan is not None
        offset = draft.plan.offset.copy()
        offset[stretch.rows] = stretch.plan.offset
        plan = Assignment.of(self._instance.problem, draft.plan.bank, offset)
        if plan.peaks < draft.plan.peaks:
            draft.idle_work = 0
        draft.plan = plan

    def _cut(self, plan: Assignment, least: int) -> _StretchSearch | None:
        problem, rng = self._instance.problem, self._rng
        tops = plan.offset + problem.size
        gaps = np.where(problem.upper > problem.lower, tops - least, 0)
        untaken = gaps.copy()
        for start, end in self._draft.spans.values():
            untaken[(problem.upper > start) & (problem.lower < end)] = 0
        if untaken.max() > 0.7 * gaps.max():
            gaps = untaken
        if (gap := int(gaps.max())) <= 0:
            return None
        highest = np.flatnonzero(gaps == gap)
        focus = int(highest[int(rng.random() * len(highest))])
        aim = least + min(int(gap * (1 - self._fraction * (0.5 + rng.random()))), least // 12)
        start = self._narrow_time(int(problem.lower[focus]), -1, tops > aim)
        end = self._narrow_time(int(problem.upper[focus]), +1, tops > aim)
        self._draft.spans[self] = start, end
        rows = np.flatnonzero((problem.lower < end) & (problem.upper > start))
        part = problem.select(rows)
        held = (part.lower < start) | (part.upper > end)
        part = replace(part, fixed_offset=np.where(held, plan.offset[rows], part.fixed_offset))
        patience = luby(1 + self._failures) * len(rows) / 5
        start_plan = Assignment.of(part, plan.bank[rows], plan.offset[rows])
        instance = Instance(part, keeps_handovers=True)
        return _StretchSearch(instance, rows, start_plan, aim, patience, self._seed())

    def _narrow_time(self, time: int, direction: int, high: NDArray[np.bool_]) -> int:
        """Find a time, some way from this one, that few buffers cross and no `high` one does."""
        problem, times = self._instance.problem, self._times
        near = int(_NEAREST_CUT * (1 + 2 * self._rng.random()))
        for reach in itertools.count(near, near):
            slots = np.searchsorted(times, time) + direction * np.arange(reach, reach + near)
            if not 0 <= slots[-1] < len(times):
                break
            cuts = times[slots]
            rows = np.flatnonzero((problem.lower < cuts.max()) & (problem.upper > cuts.min()))
            crossing = (problem.lower[rows] < cuts[:, None]) & (problem.upper[rows] > cuts[:, None])
            if (clear := ~(crossing & high[rows]).any(axis=1)).any():
                return int(cuts[clear][np.argmin(crossing[clear].sum(axis=1))])
        return 0 if direction < 0 else int(problem.upper.max())


class _StretchSearch:
    """One try at lowering the buffers of some times to `aim`, by repair or by ejection."""

    def __init__(
        self, instance: Instance, rows: Ints, plan: Assignment, aim: int, work: float, seed: int
    ) -> None:
        self.rows, self.plan, self.first_peaks = rows, plan, plan.peaks
        self._instance, self._aim, self._work_left, self._seed = instance, (aim,), work, seed
        self._repair = Repair(instance, seed) if seed % 2 else None
        self._ejection: Ejection | None = None

    @property
    def over(self) -> bool:
        return self._work_left <= 0 or self.plan.peaks <= self._aim

    def run(self, effort: Effort) -> None:
        if self._repair is not None:
            self.plan = self._repair.run(self._aim, self.plan, effort)
        else:
            self._ejection = self._ejection or Ejection(
                self._instance, self._aim, self.plan, effort, seed=self._seed
            )
            self.plan = self._ejection.run(effort) or self.plan
        self._work_left -= max(effort.used, 0.1)
