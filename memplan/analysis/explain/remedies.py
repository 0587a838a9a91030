"""Changes that might lower a plan's peak, each measured by solving again."""

from __future__ import annotations

import logging
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, replace
from functools import partial
from itertools import chain, zip_longest
from typing import Any

import numpy as np

from memplan.analysis.explain import edits
from memplan.analysis.explain.edits import Shaped
from memplan.analysis.explain.result import Remedy, RemedyKind, count_bytes
from memplan.core.budget import Budget, stoppable
from memplan.core.errors import MemplanError
from memplan.core.limits import MAX_SIZE
from memplan.core.objective import Objective
from memplan.core.options import Options
from memplan.core.plan import Plan
from memplan.core.problem import NONE, Problem
from memplan.core.result import Result
from memplan.core.units import counted, quote
from memplan.graph import Graph, has_model_aliases
from memplan.graph.layout import Layout
from memplan.graph.planning.prepared import Prepared
from memplan.graph.planning.solving import solve_prepared
from memplan.report.peak import BankPeak

logger = logging.getLogger(__name__)

# Set by hand: each change costs a solve, and a longer table goes unread.
_BUFFERS_A_BANK = 3
_SINGLE_PINS = 3

# The work of copying, preparing and verifying an input, as timed on the largest public ones.
_SETUP_WORK_PER_BUFFER = 0.004
_SETUP_WORK_PER_TENSOR = 0.025
_WORK_PER_SECOND = 1000


@dataclass(frozen=True)
class Change:
    """A change to try. `edit` makes the changed input, which is costly, only when it is needed."""

    kind: RemedyKind
    buffer: str | None
    action: str
    bank: int  # the bank that it is meant to help
    edit: Callable[[], Shaped]
    options: Options


def propose(prepared: Prepared, layout: Layout, peaks: Sequence[BankPeak]) -> list[Change]:
    """List changes to try, the most promising first, since the budget may not reach them all."""
    source, options, shaped = prepared.source, prepared.options, prepared.shaped
    used = [index for index, bank in enumerate(peaks) if bank.peak]
    if not used:
        return []
    again = edits.after_shaping(options)
    general = [*_flags(source, options, used[-1]), *_pins(shaped, again, layout)]
    if not prepared.objective.by_peaks:
        return [*general, *_for_traffic(shaped, again, layout, prepared.objective.problem)]
    for_banks = [_for_buffers(shaped, again, layout, bank, peaks[bank]) for bank in reversed(used)]
    in_turn = filter(None, chain.from_iterable(zip_longest(*for_banks)))
    return [*general, *in_turn]


def measure(
    changes: Sequence[Change], prepared: Prepared, plan: Plan, budget: Budget
) -> tuple[list[Remedy], int]:
    """Solve with each change. Return the remedies, and how many changes got no answer in time."""
    remedies: list[Remedy] = []
    answered = 0
    with stoppable(budget):
        for done, change in enumerate(changes):
            if not pay_for_setup(prepared, budget):
                break
            share = budget.share(2 / (len(changes) - done + 1))
            result = _solve(change, plan, share)
            answered += result is None or result.status != "unknown"
            if result is not None and result.peak is not None:
                remedies.append(remedy(change, prepared.objective, plan, result))
    return remedies, len(changes) - answered


def pay_for_setup(prepared: Prepared, budget: Budget) -> bool:
    """Charge for solving a copy of the input, or return false if the budget cannot cover that."""
    rate = _SETUP_WORK_PER_BUFFER if prepared.flow is None else _SETUP_WORK_PER_TENSOR
    work = int(rate * len(prepared.objective.problem))
    if budget.spent or min(budget.work_left, budget.seconds_left * _WORK_PER_SECOND) < work:
        return False
    budget.charge(work)
    return True


def _solve(change: Change, plan: Plan, budget: Budget) -> Result | None:
    """Return `None` if the change cannot be made, as when a halved view would miss its pin."""
    # Most changes leave the plan valid, once it no longer states the sizes.
    unsized = replace(plan, size=np.full(len(plan), NONE, dtype=np.int64))
    try:
        prepared = Prepared(change.edit(), change.options)
        start = unsized if prepared.verify(unsized) else None
        return solve_prepared(prepared, budget=budget, start=start)
    except MemplanError as error:
        logger.debug("cannot %s: %s", change.action, error)
        return None


def remedy(change: Change, objective: Objective, before: Plan, after: Result) -> Remedy:
    peaks = tuple(bank.peak or 0 for bank in after.banks)
    growth = tuple(now - was for was, now in zip(before.peaks(), peaks, strict=True))
    bank, gain = objective.gain(before.peaks(), peaks)
    saved = (
        None
        if objective.by_peaks
        else max(objective.value(before)[0] - after.objective.value[0], 0)
    )
    where = objective.problem.banks[bank if gain else change.bank].id
    proved = after.status == "optimal"
    return Remedy(
        change.kind, change.buffer, change.action, where, gain, peaks, proved, growth, saved
    )


def _flags(source: Shaped, options: Options, bank: int) -> Iterator[Change]:
    if not isinstance(source, Graph):
        return

    def flag(kind: RemedyKind, action: str) -> Change:
        changed = replace(options, **dict[str, Any]({kind: True, "fit": False}))
        return Change(kind, None, action, bank, lambda: source, changed)

    if has_model_aliases(source) and not options.in_place:
        yield flag("in_place", "let operators work in place, with --in-place")
    if len(source.steps) > 1 and not options.reorder:
        yield flag("reorder", "run the steps in another order, with --reorder")


def _pins(shaped: Shaped, options: Options, layout: Layout) -> Iterator[Change]:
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


def _for_traffic(
    shaped: Shaped, options: Options, layout: Layout, problem: Problem
) -> Iterator[Change]:
    """Let more traffic into the cheap banks: enlarge them, or free buffers that are kept out."""
    plan, costs = layout.plan, np.array(problem.costs)
    dearest = costs[plan.bank].max()
    for index in np.argsort(costs, kind="stable").tolist():
        bank = problem.banks[index]
        if not bank.capacity or costs[index] >= dearest:
            continue
        for more in sorted({-(-bank.capacity // 4), bank.capacity}):
            larger = replace(bank, capacity=min(bank.capacity + more, MAX_SIZE))
            banks = [larger if each is bank else each for each in problem.banks]
            action = f"enlarge {quote(bank.id)} by {count_bytes(more)}"
            yield Change(
                "enlarge",
                None,
                action,
                index,
                partial(edits.with_bank_order, shaped, banks),
                options,
            )
    kept_out = np.flatnonzero((problem.usable >> np.uint64(costs.argmin())) & np.uint64(1) == 0)
    busiest = kept_out[np.argsort(-problem.bytes_moved[kept_out], kind="stable")]
    for row in busiest[:_BUFFERS_A_BANK].tolist():
        name = plan.ids[row]
        ids = [plan.ids[each] for each in _sharing(layout, row)]
        edit = partial(edits.in_any_bank, shaped, ids)
        yield Change(
            "move", name, f"let {quote(name)} go in any bank", int(plan.bank[row]), edit, options
        )


def _sharing(layout: Layout, row: int) -> list[int]:
    """List the rows in the same storage as this one, itself included."""
    rows: list[int] = np.flatnonzero(layout.storage == layout.storage[row]).tolist()
    return rows


def _for_buffers(
    shaped: Shaped, options: Options, layout: Layout, bank: int, peak: BankPeak
) -> Iterator[Change]:
    """Change the largest buffers at the bank's peak. Tensors that share bytes change together."""
    plan = layout.plan
    leaders: dict[int, int] = {}
    for buffer in peak.buffers:
        row = plan.rows[buffer.id]
        leaders.setdefault(int(layout.storage[row]), row)
        if len(leaders) == _BUFFERS_A_BANK:
            break
    every_bank = 2 ** len(plan.bank_ids) - 1
    # These cannot leave for another memory without breaking their rule.
    tied = {
        window.id
        for rule in layout.problem.rules
        if rule.kind in ("same_bank", "same_offset")
        for window in rule.windows
    }
    for row in leaders.values():
        name, size = plan.ids[row], int(plan.size[row])
        rows = _sharing(layout, row)
        ids = [plan.ids[each] for each in rows]
        others = len(ids) - 1
        along = f", and the {counted(others, 'tensor')} sharing its bytes" if others else ""

        tries: list[tuple[RemedyKind, str, Callable[[Shaped, list[str]], Shaped]]] = []
        if size > 1:
            tries += [
                ("shrink", f"halve {quote(name)} to {count_bytes((size + 1) // 2)}", edits.halved)
            ]
        if (layout.problem.usable[rows] != every_bank).any():
            tries += [("move", f"let {quote(name)} go in any bank", edits.in_any_bank)]
        if tied.isdisjoint(ids):
            tries += [("move", f"move {quote(name)} to some other memory", edits.emptied)]
        for kind, action, edit in tries:
            yield Change(kind, name, action + along, bank, partial(edit, shaped, ids), options)
