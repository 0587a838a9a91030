"""The search for the fewest bytes moved, with the steps in one order."""

from __future__ import annotations

import logging
import math
from collections.abc import Callable, Collection, Sequence
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np

from memplan.core.budget import Budget
from memplan.core.options import Options
from memplan.core.problem import Ints
from memplan.scheduling.aliases import Aliases, Share
from memplan.scheduling.evictor import Evictor, GuidedEvictor
from memplan.scheduling.packing import Packing, pack
from memplan.scheduling.relaxation import Candidates, Choice, Relaxation
from memplan.scheduling.uses import Residency, Uses, Workload

logger = logging.getLogger(__name__)

_WORK_PER_USE = 0.01  # of one pass over the uses
_FIRST_WORK = 250  # for a packing; each round has `_GROWTH` times as much
_GROWTH = 3
_MOST_USES_JOINT = 400
_LAYOUT_SECONDS, _LAYOUT_WORK = 2.0, 2000  # for a tight step, even if the budget is spent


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

    def evict_furthest(self) -> int:
        """Find a first schedule, and return what it moves. Raises `NoRoom`."""
        self.least_room()
        return self._offer(Evictor(self.uses, self.aliases, self.layout).run())

    def estimate(self) -> int:
        """About what the best schedule in this order moves. Raises `NoRoom`."""
        self.least_room()
        return Relaxation(self._candidates).greedy().cost

    def prove(self, budget: Budget) -> Choice:
        """Raise the bound by the relaxation, and return its choice."""
        choice = Relaxation(self._relaxed).best(budget, self._options.seed)
        self._raise_bound(choice.bound)
        return choice

    def improve(self, budget: Budget, rival: float = math.inf) -> None:
        """Go on until the bound meets the best or a `rival`, or nothing is left to try."""

        def done() -> bool:
            return budget.spent or self.settled or self.bound >= rival

        if done():
            return
        seed, choice = self._options.seed, self.prove(budget.share(0.5))
        if not self._relaxation_is_real and not done():
            choice = Relaxation(self._candidates).best(budget.share(0.3), seed)
        work, turn = _FIRST_WORK + self.pass_work, 0
        while not done():
            packing = self._realise(choice.reloaded, turn, budget.share(0.6).limited(work))
            small = len(self.uses.uses) <= _MOST_USES_JOINT
            if small and not done() and self._solve_jointly(budget.limited(work)):
                return
            room, gaps = self._candidates.room, self._candidates
            while not done() and packing.overflow.any():
                room = np.maximum(room - packing.overflow, 0)
                cut = Relaxation(replace(gaps, room=room)).best(budget.limited(work), seed)
                if self.moved is not None and cut.cost >= self.moved:
                    break
                packing = self._realise(cut.reloaded, turn, budget.share(0.6).limited(work))
            work, turn = work * _GROWTH, turn + 1

    def layout(self, time: int) -> Sequence[int]:
        """Addresses at which a step's uses fit into an empty scratchpad. Raises `NoRoom`."""
        numbers, uses = self.uses.at(time), self.uses.uses
        address, top = {}, 0
        for use in sorted(numbers, key=lambda use: (-uses[use].modulus, -uses[use].size)):
            address[use] = top + (uses[use].residue - top) % uses[use].modulus
            top = address[use] + uses[use].size
        if top <= self.uses.workload.capacity:
            return [address[use] for use in numbers]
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
        found, _, proved = model.solve(Budget(_LAYOUT_SECONDS, _LAYOUT_WORK), self._options.seed)
        if found is not None:
            return found.address[numbers.start : numbers.stop]
        own = self.uses.uses[numbers.start : numbers.stop]
        proved &= time not in self.aliases.incomplete and not any(
            use.residue or self.aliases.weightless.get(use.root, time) < time for use in own
        )
        if proved:
            raise NoRoom(f"the tensors of {self._step(time)} alone do not fit, once aligned", True)
        raise NoRoom(f"no way was found to fit the tensors of {self._step(time)}", proved=False)

    @cached_property
    def _relaxed(self) -> Candidates:
        return Candidates.of(self.uses, self.least_room(), self.aliases.weightless)

    @cached_property
    def _relaxation_is_real(self) -> bool:
        """Whether each choice of the relaxation can be carried out, if it can be packed."""
        same_room = np.array_equal(self._relaxed.room, self.aliases.room - self.aliases.needs)
        return same_room and self.uses.whole_views and not self.aliases.weightless

    @cached_property
    def _candidates(self) -> Candidates:
        if self._relaxation_is_real:
            return self._relaxed
        room = np.maximum(self.aliases.room - self.aliases.needs, 0)
        return Candidates.of(self.uses, room, {}, whole=True)

    def _realise(self, reloaded: Collection[int], turn: int, budget: Budget) -> Packing:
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
        moved = self._offer(found)
        logger.debug(
            "a choice of %d overflows by %d at %d steps%s, and moves %d",
            self.uses.moved(reloaded),
            packing.overflow.max(initial=0),
            np.count_nonzero(packing.overflow),
            " (hopeless)" * packing.hopeless,
            moved,
        )
        return packing

    def _shares_for(self, reloaded: Collection[int], *, every: bool) -> list[Share]:
        """The shares that the choice needs. With `every`, also all that are plainly in place."""
        gaps, uses = self._candidates, self.uses.uses
        excess = gaps.excess(np.isin(gaps.use, list(reloaded))) if self.aliases.taken else ()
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
            self._offer(found)
        if uses.whole_views and not aliases.incomplete and not aliases.weightless:
            self._raise_bound(bound)
        return proved

    def _offer(self, residency: Residency) -> int:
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
