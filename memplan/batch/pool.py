"""Where tasks run: the interface, and the pool of processes on this machine."""

from __future__ import annotations

import queue
from collections.abc import Callable
from typing import Any, Protocol

import loky

from memplan.batch.task import Answer, Task, solve
from memplan.batch.worker import Stop, Worker


class Backend(Protocol):
    @property
    def width(self) -> int:
        """The most tasks to have in flight."""

    def run(self, task: Task, stop: Stop) -> Answer:
        """Blocks, so each task in flight has a thread. Raises only if no task can run any more."""


def cores() -> int:
    """Those that this process may use, within any container's quota."""
    return int(loky.cpu_count())


class Pool:
    """A process starts only when the others are busy."""

    def __init__(self, size: int) -> None:
        self._workers = [Worker() for _ in range(size)]
        self._idle: queue.LifoQueue[Worker] = queue.LifoQueue()
        for worker in self._workers:
            self._idle.put(worker)

    @property
    def width(self) -> int:
        return 2 * len(self._workers)  # so that none waits while the driver saves a result

    def run(self, task: Task, stop: Stop) -> Answer:
        return self.call(solve, task, stop=stop)

    def call(self, function: Callable[..., Answer], task: Task, *more: Any, stop: Stop) -> Answer:
        worker = self._idle.get()
        try:
            return worker.call(function, task, *more, stop=stop)
        finally:
            self._idle.put(worker)

    def close(self) -> None:
        for worker in self._workers:
            worker.close()
