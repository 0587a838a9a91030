"""When an output may share bytes with an input. The planner takes every such rule from here.

An output may overwrite an input only if its step lists that alias, and reads those bytes for the
last time. All the inputs that hold any of the bytes written must be one window: they have the same
start, size and strides. The verifier has its own reading of these rules, in `verifier/play.py`.
"""

from __future__ import annotations

from bisect import bisect_left
from collections import defaultdict
from collections.abc import Callable, Iterator, Sequence
from functools import cached_property
from itertools import compress, repeat

import numpy as np

from memplan.core.plan import Plan
from memplan.graph.alias_kinds import PART
from memplan.graph.flow import Flow, Link
from memplan.graph.lifetimes import Lifetimes

Address = Callable[[int], int | None]
"""Gives the start of a tensor, or None if it lies apart from the tensors in question."""


def reused_bytes(link: Link, size: Sequence[int]) -> int:
    """The most of its input's first bytes that an output can overwrite through this link."""
    if link.slides:
        return max(0, min(size[link.output] + link.shift, size[link.input]))
    fits = link.kind.overwrites and size[link.output] <= size[link.input]
    return size[link.output] if fits else 0


def allows(link: Link, shift: int) -> bool:
    """Whether the link lets its output start `shift` bytes after its input."""
    return shift <= link.shift if link.slides else shift == link.shift


def reads_last(lifetimes: Lifetimes, step_output: int, tensor: int) -> bool:
    """Whether the step that makes `step_output` is the last to need the earlier `tensor`."""
    return lifetimes.born[tensor] < lifetimes.born[step_output] == lifetimes.last[tensor]


def possible_links(flow: Flow, lifetimes: Lifetimes | None = None) -> Iterator[Link]:
    """The optional links that could save bytes, pins and banks aside.

    With `lifetimes`, that is in their order of the steps, and else in some order.
    """
    has_parts = {link.output for link in flow.optional if link.kind is PART}
    output, source = flow.optional_ends
    last_read = repeat(True) if lifetimes is None else lifetimes.last_reads(output, source).tolist()
    for link, is_last in zip(flow.optional, last_read, strict=False):
        if not link.kind.overwrites:
            if flow.size[link.input]:
                yield link
        elif (
            is_last
            and reused_bytes(link, flow.size)
            and not flow.kept[link.input]
            and (
                not flow.views
                or link.slides
                or link.output in has_parts
                or not _also_read_through_a_view(flow, link)
            )
        ):
            yield link


def links_taken(flow: Flow, plan: Plan) -> list[Link]:
    """The optional links that a valid plan takes, each fixed at its distance in that plan.

    The plan's rows must be the flow's tensors.
    """
    (output, source), size = flow.optional_ends, flow.timeless.size
    shifts = plan.offset[output] - plan.offset[source]
    share = np.maximum(shifts, 0) < np.minimum(shifts + size[output], size[source])
    share &= plan.bank[output] == plan.bank[source]
    return [
        link._replace(shift=shift, slides=False) if link.slides else link
        for link, shift in zip(compress(flow.optional, share), shifts[share].tolist(), strict=True)
        if allows(link, shift)
    ]


class Writes:
    """Tells, for one order of the steps, whether making a tensor would destroy another."""

    def __init__(self, lifetimes: Lifetimes) -> None:
        self._lifetimes = lifetimes
        self._flow = lifetimes.flow

    @cached_property
    def _overwrites(self) -> dict[int, list[Link]]:
        by_output = defaultdict(list)
        for link in self._flow.optional:
            if reused_bytes(link, self._flow.size):
                by_output[link.output].append(link)
        return by_output

    @cached_property
    def _parts(self) -> dict[int, list[tuple[int, int]]]:
        """For each output, the offsets and the inputs of its parts, in ascending order."""
        by_output = defaultdict(list)
        for link in self._flow.optional:
            if link.kind is PART and self._flow.size[link.input]:
                by_output[link.output].append((-link.shift, link.input))
        return {output: sorted(parts) for output, parts in by_output.items()}

    def destroys(self, output: int, victim: int, address: Address) -> bool:
        """Whether the step that makes `output` writes over bytes that `victim` still needs."""
        flow, life = self._flow, self._lifetimes
        if life.born[victim] > life.born[output] or not self.writes_on(output, victim, address):
            return False
        shift = (address(output) or 0) - (address(victim) or 0)
        return not (
            reads_last(life, output, victim)
            and any(
                allows(link, shift) and same_window(flow, link.input, victim, address)
                for link in self._overwrites.get(output, ())
            )
            and all(
                same_window(flow, other, victim, address)
                or not self.writes_on(output, other, address)
                for other in flow.reads[flow.maker[output]]
            )
        )

    def writes_on(self, output: int, other: int, address: Address) -> bool:
        """Whether making `output` writes any byte of `other`.

        Making a view writes nothing, and a part that already lies in place is not written.
        """
        size, start, other_start = self._flow.size, address(output), address(other)
        if start is None or other_start is None or self._flow.is_view(output):
            return False
        low = max(0, other_start - start)
        high = min(size[output], other_start + size[other] - start)
        parts = self._parts.get(output, [])
        for index in range(max(0, bisect_left(parts, (low + 1,)) - 1), len(parts)):
            offset, part = parts[index]
            if low >= high or offset > low or address(part) != start + offset:
                break
            low = max(low, offset + size[part])
        return low < high


def same_window(flow: Flow, one: int, other: int, address: Address) -> bool:
    """Whether two tensors have the same start, size and strides."""
    return (
        address(one) == address(other)
        and flow.size[one] == flow.size[other]
        and flow.strides[one] == flow.strides[other]
    )


def _also_read_through_a_view(flow: Flow, link: Link) -> bool:
    """Whether the step reads the bytes that it would overwrite through another window too."""
    if flow.root[link.input] not in flow.views_of:
        return False
    start = flow.within_root[link.input]
    end = start + reused_bytes(link, flow.size)
    for other in flow.reads[link.step]:
        begins = flow.within_root[other]
        if (
            flow.root[other] == flow.root[link.input]
            and max(start, begins) < min(end, begins + flow.size[other])
            and not same_window(flow, other, link.input, flow.within_root.__getitem__)
        ):
            return True
    return False
