"""The line that shows a solve's peak, bound and gap while it runs."""

from __future__ import annotations

import sys
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import TYPE_CHECKING, TypeVar

from memplan.cli import console

if TYPE_CHECKING:
    from memplan.core.result import Progress, ProgressCallback

T = TypeVar("T")


@contextmanager
def live_progress() -> Iterator[ProgressCallback | None]:
    """A callback for the solve, or `None` if standard error is no terminal."""
    with live_line(describe, "solving") as on_progress:
        yield on_progress


@contextmanager
def live_line(words: Callable[[T], str], at_first: str) -> Iterator[Callable[[T], None] | None]:
    """Show a clock, and `words` for the latest value that the callback has been given."""
    if not sys.stderr.isatty():
        yield None
        return
    from rich.live import Live
    from rich.text import Text

    started = time.monotonic()
    latest: T | None = None

    def remember(progress: T) -> None:
        nonlocal latest
        latest = progress

    def line() -> Text:
        clock = (f"{time.monotonic() - started:5.1f} s  ", "dim")
        return Text.assemble(clock, at_first if latest is None else words(latest))

    terminal = console.rich_console(sys.stderr)
    with Live(
        console=terminal,
        get_renderable=line,
        refresh_per_second=10,
        transient=True,
        redirect_stdout=False,
    ):
        yield remember


def describe(progress: Progress) -> str:
    from memplan.report.blocks import percent

    bound = f"bound {progress.lower_bound:,}"
    if progress.peak is None:
        return f"no plan yet  {bound}"
    engine = f"  ({progress.engine})" if progress.engine else ""
    gap = percent(progress.peak - progress.lower_bound, progress.lower_bound)
    return f"peak {progress.peak:,}  {bound}  gap {gap}{engine}"
