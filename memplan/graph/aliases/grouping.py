"""Joining tensors that share bytes into groups, where that is safe for one order of the steps."""

from __future__ import annotations

from collections.abc import Iterable, Sequence
from functools import partial

from memplan.core.budget import Budget
from memplan.core.errors import MemplanError
from memplan.graph.alias_kinds import IN_PLACE, PART, VIEW
from memplan.graph.aliases.group import Demands, Disagreement, Group
from memplan.graph.aliases.overlaps import Overlap
from memplan.graph.aliases.rules import Writes, allows, possible_links, reads_last, same_window
from memplan.graph.flow import Link
from memplan.graph.lifetimes import Lifetimes

# Set by hand, and the charges of work so that a unit takes about a millisecond.
_LINKS_AT_ONCE = 2000  # between looks at the clock
_WORK_PER_LINK = 0.003
_WORK_PER_MERGE = 0.017
_WORK_PER_MEMBER = 0.0005


class Grouping:
    """The groups of tensors that lie at fixed distances from each other, and so move as one.

    A view is in its input's group from the start, and `share` and `take` join more.
    An `address` means something only beside that of another tensor in the same group.
    """

    def __init__(self, lifetimes: Lifetimes) -> None:
        self.lifetimes = lifetimes
        self.flow = flow = lifetimes.flow
        self.group: dict[int, Group] = {}
        self.address = [0] * len(flow.ids)
        self.overlaps: dict[int, list[Overlap]] = {}  # between groups, by the place of the step
        self.complete = True  # no link was passed over for lack of time, or for a limit
        self._sharing = False
        self._work = 0.0  # not charged yet
        self._writes = Writes(lifetimes)
        for view in flow.views:
            if self._asks_nothing(view):
                self._add_on(view).chain = False
                continue
            try:
                self._merge(view.input, view.output, view.shift).tidy = True
            except Disagreement as fault:
                raise MemplanError(fault.code, self._explain(view, fault)) from None

    def open_links(self, *, any_order: bool) -> tuple[list[Link], list[str]]:
        """The optional links that a plan might take, and why pins or banks rule out others."""
        links, refusals = [], []
        for link in possible_links(self.flow, None if any_order else self.lifetimes):
            try:
                if not link.slides and (link.input in self.group or not self._asks_nothing(link)):
                    self._joint_demands(*_ends(link))
            except Disagreement as fault:
                if fault.certain:
                    if fault.code != "Alignment":
                        refusals.append(self._explain(link, fault))
                    continue
            links.append(link)
        return sorted(links, key=lambda link: link.kind.overwrites), refusals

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
        in_turn = self.in_turn(links)
        for start in range(0, len(in_turn), _LINKS_AT_ONCE):
            if budget is not None and start and (budget.interrupted or budget.seconds_left <= 0):
                self.complete = False
                return
            for link in (batch := in_turn[start : start + _LINKS_AT_ONCE]):
                try:
                    self._take(link)
                except Disagreement as fault:
                    self.complete &= fault.certain
            if budget is not None:
                budget.charge(len(batch) * _WORK_PER_LINK + self._work)
            self._work = 0.0

    def in_turn(self, links: Iterable[Link]) -> list[Link]:
        """Sort links so that any which are safe together are also safe one after another."""
        born = self.lifetimes.born
        return sorted(
            links, key=lambda link: (link.slides, born[link.output], link.kind.overwrites)
        )

    def holds(self, link: Link) -> bool:
        """Whether the link's two tensors lie as it asks, or are free to."""
        if (start := self._address_beside(link.input, link.output)) is not None:
            return allows(link, start - self.address[link.input])
        taken = self.overlaps.get(self.lifetimes.born[link.output], ())
        return link.slides and any(
            each.output == link.output and link.input in each.inputs and each.lead <= -link.shift
            for each in taken
        )

    def _address_beside(self, anchor: int, tensor: int) -> int | None:
        """The address of `tensor`, if it is in the group of `anchor`."""
        together = self._group_of(anchor) is self._group_of(tensor)
        return self.address[tensor] if together else None

    def _joint_demands(self, anchor: int, tensor: int, shift: int) -> Demands:
        """What the two groups would ask, were `tensor` to start `shift` bytes after `anchor`."""
        one, other = self._group_of(anchor), self._group_of(tensor)
        distance = other.low + self._move(anchor, tensor, shift) - one.low
        return one.demands.join(other.demands, distance, self.flow.graph.banks)

    def _explain(self, link: Link, fault: Disagreement) -> str:
        ids, step = self.flow.ids, self.flow.step_ids[link.step]
        names = {"output": repr(ids[link.output]), "input": repr(ids[link.input]), "n": link.shift}
        return f"step {step!r}: tensor {link.kind.refused.format(**names)}, as {fault.reason}"

    def _take(self, link: Link) -> None:
        size, life = self.flow.size, self.lifetimes
        if link.kind.overwrites and not reads_last(life, link.output, link.input):
            return
        source = self._group_of(link.input)
        if self.flow.rules_about and not link.slides and self._breaks_a_rule(link):
            return
        # Most links only lengthen a chain of in-place steps, where nothing can collide.
        if source.chain and source.members[-1] == link.input and self._asks_nothing(link):
            self._add_on(link).tidy = False
            return
        output = self._group_of(link.output)
        self._work += _WORK_PER_MERGE
        if source is output:
            return
        if link.slides:
            self._slide(link)
            return
        # Parts that keep to their own windows cannot meet, which keeps a wide concat linear.
        tidy = (
            link.kind is PART
            and output.tidy
            and not self._sharing
            and source.demands.size == size[link.input]
        )
        if tidy or not self._collide(source, output, self._move(*_ends(link))):
            self._merge(*_ends(link)).tidy = tidy

    def _breaks_a_rule(self, link: Link) -> bool:
        """Whether taking the link would join two tensors in a way that a rule forbids."""
        fixed, moved = self._group_of(link.input), self._group_of(link.output)
        move, size = self._move(*_ends(link)), self.flow.size
        if len(moved.members) > len(fixed.members):
            fixed, moved, move = moved, fixed, -move
        for one in moved.members if fixed is not moved else ():
            for rule in self.flow.rules_about.get(one, ()):
                other = sum(window.buffer for window in rule.windows) - one
                if self.group.get(other) is fixed:
                    shift = self.address[one] + move - self.address[other]
                    share = max(shift, 0) < min(shift + size[one], size[other])
                    broken = {"other_bank": True, "same_offset": shift != 0, "apart": share}
                    if broken.get(rule.kind):
                        return True
        return False

    def _asks_nothing(self, link: Link) -> bool:
        """Whether the link puts a lone output at its input's start, which suits it anywhere."""
        one, other = self.flow.terms[link.input], self.flow.terms[link.output]
        return (
            (link.kind is IN_PLACE or (link.kind is VIEW and not link.shift))
            and link.output not in self.group
            and 0 < self.flow.size[link.output] <= self.flow.size[link.input]
            and one == other
        )

    def _add_on(self, link: Link) -> Group:
        group = self.group[link.output] = self._group_of(link.input)
        group.add_on(link.input, link.output)
        return group

    def _slide(self, link: Link) -> None:
        """Let an output overlap an input in another group, if neither has such a partner yet."""
        flow, life, output = self.flow, self.lifetimes, link.output
        reads, place = flow.reads[link.step], life.born[output]
        beside_input = partial(self._address_beside, link.input)
        beside_output = partial(self._address_beside, output)
        inputs = tuple(each for each in reads if same_window(flow, each, link.input, beside_input))
        taken = self.overlaps.get(place, [])
        if (
            all(reads_last(life, output, each) for each in inputs)
            and not any(each.output == output or each.inputs == inputs for each in taken)
            and not any(self._writes.writes_on(output, each, beside_output) for each in reads)
        ):
            self.overlaps[place] = [*taken, Overlap(output, inputs, -link.shift)]

    def _group_of(self, tensor: int) -> Group:
        group = self.group.get(tensor)
        if group is None:
            demands = Demands(self.flow.size[tensor], *self.flow.terms[tensor])
            group = self.group[tensor] = Group(tensor, demands, self.lifetimes, self.address)
        return group

    def _move(self, anchor: int, tensor: int, shift: int) -> int:
        """How far the group of `tensor` moves, for it to start `shift` bytes after `anchor`."""
        return self.address[anchor] + shift - self.address[tensor]

    def _merge(self, anchor: int, tensor: int, shift: int) -> Group:
        demands = self._joint_demands(anchor, tensor, shift)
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
        addresses, destroys = self.address, self._writes.destroys

        def address(tensor: int) -> int | None:
            group = self.group.get(tensor)
            if group is moved:
                return addresses[tensor] + move
            return addresses[tensor] if group is fixed else None

        for one in moved.members:
            bottom = addresses[one] + move
            near = fixed.near(one, bottom, bottom + size[one])
            self._work += len(near) * _WORK_PER_MEMBER
            for other in near:
                together = born[other] <= last[one] and born[one] <= last[other]
                if together and (destroys(one, other, address) or destroys(other, one, address)):
                    return True
        return False


def _ends(link: Link) -> tuple[int, int, int]:
    return link.input, link.output, link.shift
