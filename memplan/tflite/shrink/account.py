"""Telling the user what a shrink has changed, and at what cost."""

from __future__ import annotations

from collections.abc import Iterator, Sequence

from memplan.core.budget import Budget
from memplan.core.units import counted
from memplan.tflite.shrink.designs import Goal
from memplan.tflite.shrink.finals import Finalist, Finals
from memplan.tflite.shrink.planning import Planned
from memplan.tflite.shrink.result import Rewrite, ShrinkResult, TradeOff
from memplan.tflite.shrink.rewrites.network import Network
from memplan.tflite.shrink.rewrites.simplify import obstacle, simplify
from memplan.tflite.shrink.rewrites.stripes import Stripes
from memplan.tflite.shrink.search import Search


def account(
    data: bytes,
    plain: Planned,
    finals: Finals,
    searches: Sequence[Search],
    goal: Goal,
    budget: Budget,
) -> ShrinkResult:
    """Describe the best finalist beside the given model, whose bytes are `data`."""
    best = finals.best
    given, new, target = plain.comparison.given, best.planned, plain.runtime.target
    rewrites = list(_rewrites(plain, best))
    finished = not budget.interrupted and not any(search.cut_short for search in searches)
    kinds = {operator.name for operator in plain.file.operators}
    points = [
        TradeOff(goal.percent(each.design.work), each.planned.arena, planned=True)
        for each in finals.finalists
    ]
    points += (
        TradeOff(goal.percent(design.work), search.arena(design), planned=False)
        for search in searches
        for design in search.found
        if design.work < best.design.work and search.arena(design) > new.arena
    )
    return ShrinkResult(
        target=target,
        arena_before=given.use.arena,
        arena_after=new.arena,
        head_before=given.run.head,
        head_after=new.head,
        extra_work=goal.percent(best.design.work),
        added_operators=tuple(sorted({each.name for each in new.file.operators} - kinds)),
        rewrites=tuple(rewrites),
        operators_before=len(plain.file.operators),
        operators_after=len(new.file.operators),
        file_bytes_before=len(data),
        model=new.to_bytes(),
        capacity=goal.capacity,
        interrupted=budget.interrupted,
        notes=tuple(_notes(plain, best, rewrites, goal, finished=finished)),
        trade_offs=tuple(_staircase(points)),
        _layouts=(plain.layout(as_given=True), new.layout()),
    )


def _rewrites(plain: Planned, best: Finalist) -> Iterator[Rewrite]:
    if best.search is None:
        return
    yield from simplify(plain.file, best.search.network.target)[1]
    for stripes in best.design.stripes:
        yield _striped(best.search.network, stripes)
    if count := best.planned.overlaps_taken:
        yield Rewrite("overlap", f"let {counted(count, 'output')} overlap an input")


def _striped(network: Network, stripes: Stripes) -> Rewrite:
    ids = tuple(each.id for each in network.operators[stripes.run.start : stripes.run.stop])
    what = ids[0] if len(ids) == 1 else f"{len(ids)} operators, {ids[0]} to {ids[-1]},"
    return Rewrite("stripes", f"computed {what} in {len(stripes.cuts) - 1} bands", ids)


def _notes(
    plain: Planned, best: Finalist, rewrites: Sequence[Rewrite], goal: Goal, *, finished: bool
) -> Iterator[str]:
    given = plain.comparison.given
    if not rewrites:
        gain = "only a better plan" if best.planned.arena < given.use.arena else "nothing to gain"
        if plain.arena <= (goal.capacity or 0):
            yield "The model fits with a plan alone, so it is not rewritten."
        elif reason := obstacle(plain.file):
            yield f"The model cannot be rewritten, as {reason}: there is {gain}."
        elif finished:
            yield f"No rewrite that was tried lowers the arena: there is {gain}."
        else:
            yield "The search was stopped before any rewrite lowered the arena."
    if best.planned.arena > given.use.arena:
        yield f"The arena grows, because as the model was given, {given.run.fault}."
    yield from best.planned.comparison.written.use.notes


def _staircase(points: Sequence[TradeOff]) -> Iterator[TradeOff]:
    """Yield the points that no other beats with less work. An estimate never hides a plan."""
    least = {False: float("inf"), True: float("inf")}
    for point in sorted(points):
        if point.arena < least[point.planned]:
            yield point
            least |= {point.planned: point.arena, False: min(least[False], point.arena)}
