"""The pool of worker processes on this machine."""

from __future__ import annotations

import queue
from collections.abc import Callable
from typing import Any

from memplan.batch.task import Answer, Task, solve
from memplan.batch.worker import Stop, Worker


class Pool:
    """Runs tasks in up to `size` processes, and starts one only when the others are busy."""

    def __init__(self, size: int) -> None:
        self._workers = [Worker() for _ in range(size)]
        self._idle: queue.LifoQueue[Worker] = queue.LifoQueue()
        for worker in self._workers:
            self._idle.put(worker)
        self.width = 2 * size  # tasks in flight, so that no process idles while a result is saved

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
