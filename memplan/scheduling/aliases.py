"""Where an output may share bytes with an input of its step, and what each step then needs."""

from __future__ import annotations

import math
from collections import Counter, defaultdict
from collections.abc import Sequence
from functools import cached_property
from typing import NamedTuple

import numpy as np

from memplan.core.problem import NONE, Ints
from memplan.graph.alias_kinds import IN_PLACE
from memplan.graph.aliases.rules import reused_bytes, same_window
from memplan.graph.flow import Link
from memplan.scheduling.uses import Uses


class Share(NamedTuple):
    """The use `output` may start `shift` bytes after `input` or, if it `slides`, further down."""

    output: int
    input: int
    shift: int
    slides: bool
    overwrites: bool  # if not, the input is a part
    saved: int

    def allows(self, shift: int) -> bool:
        return shift <= self.shift if self.slides else shift == self.shift


class Aliases:
    """The shares that a schedule may take. Sizes are rounded up to the `unit` of the uses.

    A part that is read again later does not stay inside its output, but is loaded anew. The rules
    allow more than that, so bounds come from `least_needs` and `weightless`, and not from `shares`.
    """

    def __init__(self, uses: Uses) -> None:
        self._uses, self._flow = uses, uses.workload.flow
        # The topmost tensor needs no padding.
        top = uses.workload.capacity + max(
            (-size % uses.unit for size in self._flow.size), default=0
        )
        self.room = top - top % uses.unit
        self.shares: dict[int, list[Share]] = {}  # by time
        self.weightless: dict[int, int] = {}  # a storage may lie in another one after this time
        self.incomplete: set[int] = set()  # the times at which the rules allow more than `shares`
        self._links: dict[int, list[Link]] = defaultdict(list)
        time_of = (
            {step: time for time, step in enumerate(uses.order)} if self._flow.optional else {}
        )
        for link in self._flow.optional:
            if self._flow.size[link.input] and self._flow.size[link.output]:
                self._links[time_of[link.step]].append(link)
        for time, links in sorted(self._links.items()):
            self._add_shares(time, links)

    def rounded(self, size: int) -> int:
        return size + -size % self._uses.unit

    @cached_property
    def taken(self) -> dict[int, list[Share]]:
        """For each time, shares that go together and save much."""
        needs = self._whole_needs({}).tolist()
        return {time: self._taken(own, needs[time]) for time, own in self.shares.items()}

    @cached_property
    def needs(self) -> Ints:
        """The bytes that each step needs with the shares that are `taken`."""
        needs = self._whole_needs({})
        for time, shares in self.taken.items():
            needs[time] -= sum(share.saved for share in shares)
        return needs

    @cached_property
    def weightless_in_any_order(self) -> dict[int, int]:
        """The storages that some order could leave inside another one, or build on such a one."""
        flow, shared = self._flow, set[int]()
        readers = np.bincount(flow.read.item, minlength=len(flow.ids))
        parts = [link for link in flow.optional if not link.kind.overwrites]
        outputs = Counter(flow.root[link.input] for link in parts)
        for link in parts:
            if outputs[root := flow.root[link.input]] > 1 or root in shared:
                shared.add(link.output)
        shared.update(
            flow.root[link.input]
            for link in parts
            if readers[link.input] > 1 or flow.root[link.input] in flow.views_of
        )
        return dict.fromkeys(shared, NONE)

    def inputs_may_nest(self, time: int) -> bool:
        """Whether two inputs of the step may share bytes, as one part went into both."""
        flow, parts_of = self._flow, defaultdict(list)
        for link in flow.optional:
            if not link.kind.overwrites:
                parts_of[link.output].append(flow.root[link.input])
        holder: dict[int, int] = {}
        for index in self._uses.at(time):
            waiting = [use.root] if (use := self._uses.uses[index]).loads else []
            while waiting:
                if (storage := waiting.pop()) not in holder:
                    holder[storage] = index
                    waiting += parts_of[storage]
                elif holder[storage] != index and (self.weightless.keys() & holder):
                    return True
        return False

    def least_needs(self, *, any_order: bool = False) -> Ints:
        """Bytes that each step needs in every schedule, leaving out the weightless storages."""
        needs = self._whole_needs(self.weightless_in_any_order if any_order else self.weightless)
        for time, links in self._links.items():
            use_of, by_output = self._use_of(time), defaultdict(list)
            by_input: dict[int, int] = defaultdict(int)
            for link in links:
                saved = self.rounded(self._most_saved(link, use_of, any_order=any_order))
                by_output[link.output].append((saved, link.kind.overwrites))
                by_input[link.input] = max(by_input[link.input], saved)
            most = sum(
                min(
                    self.rounded(self._flow.size[output]),
                    max(saved * overwrites for saved, overwrites in own)
                    + sum(saved for saved, overwrites in own if not overwrites),
                )
                for output, own in by_output.items()
            )
            needs[time] -= min(most, sum(by_input.values()))
        return np.maximum(needs, 0)

    def _whole_needs(self, weightless: dict[int, int]) -> Ints:
        uses = self._uses.uses
        if weightless:
            uses = [use for use in uses if use.time <= weightless.get(use.root, use.time)]
        size = np.array([use.size for use in uses], dtype=np.int64)
        needs = np.zeros(len(self._uses.order), dtype=np.int64)
        np.add.at(
            needs,
            np.array([use.time for use in uses], dtype=np.int64),
            size + -size % self._uses.unit,
        )
        return needs

    def _use_of(self, time: int) -> dict[int, int]:
        uses = self._uses
        return {tensor: use for use in uses.at(time) for tensor in uses.uses[use].tensors}

    def _add_shares(self, time: int, links: Sequence[Link]) -> None:
        use_of, flow, shares = self._use_of(time), self._flow, []
        for link in links:
            if not link.kind.overwrites:
                if self.weightless.get(root := flow.root[link.input], time) < time:
                    self.weightless[link.output] = time  # it may overlap an earlier output
                if self._uses.gaps_after[use_of[link.input]]:
                    self.weightless.setdefault(root, time)
            if self._most_saved(link, use_of, any_order=False):
                if share := self._share(link, use_of):
                    shares.append(share)
                else:
                    self.incomplete.add(time)
        if shares:
            self.shares[time] = list(dict.fromkeys(shares))
        if any(link.kind is not IN_PLACE for link in links):
            alike = len({(share.output, share.overwrites) for share in shares}) <= 1
            if not alike or len({share.input for share in shares}) < len(shares):
                self.incomplete.add(time)

    def _most_saved(self, link: Link, use_of: dict[int, int], *, any_order: bool) -> int:
        """The most bytes that the link saves in any schedule.

        Bytes that another window reads too are no saving, as that window then needs its own copy.
        """
        alignment = self._uses.workload.alignment
        if not link.kind.overwrites:
            misaligned = link.shift % math.gcd(alignment[link.input], alignment[link.output])
            return 0 if misaligned else self._flow.size[link.input]
        written = self._overwritten(link, use_of[link.input], any_order=any_order)
        if link.slides:
            return written
        return written - self._read_otherwise(link, use_of[link.input], written)

    def _overwritten(self, link: Link, use: int, *, any_order: bool) -> int:
        """How many of the input's first bytes the output can take, as nothing needs them later."""
        flow, uses = self._flow, self._uses
        root, start = flow.root[link.input], flow.within_root[link.input]
        needed = [
            (flow.within_root[each], flow.size[each])
            for each in (root, *flow.views_of.get(root, ()))
            if uses.workload.retained[each] and flow.size[each]
        ]
        if not any_order:
            needed += [(uses.gaps[gap].low, uses.gaps[gap].size) for gap in uses.gaps_after[use]]
        most = reused_bytes(link, flow.size)
        free = min([most, *(max(0, low - start) for low, size in needed if low + size > start)])
        return free if link.slides or free == most else 0

    def _read_otherwise(self, link: Link, use: int, written: int) -> int:
        """The most of the `written` bytes that the step also reads through another window."""
        flow, start = self._flow, self._flow.within_root[link.input]
        overlaps = (
            min(start + written, flow.within_root[each] + flow.size[each])
            - max(start, flow.within_root[each])
            for each in self._uses.uses[use].tensors
            if each in flow.reads[link.step]
            and not same_window(flow, each, link.input, flow.within_root.__getitem__)
        )
        return max([0, *overlaps])

    def _share(self, link: Link, use_of: dict[int, int]) -> Share | None:
        flow, output, source = self._flow, use_of[link.output], use_of[link.input]
        made, read = self._uses.uses[output], self._uses.uses[source]
        shift = link.shift
        if link.kind is not IN_PLACE and flow.size[link.input] < read.size:
            return None
        if link.kind.overwrites:
            written = self._overwritten(link, source, any_order=False)
            if self._read_otherwise(link, source, written):
                return None
            if written < reused_bytes(link, flow.size):
                shift = written - made.size
        shift += flow.within_root[link.input] - read.low
        misaligned = (shift + read.residue - made.residue) % math.gcd(made.modulus, read.modulus)
        if misaligned and not link.slides:
            return None
        shift -= misaligned
        saved = min(read.size, shift + made.size) - max(0, shift)
        share = Share(output, source, shift, link.slides, link.kind.overwrites, self.rounded(saved))
        return share if saved > 0 else None

    def _taken(self, shares: Sequence[Share], needs: int) -> list[Share]:
        """A part that must be loaded again comes last, and only if the step cannot do without."""
        taken, inputs, overwriting = [], set(), dict[int, bool]()
        for share in sorted(shares, key=lambda each: (bool(self.displaces(each)), -each.saved)):
            if self.displaces(share) and needs <= self.room:
                break
            if share.input in inputs or (
                share.output in overwriting and (share.overwrites or overwriting[share.output])
            ):
                continue
            taken.append(share)
            inputs.add(share.input)
            overwriting[share.output] = share.overwrites
            needs -= share.saved
        return taken

    def displaces(self, share: Share) -> list[int]:
        """The later uses that must be loaded again if this share is taken."""
        gaps = () if share.overwrites else self._uses.gaps_after[share.input]
        return [self._uses.gaps[gap].after for gap in gaps]
