"""Why a problem is infeasible, in a sentence."""

from __future__ import annotations

from memplan.core.problem import Problem
from memplan.core.solvers.goals import Goal
from memplan.core.units import quote


def pins_collide(problem: Problem, pair: tuple[int, int]) -> str:
    bank = problem.banks[int(problem.usable[pair[0]]).bit_length() - 1]
    first, second = (
        f"{quote(problem.ids[row])} ({problem.size[row]:,} bytes at {problem.fixed_offset[row]:,})"
        for row in sorted(pair)
    )
    return f"the pins of {first} and {second} collide in bank {quote(bank.id)}"


def too_small(goal: Goal) -> str:
    """Say which banks are too small, once it is proved that no plan fits."""
    bounds, banks = goal.bounds, goal.banks
    if len(banks) == 1:
        return _needs(goal, [0], goal.lower_bound)
    if (mask := bounds.overfull(goal.capacities)) is not None:
        return _needs(goal, bounds.members(mask), bounds.needs[mask])
    return (
        f"the banks together could hold the {bounds.total:,} bytes that are needed at least, but "
        "no choice of banks and offsets fits, since a buffer cannot be cut"
    )


def shortfall(goal: Goal) -> str | None:
    """Say how near the engines came, when they have neither a plan nor a proof that none fits."""
    if goal.best is not None or goal.closest is None:
        return None
    overflows = [
        f"{peak:,} bytes in bank {quote(bank.id)}, which has {room:,}: {peak - room:,} too few"
        for bank, peak, room in zip(goal.banks, goal.closest.peaks, goal.capacities, strict=True)
        if peak > room
    ]
    needs = "; and ".join(overflows)
    return f"no plan was found within the budget; the nearest one needs {needs}"


def _needs(goal: Goal, members: list[int], need: int) -> str:
    names = ", ".join(quote(goal.banks[bank].id) for bank in members)
    room = sum(goal.capacities[bank] for bank in members)
    who = f"bank {names} needs" if len(members) == 1 else f"banks {names} together need"
    has = "has" if len(members) == 1 else "have"
    return f"{who} at least {need:,} bytes, but {has} {room:,}: {need - room:,} too few"
