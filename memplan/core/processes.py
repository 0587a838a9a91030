"""The number of cores, and child processes. Importing this takes longer than a small solve."""

from __future__ import annotations

import os
import signal
import threading
import time
from collections.abc import Callable, Iterator, Mapping
from concurrent.futures import Future
from contextlib import contextmanager
from multiprocessing import resource_tracker
from typing import TypeVar

import loky

_PARENT_POLL_SECONDS = 0.1
_T = TypeVar("_T")


def cores() -> int:
    """Count the cores that this process may use, within any container's quota."""
    return int(loky.cpu_count())


class Child:
    """One process that runs functions for this one, and ends when this one dies.

    It holds Ctrl-C back until a function that it runs unblocks SIGINT.
    """

    def __init__(self, environment: Mapping[str, str] | None = None) -> None:
        self._executor = loky.ProcessPoolExecutor(
            1, initializer=_watch_parent, initargs=(os.getpid(),), env=environment
        )

    def submit(self, function: Callable[..., _T], *arguments: object) -> Future[_T]:
        """Run a function there. The future raises `BrokenExecutor` if the process dies."""
        with _interrupts_masked():
            future: Future[_T] = self._executor.submit(function, *arguments)
        return future

    def kill(self) -> None:
        self._executor.shutdown(kill_workers=True)


@contextmanager
def _interrupts_masked() -> Iterator[None]:
    """Block SIGINT here, so that Ctrl-C cannot break a process that this block starts."""
    if not hasattr(signal, "pthread_sigmask"):
        yield
        return
    resource_tracker.ensure_running()  # starting it later would lift the mask
    before = signal.pthread_sigmask(signal.SIG_BLOCK, [signal.SIGINT])
    try:
        yield
    finally:
        signal.pthread_sigmask(signal.SIG_SETMASK, before)


def _watch_parent(parent: int) -> None:
    def watch() -> None:
        while os.getppid() == parent:
            time.sleep(_PARENT_POLL_SECONDS)
        os._exit(1)

    threading.Thread(target=watch, daemon=True).start()
