"""Tensors at fixed distances from each other, and what they ask, together, of their place."""

from __future__ import annotations

import math
from bisect import bisect_left, bisect_right, insort
from collections.abc import Sequence
from dataclasses import dataclass
from typing import NamedTuple

from memplan.core.limits import MAX_ALIGNMENT, MAX_SIZE
from memplan.core.problem import NONE, Bank
from memplan.graph.lifetimes import Lifetimes


@dataclass
class Disagreement(Exception):
    """No place suits all the tensors. It is not `certain` if only a limit of memplan's says so."""

    code: str
    reason: str
    certain: bool = True


class Demands(NamedTuple):
    """What a group asks of its lowest offset, which must be `residue` modulo `modulus`."""

    size: int
    modulus: int
    banks: int  # a bit for each bank
    pin: int
    residue: int = 0
    spacing: int = 0  # divides every distance between two of the tensors

    def join(self, other: Demands, shift: int, banks: Sequence[Bank]) -> Demands:
        """Combine two demands, where `other` starts `shift` bytes higher, or else raise."""
        if shift < 0:
            return other.join(self, -shift, banks)
        solved = _solve(self.residue, self.modulus, other.residue - shift, other.modulus)
        if solved is None:
            raise Disagreement(
                "Alignment",
                f"alignments of {self.modulus} and {other.modulus} cannot both hold "
                f"{shift} bytes apart",
            )
        residue, modulus = solved
        size = max(self.size, shift + other.size)
        if modulus > MAX_ALIGNMENT or size + residue > MAX_SIZE:
            reason = "together they need an alignment or a size past memplan's limits"
            raise Disagreement("Alignment", reason, certain=False)
        if not self.banks & other.banks:
            mine, theirs = _names(self.banks, banks), _names(other.banks, banks)
            raise Disagreement("AllowedBanks", f"one must be in {mine}, the other in {theirs}")
        spacing = math.gcd(self.spacing, other.spacing, shift)
        pin = self._pin_with(other, shift)
        joined = Demands(size, modulus, self.banks & other.banks, pin, residue, spacing)
        return joined._narrowed(banks)

    def padding(self, banks: Sequence[Bank]) -> tuple[int, bool]:
        """The bytes to put in front, so that a multiple of `modulus` is a right place.

        The flag is false if one of the banks, by itself, would do with less.
        """
        if self.pin != NONE or not self.residue:
            return 0, True
        alignments = [bank.alignment for bit, bank in enumerate(banks) if self.banks >> bit & 1]
        each = [_solve(self.residue, self.modulus, 0, alignment) for alignment in alignments]
        for_all = _solve(self.residue, self.modulus, 0, math.lcm(*alignments))
        assert for_all is not None  # congruences that agree in pairs agree together
        return for_all[0], all(one is not None and one[0] == for_all[0] for one in each)

    def _pin_with(self, other: Demands, shift: int) -> int:
        if other.pin == NONE:
            return self.pin
        if self.pin not in (NONE, other.pin - shift):
            raise Disagreement(
                "FixedOffset",
                f"the pins {self.pin} and {other.pin} are not {shift} bytes apart",
            )
        if other.pin < shift:
            reason = f"the pin {other.pin} leaves no room for the {shift} bytes below it"
            raise Disagreement("FixedOffset", reason)
        return other.pin - shift

    def _narrowed(self, banks: Sequence[Bank]) -> Demands:
        if self.pin != NONE and self.pin % self.modulus != self.residue:
            reason = f"a pin puts them at {self.pin}, against an alignment of {self.modulus}"
            raise Disagreement("FixedOffset", reason)
        suitable, fault = 0, None
        for bit, bank in enumerate(banks):
            if not self.banks >> bit & 1:
                continue
            if self.spacing % bank.alignment or self.residue % math.gcd(
                self.modulus, bank.alignment
            ):
                reason = f"bank {bank.id!r} takes only multiples of {bank.alignment}"
                fault = Disagreement("Alignment", reason)
            elif self.pin != NONE and self.pin + self.size > _room(bank):
                reason = f"a pin makes them end at {self.pin + self.size}, outside bank {bank.id!r}"
                fault = Disagreement("FixedOffset", reason)
            else:
                suitable |= 1 << bit
        if fault is not None and not suitable:
            raise fault
        return self if suitable == self.banks else self._replace(banks=suitable)


def _solve(one: int, modulus: int, other: int, other_modulus: int) -> tuple[int, int] | None:
    """The residue and modulus that meet two congruences, by the Chinese remainder theorem."""
    common = math.gcd(modulus, other_modulus)
    if (other - one) % common:
        return None
    step = other_modulus // common
    times = (other - one) // common * pow(modulus // common, -1, step) % step
    return one + modulus * times, modulus * step


def _room(bank: Bank) -> float:
    return math.inf if bank.capacity is None else bank.capacity


def _names(mask: int, banks: Sequence[Bank]) -> str:
    return " or ".join(repr(bank.id) for bit, bank in enumerate(banks) if mask >> bit & 1)


FEW_MEMBERS = 32  # set by hand; among more, `near` also looks members up by their addresses


class Group:
    """Tensors that move as one. All groups share `address`, each counting from its own origin."""

    def __init__(self, tensor: int, demands: Demands, life: Lifetimes, address: list[int]) -> None:
        self.members = [tensor]  # by their last step
        self.low = 0  # the least of their addresses
        self.demands = demands
        self.tidy = True  # just one tensor, its views, and parts that keep to their windows
        self.chain = True  # each member is in place of the one before
        self._life = life
        self._address = address
        self._longest = life.last[tensor] - life.born[tensor]
        self._by_width: dict[int, list[int]] | None = None  # by address; made when first needed

    def absorb(self, other: Group, move: int, demands: Demands) -> None:
        for member in other.members:
            self._address[member] += move
            insort(self.members, member, key=self._life.last.__getitem__)
            if self._by_width is not None:
                self._index(self._by_width, member)
        self.low = min(self.low, other.low + move)
        self._longest = max(self._longest, other._longest)
        self.demands, self.tidy, self.chain = demands, False, False

    def add_on(self, member: int, tensor: int) -> None:
        """Add a tensor that starts where a member does, and asks nothing more of its place."""
        self._address[tensor] = self._address[member]
        insort(self.members, tensor, key=self._life.last.__getitem__)
        self._longest = max(self._longest, self._life.last[tensor] - self._life.born[tensor])
        if self._by_width is not None:
            self._index(self._by_width, tensor)

    def near(self, tensor: int, bottom: int, top: int) -> list[int]:
        """The members that hold any of these addresses while `tensor` is live, and perhaps more."""
        born, last = self._life.born, self._life.last
        begin = bisect_left(self.members, born[tensor], key=last.__getitem__)
        end = bisect_right(self.members, last[tensor] + self._longest, key=last.__getitem__)
        if end - begin > FEW_MEMBERS:
            if self._by_width is None:
                self._by_width = {}
                for member in self.members:
                    self._index(self._by_width, member)
            at = self._address.__getitem__
            spans = [
                (row, bisect_right(row, bottom - width, key=at), bisect_left(row, top, key=at))
                for width, row in self._by_width.items()
            ]
            if sum(past - first for _, first, past in spans) < end - begin:
                return [member for row, first, past in spans for member in row[first:past]]
        return self.members[begin:end]

    def _index(self, by_width: dict[int, list[int]], member: int) -> None:
        width = 1 << self._life.flow.size[member].bit_length()
        insort(by_width.setdefault(width, []), member, key=self._address.__getitem__)
