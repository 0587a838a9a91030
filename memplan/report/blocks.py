"""Paragraphs and tables: what a command says, before it becomes terminal text, Markdown or HTML."""

from __future__ import annotations

from collections.abc import Iterable, Sequence
from dataclasses import dataclass

from memplan.report.escape import markdown, one_line


@dataclass(frozen=True)
class Table:
    """The first `left` columns hold text, and the others figures."""

    headers: Sequence[str]
    rows: Sequence[Sequence[object]]
    left: int = 1
    omitted: int = 0  # the rows that were left out to keep it short

    def __bool__(self) -> bool:
        return bool(self.rows or self.omitted)

    @classmethod
    def of(cls, rows: Sequence[dict[str, object]], *, left: int = 1, omitted: int = 0) -> Table:
        """Make a table from rows that map the same headers to their cells."""
        return cls(
            list(rows[0]) if rows else [], [list(row.values()) for row in rows], left, omitted
        )


class Heading(str):
    """A line that names or sums up what follows it."""


class Lines(tuple[str, ...]):
    """Sentences that each start a line of one paragraph."""


Block = str | Lines | Table


def cell_text(cell: object) -> str:
    """Give an integer thousands separators, and show `None` as a dash."""
    if cell is None:
        return "-"
    return f"{cell:,}" if type(cell) is int else one_line(str(cell))


def signed(amount: int) -> str:
    return f"{amount:+,}" if amount else "0"


def percent(part: int, whole: int) -> str:
    """Spell a share so that it rounds to neither nothing nor everything unless it is that."""
    if part == 0:
        return "0%"
    if whole == 0:
        return "-"
    share = 100 * part / whole
    if 0 < share < 0.01:
        return "<0.01%"
    if 99.9 < share < 100:
        return ">99.9%"
    return f"{share:.2f}%" if abs(share) < 1 else f"{share:.1f}%"


def to_markdown(blocks: Iterable[Block]) -> str:
    return "\n\n".join(map(_markdown_block, filter(None, blocks))) + "\n"


def _markdown_block(block: Block) -> str:
    if isinstance(block, Heading):
        return f"**{markdown(block)}**"
    if isinstance(block, str):
        return markdown(block)
    if isinstance(block, Lines):
        return "\n".join(f"- {markdown(line)}" for line in block)
    rule = ["---"] * block.left + ["---:"] * (len(block.headers) - block.left)
    headers, *rows = (
        [markdown(cell_text(cell)) for cell in row] for row in (block.headers, *block.rows)
    )
    lines = [f"| {' | '.join(row)} |" for row in (headers, rule, *rows)] if rows else []
    if block.omitted:
        lines += ["", f"{block.omitted:,} more not listed."]
    return "\n".join(lines).lstrip()
