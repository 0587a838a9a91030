"""A diff in words: the cells that the terminal and Markdown share, and the Markdown."""

from __future__ import annotations

from collections import Counter
from collections.abc import Sequence

from memplan.analysis.diff import CHANGE_KINDS, BankChange, BufferChange, Diff
from memplan.report.escape import markdown

CHANGE_HEADERS = ("buffer", "change", "what differs", "bytes")


def verdict(diff: Diff) -> str:
    if failed := [bank.id for bank in diff.banks if not bank.passed]:
        return f"failed, too much growth in {', '.join(failed)}"
    if _is_gated(diff):
        return "passed"
    if not diff.changes:
        return "no change"
    return f"{_signed(sum(bank.growth for bank in diff.banks))} bytes in all"


def bank_table(diff: Diff) -> tuple[list[str], list[list[str]]]:
    headers = ["bank", "before", "after", "growth"] + ["allowed", "gate"] * _is_gated(diff)
    return headers, [_bank_cells(bank) for bank in diff.banks]


def change_counts(diff: Diff) -> str:
    counts = Counter(change.kind for change in diff.changes)
    listed = ", ".join(f"{counts[kind]:,} {kind}" for kind in CHANGE_KINDS if counts[kind])
    return f"Buffers: {listed or 'none changed'}."


def change_cells(change: BufferChange) -> list[str]:
    old, new = change.before, change.after
    if old is None or new is None:
        facts = [f"{each.bank} at {each.offset:,}" for each in (old, new) if each is not None]
        return [change.id, change.kind, *facts, _signed(change.growth)]
    facts = []
    if change.growth:
        facts.append(f"size {old.bytes:,} to {new.bytes:,}")
    if change.kind == "retimed":
        facts.append(f"steps {old.first}..{old.last} to {new.first}..{new.last}")
    if old.bank != new.bank:
        facts.append(f"{new.bytes:,} bytes from {old.bank} to {new.bank}")
    elif old.offset != new.offset:
        facts.append(f"offset {old.offset:,} to {new.offset:,}")
    return [change.id, change.kind, ", ".join(facts), _signed(change.growth)]


def diff_markdown(diff: Diff, top: int) -> str:
    """Write the diff for a pull request, with its first `top` changes."""
    lines = [f"**Memory plan: {markdown(verdict(diff))}**", ""]
    lines += [*_table(*bank_table(diff), left=1), "", change_counts(diff)]
    if shown := diff.changes[:top]:
        lines += ["", *_table(CHANGE_HEADERS, [change_cells(each) for each in shown], left=3)]
    if len(diff.changes) > len(shown):
        lines += ["", f"{len(diff.changes) - len(shown):,} more not listed."]
    return "\n".join(lines) + "\n"


def _is_gated(diff: Diff) -> bool:
    return any(bank.allowed is not None for bank in diff.banks)


def _signed(amount: int) -> str:
    return f"{amount:+,}" if amount else "0"


def _bank_cells(bank: BankChange) -> list[str]:
    share = f" ({bank.growth / bank.before:+.2%})" if bank.before and bank.growth else ""
    cells = [bank.id, f"{bank.before:,}", f"{bank.after:,}", _signed(bank.growth) + share]
    if bank.allowed is not None:
        cells += [f"{bank.allowed:,}", "passed" if bank.passed else "failed"]
    return cells


def _table(headers: Sequence[str], rows: list[list[str]], left: int) -> list[str]:
    rule = ["---"] * left + ["---:"] * (len(headers) - left)
    escaped = ([markdown(cell) for cell in row] for row in rows)
    return [f"| {' | '.join(row)} |" for row in (headers, rule, *escaped)]
