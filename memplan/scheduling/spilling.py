"""The search for the fewest bytes moved, with the steps in one order."""

from __future__ import annotations

import logging
import math
import random
from collections.abc import Callable, Collection, Sequence
from dataclasses import dataclass, replace
from functools import cached_property, partial

import numpy as np

from memplan.core.budget import Budget
from memplan.core.options import Options
from memplan.core.problem import Ints
from memplan.scheduling.aliases import Aliases, Share
from memplan.scheduling.evictor import Evictor, GuidedEvictor
from memplan.scheduling.packing import PackedUses, pack, stack
from memplan.scheduling.relaxation import Relaxation, SpillChoice, SpillGaps
from memplan.scheduling.uses import Residency, Uses, Workload

logger = logging.getLogger(__name__)

_WORK_PER_USE = 0.01  # of one pass over the uses, as measured on training steps
_SECONDS_PER_USE = 1.5e-5  # likewise, to spell out the actions and verify them
_MOST_USES_EVERY_WAY = 10_000  # in longer training steps, the evictors are within 1% of each other
# The rest were set by hand on random graphs. No network tried needs more than the first packing.
_FIRST_WORK, _GROWTH = 300, 3  # for each stage of the first round, and its factor for the next
_MOST_USES_JOINT = 400  # in a graph whose steps all go into one joint model
_WINDOW, _WINDOW_WORK = 24, 60  # the steps and the work of a joint model in a longer graph
_MOST_FAILURES = 4  # of such models in a row
_LAYOUT_SECONDS, _LAYOUT_WORK = 5.0, 5000  # for a tight step, even if the budget is spent


@dataclass
class NoRoom(Exception):
    """One step does not fit by itself. Unless that is `proved`, no way to fit it was found."""

    reason: str
    proved: bool


class Spilling:
    """Holds the `best` residency so far and the `bound`, and tells `on_change` of each new one."""

    def __init__(self, workload: Workload, order: Sequence[int], options: Options) -> None:
        self.uses = Uses(workload, order)
        self.aliases = Aliases(self.uses)
        self.best: Residency | None = None
        self.moved: int | None = None
        self.bound = 0
        self.on_change: Callable[[Spilling], None] = lambda _: None
        self._options = Options(seed=options.seed, workers=options.workers)
        self._rival = math.inf
        self._layouts: dict[object, Sequence[int]] = {}
        self.pass_work = _WORK_PER_USE * len(self.uses.uses)

    @property
    def settled(self) -> bool:
        return self.moved == self.bound

    def least_room(self, *, any_order: bool = False) -> Ints:
        """The most bytes that each step can leave for gaps. Raises `NoRoom` if one has too few."""
        aliases = self.aliases
        needs = aliases.least_needs(any_order=any_order)
        if len(needs) and needs.max() > aliases.room:
            time = int(needs.argmax())
            sizes = (self.uses.uses[use].size for use in self.uses.at(time))
            least = int(needs[time]) - max(aliases.rounded(size) - size for size in sizes)
            raise NoRoom(f"{self._step(time)} alone needs at least {least:,} bytes", proved=True)
        return aliases.room - needs

    def evict_furthest(self, *, every_way: bool = False) -> int:
        """Find a first schedule, and return what it moves. Raises `NoRoom`.

        With `every_way`, it is the best of four evictors, unless the graph is very long.
        """
        self.least_room()
        evictor = partial(Evictor, self.uses, self.aliases, self.layout)
        moved = self.offer(evictor().run())
        if every_way and moved and len(self.uses.uses) <= _MOST_USES_EVERY_WAY:
            for outwards, sparing in ((False, True), (True, False), (True, True)):
                moved = min(moved, self.offer(evictor(outwards=outwards, sparing=sparing).run()))
        return moved

    def estimate(self) -> int:
        """About what the best schedule in this order moves. Raises `NoRoom`."""
        self.least_room()
        return Relaxation(self._candidates).greedy().cost

    def improve(self, budget: Budget, rival: float = math.inf) -> None:
        """Go on until the bound meets the best or a `rival`, or nothing is left to try."""
        self._rival, work, turn = rival, _FIRST_WORK + self.pass_work, 0
        small = len(self.uses.uses) <= _MOST_USES_JOINT
        while not self._over(budget):
            choice, packing = self._choose(budget.share(0.6).limited(_GROWTH * work)), None
            if self._is_cheaper(choice) and not budget.interrupted:
                # With no time at all, the solvers would only stack the buffers.
                effort = budget.share(0.7).limited(work).at_least(self.pass_work / 3000)
                packing = self._realise(choice.reloaded, turn, effort)
            if not turn:  # The first packing gains so much that it may run to the deadline.
                budget = budget.leaving(_SECONDS_PER_USE * len(self.uses.uses))
            if choice.cost == choice.bound or self._is_cheaper(choice):
                if small and not self._over(budget) and self._solve_jointly(budget.limited(work)):
                    return
                if packing is not None:
                    self._mend(choice, turn, budget.limited(work))
                    self._cut_off(choice, packing, turn, budget.limited(work))
                elif not small:
                    return
            work, turn = work * _GROWTH, turn + 1

    def _choose(self, budget: Budget) -> SpillChoice:
        """Raise the bound by the relaxation, and choose the gaps to spill."""
        bounding, choosing = self._relaxations
        choice = bounding.best(budget.share(1 if bounding is choosing else 0.5), self._options.seed)
        self._raise_bound(choice.bound)
        return choice if bounding is choosing else choosing.best(budget, self._options.seed)

    def _is_cheaper(self, choice: SpillChoice) -> bool:
        return self.moved is None or self.uses.moved(choice.reloaded) < self.moved

    def _over(self, budget: Budget) -> bool:
        return budget.spent or self.settled or self.bound >= self._rival

    def _cut_off(self, choice: SpillChoice, packing: PackedUses, turn: int, budget: Budget) -> None:
        """Choose again with less room at the steps that overflowed, until a choice fits."""
        gaps, is_easy = self._candidates, choice.cost == choice.bound
        while packing.overflow.any() and not self._over(budget):
            filled = gaps.room + gaps.excess(gaps.ending_at(choice.reloaded))
            less = np.maximum(filled - (packing.overflow + 1) // 2, 0)
            tight = (packing.overflow > 0) & (gaps.room - filled <= packing.overflow.max())
            gaps = replace(gaps, room=np.where(tight, less, gaps.room))
            if is_easy:
                choice = Relaxation(gaps).best(budget.share(0.3), self._options.seed)
            else:
                choice = Relaxation(gaps).greedy(choice.reloaded)
            if not self._is_cheaper(choice):
                return
            packing = self._realise(choice.reloaded, turn, budget)

    def _mend(self, choice: SpillChoice, turn: int, budget: Budget) -> None:
        """Give the joint model the steps around each short gap that only the addresses spill."""
        from memplan.scheduling.joint import JointModel

        assert self.best is not None
        uses, chance = self.uses, random.Random(self._options.seed + turn)
        extra = sorted(self.best.reloaded - choice.reloaded, key=lambda use: -uses.load_bytes(use))
        failures = 0
        for use in extra:
            first = min(uses.uses[uses.gaps[gap].before].time for gap in uses.gaps_before(use))
            last = uses.uses[use].time
            spare = _WINDOW * (turn + 2) // 2 - (last - first)
            if self._over(budget) or failures == _MOST_FAILURES:
                return
            if spare > 0 and use in self.best.reloaded:
                first = max(0, first - (before := chance.randint(0, spare)))
                steps = range(first, min(len(uses.order), last + spare - before + 1))
                budget.charge(self.pass_work / 5)
                model = JointModel(uses, self.aliases, steps, self.best)
                effort = budget.limited(_WINDOW_WORK * (turn + 1))
                found, moved = model.solve(effort, self._options.seed).residency, self.moved
                failures = 0 if found and self.offer(found) != moved else failures + 1

    def layout(self, time: int) -> Sequence[int]:
        """Addresses at which a step's uses fit into an empty scratchpad. Raises `NoRoom`."""
        numbers, uses = self.uses.at(time), self.uses.uses
        for taken in ((), self.aliases.taken.get(time, ())):
            if (address := stack(self.uses, time, taken)) is not None:
                return address
        shares = self.aliases.shares.get(time, ())
        looks = (
            *((use.size, use.modulus, use.residue) for use in uses[numbers.start : numbers.stop]),
            *((each.output - numbers[0], each.input - numbers[0], *each[2:]) for each in shares),
        )
        if looks not in self._layouts:
            self._layouts[looks] = self._tight_layout(time)
        return self._layouts[looks]

    def _tight_layout(self, time: int) -> Sequence[int]:
        from memplan.scheduling.joint import JointModel

        model, numbers = (
            JointModel(self.uses, self.aliases, range(time, time + 1)),
            self.uses.at(time),
        )
        effort = Budget(_LAYOUT_SECONDS, _LAYOUT_WORK)
        found, _, proved = model.solve(effort, self._options.seed)
        if effort.interrupted:
            raise KeyboardInterrupt
        if found is not None:
            return found.address[numbers.start : numbers.stop]
        own = self.uses.uses[numbers.start : numbers.stop]
        if proved and self.aliases.inputs_may_nest(time):
            reason = "fits only if its inputs share a part, and no such schedule was found"
            raise NoRoom(f"{self._step(time)} {reason}", proved=False)
        if proved and time not in self.aliases.incomplete and not any(use.residue for use in own):
            raise NoRoom(f"the tensors of {self._step(time)} alone do not fit", proved=True)
        raise NoRoom(f"no way was found to fit the tensors of {self._step(time)}", proved=False)

    @cached_property
    def _relaxed(self) -> SpillGaps:
        return SpillGaps.of(self.uses, self.least_room(), self.aliases.weightless)

    @cached_property
    def _relaxation_is_real(self) -> bool:
        """Whether each choice of the relaxation can be carried out, if it can be packed."""
        same_room = np.array_equal(self._relaxed.room, self.aliases.room - self.aliases.needs)
        return same_room and self.uses.whole_views and not self.aliases.weightless

    @cached_property
    def _candidates(self) -> SpillGaps:
        if self._relaxation_is_real:
            return self._relaxed
        room = np.maximum(self.aliases.room - self.aliases.needs, 0)
        return SpillGaps.of(self.uses, room, {}, whole=True)

    @cached_property
    def _relaxations(self) -> tuple[Relaxation, Relaxation]:
        """The one that gives the bound, and the one whose choices can be carried out."""
        bounding = Relaxation(self._relaxed)
        return bounding, bounding if self._relaxation_is_real else Relaxation(self._candidates)

    def _realise(self, reloaded: Collection[int], turn: int, budget: Budget) -> PackedUses:
        """Pack a choice, and have the evictor mend whatever does not fit."""
        shares = self._shares_for(reloaded, every=turn % 2 == 0)
        reloaded = frozenset(reloaded).union(*map(self.aliases.displaces, shares))
        options = replace(self._options, seed=self._options.seed + turn)
        budget.charge(self.pass_work)
        packing = pack(self.uses, reloaded, shares, options, budget)
        found = Residency(packing.address, reloaded)
        if packing.overflow.any() or not packing.plain:
            budget.charge(self.pass_work)
            found = GuidedEvictor(self.uses, self.aliases, self.layout, found).run()
        moved, most = self.offer(found), packing.overflow.max(initial=0)
        logger.debug("a packing overflows by %d bytes, and moves %d once mended", most, moved)
        return packing

    def _shares_for(self, reloaded: Collection[int], *, every: bool) -> list[Share]:
        """The shares that the choice needs. With `every`, also all that are plainly in place."""
        gaps, uses = self._candidates, self.uses.uses
        excess = gaps.excess(gaps.ending_at(reloaded)) if self.aliases.taken else ()
        return [
            share
            for time, shares in self.aliases.taken.items()
            for needed in [excess[time] + sum(share.saved for share in shares) > 0]
            for share in shares
            if needed
            or (every and share.overwrites and uses[share.output].size == uses[share.input].size)
        ]

    def _solve_jointly(self, budget: Budget) -> bool:
        """Try the joint model on all the steps. True if it has nothing more to give."""
        from memplan.scheduling.joint import JointModel

        uses, aliases = self.uses, self.aliases
        model = JointModel(uses, aliases, range(len(uses.order)), self.best)
        found, bound, proved = model.solve(budget, self._options.seed)
        if found is not None:
            self.offer(found)
        if uses.whole_views and not aliases.incomplete and not aliases.weightless:
            self._raise_bound(bound)
        return proved

    def offer(self, residency: Residency) -> int:
        """Keep a residency if it is the best so far, and return what it moves."""
        moved = self.uses.moved(residency.reloaded)
        if self.moved is None or moved < self.moved:
            self.best, self.moved = residency, moved
            self.on_change(self)
        return moved

    def _raise_bound(self, bound: int) -> None:
        if bound > self.bound:
            self.bound = bound
            self.on_change(self)

    def _step(self, time: int) -> str:
        return f"step {self.uses.workload.flow.step_ids[self.uses.order[time]]!r}"
