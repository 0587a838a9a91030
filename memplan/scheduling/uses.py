"""A graph in one order, cut at its uses: what each step needs, and the gaps in between.

A storage is a tensor with all its views. The edges of the views cut it into slices, and each slice
has a gap between two uses. A slice stays in the scratchpad across its gap, or is loaded again.
"""

from __future__ import annotations

import math
from bisect import bisect_left
from collections import defaultdict
from collections.abc import Collection, Iterable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property
from itertools import pairwise
from typing import NamedTuple

from memplan.core.errors import MemplanError
from memplan.core.problem import ARENA, NONE
from memplan.graph.aliases.group import Demands, Disagreement
from memplan.graph.flow import Flow


@dataclass(frozen=True, eq=False)
class Workload:
    """A graph to schedule, in any order. Tensors and steps have the numbers that `flow` gives."""

    flow: Flow
    capacity: int
    alignment: list[int]
    retained: list[bool]
    updates: Mapping[int, Sequence[int]]  # by step
    holds: Mapping[int, Sequence[int]] = field(default_factory=dict)  # see `Uses.stored_once`


class Use(NamedTuple):
    """The `size` bytes from `low` on of the storage `root`, which the step at `time` needs.

    They must start at an address that is `residue` modulo `modulus`.
    """

    time: int
    root: int
    low: int
    size: int
    modulus: int
    residue: int
    tensors: tuple[int, ...]
    loads: tuple[int, ...]  # the fewest inputs that cover the bytes; none if the step makes them


class Gap(NamedTuple):
    """One slice of a storage between two uses."""

    before: int
    after: int
    low: int
    size: int
    value: int  # numbers the slice's contents; NONE while they are a source's own
    store: int  # the store that would save these contents, or NONE


class Store(NamedTuple):
    """A store that may follow the step of `use`."""

    use: int
    tensor: int


class Residency(NamedTuple):
    """A schedule in short: each use's address, and the uses that are loaded again after a gap."""

    address: list[int]
    reloaded: frozenset[int]


class _Slice:
    __slots__ = ("low", "retained", "size", "store", "use", "value")

    def __init__(self, low: int, high: int) -> None:
        self.low, self.size, self.retained = low, high - low, False
        self.use = self.value = self.store = NONE


class Uses:
    """The uses of every storage, numbered in the order of time, with their gaps and stores."""

    def __init__(self, workload: Workload, order: Sequence[int]) -> None:
        self.workload, self.order = workload, order
        self.uses: list[Use] = []
        self.gaps: list[Gap] = []
        self.stores: list[Store] = []
        self._first_use, self._first_gap = [0], [0]
        self._values = 0
        flow = workload.flow
        self._slices = _slices(workload)
        for time, step in enumerate(order):
            held = workload.holds.get(step, ())
            written = (*flow.makes[step], *workload.updates.get(step, ()), *held)
            for use in self._uses_of(time, (*flow.reads[step], *held), flow.makes[step]):
                self._add(use, written, flow.makes[step])
            self._first_use.append(len(self.uses))
        final = [
            each
            for root, slices in enumerate(self._slices)
            if flow.root[root] == root
            for each in slices
            if each.retained and each.value != NONE
        ]
        self.final_values = {each.value for each in final}
        self.final_stores = {each.store for each in final}
        self._final_bytes = sum(each.size for each in final)
        self._patched = dict(self._patched_stores())
        del self._slices

    def at(self, time: int) -> range:
        """The uses of the step that runs at this time."""
        return range(self._first_use[time], self._first_use[time + 1])

    def gaps_before(self, use: int) -> range:
        """The gaps that end at this use. There are none if it is its storage's first."""
        return range(self._first_gap[use], self._first_gap[use + 1])

    @cached_property
    def gaps_after(self) -> list[tuple[int, ...]]:
        """For each use, the gaps that begin there."""
        after: list[tuple[int, ...]] = [()] * len(self.uses)
        for index, gap in enumerate(self.gaps):
            after[gap.before] += (index,)
        return after

    @cached_property
    def unit(self) -> int:
        """A divisor of the address of every slice, as their alignments and offsets show."""
        flow = self.workload.flow
        moduli = {use.modulus for use in self.uses} | {use.residue for use in self.uses}
        ends = {
            end
            for root, views in flow.views_of.items()
            for view in views
            if (end := flow.within_root[view] + flow.size[view]) < flow.size[root]
        }
        return math.gcd(*moduli, *flow.within_root, *ends) or 1

    @cached_property
    def whole_views(self) -> bool:
        """Whether every view has all the bytes and the alignment of its storage."""
        flow, alignment = self.workload.flow, self.workload.alignment
        return all(
            (flow.size[view], alignment[view]) == (flow.size[root], alignment[root])
            for root, views in flow.views_of.items()
            for view in views
        )

    def stored_once(self) -> Workload | None:
        """The workload in which no retained tensor is stored whole and then in part again.

        The last step to write any of it holds all of it. That takes room, so it may not be better.
        """
        holds = defaultdict(list)
        for tensor, store in self._patched.items():
            holds[self.order[self.uses[self.stores[store].use].time]].append(tensor)
        return replace(self.workload, holds=dict(holds)) if holds else None

    def _patched_stores(self) -> Iterable[tuple[int, int]]:
        """Each tensor whose final store is overwritten in part, with the last store to do so."""
        flow = self.workload.flow
        for store in sorted(self.final_stores) if flow.views else ():
            slices = self._slices_of(tensor := self.stores[store].tensor)
            last = max(each.store for each in slices)
            if last > store and all(each.retained for each in slices):
                yield tensor, last

    def load_bytes(self, use: int) -> int:
        size = self.workload.flow.size
        return sum(size[tensor] for tensor in self.uses[use].loads)

    def stores_for(self, reloaded: Iterable[int]) -> set[int]:
        """The stores that these loads and the retained tensors need."""
        needed = {self.gaps[gap].store for use in reloaded for gap in self.gaps_before(use)}
        return (needed | self.final_stores) - {NONE}

    def moved(self, reloaded: Collection[int]) -> int:
        """The bytes of all loads and stores, less those that no schedule avoids."""
        size = self.workload.flow.size
        stored = sum(size[self.stores[store].tensor] for store in self.stores_for(reloaded))
        return sum(map(self.load_bytes, reloaded)) + stored - self._final_bytes

    def _uses_of(self, time: int, reads: Sequence[int], makes: Sequence[int]) -> Iterable[Use]:
        flow, alignment = self.workload.flow, self.workload.alignment
        viewed = defaultdict(list)
        for tensor in (*reads, *makes):
            if not (size := flow.size[tensor]):
                continue
            if flow.root[tensor] in flow.views_of:
                viewed[flow.root[tensor]].append(tensor)
            else:
                own = (tensor,)
                loads = () if flow.maker[tensor] == self.order[time] else own
                yield Use(time, tensor, 0, size, alignment[tensor], 0, own, loads)
        for tensors in viewed.values():
            tensors.sort(key=lambda each: (flow.within_root[each], -flow.size[each]))
            window: list[int] = []
            loads_, end = list[int](), 0
            for tensor in tensors:
                if window and flow.within_root[tensor] >= end:
                    yield self._joined(time, window, loads_)
                    window, loads_ = [], []
                window.append(tensor)
                if flow.within_root[tensor] + flow.size[tensor] > end:
                    end = flow.within_root[tensor] + flow.size[tensor]
                    loads_ += [tensor] * (flow.maker[tensor] != self.order[time])
            yield self._joined(time, window, loads_)

    def _joined(self, time: int, tensors: Sequence[int], loads: Sequence[int]) -> Use:
        """One use for tensors that overlap in their storage, the lowest first."""
        flow, alignment, first = self.workload.flow, self.workload.alignment, tensors[0]
        low, demands = flow.within_root[first], demands_of(flow.size[first], alignment[first])
        for tensor in tensors[1:]:
            own = demands_of(flow.size[tensor], alignment[tensor])
            try:
                demands = demands.join(own, flow.within_root[tensor] - low, [ARENA])
            except Disagreement as fault:
                raise MemplanError(
                    fault.code,
                    f"step {flow.step_ids[self.order[time]]!r}: {flow.ids[tensor]!r} shares bytes "
                    f"with {flow.ids[first]!r}, but {fault.reason}",
                ) from None
        place = (low, demands.size, demands.modulus, demands.residue)
        return Use(time, flow.root[first], *place, tuple(tensors), tuple(loads))

    def _add(self, use: Use, written: Sequence[int], made: Sequence[int]) -> None:
        flow, index = self.workload.flow, len(self.uses)
        self.uses.append(use)
        for each in self._within(use.root, use.low, use.size):
            if each.use != NONE:
                self.gaps.append(Gap(each.use, index, each.low, each.size, each.value, each.store))
            each.use = index
        self._first_gap.append(len(self.gaps))
        saved = 0  # where the bytes end that this step's stores have so far
        for tensor in use.tensors:
            end = flow.within_root[tensor] + flow.size[tensor]
            if tensor not in written or end <= saved:
                continue
            slices = self._slices_of(tensor)
            new_view = tensor != use.root and tensor in made
            if new_view and not self._is_stored_apart(tensor, slices):
                continue
            for each in slices:
                each.store = len(self.stores)
                if not new_view:
                    each.value, self._values = self._values, self._values + 1
            self.stores.append(Store(index, tensor))
            saved = saved if new_view else end

    def _is_stored_apart(self, view: int, slices: Sequence[_Slice]) -> bool:
        """Whether to save a view by a store of its own, and not with more of its storage."""
        stores, size = {each.store for each in slices}, self.workload.flow.size
        if len(stores) > 1 or NONE in stores:
            return False
        wider = self.stores[stores.pop()].tensor
        kept = all(each.retained for each in self._slices_of(wider))
        return size[view] < size[wider] and not kept

    def _slices_of(self, tensor: int) -> Sequence[_Slice]:
        flow = self.workload.flow
        return self._within(flow.root[tensor], flow.within_root[tensor], flow.size[tensor])

    def _within(self, root: int, low: int, size: int) -> Sequence[_Slice]:
        slices = self._slices[root]
        if len(slices) == 1:
            return slices
        start, stop = (bisect_left(slices, at, key=_low) for at in (low, low + size))
        return slices[start:stop]


def demands_of(size: int, modulus: int, residue: int = 0) -> Demands:
    return Demands(size, modulus, banks=1, pin=NONE, residue=residue)


def _low(each: _Slice) -> int:
    return each.low


def _slices(workload: Workload) -> list[list[_Slice]]:
    """For each storage, its slices in ascending order."""
    flow = workload.flow
    slices = [[_Slice(0, size)] for size in flow.size]
    for own, retained in zip(slices, workload.retained, strict=True):
        own[0].retained = retained
    for root, views in flow.views_of.items():
        windows = {
            each: (flow.within_root[each], flow.within_root[each] + flow.size[each])
            for each in (root, *views)
            if flow.size[each]
        }
        edges = sorted({edge for window in windows.values() for edge in window})
        slices[root] = [_Slice(low, high) for low, high in pairwise(edges)]
        for tensor, (low, high) in windows.items():
            if workload.retained[tensor]:
                for each in slices[root][bisect_left(edges, low) : bisect_left(edges, high)]:
                    each.retained = True
    return slices
