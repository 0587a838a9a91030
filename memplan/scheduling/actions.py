"""The actions of a residency, with each transfer as early as it can be, and the backing memory."""

from __future__ import annotations

from bisect import bisect_left, bisect_right
from collections.abc import Iterator, Sequence
from itertools import islice
from typing import NamedTuple

import numpy as np

from memplan.core.budget import Budget
from memplan.core.options import Options
from memplan.core.problem import NONE, make_problem
from memplan.core.solvers import solve_problem
from memplan.scheduling.result import Action, StepRun, Transfer
from memplan.scheduling.uses import Residency, Uses


class Script(NamedTuple):
    actions: list[Action]
    backing: dict[str, int]  # the offset of each source and each retained tensor
    backing_peak: int


class _LastUse:
    """For each address of the scratchpad, the latest time at which a step had it."""

    def __init__(self) -> None:
        self._edges, self._times = [0], [NONE]

    def latest(self, start: int, end: int) -> int:
        edges = self._edges
        return max(self._times[bisect_right(edges, start) - 1 : bisect_left(edges, end)])

    def mark(self, start: int, end: int, time: int) -> None:
        edges, times = self._edges, self._times
        first, past = bisect_left(edges, start), bisect_right(edges, end)
        edges[first:past], times[first:past] = (start, end), (time, times[past - 1])


class _Move(NamedTuple):
    after: int  # the time of the step that it follows
    is_load: bool
    tensor: int
    offset: int


def script_of(uses: Uses, residency: Residency, options: Options, budget: Budget) -> Script:
    """Spell out the actions, and plan the backing memory within the budget."""
    flow, retained = uses.workload.flow, uses.workload.retained
    moves = [*_stores(uses, residency), *_loads(uses, residency), *_empty_moves(uses)]
    moves.sort(key=lambda move: move[:2])
    base, peak = _backing(uses, moves, options, budget)
    actions: list[Action] = []
    runs, done = _runs(uses, residency), NONE
    for after, is_load, tensor, offset in moves:
        actions += islice(runs, after - done)
        done = after
        transfer: Transfer = {
            "do": "load" if is_load else "store",
            "tensor": flow.ids[tensor],
            "offset": offset,
            "backing_offset": base[flow.root[tensor]] + flow.within_root[tensor],
        }
        actions.append(transfer)
    backing = {
        name: base[flow.root[tensor]] + flow.within_root[tensor]
        for tensor, name in enumerate(flow.ids)
        if flow.root[tensor] in base and (retained[tensor] or flow.maker[tensor] == NONE)
    }
    return Script([*actions, *runs], backing, peak)


def _runs(uses: Uses, residency: Residency) -> Iterator[StepRun]:
    flow = uses.workload.flow
    offset = [0] * len(flow.ids)
    empty_views = {view.output: view for view in flow.views if not flow.size[view.output]}
    for time, step in enumerate(uses.order):
        for index in uses.at(time):
            for tensor in (use := uses.uses[index]).tensors:
                offset[tensor] = residency.address[index] + flow.within_root[tensor] - use.low
        for view in filter(None, map(empty_views.get, flow.makes[step])):
            offset[view.output] = offset[view.input] + view.shift
        offsets = {flow.ids[each]: offset[each] for each in (*flow.reads[step], *flow.makes[step])}
        yield {"do": "run", "step": flow.step_ids[step], "offsets": offsets}


def _stores(uses: Uses, residency: Residency) -> Iterator[_Move]:
    """A store follows the step that wrote its bytes, or made the view that names them."""
    within = uses.workload.flow.within_root
    for index, tensor in map(uses.stores.__getitem__, sorted(uses.stores_for(residency.reloaded))):
        use = uses.uses[index]
        yield _Move(use.time, False, tensor, residency.address[index] + within[tensor] - use.low)


def _loads(uses: Uses, residency: Residency) -> Iterator[_Move]:
    """A load follows the last step that had any of its place, or that used its bytes elsewhere."""
    flow, address, last_use = uses.workload.flow, residency.address, _LastUse()
    for time in range(len(uses.order)):
        for index in uses.at(time):
            use, gaps = uses.uses[index], uses.gaps_before(index)
            if not gaps or index in residency.reloaded:
                waits = [uses.uses[uses.gaps[gap].before].time for gap in gaps]
                for tensor in use.loads:
                    offset = address[index] + flow.within_root[tensor] - use.low
                    free = last_use.latest(offset, offset + flow.size[tensor])
                    yield _Move(max([free, *waits]), True, tensor, offset)
        for index in uses.at(time):
            last_use.mark(address[index], address[index] + uses.uses[index].size, time)


def _empty_moves(uses: Uses) -> Iterator[_Move]:
    """A source of no bytes is loaded like any other, and a retained tensor of none is stored."""
    flow, read = uses.workload.flow, set(uses.workload.flow.read.item.tolist())
    for tensor, size in enumerate(flow.size):
        if size or flow.is_view(tensor):
            continue
        if flow.maker[tensor] == NONE and tensor in read:
            yield _Move(NONE, True, tensor, 0)
        if uses.workload.retained[tensor] and (flow.maker[tensor] != NONE or tensor in read):
            yield _Move(len(uses.order) - 1, False, tensor, 0)


def _backing(
    uses: Uses, moves: Sequence[_Move], options: Options, budget: Budget
) -> tuple[dict[int, int], int]:
    """Where each storage would start in the backing memory, and that memory's peak.

    A storage has one place throughout, so state ends where it began.
    """
    flow, alignment, end = uses.workload.flow, uses.workload.alignment, len(uses.order) + 1
    spans: dict[int, tuple[int, int, int, int]] = {}  # in time, then in the storage

    def cover(tensor: int, first: int, last: int) -> None:
        low, high = flow.within_root[tensor], flow.within_root[tensor] + flow.size[tensor]
        old = spans.get(root := flow.root[tensor], (first, last, low, high))
        spans[root] = (min(old[0], first), max(old[1], last), min(old[2], low), max(old[3], high))

    for move in moves:
        cover(move.tensor, 0 if flow.maker[move.tensor] == NONE else move.after + 1, move.after + 1)
    for tensor in np.flatnonzero(flow.is_kept).tolist():
        cover(tensor, 0 if flow.maker[flow.root[tensor]] == NONE else end, end)
    if not spans:
        return {}, 0
    first, last, low, high = np.array(list(spans.values()), dtype=np.int64).T
    modulus = np.array([alignment[root] for root in spans], dtype=np.int64)
    low = low - low % modulus
    problem = make_problem([""] * len(spans), first, last + 1, high - low, alignment=modulus)
    plan = solve_problem(problem, options, budget).plan
    assert plan is not None  # its bank has no capacity
    return dict(zip(spans, (plan.offset - low).tolist(), strict=True)), plan.peaks()[0]
