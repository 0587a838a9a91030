"""A small set of buffers and constraints that cannot hold together.

Members are dropped for as long as the rest is proved infeasible: buffers first, then the
constraints on those that remain. Dropping never makes a problem harder, so a member that was
needed once stays needed, and one pass leaves a minimal set.
"""

from __future__ import annotations

from collections.abc import Callable, Sequence
from dataclasses import replace
from typing import NamedTuple, TypeVar

import numpy as np

from memplan.analysis.explain import edits
from memplan.analysis.explain.result import Conflict, Member, MemberKind, count_bytes
from memplan.core.budget import Budget, stoppable
from memplan.core.errors import InternalError
from memplan.core.limits import MAX_ALIGNMENT
from memplan.core.options import Options
from memplan.core.problem import ALL_BANKS, NONE, Problem
from memplan.core.rules import Rule
from memplan.core.solvers import solve_problem
from memplan.core.solvers.bounds import live_bytes
from memplan.core.units import quote
from memplan.core.verdict import Verdict, bank_phrase
from memplan.core.verifier import check_plan
from memplan.graph import Graph
from memplan.graph.planning.baseline import as_buffers
from memplan.graph.planning.prepared import Prepared
from memplan.graph.planning.solving import solve_prepared

Item = TypeVar("Item")
Fits = bool | None  # whether a problem fits; None if the budget did not settle it

_FIRST_TRY = 0.15  # of the budget that is left, so that one hard question cannot take it all
_BUFFERS_A_UNIT = 1000  # of work, for copying and checking


class _Condition(NamedTuple):
    """A constraint on one buffer, on one bank, or one of the problem's rules."""

    kind: MemberKind
    row: int = NONE
    bank: int = NONE
    rule: Rule | None = None


def conflict_in(prepared: Prepared, budget: Budget, verdict: Verdict | None) -> Conflict | None:
    """Find a conflict in an input that is proved infeasible, if its lifetimes or rules show one."""
    graph, options = prepared.shaped, prepared.options
    if isinstance(graph, Problem):
        return find_conflict(prepared.objective.problem, options, budget)
    may_share = any(step.in_place or step.parts or step.overlaps for step in graph.steps.values())
    if may_share and prepared.objective.problem.rules:
        if (conflict := _rules_in_graph(prepared, graph, budget, verdict)) is not None:
            return conflict
        prepared = Prepared(edits.with_rules(graph, ()), edits.after_shaping(options))
    buffers = as_buffers(prepared)
    # A graph can fail for a reason that its lifetimes do not show, such as shared repeats.
    if fits(buffers.problem, options, budget.share(0.5)) is not False:
        return None
    return find_conflict(buffers.problem, options, budget, buffers.step_at, verdict)


def _rules_in_graph(
    prepared: Prepared, graph: Graph, budget: Budget, verdict: Verdict | None
) -> Conflict | None:
    """Return the rules and capacities that conflict, or `None` if no rule is to blame.

    A rule may need one alias and forbid another, so no one set of lifetimes stands for the graph.
    """
    tensors, options = prepared.objective.problem, prepared.options

    def fits_under(kept: list[_Condition], share: Budget) -> Fits:
        ruled = edits.with_rules(graph, [each.rule for each in kept if each.rule])
        banks = [
            bank if _Condition("capacity", bank=index) in kept else replace(bank, capacity=None)
            for index, bank in enumerate(graph.banks)
        ]
        asked = Prepared(ruled.copy(banks=banks), replace(options.after_shaping(), fit=True))
        result = solve_prepared(asked, budget=share)
        share.charge(len(tensors) / _BUFFERS_A_UNIT)
        return None if result.status == "unknown" else result.peak is not None

    # The capacities go first, so that rules which contradict each other are found alone.
    listed = [each for each in _conditions(tensors) if each.rule or each.kind == "capacity"]
    kept, minimal = _shrink(listed[::-1], fits_under, budget, chunk=1)
    if not any(each.rule for each in kept):
        return None
    return Conflict(tuple(_member(tensors, each, verdict) for each in kept), minimal)


def find_conflict(
    problem: Problem,
    options: Options,
    budget: Budget,
    step_at: Callable[[int], int] = int,
    verdict: Verdict | None = None,
) -> Conflict:
    """Find a conflict in a problem that is proved infeasible.

    For the wording, `step_at` turns the problem's times into steps, and `verdict` names the banks.
    """
    problem = _rules_alone(problem, options, budget) or problem
    rows, fewest_buffers = _overfull_step(problem), True
    if rows is None:
        rows, fewest_buffers = _shrink(
            _least_suspect_first(problem),
            lambda kept, share: fits(_select(problem, kept), options, share),
            budget,
            chunk=len(problem) // 2,
        )
    core = _select(problem, rows)
    conditions = _conditions(core)
    conditions, fewest_conditions = _shrink(
        conditions,
        lambda kept, share: fits(_under(core, kept), options, share),
        budget,
        len(conditions) // 2,
    )
    members = [_member(core, condition, verdict) for condition in reversed(conditions)]
    members += _buffer_members(_under(core, conditions), step_at)
    return Conflict(tuple(members), minimal=fewest_buffers and fewest_conditions)


def fits(problem: Problem, options: Options, budget: Budget) -> Fits:
    outcome = solve_problem(problem, replace(options, fit=True), budget)
    budget.charge(len(problem) / _BUFFERS_A_UNIT)
    if outcome.plan is None:
        return False if outcome.bound.infeasible else None
    if not check_plan(problem, outcome.plan):
        raise InternalError("a plan for a part of the problem failed verification")
    return True


def _rules_alone(problem: Problem, options: Options, budget: Budget) -> Problem | None:
    """Return the buffers that have rules, in banks of any size, if even those have no plan.

    That conflict is the one to mend first, and the questions about it are easy without capacities.
    """
    if not problem.rules:
        return None
    ruled = _select(problem, list({each.buffer for rule in problem.rules for each in rule.windows}))
    ruled = replace(ruled, banks=tuple(replace(bank, capacity=None) for bank in ruled.banks))
    with stoppable(budget):
        if fits(ruled, options, budget.share(_FIRST_TRY)) is False:
            return ruled
    return None


def _select(problem: Problem, rows: Sequence[int]) -> Problem:
    return problem.select(np.sort(np.array(rows, dtype=np.int64)))


def _overfull_step(problem: Problem) -> list[int] | None:
    """Return the fewest buffers of the fullest step that overflow the only bank, if any do.

    Taking the largest first makes the set minimal, so this common conflict needs no search.
    """
    plain = problem.pieces is None and not problem.rules and (problem.fixed_offset == NONE).all()
    if not plain or len(problem.banks) > 1:
        return None
    bank, step = problem.banks[0], _fullest_step(problem)
    rows = np.flatnonzero((problem.lower <= step) & (step < problem.upper) & (problem.size > 0))
    rows = rows[np.argsort(-problem.size[rows], kind="stable")]
    alignment = np.lcm(problem.alignment[rows], bank.alignment)
    if bank.capacity is None or len(np.unique(alignment)) != 1 or alignment[0] > MAX_ALIGNMENT:
        return None
    # End to end, only the topmost buffer goes without its padding.
    padding = -problem.size[rows] % alignment
    needed = np.cumsum(problem.size[rows] + padding) - np.maximum.accumulate(padding)
    over = np.flatnonzero(needed > bank.capacity)
    return rows[: over[0] + 1].tolist() if len(over) else None


def _fullest_step(problem: Problem) -> int:
    times, live = live_bytes(problem.rectangles)
    return int(times[live.argmax()]) if len(live) else 0


def _shrink(
    items: list[Item], test: Callable[[list[Item], Budget], Fits], budget: Budget, chunk: int
) -> tuple[list[Item], bool]:
    """Drop items while the rest stay infeasible. Return the rest, and whether all are needed."""
    needed: list[Item] = []
    unsettled: list[Item] = []

    def ask(kept: list[Item], fraction: float) -> Fits:
        with stoppable(budget):
            return test(kept, budget.share(fraction))
        return None

    while items and not budget.spent:
        chunk = min(max(chunk, 1), len(items))
        answer = ask(needed + unsettled + items[chunk:], _FIRST_TRY)
        if answer is False:
            items = items[chunk:]
            chunk *= 2
        elif chunk > 1:
            chunk //= 2
        else:
            (needed if answer else unsettled).append(items[0])
            items = items[1:]

    # The set is smaller now, so the questions that were too hard may no longer be.
    while unsettled and not budget.spent:
        item = unsettled.pop(0)
        answer = ask(needed + unsettled + items, 1 / (len(unsettled) + 1))
        if answer is not False:
            (needed if answer else items).append(item)
    return needed + unsettled + items, not (unsettled or items)


def _least_suspect_first(problem: Problem) -> list[int]:
    """Order the rows for dropping: those far from the fullest step first, then the small."""
    fullest = _fullest_step(problem)
    distance = np.maximum(np.maximum(problem.lower - fullest, fullest + 1 - problem.upper), 0)
    rows: list[int] = np.lexsort((problem.size, -distance)).tolist()
    return rows


def _conditions(problem: Problem) -> list[_Condition]:
    """List every constraint of the problem, with those least likely to matter first."""
    banks = list(enumerate(problem.banks))
    confined = problem.usable != np.uint64(2 ** len(banks) - 1)
    on_buffers: dict[MemberKind, list[int]] = {
        "alignment": np.flatnonzero(problem.alignment > 1).tolist(),
        "pin": np.flatnonzero(problem.fixed_offset != NONE).tolist(),
        "banks": np.flatnonzero(confined).tolist(),
    }
    return [
        *(_Condition("alignment", bank=index) for index, bank in banks if bank.alignment > 1),
        *(_Condition(kind, row) for kind, rows in on_buffers.items() for row in rows),
        *(_Condition(rule.kind, rule=rule) for rule in problem.rules),
        *(_Condition("capacity", bank=index) for index, bank in banks if bank.capacity is not None),
    ]


def _under(problem: Problem, conditions: Sequence[_Condition]) -> Problem:
    """Return the problem with only these constraints. A pin also keeps its buffer's bank."""
    kept = {kind: np.zeros(len(problem), dtype=bool) for kind in ("alignment", "pin", "banks")}
    for condition in conditions:
        if condition.row != NONE:
            kept[condition.kind][condition.row] = True
    on_banks = {(condition.kind, condition.bank) for condition in conditions}
    return replace(
        problem,
        alignment=np.where(kept["alignment"], problem.alignment, 1),
        allowed=np.where(kept["banks"] | kept["pin"], problem.usable, ALL_BANKS),
        fixed_bank=np.where(kept["pin"], problem.fixed_bank, NONE),
        fixed_offset=np.where(kept["pin"], problem.fixed_offset, NONE),
        rules=tuple(each.rule for each in conditions if each.rule is not None),
        banks=tuple(
            replace(
                bank,
                capacity=bank.capacity if ("capacity", index) in on_banks else None,
                alignment=bank.alignment if ("alignment", index) in on_banks else 1,
            )
            for index, bank in enumerate(problem.banks)
        ),
    )


def _buffer_members(problem: Problem, step_at: Callable[[int], int]) -> list[Member]:
    members = []
    pieces = problem.rectangles
    whole = (pieces.size == problem.size[pieces.buffer]) & (
        pieces.upper - pieces.lower == (problem.upper - problem.lower)[pieces.buffer]
    )
    windows = [window for rule in problem.rules for window in rule.windows]
    steady = set(pieces.buffer[whole].tolist())
    for row in np.argsort(-problem.size, kind="stable").tolist():
        name = problem.ids[row]
        first, last = step_at(int(problem.lower[row])), step_at(int(problem.upper[row]) - 1)
        life = f"at step {first}" if first == last else f"from step {first} to {last}"
        life = life if first <= last else "but is never live"
        takes = "takes" if row in steady else "takes up to"
        named = (each.id for each in windows if each.buffer == row and each.id != name)
        inside = " and ".join(map(quote, dict.fromkeys(named)))
        subject = quote(name) + f", which holds {inside}," * bool(inside)
        text = f"{subject} {takes} {count_bytes(int(problem.size[row]))} {life}"
        members.append(Member("buffer", name, None, text))
    return members


def _member(problem: Problem, condition: _Condition, verdict: Verdict | None) -> Member:
    if (rule := condition.rule) is not None:
        return Member(rule.kind, rule.one.id, None, str(rule), rule.other and rule.other.id)
    if condition.row == NONE:
        bank = problem.banks[condition.bank]
        says = (
            f"holds {count_bytes(bank.capacity or 0)}"
            if condition.kind == "capacity"
            else f"aligns its buffers to {bank.alignment:,}"
        )
        return Member(condition.kind, None, bank.id, f"{bank_phrase(bank.id, verdict)} {says}")
    name, mask = problem.ids[condition.row], int(problem.usable[condition.row])
    banks = [bank.id for index, bank in enumerate(problem.banks) if mask >> index & 1]
    where = " or ".join(map(quote, banks))
    says = {
        "alignment": f"is aligned to {problem.alignment[condition.row]:,}",
        "pin": f"is pinned at offset {problem.fixed_offset[condition.row]:,} in {where}",
        "banks": f"may go only in {where}",
    }[condition.kind]
    home = banks[0] if condition.kind != "alignment" and len(banks) == 1 else None
    return Member(condition.kind, name, home, f"{quote(name)} {says}")
