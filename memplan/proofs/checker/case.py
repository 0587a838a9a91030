"""One case of a proof: what is known of a plan that would contradict the claim."""

from __future__ import annotations

from collections.abc import Iterable, Sequence
from math import gcd, lcm
from typing import NamedTuple

from memplan.proofs.certificate import Least
from memplan.proofs.checker.inputs import AliasChoice, ByteRange, Input, Unused
from memplan.proofs.checker.weights import AddressWeights

UNBOUNDED = 2**64  # no plan has an address this high
_PASSES = 64  # around a cycle of orders, offsets could go on rising for very long


class TiedBuffers(NamedTuple):
    """Buffers at fixed distances from one of them, the anchor, and what they ask of its place."""

    banks: frozenset[int]
    modulus: int  # the anchor's offset is `residue` more than a multiple of this
    residue: int
    extent: int  # from the anchor's start to the group's highest end


class Case:
    """Each method that adds a fact sets `impossible` if the facts then contradict each other."""

    def __init__(self, source: Input, least: Least | None) -> None:
        self.source, self.least = source, least
        self.impossible = False
        self.floors = [0] * len(source.banks)  # each bank's peak lies from its floor to its ceiling
        self.ceilings = [UNBOUNDED if b.capacity is None else b.capacity for b in source.banks]
        self.groups: dict[str, TiedBuffers] = {}  # by anchor, for the buffers that have been named
        self.low: dict[str, int] = {}  # each anchor's offset lies from its low to its high
        self.high: dict[str, int] = {}
        self.joined: dict[str, tuple[str, int]] = {}  # a former anchor's place in its new group
        self.orders: list[tuple[str, str, int]] = []  # (a, b, n): b starts n or more above a
        self.unused: Unused = frozenset()
        self.bound_peak(0, 0, UNBOUNDED)

    def copy(self) -> Case:
        self.source.spend(len(self.groups) + len(self.joined) + len(self.orders))
        twin = object.__new__(Case)
        vars(twin).update(vars(self))
        twin.floors, twin.ceilings, twin.orders = self.floors[:], self.ceilings[:], self.orders[:]
        twin.groups, twin.joined = self.groups.copy(), self.joined.copy()
        twin.low, twin.high = self.low.copy(), self.high.copy()
        return twin

    def locate(self, name: str) -> tuple[str, int]:
        """Return the buffer's anchor, and how far after the anchor it starts."""
        if name in self.groups:
            return name, 0
        anchor, shift = self.source.root(name)
        while anchor in self.joined:
            self.source.spend(1)
            anchor, further = self.joined[anchor]
            shift += further
        if anchor not in self.groups:
            self.groups[anchor] = TiedBuffers(frozenset(range(len(self.floors))), 1, 0, 0)
            self.low[anchor], self.high[anchor] = 0, UNBOUNDED
            for member in (anchor, *self.source.views(anchor)):
                size, alignment, banks, pin, _ = self.source.buffer(member)
                low, high = (0, UNBOUNDED) if pin is None else (pin, pin)
                own = TiedBuffers(banks, alignment, 0, size)
                self._add(anchor, self.source.root(member)[1], own, low, high)
        return anchor, shift

    def banks_of(self, name: str) -> frozenset[int]:
        return self.groups[self.locate(name)[0]].banks

    def keep_to(self, name: str, banks: frozenset[int]) -> None:
        self._add(self.locate(name)[0], 0, TiedBuffers(banks, 1, 0, 0), 0, UNBOUNDED)

    def join(self, name: str, other: str, distance: int) -> None:
        """`other` is in the same bank as `name`, and starts exactly `distance` after it."""
        (anchor, shift), (moved, moved_shift) = self.locate(name), self.locate(other)
        distance += shift - moved_shift
        if anchor == moved:
            self.impossible |= distance != 0
            return
        self.joined[moved] = anchor, distance
        group = self.groups.pop(moved)
        self._add(anchor, distance, group, self.low.pop(moved), self.high.pop(moved))
        orders, self.orders = self.orders, []
        for order in orders:
            self.order(*order)

    def order(self, name: str, other: str, distance: int) -> None:
        """`other` starts `distance` or more after `name`."""
        (lower, shift), (upper, upper_shift) = self.locate(name), self.locate(other)
        distance += shift - upper_shift
        if lower == upper:
            self.impossible |= distance > 0
        else:
            self.orders.append((lower, upper, distance))

    def use(self, link: AliasChoice) -> None:
        kind, output, source, _ = link
        if kind == "overlaps":
            self.keep_to(output, self.banks_of(source))
            self.keep_to(source, self.banks_of(output))
            self.order(output, source, link.shift)
        else:
            self.join(output, source, link.shift)
        if link.overwrites:  # an output is written over one window at most
            self.unused |= {
                other
                for other in self.source.links[output]
                if other.overwrites
                and not self.source.may_coincide(source, other.input, self.unused)
            }

    def bound_offset(self, anchor: str, low: int, high: int) -> None:
        _, modulus, residue, _ = self.groups[anchor]
        if low > self.low[anchor]:
            self.low[anchor] = low + (residue - low) % modulus
        if high < self.high[anchor]:
            self.high[anchor] = high - (high - residue) % modulus
        self.impossible |= self.low[anchor] > self.high[anchor]

    def bound_peak(self, bank: int, floor: int, ceiling: int) -> None:
        """Bound one peak, and then all of them by the wish to be better than the claim."""
        floors, ceilings = self.floors, self.ceilings
        floors[bank], ceilings[bank] = max(floors[bank], floor), min(ceilings[bank], ceiling)
        if self.least is not None and self.least["objective"] == "spill":
            for index, peak in zip(range(len(floors))[::-1], self.least["value"], strict=True):
                ceilings[index] = min(ceilings[index], peak if index else peak - 1)
                if floors[index] < peak:
                    break  # this bank may be the better one, and then the earlier ones are free
        if (spare := self._spare_weight()) is not None:
            for index, each in enumerate(self.source.banks):
                ceilings[index] = min(ceilings[index], floors[index] + spare // each.weight)
        self.impossible |= any(low > high for low, high in zip(floors, ceilings, strict=True))
        self.source.spend(len(self.groups) * len(floors))
        for anchor, (banks, _, _, extent) in self.groups.items():
            self.bound_offset(anchor, 0, max([-1, *(ceilings[bank] for bank in banks)]) - extent)

    def settle(self) -> bool:
        """Push offsets along the orders. Return False if they are still moving at the end."""
        low, high = self.low, self.high
        for _ in range(_PASSES):
            self.source.spend(len(self.orders))
            moved = False
            for lower, upper, distance in self.orders:
                if low[lower] + distance > low[upper]:
                    self.bound_offset(upper, low[lower] + distance, UNBOUNDED)
                    moved = True
                if high[upper] - distance < high[lower]:
                    self.bound_offset(lower, 0, high[upper] - distance)
                    moved = True
            if self.impossible or not moved:
                return True
        return False

    def span(self, window: ByteRange) -> tuple[int, int, int]:
        """Return the window's lowest start, its highest end, and the stride by which it moves."""
        anchor, shift = self.locate(window.buffer)
        low, high = self.low[anchor] + shift, self.high[anchor] + shift
        return low + window.start, high + window.end, self.groups[anchor].modulus

    def need_and_room(
        self, windows: Sequence[ByteRange], weighing: AddressWeights | None = None
    ) -> tuple[int, int]:
        """Return the bytes, or the weight, that windows which are apart need and can have."""
        starts, ends, moduli = zip(*map(self.span, windows), strict=True)
        banks = frozenset[int]().union(*(self.banks_of(window.buffer) for window in windows))
        bottom, top, sizes = min(starts), max(ends), [end - start for _, start, end in windows]
        if weighing is not None:
            need = sum(map(weighing.least, starts, sizes, moduli))
            return need, len(banks) * (weighing.below(top) - weighing.below(bottom))
        # All start a multiple of `unit` apart, so all but the highest in each bank are padded.
        unit = gcd(*moduli, *(start - bottom for start in starts))
        padding = sorted((-size % unit for size in sizes), reverse=True)[len(banks) :]
        room = sum(max(0, min(self.ceilings[bank], top) - bottom) for bank in banks)
        return sum(sizes) + sum(padding), min(room, self.most_bytes(banks))

    def most_bytes(self, banks: Iterable[int]) -> int:
        """The most that the peaks of these banks can add up to."""
        total, spare = 0, self._spare_weight()
        for weight, bank in sorted((self.source.banks[bank].weight, bank) for bank in banks):
            more = self.ceilings[bank] - self.floors[bank]
            if spare is not None:
                more = min(more, spare // weight)
                spare -= more * weight
            total += self.floors[bank] + more
        return total

    def _spare_weight(self) -> int | None:
        """For the objective `total`: how much a plan can add to the floors and still be better."""
        if self.least is None or self.least["objective"] != "total":
            return None
        pairs = zip(self.source.banks, self.floors, strict=True)
        return self.least["value"][0] - 1 - sum(bank.weight * floor for bank, floor in pairs)

    def _add(self, anchor: str, shift: int, other: TiedBuffers, low: int, high: int) -> None:
        """Put `other`, whose offset is from `low` to `high`, `shift` bytes after the anchor."""
        self.source.spend(len(self.floors))
        own, all_banks = self.groups[anchor], self.source.banks
        banks = frozenset(k for k in own.banks & other.banks if shift % all_banks[k].alignment == 0)
        shared = gcd(*(all_banks[bank].alignment for bank in banks)) or 1
        modulus, residue = own.modulus, own.residue
        for step, rest in ((other.modulus, other.residue - shift), (shared, 0)):
            common = gcd(modulus, step)  # the Chinese remainder theorem
            if (rest - residue) % common:
                banks = frozenset()  # no offset suits both
            residue += modulus * (
                (rest - residue) // common * pow(modulus // common, -1, step // common)
            )
            modulus = lcm(modulus, step)
            residue %= modulus
        extent = max(own.extent, shift + other.extent)
        self.groups[anchor] = TiedBuffers(banks, modulus, residue, extent)
        ceiling = max((self.ceilings[bank] for bank in banks), default=-1)
        low = max(self.low[anchor], low - shift)
        high = min(self.high[anchor], high - shift, ceiling - extent)
        self.low[anchor], self.high[anchor] = low - 1, high + 1  # so that both are aligned anew
        self.bound_offset(anchor, low, high)
