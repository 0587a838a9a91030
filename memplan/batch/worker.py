"""What a worker process does: run a task or check a cluster's result, until Ctrl-C stops that."""

from __future__ import annotations

import logging
import os
import signal
import warnings
from collections.abc import Callable
from contextlib import suppress
from dataclasses import dataclass, replace
from types import FrameType

from memplan.batch.commands import COMMANDS, JobResult, JobTask
from memplan.core.errors import MemplanError, MemplanWarning
from memplan.core.options import Options
from memplan.core.problem import Problem
from memplan.core.solve import solve_buffers
from memplan.formats import read_input

_log = logging.getLogger(__name__)
_interruptible = False


@dataclass(frozen=True)
class Answer:
    """What a task gives back: a result, an error, or neither if it was stopped."""

    result: JobResult | None = None
    error: MemplanError | None = None
    warnings: tuple[str, ...] = ()

    @classmethod
    def failed(cls, code: str, message: str) -> Answer:
        return cls(error=MemplanError(code, message))

    @property
    def stopped(self) -> bool:
        """Whether a request to stop cut the task short."""
        return self.error is None and (self.result is None or self.result.figures.interrupted)


STOPPED = Answer()


def start_worker() -> int:
    """Make this process ready for tasks, and return its id. It starts with SIGINT blocked."""
    signal.signal(signal.SIGINT, _interrupt_once)
    if hasattr(signal, "pthread_sigmask"):
        signal.pthread_sigmask(signal.SIG_UNBLOCK, [signal.SIGINT])
    return os.getpid()


def warm_up(kind: str) -> None:
    """Load the code that a format's first job needs, so that no job's clock counts that."""
    with suppress(MemplanError):
        read_input("warm-up", Options(), kind, data=b"{}")
    solve_buffers(Problem.from_arrays([0], [1], [1]), Options(workers=1))


def perform(task: JobTask) -> Answer:
    return _answer(lambda: COMMANDS[task.request.command].run(task))


def confirm(task: JobTask, answer: Answer) -> Answer:
    """Check a cluster's result against this machine's input."""

    def checked() -> JobResult:
        assert answer.result is not None
        answer.result.confirm(task)
        return answer.result

    return replace(_answer(checked), warnings=answer.warnings)


def _answer(work: Callable[[], JobResult]) -> Answer:
    global _interruptible
    with warnings.catch_warnings(record=True) as caught:
        warnings.simplefilter("always", MemplanWarning)
        try:
            _interruptible = True
            try:
                answer = Answer(work())
            finally:
                _interruptible = False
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


def _interrupt_once(number: int, frame: FrameType | None) -> None:
    """Stop the task, but only once: the terminal and the driver both send the signal."""
    global _interruptible
    if _interruptible:
        _interruptible = False
        raise KeyboardInterrupt
