"""What `diff` says, in the terminal and in Markdown."""

from __future__ import annotations

import json
from collections import Counter

from memplan.analysis.diff.changed_buffers import CHANGE_KINDS, BufferChange
from memplan.analysis.diff.result import BankChange, Diff, OptionChange
from memplan.report.blocks import Block, Heading, Table, signed, to_markdown

_MOST_OPTIONS = 30


def diff_blocks(diff: Diff, top: int, title: str = "") -> list[Block]:
    """Describe the diff, with its first `top` changed buffers."""
    figures = _figures(diff)
    gated = any(each.allowed is not None for each in figures)
    blocks: list[Block] = [
        Heading(
            title + _verdict(diff, figures, gated=gated or diff.same_options or diff.same_operators)
        ),
        Table.of([_figure_row(each, gated=gated) for each in figures]),
    ]
    if diff.added_operators:
        blocks.append(
            f"New operators, which firmware must register: {', '.join(diff.added_operators)}."
        )
    if diff.removed_operators:
        blocks.append(f"Operators that are gone: {', '.join(diff.removed_operators)}.")
    if diff.options:
        options = [_option_row(each) for each in diff.options[:_MOST_OPTIONS]]
        blocks += [
            "These options differ, so the figures do not show how the model itself changed:",
            Table.of(options, left=3, omitted=len(diff.options) - len(options)),
        ]
    counts = Counter(change.kind for change in diff.changes)
    listed = ", ".join(f"{counts[kind]:,} {kind}" for kind in CHANGE_KINDS if counts[kind])
    titles = {bank.id: bank.title for bank in diff.banks}
    rows = [_change_row(change, titles) for change in diff.changes[:top]]
    return [
        *blocks,
        *diff.notes,
        *(f"After: {each}" for each in diff.verdict),
        f"Buffers: {listed or 'none changed'}.",
        Table.of(rows, left=3, omitted=len(diff.changes) - len(rows)),
    ]


def diff_markdown(diff: Diff, top: int) -> str:
    return to_markdown(diff_blocks(diff, top, "Memory plan: "))


def _figures(diff: Diff) -> list[BankChange]:
    total = [diff.total] if len(diff.banks) > 1 or diff.total.allowed is not None else []
    return [*diff.banks, *total, *filter(None, (diff.arena, diff.flash, diff.instructions))]


def _verdict(diff: Diff, figures: list[BankChange], *, gated: bool) -> str:
    flags = ", ".join(dict.fromkeys(_flag(option) for option in diff.options))
    if failed := [each.title for each in figures if not each.passed]:
        verdict = f"failed, too much growth in {', '.join(failed)}"
    elif diff.exit_code == 3:
        verdict = "not known, as a model has no size, or may not fit"
    elif diff.same_operators and diff.added_operators:
        verdict = "failed, the new model has new operators"
    elif gated or not diff.passed:
        verdict = "passed" if diff.passed else "failed"
    elif diff.changes or diff.added_operators or any(each.growth for each in figures):
        verdict = f"{signed((diff.arena or diff.total).growth)} bytes in all"
    else:
        verdict = "no change"
    return f"{verdict}; the plans were made with different {flags}" if flags else verdict


def _figure_row(change: BankChange, *, gated: bool) -> dict[str, object]:
    share = f" ({change.growth / change.before:+.2%})" if change.before and change.growth else ""
    row: dict[str, object] = {"bank": change.title, "before": change.before, "after": change.after}
    row["growth"] = signed(change.growth) + share
    if gated:
        row["allowed"] = change.allowed
        row["gate"] = None if change.allowed is None else "passed" if change.passed else "failed"
    return row


def _flag(option: OptionChange) -> str:
    return "--" + option.name.replace("_", "-")


def _option_row(option: OptionChange) -> dict[str, object]:
    def spell(value: object) -> object:
        if value is None or value is True:
            return "given" if value else "not given"
        return json.dumps(value) if isinstance(value, dict | list) else value

    name = _flag(option) if option.key is None else f"{_flag(option)} {option.key}"
    return {"option": name, "before": spell(option.before), "after": spell(option.after)}


def _change_row(change: BufferChange, titles: dict[str, str]) -> dict[str, object]:
    old, new = change.before, change.after
    if old is None or new is None:
        facts = [f"{titles[each.bank]} at {each.offset:,}" for each in (old, new) if each]
    else:
        facts = [f"size {old.bytes:,} to {new.bytes:,}"] if change.growth else []
        if change.kind == "retimed":
            facts.append(f"steps {old.first}..{old.last} to {new.first}..{new.last}")
        if old.bank != new.bank:
            facts.append(f"{new.bytes:,} bytes from {titles[old.bank]} to {titles[new.bank]}")
        elif old.offset != new.offset:
            facts.append(f"offset {old.offset:,} to {new.offset:,}")
    return {
        "buffer": change.id,
        "change": change.kind,
        "what differs": ", ".join(facts),
        "bytes": signed(change.growth),
    }
