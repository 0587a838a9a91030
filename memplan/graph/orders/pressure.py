"""The bytes that a step needs at the least, whichever aliases a plan takes.

A tensor is cut into values: runs of bytes that one step writes, and that views and parts only
hand on. Each value is counted once, as if every part were built in place, and an output is let
off what it might overwrite. So no plan needs less, and most need no more.
"""

from __future__ import annotations

import math
from bisect import bisect_left, bisect_right
from collections import Counter, defaultdict
from collections.abc import Mapping, Sequence
from itertools import chain, islice
from typing import NamedTuple

from memplan.core.problem import NONE
from memplan.graph.alias_kinds import PART
from memplan.graph.aliases.rules import reused_bytes
from memplan.graph.flow import Flow, Link

# Set by hand, to keep memory linear. Past them the bound is weaker, and still holds.
VALUE_ALLOWANCE = 200_000  # references to values, on top of `FEW_VALUES` for each use of a tensor
FEW_VALUES = 8


class Overwrite(NamedTuple):
    """An output that may go over these values, once they are needed no more."""

    output: int
    most: int  # the bytes that the output writes
    values: tuple[int, ...] | None  # None if they are too many to list
    partly: bool  # it may stop short of a value that is still needed, or that may have a copy


def saving(overwrites: Sequence[Overwrite], dying: Mapping[int, int]) -> int:
    """The most that a step saves by going in place. `dying` has the sizes of what it frees."""
    by_output: dict[int, int] = {}
    reused: set[int] = set()
    unlisted = 0
    for output, most, values, partly in overwrites:
        if values is None:
            gain, unlisted = most, unlisted + most
        else:
            free = [value for value in values if value in dying]
            if len(free) < len(values) and not partly:
                continue
            gain = min(most, sum(dying[value] for value in free))
            reused.update(free)
        by_output[output] = max(by_output.get(output, 0), gain)
    return min(sum(by_output.values()), unlisted + sum(dying[value] for value in reused))


class _SharedRun(NamedTuple):
    """Bytes `start` to `end` of a tensor are those that `origin` holds `shift` further on."""

    start: int
    end: int
    origin: int
    shift: int


class Pressure:
    """The values that each step makes, reads and may overwrite, as for register pressure.

    Sizes are rounded up to the alignment that all tensors have in common. So a peak can be under
    the rounded bytes, by the `padding` of the value that lies on top.
    """

    def __init__(self, flow: Flow, links: Sequence[Link], *, rounded: bool = True) -> None:
        self.flow = flow
        banks = math.gcd(*(bank.alignment for bank in flow.graph.banks))
        own = math.gcd(*flow.timeless.alignment[flow.timeless.size > 0].tolist())
        self.unit = math.lcm(banks, own or 1) if rounded else 1
        self._rounded = [size + -size % self.unit for size in flow.size]
        self._allowance = VALUE_ALLOWANCE + len(flow.ids)
        self._rough: set[int] = set()  # tensors that list only some of their values
        parts = [each for each in links if each.kind is PART and each.shift % self.unit == 0]
        in_place = [  # a lead is rounded up, as all distances are multiples of the unit
            each._replace(shift=each.shift - each.shift % self.unit) if each.slides else each
            for each in links
            if each.kind.overwrites
        ]
        self._runs = self._trace(parts)

        self.size: list[int] = []
        self.maker: list[int] = []
        self._cut(in_place)
        self.padding = [0] * len(self.size)
        self.kept = [False] * len(self.size)
        self.makes: list[list[int]] = [[] for _ in flow.step_ids]
        self.reads: list[tuple[int, ...]] = []
        self.overwrites: list[tuple[Overwrite, ...]] = [()] * len(flow.step_ids)
        self._wire()
        self._add_overwrites(in_place, parts)
        self.readers: list[list[int]] = [[] for _ in self.size]
        for step, values in enumerate(self.reads):
            for value in values:
                self.readers[value].append(step)
        self.written = [sum(self.size[value] for value in made) for made in self.makes]
        self.at_start = self.unread = 0  # sources, and those that last for step 0 alone
        for value, size in enumerate(self.size):
            if self.maker[value] == NONE:
                self.at_start += size
                self.unread += 0 if self.kept[value] or self.readers[value] else size

    def _trace(self, parts: Sequence[Link]) -> dict[int, list[_SharedRun]]:
        """Where the bytes of each view, and of each output with parts, come from."""
        runs: dict[int, list[_SharedRun]] = {}
        by_output: defaultdict[int, list[Link]] = defaultdict(list)
        for link in sorted((*self.flow.views, *parts), key=lambda each: (each.step, -each.shift)):
            by_output[link.output].append(link)
        for output, links in by_output.items():
            size, found, reached = self._rounded[output], [], 0
            for link in links:
                if link.input in self._rough:
                    self._rough.add(output)
                if reached < -link.shift:
                    found.append(_SharedRun(reached, -link.shift, output, 0))
                inherited = self._window(runs, link.input, link.shift, link.shift + size)
                for start, end, origin, shift in inherited[: self._afford(output, len(inherited))]:
                    move = link.shift
                    found.append(_SharedRun(start - move, end - move, origin, shift + move))
                reached = self._rounded[link.input] - link.shift
            if reached < size:
                found.append(_SharedRun(reached, size, output, 0))
            runs[output] = found
        return runs

    def _window(
        self, runs: dict[int, list[_SharedRun]], tensor: int, low: int, high: int
    ) -> list[_SharedRun]:
        own = runs.get(tensor)
        if own is None:
            own = [_SharedRun(0, self._rounded[tensor], tensor, 0)]
        first = bisect_right(own, low, key=lambda run: run.end)
        past = bisect_left(own, high, key=lambda run: run.start)
        clipped = [
            _SharedRun(max(low, start), min(high, end), origin, shift)
            for start, end, origin, shift in own[first:past]
        ]
        return [run for run in clipped if run.start < run.end]

    def _afford(self, tensor: int, count: int, uses: int = 1) -> int:
        """How many of `count` items to list. Leaving some out only lowers the bound."""
        if count <= FEW_VALUES:
            return count
        if count * uses > self._allowance:
            self._rough.add(tensor)
            return FEW_VALUES
        self._allowance -= count * uses
        return count

    def _cut(self, in_place: Sequence[Link]) -> None:
        """Make the values. No view, part or overwritten window begins or ends inside one."""
        cuts: defaultdict[int, set[int]] = defaultdict(set)
        windows = [run for runs in self._runs.values() for run in runs]
        for link in in_place:
            if (reused := reused_bytes(link, self._rounded)) < self._rounded[link.input]:
                windows += self._window(self._runs, link.input, 0, reused)[-1:]
        for start, end, origin, shift in windows:
            cuts[origin].update((start + shift, end + shift))
        self._edges: list[Sequence[int]] = []
        self._first_value: list[int] = []
        for tensor, size in enumerate(self._rounded):
            edges = sorted(cuts[tensor] | {0, size}) if tensor in cuts else (0, size)
            self._edges.append(edges)
            self._first_value.append(len(self.size))
            own = self._own_bytes(tensor, edges) if tensor in self._runs else None
            for index in range(len(edges) - 1):
                written = own is None or index in own
                self.size.append(edges[index + 1] - edges[index] if written else 0)
                self.maker.append(self.flow.maker[tensor])

    def _own_bytes(self, tensor: int, edges: Sequence[int]) -> set[int]:
        return {
            index
            for run in self._runs[tensor]
            if run.origin == tensor
            for index in range(bisect_left(edges, run.start), bisect_left(edges, run.end))
        }

    def _values(self, tensor: int, end: int, uses: int) -> tuple[int, ...]:
        """The values that lie in the first `end` bytes of a tensor."""
        if tensor not in self._runs and len(self._edges[tensor]) == 2:
            return (self._first_value[tensor],)
        spans = [
            range(
                self._first_value[origin] + bisect_left(self._edges[origin], start + shift),
                self._first_value[origin] + bisect_left(self._edges[origin], stop + shift),
            )
            for start, stop, origin, shift in self._window(self._runs, tensor, 0, end)
        ]
        count = self._afford(tensor, sum(map(len, spans)), uses)
        return tuple(dict.fromkeys(islice(chain.from_iterable(spans), count)))

    def _wire(self) -> None:
        flow = self.flow
        uses = Counter(chain.from_iterable(flow.reads))
        holds = [
            self._values(tensor, size, uses[tensor] + 1)
            for tensor, size in enumerate(self._rounded)
        ]
        for tensor, values in enumerate(holds):
            if flow.kept[tensor]:
                for value in values:
                    self.kept[value] = True
            if padding := self._rounded[tensor] - flow.size[tensor]:
                self._pad(tensor, padding)
        for value, maker in enumerate(self.maker):
            if maker != NONE and self.size[value]:
                self.makes[maker].append(value)
        for tensors in flow.reads:
            self.reads.append(tuple({value for tensor in tensors for value in holds[tensor]}))

    def _pad(self, tensor: int, padding: int) -> None:
        end = self._rounded[tensor]
        for run in self._window(self._runs, tensor, end - padding, end):
            index = bisect_left(self._edges[run.origin], end + run.shift) - 1
            value = self._first_value[run.origin] + index
            self.padding[value] = max(self.padding[value], padding)

    def _add_overwrites(self, in_place: Sequence[Link], parts: Sequence[Link]) -> None:
        root = self.flow.root
        copied = {root[tensor] for part in parts for tensor in (part.input, part.output)}
        for link in in_place:
            output, size = link.output, self._rounded[link.output]
            reused = reused_bytes(link, self._rounded)
            values = self._values(link.input, reused, 1) if reused else ()
            own = self._window(self._runs, output, 0, size)
            overwrite = Overwrite(
                output,
                min(reused, sum(run.end - run.start for run in own if run.origin == output)),
                None if link.input in self._rough else values,
                partly=link.slides or root[link.input] in copied or output in self._runs,
            )
            self.overwrites[link.step] += (overwrite,)
