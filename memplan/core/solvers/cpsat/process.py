"""CP-SAT in a process of its own. On a large model it ignores a stop for many seconds."""

from __future__ import annotations

from concurrent.futures import BrokenExecutor, wait
from dataclasses import replace

from memplan.core.problem import Problem
from memplan.core.processes import Child
from memplan.core.solvers.cpsat.question import Question
from memplan.core.solvers.native import Effort, Stop
from memplan.core.solvers.portfolio import TaskResult

_SECONDS_TO_REPORT = 2.0  # it ends so much sooner, or a plan that it has found would be lost
_WORK_TO_START = 1000
_POLL_SECONDS = 0.02


def answer_in_child(
    problem: Problem, grain: int, seed: int, question: Question, effort: Effort
) -> tuple[TaskResult, bool]:
    """Return what CP-SAT found, and whether asking again would bring nothing new."""
    seconds = max(effort.stop.seconds_left / 2, effort.stop.seconds_left - _SECONDS_TO_REPORT)
    effort.spend(_WORK_TO_START)
    child, bare = Child(), replace(problem, ids=(), origin=None)
    try:
        future = child.submit(_answer, bare, grain, seed, question, effort.limit, seconds)
        while not wait([future], _POLL_SECONDS).done:
            if not effort.stop.seconds_left:
                return TaskResult(), True
        result, finished, used = future.result()
    except (BrokenExecutor, MemoryError):
        return TaskResult(), True
    finally:
        child.kill()
    effort.spend(used)
    return result, finished


def _answer(
    problem: Problem, grain: int, seed: int, question: Question, work: float, seconds: float
) -> tuple[TaskResult, bool, float]:
    effort = Effort(work, Stop(seconds))
    from memplan.core.solvers.cpsat.answer import Answerer

    answerer = Answerer(problem, grain, seed)
    return answerer.answer(question, effort), answerer.finished, effort.used
