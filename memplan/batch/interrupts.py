"""Lets Ctrl-C stop the solve in a worker process without ending the process."""

from __future__ import annotations

import importlib
import os
import signal
import threading
import time
from collections.abc import Iterator
from contextlib import contextmanager
from multiprocessing import resource_tracker
from types import FrameType

_PARENT_POLL_SECONDS = 0.1
_HAS_MASKS = hasattr(signal, "pthread_sigmask")

_armed = False


def start_worker(parent: int) -> None:
    signal.signal(signal.SIGINT, _interrupt_once)
    if _HAS_MASKS:
        signal.pthread_sigmask(signal.SIG_UNBLOCK, [signal.SIGINT])
    threading.Thread(target=_end_with, args=(parent,), daemon=True).start()
    importlib.import_module("memplan.batch.task")  # now, so that no job's clock counts it


@contextmanager
def stoppable() -> Iterator[None]:
    """Let SIGINT interrupt this block, but only once: the terminal and the driver both send it."""
    global _armed
    _armed = True
    try:
        yield
    finally:
        _armed = False


@contextmanager
def interrupts_masked() -> Iterator[None]:
    """Hold SIGINT back from a process started in this block until it has set its handler."""
    if not _HAS_MASKS:
        yield
        return
    resource_tracker.ensure_running()  # starting it later would lift the mask
    before = signal.pthread_sigmask(signal.SIG_BLOCK, [signal.SIGINT])
    try:
        yield
    finally:
        signal.pthread_sigmask(signal.SIG_SETMASK, before)


def _interrupt_once(number: int, frame: FrameType | None) -> None:
    global _armed
    if _armed:
        _armed = False
        raise KeyboardInterrupt


def _end_with(parent: int) -> None:
    while os.getppid() == parent:
        time.sleep(_PARENT_POLL_SECONDS)
    os._exit(1)
