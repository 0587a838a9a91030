"""Tensors at fixed distances from each other, searchable by time and by address."""

from __future__ import annotations

from bisect import bisect_left, bisect_right, insort

from memplan.graph.demands import Demands
from memplan.graph.lifetimes import Lifetimes

_FEW = 32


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
        if end - begin > _FEW:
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
