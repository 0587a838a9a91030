"""Joining tensors that share bytes into groups, where that is safe for one order of the steps."""

from __future__ import annotations

from bisect import bisect_left
from collections import defaultdict
from collections.abc import Callable, Iterable, Sequence

from memplan.core.budget import Budget
from memplan.errors import MemplanError
from memplan.graph.demands import Demands, Disagreement
from memplan.graph.flow import Flow, Link
from memplan.graph.group import Group
from memplan.graph.lifetimes import Lifetimes

_ALWAYS_TRIED = 2000  # links, even when time is up
_WORK_PER_LINK = 0.02
_WORK_PER_MEMBER = 0.0005

Address = Callable[[int], int | None]


class Aliases:
    """Views are joined from the start; `share` and `take` join more.

    An `address` means something only beside that of another tensor in the same group.
    """

    def __init__(self, lifetimes: Lifetimes) -> None:
        self.lifetimes = lifetimes
        self.flow = flow = lifetimes.flow
        self.group: dict[int, Group] = {}
        self.address = [0] * len(flow.ids)
        self.complete = True  # no link was passed over for lack of time, or for a limit
        self._sharing = False
        self._looked_at = 0
        self._overwrites: defaultdict[int, list[int]] = defaultdict(list)
        for link in flow.in_place:
            if flow.size[link.output] <= flow.size[link.input]:
                self._overwrites[link.output].append(link.input)
        self._parts: defaultdict[int, list[tuple[int, int]]] = defaultdict(list)
        for link in sorted(flow.parts, key=lambda part: -part.shift):
            if flow.size[link.input]:
                self._parts[link.output].append((-link.shift, link.input))
        for view in flow.views:
            try:
                self._merge(view.input, view.output, view.shift).tidy = True
            except Disagreement as fault:
                raise MemplanError(fault.code, self.explain(view, fault)) from None

    def share(self, tensors: Sequence[int]) -> None:
        """Give one place to tensors that are never live together."""
        self._sharing = True
        for tensor in tensors[1:]:
            try:
                self._merge(tensors[0], tensor, 0)
            except Disagreement as fault:
                one, other = self.flow.ids[tensors[0]], self.flow.ids[tensor]
                raise MemplanError(
                    fault.code,
                    f"--share-repeats gives tensors {one!r} and {other!r} one place, "
                    f"but {fault.reason}",
                ) from None

    def take(self, links: Iterable[Link], budget: Budget | None = None) -> None:
        """Take each of these optional links that is safe, given those taken before it."""
        for count, link in enumerate(self.in_turn(links)):
            if budget is not None:
                if count > _ALWAYS_TRIED and (budget.interrupted or budget.seconds_left <= 0):
                    self.complete = False
                    return
                budget.charge(_WORK_PER_LINK + self._looked_at * _WORK_PER_MEMBER)
                self._looked_at = 0
            try:
                self._take(link)
            except Disagreement as fault:
                self.complete &= fault.certain

    def in_turn(self, links: Iterable[Link]) -> list[Link]:
        """In this order, links that are safe together are also safe one after another."""
        born = self.lifetimes.born
        return sorted(links, key=lambda link: (born[link.output], link.kind != "parts"))

    def holds(self, link: Link) -> bool:
        return (
            link.input in self.group
            and self.group[link.input] is self.group.get(link.output)
            and self.address[link.output] - self.address[link.input] == link.shift
        )

    def joint_demands(self, anchor: int, tensor: int, shift: int) -> Demands:
        """Those of both groups, were `tensor` to start `shift` bytes after `anchor`."""
        one, other = self._group_of(anchor), self._group_of(tensor)
        distance = other.low + self._move(anchor, tensor, shift) - one.low
        return one.demands.join(other.demands, distance, self.flow.graph.banks)

    def explain(self, link: Link, fault: Disagreement) -> str:
        flow = self.flow
        output, source = flow.ids[link.output], flow.ids[link.input]
        wish = {
            "views": f"tensor {output!r} cannot be a view of {source!r} at offset {link.shift}",
            "parts": f"tensor {source!r} is not built inside {output!r}",
            "in_place": f"tensor {output!r} does not go in place of {source!r}",
        }
        return f"step {flow.step_ids[link.step]!r}: {wish[link.kind]}, as {fault.reason}"

    def _take(self, link: Link) -> None:
        size = self.flow.size
        source, output = self._group_of(link.input), self._group_of(link.output)
        if source is output:
            return
        # Parts that keep to their own windows cannot meet, which keeps a wide concat linear.
        tidy = (
            link.kind == "parts"
            and output.tidy
            and not self._sharing
            and source.demands.size == size[link.input]
        )
        if tidy or not self._collide(source, output, self._move(*_ends(link))):
            self._merge(*_ends(link)).tidy = tidy

    def _group_of(self, tensor: int) -> Group:
        group = self.group.get(tensor)
        if group is None:
            flow = self.flow
            demands = Demands(
                flow.size[tensor],
                flow.tensors[tensor].alignment,
                int(flow.timeless.usable[tensor]),
                int(flow.timeless.fixed_offset[tensor]),
            )
            group = self.group[tensor] = Group(tensor, demands, self.lifetimes, self.address)
        return group

    def _move(self, anchor: int, tensor: int, shift: int) -> int:
        """How far the group of `tensor` moves, for it to start `shift` bytes after `anchor`."""
        return self.address[anchor] + shift - self.address[tensor]

    def _merge(self, anchor: int, tensor: int, shift: int) -> Group:
        demands = self.joint_demands(anchor, tensor, shift)
        large, small = self.group[anchor], self.group[tensor]
        move = self._move(anchor, tensor, shift)
        if len(small.members) > len(large.members):
            large, small, move = small, large, -move
        large.absorb(small, move, demands)
        for member in small.members:
            self.group[member] = large
        return large

    def _collide(self, fixed: Group, moved: Group, move: int) -> bool:
        """Whether, with one group moved onto the other, a write would land on live bytes."""
        if len(moved.members) > len(fixed.members):
            fixed, moved, move = moved, fixed, -move
        born, last, size = self.lifetimes.born, self.lifetimes.last, self.flow.size
        addresses = self.address

        def address(tensor: int) -> int | None:
            group = self.group.get(tensor)
            if group is moved:
                return addresses[tensor] + move
            return addresses[tensor] if group is fixed else None

        for one in moved.members:
            bottom = addresses[one] + move
            top = bottom + size[one]
            near = fixed.near(one, bottom, top)
            self._looked_at += len(near)
            for other in near:
                if born[other] > last[one] or born[one] > last[other]:
                    continue
                start = addresses[other]
                low, high = max(bottom, start), min(top, start + size[other])
                if low < high and (
                    self._clobbers(one, other, low, high, address)
                    or self._clobbers(other, one, low, high, address)
                ):
                    return True
        return False

    def _clobbers(self, writer: int, victim: int, low: int, high: int, address: Address) -> bool:
        """For two tensors that are live together and both hold the addresses `low` to `high`."""
        flow, born = self.flow, self.lifetimes.born
        if born[victim] > born[writer] or flow.is_view(writer):
            return False
        start = address(writer)
        assert start is not None
        parts = self._parts.get(writer, [])
        for index in range(max(0, bisect_left(parts, (low - start + 1,)) - 1), len(parts)):
            offset, part = parts[index]
            if start + offset > low or address(part) != start + offset:
                break
            low = max(low, start + offset + flow.size[part])
            if low >= high:
                return False
        read_for_the_last_time = born[victim] < born[writer] == self.lifetimes.last[victim]
        return not (
            read_for_the_last_time
            and address(victim) == start
            and any(
                address(source) == start and same_extent(flow, source, victim)
                for source in self._overwrites.get(writer, ())
            )
        )


def same_extent(flow: Flow, one: int, other: int) -> bool:
    """Whether two tensors with one start are the same window: a transposed view is not."""
    return (
        flow.size[one] == flow.size[other]
        and flow.tensors[one].strides == flow.tensors[other].strides
    )


def _ends(link: Link) -> tuple[int, int, int]:
    return link.input, link.output, link.shift
