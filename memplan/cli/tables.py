"""Prints the paragraphs and tables of a command."""

from __future__ import annotations

from collections.abc import Iterable, Sequence

from memplan.cli import console
from memplan.report.blocks import Block, Table, cell_text


def show_blocks(blocks: Iterable[Block]) -> None:
    """Print the blocks, with a blank line between two."""
    for number, block in enumerate(filter(None, blocks)):
        if number:
            console.say()
        if isinstance(block, Table):
            _print(block)
        else:
            console.say("\n".join(map(cell_text, [block] if isinstance(block, str) else block)))


def show_table(headers: Sequence[str], rows: Sequence[Sequence[object]], *, left: int = 1) -> None:
    """Print a blank line and a table whose first `left` columns hold text, if it has rows."""
    if rows:
        console.say()
        _print(Table(headers, rows, left))


def _print(block: Table) -> None:
    if block.rows:
        table = console.table(*block.headers, left=block.left)
        for row in block.rows:
            table.add_row(*console.cells(*row))
        console.show(table)
    if block.omitted:
        console.say(f"{block.omitted:,} more; --top N or --json lists them")
