"""Prints the tables of the commands."""

from __future__ import annotations

from collections.abc import Sequence

from memplan.cli import console


def show_table(
    headers: Sequence[str], rows: Sequence[Sequence[object]], *, left: int = 1, total: int = 0
) -> None:
    """The first `left` columns hold text. `total` is the number of rows before `--top` cut it."""
    if rows:
        table = console.table(*headers, left=left)
        for row in rows:
            table.add_row(*console.cells(*row))
        console.say()
        console.show(table)
    if total > len(rows):
        console.say(f"{total - len(rows):,} more; --top N lists them")
