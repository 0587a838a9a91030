"""CP-SAT in a process of its own. On a large model it ignores a stop for many seconds."""

from __future__ import annotations

import os
import pickle
import subprocess
import sys
from dataclasses import replace

from memplan.core.problem import Problem
from memplan.kernel import Effort, Stop
from memplan.solvers.cpsat.question import Question
from memplan.solvers.race import Finding

_SECONDS_TO_REPORT = 2.0  # it ends so much sooner, or a plan that it has found would be lost
_WORK_TO_START = 1000


class AnswererProcess:
    """As `Answerer`, but `stop` takes effect at once."""

    def __init__(self, problem: Problem, grain: int, seed: int) -> None:
        self._arguments = (replace(problem, ids=(), origin=None), grain, seed)
        self._child: subprocess.Popen[bytes] | None = None
        self.finished = False

    def stop(self) -> None:
        if self._child is not None:
            self._child.kill()

    def answer(self, question: Question, effort: Effort) -> Finding:
        seconds = max(effort.stop.seconds_left / 2, effort.stop.seconds_left - _SECONDS_TO_REPORT)
        self._child = subprocess.Popen(
            [sys.executable, "-P", "-m", __name__],
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE,
            stderr=subprocess.DEVNULL,
            env={**os.environ, "PYTHONPATH": os.pathsep.join(sys.path)},
        )
        request = pickle.dumps((self._arguments, question, effort.limit, seconds))
        reply, _ = self._child.communicate(request)
        effort.spend(_WORK_TO_START)
        if self._child.returncode:
            self.finished = True  # it was stopped, or ran out of memory
            return Finding()
        answered: tuple[Finding, bool, float] = pickle.loads(reply)
        finding, self.finished, used = answered
        effort.spend(used)
        return finding


def _serve() -> None:
    arguments, question, work, seconds = pickle.load(sys.stdin.buffer)
    effort = Effort(work, Stop(seconds))
    from memplan.solvers.cpsat.answer import Answerer

    answerer = Answerer(*arguments)
    finding = answerer.answer(question, effort)
    pickle.dump((finding, answerer.finished, effort.used), sys.stdout.buffer)


if __name__ == "__main__":
    _serve()
