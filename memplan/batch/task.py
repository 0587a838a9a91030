"""The work of a worker process: one solve, or one check of a result that a cluster sent."""

from __future__ import annotations

import hashlib
import logging
import os
import warnings
from collections.abc import Callable
from dataclasses import dataclass, replace
from operator import attrgetter

from memplan import formats, planner
from memplan.batch.interrupts import handle_interrupts, stoppable
from memplan.core.objective import Objective
from memplan.core.options import Options
from memplan.core.problem import Problem
from memplan.core.result import Result
from memplan.errors import InternalError, MemplanError, MemplanWarning
from memplan.formats.inputs import MAX_MODEL_BYTES
from memplan.formats.text import place_of, read_bytes
from memplan.graph import Graph

_log = logging.getLogger(__name__)


@dataclass(frozen=True)
class Task:
    input: str
    digest: str  # of the input, as the driver saw it
    format: str | None
    options: Options
    timeout: float  # seconds after which the process is taken to hang
    memory_limit: int | None = None
    data: bytes | None = None  # the input's content, for a worker on another machine

    def content(self) -> bytes:
        data = read_bytes(self.input, MAX_MODEL_BYTES) if self.data is None else self.data
        if hashlib.sha256(data).hexdigest() != self.digest:
            raise MemplanError("Changed", f"{place_of(self.input)}: it changed during the batch")
        return data

    def load(self) -> Problem | Graph:
        return formats.read_input(self.input, self.options, self.format, data=self.content())


@dataclass(frozen=True)
class Answer:
    """What a task gives back: a result, an error, or neither if it was stopped."""

    result: Result | None = None
    error: MemplanError | None = None
    warnings: tuple[str, ...] = ()

    @classmethod
    def failed(cls, code: str, message: str) -> Answer:
        return cls(error=MemplanError(code, message))

    @property
    def stopped(self) -> bool:
        """Whether a request to stop cut the task short."""
        return self.error is None and (self.result is None or self.result.stats.interrupted)


STOPPED = Answer()


def start_worker() -> int:
    """Make this process ready for tasks, and return its id."""
    handle_interrupts()
    return os.getpid()


def solve(task: Task) -> Answer:
    return _answer(lambda: planner.solve(task.load(), task.options))


def confirm(task: Task, result: Result) -> Answer:
    """Verify a cluster's plan, and the figures beside it, against this machine's input."""

    def checked() -> Result:
        layout = planner.Prepared(task.load(), task.options).layout(result.plan)
        objective = Objective(task.options.objective, layout.problem)
        figures = attrgetter("status", "peak", "objective", "banks")
        try:
            same = figures(result) == figures(Result.of(layout.plan, objective, result.bound))
        except InternalError:
            same = False
        if not same:
            raise MemplanError("InvalidPlan", "the worker's figures are not those of its plan")
        return result

    return _answer(checked)


def _answer(work: Callable[[], Result]) -> Answer:
    with warnings.catch_warnings(record=True) as caught:
        warnings.simplefilter("always", MemplanWarning)
        try:
            with stoppable():
                answer = Answer(work())
        except KeyboardInterrupt:
            answer = STOPPED
        except MemplanError as error:
            answer = Answer.failed(error.code, error.message)
        except MemoryError:
            answer = Answer.failed("Memory", "the job ran out of memory")
        except Exception as error:
            _log.debug("internal error", exc_info=True)
            answer = Answer.failed("Internal", f"a fault in memplan itself: {error!r}")
    ours = (str(each.message) for each in caught if each.category is MemplanWarning)
    return replace(answer, warnings=tuple(dict.fromkeys(ours)))
