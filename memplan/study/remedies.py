"""Changes that might lower a plan's peak, each measured by solving again."""

from __future__ import annotations

import logging
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, replace
from functools import partial
from itertools import chain, zip_longest

import numpy as np

from memplan import planner
from memplan.core.budget import Budget
from memplan.core.explanation import BankPeak, Remedy, RemedyKind, count_bytes
from memplan.core.layout import Layout
from memplan.core.objective import Objective
from memplan.core.options import Options
from memplan.core.plan import Plan
from memplan.core.problem import NONE
from memplan.core.result import Result
from memplan.core.units import quote
from memplan.errors import MemplanError
from memplan.graph import Graph, has_model_aliases
from memplan.study import edits
from memplan.study.edits import Source
from memplan.study.solves import stoppable

logger = logging.getLogger(__name__)

_BUFFERS_A_BANK = 3
_SINGLE_PINS = 3


@dataclass(frozen=True)
class Change:
    """`edit` is put off until the change is tried, as it copies the input."""

    kind: RemedyKind
    buffer: str | None
    action: str
    bank: int  # the bank that it is meant to help
    edit: Callable[[], Source]
    options: Options


def propose(prepared: planner.Prepared, layout: Layout, peaks: Sequence[BankPeak]) -> list[Change]:
    """The most promising first, since the budget may not reach them all."""
    source, options, shaped = prepared.source, prepared.options, prepared.shaped
    used = [index for index, bank in enumerate(peaks) if bank.peak]
    if not used:
        return []
    again = edits.after_shaping(options)
    for_banks = [_for_buffers(shaped, again, layout, bank, peaks[bank]) for bank in reversed(used)]
    in_turn = filter(None, chain.from_iterable(zip_longest(*for_banks)))
    return [*_flags(source, options, used[-1]), *_pins(shaped, again, layout), *in_turn]


def measure(
    changes: Sequence[Change], objective: Objective, plan: Plan, budget: Budget
) -> tuple[list[Remedy], int]:
    """The remedies, and how many changes the budget left without an answer."""
    remedies: list[Remedy] = []
    answered = 0
    with stoppable(budget):
        for done, change in enumerate(changes):
            if budget.spent:
                break
            share = budget.share(2 / (len(changes) - done + 1))
            result = _solve(change, plan, share)
            answered += result is None or result.status != "unknown"
            if result is not None and result.peak is not None:
                remedies.append(remedy(change, objective, plan, result))
    return remedies, len(changes) - answered


def _solve(change: Change, plan: Plan, budget: Budget) -> Result | None:
    """None if the change cannot be made, as when a halved view would no longer meet its pin."""
    # Most changes leave the plan valid, once it no longer states the sizes.
    unsized = replace(plan, size=np.full(len(plan), NONE, dtype=np.int64))
    try:
        prepared = planner.Prepared(change.edit(), change.options)
        start = unsized if prepared.verify(unsized) else None
        return planner.solve_prepared(prepared, budget=budget, start=start)
    except MemplanError as error:
        logger.debug("cannot %s: %s", change.action, error)
        return None


def remedy(change: Change, objective: Objective, before: Plan, after: Result) -> Remedy:
    peaks = tuple(bank.peak or 0 for bank in after.banks)
    bank, gain = objective.gain(before.peaks(), peaks)
    where = objective.problem.banks[bank if gain else change.bank].id
    proved = after.status == "optimal"
    return Remedy(change.kind, change.buffer, change.action, where, gain, peaks, proved)


def _flags(source: Source, options: Options, bank: int) -> Iterator[Change]:
    if not isinstance(source, Graph):
        return

    def flag(kind: RemedyKind, action: str) -> Change:
        changed = options.model_copy(update={kind: True, "fit": False})
        return Change(kind, None, action, bank, lambda: source, changed)

    if has_model_aliases(source) and not options.in_place:
        yield flag("in_place", "let operators work in place, with --in-place")
    if len(source.steps) > 1 and not options.reorder:
        yield flag("reorder", "run the steps in another order, with --reorder")


def _pins(shaped: Source, options: Options, layout: Layout) -> Iterator[Change]:
    plan = layout.plan
    pinned = np.flatnonzero(layout.problem.fixed_offset != NONE)
    highest = pinned[np.argsort(-(plan.offset + plan.size)[pinned], kind="stable")]

    def lift(rows: list[int], buffer: str | None, action: str) -> Change:
        edit = partial(edits.unpinned, shaped, [plan.ids[row] for row in rows])
        return Change("unpin", buffer, action, int(plan.bank[rows].max()), edit, options)

    if len(pinned) > 1:
        yield lift(pinned.tolist(), None, f"lift all {len(pinned):,} pins")
    for row in highest[:_SINGLE_PINS].tolist():
        name = plan.ids[row]
        yield lift([row], name, f"lift the pin of {quote(name)} at {plan.offset[row]:,}")


def _for_buffers(
    shaped: Source, options: Options, layout: Layout, bank: int, peak: BankPeak
) -> Iterator[Change]:
    """For the largest buffers at the peak. Tensors that share bytes change together."""
    plan = layout.plan
    leaders: dict[int, int] = {}
    for buffer in peak.buffers:
        row = plan.rows[buffer.id]
        leaders.setdefault(int(layout.storage[row]), row)
        if len(leaders) == _BUFFERS_A_BANK:
            break
    every_bank = 2 ** len(plan.bank_ids) - 1
    for storage, row in leaders.items():
        name, size = plan.ids[row], int(plan.size[row])
        rows = np.flatnonzero(layout.storage == storage)
        ids = [plan.ids[each] for each in rows.tolist()]
        others = len(ids) - 1
        along = f", with {others:,} more in the same storage" if others else ""

        tries: list[tuple[RemedyKind, str, Callable[[Source, list[str]], Source]]] = []
        if size > 1:
            tries += [
                ("shrink", f"halve {quote(name)} to {count_bytes((size + 1) // 2)}", edits.halved)
            ]
        if (layout.problem.usable[rows] != every_bank).any():
            tries += [("move", f"let {quote(name)} go in any bank", edits.in_any_bank)]
        tries += [("move", f"move {quote(name)} to some other memory", edits.emptied)]
        for kind, action, edit in tries:
            yield Change(kind, name, action + along, bank, partial(edit, shaped, ids), options)
