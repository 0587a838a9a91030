"""CP-SAT as a subsolver of the portfolio. ortools is slow to import, so only a task imports it."""

from __future__ import annotations

from collections.abc import Callable

from memplan.core.solvers.cpsat.question import LARGEST_TRUSTED, Question, question_of
from memplan.core.solvers.native import Effort, Instance
from memplan.core.solvers.portfolio import Subsolver, Task, TaskResult
from memplan.core.solvers.state import SearchState

_FIRST_WORK = 200.0
_MOST_IN_THIS_PROCESS = 3000  # rectangles


class CpSat(Subsolver):
    """Asks CP-SAT for a better plan, with the best one as its bound or, if `hinted`, its hint.

    CP-SAT cannot go on from where it stopped, so a task that proves nothing makes the next longer.
    """

    engine = "cpsat"

    def __init__(
        self,
        instance: Instance,
        seed: int,
        *,
        hinted: bool = False,
        share: float = 1.0,
        wakes_at: float = 0.0,
    ) -> None:
        self.share = share
        self.clock = wakes_at
        self._instance = instance
        self._seed = seed
        self._hinted = hinted
        self._work = _FIRST_WORK
        self._trusted = instance.horizon // instance.grain <= LARGEST_TRUSTED
        self._answered: Question | None = None
        self._hurry: Callable[[], None] | None = None

    def next_task(self, state: SearchState, work: float) -> Task | None:
        question = question_of(state, hinted=self._hinted)
        if question == self._answered:
            return None
        self._seed += 2
        return Task(self._work, lambda effort: self._ask(question, effort))

    def cancel(self) -> None:
        if (hurry := self._hurry) is not None:
            hurry()

    def _ask(self, question: Question, effort: Effort) -> TaskResult:
        problem, grain = self._instance.problem, self._instance.grain
        if len(problem.rectangles) > _MOST_IN_THIS_PROCESS:
            from memplan.core.solvers.cpsat.process import answer_in_child

            result, finished = answer_in_child(problem, grain, self._seed, question, effort)
        else:
            from memplan.core.solvers.cpsat.answer import Answerer

            answerer = Answerer(problem, grain, self._seed)
            self._hurry = answerer.stop
            result, finished = answerer.answer(question, effort), answerer.finished
            self._hurry = None
        if finished:
            self._answered = question
        else:
            self._work *= 3
        return result if self._trusted else TaskResult(result.plan)
