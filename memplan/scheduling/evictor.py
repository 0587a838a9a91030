"""Walking through the steps with real addresses, and evicting whenever a tensor finds no room."""

from __future__ import annotations

import heapq
from bisect import bisect_left, bisect_right, insort
from collections.abc import Callable, Iterator, Sequence

from memplan.core.problem import NONE
from memplan.scheduling.aliases import Aliases
from memplan.scheduling.uses import Residency, Use, Uses

StepLayout = Callable[[int], Sequence[int]]
"""Gives, for a time, addresses at which that step's uses fit into an empty scratchpad."""

_MOST_SPARED = 200  # bounds the work of a placement; more saves under 0.1% in training steps
_BLOCKS_SEARCHED = 150  # on each side of an address; more found nothing cheaper in training steps


class Blocks:
    """The taken ranges of a memory, each with its owner's number, and the holes between them."""

    def __init__(self, capacity: int) -> None:
        self.starts = [-1, capacity]  # two blocks stand for the walls
        self.end = {-1: 0, capacity: capacity + 1}
        self.owner: dict[int, int] = {}
        self.holes = [(capacity, 0)]  # as size and start, the smallest first

    def take(self, start: int, end: int, owner: int) -> None:
        at = bisect_left(self.starts, start)
        low, high, holes = self.end[self.starts[at - 1]], self.starts[at], self.holes
        del holes[bisect_left(holes, (high - low, low))]
        if low < start:
            insort(holes, (start - low, low))
        if end < high:
            insort(holes, (high - end, end))
        self.starts.insert(at, start)
        self.end[start], self.owner[start] = end, owner

    def free(self, start: int) -> None:
        at, end, holes = bisect_left(self.starts, start), self.end.pop(start), self.holes
        del self.starts[at], self.owner[start]
        low, high = self.end[self.starts[at - 1]], self.starts[at]
        if low < start:
            del holes[bisect_left(holes, (start - low, low))]
        if end < high:
            del holes[bisect_left(holes, (high - end, end))]
        insort(holes, (high - low, low))

    def within(self, start: int, end: int) -> list[int]:
        """The starts of the blocks that have a byte in this range."""
        first = bisect_right(self.starts, start) - 1
        first += self.end[self.starts[first]] <= start
        return self.starts[first : bisect_left(self.starts, end, first)]


class Evictor:
    """Takes the smallest hole that fits, and makes one by evicting what is next used furthest off.

    With `outwards`, it takes the end of a hole that is nearer to an end of the scratchpad. With
    `sparing`, a victim stays after all unless it lies in the place that is taken.
    A block belongs to a gap, by its number, or to a use of the running step, by its complement.
    """

    def __init__(
        self,
        uses: Uses,
        aliases: Aliases,
        layout: StepLayout,
        *,
        outwards: bool = False,
        sparing: bool = False,
    ) -> None:
        self.uses, self._aliases, self._layout = uses, aliases, layout
        self._outwards, self._sparing = outwards, sparing
        self.blocks = Blocks(uses.workload.capacity)
        self.reloaded: set[int] = set()
        self._address = [NONE] * len(uses.uses)
        self._present: dict[int, int] = {}  # the address of each gap that is in the scratchpad
        self._victims: list[tuple[int, int]] = []  # a heap, which keeps gaps that have gone
        self._held: list[int] = []  # the blocks of the running step
        self._shared: set[int] = set()  # its inputs that an output lies on

    def run(self) -> Residency:
        uses = self.uses
        for time in range(len(uses.order)):
            missing = [use for use in uses.at(time) if not self._resume(use)]
            if len(missing) > 1:
                missing.sort(key=lambda use: (not uses.uses[use].loads, -uses.uses[use].size))
            if not all(map(self._place, missing)):
                self._start_afresh(time)
            self._finish(time)
        return Residency(self._address, frozenset(self.reloaded))

    def urgency(self, gap: int) -> int:
        """The gap for which this is least is evicted first."""
        return -self.uses.gaps[gap].after

    def hole(self, use: Use) -> int | None:
        holes = self.blocks.holes
        for index in range(bisect_left(holes, (use.size, 0)), len(holes)):
            size, start = holes[index]
            if (padding := (use.residue - start) % use.modulus) + use.size <= size:
                spare = size - padding - use.size
                high = self._outwards and 2 * start + size > self.uses.workload.capacity
                return start + padding + high * (spare - spare % use.modulus)
        return None

    def room_for(self, index: int) -> int | None:
        """Find an address that no other use of the step needs."""
        for address in self.shared_addresses(index):
            return address
        use, gaps = self.uses.uses[index], self.uses.gaps
        lifted: list[tuple[int, int]] = []
        while (hole := self.hole(use)) is None and self._victims:
            if (gap := heapq.heappop(self._victims)[1]) not in self._present:
                continue
            if self._sparing and len(lifted) < _MOST_SPARED:
                lifted.append((gap, start := self._present.pop(gap)))
                self.blocks.free(start)
            else:
                self._evict(gaps[gap].after)
        for gap, start in lifted:  # the claim evicts those that are in its way
            if gaps[gap].after not in self.reloaded:
                self._present[gap] = start
                self.blocks.take(start, start + gaps[gap].size, gap)
                heapq.heappush(self._victims, (self.urgency(gap), gap))
        return hole

    def shared_addresses(self, index: int) -> Iterator[int]:
        """The addresses at which an output may lie on an input, at no cost."""
        use = self.uses.uses[index]
        for share in self._aliases.shares.get(use.time, ()):
            if share.output == index and not self._aliases.displaces(share):
                address = self._address[share.input] + share.shift
                address -= (address - use.residue) % use.modulus
                if self.allows(index, address):
                    yield address

    def allows(self, index: int, address: int) -> bool:
        """Whether the use may lie here, if any gaps in its way are evicted."""
        use, blocks = self.uses.uses[index], self.blocks
        if not 0 <= address <= self.uses.workload.capacity - use.size:
            return False
        owners = map(blocks.owner.__getitem__, blocks.within(address, address + use.size))
        if not (under := {~owner for owner in owners if owner < 0}):
            return True
        shares = [
            share
            for share in self._aliases.shares.get(use.time, ())
            if share.output == index
            and share.allows(address - self._address[share.input])
            and not (share.overwrites and len(under) > 1)
        ]
        return under <= {share.input for share in shares} - self._shared

    def _resume(self, index: int) -> bool:
        """Take the use over from its gaps, if they are all there and lie as it needs them."""
        gaps, use = self.uses.gaps_before(index), self.uses.uses[index]
        if not gaps or index in self.reloaded:
            return False
        address = self._present[gaps[0]]
        if address % use.modulus != use.residue or (
            len(gaps) > 1
            and any(self._present[at] - self.uses.gaps[at].low != address - use.low for at in gaps)
        ):
            self._evict(index)
            return False
        self._address[index] = address
        for gap in gaps:
            self._held.append(start := self._present.pop(gap))
            self.blocks.owner[start] = ~index
        return True

    def _place(self, index: int) -> bool:
        if (address := self.room_for(index)) is not None:
            self._claim(index, address)
        return address is not None

    def _claim(self, index: int, address: int) -> None:
        blocks, end = self.blocks, address + self.uses.uses[index].size
        self._address[index] = address
        for start in blocks.within(address, end):
            if (owner := blocks.owner.get(start)) is not None and owner >= 0:
                self._evict(self.uses.gaps[owner].after)
            elif owner is not None:
                self._shared.add(~owner)
                if address < start:
                    self._hold(address, start, index)
                address = blocks.end[start]
        if address < end:
            self._hold(address, end, index)

    def _hold(self, start: int, end: int, use: int) -> None:
        self.blocks.take(start, end, ~use)
        self._held.append(start)

    def _evict(self, use: int) -> None:
        self.reloaded.add(use)
        for gap in self.uses.gaps_before(use):
            if gap in self._present:
                self.blocks.free(self._present.pop(gap))

    def _start_afresh(self, time: int) -> None:
        """The step's own tensors are in each other's way, so load them again where they fit."""
        while self._held:
            self.blocks.free(self._held.pop())
        self._shared.clear()
        placed = zip(self.uses.at(time), self._layout(time), strict=True)
        for use, address in sorted(placed, key=lambda each: not self.uses.uses[each[0]].loads):
            if self.uses.gaps_before(use) and address != self._address[use]:
                self.reloaded.add(use)
            self._claim(use, address)

    def _finish(self, time: int) -> None:
        """Hand the step's blocks to the gaps that follow, and free the rest."""
        uses, blocks, new = self.uses, self.blocks, []
        for share in self._aliases.shares.get(time, ()) if self._shared else ():
            if share.input in self._shared:
                for later in self._aliases.displaces(share):
                    self._evict(later)
        self._shared.clear()
        for use in uses.at(time):
            for index in uses.gaps_after[use]:
                if (gap := uses.gaps[index]).after not in self.reloaded:
                    start = self._present[index] = self._address[use] + gap.low - uses.uses[use].low
                    heapq.heappush(self._victims, (self.urgency(index), index))
                    if blocks.end.get(start) == start + gap.size:
                        blocks.owner[start] = index
                    else:
                        new.append((start, start + gap.size, index))
        while self._held:
            if blocks.owner[start := self._held.pop()] < 0:
                blocks.free(start)
        for block in new:
            blocks.take(*block)


class GuidedEvictor(Evictor):
    """Follows a packing as far as that is legal, and elsewhere evicts as few bytes as it can."""

    def __init__(self, uses: Uses, aliases: Aliases, layout: StepLayout, guide: Residency) -> None:
        super().__init__(uses, aliases, layout)
        self.reloaded, self._wanted = set(guide.reloaded), guide.address

    def room_for(self, index: int) -> int | None:
        if self.allows(index, self._wanted[index]):
            return self._wanted[index]
        for shared in self.shared_addresses(index):
            return shared
        use = self.uses.uses[index]
        if (address := self.hole(use)) is None:
            address = self._cheapest_near(use, self._wanted[index])
        return super().room_for(index) if address is None else address

    def _cheapest_near(self, use: Use, wanted: int) -> int | None:
        blocks, capacity, found = self.blocks, self.uses.workload.capacity, []
        middle = bisect_left(blocks.starts, min(wanted, capacity - use.size))
        low = max(0, middle - _BLOCKS_SEARCHED)
        for below in blocks.starts[low : middle + _BLOCKS_SEARCHED]:
            start = blocks.end[below] + (use.residue - blocks.end[below]) % use.modulus
            if start + use.size <= capacity:
                owners = [blocks.owner[each] for each in blocks.within(start, start + use.size)]
                if min(owners, default=0) >= 0:
                    gaps = map(self.uses.gaps.__getitem__, owners)
                    found.append((sum(gap.size * (1 + (gap.store != NONE)) for gap in gaps), start))
        return min(found)[1] if found else None
