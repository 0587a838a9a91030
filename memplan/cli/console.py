"""What commands print, and their exit codes. Users' text is never read as markup."""

from __future__ import annotations

import contextlib
import io
import json
import os
import shutil
import sys
from collections.abc import Iterable, Iterator, Sequence
from pathlib import Path
from typing import TYPE_CHECKING, NoReturn, TextIO

import typer

from memplan.core.errors import MemplanError

if TYPE_CHECKING:
    from rich.console import Console

    from memplan.core.bound import Status

OK = 0
FAILED = 1
BAD_INPUT = 2
UNKNOWN = 3
INTERNAL_ERROR = 70
INTERRUPTED = 130

_UNWRAPPED = 100_000  # the width of a file or a pipe


def exit_code(status: Status, *, interrupted: bool) -> int:
    if interrupted:
        return INTERRUPTED
    return {"infeasible": FAILED, "unknown": UNKNOWN}.get(status, OK)


def finish(code: int) -> NoReturn:
    raise typer.Exit(code)


def write(content: str | bytes) -> None:
    """Put this on standard output, as it is. Text waits for `flush`."""
    with _plain_errors():
        if isinstance(content, bytes):
            sys.stdout.flush()
            sys.stdout.buffer.write(content)
        else:
            sys.stdout.write(content)


def flush() -> None:
    with _plain_errors():
        sys.stdout.flush()


@contextlib.contextmanager
def _plain_errors() -> Iterator[None]:
    try:
        yield
    except BrokenPipeError:
        pass  # the reader, such as `head`, has all that it wants
    except OSError as error:
        reason = error.strerror or error
        raise MemplanError("Write", f"standard output cannot be written: {reason}") from None


def print_json(document: object) -> None:
    write(json.dumps(document, indent=2) + "\n")


def say(text: str = "") -> None:
    write(_plain(text) + "\n")


def warn(text: str) -> None:
    tell(f"warning: {text}")


def tell(text: str) -> None:
    """Say this on standard error. If that fails, there is nobody left to tell."""
    with contextlib.suppress(OSError):
        typer.echo(_plain(text), err=True)


def report(code: str, message: str, *, as_json: bool, warnings: Sequence[str] = ()) -> None:
    if not as_json:
        tell(f"error: {code}: {message}")
        return
    extra = {"warnings": list(warnings)} if warnings else {}
    tell(json.dumps({"code": code, "message": message, **extra}))


def headline(title: str, rest: str = "", colour: str | None = None) -> None:
    """Say a line whose start stands out on a terminal."""
    title = _plain(title)
    if sys.stdout.isatty() and not os.environ.get("NO_COLOR"):
        title = typer.style(title, fg=colour, bold=True)
    write(f"{title}{_plain(rest)}\n")


def table(headers: Sequence[str], rows: Iterable[Sequence[object]], left: int = 1) -> None:
    """Print a table whose first `left` columns hold text, and the rest figures."""
    from memplan.report.blocks import cell_text

    lines = [list(map(cell_text, row)) for row in (headers, *rows)]
    widths = [max(map(len, column)) for column in zip(*lines, strict=True)]
    room = shutil.get_terminal_size().columns if sys.stdout.isatty() else _UNWRAPPED
    # Rich takes as long to load as a small solve, so it only folds cells and measures wide letters.
    if sum(widths) + 2 * len(widths) > room or not "".join(map("".join, lines)).isascii():
        _folded_table(lines, left)
        return
    for number, line in enumerate(lines):
        cells = zip(line, widths, strict=True)
        text = "  ".join(
            f"{cell:{'<>'[at >= left]}{width}}" for at, (cell, width) in enumerate(cells)
        )
        (say if number else headline)(text.rstrip())


def _folded_table(lines: Sequence[Sequence[str]], left: int) -> None:
    from rich.table import Table

    made = Table(box=None, pad_edge=False)
    for index, header in enumerate(lines[0]):
        made.add_column(header, justify="left" if index < left else "right", overflow="fold")
    for line in lines[1:]:
        made.add_row(*line)
    terminal = rich_console(sys.stdout)
    terminal.file = rendered = io.StringIO()
    terminal.print(made)
    write("".join(line.rstrip(" ") + "\n" for line in rendered.getvalue().splitlines()))


def rich_console(stream: TextIO) -> Console:
    from rich.console import Console

    is_terminal = stream.isatty()
    return Console(
        file=stream,
        force_terminal=is_terminal,
        color_system=None if os.environ.get("NO_COLOR") else "auto",
        width=None if is_terminal else _UNWRAPPED,
        markup=False,
        emoji=False,
        highlight=False,
    )


def prepare_streams() -> None:
    """A stream that was closed before the start is `None`, and stands for the null device here."""
    for name, mode in (("stdin", "r"), ("stdout", "w"), ("stderr", "w")):
        if getattr(sys, name) is None:
            setattr(sys, name, Path(os.devnull).open(mode))  # noqa: SIM115
    for stream in (sys.stdout, sys.stderr):
        if isinstance(stream, io.TextIOWrapper):
            stream.reconfigure(errors="backslashreplace")


def drop_unwritable_output() -> None:
    """Or Python would try it again as it exits, print a complaint and change the exit code."""
    for stream in (sys.stdout, sys.stderr):
        try:
            stream.flush()
        except OSError:
            os.dup2(os.open(os.devnull, os.O_WRONLY), stream.fileno())


def _plain(text: str) -> str:
    """The text with every control character but the newline spelt out."""
    if text.replace("\n", "").isprintable():
        return text
    from memplan.report.escape import one_line

    return "\n".join(map(one_line, text.split("\n")))
