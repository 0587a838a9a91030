"""The reused worker processes of one machine. One that hangs or grows too large is replaced."""

from __future__ import annotations

import queue
import re
import signal
import time
from collections.abc import Callable
from concurrent.futures import BrokenExecutor, Future, wait
from contextlib import suppress
from typing import Any

import psutil

from memplan.batch.commands import JobTask
from memplan.batch.worker import STOPPED, Answer, perform, start_worker, warm_up
from memplan.core.processes import Child
from memplan.core.units import format_size

_POLL_SECONDS = 0.05
_START_SECONDS = 60.0
_STOP_SECONDS = 0.6  # for a solve that is told to stop to hand in its best plan
_MOST_GROWTH = 250 * 10**6  # past 300 MB, loky would replace the process unnoticed
_ENVIRONMENT = {
    "OPENBLAS_NUM_THREADS": "1",
    "PYDANTIC_DISABLE_PLUGINS": "1",
    "PYTHONFAULTHANDLER": "",  # a crash is reported in its job's row
}

ShouldStop = Callable[[], bool]


class Pool:
    """Runs tasks in up to `size` processes, and starts one only when the others are busy."""

    def __init__(self, size: int) -> None:
        self._workers = [Worker() for _ in range(size)]
        self._idle: queue.LifoQueue[Worker] = queue.LifoQueue()
        for worker in self._workers:
            self._idle.put(worker)
        self.width = 2 * size  # tasks in flight, so that no process idles while a result is saved

    def run(self, task: JobTask, stop: ShouldStop) -> Answer:
        return self.call(perform, task, stop=stop)

    def call(
        self, function: Callable[..., Answer], task: JobTask, *more: Any, stop: ShouldStop
    ) -> Answer:
        worker = self._idle.get()
        try:
            return worker.call(function, task, *more, stop=stop)
        finally:
            self._idle.put(worker)

    def close(self) -> None:
        for worker in self._workers:
            worker.close()


class Worker:
    """One process with its own executor, because a dead process fails its whole executor."""

    def __init__(self) -> None:
        self._child: Child | None = None
        self._process: Any = None
        self._first_size = 0
        self._warm: set[str] = set()  # the formats whose code the process has loaded

    def call(
        self, function: Callable[..., Answer], task: JobTask, *more: Any, stop: ShouldStop
    ) -> Answer:
        try:
            if stop() or (child := self._ready(task.kind, stop)) is None:
                return STOPPED
            answer = self._watch(child.submit(function, task, *more), task, stop)
        except BrokenExecutor as error:
            self.close()
            return Answer.failed("Crash", _cause(error))
        except OSError as error:
            self.close()
            return Answer.failed("System", f"no worker process can start: {error}")
        if self._size() - self._first_size > _MOST_GROWTH:
            self.close()
        return answer

    def close(self) -> None:
        child, self._child, self._process = self._child, None, None
        if child is not None:
            child.kill()

    def _ready(self, kind: str, stop: ShouldStop) -> Child | None:
        """Return a process that can start on such an input at once, or None if told to stop."""
        if self._child is None or not self._size():
            self.close()
            self._child, self._warm = Child(_ENVIRONMENT), set()
            if not self._wait_to_start(started := self._child.submit(start_worker), stop):
                return None
            with suppress(psutil.Error):
                self._process = psutil.Process(started.result())
            self._first_size = self._size()
        if kind not in self._warm:
            self._warm.add(kind)
            self._wait_to_start(self._child.submit(warm_up, kind), stop)
        return self._child

    def _wait_to_start(self, future: Future[Any], stop: ShouldStop) -> bool:
        deadline = time.monotonic() + _START_SECONDS
        while not wait([future], _POLL_SECONDS).done:
            if stop():
                self.close()
                return False
            if time.monotonic() > deadline:
                raise TimeoutError(f"it gave no answer in {_START_SECONDS:g} s")
        return True

    def _watch(self, future: Future[Answer], task: JobTask, stop: ShouldStop) -> Answer:
        began, stopping = time.monotonic(), None
        while not wait([future], _POLL_SECONDS).done:
            now, outcome = time.monotonic(), None
            if stop():
                stopping = stopping or now
                with suppress(psutil.Error, ValueError, AttributeError):
                    self._process.send_signal(signal.SIGINT)
                outcome = STOPPED if now - stopping > _STOP_SECONDS else None
            elif now - began > task.timeout:
                outcome = Answer.failed(
                    "Timeout", f"the job was still running after {task.timeout:g} s, and was killed"
                )
            elif task.memory_limit is not None and self._whole_size() > task.memory_limit:
                limit = format_size(task.memory_limit)
                outcome = Answer.failed("Memory", f"the job needed more than {limit} of memory")
            if outcome is not None:
                self.close()
                return outcome
        return future.result()

    def _size(self) -> int:
        """The process's resident memory, which is 0 once it has died."""
        with suppress(psutil.Error):
            return 0 if self._process is None else int(self._process.memory_info().rss)
        return 0

    def _whole_size(self) -> int:
        """The same, with that of any process that it has started, such as CP-SAT's."""
        size = self._size()
        with suppress(psutil.Error):
            for child in self._process.children(recursive=True) if size else ():
                size += child.memory_info().rss
        return size


def _cause(error: BrokenExecutor) -> str:
    ending = re.search(r"\{(\w+)\((-?\d+)\)", str(error))  # loky gives it only in its message
    if ending is None:
        return "the worker process died"
    name, code = ending.groups()
    if name == "SIGKILL":
        return "the worker process was killed by SIGKILL, as happens when memory runs out"
    return f"the worker process died of {name if name != 'EXIT' else f'exit code {code}'}"
