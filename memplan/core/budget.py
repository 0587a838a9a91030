"""The clock, the work count and the stop request that one solve shares among its stages."""

from __future__ import annotations

import math
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import TypeVar

from memplan.core.options import Options

T = TypeVar("T")


class Budget:
    """One unit of work is roughly a millisecond of one core, but is counted, never timed."""

    def __init__(self, seconds: float | None, work: float | None) -> None:
        self._began = time.perf_counter()
        self._deadline = math.inf if seconds is None else time.monotonic() + seconds
        self._work_limit = math.inf if work is None else work
        self._parent: Budget | None = None
        self.work = 0.0
        self.interrupted = False

    @classmethod
    def of(cls, options: Options) -> Budget:
        return cls(options.seconds, options.work_limit)

    def share(self, fraction: float) -> Budget:
        """A fraction of what is left. Its work and its interruption count here too."""
        return self.part(self.seconds_left * fraction, self.work_left * fraction)

    def limited(self, work: float) -> Budget:
        """All the seconds that are left, and at most this much work."""
        return self.part(self.seconds_left, work)

    def leaving(self, seconds: float) -> Budget:
        """All that is left but these seconds, or half of the time if that is more."""
        return self.part(max(self.seconds_left - seconds, self.seconds_left / 2), self.work_left)

    def at_least(self, seconds: float) -> Budget:
        """All that is left, and these seconds even if the time is up."""
        return self.part(max(self.seconds_left, seconds), self.work_left)

    def part(self, seconds: float, work: float) -> Budget:
        """These seconds, and this much of the work that is left."""
        part = Budget(seconds, min(work, self.work_left))
        part._parent = self
        part.interrupted = self.interrupted
        return part

    @property
    def seconds_used(self) -> float:
        return time.perf_counter() - self._began

    @property
    def seconds_left(self) -> float:
        return max(0.0, self._deadline - time.monotonic())

    @property
    def work_left(self) -> float:
        return max(0.0, self._work_limit - self.work)

    @property
    def spent(self) -> bool:
        return self.interrupted or self.work_left <= 0 or self.seconds_left <= 0

    def charge(self, work: float) -> None:
        self.work += work
        if self._parent is not None:
            self._parent.charge(work)

    def interrupt(self) -> None:
        self.interrupted = True
        if self._parent is not None:
            self._parent.interrupt()

    def despite_ctrl_c(self, finish: Callable[[], T]) -> T:
        """Run `finish` again if Ctrl-C lands in it: a plan that was found is still wanted."""
        try:
            return finish()
        except KeyboardInterrupt:
            self.interrupt()
            return finish()


@contextmanager
def stoppable(budget: Budget) -> Iterator[None]:
    """Ctrl-C between two solves ends the budget too, so that the findings so far are kept."""
    try:
        yield
    except KeyboardInterrupt:
        budget.interrupt()
