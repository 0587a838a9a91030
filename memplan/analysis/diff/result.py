"""What changed between two plans, and whether their growth is within the limits."""

from __future__ import annotations

from collections.abc import Iterator, Mapping
from dataclasses import dataclass, field
from fractions import Fraction
from typing import Any

from memplan.analysis.diff.changed_buffers import BufferChange, changed_buffers
from memplan.analysis.explain.result import count_bytes
from memplan.core.errors import MemplanError
from memplan.core.plan import Plan
from memplan.core.units import quote
from memplan.core.verdict import HEAD, Verdict, bank_title
from memplan.graph.runtime import GivenModel

Growth = int | Fraction
"""A growth is a number of bytes, or a fraction of the earlier figure."""


@dataclass(frozen=True)
class Side:
    """One of the two plans, with what its maker stated about it."""

    plan: Plan
    unproved: bool  # whether a longer search might have found a better plan
    lower_bound: int | None
    verdict: Verdict | None
    model: GivenModel | None = None  # if this side is a model, and not only a plan


@dataclass(frozen=True)
class Gate:
    """The most growth that passes. `None` lets any growth pass."""

    each_bank: Growth | None = None
    banks: Mapping[str, Growth] = field(default_factory=dict)  # these overrule `each_bank`
    total: Growth | None = None
    arena: Growth | None = None
    arena_as_banks: bool = False  # whether `each_bank` limits the whole arena too
    flash: Growth | None = None
    instructions: Growth | None = None
    same_options: bool = False
    same_operators: bool = False


@dataclass(frozen=True)
class BankChange:
    """A bank's peak before and after, or another figure. A plan without the bank counts as 0."""

    id: str
    before: int
    after: int
    growth: int
    allowed: int | None  # the most growth that passes; None with no gate
    passed: bool
    title: str  # for people: the id, or `head` for the planned part of a runtime's arena


@dataclass(frozen=True)
class OptionChange:
    """An option that differs. Its value is `None` in a plan that does not record it."""

    name: str  # as a keyword, such as `in_place`
    key: str | None  # for an option that maps names to values, as `dim` does, the name
    before: Any
    after: Any


@dataclass(frozen=True)
class Diff:
    """What changed between two plans or two models, and whether that is within the limits.

    Attributes:
        passed: False if a gate failed, or the new model is not known to run.
        banks: Each bank's peak.
        changes: The buffers that changed, the largest cause of growth first.
        total: The sum of the peaks.
        arena: A runtime's whole arena, if both sides have a size.
        options: The options that differ.
        same_options: Whether different options fail the gate.
        notes: Sentences to show beside the figures.
        flash: The bytes of the model files, if both sides are models.
        instructions: An estimate for one run, if both sides are models and there is a target.
        added_operators: The kinds of operator that firmware must now register too.
        removed_operators: Those that it no longer needs.
        same_operators: Whether an added operator fails the gate.
        verdict: The sentences of the verdict on the new side, if that is a model or its plan.
        exit_code: 0 if it passed, 3 if that is only because the new model has no size, and else 1.
    """

    passed: bool
    banks: tuple[BankChange, ...]
    changes: tuple[BufferChange, ...]
    total: BankChange
    arena: BankChange | None
    options: tuple[OptionChange, ...]
    same_options: bool
    notes: tuple[str, ...]
    flash: BankChange | None = None
    instructions: BankChange | None = None
    added_operators: tuple[str, ...] = ()
    removed_operators: tuple[str, ...] = ()
    same_operators: bool = False
    verdict: tuple[str, ...] = ()
    exit_code: int = 0


def diff_plans(before: Side, after: Side, gate: Gate) -> Diff:
    """Compare two sides, and hold their growth against the gate."""
    old, new = (
        dict(zip(side.plan.bank_ids, side.plan.peaks(), strict=True)) for side in (before, after)
    )
    titles = {bank: bank_title(bank, after.verdict or before.verdict) for bank in old | new}
    _check_named_banks(gate, titles)
    banks = tuple(
        _gated(
            bank, title, old.get(bank, 0), new.get(bank, 0), gate.banks.get(title, gate.each_bank)
        )
        for bank, title in titles.items()
    )
    total = _gated("total", "all banks", sum(old.values()), sum(new.values()), gate.total)
    arena = _arena_change(before, after, gate)
    flash, instructions = _model_changes(before.model, after.model, gate)
    both = (before.model, after.model) if before.model and after.model else ()
    had, has = [each.operators for each in both] or ((), ())
    added = tuple(each for each in has if each not in had)
    options = tuple(_option_changes(before.plan.options, after.plan.options))
    figures = (*banks, total, arena, flash, instructions)
    within = all(each.passed for each in figures if each is not None)
    within &= not (gate.same_options and options) and not (gate.same_operators and added)
    code, said = _stopped(before, after, gate)
    code = code if within else 1
    return Diff(
        passed=code == 0,
        banks=banks,
        changes=changed_buffers(before.plan, after.plan),
        total=total,
        arena=arena,
        options=options,
        same_options=gate.same_options,
        notes=(*said, *_doubts(before, after, banks)),
        flash=flash,
        instructions=instructions,
        added_operators=added,
        removed_operators=tuple(each for each in had if each not in has),
        same_operators=gate.same_operators,
        verdict=() if after.verdict is None else after.verdict.sentences,
        exit_code=code,
    )


def _stopped(before: Side, after: Side, gate: Gate) -> tuple[int, tuple[str, ...]]:
    """The exit code that the verdicts call for, whatever the growth, and any notes."""
    old, new = before.verdict, after.verdict
    gated = _arena_limit(before, after, gate) is not None
    if new is None or not (after.model or new.is_asked_for or gated):
        return 0, ()
    if new.exit_code:
        return new.exit_code, ()
    ran_on = {chip.target for chip in (old.chips if old else ()) if not chip.faults}
    if lost := [chip for chip in new.chips if chip.faults and chip.target in ran_on]:
        names = ", ".join(str(chip.target) for chip in lost)
        return 1, (f"The new model no longer runs on {names}.",)
    if old is not None and old.arena is None:
        # A model that did not run leaves no figure to keep to, but one of unknown size does.
        unsure = gated and not old.faults
        return 3 * unsure, tuple(f"Before: {each}" for each in old.sentences)
    return 0, ()


def _model_changes(
    old: GivenModel | None, new: GivenModel | None, gate: Gate
) -> tuple[BankChange | None, BankChange | None]:
    """The change in flash, and in the estimated instructions."""
    if old is None or new is None:
        if gate.flash is not None or gate.instructions is not None or gate.same_operators:
            raise MemplanError("Option", "flash, time and operators are compared between models")
        return None, None
    flash = _gated("flash", "model in flash", old.flash, new.flash, gate.flash)
    if old.instructions is None or new.instructions is None:
        if gate.instructions is not None:
            raise MemplanError("Option", "--max-slowdown needs --target, as time depends on it")
        return flash, None
    title = "instructions, estimated"
    return flash, _gated(
        "instructions", title, old.instructions, new.instructions, gate.instructions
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


def _arena_limit(before: Side, after: Side, gate: Gate) -> Growth | None:
    whole = gate.arena_as_banks or (before.model is not None and after.model is not None)
    return gate.each_bank if gate.arena is None and whole else gate.arena


def _arena_change(before: Side, after: Side, gate: Gate) -> BankChange | None:
    limit = _arena_limit(before, after, gate)
    if before.verdict is None or after.verdict is None:
        if limit is not None:
            raise MemplanError(
                "Option",
                f"--max-arena-growth: the {'old' if before.verdict is None else 'new'} plan states"
                " no whole arena; make it with `memplan solve MODEL --target CHIP -o plan.json`",
            )
        return None
    old, new = before.verdict, after.verdict
    if old.arena is None or new.arena is None:
        return None
    # The greatest figure of all chips can stay as it is while another chip's grows.
    earlier = {chip.target: chip.arena for chip in old.chips}
    changes = [_gated("arena", "whole arena", old.arena, new.arena, limit)] + [
        _gated("arena", f"whole arena on {chip.target}", size, chip.arena, limit)
        for chip in new.chips
        if chip.arena and (size := earlier.get(chip.target))
    ]
    return min(changes, key=lambda each: each.passed)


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
