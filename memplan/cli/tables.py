"""Prints the paragraphs and tables of a command."""

from __future__ import annotations

from collections.abc import Iterable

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


def _print(block: Table) -> None:
    if block.rows:
        console.table(block.headers, block.rows, block.left)
    if block.omitted:
        console.say(f"{block.omitted:,} more; --top N or --json lists them")
