"""Lets Ctrl-C stop the solve in a worker process without ending the process."""

from __future__ import annotations

import signal
from collections.abc import Iterator
from contextlib import contextmanager
from types import FrameType

_armed = False


def handle_interrupts() -> None:
    """Ignore SIGINT outside `stoppable`. A worker process starts with the signal blocked."""
    signal.signal(signal.SIGINT, _interrupt_once)
    if hasattr(signal, "pthread_sigmask"):
        signal.pthread_sigmask(signal.SIG_UNBLOCK, [signal.SIGINT])


@contextmanager
def stoppable() -> Iterator[None]:
    """Let SIGINT interrupt this block, but only once: the terminal and the driver both send it."""
    global _armed
    _armed = True
    try:
        yield
    finally:
        _armed = False


def _interrupt_once(number: int, frame: FrameType | None) -> None:
    global _armed
    if _armed:
        _armed = False
        raise KeyboardInterrupt
