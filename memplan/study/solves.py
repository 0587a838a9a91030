"""Stopping a study on Ctrl-C without losing what it has found."""

from __future__ import annotations

from collections.abc import Iterator
from contextlib import contextmanager

from memplan.core.budget import Budget


@contextmanager
def stoppable(budget: Budget) -> Iterator[None]:
    """Ctrl-C between two solves ends the budget too, so that the findings so far are kept."""
    try:
        yield
    except KeyboardInterrupt:
        budget.interrupt()
