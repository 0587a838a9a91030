"""Ctrl-C stops the search, and must not then stop the plan from being written."""

from __future__ import annotations

import signal
import threading
import time
from collections.abc import Iterator
from contextlib import contextmanager
from types import FrameType

# A wrapper such as `uv run` or `make` may pass on a signal that the terminal sent too.
_ECHO_SECONDS = 2.0


class Interrupts:
    def __init__(self) -> None:
        self._first: float | None = None
        self._held = False

    @property
    def seen(self) -> bool:
        return self._first is not None

    @contextmanager
    def held(self) -> Iterator[None]:
        """Let the block finish, unless the user insists."""
        self._held = True
        try:
            yield
        finally:
            self._held = False

    def handle(self, number: int, frame: FrameType | None) -> None:
        now = time.monotonic()
        if self._first is None:
            self._first = now
            if not self._held:
                raise KeyboardInterrupt
        elif now - self._first > _ECHO_SECONDS:
            raise KeyboardInterrupt


@contextmanager
def watch_interrupts() -> Iterator[Interrupts]:
    interrupts = Interrupts()
    if threading.current_thread() is not threading.main_thread():
        yield interrupts
        return
    previous = signal.signal(signal.SIGINT, interrupts.handle)
    try:
        yield interrupts
    finally:
        signal.signal(signal.SIGINT, previous)
