"""The compiled hot loops, behind typed functions. Each releases the GIL and can be stopped."""

from __future__ import annotations

import math
import time
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass, replace
from functools import cached_property

import _memplan_kernel as native
import numpy as np

from memplan.core.errors import MemplanError
from memplan.core.problem import Ints, Pieces, Problem

ADDRESS_LIMIT = 2**62
"""The capacity of an unbounded bank."""

ALL_PRUNING: int = native.ALL_PRUNING
"""A bit for each kind of pruning of the exact search. Tests switch them off."""

ALL_BANK_PRUNING: int = native.ALL_BANK_PRUNING
"""The same, for the search over banks."""

MOST_SEARCHED: int = native.MOST_SEARCHED
"""The exact search leaves components of more buffers alone."""

SIZE_POWER = 0.3
"""How much a skyline pass weighs size beside lifetime, as tuned on the public traces."""

_TICKS_PER_WORK = 1_000_000  # a tick is about a nanosecond
_RULE_KINDS = {"same_bank": 0, "other_bank": 1, "apart": 2, "boundary": 3}
_NO_HINTS = np.empty(0, dtype=np.int64)

Capacities = tuple[int, ...]


@dataclass(frozen=True, eq=False)
class Assignment:
    """A bank and an offset for each buffer, and the peaks that follow."""

    bank: Ints
    offset: Ints
    peaks: tuple[int, ...]

    @classmethod
    def of(cls, problem: Problem, bank: Ints, offset: Ints) -> Assignment:
        peaks = np.zeros(len(problem.banks), dtype=np.int64)
        np.maximum.at(peaks, bank, offset + problem.size)
        return cls(bank, offset, tuple(peaks.tolist()))


class Stop:
    """A deadline that any thread may bring forward."""

    def __init__(self, seconds: float = math.inf) -> None:
        self._deadline = time.monotonic() + seconds
        self._native = native.Stop(seconds)

    def request(self) -> None:
        self._deadline = -math.inf
        self._native.request()

    @property
    def seconds_left(self) -> float:
        return max(0.0, self._deadline - time.monotonic())


class Effort:
    """The work that one task may do, and has done, in the units of `Budget`."""

    def __init__(self, work: float = math.inf, stop: Stop | None = None) -> None:
        self.limit = work
        self.stop = stop or Stop()
        self._native = native.Effort(int(min(work * _TICKS_PER_WORK, 2**62)), self.stop._native)
        self._elsewhere = 0.0

    @contextmanager
    def lend(self, work: float, *, stoppable: bool = True) -> Iterator[Effort]:
        """Make an effort with its own limit, whose work counts in this one too."""
        part = Effort(work, self.stop if stoppable else None)
        yield part
        self.spend(part.used)

    def spend(self, work: float) -> None:
        """Count work that was done outside this effort's calls of the kernel."""
        self._elsewhere += work

    @property
    def used(self) -> float:
        return float(self._native.used / _TICKS_PER_WORK) + self._elsewhere


def disjoint(pieces: Pieces) -> Pieces:
    """Cut and merge the pieces of each buffer so that no two of them overlap."""
    if (pieces.buffer[1:] != pieces.buffer[:-1]).all():
        return pieces
    return Pieces(*native.disjoint(*vars(pieces).values()))


class LoweredProblem(Problem):
    """A problem whose rules the engines keep. Only `lowering.lower_rules` makes one."""


def _rule_table(problem: Problem) -> Ints:
    """List the rules as the kernel reads them, but for those on banks that are already chosen."""
    rows = []
    if isinstance(problem, LoweredProblem):
        choosing = (np.bitwise_count(problem.usable) > 1).tolist()
        for kind, one, other, boundary in problem.rules:
            if other is None:
                rows.append((_RULE_KINDS[kind], *one[:3], boundary, 0, 0))
            elif kind == "apart" or choosing[one.buffer] or choosing[other.buffer]:
                rows.append((_RULE_KINDS[kind], *one[:3], *other[:3]))
    return np.array(rows, dtype=np.int64).reshape(-1, 7)


class Instance:
    """A checked problem, prepared once for all the engines. Threads may share it.

    It keeps the rules of a `LoweredProblem` only. Any other problem is relaxed by its rules.
    """

    def __init__(self, problem: Problem, *, keeps_handovers: bool = False) -> None:
        """With `keeps_handovers`, searches first try buffers where others of the same sum end."""
        self.problem = problem
        self.capacities = tuple(
            ADDRESS_LIMIT if bank.capacity is None else bank.capacity for bank in problem.banks
        )
        rules = _rule_table(problem)
        self._tied = rules[rules[:, 0] < _RULE_KINDS["apart"]][:, [1, 4]].ravel()
        self._has_rules = len(rules) > 0
        try:
            self._native = native.Instance(
                problem.size,
                problem.alignment,
                problem.fixed_offset,
                problem.usable,
                *vars(problem.rectangles).values(),
                [bank.alignment for bank in problem.banks],
                rules,
            )
        except OverflowError:
            raise MemplanError(
                "Alignment",
                "the alignments and boundaries of the buffers and their banks have common "
                "multiples so large that offsets could pass 2^62; use powers of two",
            ) from None
        self._native.keeps_handovers = keeps_handovers
        self.horizon: int = self._native.horizon  # no bank needs more bytes than this
        self.largest_component: int = self._native.largest_component()

    @property
    def ties_banks(self) -> bool:
        """Whether a buffer's choice of bank depends on another's. A skyline cannot keep to that."""
        return len(self._tied) > 0

    def with_tied_banks(self, bank: Ints) -> Instance:
        """Fix each buffer whose bank is tied to its bank in a choice that keeps the rules."""
        if not self.ties_banks:
            return self
        fixed = self.problem.fixed_bank.copy()
        fixed[self._tied] = bank[self._tied]
        return Instance(replace(self.problem, fixed_bank=fixed))

    @cached_property
    def grain(self) -> int:
        """A divisor of every size and pin, and of every offset in some best plan."""
        problem, grain = self.problem, int(self._native.unit)
        pieces = problem.rectangles
        for column in (problem.size, pieces.size, pieces.offset, problem.fixed_offset.clip(0)):
            if grain > 1:
                grain = math.gcd(grain, int(np.gcd.reduce(column)))
        return grain

    def live_bound(self, mask: int) -> int:
        """A lower bound on the summed peaks of the banks in `mask`, alignment counted."""
        return int(self._native.live_bound(mask))

    @cached_property
    def has_mixed_alignments(self) -> bool:
        """Whether there is one bank, in which some buffers may need padding that others do not."""
        alignment = self.problem.alignment
        plain = not (int(self._native.unit) % alignment).any()
        return len(self.problem.banks) == 1 and not plain

    def padded_bound(self, effort: Effort) -> int:
        """Bound one bank's peak by the padding that mixed alignments force at the fullest times.

        The exact search prunes by what this learns, so no other thread may be using the instance.
        """
        return int(self._native.make_potentials(effort._native))

    @cached_property
    def suits_ejection(self) -> bool:
        return bool(self._native.suits_ejection())

    @cached_property
    def suits_stitching(self) -> bool:
        return bool(self._native.suits_stitching())

    @cached_property
    def suits_bank_search(self) -> bool:
        return bool(self._native.suits_bank_search())

    def colliding_pins(self) -> tuple[int, int] | None:
        pair: tuple[int, int] | None = self._native.colliding_pins()
        return pair

    def first_fit(
        self,
        capacities: Capacities,
        order: Ints,
        effort: Effort,
        *,
        best_fit: bool = False,
        hinted: bool = False,
        skip_last_bank: bool = False,
    ) -> Assignment | None:
        """Place the buffers in `order`. Return None if one finds no room or the effort ends.

        With `skip_last_bank`, the buffers that are left for that bank all get offset 0.
        """
        problem = self.problem
        hints = (problem.hint_bank, problem.hint_offset) if hinted else (_NO_HINTS, _NO_HINTS)
        plan = self._native.first_fit(
            capacities, order, best_fit, skip_last_bank, *hints, effort._native
        )
        return None if plan is None else Assignment.of(problem, *plan)

    def sweep(self, capacities: Capacities, seed: int, effort: Effort) -> Assignment | None:
        """Place the buffers in time order, from both ends of each bank. The plan may overflow."""
        plan = self._native.sweep(capacities, seed, effort._native)
        if plan is not None and self._has_rules:  # it knows none, so first fit mends its plan
            unbounded = (ADDRESS_LIMIT,) * len(capacities)
            order = np.argsort(-self.problem.size, kind="stable")
            with effort.lend(effort.limit) as own:
                plan = self._native.first_fit(unbounded, order, False, False, *plan, own._native)
        return None if plan is None else Assignment.of(self.problem, *plan)

    def sink(self, plan: Assignment, effort: Effort) -> Assignment | None:
        """Let each buffer drop onto those that start below it, whatever it overlaps now.

        Returns None if one that cannot slide is then overlapped, or a rule is broken.
        """
        sunk = self._native.sink(plan.bank, plan.offset, effort._native)
        return None if sunk is None else Assignment.of(self.problem, *sunk)

    def highest_offsets(self, plan: Assignment, capacities: Capacities, effort: Effort) -> Ints:
        """Find how high each buffer could lie, in the order of a valid plan."""
        arguments = plan.bank, plan.offset, capacities, effort._native
        highest: Ints = self._native.highest_offsets(*arguments)
        return highest

    def refute_near_overflow(
        self,
        capacities: Capacities,
        plan: Assignment,
        effort: Effort,
        *,
        buffers: int,
        seed: int,
    ) -> bool:
        """True if the buffers around the plan's worst overflow alone cannot fit."""
        arguments = (capacities, plan.bank, plan.offset, buffers, seed, ALL_PRUNING, effort._native)
        return bool(self._native.refute_near_overflow(*arguments))


class Fitting:
    """The exact search for a plan within capacities. Components that fit in `start` stay.

    `glue` is the share of equal buffers, meeting end to end, that must share an address. That
    often finds a plan sooner, but a failure then proves nothing.
    """

    def __init__(
        self,
        instance: Instance,
        capacities: Capacities,
        start: Assignment,
        *,
        seed: int,
        glue: float = 0.0,
        guided: bool = False,
        pruning: int = ALL_PRUNING,
    ) -> None:
        self._problem = instance.problem
        self._native = native.Fitting(
            instance._native, capacities, start.bank, start.offset, seed, glue, pruning, guided
        )

    def run(self, effort: Effort) -> bool | None:
        """Search on, and return whether a plan fits, or None if that is not known yet."""
        verdict = self._native.run(effort._native)
        return None if verdict == native.Verdict.unknown else bool(verdict == native.Verdict.fits)

    @property
    def exhausted(self) -> bool:
        """Whether the search has given up, so that running it again would change nothing."""
        return bool(self._native.exhausted)

    def plan(self) -> Assignment:
        """Return `start` with new places for the components that are fitted so far."""
        return Assignment.of(self._problem, *self._native.plan())


class Skyline:
    """Near-linear passes that fill valleys from the bottom. A plan may overflow the capacities."""

    def __init__(self, instance: Instance, effort: Effort, seed: int = 0) -> None:
        self._problem = instance.problem
        self._native = native.Skyline(instance._native, seed, effort._native)

    def run(self, capacities: Capacities, size_power: float, effort: Effort) -> Assignment:
        plan = self._native.run(capacities, size_power, effort._native)
        return Assignment.of(self._problem, *plan)

    def reweigh(self, rate: float) -> None:
        """Make later passes favour the buffers that are live where the last one overflowed."""
        self._native.reweigh(rate)

    def forget(self) -> None:
        self._native.forget()


class Repair:
    """Lowers a plan towards capacities by repacking a few buffers at a time."""

    def __init__(self, instance: Instance, seed: int) -> None:
        self._problem = instance.problem
        self._native = native.Repair(instance._native, seed)

    def run(self, capacities: Capacities, plan: Assignment, effort: Effort) -> Assignment:
        lowered = self._native.run(capacities, plan.bank, plan.offset, effort._native)
        return Assignment.of(self._problem, *lowered)


class Ejection:
    """Pushes buffers into a bank, and finds other places for those that they eject.

    It looks for any plan within the capacities or, given `prices`, for cheaper traffic.
    """

    def __init__(
        self,
        instance: Instance,
        capacities: Capacities,
        start: Assignment,
        effort: Effort,
        *,
        seed: int,
        prices: BankPrices | None = None,
    ) -> None:
        self._problem = instance.problem
        plan, priced = (start.bank, start.offset), prices and prices._native
        self._native = native.Ejection(
            instance._native, capacities, *plan, seed, priced, effort._native
        )

    def run(self, effort: Effort, temperature: float = 0.05) -> Assignment | None:
        """Search on. A `temperature` of 1 is what an average buffer has at stake."""
        plan = self._native.run(temperature, effort._native)
        return None if plan is None else Assignment.of(self._problem, *plan)


class Stitching:
    """Solves a long problem one window of time after another, and joins the stretches."""

    def __init__(
        self, instance: Instance, capacity: int, start: Assignment, effort: Effort, *, seed: int
    ) -> None:
        self._problem = instance.problem
        self._native = native.Stitching(
            instance._native, (capacity,), start.bank, start.offset, seed, effort._native
        )

    def run(self, effort: Effort) -> bool:
        """Search on, and return whether all the stretches are joined."""
        return bool(self._native.run(effort._native))

    def plan(self, effort: Effort) -> Assignment:
        """Return a valid plan, which is high wherever two stretches are not joined yet."""
        return Assignment.of(self._problem, *self._native.plan(effort._native))


class BankPrices:
    """Prices on the room of each bank at each time. The banks must be listed cheapest first.

    The kernel counts in 64 bits, so it gets each buffer's traffic scaled and rounded down. Its
    bounds are then bounds on the true cost too.
    """

    def __init__(self, instance: Instance, capacities: Capacities) -> None:
        costs, moved = instance.problem.costs, instance.problem.bytes_moved.astype(object)
        total = int(moved.sum())
        self._floor = total * costs[0]
        shift = native.MOST_COST.bit_length() - 1
        shift -= (total * max(1, costs[-1] - costs[0])).bit_length()
        self._up, self._down = 2 ** max(shift, 0), 2 ** max(-shift, 0)
        weights = (moved * self._up // self._down).astype(np.int64)
        extra_costs = [cost - costs[0] for cost in costs]
        self._native = native.BankPrices(instance._native, capacities, weights, extra_costs)

    def improve(self, known: int, effort: Effort) -> None:
        """Search for prices that give a higher bound. `known` is the cost of some plan."""
        self._native.improve(self._scaled(known), effort._native)

    @property
    def bound(self) -> int:
        return self._unscaled(self._native.bound())

    def _scaled(self, cost: int) -> int:
        return int((cost - self._floor) * self._up // self._down)

    def _unscaled(self, bound: int) -> int:
        return int(self._floor - (-bound * self._down // self._up))


class BankSearch:
    """Lists the choices of banks under which no bank is overfull, cheapest first."""

    def __init__(self, prices: BankPrices, pruning: int = ALL_BANK_PRUNING) -> None:
        self._prices = prices
        self._native = native.BankSearch(prices._native, pruning)

    def next(self, below: int, effort: Effort) -> Ints | None:
        """Find the next choice that may cost less than `below`, if the effort allows."""
        found = self._native.next(self._prices._scaled(below - 1), effort._native)
        return self._native.banks() if found else None

    @property
    def bound(self) -> int:
        """No choice costs less, but for those that were listed before the last."""
        return self._prices._unscaled(self._native.bound())
