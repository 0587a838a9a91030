"""What changed between two plans, and whether their growth is within the limits."""

from __future__ import annotations

from collections.abc import Iterator, Mapping
from dataclasses import dataclass, field
from fractions import Fraction
from typing import Any

from memplan.analysis.diff.changed_buffers import BufferChange, changed_buffers
from memplan.analysis.explain.result import count_bytes
from memplan.core.arena_figures import HEAD, arena_figures, bank_title
from memplan.core.errors import MemplanError
from memplan.core.plan import Plan
from memplan.core.units import quote

Growth = int | Fraction
"""A growth is a number of bytes, or a fraction of the earlier figure."""


@dataclass(frozen=True)
class Side:
    """One of the two plans, with what its maker stated about it."""

    plan: Plan
    unproved: bool  # whether a longer search might have found a better plan
    lower_bound: int | None
    details: Mapping[str, Any]


@dataclass(frozen=True)
class Gate:
    """The most growth that passes. `None` lets any growth pass."""

    each_bank: Growth | None = None
    banks: Mapping[str, Growth] = field(default_factory=dict)  # these overrule `each_bank`
    total: Growth | None = None
    arena: Growth | None = None
    same_options: bool = False


@dataclass(frozen=True)
class BankChange:
    """A bank's peak before and after, or a sum of peaks. A plan without the bank counts as 0."""

    id: str
    before: int
    after: int
    growth: int
    allowed: int | None  # the most growth that passes; None with no gate
    passed: bool
    title: str  # for people: the id, or `head` for the planned part of a TFLite Micro arena


@dataclass(frozen=True)
class OptionChange:
    """An option that differs. Its value is `None` in a plan that does not record it."""

    name: str  # as a keyword, such as `in_place`
    key: str | None  # for an option that maps names to values, as `dim` does, the name
    before: Any
    after: Any


@dataclass(frozen=True)
class Diff:
    """`passed` is false if any gate failed. `changes` lists the largest cause of growth first."""

    passed: bool
    banks: tuple[BankChange, ...]
    changes: tuple[BufferChange, ...]
    total: BankChange
    arena: BankChange | None  # TFLite Micro's whole arena, if both plans state it
    options: tuple[OptionChange, ...]
    same_options: bool  # whether different options fail the gate
    notes: tuple[str, ...]


def diff_plans(before: Side, after: Side, gate: Gate) -> Diff:
    old, new = (
        dict(zip(side.plan.bank_ids, side.plan.peaks(), strict=True)) for side in (before, after)
    )
    titles = {bank: bank_title(bank, {**before.details, **after.details}) for bank in old | new}
    _check_named_banks(gate, titles)
    banks = tuple(
        _gated(
            bank, title, old.get(bank, 0), new.get(bank, 0), gate.banks.get(title, gate.each_bank)
        )
        for bank, title in titles.items()
    )
    total = _gated("total", "all banks", sum(old.values()), sum(new.values()), gate.total)
    arena = _arena_change(before, after, gate.arena)
    options = tuple(_option_changes(before.plan.options, after.plan.options))
    passed = all(each.passed for each in (*banks, total, arena) if each is not None)
    return Diff(
        passed=passed and not (gate.same_options and options),
        banks=banks,
        changes=changed_buffers(before.plan, after.plan),
        total=total,
        arena=arena,
        options=options,
        same_options=gate.same_options,
        notes=tuple(_doubts(before, after, banks)),
    )


def _gated(id: str, title: str, before: int, after: int, limit: Growth | None) -> BankChange:
    allowed = int(before * limit) if isinstance(limit, Fraction) else limit
    growth = after - before
    return BankChange(
        id, before, after, growth, allowed, allowed is None or growth <= allowed, title
    )


def _check_named_banks(gate: Gate, titles: Mapping[str, str]) -> None:
    """Refuse a limit on a bank that neither plan has, since it would pass for ever."""
    for name in gate.banks:
        if name in titles.values():
            continue
        advice = f"the banks are {', '.join(map(quote, titles.values()))}"
        if titles.get(name) == HEAD:
            advice = "write head=N for the head, or use --max-arena-growth for the whole arena"
        raise MemplanError("BankId", f"max_growth: no bank is called {quote(name)}; {advice}")


def _arena_change(before: Side, after: Side, limit: Growth | None) -> BankChange | None:
    old, new = (each and each.after for each in map(arena_figures, (before.details, after.details)))
    if isinstance(old, int) and isinstance(new, int):
        return _gated("arena", "whole arena", old, new, limit)
    if limit is not None:
        raise MemplanError(
            "Option",
            f"--max-arena-growth: the {'old' if old is None else 'new'} plan states no whole "
            "arena; make it with `memplan solve MODEL.tflite --target CHIP -o plan.json`",
        )
    return None


def _option_changes(before: Mapping[str, Any], after: Mapping[str, Any]) -> Iterator[OptionChange]:
    for name in sorted({*before, *after}):
        old, new = before.get(name), after.get(name)
        if not isinstance(old or new, Mapping):
            if old != new:
                yield OptionChange(name, None, old, new)
            continue
        old, new = old or {}, new or {}
        changed = [key for key in {**old, **new} if old.get(key) != new.get(key)]
        yield from (OptionChange(name, key, old.get(key), new.get(key)) for key in changed)
        # Banks that are added by name rank in the order given, and so do constraints.
        if not changed and name in ("bank", "constraints") and list(old) != list(new):
            yield OptionChange(name, None, list(old), list(new))


def _doubts(before: Side, after: Side, banks: tuple[BankChange, ...]) -> Iterator[str]:
    """Say how much of the change may come from a search that stopped short of the optimum."""
    growth = max((bank.growth for bank in banks), default=0)
    slack = growth
    if len(banks) == 1 and after.lower_bound is not None:
        slack = min(growth, banks[0].after - after.lower_bound)
    if slack > 0 and after.unproved:
        part = "the growth" if slack == growth else f"up to {count_bytes(slack)} of the growth"
        yield (
            f"The new plan is not proved optimal, so {part} may come from the search and not "
            "from the model. Solve again with a larger limit to find out."
        )
    if before.unproved and any(bank.growth for bank in banks):
        yield "The old plan is not proved optimal, so a lucky search can hide growth of the model."
